"""Split whitened strain into complex sub-bands, each at the least rate that holds it.

A chirp spends minutes at low frequencies and milliseconds at high ones. A long slice of a
narrow sub-band and a short slice of a wide one hold all of it in 13,000 Fourier points,
where one transform of the strain takes 230,000.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.conditioning.screening import MAX_STRAIN_ASD
from pycbc_dlwave.conditioning.whitening import Whitened, Whitener, ramp
from pycbc_dlwave.types.grid import SLICE_SIZE, SubBand
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR


def _window(band: SubBand, frequencies: np.ndarray) -> np.ndarray:
    below, above = band.low - band.shift, band.shift + band.rate - band.high
    gain = np.ones(len(frequencies))
    first, stop = np.searchsorted(frequencies, [band.low, band.high])
    gain[:first] = ramp((frequencies[:first] - band.shift) / max(below, 1))
    gain[stop:] = ramp((band.shift + band.rate - frequencies[stop:]) / max(above, 1))
    return gain


SUB_BANDS = (
    SubBand(low=12, high=40, shift=10, rate=32, trail=8),
    SubBand(low=40, high=80, shift=28, rate=64, trail=2),
    SubBand(low=80, high=288, shift=56, rate=256, trail=2),
    SubBand(low=288, high=2048, shift=224, rate=2048, trail=0.75),
)
SEED_BAND = SubBand(low=48, high=176, shift=48, rate=128, trail=2)
"""Holds about half of the squared SNR, in the last 28 s of the lightest binary."""
EARLY_BAND = SubBand(low=22, high=54, shift=22, rate=32, trail=8)
"""Holds most of the squared SNR that comes over 15 s before the merger."""
CARRIED_BANDS = (*SUB_BANDS, SEED_BAND, EARLY_BAND)

POINTS = np.concatenate([band.frequencies for band in SUB_BANDS])
"""The frequencies, in Hz, at which chirps are compared with the data."""
POINT_WIDTHS = np.concatenate(
    [np.full(len(band.frequencies), band.rate / SLICE_SIZE) for band in SUB_BANDS]
)


@dataclass(frozen=True)
class Weighting:
    """The matched filter for a chirp of amplitude ``f ** (-7 / 6)``, but for its phase."""

    whitener: Whitener

    @cached_property
    def amplitude(self) -> np.ndarray:
        """That chirp's amplitude in strain, scaled to an SNR of 1 over the whole band."""
        whitener = self.whitener
        shape = whitener.frequencies ** (-7 / 6)
        whitened = shape * whitener.gain
        return shape * np.sqrt(whitener.size / 2 / np.einsum("i,i", whitened, whitened))

    @property
    def strain_at_1_hz(self) -> float:
        """The same chirp's amplitude at 1 Hz, as a continuous Fourier transform."""
        frequency = self.whitener.frequencies[0]
        return float(self.amplitude[0] * frequency ** (7 / 6) / self.whitener.sample_rate)

    @cached_property
    def filter(self) -> np.ndarray:
        """Turns a whitened spectrum into terms that sum to the complex SNR."""
        return self.amplitude * self.whitener.gain * (2 / self.whitener.size)

    @cached_property
    def power(self) -> np.ndarray:
        """Each Fourier bin's share of the squared SNR."""
        return self.filter**2 * (self.whitener.size / 2)

    def power_at(self, frequencies: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
        """Sum `power` over cells centred on ``frequencies``."""
        edges = self.whitener.frequencies + 0.5 / self.whitener.duration
        upper = np.interp(frequencies + widths / 2, edges, self._cumulative_power)
        return upper - np.interp(frequencies - widths / 2, edges, self._cumulative_power)

    @cached_property
    def _cumulative_power(self) -> np.ndarray:
        return np.cumsum(self.power)

    def bins(self, band: SubBand) -> tuple[slice, np.ndarray]:
        """Return the Fourier bins that a sub-band carries, and its window on them."""
        frequencies = self.whitener.frequencies
        bins = slice(*np.searchsorted(frequencies, [band.shift, band.shift + band.rate]))
        return bins, _window(band, frequencies[bins])

    def series(self, spectrum: np.ndarray, band: SubBand) -> np.ndarray:
        """Filter a whitened spectrum, and return one sub-band of it as a complex series."""
        bins, window = self.bins(band)
        duration = self.whitener.duration
        shifted = np.zeros(band.rate * duration, dtype=np.complex64)
        first = max(self.whitener.bins.start - band.shift * duration, 0)
        shifted[first : first + len(window)] = spectrum[bins] * (self.filter[bins] * window)
        return fft.ifft(shifted, norm="forward", overwrite_x=True)


@dataclass(frozen=True)
class PsdVariation:
    """Noise power over time in one sub-band, where 1 is what the noise curve says."""

    times: np.ndarray
    power: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Interpolate, at seconds from the start of the strain."""
        return np.interp(times, self.times, self.power)


@dataclass(frozen=True)
class Conditioned:
    """Whitened strain, ready for the finder. Times are seconds from the strain's start."""

    whitened: Whitened
    weighting: Weighting
    series: dict[SubBand, np.ndarray]
    levels: dict[SubBand, PsdVariation]
    """For the sub-bands whose noise drifts; the finder trusts louder stretches less."""

    @classmethod
    def from_whitened(cls, whitened: Whitened) -> "Conditioned":
        """Split whitened strain into its sub-bands."""
        weighting = Weighting(whitened.whitener)
        series = {band: weighting.series(whitened.spectrum, band) for band in CARRIED_BANDS}
        return cls(whitened, weighting, series, {})

    def with_levels(self, levels: dict[SubBand, PsdVariation]) -> "Conditioned":
        """Return the same data, weighted by a drifting noise level."""
        return replace(self, levels=levels)

    @property
    def strain_scale(self) -> float:
        """PyCBC's dynamic-range factor if the strain carries it, or else 1."""
        scaled = self.whitened.whitener.psd.values.min() > MAX_STRAIN_ASD**2
        return DYNAMIC_RANGE_FACTOR if scaled else 1.0

    @cached_property
    def power(self) -> np.ndarray:
        """Each of `POINTS`' share of the squared SNR, in steady noise with no gates."""
        return self.weighting.power_at(POINTS, POINT_WIDTHS)

    def without(self, spectrum: np.ndarray) -> "Conditioned":
        """Return the data less a whitened spectrum."""
        left = replace(self.whitened, spectrum=self.whitened.spectrum - spectrum)
        series = {band: self.weighting.series(left.spectrum, band) for band in self.series}
        return replace(self, whitened=left, series=series)

    def presence(self, times: np.ndarray) -> np.ndarray:
        """Return the share of a signal that is left at each time: 0 outside the data."""
        presence = self.whitened.presence
        index = (times * self.whitened.strain.sample_rate).astype(int)
        return presence.take(index, mode="clip") * ((index >= 0) & (index < len(presence)))

    def level(self, times: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Return the noise level along chirps that cross ``frequencies`` at ``times``."""
        level = np.ones(times.shape)
        for band in SUB_BANDS:
            if band in self.levels:
                part = slice(*np.searchsorted(frequencies, [band.low, band.high]))
                level[..., part] = self.levels[band].at(times[..., part])
        return level
