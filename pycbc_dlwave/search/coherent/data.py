"""A network's filtered data in narrow bands, read along templates and cleared of signals.

Shapes: ``D`` detectors, ``n`` templates and ``b`` bins. Templates have their time zero on the
clock of the layout. The terms of (d|h) are those of a chirp of one strain in every detector.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import Conditioned, Weighting
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.amplitudes import AmplitudePrior, Geometry
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import MAX_FILTER_OUTPUT
from pycbc_dlwave.search.coherent.layout import (
    INNER,
    POINTS,
    SLICE,
    Layout,
    Transform,
    layout_of,
    window,
)
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

LEAST_WEIGHT = 0.01
"""Some noise leaks into any gap, and over no power at all it would be an endless SNR."""
_TURNS = phasor(-2 * np.pi * np.outer(np.arange(SLICE), np.arange(SLICE)) / SLICE)
"""What moves a slice's time zero back from its first sample to its band's, by that sample."""


class Binned(NamedTuple):
    """(d|h) and (h|h) of templates in each detector: (n, D, b)."""

    d_h: np.ndarray
    h_h: np.ndarray


@dataclass(frozen=True, eq=False)
class NetworkData:
    """Each detector's bands, end to end. `subtract` changes them in place."""

    layout: Layout
    origin: float
    """The GPS time at which the layout's clock reads zero."""
    detectors: tuple[str, ...]
    geometry: Geometry
    units: np.ndarray
    """By detector, the strain at 1 Hz of a template with a factor of 1, in the data's units."""
    series: np.ndarray
    weights: np.ndarray
    """The share of a signal that gates, gaps and PSD variation leave in each sample."""
    power: np.ndarray
    """The squared SNR of that template at each point of a slice: (D, bands, `SLICE`)."""

    @classmethod
    def of(
        cls,
        family: Family,
        data: Mapping[str, Conditioned],
        geometry: Geometry,
        split: float = 0.0,
    ) -> "NetworkData":
        """Take the frequencies below ``split`` from the early data, if every detector has them.

        All are conditioned on the same span, to within a sample.
        """
        late = list(data.values())
        origin = late[0].strain.start_time
        early = [each.early for each in late if each.early]
        parts = [early, late] if len(early) == len(late) else [late]
        low = min(each.whitener.band.low for each in parts[0])
        edges = [low, *[split] * (len(parts) - 1), max(each.whitener.band.high for each in late)]
        transforms = tuple(
            Transform(
                FrequencyBand(*edges[index : index + 2]),
                round(part[0].strain.start_time - origin),
                part[0].whitener.duration,
            )
            for index, part in enumerate(parts)
        )
        layout = layout_of(family, transforms)

        scales = np.array([each.strain_scale for each in late])
        units = np.array([each.weighting.unit or each.weighting.strain_at_1_hz for each in late])
        if np.isnan(scales).any():
            geometry = geometry.untied()
        else:
            units = scales * np.min(units / scales)
        shape = len(late), layout.offsets[-1]
        empty = cls(
            layout,
            origin,
            tuple(data),
            geometry,
            units,
            series=np.zeros(shape, np.complex64),
            weights=np.zeros(shape, np.float32),
            power=np.zeros((len(late), len(layout.bands), SLICE), np.float32),
        )
        for index, part in enumerate(parts):
            for detector, conditioned in enumerate(part):
                empty._fill(detector, index, conditioned)
        return empty

    def _fill(self, detector: int, transform: int, data: Conditioned) -> None:
        layout = self.layout
        whitener = replace(data.whitener)  # So that its tables are freed afterwards.
        indices = [index for index, band in enumerate(layout.bands) if band.transform == transform]
        weighting = Weighting(whitener, self.units[detector])
        lead = data.strain.start_time - self.origin - layout.starts[indices[0]]
        terms = data.whitened.spectrum * weighting.filter
        terms = terms * phasor(-2 * np.pi * lead * whitener.frequencies)
        terms.view(float).clip(-MAX_FILTER_OUTPUT, MAX_FILTER_OUTPUT, out=terms.view(float))
        spacing = layout.rates[indices, None] / SLICE
        self.power[detector, indices] = weighting.power_at(layout.frequencies[indices], spacing)

        running_mask = np.concatenate([[0], np.cumsum(data.whitened.mask)])
        for index in indices:
            _, first_bin, size = layout.bands[index]
            spectrum = _take(terms, first_bin - whitener.bins.start, size).astype(np.complex64)
            series = fft.ifft(spectrum * window(size), norm="forward", overwrite_x=True)
            edges = (np.arange(size + 1) - 1 / 2) / layout.rates[index] - lead
            samples = np.rint(edges * whitener.sample_rate).astype(int)
            weights = np.diff(running_mask.take(samples, mode="clip")) / np.diff(samples)
            middle = layout.frequencies[index, SLICE // 2, None]
            if data.psd_variation:
                variation = data.variation_at(edges[1:, None], middle)[:, 0]
                series /= variation
                weights /= variation
            self.series[detector, layout.samples_of(index)] = series
            self.weights[detector, layout.samples_of(index)] = weights

    @property
    def family(self) -> Family:
        """The templates' family."""
        return self.layout.family

    @cached_property
    def prior(self) -> AmplitudePrior:
        """The prior on the factors that scale a template to each detector's data."""
        return AmplitudePrior(self.geometry, np.ones(len(self.detectors)))

    @property
    def has_null_stream(self) -> bool:
        """Whether a site has more detectors than a wave has polarisations."""
        return bool(np.count_nonzero(self.geometry.covariance, axis=1).max() > 2)

    @cached_property
    def point_power(self) -> np.ndarray:
        """`power` at the layout's points."""
        return self.power[..., INNER].reshape(len(self.power), -1) * self.layout.is_own

    @cached_property
    def bin_power(self) -> np.ndarray:
        """`power` in the layout's bins."""
        return self.layout.to_bins(self.point_power)

    def share_in(self, band: FrequencyBand) -> float:
        """Return the share of a long chirp's squared SNR that lies in a band."""
        frequencies = self.layout.bin_frequencies
        power = self.bin_power.sum(axis=0)
        return float(
            power[(frequencies > band.low) & (frequencies < band.high)].sum() / power.sum()
        )

    @cached_property
    def _running_weights(self) -> np.ndarray:
        return np.cumsum(self.weights, axis=1, dtype=float)

    def weights_along(self, coefficients: np.ndarray, bins: slice = slice(None)) -> np.ndarray:
        """Return the mean of `weights` over the time that templates take to cross each bin."""
        layout = self.layout
        bands = layout.bin_bands[bins]
        delays = layout.bin_delays[..., bins]
        times = delays[0] + np.tensordot(coefficients, delays[1:], 1)
        samples = np.rint((times - layout.starts[bands]) * layout.rates[bands]).astype(int)
        # Past its merger a template may run backward.
        ends = np.array(
            [np.minimum(*samples.swapaxes(0, 1)) - 1, np.maximum(*samples.swapaxes(0, 1))]
        )
        first, last = ends.clip(-1, layout.sizes[bands] - 1) + layout.offsets[bands]
        running = self._running_weights
        weights = (running.take(last, axis=1) - running.take(first, axis=1)) / (ends[1] - ends[0])
        is_in_data = last > first
        return np.maximum(weights, LEAST_WEIGHT * is_in_data).swapaxes(0, 1).astype(np.float32)

    def _slice_starts(self, coefficients: np.ndarray, bands: slice) -> np.ndarray:
        """Return the first sample of the slices that hold templates in each band: (n, bands)."""
        layout = self.layout
        delays = layout.middle_delays[:, bands]
        middles = delays[0] + coefficients @ delays[1:] - layout.starts[bands]
        first = np.rint(middles * layout.rates[bands]) - SLICE // 2
        return first.clip(-SLICE, layout.sizes[bands]).astype(int)

    def terms(self, coefficients: np.ndarray, delays: np.ndarray, bands: slice) -> np.ndarray:
        """Return the terms of (d|h) at the points of some bands, for the templates' phases alone.

        The shape is (D, n, points). ``delays`` are each detector's from the templates: (n, D).
        """
        layout = self.layout
        points = slice(bands.start * POINTS, bands.stop * POINTS)
        first = self._slice_starts(coefficients, bands)
        slices = sliding_window_view(self.series, SLICE, axis=1)[:, first + layout.offsets[bands]]
        spectra = fft.fft(slices, norm="forward", overwrite_x=True)
        phases = layout.phases[0, points] + coefficients @ layout.phases[1:, points]
        turns = phasor(phases).reshape(len(first), -1, POINTS)
        turns *= _TURNS[first % SLICE, INNER]
        turns *= layout.is_own[points].reshape(-1, POINTS)
        terms = (spectra[..., INNER] * turns).reshape(len(slices), len(first), -1)
        for detector in np.flatnonzero(delays.any(axis=0)):
            angles = np.outer(delays[:, detector], 2 * np.pi * layout.points[points])
            terms[detector] *= phasor(angles)
        return terms

    def sizes(self, templates: Templates, frequencies: np.ndarray) -> np.ndarray:
        """Return templates' amplitudes over ``f ** (-7 / 6)``, with their cut-offs."""
        derived = templates.derived.astype(np.float32)
        widths = self.family.cut_off_width[templates.priors].astype(np.float32)
        return amplitude(derived, frequencies) * taper(derived, frequencies, widths[:, None])

    def read(self, templates: Templates, delays: np.ndarray, band: FrequencyBand) -> Binned:
        """Return the data along templates, in the bins of a range of frequencies, and 0 outside."""
        layout = self.layout
        bands = layout.bands_in(band)
        bins = layout.bins_of(bands)
        shape = len(templates), len(self.detectors), len(layout.bin_frequencies)
        binned = Binned(np.zeros(shape, np.complex64), np.zeros(shape, np.float32))
        if bands.stop == bands.start:
            return binned
        frequencies = layout.bin_frequencies[bins]
        sizes = self.sizes(templates, frequencies)[:, None]
        sizes *= (frequencies > band.low) & (frequencies < band.high)
        terms = self.terms(templates.coefficients, delays, bands)
        sums = np.add.reduceat(terms, layout.bin_starts[bins] - bands.start * POINTS, axis=2)
        weights = self.weights_along(templates.coefficients, bins)
        binned.d_h[..., bins] = sums.swapaxes(0, 1) * sizes * (weights > 0)
        binned.h_h[..., bins] = self.bin_power[:, bins] * weights * sizes**2
        return binned

    def subtract(
        self, coefficients: np.ndarray, waveform: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Take out a signal that follows a template.

        ``waveform`` gives its spectrum over ``f ** (-7 / 6)`` at any frequencies, in `units`, on
        the layout's clock: (D, frequencies).
        """
        layout = self.layout
        (first,) = self._slice_starts(coefficients[None], slice(None))
        spectra = waveform(layout.frequencies.ravel()).reshape(self.power.shape)
        spectra = spectra * phasor(2 * np.pi * layout.frequencies * layout.starts[:, None])
        spectra *= _TURNS[first % SLICE].conj() * window(SLICE) * self.power
        samples = (first + layout.offsets[:-1])[:, None] + np.arange(SLICE)
        left = fft.ifft(spectra, norm="forward") * self.weights[:, samples]
        self.series[:, samples] -= left

    def streams(
        self, mixing: np.ndarray, band: FrequencyBand, rate: int
    ) -> tuple[np.ndarray, float]:
        """Return mixtures of the detectors in a wide band, as series, and their first time.

        The band's lower end, a whole number of Hz, is shifted to zero frequency.
        """
        layout = self.layout
        bands = layout.bands_in(band)
        index = layout.bands[bands.stop - 1].transform
        duration = layout.transforms[index].duration
        spectra = np.zeros((len(mixing), rate * duration), np.complex64)
        low, high = (round(edge * duration) for edge in band)
        for number in range(bands.start, bands.stop):
            own = layout.bands[number]
            series = mixing.astype(np.complex64) @ self.series[:, layout.samples_of(number)]
            first = max(own.inner_bins.start, low)
            stop = min(own.inner_bins.stop, high)
            spectrum = fft.fft(series, norm="forward")
            kept = spectrum[:, first - own.first_bin : stop - own.first_bin]
            spectra[:, first - low : stop - low] = kept
        return fft.ifft(spectra, norm="forward"), float(layout.starts[bands.stop - 1])

    def mixed(self, mixings: Sequence[tuple[np.ndarray, float]]) -> "NetworkData":
        """Return the sum of mixtures of the detectors, (D, D), each delayed by some seconds."""
        layout = self.layout
        series = np.zeros_like(self.series)
        weights = np.zeros_like(self.weights)
        whole = sum(np.sum(abs(mixing) ** 2, axis=1, keepdims=True) for mixing, _ in mixings)
        for index, rate in enumerate(layout.rates):
            samples = layout.samples_of(index)
            frequencies = layout.frequencies[index, 0] + np.linspace(
                0, rate, layout.sizes[index], endpoint=False
            )
            spectra = fft.fft(self.series[:, samples])
            total = np.zeros_like(spectra)
            for mixing, delay in mixings:
                turns = phasor(-2 * np.pi * delay * frequencies)
                total += mixing.astype(np.complex64) @ spectra * turns
                shares = (abs(mixing) ** 2 / whole).astype(np.float32)
                weights[:, samples] += np.roll(
                    shares @ self.weights[:, samples], round(delay * rate), 1
                )
            series[:, samples] = fft.ifft(total)
        return replace(self, series=series, weights=weights)

    def on_clock(self, span: Span) -> Span:
        """Return GPS times on the layout's clock."""
        return span.shifted(-self.origin)


def _take(values: np.ndarray, first: int, count: int) -> np.ndarray:
    """Return that many values from an index on, with zeros outside them."""
    held = values[max(first, 0) : max(first + count, 0)]
    before = min(max(-first, 0), count)
    return np.pad(held, (before, count - before - len(held)))
