"""Signals and Gaussian noise, made directly by PyCBC's waveforms and PSDs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.simulation.population import OVERLAP_SECONDS, SNR_SECONDS, Source
from pycbc_dlwave.simulation.waveforms import time_domain
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

NOISE_LOW_HZ = 10.0
"""Simulated noise holds nothing below this."""
SCORE_LOW_HZ = 18.0
"""SNRs and overlaps count the frequencies above this, after a ramp 1 Hz wide."""
_TINY = 1e-30
"""Keeps a signal of zeros from dividing by zero."""


class Score(NamedTuple):
    """How a waveform compares with the truth, both whitened."""

    overlap: float
    amplitude: float
    """The waveform's projection on the truth, which is 1 if it is unbiased."""


@dataclass(frozen=True)
class Simulator:
    """Makes signals and noise for segments of strain of one length, in one detector.

    Parameters
    ----------
    psd
        The detector's noise, as from `pycbc_dlwave.io.noise_curves.model_curve`.
    sample_rate
        In Hz.
    duration
        Of the segment, in seconds.
    start_time
        The GPS time of its first sample.

    Examples
    --------
    >>> simulator = Simulator(model_curve("aLIGOZeroDetHighPower"))
    >>> noise = simulator.noise(np.random.default_rng(0))
    >>> signal = simulator.signal(Source(1.4, 1.3), merger=116.0, snr=30)
    >>> strain = simulator.strain(noise + signal)

    """

    psd: Psd
    sample_rate: int = 4096
    duration: int = SEGMENT_SECONDS
    start_time: float = 1_400_000_000.0

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return fft.rfftfreq(self.duration * self.sample_rate, 1 / self.sample_rate)

    @cached_property
    def _colour(self) -> np.ndarray:
        """Turns unit-variance white noise into the detector's."""
        psd = self._usable_psd.at(np.maximum(self._frequencies, NOISE_LOW_HZ))
        return np.sqrt(psd * self.sample_rate / 2)

    @cached_property
    def _usable_psd(self) -> Psd:
        return self.psd.usable_in(FrequencyBand(NOISE_LOW_HZ, self.sample_rate / 2))

    @cached_property
    def _whitening(self) -> np.ndarray:
        known = self._frequencies <= self._usable_psd.frequencies[-1]
        return ramp(self._frequencies - SCORE_LOW_HZ) * known / self._colour

    def whiten(self, samples: np.ndarray) -> np.ndarray:
        """Whiten by the true PSD, from `SCORE_LOW_HZ` to its end or the Nyquist frequency."""
        return fft.irfft(fft.rfft(samples) * self._whitening)

    def noise(self, rng: np.random.Generator) -> np.ndarray:
        """Draw Gaussian noise of the PSD from ``rng``, as the samples of one segment."""
        white = rng.standard_normal(2 * len(self._frequencies)).view(complex)
        colour = self._colour * (self._frequencies >= NOISE_LOW_HZ)
        return fft.irfft(white * colour) * np.sqrt(self.duration * self.sample_rate / 2)

    def signal(self, source: Source, merger: float, snr: float, phase: float = 0.0) -> np.ndarray:
        """Return the strain of one source.

        Parameters
        ----------
        source
            The binary.
        merger
            Seconds from the start of the segment to the merger.
        snr
            The optimal SNR of the last `SNR_SECONDS` before the merger, above `SCORE_LOW_HZ`.
        phase
            Added to the phase at every frequency, in radians.

        Returns
        -------
        numpy.ndarray
            The samples of one segment.

        """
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
        """Compare waveforms with the signal that merges ``merger`` seconds into the segment."""
        truth = self.since(self.whiten(signal), merger - OVERLAP_SECONDS)
        energy = max(np.einsum("i,i", truth, truth), _TINY)
        scores = []
        for waveform in waveforms:
            samples = np.zeros(len(signal))
            samples[self.strain(signal).indices(waveform.span)] = waveform.samples
            found = self.since(self.whiten(samples), merger - OVERLAP_SECONDS)
            amplitude = np.einsum("i,i", found, truth) / energy
            scores.append(Score(float(overlap(found, truth)), float(amplitude)))
        return scores

    def since(self, samples: np.ndarray, seconds: float) -> np.ndarray:
        """Return the samples from that many seconds into the segment onward."""
        return samples[max(round(seconds * self.sample_rate), 0) :]

    def strain(self, samples: np.ndarray) -> Strain:
        """Give samples this simulator's rate and start time."""
        return Strain(samples, self.sample_rate, self.start_time)
