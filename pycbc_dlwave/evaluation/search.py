"""Score the scan on noise alone and on injections: ROC curves and sensitive distance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import fft

from pycbc_dlwave.detection.segments import CHUNK_SECONDS, SCAN_MARGINS, STRETCH_SECONDS
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.finder.ranking import (
    CANDIDATE,
    SAME_CHIRP,
    adjusted,
    alike,
    classifier_log_odds,
    penalised_snr,
    ranking,
)
from pycbc_dlwave.search.survey import classified, survey
from pycbc_dlwave.simulation.glitches import GLITCH_KINDS, glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import PARAMETERS, Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

MERGERS = Span(-SCAN_MARGINS.start, CHUNK_SECONDS - SCAN_MARGINS.end)
"""The times that count, in seconds from the start of each stretch."""
SIGNALS_PER_STRETCH = 15
SNR_RANGE = (5.0, 60.0)
"""Injections are uniform in distance between these, and weighted to be uniform in volume."""
ROC_SNR_RANGE = (7.0, 12.0)
GLITCH_SNR_RANGE = (5.0, 100.0)
GLITCH_SECONDS = 16
_MERGER = STRETCH_SECONDS - 8
INJECTION = np.dtype(
    [(name, "f8") for name in ("end_time", "chirp_mass", "snr", "horizon", *PARAMETERS)]
)
"""``horizon`` is the effective distance in Mpc at which the source has an SNR of 1."""

Statistics = dict[str, np.ndarray]


@dataclass(frozen=True)
class SearchBench:
    """A detector to scan, and the classifiers to score."""

    simulator: Simulator
    settings: Settings
    classifiers: Sequence[str]
    glitches_per_minute: float = 0.0
    real_noise: StrainSource | None = None

    @property
    def most_stretches(self) -> float:
        """How many stretches of noise there are that share no merger time."""
        if self.real_noise is None:
            return np.inf
        return (self.real_noise.span.duration - CHUNK_SECONDS) // MERGERS.duration + 1

    def noise(self, index: int, rng: np.random.Generator) -> Strain:
        """Return a stretch of noise, with any made-up glitches."""
        rate, short = self.simulator.sample_rate, replace(self.simulator, duration=GLITCH_SECONDS)
        if self.real_noise is None:
            samples = replace(
                self.simulator, duration=fft.next_fast_len(CHUNK_SECONDS, True)
            ).noise(rng)
        else:
            first = int(index % self.most_stretches * MERGERS.duration * rate)
            samples = self.real_noise.fetch(first, first + CHUNK_SECONDS * rate).astype(float)
        for _ in range(rng.poisson(self.glitches_per_minute * CHUNK_SECONDS / 60)):
            first = int(rng.integers((CHUNK_SECONDS - GLITCH_SECONDS) * rate))
            snr = _inverse_uniform(rng, *GLITCH_SNR_RANGE)
            shape = glitch(short, rng.choice(GLITCH_KINDS), GLITCH_SECONDS / 2, snr, rng)
            samples[first : first + len(shape)] += shape
        return self.simulator.strain(samples[: CHUNK_SECONDS * rate])

    def inject(
        self,
        strain: Strain,
        draw: Callable[[np.random.Generator], Source],
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Add signals to a stretch, and return them as rows of `INJECTION`."""
        rows, spacing = [], MERGERS.duration / SIGNALS_PER_STRETCH
        for slot in range(SIGNALS_PER_STRETCH):
            source, snr = draw(rng), _inverse_uniform(rng, *SNR_RANGE)
            merger = MERGERS.start + (slot + rng.uniform(0.1, 0.9)) * spacing
            start = max(int(merger) - _MERGER, 0)
            signal, horizon = self.simulator.signal_and_horizon(
                source, merger - start, rng.uniform(0, 7)
            )
            strain.samples[start * strain.sample_rate :][: len(signal)] += snr * signal
            stars = (getattr(source, name) for name in PARAMETERS)
            rows.append((strain.start_time + merger, source.chirp_mass, snr, horizon, *stars))
        return np.array(rows, INJECTION)

    def _tables(self, strain: Strain) -> list[np.ndarray]:
        mergers = MERGERS.shifted(strain.start_time)
        found = survey(strain, mergers, self.settings)[1]
        found = found[
            (found.table["end_time"] >= mergers.start) & (found.table["end_time"] < mergers.end)
        ]
        return [classified(found, name) for name in self.classifiers]

    def background(self, index: int, seed: int) -> Callable[[], list[np.ndarray]]:
        """Return a job that gives the candidates of noise alone, once for each classifier."""
        return partial(self._tables, self.noise(index, np.random.default_rng([seed, 2, index])))

    def foreground(
        self, index: int, seed: int, draw: Callable[[np.random.Generator], Source]
    ) -> Callable[[], tuple[np.ndarray, list[np.ndarray]]]:
        """Return a job that gives injections, and the candidate of each; zeros for a miss."""
        rng = np.random.default_rng([seed, 3, index])
        strain = self.noise(index, rng)
        injections = self.inject(strain, draw, rng)

        def job() -> tuple[np.ndarray, list[np.ndarray]]:
            return injections, [_matched(injections, table) for table in self._tables(strain)]

        return job

    def statistics(self, tables: Sequence[np.ndarray]) -> Statistics:
        """Return each way of ranking the same candidates, given one table for each classifier."""
        first = tables[0]
        consistent = penalised_snr(first["snr"], first["chi_squared"])
        found = {"SNR": first["snr"], "with chi-squared": consistent}
        for name, table in zip(self.classifiers, tables, strict=True):
            found[f"with {name}"] = adjusted(
                consistent, classifier_log_odds(table["signal_probability"])
            )
        return found | {"ranking": ranking(first)}


def _inverse_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return 1 / rng.uniform(1 / high, 1 / low)


def _matched(injections: np.ndarray, table: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(injections), CANDIDATE)
    for index, injection in enumerate(injections):
        if len(near := table[alike(injection, table, *SAME_CHIRP)]):
            rows[index] = near[np.argmax(near["snr"])]
    return rows


def sensitive_distance(injections: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return the radius, in effective distance, that holds as many sources as are found.

    ``found`` is whether each injection is, or its chance of being, along its last axis. Sources
    nearer than any injection count as found.
    """
    (low, high), cubes = SNR_RANGE, injections["horizon"] ** 3
    shells = 3 * (1 / low - 1 / high) * cubes / injections["snr"] ** 2
    return np.cbrt(np.mean(found * shells + cubes / high**3, axis=-1))


def curves(
    background: np.ndarray, seconds: float, injections: np.ndarray, values: np.ndarray
) -> dict[str, list[float]]:
    """Return what one statistic finds above the loudest false alarm, the next, and so on."""
    counts = np.unique(np.geomspace(1, min(len(background), 2000), 60).round().astype(int))
    thresholds = np.sort(background)[::-1][counts - 1]
    found = values > thresholds[:, None]
    quiet = (injections["snr"] > ROC_SNR_RANGE[0]) & (injections["snr"] < ROC_SNR_RANGE[1])
    return {
        "threshold": thresholds.tolist(),
        "false_alarms_per_day": (counts * SECONDS_PER_DAY / seconds).tolist(),
        "share_found": (found[:, quiet].sum(axis=1) / max(quiet.sum(), 1)).tolist(),
        "sensitive_distance": sensitive_distance(injections, found).tolist(),
    }
