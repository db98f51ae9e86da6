"""The hours before a merger, which are held and whitened at a low rate."""

import math
from functools import cache

import numpy as np

from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import Whitened, clear
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

EARLY_RATE = 128
EARLY_HIGH_HZ = 44
"""The long bands end at 40 Hz, and the series that carries them at 42."""
FILTER_REACH = 10
KAISER_BETA = 9.0
"""With that many slow samples either side, the filter is flat to 1e-4 up to `EARLY_HIGH_HZ`, and
lets as little through of what would fold onto those frequencies."""
BLOCK_SAMPLES = 2**18
"""Fast samples are read and filtered about this many at a time, which stay in the cache."""
WELCH_SECONDS = (16, 8, 4)
"""A PSD falls by half in half a hertz at 5 Hz, which short segments would smear."""


@cache
def _polyphase_weights(sample_rate: int) -> np.ndarray:
    """Return the low-pass, cut into periods of the two grids: (periods, slow, fast samples)."""
    periods_a_second = math.gcd(sample_rate, EARLY_RATE)
    slow = EARLY_RATE // periods_a_second
    fast = sample_rate // periods_a_second
    reach = math.ceil(FILTER_REACH / slow)
    periods = np.arange(-reach, reach + 1)[:, None, None]
    offsets = (periods + np.arange(fast) / fast) * slow - np.arange(slow)[:, None]
    inside = np.maximum(1 - (offsets / FILTER_REACH) ** 2, 0)
    weights = np.sinc(offsets) * np.i0(KAISER_BETA * np.sqrt(inside)) * (inside > 0)
    return weights / weights.sum(axis=(0, 2), keepdims=True)


def _decimate(samples: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return whole seconds at `EARLY_RATE`, but for the first and the last."""
    weights = _polyphase_weights(sample_rate)
    taps, slow, fast = weights.shape
    a_second = sample_rate // fast
    periods = samples.reshape(-1, fast)[a_second - taps // 2 : len(samples) // fast]
    count = len(samples) // fast - 2 * a_second
    products = (weights.reshape(-1, fast) @ periods.T).reshape(taps, slow, -1)
    total = np.zeros((slow, count))
    for tap in range(taps):
        total += products[tap, :, tap : tap + count]
    return total.T.ravel()


def read_slowly(source: StrainSource, span: Span, *, noise_free: bool) -> Strain:
    """Read whole seconds of a source at `EARLY_RATE`, never holding more than a block of it."""
    rate = source.sample_rate
    seconds = round(span.duration)
    step = max(BLOCK_SAMPLES // rate, 1)
    origin = round((span.start - source.start_time) * rate)
    slow = np.empty(seconds * EARLY_RATE)
    for start in range(0, seconds, step):
        stop = min(start + step, seconds)
        first = origin + (start - 1) * rate
        last = origin + (stop + 1) * rate
        held = np.asarray(source.fetch(max(first, 0), min(last, source.size)), float)
        samples = mark_missing(Strain(held, rate, 0.0), noise_free=noise_free).samples
        beyond = max(-first, 0), max(last - source.size, 0)
        if any(beyond):
            samples = np.pad(samples, beyond, "reflect", reflect_type="odd")
        slow[start * EARLY_RATE : stop * EARLY_RATE] = _decimate(samples, rate)
    return Strain(slow, EARLY_RATE, span.start)


def whiten_early(strain: Strain, low: float, psd: Psd | None, gates: tuple[Span, ...]) -> Whitened:
    """Whiten slow strain by a PSD, or by its own. The last segment has been screened already."""
    band = FrequencyBand(low, EARLY_HIGH_HZ)
    cleared = clear(strain, band, tuple(gate for gate in gates if gate.overlaps(strain.span)))
    return cleared.whiten(psd or cleared.measure(band, WELCH_SECONDS), band)
