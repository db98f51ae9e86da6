"""Find the chirp of the family that best fits the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, on_device, to_host
from pycbc_dlwave.conditioning.multiband import SUB_BANDS, Conditioned
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.coarse_bank import SEEDS
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.refinement import BIN_FREQUENCIES, search, seed_curvature, to_bins
from pycbc_dlwave.finder.tracks import Stack, Templates, follow, points_of
from pycbc_dlwave.types.grid import SubBand
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

BATCH = 6
"""Seeds that are grown together, for each stretch."""
SECONDS_PER_BATCH = 64
"""A longer search grows more seeds, since noise gives more loud ones."""
SURVIVORS = 2
WHOLE_BAND = FrequencyBand(0, np.inf)
EARLY_STAGES = (FrequencyBand(44, 200), FrequencyBand(36, 280))
LATE_STAGES = (FrequencyBand(32, 340), FrequencyBand(26, 520), WHOLE_BAND, WHOLE_BAND)


@dataclass(frozen=True)
class Growth:
    """Chirps that are being fitted."""

    places: Templates
    curvature: np.ndarray
    log_likelihood: np.ndarray
    log_odds: np.ndarray
    """The share of its prior that fits about as well. With the likelihood, it is the evidence."""

    def __getitem__(self, index: np.ndarray | slice) -> "Growth":
        return Growth(*(column[index] for column in vars(self).values()))

    @classmethod
    def from_seeds(cls, stack: Stack, seeds: Templates, band: SubBand) -> "Growth":
        """Start from seeds that were found in a band."""
        inside = _in_band(FrequencyBand(band.low, band.high))
        power = (to_bins(to_host(stack.power)) * inside)[seeds.stretches]
        return cls(seeds, seed_curvature(seeds.coefficients, power), *np.zeros((2, len(seeds))))

    @classmethod
    def joined(cls, parts: Sequence["Growth"]) -> "Growth":
        """Put several sets end to end."""
        places, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(Templates.joined(places), *map(np.concatenate, columns))

    def under_each_prior(self) -> "Growth":
        """Repeat each chirp for every kind of prior."""
        count, kinds = len(self.places), load_family().prior_mean.shape[1]
        repeated = self[np.repeat(np.arange(count), kinds)]
        return replace(
            repeated, places=replace(repeated.places, kinds=np.tile(np.arange(kinds), count))
        )

    def best(self, count: int, groups: int) -> "Growth":
        """Keep those with the most evidence in each of that many equal, consecutive groups."""
        table = (self.log_likelihood + self.log_odds).reshape(groups, -1)
        order = np.argsort(-table, axis=1, kind="stable")[:, :count]
        return self[(order + table.shape[1] * np.arange(groups)[:, None]).ravel()]


def _in_band(band: FrequencyBand) -> np.ndarray:
    return (band.low < BIN_FREQUENCIES) & (band.high > BIN_FREQUENCIES)


@cache
def _reader(bands: tuple[SubBand, ...]) -> Callable[..., tuple[Tensor, Tensor, Tensor]]:
    def read(stack: Stack, places: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        track = follow(stack, places, bands)
        power = to_bins(track.power * track.taper * track.taper, ops)
        return track.real * track.taper, track.imag * track.taper, power

    return on_device(read)


def grow(
    stack: Stack,
    start: Growth,
    stages: Sequence[FrequencyBand],
    rows: int,
    bands: tuple[SubBand, ...] = SUB_BANDS,
) -> Growth:
    """Refit chirps in each stage's band in turn, ``rows`` at a time, reading only ``bands``."""
    family, parts, count = load_family(), [], len(start.places)
    for first in range(0, count, rows):
        part = start[np.arange(first, first + rows) % count]
        places, curvature = part.places, part.curvature
        data = _reader(bands)(stack, places.arrays())
        for stage in stages:
            prior = family.mass_bin(places.coefficients), places.kinds
            fit = search(
                data, points_of(bands), _in_band(stage), places.coefficients, prior, curvature
            )
            places = replace(places, coefficients=places.coefficients + fit.step)
            curvature = fit.trial_curvature
        odds = fit.log_evidence - fit.log_likelihood + family.log_prior_density[prior]
        parts.append(Growth(places, curvature, fit.log_likelihood, odds))
    return Growth.joined(parts)[:count]


def find_chirps(stack: Stack, mergers: Sequence[Span]) -> Matches:
    """Return the best chirp of each stretch that merges within its span, from the stretch's start.

    The loudest seeds are grown outward in frequency under the widest prior. The best of them
    grow on under each kind of prior, and the fit with the most evidence is kept.
    """
    count = BATCH * int(np.ceil(max(span.duration for span in mergers) / SECONDS_PER_BATCH))
    stretches, rows = len(mergers), BATCH * len(mergers)
    peaks = SEEDS.peaks(stack, mergers)
    seeds = Templates.joined([found.best(found.power, count, i) for i, found in enumerate(peaks)])
    early = grow(stack, Growth.from_seeds(stack, seeds, SEEDS.band), EARLY_STAGES, rows)
    late = grow(stack, early.best(SURVIVORS, stretches).under_each_prior(), LATE_STAGES, rows)
    return Matches.measure(stack, late.best(1, stretches).places)


def find_chirp(data: Conditioned, mergers: Span) -> Match:
    """Return `find_chirps` of one stretch."""
    return find_chirps(Stack.of([data]), [mergers])[0]
