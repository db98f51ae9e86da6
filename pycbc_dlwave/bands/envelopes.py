"""Each band as an envelope: the data projected on consecutive pieces of a reference chirp.

Shapes: ``n`` chirps, on a grid of ``g`` rising frequencies. A chirp's pieces are an array
(n, bands, g) of the piece that holds each frequency: -1 before a band and `PIECES` after it.
"""

import math

import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor, pick

PIECES = 128
ENVELOPE_CHANNELS = 5
"""Residual (real, imaginary), amplitude as observed and in full, and the reference's cut-off."""


def cut(frequencies: np.ndarray, times: Tensor, power: Tensor, starts: Tensor) -> Tensor:
    """Cut each band's window into pieces, spaced half by power and half by log frequency.

    ``times``, (n, g), and ``starts``, the data's first moments, are in seconds from the merger.
    """
    size = len(frequencies)
    index, sounding = np.arange(size, dtype="int32"), power[:, None, None] > 0
    low, high = (
        ops.min(ops.where(sounding, index, size), 3),
        ops.max(ops.where(sounding, index + 1, 0), 3),
    )
    windows = ops.maximum(np.array([band.span for band in BANDS], "float32"), starts[:, None, None])
    reached = ops.min(ops.where(times[:, None, None] >= windows[..., None], index, size), axis=3)
    ends = ops.minimum(ops.maximum(reached, low), high)
    first, stop = ends[..., :1], ends[..., 1:]

    progress = 0.0
    for measure in (ops.cumsum(power, axis=1), np.log(frequencies, dtype="float32") + 0 * power):
        limits = pick(
            measure[:, None], ops.reshape(ends - np.array([0, 1], "int32"), (-1, 1, 2 * len(BANDS)))
        )
        limits = ops.reshape(limits, (-1, len(BANDS), 2))
        whole = ops.maximum(limits[..., 1:] - limits[..., :1], 1e-30)
        progress += ops.clip((measure[:, None] - limits[..., :1]) / whole, 0, 1) / 2
    pieces = ops.minimum(ops.cast(progress * PIECES, "int32"), PIECES - 1)
    before = ops.logical_or(index < first, stop - first < 2)
    return ops.where(before, -1, ops.where(index < stop, pieces, PIECES))


def piece_sums(pieces: Tensor, values: Tensor) -> Tensor:
    """Sum (n, g, channels) over each piece, giving (n, bands, `PIECES`, channels)."""
    rows, channels = math.prod(pieces.shape[:2]), values.shape[-1]
    firsts = np.arange(rows, dtype="int32").reshape(-1, len(BANDS), 1) * (PIECES + 2) + 1
    values = ops.reshape(ops.stack([values] * len(BANDS), axis=1), (-1, channels))
    sums = ops.segment_sum(values, ops.reshape(pieces + firsts, (-1,)), rows * (PIECES + 2))
    return ops.reshape(sums, (-1, len(BANDS), PIECES + 2, channels))[:, :, 1:-1]


def project(
    pieces: Tensor, real: Tensor, imag: Tensor, power: Tensor, full_power: Tensor, taper: Tensor
) -> Tensor:
    """Return the networks' input: (n, bands, pieces, `ENVELOPE_CHANNELS`), in noise units.

    On the grid, ``real`` and ``imag`` are the data times the conjugate of the fitted carrier,
    ``power`` the carrier's squared SNR as observed, and ``full_power`` that with nothing gated.
    """
    values = real - power * taper, imag, power, full_power, full_power * taper
    sums = piece_sums(pieces, ops.stack(values, axis=-1))
    observed, full = sums[..., 2:3], sums[..., 3:4]
    # A gated piece still catches a little noise from its neighbours in time.
    residual = ops.where(observed > 0.05 * full, sums[..., :2] / ops.sqrt(observed + 1e-12), 0.0)
    return ops.concatenate([residual, ops.sqrt(sums[..., 2:4]), sums[..., 4:] / (full + 1e-12)], -1)


def spread(pieces: Tensor, values: Tensor) -> Tensor:
    """Interpolate (n, bands, pieces, channels) back onto the grid, with no step between pieces."""
    index = np.arange(pieces.shape[-1], dtype="float32")[:, None]
    sums = piece_sums(
        pieces, np.tile(np.hstack([np.ones_like(index), index]), (pieces.shape[0], 1, 1))
    )
    counts = sums[..., :1]
    centres, values = sums[..., 1:] / ops.maximum(counts, 1), values * ops.minimum(counts, 1)
    table = ops.concatenate([centres, values], axis=-1)
    slopes = []
    for side in (-1, 1):
        # The nearest piece that holds a point; past the band's end that is this one again.
        outside = ops.cast(ops.round(centres + side * (counts + 1) / 2), "int32")[..., 0]
        change = pick(table, pick(pieces, outside)) - table
        slopes.append(side * change[..., 1:] / ops.maximum(side * change[..., :1], 1))
    rows = pick(ops.concatenate([table, *slopes], axis=-1), pieces)
    offsets, (middle, before, after) = index - rows[..., :1], ops.split(rows[..., 1:], 3, axis=-1)
    return middle + ops.minimum(offsets, 0) * before + ops.maximum(offsets, 0) * after
