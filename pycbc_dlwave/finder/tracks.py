"""Read the data along templates' tracks in time and frequency, on the device.

Shapes: ``n`` templates, and ``p`` points of the family's grid.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, multiply, precise_matmul, rotate, to_index
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.amplitude import TIME_OFFSET, amplitude, taper
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.types.grid import SLICE_SIZE, TICKS_PER_SECOND, LongBand, SubBand

LEAST_WEIGHT = 0.01
"""Some noise leaks into any gap, and over no power at all it would be an endless SNR."""
LEAST_LONG_WEIGHT = 1e-4
"""The same in a long band, where most of a template may lie before the data."""
WEIGHT_RATE = 512
"""The gating mask and the PSD variation are sampled this many times a second."""
SHORT_STACK_SECONDS = 144
STACK_STEP_SECONDS = 512
"""Segments are padded to the short length or to a multiple of the step, to share their graphs."""
MAX_FILTER_OUTPUT = 1e9
"""Far over any signal's SNR. Clipping a wild sample here keeps its fourth power in float32."""


class Stack(NamedTuple):
    """Conditioned segments on the device. The first axis of each tensor is the segment."""

    series: tuple[Tensor, ...]
    """For each sub-band, its real and imaginary parts over its PSD variation: (.., samples, 2). For
    one that long bands replace, the same of their spectra, end to end."""
    weights: tuple[Tensor, ...]
    """For each sub-band, the share of a signal's squared SNR that is left: (.., times)."""
    power: Tensor
    """Each point's share of the squared SNR in steady noise: (.., p)."""
    onset: Tensor
    """Templates are silent below this frequency."""

    @classmethod
    def of(
        cls,
        segments: Sequence[Conditioned],
        family: Family | None = None,
    ) -> "Stack":
        """Send segments to the device, for a family's grid; by default, for their own."""
        grid = family.grid if family else segments[0].grid
        seconds = _stack_seconds(segments)
        times = (np.arange(seconds * WEIGHT_RATE) + 0.5) / WEIGHT_RATE
        masks = [np.maximum(data.mask_at(times), LEAST_WEIGHT) for data in segments]
        series = []
        weights = []
        for band in grid.sub_bands:
            if family and grid.long_bands_in(band):
                series.append(stack_spectra(segments, grid.long_bands_in(band)))
                rows = [_long_weights(data, band, family.duration, seconds) for data in segments]
            else:
                series.append(stack_series(segments, band))
                rows = [
                    data.weights_at(band, times, mask)
                    for data, mask in zip(segments, masks, strict=True)
                ]
            weights.append(ops.convert_to_tensor(np.array(rows)))
        power = np.array([data.power_on(grid) for data in segments], np.float32)
        return cls(tuple(series), tuple(weights), ops.convert_to_tensor(power), np.float32(0))


def _long_weights(data: Conditioned, band: SubBand, before: float, after: int) -> np.ndarray:
    """Return a weight for each tick, from ``before`` seconds before the segment's start."""
    long_data = data.early or data
    ticks = np.arange(-before * TICKS_PER_SECOND, after * TICKS_PER_SECOND) + 0.5
    lead = data.strain.start_time - long_data.strain.start_time
    times = ticks / TICKS_PER_SECOND + lead
    mask = np.maximum(long_data.mask_at(times), LEAST_LONG_WEIGHT)
    return long_data.weights_at(band, times, mask)


def _stack_seconds(segments: Sequence[Conditioned]) -> int:
    longest = max(data.whitener.duration for data in segments)
    if longest <= SHORT_STACK_SECONDS:
        return SHORT_STACK_SECONDS
    return STACK_STEP_SECONDS * math.ceil(longest / STACK_STEP_SECONDS)


def stack_series(segments: Sequence[Conditioned], band: SubBand) -> Tensor:
    """Send one sub-band of segments to the device, as `Stack.series` holds it."""
    rows = np.zeros((len(segments), _stack_seconds(segments) * band.rate), np.complex64)
    for row, data in zip(rows, segments, strict=True):
        series = data.steadied_series(band)
        row[: len(series)] = series
    return _to_device(rows)


def stack_spectra(segments: Sequence[Conditioned], bands: Sequence[LongBand]) -> Tensor:
    """Send long bands of segments to the device, as `Stack.series` holds them."""
    rows = [np.concatenate([data.long_spectrum(band) for band in bands]) for data in segments]
    return _to_device(np.array(rows, np.complex64))


def _to_device(rows: np.ndarray) -> Tensor:
    parts = rows[..., None].view(np.float32)
    if not max(parts.max(), -parts.min()) <= MAX_FILTER_OUTPUT:
        parts = np.nan_to_num(parts).clip(-MAX_FILTER_OUTPUT, MAX_FILTER_OUTPUT)
    return ops.convert_to_tensor(parts)


def _take(rows: Tensor, segments: Tensor, index: Tensor) -> Tensor:
    """Return ``rows[segments[i], index[i, j]]``, with the index held inside the row."""
    length = rows.shape[1]
    flat = ops.reshape(rows, (-1, *rows.shape[2:]))
    return ops.take(flat, segments[:, None] * length + ops.clip(index, 0, length - 1), axis=0)


