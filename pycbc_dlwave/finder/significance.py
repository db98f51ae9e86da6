"""Whether a fitted chirp is a signal: louder than noise, and spread as a chirp's power is."""

import math
from dataclasses import dataclass

import numpy as np

DEFAULT_FALSE_ALARM_PROBABILITY = 5e-4

# Gaussian noise gives chirps louder than an SNR x at a rate, per second searched, of
# exp(LOG_RATE - TAIL_SLOPE * x**2). benchmarks/calibrate.py fits both; these are for the
# Einstein Telescope, whose curve gives the most false alarms of the three that it tries.
LOG_RATE = 10.09
TAIL_SLOPE = 0.298

CHI_SQUARED_PIECES = 16
CHI_SQUARED_DEGREES = 2 * CHI_SQUARED_PIECES - 2
NOISE_CHI_SQUARED = 67.6
"""Gaussian noise exceeds this, for `CHI_SQUARED_DEGREES`, once in 10,000."""
MISMATCH_ALLOWANCE = 0.45
"""Chi-squared allowed per unit of squared SNR. A chirp matched over 70% of its power gives it."""


def false_alarm_probability(snr: float, searched_seconds: float) -> float:
    """Return the chance that Gaussian noise gives so loud a chirp in so long a search."""
    return -math.expm1(-searched_seconds * math.exp(LOG_RATE - TAIL_SLOPE * snr**2))


def chi_squared(terms: np.ndarray, power: np.ndarray) -> float:
    """Return the scatter of a matched filter's ``terms`` among pieces of equal ``power``."""
    running = np.cumsum(power)
    if running[-1] <= 0:
        return 0.0
    shares = np.arange(1, CHI_SQUARED_PIECES) / CHI_SQUARED_PIECES
    starts = np.unique([0, *np.searchsorted(running, running[-1] * shares)])
    sums, powers = np.add.reduceat(terms.astype(complex), starts), np.add.reduceat(power, starts)
    left = sums - powers * sums.sum() / running[-1]
    return float(np.sum(abs(left) ** 2 / np.maximum(powers, 1e-6 * running[-1])))


@dataclass(frozen=True)
class Significance:
    """The two tests that a chirp must pass."""

    snr: float
    chi_squared: float
    false_alarm_probability: float
    threshold: float
    cut_short: bool = False
    """The fit is poor and lies at the end of the times searched, so the peak is beyond them."""

    @property
    def loud(self) -> bool:
        """Whether noise is unlikely to have made it."""
        return self.false_alarm_probability <= self.threshold

    @property
    def consistent(self) -> bool:
        """Whether its power is spread along the chirp, allowing for a waveform out of family."""
        allowed = NOISE_CHI_SQUARED + MISMATCH_ALLOWANCE * self.snr**2
        return self.chi_squared <= allowed and not self.cut_short

    @property
    def detected(self) -> bool:
        """Whether it passes both."""
        return self.loud and self.consistent
