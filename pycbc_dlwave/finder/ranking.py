"""Candidates as rows of a table, and the statistic that ranks them."""

from typing import Any, NamedTuple

import numpy as np

from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.templates import Templates

_LEAST_PROBABILITY = 1e-12


class Tolerance(NamedTuple):
    """How near two candidates must be to count as alike."""

    seconds: float
    chirp_mass_share: float


SAME_SIGNAL = Tolerance(0.1, 0.01)
"""Two fits of one signal agree this well."""
SAME_CLUSTER = Tolerance(0.2, 0.01)


def candidate_dtype(family: Family) -> np.dtype:
    """Return the columns of a table of candidates, under their names in a trigger file.

    ``coordinates`` holds a template's coefficients, with its merger at time zero, and
    ``prior_kind`` the index of its prior.
    """
    numbers = (
        "end_time",
        "snr",
        "chi_squared",
        "coa_phase",
        "sigmasq",
        "chirp_mass",
        "log_prior_odds",
        "signal_probability",
    )
    return np.dtype(
        [
            *((name, "f8") for name in numbers),
            ("coordinates", "f8", (family.n_coefficients,)),
            ("prior_kind", "i8"),
        ]
    )


def templates_of(family: Family, table: np.ndarray, start_time: float) -> Templates:
    """Place candidates in a segment that starts at that GPS time."""
    times = table["end_time"] - start_time
    return Templates.at(family, times, table["coordinates"], table["prior_kind"])


def add_log_odds(statistic: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Add log odds to a statistic on the scale of an SNR, whose log likelihood is SNR**2 / 2."""
    return np.where(statistic > 0, np.sqrt(np.maximum(statistic**2 + 2 * log_odds, 0)), 0.0)


def classifier_log_odds(signal_probability: np.ndarray) -> np.ndarray:
    """Return what a classifier's doubt takes from a candidate."""
    return np.log(np.maximum(signal_probability, _LEAST_PROBABILITY))


def alike(one: Any, others: Any, tolerance: Tolerance) -> np.ndarray:
    """Say which of ``others`` lie near ``one``. Each has an ``end_time`` and a ``chirp_mass``."""
    near_in_time = abs(others["end_time"] - one["end_time"]) < tolerance.seconds
    log_mass_ratio = np.log(others["chirp_mass"] / one["chirp_mass"])
    return near_in_time & (abs(log_mass_ratio) < tolerance.chirp_mass_share)


def cluster(
    times: np.ndarray,
    chirp_masses: np.ndarray,
    ranking: np.ndarray,
    tolerance: Tolerance = SAME_CLUSTER,
) -> np.ndarray:
    """Return, in order of time, the index of the best of each cluster of `alike` candidates."""
    order = np.argsort(times, kind="stable")
    rows = np.empty(len(order), [("end_time", float), ("chirp_mass", float)])
    rows["end_time"] = times[order]
    rows["chirp_mass"] = chirp_masses[order]
    in_order = times[order]
    window = np.array([-tolerance.seconds, tolerance.seconds])
    kept = np.ones(len(rows), bool)
    for index in np.argsort(-ranking[order], kind="stable"):
        if kept[index]:
            near = slice(*np.searchsorted(in_order, in_order[index] + window))
            kept[near] &= ~alike(rows[index], rows[near], tolerance)
            kept[index] = True
    return order[kept]