def slice_spectra(
    series: Tensor, band: SubBand, segments: Tensor, ticks: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the spectrum of a slice round each anchor, as real and imaginary parts: (n, points).

    A slice ends `SubBand.trail` seconds after its anchor, and its time zero is at the anchor.
    """
    per_tick = band.rate // TICKS_PER_SECOND
    trail = round(band.trail * TICKS_PER_SECOND)
    # Rolled so that the anchor comes first, and the ticks before it wrap round to the end.
    index = ticks[:, None] + np.roll(np.arange(trail - SLICE_SIZE // per_tick, trail), trail)
    by_tick = ops.reshape(series, (series.shape[0], -1, 2 * per_tick))
    inside = ops.logical_and(index >= 0, index < by_tick.shape[1])
    scale = ops.cast(inside, "float32")[..., None] / SLICE_SIZE
    samples = ops.reshape(_take(by_tick, segments, index) * scale, (-1, SLICE_SIZE, 2))
    # Shifting the band down turned it by one of these angles from the data's start to the anchor.
    angles = 2 * math.pi * (ops.arange(TICKS_PER_SECOND, dtype="float32") / TICKS_PER_SECOND)
    which = ticks[:, None] * band.shift % TICKS_PER_SECOND
    turn = ops.take(ops.cos(angles), which), ops.take(ops.sin(angles), which)
    real, imag = ops.unstack(samples, axis=2)
    real, imag = ops.fft(multiply(real, imag, *turn))
    return real[:, band.points], imag[:, band.points]


def shift_spectra(
    spectra: Tensor, frequencies: np.ndarray, segments: Tensor, ticks: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the long bands' spectra with time zero at each anchor, as `slice_spectra` does."""
    own = ops.take(spectra, segments, axis=0)
    turn_of_a_tick = (2 * math.pi * frequencies / TICKS_PER_SECOND).astype("float32")
    return rotate(own[..., 0], own[..., 1], ops.cast(ticks, "float32")[:, None] * turn_of_a_tick)


class TemplateArrays(NamedTuple):
    """What a graph needs of `Templates`."""

    segments: Tensor
    ticks: Tensor
    coefficients: Tensor
    derived: Tensor
    cut_off_widths: Tensor

    @classmethod
    def of(cls, templates: Templates) -> "TemplateArrays":
        """Convert templates to the device's types."""
        return cls(
            templates.segments.astype(np.int64),
            templates.ticks,
            templates.coefficients.astype(np.float32),
            templates.derived.astype(np.float32),
            templates.family.cut_off_width[templates.priors].astype(np.float32),
        )


class Track(NamedTuple):
    """Templates and the data along them. Arrays run over the grid, after any axis of templates.

    All but `taper` describe the template as if it ran on past its cut-off at merger.
    """

    times: Tensor
    """When each point is crossed, in seconds from the merger."""
    real: Tensor
    imag: Tensor
    """The matched filter's terms, whose sum is (d|h)."""
    power: Tensor
    """Each term's share of (h|h), which is also half its noise variance."""
    full_power: Tensor
    """The share that it would have with no gates, gaps or PSD variation."""
    taper: Tensor


def follow(
    family: Family, stack: Stack, templates: TemplateArrays, bands: Sequence[SubBand]
) -> Track:
    """Read consecutive sub-bands along each template. Its phase is left in the terms."""
    points = family.grid.points_of(bands)
    frequencies = family.grid.frequencies[points]
    delays = family.grid_delays[:, points].astype("float32")
    from_anchor = delays[0] + precise_matmul(templates.coefficients, delays[1:])
    merger = templates.coefficients[:, -1] - templates.derived[:, TIME_OFFSET]
    times = from_anchor - merger[:, None]
    is_audible = frequencies.astype("float32") >= stack.onset
    begun = ops.cast(ops.logical_and(times > -family.duration, is_audible), "float32")
    size = amplitude(templates.derived, frequencies, ops) * begun
    full_power = ops.take(stack.power[:, points], templates.segments, axis=0) * size * size

    reals = []
    imags = []
    weights = []
    for band in bands:
        index = family.grid.sub_bands.index(band)
        series = stack.series[index]
        own = family.grid.points_of([band])
        own = slice(own.start - points.start, own.stop - points.start)
        if family.grid.long_bands_in(band):
            real, imag = shift_spectra(
                series, frequencies[own], templates.segments, templates.ticks
            )
            rate = TICKS_PER_SECOND
            anchor_samples = templates.ticks + round(family.duration * rate)
        else:
            real, imag = slice_spectra(series, band, templates.segments, templates.ticks)
            rate = WEIGHT_RATE
            anchor_samples = templates.ticks * (rate // TICKS_PER_SECOND)
        reals.append(real)
        imags.append(imag)
        samples = anchor_samples[:, None] + to_index(ops.floor(from_anchor[:, own] * rate))
        weights.append(_take(stack.weights[index], templates.segments, samples))
    return Track(
        times=times,
        real=ops.concatenate(reals, axis=1) * size,
        imag=ops.concatenate(imags, axis=1) * size,
        power=full_power * ops.concatenate(weights, axis=1),
        full_power=full_power,
        taper=taper(templates.derived, frequencies, templates.cut_off_widths[:, None], ops),
    )
