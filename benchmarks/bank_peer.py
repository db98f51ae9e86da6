"""A matched filter with a 0.97 bank, for benchmarks/scan.py.

The bank is placed stochastically over the paper's population, for 96 s in Einstein Telescope
noise. Waveforms are compared, and filtered, with a neighbour's chirp taken out.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, optimize

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.detection.settings import DEFAULT_BAND
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.family import decompose
from pycbc_dlwave.simulation.population import POPULATIONS, SNR_SECONDS, Source
from pycbc_dlwave.training.make_dataset import make_dataset, projector

MINIMAL_MATCH = 0.97
NODES = np.geomspace(18, 1024, 256)
DELAYS = np.linspace(-4e-3, 4e-3, 33)
REACH = 2.0
"""Radians of the family's first coordinate, beyond which no two waveforms match."""
MEASURED_SNR = 5.0
"""False alarms are counted above this, and extrapolated from there."""


@cache
def _tables(frequencies: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """Return the phase basis, less the delay that best aligns it, and each node's power."""
    f = np.array(frequencies)
    power = f ** (-7 / 3) * np.gradient(f) / model_curve(EINSTEIN_TELESCOPE).at(f)
    basis, root = (
        load_family().basis(f)[1:-1],
        np.sqrt(power / power.sum() * (f > 24) / (1 + (f / 400) ** 4)),
    )
    free = np.vstack([f, np.ones(len(f))])
    return f, basis - np.linalg.lstsq((free * root).T, (basis * root).T)[0].T @ free, power


def whitened(
    coefficients: np.ndarray, derived: np.ndarray, frequencies: np.ndarray = NODES
) -> np.ndarray:
    """Return unit waveforms, with the family's mean chirp taken out."""
    f, basis, power = _tables(tuple(frequencies))
    start = frequency_before_merger(chirp_mass_of(derived), SNR_SECONDS)[:, None]
    size = (
        np.sqrt(power / power.sum())
        * amplitude(derived, f)
        * taper(derived, f)
        * np.clip((f - start) / np.gradient(f) + 0.5, 0, 1)
    )
    return phasor(coefficients[:, :-1] @ basis) * (
        size / np.linalg.norm(size, axis=1, keepdims=True)
    ).astype("f4")


@dataclass(frozen=True)
class Bank:
    """Templates in order of their first coordinate."""

    parameters: np.ndarray
    coefficients: np.ndarray
    derived: np.ndarray

    @classmethod
    def place(cls, proposals: int, rng: np.random.Generator) -> "Bank":
        """Keep each proposal that matches no template so far."""
        curve = model_curve(EINSTEIN_TELESCOPE)
        splits = make_dataset(
            POPULATIONS["paper"], proposals, curve, DEFAULT_BAND, None, rng
        ).splits
        columns = [
            np.concatenate([getattr(split, name) for split in splits.values()])
            for name in ("parameters", "coordinates", "traits")
        ]
        _, coefficients, derived = columns
        cells, kept = {}, []
        delays = phasor(2 * np.pi * NODES[:, None] * DELAYS[12:21:2])
        for first in range(0, proposals, 10_000):
            part = slice(first, first + 10_000)
            for index, wave in enumerate(whitened(coefficients[part], derived[part]), first):
                cell, shifted = (
                    int(coefficients[index, 0] // (REACH / 2)),
                    wave.conj()[:, None] * delays,
                )
                near = (cells[key] for key in (cell, cell - 1, cell + 1) if key in cells)
                if not any(abs(waves @ shifted).max() >= MINIMAL_MATCH for waves in near):
                    cells[cell] = np.vstack(
                        [cells.get(cell, np.empty((0, len(NODES)), "c8")), wave]
                    )
                    kept.append(index)
        order = np.array(kept)[np.argsort(coefficients[kept, 0])]
        return cls(*(column[order] for column in columns))

    def best_snrs(
        self, source: Source, snr: float, rng: np.random.Generator, draws: int = 40
    ) -> tuple[float, np.ndarray]:
        """Return a source's fitting factor, and the bank's loudest SNR in each draw of noise."""
        project = projector(model_curve(EINSTEIN_TELESCOPE).usable_in(DEFAULT_BAND), DEFAULT_BAND)
        coefficients, derived, _ = project(
            source.chirp_mass, *decompose(source, load_family().knots)
        )
        near = slice(
            *np.searchsorted(self.coefficients[:, 0], coefficients[0] + np.array([-REACH, REACH]))
        )
        waves = whitened(self.coefficients[near], self.derived[near]).conj()
        filters = (waves[:, None] * phasor(2 * np.pi * DELAYS[:, None] * NODES)).reshape(
            -1, len(NODES)
        )
        signal = filters @ whitened(coefficients[None], derived[None])[0]
        noise = filters @ rng.standard_normal((len(NODES), 2 * draws), "f4").view("c8")
        return abs(signal).max(initial=0), abs(snr * signal[:, None] + noise).max(axis=0, initial=0)

    def threshold(
        self, rng: np.random.Generator, places: int = 12, size: int = 256, segments: int = 40
    ) -> tuple[float, int]:
        """Return the SNR of one false alarm a day, and the triggers that it is extrapolated from.

        Runs of neighbouring templates filter white noise, and their triggers are clustered within
        50 ms. Triggers cluster more at `MEASURED_SNR` than at the threshold, so this errs low.
        """
        seconds, rate, count = 8, 2048, 0
        frequencies = np.arange(18 * seconds, 1024 * seconds) / seconds
        for first in np.linspace(0, len(self.derived) - size, places).astype(int):
            coefficients = self.coefficients[first : first + size].astype(float)
            waves = whitened(
                coefficients - coefficients.mean(axis=0),
                self.derived[first : first + size],
                frequencies,
            )
            for _ in range(segments):
                noise = rng.standard_normal(2 * len(frequencies), "f4").view("c8")
                loudest = abs(fft.ifft(waves * noise, seconds * rate, norm="forward")).max(axis=0)
                times = np.flatnonzero(loudest > MEASURED_SNR) / rate
                count += np.sum(np.diff(times, prepend=-1) > 0.05)
        daily = count / (places * size * segments * seconds) * len(self.derived) * 86_400

        def log_rate(snr: float) -> float:
            return np.log(daily * snr / MEASURED_SNR) - (snr**2 - MEASURED_SNR**2) / 2

        return optimize.brentq(log_rate, MEASURED_SNR, 12), count
