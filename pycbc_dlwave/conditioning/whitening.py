"""High-pass, gate and whiten a stretch of strain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg, signal

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.psd import check_fit, estimate_psd
from pycbc_dlwave.conditioning.screening import unfiltered_band
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span, describe_spans, merge_spans
from pycbc_dlwave.types.strain import Strain, runs

HIGH_PASS_ORDER = 8
HIGH_PASS_FRACTION = 0.7
"""The high-pass corner over the band's lower end, where it leaves a gain of 0.997."""
EDGE_SECONDS = 0.5
"""Taper at each end of the data, of a gap and of a long gate."""
MIN_RUN_SECONDS = 2.0
MAX_INPAINT_SAMPLES = 8192
"""Inpainting costs the square of this; longer gates are tapered like gaps."""
INPAINT_DAMPING = 1e-12
PADDING_SECONDS = 12
"""Least room after the data, so that neither filters nor waveforms wrap round onto it."""
LOW_ROLL_OFF_HZ = 1.0
HIGH_ROLL_OFF_FRACTION = 0.02


def ramp(x: np.ndarray) -> np.ndarray:
    """Rise smoothly from 0, for x up to 0, to 1, for x from 1."""
    return np.sin(np.pi / 2 * np.clip(x, 0, 1)) ** 2


def soft_start(strain: Strain) -> Strain:
    """Taper the start of a waveform, so that cutting it there adds no high frequencies."""
    samples, edge = strain.samples.copy(), round(EDGE_SECONDS * strain.sample_rate)
    samples[:edge] *= ramp(np.arange(edge) / edge)[: len(samples)]
    return strain.starting_at(0, samples)


