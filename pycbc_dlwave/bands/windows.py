"""The raw bands: Butterworth filters into them, and splines out of them.

A frame is a segment of whitened strain with the merger `FRAME_MERGER` seconds in. In every band
noise has unit variance, so that a signal's squares sum to its squared SNR.
"""

import numpy as np
from keras import ops
from scipy.interpolate import CubicSpline

from pycbc_dlwave.bands.layout import BANDS, SEGMENT_SECONDS, WAVEFORM_SPAN, WINDOW_SAMPLES, Band
from pycbc_dlwave.bands.stitching import stitch_bands
from pycbc_dlwave.common.backend import Tensor, precise_matmul

FRAME_SECONDS = SEGMENT_SECONDS
FRAME_MERGER = FRAME_SECONDS - 16
"""This leaves 16 s at each end of the bands, for the filters to settle in."""
TRANSFORM_SAMPLES = 65536
"""A band is cut from a transform this long, which leaves room for the filter to settle."""
STITCHED_RATE = BANDS[-1].sample_rate
_SPLINE_REACH = 8
"""A cubic spline feels a sample 3.7 times less for each sample between them."""


def band_frequencies(band: Band) -> np.ndarray:
    """Return the frequencies of a band's transform."""
    return np.fft.rfftfreq(TRANSFORM_SAMPLES, 1 / band.sample_rate)


def split(frames: Tensor) -> Tensor:
    """Low-pass and resample frames, (batch, samples), into (batch, bands, `WINDOW_SAMPLES`)."""
    return ops.stack([_window(frames, band) for band in BANDS], axis=1)


def _window(frames: Tensor, band: Band) -> Tensor:
    rate = frames.shape[1] // FRAME_SECONDS
    seconds = TRANSFORM_SAMPLES // band.sample_rate
    # The transform starts on a whole second, with a quarter of its spare time before the window.
    spare_seconds = seconds - band.span.duration
    start = min(int(FRAME_MERGER + band.span.start - spare_seconds / 4), FRAME_SECONDS - seconds)
    gain = band.low_pass(band_frequencies(band)).astype("float32")
    gain *= (band.sample_rate / rate) ** 0.5
    parts = []
    for part in ops.rfft(frames[:, start * rate : (start + seconds) * rate]):
        kept = part[:, : len(gain)]
        parts.append(ops.pad(kept, [(0, 0), (0, len(gain) - kept.shape[1])]) * gain)
    first = round((FRAME_MERGER + band.span.start - start) * band.sample_rate)
    return ops.irfft(tuple(parts))[:, first : first + WINDOW_SAMPLES]


def upsample(window: Tensor, factor: int) -> Tensor:
    """Interpolate (batch, samples) by a cubic spline, keeping the sum of squares."""
    if factor == 1:
        return window
    # The spline through one unit sample among zeros, at each new sample between two old ones.
    knots = np.arange(-4 * _SPLINE_REACH, 4 * _SPLINE_REACH + 1)
    offsets = np.arange(1 - _SPLINE_REACH, _SPLINE_REACH + 1)
    cardinal = CubicSpline(knots, knots == 0)(np.arange(factor) / factor - offsets[:, None])
    size = window.shape[1]
    padded = ops.pad(window, [(0, 0), (_SPLINE_REACH - 1, _SPLINE_REACH)])
    neighbours = ops.stack([padded[:, i : i + size] for i in range(len(offsets))], axis=-1)
    fine = precise_matmul(neighbours, (cardinal / np.sqrt(factor)).astype("float32"))
    return ops.reshape(fine, (-1, size * factor))


def join(windows: Tensor) -> Tensor:
    """Upsample and stitch (batch, bands, samples) over `WAVEFORM_SPAN`, at `STITCHED_RATE`."""
    size = round(WAVEFORM_SPAN.duration * STITCHED_RATE)
    laid = []
    for index, band in enumerate(BANDS):
        fine = upsample(windows[:, index], STITCHED_RATE // band.sample_rate)
        before = round((band.span.start - WAVEFORM_SPAN.start) * STITCHED_RATE)
        laid.append(ops.pad(fine, [(0, 0), (before, size - before - fine.shape[1])]))
    times = ops.arange(size, dtype="float32")[None] / STITCHED_RATE + WAVEFORM_SPAN.start
    stitched, _ = stitch_bands(ops.stack(laid, axis=1)[..., None], times, ops.ones_like(times))
    return stitched[..., 0]
