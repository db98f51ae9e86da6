"""Each band as an envelope: the data projected on consecutive pieces of a template.

Shapes: ``n`` templates, on a grid of ``g`` rising frequencies. A template's pieces are an array
(n, bands, g) of the piece that holds each frequency, or `BEFORE_BAND` or `AFTER_BAND`. Places
on the grid are found in float32, which counts exactly to far more points than a grid has.
"""

import math
from collections.abc import Sequence

import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import PAPER_SPANS
from pycbc_dlwave.common.backend import Tensor, pick, to_index
from pycbc_dlwave.types.span import Span

PIECES = 128
BEFORE_BAND = -1
AFTER_BAND = PIECES
ENVELOPE_CHANNELS = 5
"""Residual (real, imaginary), amplitude as observed and in full, and the template's cut-off."""
GATED_SHARE = 0.05
"""A piece with less of its power left is gated. It holds only noise from its neighbours in time."""
_TINY = 1e-12
"""Keeps an empty piece from dividing by zero."""


def _first_true(flags: Tensor) -> Tensor:
    """Return the first index along the last axis that is true, or that axis's length."""
    size = flags.shape[-1]
    return ops.min(ops.where(flags, np.arange(size, dtype="float32"), float(size)), axis=-1)


def _band_limits(
    times: Tensor, power: Tensor, data_starts: Tensor, spans: Sequence[Span]
) -> tuple[Tensor, Tensor]:
    """Return each band's first frequency, and the one after its last, as indices: (n, bands, 1)."""
    sounding = power[:, None, None] > 0
    lowest = _first_true(sounding)
    stops = np.arange(power.shape[-1], dtype="float32") + 1
    highest = ops.max(ops.where(sounding, stops, 0.0), axis=-1)
    ends = ops.maximum(np.array(spans, "float32"), data_starts[:, None, None])
    crossings = _first_true(times[:, None, None] >= ends[..., None])
    limits = ops.minimum(ops.maximum(crossings, lowest), highest)
    return limits[..., :1], limits[..., 1:]


def _progress(measure: Tensor, first: Tensor, stop: Tensor) -> Tensor:
    """Return how far through each band a rising measure, (n, g), is, from 0 to 1."""
    rows = measure[:, None]
    at_start = ops.swapaxes(pick(rows, ops.swapaxes(first, 1, 2)), 1, 2)
    at_end = ops.swapaxes(pick(rows, ops.swapaxes(stop - 1, 1, 2)), 1, 2)
    extent = ops.maximum(at_end - at_start, np.finfo("float32").tiny)
    return ops.clip((rows - at_start) / extent, 0, 1)


def cut_into_pieces(
    frequencies: np.ndarray,
    times: Tensor,
    power: Tensor,
    data_starts: Tensor,
    spans: Sequence[Span] = PAPER_SPANS,
) -> Tensor:
    """Cut each band's window into pieces, spaced half by power and half by log frequency.

    ``times``, (n, g), ``data_starts``, (n,), and ``spans`` are in seconds from the merger.
    """
    first, stop = _band_limits(times, power, data_starts, spans)
    log_frequencies = ops.broadcast_to(np.log(frequencies, dtype="float32"), power.shape)
    by_power = _progress(ops.cumsum(power, axis=1), first, stop)
    by_frequency = _progress(log_frequencies, first, stop)
    pieces = ops.floor((by_power / 2 + by_frequency / 2) * PIECES)
    pieces = ops.minimum(pieces, PIECES - 1)

    index = np.arange(len(frequencies), dtype="float32")
    is_empty = stop - first < 2
    before = ops.logical_or(index < first, is_empty)
    pieces = ops.where(index < stop, pieces, float(AFTER_BAND))
    return to_index(ops.where(before, float(BEFORE_BAND), pieces))


def piece_sums(pieces: Tensor, values: Tensor) -> Tensor:
    """Sum (n, g, channels) over each piece, giving (n, bands, `PIECES`, channels)."""
    channels = values.shape[-1]
    bands = pieces.shape[1]
    rows = math.prod(pieces.shape[:2])
    # Each band of each template has a row of slots: its pieces, between two for what lies outside.
    slots = PIECES + 2
    row_starts = np.arange(rows).reshape(-1, bands, 1) * slots
    slot = ops.reshape(to_index(pieces) + (row_starts - BEFORE_BAND), (-1,))
    for_each_band = ops.reshape(ops.stack([values] * bands, axis=1), (-1, channels))
    sums = ops.segment_sum(for_each_band, slot, rows * slots)
    return ops.reshape(sums, (-1, bands, slots, channels))[:, :, 1:-1]


def project(
    pieces: Tensor, real: Tensor, imag: Tensor, power: Tensor, full_power: Tensor, taper: Tensor
) -> Tensor:
    """Return the networks' input: (n, bands, pieces, `ENVELOPE_CHANNELS`), in noise units.

    On the grid, ``real`` and ``imag`` are the data times the conjugate of the fitted template,
    ``power`` the template's squared SNR as observed, and ``full_power`` that with nothing gated.
    """
    values = real - power * taper, imag, power, full_power, full_power * taper
    sums = piece_sums(pieces, ops.stack(values, axis=-1))
    observed = sums[..., 2:3]
    full = sums[..., 3:4]
    residual = sums[..., :2] / ops.sqrt(observed + _TINY)
    residual = ops.where(observed > GATED_SHARE * full, residual, 0.0)
    amplitudes = ops.sqrt(sums[..., 2:4])
    cut_off = sums[..., 4:] / (full + _TINY)
    return ops.concatenate([residual, amplitudes, cut_off], axis=-1)


def spread(pieces: Tensor, values: Tensor) -> Tensor:
    """Interpolate (n, bands, pieces, channels) onto the grid, linearly between the pieces' centres.

    A piece that holds no point of the grid is passed over.
    """
    index = np.arange(pieces.shape[-1], dtype="float32")[:, None]
    ones_and_index = np.hstack([np.ones_like(index), index])
    sums = piece_sums(pieces, np.tile(ones_and_index, (pieces.shape[0], 1, 1)))
    counts = sums[..., :1]
    centres = sums[..., 1:] / ops.maximum(counts, 1)
    table = ops.concatenate([centres, values * ops.minimum(counts, 1)], axis=-1)

    def slope(direction: int) -> Tensor:
        # The point just past a piece's end lies in the nearest piece that holds any. Past the
        # band's end `pick` gives this piece again, and so a slope of zero.
        past_end = ops.round(centres + direction * (counts + 1) / 2)
        change = pick(table, pick(pieces, past_end[..., 0])) - table
        distance = ops.maximum(direction * change[..., :1], 1)
        return direction * change[..., 1:] / distance

    on_grid = pick(ops.concatenate([table, slope(-1), slope(1)], axis=-1), pieces)
    offsets = index - on_grid[..., :1]
    at_centre, slope_before, slope_after = ops.split(on_grid[..., 1:], 3, axis=-1)
    change = ops.minimum(offsets, 0) * slope_before + ops.maximum(offsets, 0) * slope_after
    return at_centre + change
