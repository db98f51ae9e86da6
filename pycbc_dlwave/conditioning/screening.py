"""Checks on strain before it is trusted: holes, earlier filtering and earlier whitening."""

from dataclasses import replace

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain, runs

MIN_FILL_SAMPLES = 16
"""This many equal samples in a row are fill, not data."""
MAX_STRAIN_ASD = 1e-10
"""No detector is noisier; flat data above it have been whitened."""
WHITE_PSD_RANGE = 2.5
BUCKET = FrequencyBand(50, 250)
"""Every ground-based detector is near its best here."""
STOP_BAND_PSD_RATIO = 0.1
WALL_HZ = 60
"""Below this, a detector's noise only rises towards lower frequencies."""
_STEPS_PER_OCTAVE = 6


def mark_missing(strain: Strain, *, noise_free: bool) -> Strain:
    """Turn infinities and runs of fill into NaN. Simulated silence is not fill."""
    samples = strain.samples
    missing = np.isinf(samples)
    repeats = samples[1:] == samples[:-1]
    if not noise_free and repeats.any():
        found = runs(repeats)
        long = np.diff(found)[:, 0] >= MIN_FILL_SAMPLES - 1
        for first, stop in found[long | (samples[found[:, 0]] == 0)]:
            missing[first : stop + 1] = True
    return replace(strain, samples=np.where(missing, np.nan, samples)) if missing.any() else strain


def unfiltered_band(measured: Psd, band: FrequencyBand) -> FrequencyBand:
    """Return the part of ``band`` that no earlier filter has cut; refuse whitened data.

    A stop band looks like a very quiet detector, and would draw all of the filter's weight.
    """
    count = int(np.log2(band.high / band.low) * _STEPS_PER_OCTAVE)
    edges = np.searchsorted(measured.frequencies, np.geomspace(*band, count + 1)[1:-1])
    centres = np.array([np.mean(part) for part in np.split(measured.frequencies, edges)])
    levels = np.array([np.sort(part)[len(part) // 2] for part in np.split(measured.values, edges)])

    floor = STOP_BAND_PSD_RATIO * np.median(
        levels[(centres > BUCKET.low) & (centres < BUCKET.high)]
    )
    low, high = band
    wall = levels[centres < WALL_HZ]
    if len(wall) and (wall[0] < floor or wall[0] < wall.max() * STOP_BAND_PSD_RATIO**2):
        low = float(np.ceil(1.1 * centres[np.argmax(wall > wall.max() / 2)]))
    if (stopped := (levels < floor) & (centres > BUCKET.high)).any():
        high = float(np.floor(0.8 * centres[np.argmax(stopped)]))

    passed = levels[(centres > max(low, 25)) & (centres < min(high, 1000))]
    if passed.min() > MAX_STRAIN_ASD**2 and passed.max() < WHITE_PSD_RANGE * passed.min():
        raise InputError(
            f"the data are already whitened: their spectrum is flat at "
            f"{np.sqrt(np.median(passed)):.2g} per root Hz; give the strain before whitening"
        )
    return FrequencyBand(low, high)
