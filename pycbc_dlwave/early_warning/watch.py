"""Search the strain so far for the signals that will merge after it ends."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND, LOW_SPIN_PRIOR
from pycbc_dlwave.search.coherent.banks import INSPIRAL_RATE, Bank, inspiral_bank
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.evidence import WHOLE_BAND, Candidate
from pycbc_dlwave.search.coherent.filtering import Filtering, streams_of
from pycbc_dlwave.search.coherent.fitting import Fitter, Stage
from pycbc_dlwave.types.span import Span

NEAR_LEADS = Span(3.0, 51.0)
"""Seconds from the data's end to the mergers that the near bank looks for."""
FAR_LEAD_SECONDS = 1800
FAR_SECONDS = 28
"""The far bank filters once in this time, and so a block holds this many seconds of mergers."""
CHECKED_HZ = np.array([6.5, 8, 9.5, 11.5, 14, 17.5, 22])
"""It filters each merger time as the chirp passes each of these. In the Einstein Telescope, each
adds less than a tenth of the whole signal's squared SNR."""
FAR_TEMPLATE_SECONDS = 3072
LIGHTEST_WATCHED = 0.95
"""Chirp mass: two stars of 1.1 solar masses, close by."""
LIGHT_THINNING = 1.25
"""The far bank's added templates are this much further apart than the inspiral bank's last. Only a
part of so long a signal is filtered, which tells fewer apart."""
SEEDS = 8
FINALISTS = 2


@cache
def near_bank(family: Family) -> Bank:
    """Return the bank of the whole family, for the last minute."""
    band = family.grid.early_band
    return Bank(family, family.early_templates, band.limits, band.rate, 12, 2, WIDEST_PRIOR)


def _low_spin_line(family: Family, firsts: np.ndarray) -> np.ndarray:
    """Return the likeliest slowly spinning source that has each first coefficient."""
    priors = np.searchsorted(family.mass_bin_edges, firsts), LOW_SPIN_PRIOR
    covariances = np.linalg.inv(family.prior_precision[:, LOW_SPIN_PRIOR, :-1, :-1])
    slopes = (covariances[:, 0] / covariances[:, :1, 0])[priors[0]]
    coefficients = family.prior_mean[priors]
    coefficients[:, :-1] += (firsts - coefficients[:, 0])[:, None] * slopes
    return coefficients


@cache
def far_bank(family: Family) -> Bank:
    """Return the inspiral bank, carried on to the lightest stars, which are heard soonest."""
    groups = inspiral_bank(family).placed
    size = groups.shape[1]
    step = LIGHT_THINNING * np.median(np.diff(groups[-1, :, 0]))
    masses = chirp_mass_of(family.derived_mean[:, LOW_SPIN_PRIOR])
    order = np.argsort(masses)
    last = np.interp(LIGHTEST_WATCHED, masses[order], family.prior_mean[order, LOW_SPIN_PRIOR, 0])
    count = max(math.ceil((last - groups[-1, -1, 0]) / step / size), 0)
    lighter = _low_spin_line(family, groups[-1, -1, 0] + step * np.arange(1, count * size + 1))
    templates = np.concatenate([groups, lighter.reshape(count, *groups.shape[1:])])
    return Bank(
        family,
        templates,
        INSPIRAL_BAND,
        INSPIRAL_RATE,
        FAR_SECONDS,
        2,
        LOW_SPIN_PRIOR,
        FAR_TEMPLATE_SECONDS,
    )


@dataclass(frozen=True, eq=False)
class Look:
    """One search of the data, which end at ``now`` on their clock."""

    fitter: Fitter
    now: float

    @property
    def data(self) -> NetworkData:
        """Less any signals that are known."""
        return self.fitter.data

    def near(self) -> list[Candidate]:
        """Return the best fits that merge within the next minute."""
        bank = near_bank(self.data.family)
        starts = self.now + np.arange(*NEAR_LEADS, bank.step_seconds)
        return self._best(bank, starts, np.ones((len(bank.means), len(starts)), bool))

    def far(self, since_last: float) -> list[Candidate]:
        """Return the best fits of those that passed one of `CHECKED_HZ` since the last look."""
        bank = far_bank(self.data.family)
        leads = np.arange(NEAR_LEADS.start, FAR_LEAD_SECONDS, FAR_SECONDS)
        checked = -bank.crossing_times(CHECKED_HZ)[:, None]
        checked = checked.clip(leads[0], leads[-1]) - leads[:, None]
        is_due = ((checked >= 0) & (checked < since_last)).any(axis=2)
        return self._best(bank, self.now + leads, is_due)

    def _best(self, bank: Bank, starts: np.ndarray, is_due: np.ndarray) -> list[Candidate]:
        filtering = Filtering(bank, self.data, starts, streams_of(self.data), is_due)
        peaks = filtering.peaks()
        # After a long feed there are more blocks, and more signals that are new.
        effort = math.ceil(math.sqrt(is_due.sum() / len(is_due) / len(CHECKED_HZ)))
        best = np.argsort(-peaks.scores, axis=None, kind="stable")[: SEEDS * effort**2]
        best = best[np.isfinite(peaks.scores.flat[best])]
        if not len(best):
            return []
        templates = filtering.templates(peaks, np.unravel_index(best, peaks.scores.shape))
        trials = self.fitter.start(templates, bank.band, np.zeros(len(best), int))
        stages = [Stage(len(best), bank.band), Stage(len(best) // 2, WHOLE_BAND)]
        trials = self.fitter.grow(trials, bank.band, stages, is_rough=True)
        trials = self.fitter.settle(trials.best(FINALISTS * effort**2), WHOLE_BAND, WHOLE_BAND)
        return Candidate.measure(self.fitter, trials)
