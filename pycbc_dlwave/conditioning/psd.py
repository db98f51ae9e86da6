"""Estimate the PSD from the data, and check a given one against them."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR, FrequencyBand, Psd

WELCH_SECONDS = (4, 2)
"""The length of Welch's segments: the first of these of which the data hold enough."""
MIN_WELCH_SEGMENTS = 7
SMOOTHING_FRACTION = 0.04
"""The estimate is averaged over this fraction of the frequency, either side."""
MAX_SMOOTHING_HZ = 16
LINE_BASELINE_HZ = 8
"""A line is told by how far it stands above the median over this width."""
LINE_SIGMAS = 3.5
MAX_ASD_RATIO = 2.0
"""A given PSD must lie within this factor of the data's, in amplitude, in every octave."""


def estimate_psd(
    samples: np.ndarray,
    usable: np.ndarray,
    sample_rate: int,
    band: FrequencyBand,
    welch_seconds: Sequence[int] = WELCH_SECONDS,
) -> Psd:
    """Estimate the PSD by median Welch over the usable samples, smoothed between its lines.

    The median keeps a loud chirp out of the estimate. Smoothing removes the estimate's own
    scatter, which would cost 3% of the squared SNR from 128 s of data and 12% from 32 s.
    """
    seconds, starts = _welch_segments(usable, sample_rate, welch_seconds)
    length = seconds * sample_rate
    hann = np.sin(np.pi * np.arange(length) / length) ** 2
    segments = np.lib.stride_tricks.sliding_window_view(samples, length)[starts] * hann
    bins = slice(int(band.low * seconds), math.ceil(band.high * seconds) + 1)
    spectra = fft.rfft(segments, overwrite_x=True)[:, bins]
    power = np.ascontiguousarray((spectra.real**2 + spectra.imag**2).T)
    power.sort(axis=1)

    # The k-th least of n unit exponentials is a sum of exponentials of mean 1/n ... 1/(n - k + 1).
    rank = (len(starts) + 1) // 2
    spacings = 1 / np.arange(len(starts), len(starts) - rank, -1)
    median_bias = spacings.sum()
    relative_scatter = float(np.linalg.norm(spacings) / median_bias)
    # Not a dot product: one so long wakes BLAS's threads, which then spin on every other core.
    window_energy = np.sum(hann**2)
    values = power[:, rank - 1] / median_bias * 2 / (sample_rate * window_energy)
    if not (values > 0).all():
        raise InputError("the strain holds no noise to measure; give a PSD, and noise_free=True")
    frequencies = np.arange(bins.start, bins.stop) / seconds
    smoothed = smooth_psd(frequencies, values, relative_scatter)
    return Psd(frequencies, smoothed, "estimated from the data")


def _welch_segments(
    usable: np.ndarray, sample_rate: int, lengths: Sequence[int]
) -> tuple[int, list[int]]:
    """Return the segments' length in seconds, and the first sample of each. They half overlap."""
    for seconds in lengths:
        length = seconds * sample_rate
        starts = [
            start
            for start in range(0, len(usable) - length + 1, length // 2)
            if usable[start : start + length].all()
        ]
        if len(starts) >= MIN_WELCH_SEGMENTS:
            return seconds, starts
    raise MissingDataError("too little unbroken strain is left to measure its noise")


def smooth_psd(frequencies: np.ndarray, values: np.ndarray, scatter: float) -> np.ndarray:
    """Average a PSD over neighbouring bins, leaving its lines as they are."""
    delta_f = frequencies[1] - frequencies[0]
    baseline = ndimage.median_filter(values, int(LINE_BASELINE_HZ / delta_f) + 1, mode="nearest")
    lines = ndimage.binary_dilation(values > baseline * np.exp(LINE_SIGMAS * scatter))
    reach_hz = np.minimum(SMOOTHING_FRACTION * frequencies, MAX_SMOOTHING_HZ)
    index = np.arange(len(values))
    # The window stays centred at the band's ends, so that a slope does not bias it.
    to_nearer_end = np.minimum(index, index[::-1])
    reach = np.minimum(np.ceil(reach_hz / delta_f).astype(int), to_nearer_end)

    def window_sum(terms: np.ndarray) -> np.ndarray:
        running = np.concatenate([[0], np.cumsum(terms * ~lines)])
        return running[index + reach + 1] - running[index - reach]

    # What is averaged is the ratio to a smooth trend, so that a steep PSD is not raised.
    count = np.maximum(window_sum(np.ones(len(values))), 1)
    trend = np.exp(window_sum(np.log(baseline)) / count)
    trend[lines] = baseline[lines]
    return np.where(lines, values, trend * window_sum(values / trend) / count)


def check_fit(psd: Psd, measured: Psd, band: FrequencyBand) -> None:
    """Refuse a PSD that would not whiten the data to about 1 in every octave."""
    octaves = max(round(np.log2(band.high / band.low)), 1)
    edges = np.geomspace(*band, octaves + 1)
    ratio = np.sqrt(measured.values / psd.at(measured.frequencies))
    octave = np.digitize(measured.frequencies, edges[1:-1])
    levels = np.array([np.median(ratio[octave == index]) for index in range(octaves)])
    overall = np.median(levels)
    if _is_near_one(overall / DYNAMIC_RANGE_FACTOR):
        raise InputError(
            "only the strain is scaled by PyCBC's dynamic-range factor, 2**69; state that with "
            "--strain-scale (strain_scale in Python), or scale the noise curve to match"
        )
    if _is_near_one(overall * DYNAMIC_RANGE_FACTOR):
        raise InputError(
            f"only the noise curve ({psd.origin}) is scaled by PyCBC's dynamic-range factor, "
            "2**69; scale both the strain and the curve, or neither"
        )
    worst = int(np.argmax(abs(np.log(levels))))
    if not _is_near_one(levels[worst]):
        raise InputError(
            f"the noise curve ({psd.origin}) does not fit the data: from {edges[worst]:.0f} to "
            f"{edges[worst + 1]:.0f} Hz the whitened level is {levels[worst]:.3g}, not 1; give "
            "this detector's curve, or none to have it estimated, or move the frequency cutoffs"
        )


def _is_near_one(ratio: float) -> bool:
    return 1 / MAX_ASD_RATIO < ratio < MAX_ASD_RATIO
