"""Made-up detectors, so that one set of weights serves every real one.

A detector is given by its power: a Newtonian chirp's squared SNR at each point of a family's grid.
"""

import numpy as np

from pycbc_dlwave.simulation.population import log_uniform
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.types.grid import MultibandGrid
from pycbc_dlwave.types.psd import FrequencyBand

# The PSD is (wall / f) ** steepness + 1 + (f / corner) ** 2, times bumps and lines.
WALL_HZ = (8, 65)
"""Where low-frequency noise takes over: from planned detectors' to those of the first runs."""
WALL_STEEPNESS = (3, 9)
SHOT_NOISE_CORNER_HZ = (120, 900)
BUMPS = 14
"""The log of the PSD wanders between this many points, about half an octave apart."""
BUMP_SIZE = 0.35
"""Its standard deviation at each."""
MEAN_LINES = 3
LINE_HZ = (20, 1500)
LINE_HALF_WIDTH = (2e-3, 2e-2)
"""As a share of the line's frequency."""
LINE_LOG_HEIGHT = (1, 6)

# A deep detector's PSD is (1 + (wall / f) ** steepness) * (1 + (knee / f) ** slope), and then shot
# noise, bumps and lines. The Einstein Telescope's has a wall at 6 Hz and a knee at 60 Hz.
DEEP_SHARE = 0.55
"""Of the detectors for a family that holds whole signals."""
DEEP_WALL_HZ = (4.5, 14)
DEEP_WALL_STEEPNESS = (4, 12)
DEEP_KNEE_HZ = (10, 120)
DEEP_KNEE_SLOPE = (0.5, 1.5)

OWN_LOW_SHARE = 0.75
"""Of that family's bands, which start where their PSD makes it worth while."""
POWER_BELOW_BAND = (5e-4, 3e-2)
"""The share of a chirp's squared SNR that such a band leaves out."""
USUAL_LOW_HZ = 18
USUAL_LOW_SHARE = 0.8
OTHER_LOW_HZ = (12, 40)
USUAL_HIGH_HZ = (1700, 1800, 850)
"""Where the band ends by default, for strain at 4096 Hz, at higher rates and at 2048 Hz."""
OTHER_HIGH_HZ = (400, 2048)
HIGH_SHARES = (0.45, 0.25, 0.2, 0.1)
"""Of each usual end, and of the others."""


def _chirp_power(grid: MultibandGrid, psd: np.ndarray, band: FrequencyBand) -> np.ndarray:
    inside = (band.low < grid.frequencies) & (grid.frequencies < band.high)
    return grid.frequencies ** (-7 / 3) / psd * grid.widths * inside


def psd_from_power(grid: MultibandGrid, power: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies at which a detector has power, and its PSD there up to a factor."""
    known = power > 0
    frequencies = grid.frequencies[known]
    return frequencies, frequencies ** (-7 / 3) * grid.widths[known] / power[known]


def _draw_wall(
    frequencies: np.ndarray,
    steepnesses: tuple[float, float],
    places: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a factor that is 1 at high frequencies, and a falling power law at low ones."""
    steepness = rng.uniform(*steepnesses)
    return (log_uniform(rng, *places) / frequencies) ** steepness + 1


def _draw_psd(frequencies: np.ndarray, rng: np.random.Generator, *, is_deep: bool) -> np.ndarray:
    if is_deep:
        smooth = _draw_wall(frequencies, DEEP_WALL_STEEPNESS, DEEP_WALL_HZ, rng)
        smooth *= _draw_wall(frequencies, DEEP_KNEE_SLOPE, DEEP_KNEE_HZ, rng)
    else:
        smooth = _draw_wall(frequencies, WALL_STEEPNESS, WALL_HZ, rng)
    smooth += (frequencies / log_uniform(rng, *SHOT_NOISE_CORNER_HZ)) ** 2

    log_frequencies = np.log(frequencies)
    bump_places = np.linspace(log_frequencies[0], log_frequencies[-1], BUMPS)
    log_excess = np.interp(log_frequencies, bump_places, rng.normal(0, BUMP_SIZE, BUMPS))
    for line in log_uniform(rng, *LINE_HZ, rng.poisson(MEAN_LINES)):
        half_width = line * log_uniform(rng, *LINE_HALF_WIDTH)
        log_excess[abs(frequencies - line) < half_width] += rng.uniform(*LINE_LOG_HEIGHT)
    return smooth * np.exp(log_excess)


def _draw_band(rng: np.random.Generator) -> FrequencyBand:
    low = USUAL_LOW_HZ if rng.random() < USUAL_LOW_SHARE else rng.uniform(*OTHER_LOW_HZ)
    high = rng.choice([*USUAL_HIGH_HZ, rng.uniform(*OTHER_HIGH_HZ)], p=HIGH_SHARES)
    return FrequencyBand(low, high)


def random_psd_power(grid: MultibandGrid, rng: np.random.Generator) -> np.ndarray:
    """Return the power of a random PSD and analysis band, up to a factor."""
    psd = _draw_psd(grid.frequencies, rng, is_deep=False)
    return _chirp_power(grid, psd, _draw_band(rng))


def whole_signal_psd_power(grid: MultibandGrid, rng: np.random.Generator) -> np.ndarray:
    """Return the same, but of a PSD and a band that may reach down to a few Hz."""
    psd = _draw_psd(grid.frequencies, rng, is_deep=rng.random() < DEEP_SHARE)
    band = _draw_band(rng)
    if rng.random() >= OWN_LOW_SHARE:
        return _chirp_power(grid, psd, band)
    power = _chirp_power(grid, psd, FrequencyBand(0, band.high))
    return power * (np.cumsum(power) > log_uniform(rng, *POWER_BELOW_BAND) * power.sum())


def dataset_psd_power(dataset: Dataset, grid: MultibandGrid | None = None) -> np.ndarray:
    """Return the power of a dataset's own PSD and band, scaled to a sum of 1."""
    grid = grid or dataset.family.grid
    power = _chirp_power(grid, dataset.psd.at(grid.frequencies), dataset.band)
    return power / power.sum()
