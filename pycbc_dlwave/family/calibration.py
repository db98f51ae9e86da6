"""How a family is searched, and how often Gaussian noise then passes for one of its signals."""

from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.types.psd import FrequencyBand

SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class FalseAlarmFit:
    """The tail of a statistic x in Gaussian noise: ``exp(log_rate - slope * x**2)`` lie above x."""

    log_rate: float
    slope: float

    def rate(self, statistic: np.ndarray | float) -> np.ndarray:
        """Return the rate of louder false alarms."""
        return np.exp(self.log_rate - self.slope * np.square(statistic))


@dataclass(frozen=True)
class Calibration:
    """The fit that ``benchmarks/calibrate.py`` makes for a family."""

    extraction: FalseAlarmFit
    """Of the root of twice the log Bayes factor, for each second of merger times searched."""


@dataclass(frozen=True)
class Stages:
    """The widening bands in which a coarse template is refined, one after another."""

    narrow: tuple[FrequencyBand, ...]
    """Many templates pass these, under the widest prior."""
    wide: tuple[FrequencyBand, ...]
    """The few best pass these, under each prior."""
    early_warning: tuple[FrequencyBand, ...]
    downward: tuple[FrequencyBand, ...] = ()
    """These carry a fit of the last minutes back over the hours before them."""
    upward: tuple[FrequencyBand, ...] = ()
    """These carry a template of the inspiral bank on towards the merger."""
