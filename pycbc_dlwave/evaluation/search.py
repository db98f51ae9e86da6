"""Score the scan on noise alone and on injections: ROC curves and sensitive distance."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft

from pycbc_dlwave.detection.selection import CHUNK_SECONDS
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.finder.ranking import (
    SAME_SIGNAL,
    add_log_odds,
    alike,
    classifier_log_odds,
)
from pycbc_dlwave.finder.significance import penalised_snr
from pycbc_dlwave.search.chunks import Recording, merges_in, scan_margins
from pycbc_dlwave.search.classifying import signal_probabilities
from pycbc_dlwave.search.coherent.conditioning import condition_network
from pycbc_dlwave.search.one_chunk import find_candidates, rows_of
from pycbc_dlwave.simulation.glitches import GLITCH_KINDS, glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import PARAMETERS, Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

EVERY_LOG_BAYES = -math.inf
"""Candidates are kept however quiet, so that the curves reach into the noise."""
SIGNALS_PER_CHUNK = 15
SLOT_SHARES = (0.1, 0.9)
"""Each signal merges in this part of a slot of its own, so that no two merge together."""
SECONDS_AFTER_INJECTION = 8
"""Each is simulated on a segment that ends this long after the second of its merger."""
SNR_RANGE = (5.0, 60.0)
"""Injections are uniform in distance between these, and weighted to be uniform in volume."""
ROC_SNR_RANGE = (7.0, 12.0)
ROC_POINTS = 60
MOST_FALSE_ALARMS = 2000
"""A curve has up to that many thresholds, from the loudest false alarm down to this one."""
GLITCH_SNR_RANGE = (5.0, 100.0)
GLITCH_SECONDS = 16
INJECTION = np.dtype(
    [(name, "f8") for name in ("end_time", "chirp_mass", "snr", "horizon", *PARAMETERS)]
)
"""``horizon`` is the effective distance in Mpc at which the source has an SNR of 1."""
_BACKGROUND_STREAM = 2
_FOREGROUND_STREAM = 3
"""With the seed and a chunk's index, these give each chunk random numbers of its own."""

Draw = Callable[[np.random.Generator], Source]


class Foreground(NamedTuple):
    """Rows of `INJECTION`, and for each classifier the candidate of each; zeros for a miss."""

    injections: np.ndarray
    tables: list[np.ndarray]


