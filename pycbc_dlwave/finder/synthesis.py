"""Templates times envelopes, on a Fourier grid, on the device."""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, on_device, rotate, to_index
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.templates import Templates

WHOLE_LEAD_SECONDS = 2.0
SILENT_LEAD_SECONDS = 6.0
"""A waveform fades in between these two times before its start."""
RUN_BINS = 512
"""A delay's phase is the sum of its values at the start of a run of bins and within the run."""


class _FourierBins(NamedTuple):
    """Where each Fourier bin lies among the family's knots, and on its grid."""

    knot: Tensor
    past_knot: Tensor
    """In log frequency."""
    point: Tensor
    past_point: Tensor
    """As a share of the way to the next."""


class _Sources(NamedTuple):
    run_angles: Tensor
    angles_in_run: Tensor
    cubics: Tensor
    derived: Tensor
    starts: Tensor


@lru_cache(maxsize=8)
def _fourier_bins(family: Family, bins: range, duration: int) -> _FourierBins:
    frequencies = np.arange(bins.start, bins.stop) / duration
    log_knots = np.log(family.knots)
    knot = np.searchsorted(log_knots, np.log(frequencies), "right") - 1
    knot = knot.clip(0, len(log_knots) - 2)
    grid = family.grid.frequencies
    past_point, point = np.modf(np.interp(frequencies, grid, np.arange(len(grid))))
    return _FourierBins(
        knot=to_index(knot),
        past_knot=ops.convert_to_tensor((np.log(frequencies) - log_knots[knot]).astype(np.float32)),
        point=to_index(point.astype(int)),
        past_point=ops.convert_to_tensor(past_point.astype(np.float32)),
    )


def _synthesise(
    family: Family, envelopes: Tensor, times: Tensor, sources: _Sources, bins: _FourierBins
) -> tuple[Tensor, Tensor]:
    since_silence = times - sources.starts[:, None] + SILENT_LEAD_SECONDS
    progress = ops.clip(since_silence / (SILENT_LEAD_SECONDS - WHOLE_LEAD_SECONDS), 0, 1)
    rise = ops.sin(progress * (math.pi / 2))
    size = amplitude(sources.derived, family.grid.frequencies, ops) * rise * rise
    slow = envelopes * size[..., None]
    slopes = ops.pad(slow[:, 1:] - slow[:, :-1], [(0, 0), (0, 1), (0, 0)])
    on_bins = ops.take(ops.concatenate([slow, slopes], axis=2), bins.point, axis=1)
    real, imag, real_slope, imag_slope = ops.unstack(on_bins, axis=2)

    cubics = ops.take(sources.cubics, bins.knot, axis=1)
    cubic, square, linear, constant = ops.unstack(cubics, axis=2)
    offset = bins.past_knot
    phase = ((cubic * offset + square) * offset + linear) * offset + constant
    angles = sources.run_angles[:, :, None] + sources.angles_in_run[:, None]
    angles = ops.reshape(angles, (angles.shape[0], -1))[:, : phase.shape[1]]
    share = bins.past_point
    return rotate(real + real_slope * share, imag + imag_slope * share, angles - phase)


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

    def delay_angles(indices: range) -> np.ndarray:
        # A delay reaches millions of radians, so it is wrapped in float64, on the host.
        return -2 * np.pi * (np.outer(templates.anchors, indices) / duration % 1)

    sources = _Sources(
        run_angles=(angles[:, None] + delay_angles(bins[::RUN_BINS])).astype(np.float32),
        angles_in_run=delay_angles(range(RUN_BINS)).astype(np.float32),
        cubics=family.cubics(templates.coefficients).astype(np.float32),
        derived=templates.derived.astype(np.float32),
        starts=starts.astype(np.float32),
    )
    return _graph(family)(envelopes, times, sources, _fourier_bins(family, bins, duration))
