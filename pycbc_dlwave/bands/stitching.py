"""Join the bands into one waveform (Eqs. 16-21)."""

import math
from collections.abc import Sequence

from keras import ops

from pycbc_dlwave.bands.layout import PAPER_SPANS
from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.types.span import Span

SEAM_SNR = 100.0
"""A band is rescaled half-way to its neighbour when their overlap holds this SNR.

Eqs. 17 and 18 scale a whole band by a few seconds of it, which only adds noise to a quiet one.
"""
_TINY = 1e-9
"""Leaves the gain at 1 where neither band holds anything."""


def stitch_bands(
    bands: Tensor, times: Tensor, power: Tensor, spans: Sequence[Span] = PAPER_SPANS
) -> tuple[Tensor, Tensor]:
    """Match the bands' amplitudes from the merger backwards, and cross-fade them.

    Parameters
    ----------
    bands
        The bands on one grid: (..., bands, grid, parts). A time series has one part and an
        envelope two.
    times
        Seconds from the merger: (..., grid).
    power
        The squared SNR of a unit value at each point: (..., grid).
    spans
        Of the bands, in seconds from the merger.

    Returns
    -------
    The stitched values, (..., grid, parts), and the factor applied to each band, (..., bands).

    """
    energy = ops.sum(bands * bands, axis=-1) * power[..., None, :]
    joined = bands[..., -1, :, :]
    gains = [ops.ones_like(energy[..., 0, 0])]
    for early in reversed(range(len(spans) - 1)):
        start = spans[early + 1].start
        end = spans[early].end
        progress = (times - start) / (end - start)
        shared = ops.cast(ops.logical_and(progress > 0, progress < 1), energy.dtype)  # Eq. 16
        own = ops.sum(energy[..., early, :] * shared, axis=-1) + _TINY
        wanted = ops.sum(energy[..., early + 1, :] * shared, axis=-1) * gains[0] ** 2 + _TINY
        least = ops.minimum(own, wanted)
        trust = least / (least + SEAM_SNR**2)
        gains.insert(0, (wanted / own) ** (trust / 2))  # Eqs. 17-18
        # Eq. 19 averages the overlap evenly, which steps at both of its ends; a fade does not.
        fade = ops.sin(ops.clip(progress, 0, 1) * (math.pi / 2))[..., None] ** 2
        joined = fade * joined + (1 - fade) * bands[..., early, :, :] * gains[0][..., None, None]
    return joined, ops.stack(gains, axis=-1)
