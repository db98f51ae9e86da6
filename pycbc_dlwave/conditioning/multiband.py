"""Weight whitened strain for a matched filter, and split it into complex sub-bands."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.conditioning.whitening import Whitened, Whitener, ramp
from pycbc_dlwave.types.grid import LongBand, MultibandGrid, SubBand
from pycbc_dlwave.types.span import Span, common_spans
from pycbc_dlwave.types.strain import Strain


@dataclass(frozen=True, eq=False)
class Weighting(PlainData):
    """The matched filter for a chirp of amplitude ``f ** (-7 / 6)``, but for its phase."""

    whitener: Whitener
    unit: float | None = None
    """The chirp's `strain_at_1_hz`. By default it is what gives an SNR of 1 over the band."""

    def on(self, whitener: Whitener) -> "Weighting":
        """Return the filter for the very same chirp, in other data."""
        return Weighting(whitener, self.strain_at_1_hz)

    @cached_property
    def amplitude(self) -> np.ndarray:
        """That chirp's amplitude in strain."""
        whitener = self.whitener
        shape = whitener.frequencies ** (-7 / 6)
        if self.unit is not None:
            return shape * (self.unit * whitener.sample_rate)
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
        """Sum `power` over ranges of those widths, centred on ``frequencies``."""
        edges = self.whitener.frequencies + 0.5 / self.whitener.duration
        running = np.cumsum(self.power)
        upper = np.interp(frequencies + widths / 2, edges, running)
        lower = np.interp(frequencies - widths / 2, edges, running)
        return upper - lower

    def bins(self, band: SubBand) -> slice:
        """Return the part of a spectrum that a sub-band carries."""
        ends = [band.shift, band.shift + band.rate]
        first, stop = np.searchsorted(self.whitener.frequencies, ends)
        return slice(int(first), int(stop))

    def window(self, band: SubBand) -> np.ndarray:
        """Return a sub-band's gain on its `bins`: 1 inside it, rolling off over the room left."""
        frequencies = self.whitener.frequencies[self.bins(band)]
        top = band.shift + band.rate
        room_below = max(band.low - band.shift, 1)
        room_above = max(top - band.high, 1)
        first, stop = np.searchsorted(frequencies, [band.low, band.high])
        gain = np.ones(len(frequencies))
        gain[:first] = ramp((frequencies[:first] - band.shift) / room_below)
        gain[stop:] = ramp((top - frequencies[stop:]) / room_above)
        return gain

    def series(self, in_band: np.ndarray, band: SubBand) -> np.ndarray:
        """Filter a whitened spectrum on a sub-band's `bins`, and return it as a complex series."""
        duration = self.whitener.duration
        shifted = np.zeros(band.rate * duration, dtype=np.complex64)
        first = max(self.whitener.bins.start - band.shift * duration, 0)
        gain = self.filter[self.bins(band)] * self.window(band)
        shifted[first : first + len(gain)] = in_band * gain
        return fft.ifft(shifted, norm="forward", overwrite_x=True)


@dataclass(frozen=True)
class PsdVariation:
    """Noise power over time in one sub-band, where 1 is what the PSD says."""

    times: np.ndarray
    power: np.ndarray

    def at(self, times: np.ndarray) -> np.ndarray:
        """Interpolate, at seconds from the start of the strain."""
        return np.interp(times, self.times, self.power)


