"""Candidates as a table, their ranking, and how often Gaussian noise ranks as high."""

from typing import Any, NamedTuple

import numpy as np

from pycbc_dlwave.family.constants import N_COEFFICIENTS
from pycbc_dlwave.finder.significance import MISMATCH_ALLOWANCE

CANDIDATE = np.dtype(
    [
        ("end_time", "f8"),
        ("snr", "f8"),
        ("chi_squared", "f8"),
        ("coa_phase", "f8"),
        ("sigmasq", "f8"),
        ("chirp_mass", "f8"),
        ("log_prior_odds", "f8"),
        ("signal_probability", "f8"),
        ("coordinates", "f8", N_COEFFICIENTS),
        ("prior_kind", "i8"),
    ]
)
"""``coordinates`` are those of the chirp family, with the merger at time zero."""

SAME_CHIRP = (0.1, 0.01)
"""Two fits of one signal agree to these seconds, and this share of the chirp mass."""
COMMON_CHI_SQUARED = 51.0
"""Gaussian noise exceeds this once in 100."""

# Gaussian noise gives rankings over x at a rate, per day, of exp(LOG_RATE - TAIL_SLOPE * x**2).
# benchmarks/calibrate.py fits both.
LOG_RATE = 18.89
TAIL_SLOPE = 0.285


class Guide(NamedTuple):
    """A scan's trigger, which tells an extraction what chirp to expect."""

    end_time: float
    chirp_mass: float
    coordinates: tuple[float, ...]
    prior_kind: int
    false_alarm_rate: float

    @classmethod
    def of(cls, trigger: np.void) -> "Guide":
        """Take what is needed from a row of a trigger table."""
        time, mass, coordinates, kind, rate = (trigger[name].tolist() for name in cls._fields)
        return cls(time, mass, tuple(coordinates), kind, rate)

    @property
    def table(self) -> np.ndarray:
        """The chirp, as one row of `CANDIDATE`."""
        table = np.zeros(1, CANDIDATE)
        for name in self._fields[:-1]:
            table[name] = getattr(self, name)
        return table


def penalised_snr(snr: np.ndarray | float, chi_squared: np.ndarray | float) -> np.ndarray:
    """Return the SNR, less what an uncommon chi-squared says is not a chirp's."""
    excess = np.maximum(chi_squared - COMMON_CHI_SQUARED, 0)
    return np.sqrt(np.maximum(snr**2 - excess / MISMATCH_ALLOWANCE, 0))


def adjusted(statistic: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Add log odds to a statistic that is on the scale of an SNR."""
    return np.sqrt(np.maximum(statistic**2 + 2 * log_odds, 0)) * (statistic > 0)


def classifier_log_odds(signal_probability: np.ndarray) -> np.ndarray:
    """Return what a classifier's doubt takes from a candidate."""
    return np.log(np.maximum(signal_probability, 1e-12))


def ranking(candidates: np.ndarray) -> np.ndarray:
    """Return the statistic that triggers are ranked by."""
    doubt = classifier_log_odds(candidates["signal_probability"])
    statistic = penalised_snr(candidates["snr"], candidates["chi_squared"])
    return adjusted(statistic, candidates["log_prior_odds"] + doubt)


def false_alarm_rate(statistic: np.ndarray) -> np.ndarray:
    """Return how many times a day one detector's Gaussian noise ranks as high."""
    return np.exp(LOG_RATE - TAIL_SLOPE * statistic**2)


def alike(one: Any, others: Any, seconds: float, mass_share: float) -> np.ndarray:
    """Say which candidates lie that near one in time, and within that share of its chirp mass."""
    near = abs(others["end_time"] - one["end_time"]) < seconds
    return near & (abs(np.log(others["chirp_mass"] / one["chirp_mass"])) < mass_share)


def distinct(candidates: np.ndarray, seconds: float = 0.2, mass_share: float = 0.01) -> np.ndarray:
    """Return, in order of time, the index of the best of each cluster of `alike` candidates."""
    order = np.argsort(candidates["end_time"], kind="stable")
    rows = candidates[order]
    times, kept = np.ascontiguousarray(rows["end_time"]), np.ones(len(rows), bool)
    for index in np.argsort(-ranking(rows), kind="stable"):
        if kept[index]:
            near = slice(*np.searchsorted(times, times[index] + np.array([-seconds, seconds])))
            kept[near] &= ~alike(rows[index], rows[near], seconds, mass_share)
            kept[index] = True
    return order[kept]
