"""Templates times envelopes, on a Fourier grid, on the device."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, on_device, rotate
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.types.grid import TICKS_PER_SECOND

WHOLE_LEAD_SECONDS = 2.0
SILENT_LEAD_SECONDS = 6.0
"""A waveform fades in between these two times before its start."""


class _FourierBins(NamedTuple):
    """Where each Fourier bin lies among the family's knots, on its grid, and in a tick's cycle."""

    knot: Tensor
    past_knot: Tensor
    """In log frequency."""
    point: Tensor
    past_point: Tensor
    """As a share of the way to the next."""
    cycle: Tensor
    period: Tensor
    """A delay of one tick turns a bin by ``cycle / period`` of a whole turn."""


class _Sources(NamedTuple):
    ticks: Tensor
    cubics: Tensor
    derived: Tensor
    starts: Tensor
    angles: Tensor


@lru_cache(maxsize=8)
def _fourier_bins(family: Family, bins: range, duration: int) -> _FourierBins:
    index = np.arange(bins.start, bins.stop)
    frequencies = index / duration
    log_knots = np.log(family.knots)
    knot = np.searchsorted(log_knots, np.log(frequencies), "right") - 1
    knot = knot.clip(0, len(log_knots) - 2)
    grid = family.grid.frequencies
    past_point, point = np.modf(np.interp(frequencies, grid, np.arange(len(grid))))
    period = duration * TICKS_PER_SECOND
    tables = _FourierBins(
        knot=knot.astype(np.int32),
        past_knot=(np.log(frequencies) - log_knots[knot]).astype(np.float32),
        point=point.astype(np.int32),
        past_point=past_point[:, None].astype(np.float32),
        cycle=(index % period).astype(np.int32),
        period=np.array(period, np.int32),
    )
    return _FourierBins(*map(ops.convert_to_tensor, tables))


def _synthesise(
    family: Family, envelopes: Tensor, times: Tensor, sources: _Sources, bins: _FourierBins
) -> tuple[Tensor, Tensor]:
    since_silence = times - sources.starts[:, None] + SILENT_LEAD_SECONDS
    progress = ops.clip(since_silence / (SILENT_LEAD_SECONDS - WHOLE_LEAD_SECONDS), 0, 1)
    rise = ops.sin(progress * (math.pi / 2))
    size = amplitude(sources.derived, family.grid.frequencies, ops) * rise * rise
    slow = envelopes * size[..., None]
    slopes = ops.pad(slow[:, 1:] - slow[:, :-1], [(0, 0), (0, 1), (0, 0)])
    slow = ops.take(slow, bins.point, axis=1)
    slow += ops.take(slopes, bins.point, axis=1) * bins.past_point

    cubics = ops.take(sources.cubics, bins.knot, axis=1)
    cubic, square, linear, constant = ops.unstack(cubics, axis=2)
    offset = bins.past_knot
    phase = ((cubic * offset + square) * offset + linear) * offset + constant
    # The anchor's delay reaches a million radians, so it is wrapped in whole numbers.
    wrapped = sources.ticks[:, None] % bins.period * bins.cycle % bins.period
    delay = ops.cast(wrapped, "float32") / ops.cast(bins.period, "float32")
    angle = sources.angles[:, None] - phase - 2 * math.pi * delay
    return rotate(slow[..., 0], slow[..., 1], angle)


@cache
def _graph(family: Family) -> Callable[..., tuple[Tensor, Tensor]]:
    return on_device(partial(_synthesise, family))


def synthesise(
    templates: Templates,
    times: Tensor,
    envelopes: Tensor,
    angles: np.ndarray,
    starts: np.ndarray,
    bins: range,
    duration: int,
) -> tuple[Tensor, Tensor]:
    """Return templates over ``f ** (-7 / 6)``, times envelopes and turned by ``angles``.

    ``times`` is (n, points) and ``envelopes`` (n, points, 2). Each waveform fades in shortly before
    its own of ``starts``, in seconds from its merger. The result is the real and imaginary parts at
    those ``bins`` of a transform of ``duration`` seconds.
    """
    family = templates.family
    period = duration * TICKS_PER_SECOND
    if int((templates.ticks % period).max()) * period > np.iinfo(np.int32).max:
        raise ValueError(f"in a transform of {duration} s, so late an anchor overflows int32")
    sources = _Sources(
        ticks=templates.ticks,
        cubics=family.cubics(templates.coefficients).astype(np.float32),
        derived=templates.derived.astype(np.float32),
        starts=starts.astype(np.float32),
        angles=angles.astype(np.float32),
    )
    return _graph(family)(envelopes, times, sources, _fourier_bins(family, bins, duration))