@dataclass(frozen=True)
class Conditioned:
    """Whitened strain, ready for the finder. Times are seconds from the strain's start."""

    whitened: Whitened
    grid: MultibandGrid
    weighting: Weighting
    strain_scale: float = 1.0
    """The data over the strain, or NaN if that is not known."""
    psd_variation: dict[SubBand, PsdVariation] = field(default_factory=dict)
    """For the sub-bands whose noise drifts; the finder trusts louder times less."""
    early: "Conditioned | None" = None
    """The low frequencies of the hours up to the merger, filtered for the same chirp."""

    @classmethod
    def from_whitened(
        cls, whitened: Whitened, grid: MultibandGrid, strain_scale: float = 1.0
    ) -> "Conditioned":
        """Prepare whitened strain for templates on a grid."""
        return cls(whitened, grid, Weighting(whitened.whitener), strain_scale)

    @property
    def strain(self) -> Strain:
        """The strain that was whitened, with NaN where it is missing."""
        return self.whitened.strain

    @property
    def whitener(self) -> Whitener:
        """The filter that whitened it."""
        return self.whitened.whitener

    @property
    def early_seconds(self) -> float:
        """How long before the strain any early data start."""
        return max(self.strain.start_time - (self.early or self).strain.start_time, 0)

    @property
    def all_gates(self) -> tuple[Span, ...]:
        """The gates, after any of the early data's."""
        return (*self._before_strain((self.early or self).whitened.gates), *self.whitened.gates)

    @property
    def all_gaps(self) -> tuple[Span, ...]:
        """The gaps, after any of the early data's."""
        return (*self._before_strain((self.early or self).whitened.gaps), *self.whitened.gaps)

    def _before_strain(self, spans: tuple[Span, ...]) -> list[Span]:
        start = self.strain.start_time
        return common_spans(spans, [Span(start - self.early_seconds, start)]) if self.early else []

    @cached_property
    def _series(self) -> dict[SubBand, np.ndarray]:
        return {}

    def series(self, band: SubBand) -> np.ndarray:
        """Return one sub-band of the filtered data, as a complex series."""
        if band not in self._series:
            in_band = self.whitened.spectrum[self.weighting.bins(band)]
            self._series[band] = self.weighting.series(in_band, band)
        return self._series[band]

    @cached_property
    def power(self) -> np.ndarray:
        """Each grid point's share of the squared SNR, in steady noise with no gates."""
        return self.weighting.power_at(self.grid.frequencies, self.grid.widths)

    def power_on(self, grid: MultibandGrid) -> np.ndarray:
        """Return `power` on another grid. Its long bands come from any early data."""
        if grid == self.grid:
            return self.power
        power = self.weighting.power_at(grid.frequencies, grid.widths)
        if grid.long_bands and self.early:
            long = slice(0, np.searchsorted(grid.frequencies, grid.long_bands[-1].high))
            power[long] = self.early.weighting.power_at(grid.frequencies[long], grid.widths[long])
        return power

    def steadied_series(self, band: SubBand) -> np.ndarray:
        """Return `series` over its PSD variation."""
        series = self.series(band)
        if band not in self.psd_variation:
            return series
        return series / self.psd_variation[band].at(np.arange(len(series)) / band.rate)

    def long_spectrum(self, band: LongBand) -> np.ndarray:
        """Return the filtered data at a long band's points, timed from the strain's start."""
        data = self.early or self
        carrier = band.carrier
        size = band.seconds * carrier.rate
        stop = round(data.strain.duration * carrier.rate)
        samples = np.zeros(size, np.complex64)
        held = data.steadied_series(carrier)[max(stop - size, 0) : stop]
        samples[size - len(held) :] = held
        slice_start = (stop - size) / carrier.rate
        lead = self.strain.start_time - data.strain.start_time
        cycles = band.frequencies * (lead - slice_start) + carrier.shift * slice_start
        return fft.fft(samples, norm="forward")[band.points] * phasor(2 * np.pi * cycles)

    def weights_at(self, band: SubBand, times: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the share of a squared SNR that a sub-band keeps at times with that mask."""
        weights = mask.astype(np.float32)
        if band in self.psd_variation:
            weights /= self.psd_variation[band].at(times)
        return weights

    def power_in(self, band: SubBand) -> float:
        """Return a sub-band's share of the squared SNR."""
        return float(self.power[self.grid.points_of([band])].sum())

    def without(self, spectrum: np.ndarray) -> "Conditioned":
        """Return the data less a whitened spectrum."""
        residual = replace(self.whitened, spectrum=self.whitened.spectrum - spectrum)
        return replace(self, whitened=residual)

    def mask_at(self, times: np.ndarray) -> np.ndarray:
        """Return the share of a signal that is left at each time: 0 outside the data."""
        mask = self.whitened.mask
        index = (times * self.strain.sample_rate).astype(int)
        inside = (index >= 0) & (index < len(mask))
        return mask.take(index, mode="clip") * inside

    def variation_at(self, times: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Return the PSD variation along chirps that cross ``frequencies`` at ``times``."""
        variation = np.ones(times.shape)
        for band in self.grid.sub_bands:
            if band in self.psd_variation:
                part = slice(*np.searchsorted(frequencies, [band.low, band.high]))
                variation[..., part] = self.psd_variation[band].at(times[..., part])
        return variation
