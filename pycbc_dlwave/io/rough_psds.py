"""Smooth a PSD that was estimated from only a few averages.

A mean of n periodograms scatters about the true PSD, and whitening by it loses about 1/(n - 1) of
the squared SNR. One periodogram dips so near zero that the whitened strain rings like a glitch.
"""

import numpy as np
from scipy import ndimage

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.psd import smooth_psd
from pycbc_dlwave.types.psd import FrequencyBand, Psd

MAX_SCATTER = 0.3
"""The standard deviation of ln PSD from which a curve is rough: that of about 12 averages."""
JUDGED_BAND = FrequencyBand(20.0, 1000.0)
BASELINE_POINTS = 33
"""The scatter is taken about a running median of this many points."""
MAX_BASELINE_SHARE = 0.2
"""In a coarse curve the median spans at most this share of the points, to follow its shape."""
MIN_JUDGED_POINTS = 25
MIN_SMOOTHED_POINTS = 100
DELTA_F = 0.25
"""Hz. A finer curve is first averaged to the resolution of our own estimate."""
MAX_DELTA_F = 2.0
"""Hz. A coarser curve has too few points for smoothing to tell its lines from its scatter."""
MAX_FREQUENCY = 16_384.0
_SIGMA_PER_MEDIAN_DEVIATION = 1.4826
"""For a normal distribution: one over the 75th percentile of the standard normal."""


def smooth_if_rough(psd: Psd) -> Psd:
    """Return a rough PSD smoothed between its lines, and any other as it is."""
    is_valid = (psd.values > 0) & (psd.values < np.inf)
    kept = is_valid & (psd.frequencies > 0) & (psd.frequencies <= MAX_FREQUENCY)
    frequencies = psd.frequencies[kept]
    values = psd.values[kept]
    judged = frequencies[_is_judged(frequencies)]
    if len(judged) < MIN_JUDGED_POINTS:
        return psd

    spacing = (judged[-1] - judged[0]) / (len(judged) - 1)
    grid, means = _average_in_bins(frequencies, values, max(spacing, DELTA_F))
    binned_scatter = _measure_scatter(grid, means)
    # Interpolation to a finer grid hides the scatter between points, but not that between bins.
    scatter = max(_measure_scatter(frequencies, values), binned_scatter)
    if scatter <= MAX_SCATTER:
        return psd
    if spacing > MAX_DELTA_F or len(grid) < MIN_SMOOTHED_POINTS:
        raise InputError(
            f"the noise curve ({psd.origin}) is too rough: its power scatters by a factor of "
            f"{np.exp(scatter):.2g} from point to point, and it has too few points to be smoothed; "
            "estimate it from more averages, or give none to have it estimated"
        )

    # Points that are not valid stay, to mark the curve's ends or to be refused in the band.
    frequencies = np.concatenate([grid, psd.frequencies[~is_valid]])
    values = np.concatenate([smooth_psd(grid, means, binned_scatter), psd.values[~is_valid]])
    order = np.argsort(frequencies, kind="stable")
    origin = f"{psd.origin}, smoothed because it was rough"
    return Psd(frequencies[order], values[order], origin)


def _is_judged(frequencies: np.ndarray) -> np.ndarray:
    return (frequencies >= JUDGED_BAND.low) & (frequencies <= JUDGED_BAND.high)


def _measure_scatter(frequencies: np.ndarray, values: np.ndarray) -> float:
    """Return the standard deviation of ln PSD about its trend, unmoved by the curve's lines."""
    logs = np.log(values[_is_judged(frequencies)])
    if len(logs) < MIN_JUDGED_POINTS:
        return 0.0
    reach = int(min(BASELINE_POINTS, MAX_BASELINE_SHARE * len(logs)) / 2)
    deviations = logs - ndimage.median_filter(logs, 2 * reach + 1, mode="nearest")
    return _SIGMA_PER_MEDIAN_DEVIATION * float(np.median(abs(deviations)))


def _average_in_bins(
    frequencies: np.ndarray, values: np.ndarray, delta_f: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return an even grid from the first frequency, and the mean power round each of its points."""
    bins = np.rint((frequencies - frequencies[0]) / delta_f).astype(int)
    counts = np.bincount(bins)
    filled = counts > 0
    grid = frequencies[0] + delta_f * np.arange(len(counts))
    means = np.bincount(bins, values)[filled] / counts[filled]
    return grid, np.interp(grid, grid[filled], means)
