"""High-pass, gate and whiten a segment of strain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, linalg, signal

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.conditioning.psd import check_fit, estimate_psd
from pycbc_dlwave.conditioning.screening import (
    looks_whitened,
    refuse_whitened,
    unfiltered_band,
    widest_band,
)
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span, describe_spans, merge_spans
from pycbc_dlwave.types.strain import Strain, runs

HIGH_PASS_ORDER = 8
HIGH_PASS_FRACTION = 0.7
"""The high-pass corner over the band's lower end, where it leaves a gain of 0.997."""
EDGE_SECONDS = 0.5
"""Taper at each end of the data, of a gap and of a long gate."""
MIN_RUN_SECONDS = 2.0
"""A shorter run of data between two gaps is dropped, since the filters would not settle in it."""
MAX_INPAINT_SAMPLES = 8192
"""Inpainting costs the square of this; longer gates are tapered like gaps."""
INPAINT_DAMPING = 1e-12
"""Outside the band a hole's content is free, so its equations are singular without this."""
NARROW_SHARE_OF_NYQUIST = 0.8
NARROW_INPAINT_DAMPING = 1e-8
"""A band that ends lower leaves more of a hole free, and Levinson's recursion needs this much."""
PADDING_SECONDS = 12
"""Least room after the data, so that neither filters nor waveforms wrap round onto it."""
DURATION_STEP_SECONDS = 16
"""Transforms are a multiple of this long, so that segments of like length share their graphs."""
MAX_NOISE_FREE_SNR = 1e8
"""Strain with no noise that is louder than this is not in the units of its PSD."""
LOW_ROLL_OFF_HZ = 1.0
HIGH_ROLL_OFF_FRACTION = 0.02


def ramp(x: np.ndarray) -> np.ndarray:
    """Rise smoothly from 0, for x up to 0, to 1, for x from 1."""
    return np.sin(np.pi / 2 * np.clip(x, 0, 1)) ** 2


def soft_start(strain: Strain) -> Strain:
    """Taper the start of a waveform, so that cutting it there adds no high frequencies."""
    samples = strain.samples.copy()
    edge = round(EDGE_SECONDS * strain.sample_rate)
    samples[:edge] *= ramp(np.arange(edge) / edge)[: len(samples)]
    return strain.starting_at(0, samples)


