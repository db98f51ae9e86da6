"""Checks on strain before it is trusted: fill, earlier filtering or whitening, and its scale."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain, runs

MIN_FILL_SAMPLES = 16
"""This many equal samples in a row are fill, not data."""
MAX_SAMPLE_OVER_TYPICAL = 1e10
"""A sample this far over the rest is corrupt. Whitened and squared, it would overflow float32."""
TYPICAL_SAMPLES = 1024
BUCKET = FrequencyBand(50, 250)
"""Every ground-based detector is near its best here."""
BUCKET_ASD_RANGE = (3e-26, 1e-20)
"""Strain per root Hz in the bucket: from well under Cosmic Explorer's to over any working
detector's. Data outside this range are not in units of strain."""
STOP_BAND_PSD_RATIO = 0.1
"""No detector is this much quieter outside its bucket than in it, unless it has been filtered."""
WALL_HZ = 60
"""Below this, a detector's noise only rises towards lower frequencies."""
USUAL_LOWEST_HZ = 5.0
"""Simulated noise often starts here. A band from lower down must not end up narrower."""
HIGH_PASS_MARGIN = 1.1
"""The band starts this far above a high-pass's half-power point, where its gain is whole."""
LOW_PASS_MARGIN = 0.8
"""The band ends at this share of where a low-pass's stop band starts."""
WIDEST_SCREENED_BAND = FrequencyBand(12, 2048)
LEAST_BUCKET_DEPTH = 3.0
"""In that band the flattest of PyCBC's models rises to 3.6 times its level in the bucket. Real
strain that PyCBC or gwpy has whitened rises to about 2."""
WHITE_PSD_RANGE = 1.7
WHITE_OCTAVES = 1.5
"""Whitened data lie within `WHITE_PSD_RANGE` of their highest level over this many octaves."""
_STEPS_PER_OCTAVE = 6


def _is_corrupt(samples: np.ndarray) -> np.ndarray:
    sizes = abs(samples)
    some = sizes[:: max(len(sizes) // TYPICAL_SAMPLES, 1)]
    some = some[(some > 0) & (some < np.inf)]
    if not len(some):
        return np.isinf(samples)
    return sizes / MAX_SAMPLE_OVER_TYPICAL > np.median(some)


def mark_missing(strain: Strain, *, noise_free: bool) -> Strain:
    """Turn corrupt samples and runs of fill into NaN. Simulated silence is not fill."""
    samples = strain.samples
    missing = np.isinf(samples) if noise_free else _is_corrupt(samples)
    repeats = samples[1:] == samples[:-1]
    if not noise_free and repeats.any():
        found = runs(repeats)
        is_long = np.diff(found)[:, 0] >= MIN_FILL_SAMPLES - 1
        is_zero = samples[found[:, 0]] == 0
        for first, stop in found[is_long | is_zero]:
            missing[first : stop + 1] = True
    if not missing.any():
        return strain
    return replace(strain, samples=np.where(missing, np.nan, samples))


class Outline(NamedTuple):
    """A PSD's median in steps of a sixth of an octave, which leaves its lines out."""

    frequencies: np.ndarray
    levels: np.ndarray


def outline(measured: Psd, band: FrequencyBand) -> Outline:
    """Return the outline of a PSD that was measured in a band."""
    count = int(np.log2(band.high / band.low) * _STEPS_PER_OCTAVE)
    edges = np.searchsorted(measured.frequencies, np.geomspace(*band, count + 1)[1:-1])
    frequencies = [np.mean(part) for part in np.split(measured.frequencies, edges)]
    levels = [np.sort(part)[len(part) // 2] for part in np.split(measured.values, edges)]
    return Outline(np.array(frequencies), np.array(levels))


def unfiltered_band(measured: Psd, band: FrequencyBand) -> FrequencyBand:
    """Return the part of ``band`` that no earlier filter has cut.

    A stop band looks like a very quiet detector, and would draw all of the filter's weight.
    """
    frequencies, levels = outline(measured, band)
    in_bucket = (frequencies > BUCKET.low) & (frequencies < BUCKET.high)
    floor = STOP_BAND_PSD_RATIO * np.median(levels[in_bucket])
    low, high = band
    wall = levels[frequencies < WALL_HZ]
    if len(wall) and (wall[0] < floor or wall[0] < wall.max() * STOP_BAND_PSD_RATIO**2):
        half_power = frequencies[np.argmax(wall > wall.max() / 2)]
        low = math.ceil(HIGH_PASS_MARGIN * half_power)
        if band.low < USUAL_LOWEST_HZ < low:
            low = unfiltered_band(measured, FrequencyBand(USUAL_LOWEST_HZ, high)).low
    stopped = (levels < floor) & (frequencies > BUCKET.high)
    if stopped.any():
        high = math.floor(LOW_PASS_MARGIN * frequencies[np.argmax(stopped)])
    return FrequencyBand(float(low), float(high))


def looks_whitened(measured: Psd, band: FrequencyBand) -> bool:
    """Say whether data seem in ``band`` to have been whitened, whatever filter they then passed.

    A detector's noise is least in the bucket and rises either side of it. Whitening makes it flat,
    and a filter can then only lower parts of it. So the bucket lies near the highest level, or else
    it reaches into a stop band and the highest level is a plateau.
    """
    if is_strain(measured):
        return False
    frequencies, levels = outline(measured, band)
    top = levels.max()
    bucket = levels[(frequencies > BUCKET.low) & (frequencies < BUCKET.high)]
    if np.median(bucket) > top / LEAST_BUCKET_DEPTH:
        return True
    is_stopped = bucket.min() < top * STOP_BAND_PSD_RATIO**2
    plateau_steps = np.count_nonzero(levels > top / WHITE_PSD_RANGE)
    return bool(is_stopped and plateau_steps >= WHITE_OCTAVES * _STEPS_PER_OCTAVE)


def refuse_whitened(measured: Psd, band: FrequencyBand) -> None:
    """Refuse data that look whitened. ``band`` must be as wide as they allow."""
    if looks_whitened(measured, band):
        levels = outline(measured, band).levels
        plateau = levels[levels > levels.max() / LEAST_BUCKET_DEPTH]
        raise InputError(
            f"the data are already whitened: their spectrum is flat at "
            f"{np.sqrt(np.median(plateau)):.2g} per root Hz; give the strain before whitening"
        )


def widest_band(sample_rate: int) -> FrequencyBand:
    """Return the band that shows most of a detector's rise either side of its bucket."""
    low, high = WIDEST_SCREENED_BAND
    return FrequencyBand(low, min(high, LOW_PASS_MARGIN * sample_rate / 2))


def _bucket_asd(psd: Psd) -> float:
    return math.sqrt(np.median(psd.at(np.geomspace(*BUCKET, 2 * _STEPS_PER_OCTAVE))))


def is_strain(psd: Psd, scale: float = 1.0) -> bool:
    """Say whether a PSD is that of a detector's strain times ``scale``."""
    least, most = BUCKET_ASD_RANGE
    return least < _bucket_asd(psd) / scale < most


def strain_scale(psd: Psd, stated: float | None) -> float:
    """Return what the data are times the strain: as stated, or 1 for plain strain, or else NaN."""
    if stated is None:
        return 1.0 if is_strain(psd) else math.nan
    if not is_strain(psd, stated):
        raise InputError(
            f"the strain scale {stated:g} does not fit the data: it would make their noise "
            f"{_bucket_asd(psd) / stated:.2g} per root Hz from {BUCKET}, which is no detector's; "
            "give the factor that the strain was multiplied by"
        )
    return stated
