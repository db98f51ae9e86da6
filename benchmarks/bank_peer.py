"""A matched filter with a 0.97 bank, for benchmarks/scan.py.

The bank is placed stochastically over the paper's population, for 96 s in Einstein Telescope
noise. Waveforms are compared, and filtered, with a neighbour's chirp taken out.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, optimize

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.detection.settings import DEFAULT_BAND
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.family.file import DEFAULT_FAMILY, load_family
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.population import POPULATIONS, SNR_SECONDS, Source
from pycbc_dlwave.training.make_dataset import Projector, make_dataset

FAMILY = load_family(DEFAULT_FAMILY)
CURVE = model_curve(EINSTEIN_TELESCOPE)
MINIMAL_MATCH = 0.97
NODES = np.geomspace(18, 1024, 256)
DELAYS = np.linspace(-4e-3, 4e-3, 33)
PLACING_DELAYS = DELAYS[12:21:2]
"""Neighbours in the bank are already aligned to a millisecond."""
REACH = 2.0
"""Radians of the family's first coefficient, beyond which no two waveforms match."""
ALIGNED_HZ = (24, 400)
"""Waveforms are aligned in time over the band that holds most of their SNR."""
PROPOSALS_AT_ONCE = 10_000
MEASURED_SNR = 5.0
"""False alarms are counted above this, and extrapolated from there."""
CLUSTER_SECONDS = 0.05


@cache
def _tables(frequencies: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the phase basis, less the delay that best aligns it, and each node's share of SNR."""
    f = np.array(frequencies)
    power = f ** (-7 / 3) * np.gradient(f) / CURVE.at(f)
    power /= power.sum()
    basis = FAMILY.basis(f)[1:-1]
    low, high = ALIGNED_HZ
    root = np.sqrt(power * (f > low) / (1 + (f / high) ** 4))
    delay_and_phase = np.vstack([f, np.ones(len(f))])
    fit = np.linalg.lstsq((delay_and_phase * root).T, (basis * root).T)[0]
    return basis - fit.T @ delay_and_phase, power


def whitened(coefficients: np.ndarray, derived: np.ndarray, f: np.ndarray = NODES) -> np.ndarray:
    """Return unit waveforms, with the family's mean chirp taken out."""
    basis, power = _tables(tuple(f))
    start = frequency_before_merger(chirp_mass_of(derived), SNR_SECONDS)[:, None]
    has_started = np.clip((f - start) / np.gradient(f) + 0.5, 0, 1)
    size = np.sqrt(power) * amplitude(derived, f) * taper(derived, f) * has_started
    size /= np.linalg.norm(size, axis=1, keepdims=True)
    return phasor(coefficients[:, :-1] @ basis) * size.astype("f4")


@dataclass(frozen=True)
class Bank:
    """Templates in order of their first coefficient."""

    parameters: np.ndarray
    coefficients: np.ndarray
    derived: np.ndarray

    @classmethod
    def place(cls, proposals: int, rng: np.random.Generator) -> "Bank":
        """Keep each proposal that matches no template so far."""
        population = POPULATIONS["paper"]
        dataset = make_dataset(FAMILY, population, proposals, CURVE, DEFAULT_BAND, None, rng)
        parameters, coefficients, derived = (
            np.concatenate([getattr(split, name) for split in dataset.splits.values()])
            for name in ("parameters", "coefficients", "derived")
        )
        cells = defaultdict(lambda: np.empty((0, len(NODES)), "c8"))
        kept = []
        delays = phasor(2 * np.pi * NODES[:, None] * PLACING_DELAYS)
        for first in range(0, proposals, PROPOSALS_AT_ONCE):
            part = slice(first, first + PROPOSALS_AT_ONCE)
            for index, wave in enumerate(whitened(coefficients[part], derived[part]), first):
                cell = int(coefficients[index, 0] // (REACH / 2))
                shifted = wave.conj()[:, None] * delays
                near = (cells[key] for key in (cell, cell - 1, cell + 1))
                if not any(abs(waves @ shifted).max(initial=0) >= MINIMAL_MATCH for waves in near):
                    cells[cell] = np.vstack([cells[cell], wave])
                    kept.append(index)
        order = np.array(kept)[np.argsort(coefficients[kept, 0])]
        return cls(parameters[order], coefficients[order], derived[order])

    def best_snrs(
        self, source: Source, snr: float, rng: np.random.Generator, draws: int = 40
    ) -> tuple[float, np.ndarray]:
        """Return a source's fitting factor, and the bank's loudest SNR in each draw of noise."""
        projector = Projector(FAMILY, CURVE.usable_in(DEFAULT_BAND), DEFAULT_BAND)
        coefficients, derived, _ = projector.project(source)
        reach = coefficients[0] + np.array([-REACH, REACH])
        near = slice(*np.searchsorted(self.coefficients[:, 0], reach))
        waves = whitened(self.coefficients[near], self.derived[near]).conj()
        filters = waves[:, None] * phasor(2 * np.pi * DELAYS[:, None] * NODES)
        filters = filters.reshape(-1, len(NODES))
        signal = filters @ whitened(coefficients[None], derived[None])[0]
        noise = filters @ rng.standard_normal((len(NODES), 2 * draws), "f4").view("c8")
        return abs(signal).max(initial=0), abs(snr * signal[:, None] + noise).max(axis=0, initial=0)

    def threshold(
        self, rng: np.random.Generator, runs: int = 12, size: int = 256, segments: int = 40
    ) -> tuple[float, int]:
        """Return the SNR of one false alarm a day, and the triggers that it is extrapolated from.

        Runs of neighbouring templates filter white noise, and their triggers are clustered in time.
        Triggers cluster more at `MEASURED_SNR` than at the threshold, so this errs low.
        """
        seconds = 8
        rate = 2048
        frequencies = np.arange(NODES[0] * seconds, NODES[-1] * seconds) / seconds
        count = 0
        for first in np.linspace(0, len(self.derived) - size, runs).astype(int):
            run = slice(first, first + size)
            coefficients = self.coefficients[run].astype(float)
            coefficients -= coefficients.mean(axis=0)
            waves = whitened(coefficients, self.derived[run], frequencies)
            for _ in range(segments):
                noise = rng.standard_normal(2 * len(frequencies), "f4").view("c8")
                loudest = abs(fft.ifft(waves * noise, seconds * rate, norm="forward")).max(axis=0)
                times = np.flatnonzero(loudest > MEASURED_SNR) / rate
                count += np.sum(np.diff(times, prepend=-1) > CLUSTER_SECONDS)
        daily = count / (runs * size * segments * seconds) * len(self.derived) * SECONDS_PER_DAY

        def log_rate(snr: float) -> float:
            """Rice's rate of the peaks of a Gaussian process: ``snr * exp(-snr**2 / 2)``."""
            return np.log(daily * snr / MEASURED_SNR) - (snr**2 - MEASURED_SNR**2) / 2

        return optimize.brentq(log_rate, MEASURED_SNR, 12), count