@dataclass(frozen=True)
class Whitener:
    """The filter that whitens one stretch of strain, on its zero-padded Fourier grid."""

    psd: Psd
    band: FrequencyBand
    sample_rate: int
    duration: int
    """Seconds spanned by the Fourier transform."""

    @property
    def size(self) -> int:
        """Samples in the Fourier transform."""
        return self.duration * self.sample_rate

    @property
    def bins(self) -> slice:
        """The Fourier bins inside the band. Every spectrum here holds only these."""
        return slice(int(self.band.low * self.duration), int(self.band.high * self.duration) + 1)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Frequencies of `bins`, in Hz."""
        return np.arange(self.bins.start, self.bins.stop) / self.duration

    @cached_property
    def roll_off(self) -> np.ndarray:
        """1 inside the band, falling to 0 at its two ends."""
        gain = np.ones(len(self.frequencies))
        low = round(LOW_ROLL_OFF_HZ * self.duration)
        high = round(HIGH_ROLL_OFF_FRACTION * self.band.high * self.duration)
        gain[:low] = ramp(np.arange(low) / low)
        gain[-high:] = ramp(np.arange(high)[::-1] / high)
        return gain

    @cached_property
    def gain(self) -> np.ndarray:
        """The filter. It gives noise the level of unit-variance white noise, inside the band."""
        return self.roll_off * np.sqrt(2 / self.sample_rate / self.psd.at(self.frequencies))

    def to_spectrum(self, samples: np.ndarray) -> np.ndarray:
        """Fourier transform samples that start with the stretch."""
        return fft.rfft(samples, self.size)[self.bins]

    def to_samples(self, spectrum: np.ndarray) -> np.ndarray:
        """Invert `to_spectrum`."""
        whole = np.zeros(self.size // 2 + 1, dtype=complex)
        whole[self.bins] = spectrum
        return fft.irfft(whole, self.size, overwrite_x=True)


@dataclass(frozen=True)
class Whitened:
    """A stretch of strain, whitened. Spans are in GPS seconds."""

    strain: Strain
    whitener: Whitener
    spectrum: np.ndarray
    presence: np.ndarray
    """For each sample, the share of a signal that conditioning leaves: 0 in a gate or gap."""
    gates: tuple[Span, ...]
    gaps: tuple[Span, ...]
    holes: tuple[slice, ...]
    """The gates that were inpainted, as samples."""

    def whiten_like(self, spectrum: np.ndarray) -> np.ndarray:
        """Whiten and inpaint the spectrum of a signal, as the data were."""
        return _inpaint(spectrum * self.whitener.gain, self.whitener, self.holes)


def whiten(
    strain: Strain,
    band: FrequencyBand,
    psd: Psd | None = None,
    gates: tuple[Span, ...] = (),
    *,
    noise_free: bool = False,
) -> Whitened:
    """Whiten ``strain`` by ``psd``, or by its own noise, with ``gates`` taken out.

    A curve is checked against the data, unless they are a simulation with no noise.
    """
    rate = strain.sample_rate
    gates = merge_spans(gates)
    missing = np.isnan(strain.samples)
    gaps = tuple(Span(*(strain.start_time + run / rate).tolist()) for run in runs(missing))
    holes = []
    for gate in gates:
        hole = strain.indices(gate)
        if hole.stop - hole.start > MAX_INPAINT_SAMPLES:
            missing[hole] = True
        elif hole.stop > hole.start:
            holes.append(hole)

    samples, presence = _high_pass(strain.samples, missing, rate, band)
    for hole in holes:
        presence[hole] = 0
    if psd is None or not noise_free:
        try:
            # Welch's own window covers the tapers.
            measured = estimate_psd(samples, presence > 0, rate, band)
        except MissingDataError as error:
            lost = describe_spans(merge_spans(gaps + gates))
            raise MissingDataError(
                f"{error}: it is missing, filled or gated at GPS {lost}"
            ) from None
        unfiltered = unfiltered_band(measured, band)
        if psd is None:
            psd, band = measured, unfiltered
        else:
            check_fit(psd, measured, band)

    padded = 16 * fft.next_fast_len(int(np.ceil((strain.duration + PADDING_SECONDS) / 16)), True)
    whitener = Whitener(psd, band, rate, padded)
    spectrum = _inpaint(whitener.to_spectrum(samples) * whitener.gain, whitener, holes)
    return Whitened(strain, whitener, spectrum, presence, gates, gaps, tuple(holes))


def _high_pass(
    samples: np.ndarray, missing: np.ndarray, rate: int, band: FrequencyBand
) -> tuple[np.ndarray, np.ndarray]:
    """Filter and taper each unbroken run of data; return the result and the taper."""
    sections = signal.butter(
        HIGH_PASS_ORDER, HIGH_PASS_FRACTION * band.low, "highpass", fs=rate, output="sos"
    )
    edge = round(EDGE_SECONDS * rate)
    rise = ramp((np.arange(edge) + 0.5) / edge)
    filtered, taper = np.zeros(len(samples)), np.zeros(len(samples))
    for first, stop in runs(~missing):
        if stop - first >= MIN_RUN_SECONDS * rate:
            taper[first:stop] = 1
            taper[first : first + edge], taper[stop - edge : stop] = rise, rise[::-1]
            run = signal.sosfiltfilt(sections, samples[first:stop], padlen=rate)
            np.multiply(run, taper[first:stop], out=filtered[first:stop])
    return filtered, taper


def _inpaint(spectrum: np.ndarray, whitener: Whitener, holes: Sequence[slice]) -> np.ndarray:
    """Replace the strain in each hole by the values that leave the least whitened power.

    Unlike a taper this takes a glitch out whole, with its ringing at the noise curve's lines.
    """
    if not holes:
        return spectrum
    correlation = whitener.to_samples(whitener.gain**2)
    correlation[0] *= 1 + INPAINT_DAMPING
    for hole in holes:
        overwhitened = whitener.to_samples(spectrum * whitener.gain)
        patch = np.zeros(hole.stop)
        patch[hole] = linalg.solve_toeplitz(
            correlation[: hole.stop - hole.start], overwhitened[hole]
        )
        spectrum = spectrum - whitener.to_spectrum(patch) * whitener.gain
    return spectrum
