"""A whole signal's series, from its slow early part and its late part at the full rate."""

import math
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.strain import Strain

EARLY = "early/"
"""Before a series' name, it names the same quantity at a low rate, from the signal's start."""
WHOLE_SERIES = ("waveform", "whitened")
EARLY_SHARE_OF_NYQUIST = 50 / 64
"""An early part holds no frequency above this: 50 Hz, at 128 samples a second."""
KERNEL_REACH = 14
"""Slow samples either side. With this window, the gain up to that frequency is good to 3e-5."""
KAISER_BETA = 9.5
BLOCK_SAMPLES = 2**16
"""Of the output in one matrix product, whose operands then stay in the processor's cache."""
GRID_ROUNDING = 0.01
"""Samples by which two series on one grid may seem to differ, with GPS times in float64."""


def is_whitened(name: str) -> bool:
    """Say whether a result's series of that name is whitened, and not in units of strain."""
    return name.removeprefix(EARLY) not in ("waveform", "residual")


def whole_series(series: Mapping[str, Strain], name: str) -> Strain:
    """Return the early part at the late part's rate, up to its first sample, and then the late."""
    if name not in WHOLE_SERIES:
        raise InputError(f"there is no whole series {name!r}; choose {' or '.join(WHOLE_SERIES)}")
    late = series[name]
    if EARLY + name not in series:
        return late
    early = series[EARLY + name]
    rate = late.sample_rate
    head_start = (late.start_time - early.start_time) * rate
    count = max(math.floor(head_start + GRID_ROUNDING), 0)
    delay = head_start - count if head_start - count > GRID_ROUNDING else 0.0
    weights = _interpolation_weights(early.sample_rate, rate, delay)
    if is_whitened(name):  # The sum of the squares must not grow with the rate.
        weights = weights * math.sqrt(early.sample_rate / rate)

    # The early part is made in whole periods, and the late part replaces the last one's excess.
    period = weights.shape[1]
    periods = math.ceil(count / period)
    size = count + len(late.samples)
    samples = np.empty(max(size, periods * period))
    _interpolate(early.samples, weights, samples[: periods * period].reshape(periods, period))
    samples[count:size] = late.samples
    return late.starting_at(-count, samples[:size])


@lru_cache(maxsize=2)
def _interpolation_weights(slow_rate: int, rate: int, delay: float) -> np.ndarray:
    """Return a windowed sinc for one period of the two grids: (slow samples, fast samples).

    The first fast sample lies ``delay`` of its own spacing after a slow one.
    """
    periods_a_second = math.gcd(slow_rate, rate)
    fast = (np.arange(rate // periods_a_second) + delay) * slow_rate / rate
    slow = np.arange(1 - KERNEL_REACH, slow_rate // periods_a_second + KERNEL_REACH)
    offsets = fast - slow[:, None]
    is_near = abs(offsets) < KERNEL_REACH
    near = offsets[is_near]
    window = np.i0(KAISER_BETA * np.sqrt(1 - (near / KERNEL_REACH) ** 2)) / np.i0(KAISER_BETA)
    weights = np.zeros(offsets.shape)
    weights[is_near] = np.sinc(near) * window
    return weights


def _interpolate(slow: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill ``out``, which has a row for each period, by a polyphase matrix product."""
    taps = len(weights)
    stride = taps - (2 * KERNEL_REACH - 1)
    padded = np.zeros(len(out) * stride + taps)
    kept = slow[: len(padded) - (KERNEL_REACH - 1)]
    padded[KERNEL_REACH - 1 :][: len(kept)] = kept
    windows = sliding_window_view(padded, taps)[::stride][: len(out)]
    # A product of fewer rows than the weights have would spend its time in loading those.
    rows = max(BLOCK_SAMPLES // out.shape[1], taps)
    for first in range(0, len(out), rows):
        block = slice(first, first + rows)
        np.matmul(np.ascontiguousarray(windows[block]), weights, out=out[block])
