"""Find the chirp of the family that best fits the data."""

from dataclasses import dataclass, fields, replace

import numpy as np

from pycbc_dlwave.chirps.chirp import Chirp, follow
from pycbc_dlwave.chirps.family import load_family
from pycbc_dlwave.chirps.fitting import BIN_FREQUENCIES, search, seed_curvature, to_bins
from pycbc_dlwave.chirps.seeds import find_seeds
from pycbc_dlwave.conditioning.noise import FrequencyBand
from pycbc_dlwave.conditioning.strain import Span
from pycbc_dlwave.conditioning.subbands import SEED_BAND, Conditioned

BATCH = 6
"""Seeds that are grown together."""
SECONDS_PER_BATCH = 64
"""A longer search grows more seeds, since noise gives more loud ones."""
SURVIVORS = 2
WHOLE_BAND = FrequencyBand(0, np.inf)
EARLY_STAGES = (FrequencyBand(44, 200), FrequencyBand(36, 280))
LATE_STAGES = (FrequencyBand(32, 340), FrequencyBand(26, 520), WHOLE_BAND, WHOLE_BAND)


@dataclass(frozen=True)
class _Candidates:
    anchors: np.ndarray
    coordinates: np.ndarray
    kinds: np.ndarray
    curvature: np.ndarray
    log_evidence: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "_Candidates":
        return _Candidates(*(getattr(self, field.name)[index] for field in fields(self)))


def _in_band(band: FrequencyBand) -> np.ndarray:
    return (band.low < BIN_FREQUENCIES) & (band.high > BIN_FREQUENCIES)


def _grow(data: Conditioned, start: _Candidates, stages: tuple[FrequencyBand, ...]) -> _Candidates:
    """Refit the candidates in each band in turn."""
    track = follow(data, start.anchors, start.coordinates, start.kinds)
    power = to_bins(track.power * track.taper**2).astype(np.float32)
    arrays = track.data.real * track.taper, track.data.imag * track.taper, power
    coordinates, curvature = start.coordinates, start.curvature
    for stage in stages:
        cell = load_family().cell(coordinates)
        fit = search(arrays, _in_band(stage), coordinates, start.kinds, curvature)
        coordinates, curvature = coordinates + fit.step, fit.trial_curvature
    evidence = fit.log_evidence + load_family().log_prior_density[cell, start.kinds]
    return _Candidates(start.anchors, coordinates, start.kinds, curvature, evidence)


def _best(groups: list[_Candidates], count: int) -> _Candidates:
    columns = ([getattr(group, field.name) for group in groups] for field in fields(_Candidates))
    joined = _Candidates(*map(np.concatenate, columns))
    return joined[np.argsort(-joined.log_evidence, kind="stable")[:count]]


def find_chirp(data: Conditioned, mergers: Span) -> Chirp:
    """Return the best chirp that merges within a span, in seconds from the strain's start.

    The loudest seeds are grown outward in frequency under the widest prior. The best of them
    grow on under each kind of prior, and the fit with the most evidence is kept.
    """
    count = BATCH * int(np.ceil(mergers.duration / SECONDS_PER_BATCH))
    seeds = find_seeds(data, mergers, count)
    seed_power = to_bins(data.power) * _in_band(FrequencyBand(SEED_BAND.low, SEED_BAND.high))
    curvature = seed_curvature(seeds.coordinates, seed_power)
    start = _Candidates(
        seeds.anchors, seeds.coordinates, np.zeros(count, int), curvature, np.zeros(count)
    )

    early = [_grow(data, start[i : i + BATCH], EARLY_STAGES) for i in range(0, count, BATCH)]
    kinds = np.arange(load_family().prior_mean.shape[1])
    survivors = _best(early, SURVIVORS)[np.repeat(np.arange(SURVIVORS), len(kinds))]
    grown = _grow(data, replace(survivors, kinds=np.tile(kinds, SURVIVORS)), LATE_STAGES)
    best = _best([grown], 1)
    return Chirp.measure(data, float(best.anchors[0]), best.coordinates[0], int(best.kinds[0]))
