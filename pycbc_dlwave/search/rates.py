"""How often noise ranks as high as an event: in Gaussian noise, and in a scan's own background."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from pycbc_dlwave.family.calibration import SECONDS_PER_DAY, FalseAlarmFit

RANKING_OFFSET = 28.0
"""A typical candidate's log Bayes factor lies this far below half of its squared SNR. With it
added, the ranking reads as an SNR."""
SCAN_NOISE = FalseAlarmFit(log_rate=RANKING_OFFSET + 3.0, slope=0.5)
EARLY_WARNING_NOISE = FalseAlarmFit(log_rate=RANKING_OFFSET + 4.7, slope=0.5)
"""False alarms a day in Gaussian noise, as ``benchmarks/calibrate.py`` describes. Through its
priors a Bayes factor has paid for the templates, so one tail serves every band and network."""
COMMON_RANKING = 7.1
"""Noise passes this a few hundred times a day, so a background's count there measures its level."""
TRUSTED_COUNT = 5.0
"""The Gaussian level counts for as much as a background with this many candidates."""
DOUBT = 0.05
"""A rate is never so low that it would give the background's own count less often than this."""


def ranking_of(log_bayes_factor: np.ndarray | float) -> np.ndarray:
    """Return the statistic that events are ranked by."""
    return np.sqrt(2 * np.maximum(np.add(log_bayes_factor, RANKING_OFFSET), 0))


def log_bayes_at(noise: FalseAlarmFit, rate: float) -> float:
    """Return the evidence that Gaussian noise exceeds so many times a day."""
    return (noise.log_rate - math.log(rate)) / noise.slope / 2 - RANKING_OFFSET


class Background(NamedTuple):
    """The rankings of the candidates in data that hold no signal, from the lowest."""

    ranking: np.ndarray
    seconds: float

    def louder_than(self, ranking: np.ndarray | float) -> np.ndarray:
        """Count the candidates that rank at least so high."""
        return len(self.ranking) - np.searchsorted(self.ranking, ranking)

    def _fitted(self, ranking: np.ndarray) -> np.ndarray:
        """Return the Gaussian tail, raised or lowered to the background's level."""
        expected = SCAN_NOISE.rate(COMMON_RANKING) * self.seconds / SECONDS_PER_DAY
        level = (self.louder_than(COMMON_RANKING) + TRUSTED_COUNT) / (expected + TRUSTED_COUNT)
        return level * SCAN_NOISE.rate(ranking)

    def rate(self, ranking: np.ndarray) -> np.ndarray:
        """Return the false alarms a day: that tail, or more if the background's count shows it."""
        counts = self.louder_than(ranking)
        least_mean = special.gammaincinv(np.maximum(counts, 1), DOUBT) * (counts > 0)
        return np.maximum(
            self._fitted(ranking), least_mean * SECONDS_PER_DAY / max(self.seconds, 1)
        )
