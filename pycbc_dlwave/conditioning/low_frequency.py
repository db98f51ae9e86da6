"""Choose how low the band is worth starting."""

import math
from functools import cache

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.conditioning.screening import outline, unfiltered_band
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

DEFAULT_LOWS = FrequencyBand(5, 20)
"""By default the band starts in this range. Below 5 Hz, signals last for many hours."""
WEIGHED_UP_TO_HZ = 400
NEGLIGIBLE_SHARE = 0.002
"""Of a signal's squared SNR. Leaving it out lowers an overlap by half as much."""
ROUGH_SECONDS = 4
ROUGH_SEGMENTS = 12
KAISER_BETA = 14
"""This window keeps a seismic wall, which no high-pass has lowered yet, out of the bucket."""


@cache
def _window(length: int) -> np.ndarray:
    return signal.get_window(("kaiser", KAISER_BETA), length)


def rough_psd(strain: Strain) -> Psd | None:
    """Return a quick PSD from a few segments of raw strain; None if none is whole and noisy."""
    length = ROUGH_SECONDS * strain.sample_rate
    count = len(strain.samples) // length
    segments = strain.samples[: count * length].reshape(count, length)
    segments = segments[np.isfinite(segments.sum(axis=1))]
    segments = segments[:: max(len(segments) // ROUGH_SEGMENTS, 1)]
    if not len(segments):
        return None
    window = _window(length)
    bins = slice(int(DEFAULT_LOWS.low * ROUGH_SECONDS), WEIGHED_UP_TO_HZ * ROUGH_SECONDS + 1)
    power = abs(fft.rfft(segments * window)[:, bins]) ** 2
    # The median of an exponential distribution is log(2) times its mean.
    scale = 2 / (strain.sample_rate * np.sum(window**2) * math.log(2))
    values = np.median(power, axis=0) * scale
    frequencies = np.arange(bins.start, bins.stop) / ROUGH_SECONDS
    return Psd(frequencies, values, "estimated from the data") if values.all() else None


def worthwhile_low(measured: Psd | None, given: Psd | None, least: float) -> float:
    """Return the whole number of hertz, from ``least``, below which a signal has next to no SNR.

    The noise is taken to be the higher of the two PSDs, and to end where either does.
    """
    low = max(math.ceil(least), DEFAULT_LOWS.low)
    if given is not None:
        low = max(low, math.ceil(given.frequencies[0]))
    if measured is not None:
        unfiltered = unfiltered_band(measured, FrequencyBand(DEFAULT_LOWS.low, WEIGHED_UP_TO_HZ))
        low = max(low, unfiltered.low)
    frequencies = np.arange(low, WEIGHED_UP_TO_HZ) + 0.5
    noise = given.at(frequencies) if given else np.zeros(len(frequencies))
    if measured is not None:
        smooth = Psd(*outline(measured, FrequencyBand(DEFAULT_LOWS.low, WEIGHED_UP_TO_HZ)), "")
        noise = np.maximum(noise, smooth.at(frequencies))
    if not noise.any():
        return float(DEFAULT_LOWS.high)
    below = np.cumsum(frequencies ** (-7 / 3) / noise)
    negligible = np.searchsorted(below, NEGLIGIBLE_SHARE * below[-1])
    return float(min(low + negligible, DEFAULT_LOWS.high))
