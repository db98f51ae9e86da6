"""Chirps times envelopes, on a Fourier grid, on the device."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, on_device, rotate
from pycbc_dlwave.conditioning.multiband import POINTS
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.tracks import Templates
from pycbc_dlwave.types.grid import TICKS_PER_SECOND

LEAD_IN = (2.0, 6.0)
"""A synthesised chirp is whole this many seconds before its span, and gone this many before."""


@lru_cache(maxsize=3)
def _grid(first: int, stop: int, duration: int) -> tuple[Tensor, ...]:
    """Place each Fourier bin among the family's knots, among `POINTS`, and in a tick's cycle."""
    bins, period = np.arange(first, stop), duration * TICKS_PER_SECOND
    logs, knots = np.log(bins / duration), np.log(load_family().knots)
    knot = np.clip(np.searchsorted(knots, logs, "right") - 1, 0, len(knots) - 2)
    share, point = np.modf(np.interp(bins / duration, POINTS, np.arange(len(POINTS))))
    whole, rest = (
        (knot, point, bins % period, np.array(period)),
        (logs - knots[knot], share[:, None]),
    )
    tables = *(x.astype(np.int32) for x in whole), *(x.astype(np.float32) for x in rest)
    return tuple(map(ops.convert_to_tensor, tables))


@on_device
def _synthesise(
    envelopes: Tensor, times: Tensor, chirps: Sequence[Tensor], grid: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    ticks, cubics, derived, starts, angles = chirps
    knot, point, cycle, period, offset, share = grid
    whole, gone = LEAD_IN
    rise = ops.sin(
        ops.clip((times - starts[:, None] + gone) / (gone - whole), 0, 1) * (math.pi / 2)
    )
    slow = envelopes * (amplitude(derived, POINTS, ops) * rise * rise)[..., None]
    rises = ops.pad(slow[:, 1:] - slow[:, :-1], [(0, 0), (0, 1), (0, 0)])
    slow = ops.take(slow, point, axis=1) + ops.take(rises, point, axis=1) * share
    cubic, square, linear, constant = ops.unstack(ops.take(cubics, knot, axis=1), axis=2)
    phase = ((cubic * offset + square) * offset + linear) * offset + constant
    # The anchor's delay reaches a million radians, so it is wrapped in whole numbers.
    delay = ops.cast(ticks[:, None] % period * cycle % period, "float32") / ops.cast(
        period, "float32"
    )
    return rotate(slow[..., 0], slow[..., 1], angles[:, None] - phase - 2 * math.pi * delay)


def synthesise(
    places: Templates,
    times: Tensor,
    envelopes: Tensor,
    angles: np.ndarray,
    start: float,
    whitener: Whitener,
) -> tuple[Tensor, Tensor]:
    """Return carriers over ``f ** (-7 / 6)``, times envelopes and turned: (n, bins), twice.

    ``times`` is (n, points) and ``envelopes`` (n, points, 2). Each chirp begins smoothly, shortly
    before ``start``, in seconds from its merger, or before the data if they start later.
    """
    starts = np.maximum(start, -places.merger_times)
    rest = load_family().cubics(places.coefficients), places.derived, starts, angles
    ticks = np.round(places.anchors * TICKS_PER_SECOND).astype(np.int32)
    grid = _grid(whitener.bins.start, whitener.bins.stop, whitener.duration)
    return _synthesise(envelopes, times, (ticks, *(x.astype(np.float32) for x in rest)), grid)
