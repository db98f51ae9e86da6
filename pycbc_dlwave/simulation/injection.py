"""Signals and Gaussian noise, made directly by PyCBC's waveforms and noise curves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.simulation.population import SNR_SECONDS, Source
from pycbc_dlwave.simulation.waveforms import time_domain
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

OVERLAP_SECONDS = 94
"""Overlaps are taken from this many seconds before the merger onward."""
NOISE_LOW_HZ = 10.0
SCORE_LOW_HZ = 18.0


class Score(NamedTuple):
    """How a waveform compares with the truth, both whitened."""

    overlap: float
    amplitude: float
    """The waveform's projection on the truth, which is 1 if it is unbiased."""


@dataclass(frozen=True)
class Simulator:
    """Makes stretches of strain of one length, for one noise curve."""

    psd: Psd
    sample_rate: int = 4096
    duration: int = 128
    start_time: float = 1_400_000_000.0

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return fft.rfftfreq(self.duration * self.sample_rate, 1 / self.sample_rate)

    @cached_property
    def _colour(self) -> np.ndarray:
        """Turns unit-variance white noise into the detector's."""
        psd = self._usable_curve.at(np.maximum(self._frequencies, NOISE_LOW_HZ))
        return np.sqrt(psd * self.sample_rate / 2)

    @cached_property
    def _usable_curve(self) -> Psd:
        return self.psd.usable_in(FrequencyBand(NOISE_LOW_HZ, self.sample_rate / 2))

    @cached_property
    def _whitening(self) -> np.ndarray:
        known = self._frequencies <= self._usable_curve.frequencies[-1]
        return ramp(self._frequencies - SCORE_LOW_HZ) * known / self._colour

    def whiten(self, samples: np.ndarray) -> np.ndarray:
        """Whiten by the true noise curve, from 18 Hz to its end or the Nyquist frequency."""
        return fft.irfft(fft.rfft(samples) * self._whitening)

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """Draw Gaussian noise."""
        white = rng.standard_normal(2 * len(self._frequencies)).view(complex)
        colour = self._colour * (self._frequencies >= NOISE_LOW_HZ)
        return fft.irfft(white * colour) * np.sqrt(self.duration * self.sample_rate / 2)

    def signal(self, source: Source, merger: float, snr: float, phase: float = 0.0) -> np.ndarray:
        """Return the strain of a source that merges ``merger`` seconds into the stretch."""
        return snr * self.signal_and_horizon(source, merger, phase)[0]

    def signal_and_horizon(
        self, source: Source, merger: float, phase: float
    ) -> tuple[np.ndarray, float]:
        """Return `signal` at an SNR of 1, and the effective distance in Mpc that gives it."""
        # Only a precessing source's shape depends on its inclination.
        face_on = source if source.spin1x else replace(source, inclination=0.0)
        samples = time_domain(face_on, self.sample_rate, self.duration, merger, np.exp(1j * phase))
        samples = soft_start(self.strain(samples)).samples
        scored = self.since(self.whiten(samples), merger - SNR_SECONDS)
        horizon = float(np.sqrt(np.einsum("i,i", scored, scored)))
        return samples / horizon, horizon

    def scores(self, waveforms: Iterable[Strain], signal: np.ndarray, merger: float) -> list[Score]:
        """Compare waveforms with the signal that merges ``merger`` seconds into the stretch."""
        truth = self.since(self.whiten(signal), merger - OVERLAP_SECONDS)
        scores = []
        for waveform in waveforms:
            samples = np.zeros(len(signal))
            samples[self.strain(signal).indices(waveform.span)] = waveform.samples
            found = self.since(self.whiten(samples), merger - OVERLAP_SECONDS)
            amplitude = np.einsum("i,i", found, truth) / max(np.einsum("i,i", truth, truth), 1e-30)
            scores.append(Score(float(overlap(found, truth)), float(amplitude)))
        return scores

    def since(self, samples: np.ndarray, seconds: float) -> np.ndarray:
        """Return the samples from that many seconds into the stretch onward."""
        return samples[max(round(seconds * self.sample_rate), 0) :]

    def strain(self, samples: np.ndarray) -> Strain:
        """Give samples this simulator's rate and start time."""
        return Strain(samples, self.sample_rate, self.start_time)
