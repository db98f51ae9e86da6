"""A scan's trigger as a hint: it says where to look, and the data in hand decide."""

import math
from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.finder.ranking import SAME_SIGNAL, alike
from pycbc_dlwave.types.strain import Strain


@dataclass(frozen=True, eq=False)
class Hint:
    """What a scan knows of one event in one detector."""

    family: Family
    candidate: np.ndarray
    """The detector's trigger: a table of one row, with the columns of `candidate_dtype`."""
    false_alarm_rate: float
    """Of the whole event, per day."""
    source: str
    """Whose rate that is, in words such as "the scan's H1L1 trigger"."""
    snr_series: Strain | None = None
    """The complex SNR that a scan of several detectors stored, centred on its peak."""
    series_candidate: np.ndarray | None = None
    """The row whose template made that series."""

    @property
    def time(self) -> float:
        """GPS time of the merger."""
        return float(self.candidate["end_time"].item())

    def __float__(self) -> float:
        return self.time

    def describe(self) -> list[object]:
        """Return what tells this hint from another, as JSON takes it."""
        return [self.time, self.candidate["coordinates"].tolist(), self.false_alarm_rate]

    def false_alarm_probability(self, seconds: float) -> float:
        """Return the chance that noise gives so rare an event in that time."""
        return -math.expm1(-self.false_alarm_rate * seconds / SECONDS_PER_DAY)

    def is_like(self, merger_time: float, chirp_mass: float) -> bool:
        """Say whether a signal is the one that the scan found."""
        signal = {"end_time": merger_time, "chirp_mass": chirp_mass}
        return bool(alike(signal, self.candidate, SAME_SIGNAL).item())
