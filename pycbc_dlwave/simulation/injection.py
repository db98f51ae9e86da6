"""Signals and Gaussian noise, made directly by PyCBC's waveforms and noise curves."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pycbc.waveform import get_fd_waveform
from scipy import fft

from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.conditioning.noise import FrequencyBand, NoiseCurve
from pycbc_dlwave.conditioning.strain import Strain
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.simulation.population import Source

EINSTEIN_TELESCOPE = "EinsteinTelescopeP1600143"
SNR_SECONDS = 96
"""An injection's SNR is that of this many seconds before its merger."""
OVERLAP_SECONDS = 94
"""Overlaps are taken from this many seconds before the merger onward."""
NOISE_LOW_HZ = 10.0
SCORE_LOW_HZ = 18.0
_LEAD_SECONDS = (101, 107)
"""A signal is whole this long before its merger, and has not begun this long before."""
_SOLAR_MASS_SECONDS = 4.925490947641267e-6


def frequency_before_merger(chirp_mass: float, seconds: float) -> float:
    """Return the frequency in Hz, to leading order, that many seconds before the merger."""
    mass = chirp_mass * _SOLAR_MASS_SECONDS
    return float((5 / 256 / seconds) ** (3 / 8) * mass ** (-5 / 8) / np.pi)


class Score(NamedTuple):
    """How a waveform compares with the truth, both whitened."""

    overlap: float
    amplitude: float
    """The waveform's projection on the truth, which is 1 if it is unbiased."""


@dataclass(frozen=True)
class Simulator:
    """Makes stretches of strain of one length, for one noise curve."""

    curve: NoiseCurve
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
    def _usable_curve(self) -> NoiseCurve:
        return self.curve.usable_in(FrequencyBand(NOISE_LOW_HZ, self.sample_rate / 2))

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
        """Return the strain of a source that merges ``merger`` seconds into the stretch.

        It is made on a longer stretch where needed, so that its start never wraps round.
        """
        skipped = max(int(np.ceil(_LEAD_SECONDS[1] + 4 - merger)), 0)
        duration = self.duration + skipped
        whole, begun = (frequency_before_merger(source.chirp_mass, t) for t in _LEAD_SECONDS)
        wave = get_fd_waveform(
            delta_f=1 / duration,
            f_lower=begun,
            f_final=self.sample_rate / 2,
            f_ref=20,
            **source.parameters(),
        )[0]
        wave.resize(duration * self.sample_rate // 2 + 1)
        frequencies = np.arange(len(wave)) / duration
        angle = phase - 2 * np.pi * frequencies * (merger + skipped)
        spectrum = wave.numpy() * ramp((frequencies - begun) / (whole - begun)) * np.exp(1j * angle)
        samples = fft.irfft(spectrum)[skipped * self.sample_rate :]
        if skipped:
            samples[: self.sample_rate] *= ramp(np.arange(self.sample_rate) / self.sample_rate)
        return (
            samples * snr / np.linalg.norm(self.since(self.whiten(samples), merger - SNR_SECONDS))
        )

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
