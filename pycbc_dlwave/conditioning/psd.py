"""Noise curves: estimated from the data, or given and checked against it."""

import numpy as np
from scipy import fft, ndimage

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR, FrequencyBand, Psd

WELCH_SECONDS = 4
SHORT_WELCH_SECONDS = 2
MIN_WELCH_SEGMENTS = 7
SMOOTHING_FRACTION = 0.04
"""The estimate is averaged over this fraction of the frequency, either side."""
LINE_BASELINE_HZ = 8
LINE_SIGMAS = 3.5
MAX_ASD_RATIO = 2.0
"""A given curve must lie within this factor of the data in every octave."""


def estimate_psd(
    samples: np.ndarray, usable: np.ndarray, sample_rate: int, band: FrequencyBand
) -> Psd:
    """Estimate the PSD by median Welch over the usable samples, smoothed between its lines.

    The median keeps a loud chirp out of the estimate. Smoothing removes the estimate's own
    scatter, which would cost 3% of the squared SNR from 128 s of data and 12% from 32 s.
    """
    for seconds in (WELCH_SECONDS, SHORT_WELCH_SECONDS):
        length = seconds * sample_rate
        starts = [
            start
            for start in range(0, len(samples) - length + 1, length // 2)
            if usable[start : start + length].all()
        ]
        if len(starts) >= MIN_WELCH_SEGMENTS:
            break
    else:
        raise MissingDataError("too little unbroken strain is left to measure its noise")
    window = np.sin(np.pi * np.arange(length) / length) ** 2
    segments = np.lib.stride_tricks.sliding_window_view(samples, length)[starts] * window
    bins = slice(int(band.low * seconds), int(np.ceil(band.high * seconds)) + 1)
    spectra = fft.rfft(segments, overwrite_x=True)[:, bins]
    power = np.ascontiguousarray((spectra.real**2 + spectra.imag**2).T)
    power.sort(axis=1)
    rank = (len(starts) + 1) // 2
    # Mean and scatter of that order statistic of unit exponentials.
    spacings = 1 / np.arange(len(starts), len(starts) - rank, -1)
    # Not a dot product: one so long wakes BLAS's threads, which then spin on every other core.
    psd = power[:, rank - 1] / spacings.sum() * 2 / (sample_rate * np.sum(window**2))
    frequencies = np.arange(bins.start, bins.stop) / seconds
    if not (psd > 0).all():
        raise InputError("the strain holds no noise to measure; give a PSD, and noise_free=True")
    scatter = float(np.linalg.norm(spacings) / spacings.sum())
    return Psd(frequencies, _smooth(frequencies, psd, scatter), "estimated from the data")


def _smooth(frequencies: np.ndarray, psd: np.ndarray, scatter: float) -> np.ndarray:
    """Average a PSD over neighbouring bins, leaving its lines as they are."""
    delta_f = frequencies[1] - frequencies[0]
    baseline = ndimage.median_filter(psd, int(LINE_BASELINE_HZ / delta_f) + 1, mode="nearest")
    lines = ndimage.binary_dilation(psd > baseline * np.exp(LINE_SIGMAS * scatter))
    reach = np.ceil(np.minimum(SMOOTHING_FRACTION * frequencies, 2 * LINE_BASELINE_HZ) / delta_f)
    index = np.arange(len(psd))
    # The window stays centred at the band's ends, so that a slope does not bias it.
    reach = np.minimum(reach.astype(int), np.minimum(index, index[::-1]))

    def total(values: np.ndarray) -> np.ndarray:
        running = np.concatenate([[0], np.cumsum(values * ~lines)])
        return running[index + reach + 1] - running[index - reach]

    count = np.maximum(total(np.ones(len(psd))), 1)
    trend = np.exp(total(np.log(baseline)) / count)
    trend[lines] = baseline[lines]
    return np.where(lines, psd, trend * total(psd / trend) / count)


def check_fit(psd: Psd, measured: Psd, band: FrequencyBand) -> None:
    """Refuse a curve that would not whiten the data to about 1 in every octave."""
    edges = np.geomspace(*band, max(round(np.log2(band.high / band.low)), 1) + 1)
    ratio = np.sqrt(measured.values / psd.at(measured.frequencies))
    octave = np.digitize(measured.frequencies, edges[1:-1])
    levels = np.array([np.median(ratio[octave == i]) for i in range(len(edges) - 1)])
    worst = int(np.argmax(abs(np.log(levels))))
    if abs(abs(np.log(np.median(levels))) - np.log(DYNAMIC_RANGE_FACTOR)) < np.log(MAX_ASD_RATIO):
        scaled = "strain" if levels[worst] > 1 else f"noise curve ({psd.origin})"
        raise InputError(
            f"only the {scaled} is scaled by PyCBC's dynamic-range factor, 2**69; scale both "
            "the strain and the curve, or neither"
        )
    if not 1 / MAX_ASD_RATIO < levels[worst] < MAX_ASD_RATIO:
        raise InputError(
            f"the noise curve ({psd.origin}) does not fit the data: from {edges[worst]:.0f} to "
            f"{edges[worst + 1]:.0f} Hz the whitened level is {levels[worst]:.3g}, not 1; give "
            "this detector's curve, or none to have it estimated, or move the frequency cutoffs"
        )