@dataclass(frozen=True)
class SearchBench:
    """A detector to scan, and the classifiers to score."""

    simulator: Simulator
    settings: Settings
    classifiers: Sequence[str]
    glitches_per_minute: float = 0.0
    real_noise: StrainSource | None = None

    @property
    def mergers(self) -> Span:
        """The times that count, in seconds from the start of each chunk."""
        margins = scan_margins(self.settings.family)
        return Span(-margins.start, CHUNK_SECONDS - margins.end)

    @property
    def most_chunks(self) -> float:
        """How many chunks of noise there are that share no merger time."""
        if self.real_noise is None:
            return math.inf
        return (self.real_noise.span.duration - CHUNK_SECONDS) // self.mergers.duration + 1

    def noise(self, index: int, rng: np.random.Generator) -> Strain:
        """Return a chunk of noise, with any made-up glitches."""
        rate = self.simulator.sample_rate
        if self.real_noise is None:
            seconds = fft.next_fast_len(CHUNK_SECONDS, real=True)
            samples = replace(self.simulator, duration=seconds).noise(rng)
        else:
            first = int(index % self.most_chunks * self.mergers.duration * rate)
            samples = self.real_noise.fetch(first, first + CHUNK_SECONDS * rate).astype(float)
        short = replace(self.simulator, duration=GLITCH_SECONDS)
        for _ in range(rng.poisson(self.glitches_per_minute * CHUNK_SECONDS / 60)):
            first = int(rng.integers((CHUNK_SECONDS - GLITCH_SECONDS) * rate))
            snr = _inverse_uniform(rng, *GLITCH_SNR_RANGE)
            shape = glitch(short, rng.choice(GLITCH_KINDS), GLITCH_SECONDS / 2, snr, rng)
            samples[first : first + len(shape)] += shape
        return self.simulator.strain(samples[: CHUNK_SECONDS * rate])

    def inject(self, strain: Strain, draw: Draw, rng: np.random.Generator) -> np.ndarray:
        """Add signals to a chunk, and return them as rows of `INJECTION`."""
        slot_seconds = self.mergers.duration / SIGNALS_PER_CHUNK
        rows = []
        for slot in range(SIGNALS_PER_CHUNK):
            source = draw(rng)
            snr = _inverse_uniform(rng, *SNR_RANGE)
            merger = self.mergers.start + (slot + rng.uniform(*SLOT_SHARES)) * slot_seconds
            phase = rng.uniform(0, 2 * np.pi)
            start = max(int(merger) + SECONDS_AFTER_INJECTION - self.simulator.duration, 0)
            signal, horizon = self.simulator.signal_and_horizon(source, merger - start, phase)
            first = start * strain.sample_rate
            strain.samples[first : first + len(signal)] += snr * signal
            stars = [getattr(source, name) for name in PARAMETERS]
            rows.append((strain.start_time + merger, source.chirp_mass, snr, horizon, *stars))
        return np.array(rows, INJECTION)

    def _scan(self, strain: Strain) -> list[np.ndarray]:
        mergers = self.mergers.shifted(strain.start_time)
        settings = self.settings.for_survey(strain.sample_rate)
        found = condition_network({"": Recording(strain, None, settings)}, mergers)
        _, candidates, _ = find_candidates(found, mergers, EVERY_LOG_BAYES)
        table = rows_of(found, candidates)[:, 0]
        table = table[merges_in(table["end_time"], mergers)]
        tables = np.tile(table, (max(len(self.classifiers), 1), 1))
        if self.classifiers:
            tables["signal_probability"] = signal_probabilities(
                settings.family, table, found.data[""], self.classifiers
            )
        return list(tables)

    def _recover(self, strain: Strain, injections: np.ndarray) -> Foreground:
        return Foreground(injections, [_pair(injections, table) for table in self._scan(strain)])

    def background(self, index: int, seed: int) -> Callable[[], list[np.ndarray]]:
        """Return a job that gives the candidates of noise alone, once for each classifier."""
        rng = np.random.default_rng([seed, _BACKGROUND_STREAM, index])
        return partial(self._scan, self.noise(index, rng))

    def foreground(self, index: int, seed: int, draw: Draw) -> Callable[[], Foreground]:
        """Return a job that scans a chunk of injections."""
        rng = np.random.default_rng([seed, _FOREGROUND_STREAM, index])
        strain = self.noise(index, rng)
        return partial(self._recover, strain, self.inject(strain, draw, rng))

    def statistics(self, chunks: Sequence[Sequence[np.ndarray]]) -> dict[str, np.ndarray]:
        """Return each way of ranking the candidates, given each chunk's tables by classifier."""
        tables = [np.concatenate(own) for own in zip(*chunks, strict=True)]
        first = tables[0]
        consistent = penalised_snr(first["snr"], first["chi_squared"])
        statistics = {"SNR": first["snr"], "with chi-squared": consistent}
        for name, table in zip(self.classifiers, tables, strict=False):
            doubt = classifier_log_odds(table["signal_probability"])
            statistics[f"with {name}"] = add_log_odds(consistent, doubt)
        statistics["ranking"] = add_log_odds(
            first["ranking"], classifier_log_odds(first["signal_probability"])
        )
        return statistics


def _inverse_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return 1 / rng.uniform(1 / high, 1 / low)


def _pair(injections: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the loudest candidate of each injection, or zeros for a miss."""
    rows = np.zeros(len(injections), table.dtype)
    for index, injection in enumerate(injections):
        near = table[alike(injection, table, SAME_SIGNAL)]
        if len(near):
            rows[index] = near[np.argmax(near["snr"])]
    return rows


def sensitive_distance(injections: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the radius, in effective distance, that holds as many sources as are found.

    ``found`` is whether each injection is, or its chance of being, along its last axis. Sources
    nearer than any injection count as found.
    """
    low, high = SNR_RANGE
    distances = injections["horizon"] / injections["snr"]
    nearest = injections["horizon"] / high
    farthest = injections["horizon"] / low
    # R ** 3 is the integral of 3 r ** 2 dr over the sources that are found, and r is uniform.
    shells = 3 * distances**2 * (farthest - nearest)
    return np.cbrt(np.mean(found * shells + nearest**3, axis=-1))


def curves(
    background: np.ndarray, seconds: float, injections: np.ndarray, values: np.ndarray
) -> dict[str, list[float]]:
    """Return what one statistic finds above the loudest false alarm, the next, and so on."""
    most = min(len(background), MOST_FALSE_ALARMS)
    counts = np.unique(np.geomspace(1, most, ROC_POINTS).round().astype(int))
    thresholds = np.sort(background)[::-1][counts - 1]
    found = values > thresholds[:, None]
    low, high = ROC_SNR_RANGE
    quiet = (injections["snr"] > low) & (injections["snr"] < high)
    return {
        "threshold": thresholds.tolist(),
        "false_alarms_per_day": (counts * SECONDS_PER_DAY / seconds).tolist(),
        "share_found": (found[:, quiet].sum(axis=1) / max(quiet.sum(), 1)).tolist(),
        "sensitive_distance": sensitive_distance(injections, found).tolist(),
    }
