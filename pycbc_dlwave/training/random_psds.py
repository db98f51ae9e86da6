"""Made-up detectors, so that one set of weights serves every real one."""

import numpy as np

from pycbc_dlwave.conditioning.multiband import POINT_WIDTHS, POINTS
from pycbc_dlwave.training.dataset import Dataset


def log_uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> np.ndarray:
    """Draw numbers whose logs are uniform."""
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))


def random_psd_power(rng: np.random.Generator) -> np.ndarray:
    """Return a chirp's squared SNR at `POINTS` in a random noise curve and analysis band."""
    log_f = np.log(POINTS)
    wall = np.exp(rng.uniform(3, 9) * (np.log(log_uniform(rng, 8, 65)) - log_f))
    psd = wall + 1 + (POINTS / log_uniform(rng, 120, 900)) ** 2
    bumps = np.interp(log_f, np.linspace(log_f[0], log_f[-1], 14), rng.normal(0, 0.35, 14))
    for line in log_uniform(rng, 20, 1500, rng.poisson(3)):
        bumps[abs(POINTS - line) < line * log_uniform(rng, 2e-3, 2e-2)] += rng.uniform(1, 6)
    low = 18 if rng.random() < 0.8 else rng.uniform(12, 40)
    high = rng.choice([1700, 1800, 850, rng.uniform(400, 2048)], p=[0.45, 0.25, 0.2, 0.1])
    inside = (low < POINTS) & (high > POINTS)
    return np.exp(-7 / 3 * log_f - bumps) / psd * POINT_WIDTHS * inside


def dataset_psd_power(dataset: Dataset) -> np.ndarray:
    """Return the same for a dataset's own curve and band, scaled to a sum of 1."""
    inside = (dataset.band.low < POINTS) & (dataset.band.high > POINTS)
    power = POINTS ** (-7 / 3) / dataset.psd.at(POINTS) * POINT_WIDTHS * inside
    return power / power.sum()