@dataclass(frozen=True, eq=False)
class Whitener(PlainData):
    """The filter that whitens one segment of strain, on its zero-padded Fourier grid."""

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
        """Fourier transform samples that start with the segment."""
        return fft.rfft(samples, self.size)[self.bins]

    def to_samples(self, spectrum: np.ndarray) -> np.ndarray:
        """Invert `to_spectrum`."""
        whole = np.zeros(self.size // 2 + 1, dtype=complex)
        whole[self.bins] = spectrum
        return fft.irfft(whole, self.size, overwrite_x=True)


@dataclass(frozen=True)
class Whitened:
    """A segment of strain, whitened. Spans are in GPS seconds."""

    strain: Strain
    whitener: Whitener
    spectrum: np.ndarray
    mask: np.ndarray
    """For each sample, the share of a signal that conditioning leaves: 0 in a gate or gap."""
    gates: tuple[Span, ...] = ()
    gaps: tuple[Span, ...] = ()
    holes: tuple[slice, ...] = ()
    """The gates that were inpainted, as samples."""

    def whiten_signal(self, spectrum: np.ndarray) -> np.ndarray:
        """Return a signal's spectrum as it lies in these data: masked, whitened and inpainted."""
        if self.gaps or len(self.holes) < len(self.gates):
            return self.whiten_samples(self.whitener.to_samples(spectrum)[: len(self.mask)])
        return _inpaint(spectrum * self.whitener.gain, self.whitener, self.holes)

    def whiten_samples(self, samples: np.ndarray) -> np.ndarray:
        """Return `whiten_signal` of a signal that is given on the samples of the strain."""
        spectrum = self.whitener.to_spectrum(samples * self.mask)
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

    A PSD is checked against the data, unless they are a simulation with no noise.
    """
    if strain.duration < MIN_RUN_SECONDS:
        raise MissingDataError(
            f"the strain lasts {strain.duration:.3g} s, and filters need {MIN_RUN_SECONDS:g} s to "
            "settle; give more"
        )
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

    samples, mask = _high_pass(strain.samples, missing, rate, band)
    for hole in holes:
        mask[hole] = 0
    if psd is None or not noise_free:
        try:
            # Welch's own window covers the tapers.
            measured = estimate_psd(samples, mask > 0, rate, band)
        except MissingDataError as error:
            lost = describe_spans(merge_spans(gaps + gates))
            raise MissingDataError(
                f"{error}: it is missing, filled or gated at GPS {lost}"
            ) from None
        if looks_whitened(measured, band):
            # A detector's own noise can be flat in a narrow band, so the widest one decides.
            wide = widest_band(rate)
            in_wide, _ = _high_pass(strain.samples, missing, rate, wide)
            refuse_whitened(estimate_psd(in_wide, mask > 0, rate, wide), wide)
        if psd is None:
            psd = measured
            band = unfiltered_band(measured, band)
        else:
            check_fit(psd, measured, band)

    whitener = Whitener(psd, band, rate, padded_duration(strain.duration))
    spectrum = _inpaint(whitener.to_spectrum(samples) * whitener.gain, whitener, holes)
    if noise_free:
        _check_loudness(spectrum, whitener)
    return Whitened(strain, whitener, spectrum, mask, gates, gaps, tuple(holes))


def _check_loudness(spectrum: np.ndarray, whitener: Whitener) -> None:
    # Unlike a sum of squares, this norm cannot overflow.
    snr = linalg.norm(spectrum, check_finite=False) * math.sqrt(2 / whitener.size)
    if not snr <= MAX_NOISE_FREE_SNR:
        raise InputError(
            f"the strain has an SNR of {snr:.2g} in its noise curve ({whitener.psd.origin}), and "
            f"the limit is {MAX_NOISE_FREE_SNR:.0e}; if it is scaled, state that with "
            "--strain-scale (strain_scale in Python), or scale the noise curve to match"
        )


def padded_duration(seconds: float) -> int:
    """Return the length of the Fourier transform of a segment that long."""
    steps = math.ceil((seconds + PADDING_SECONDS) / DURATION_STEP_SECONDS)
    return DURATION_STEP_SECONDS * fft.next_fast_len(steps, real=True)


def _high_pass(
    samples: np.ndarray, missing: np.ndarray, rate: int, band: FrequencyBand
) -> tuple[np.ndarray, np.ndarray]:
    """Filter and taper each unbroken run of data; return the result and the taper."""
    sections = signal.butter(
        HIGH_PASS_ORDER, HIGH_PASS_FRACTION * band.low, "highpass", fs=rate, output="sos"
    )
    edge = round(EDGE_SECONDS * rate)
    rise = ramp((np.arange(edge) + 0.5) / edge)
    filtered = np.zeros(len(samples))
    taper = np.zeros(len(samples))
    for first, stop in runs(~missing):
        if stop - first < MIN_RUN_SECONDS * rate:
            continue
        taper[first:stop] = 1
        taper[first : first + edge] = rise
        taper[stop - edge : stop] = rise[::-1]
        run = signal.sosfiltfilt(sections, samples[first:stop], padlen=rate)
        np.multiply(run, taper[first:stop], out=filtered[first:stop])
    return filtered, taper


def _inpaint(spectrum: np.ndarray, whitener: Whitener, holes: Sequence[slice]) -> np.ndarray:
    """Replace the strain in each hole by the values that leave the least whitened power.

    Unlike a taper this takes a glitch out whole, with its ringing at the PSD's lines.
    """
    if not holes:
        return spectrum
    correlation = whitener.to_samples(whitener.gain**2)
    is_narrow = whitener.band.high < NARROW_SHARE_OF_NYQUIST * whitener.sample_rate / 2
    correlation[0] *= 1 + (NARROW_INPAINT_DAMPING if is_narrow else INPAINT_DAMPING)
    for hole in holes:
        overwhitened = whitener.to_samples(spectrum * whitener.gain)
        patch = np.zeros(hole.stop)
        patch[hole] = linalg.solve_toeplitz(
            correlation[: hole.stop - hole.start], overwhitened[hole]
        )
        spectrum = spectrum - whitener.to_spectrum(patch) * whitener.gain
    return spectrum
