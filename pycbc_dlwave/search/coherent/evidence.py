"""Weigh a fit: as one wave in all the detectors, as a glitch, and as what no wave could be."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.detection.joint import MISFIT_SHARE, NOISE_SQUARED_SNR
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.amplitudes import AmplitudePrior, add_detectors
from pycbc_dlwave.finder.arrivals import FINE_STEP, Arrivals
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.significance import (
    NOISE_CHI_SQUARED,
    chi_squared,
    log_bayes_factor,
    penalised_snr,
)
from pycbc_dlwave.finder.sky import average_over_sky
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.fitting import Fitter, Trials
from pycbc_dlwave.types.psd import FrequencyBand

WHOLE_BAND = FrequencyBand(0, math.inf)
ONSET_LOG_ODDS = -1.0
"""Of a signal that starts late, as many a simulated one does."""
SECOND_SNR = 5.0
"""A glitch lies in one detector. Noise gives a second one this SNR once in 270,000."""
LONE_LOG_ODDS = -18.0
"""Of a chirp in one detector of a triangle alone. With them it needs an SNR of about 10."""
MASS_SLACK = 1.1
"""Noise moves a fit's chirp mass up to this factor past the family's ends."""
SHORT_CHIRP_MASS = 5.0
SHORT_ALLOWANCE = 0.1
"""A heavier template is so short that it matches much of a glitch. So it is allowed only this
chi-squared for each unit of squared SNR."""
NETWORK_COST = 1.0
"""A network's further amplitudes take at least about this much from the log evidence."""
LEAST_SHARE = 0.002
"""Of a template's squared SNR. With less in the data, what little is there is not trusted."""


def is_of_family(family: Family, chirp_mass: float, snr: float, scatter: float) -> bool:
    """Say whether a fit with that chi-squared can be a signal, and no glitch or heavier binary."""
    lightest, heaviest = family.chirp_mass_range
    is_short = chirp_mass > SHORT_CHIRP_MASS
    fits_well = scatter <= NOISE_CHI_SQUARED + SHORT_ALLOWANCE * snr**2
    return lightest / MASS_SLACK < chirp_mass < heaviest * MASS_SLACK and (
        fits_well or not is_short
    )


@dataclass(frozen=True, eq=False)
class Candidate:
    """One fit, and the data along it, in bins: (detectors, bins)."""

    trial: Trials
    d_h: np.ndarray
    h_h: np.ndarray
    data: NetworkData

    @classmethod
    def measure(cls, fitter: Fitter, trials: Trials) -> list["Candidate"]:
        """Read the data along each fit."""
        found = []
        for index in range(len(trials)):
            trial = trials[index : index + 1]
            (d_h,), (h_h,) = fitter.read(trial, WHOLE_BAND)
            found.append(cls(trial, d_h.astype(complex), h_h.astype(float), fitter.data))
        return found

    @property
    def merger_time(self) -> float:
        """On the data's clock, in the loudest detector."""
        return float(
            self.trial.templates.merger_times[0] + self.trial.joint.delays[0, self.loudest]
        )

    @property
    def chirp_mass(self) -> float:
        """In solar masses, in the detector's frame."""
        return float(self.trial.templates.chirp_masses[0])

    @cached_property
    def snrs(self) -> np.ndarray:
        """Each detector's."""
        return abs(self.d_h.sum(axis=1)) / np.sqrt(self.h_h.sum(axis=1) + LEAST_POWER)

    @property
    def loudest(self) -> int:
        """The detector with the highest SNR."""
        return int(self.snrs.argmax())

    @property
    def is_in_data(self) -> bool:
        """Whether the data hold enough of its template to say anything."""
        return bool(self.h_h.sum() >= LEAST_SHARE * self.data.bin_power.sum())

    @property
    def curvature(self) -> np.ndarray:
        """The inverse covariance of its template's coefficients."""
        template = self.trial.templates
        power = abs(self.factors) ** 2 @ self.h_h
        basis = self.data.layout.bin_basis
        basis = basis - (basis @ power / (power.sum() + LEAST_POWER))[:, None]
        return (basis * power) @ basis.T + template.family.prior_precision[template.priors][0]

    @cached_property
    def chi_squareds(self) -> np.ndarray:
        """Each detector's."""
        return np.array([chi_squared(*bins) for bins in zip(self.d_h, self.h_h, strict=True)])

    @cached_property
    def null_squared_snr(self) -> float:
        """What a site's detectors hold along the template that no one wave can put there."""
        return self.data.prior.null_squared_snr(self.d_h.sum(axis=1), self.h_h.sum(axis=1))

    @cached_property
    def is_unphysical(self) -> bool:
        """Whether it is loud in a null stream."""
        allowed = NOISE_SQUARED_SNR + MISFIT_SHARE * np.sum(self.snrs**2)
        return len(self.snrs) > 1 and bool(self.null_squared_snr > allowed)

    @cached_property
    def prior(self) -> AmplitudePrior:
        """The prior on its amplitudes, which leaves those of an unphysical one free."""
        prior = self.data.prior
        return replace(prior, geometry=prior.geometry.untied()) if self.is_unphysical else prior

    @cached_property
    def factors(self) -> np.ndarray:
        """What scales the template to each detector's data."""
        d_h = self.d_h.sum(axis=1)
        return self.prior.gains_for(d_h[None], self.h_h.sum(axis=1)[None])[0] @ d_h

    @cached_property
    def _combined(self) -> tuple[np.ndarray, np.ndarray]:
        factors = self.factors / (np.linalg.norm(self.factors) + LEAST_POWER)
        return add_detectors(factors[:, None], self.d_h, self.h_h)

    @cached_property
    def snr(self) -> float:
        """That of one wave in the whole network."""
        d_h, h_h = self._combined
        return float(abs(d_h.sum()) / math.sqrt(h_h.sum() + LEAST_POWER))

    @cached_property
    def chi_squared(self) -> float:
        """The scatter of that SNR along the template."""
        return chi_squared(*self._combined)

    @cached_property
    def log_odds(self) -> float:
        """The log of the share of all sources, in a second, that fit about as well."""
        starts_late = self.trial.onsets.item() > self.data.layout.transforms[0].band.low
        return float(self.trial.log_odds.item() + ONSET_LOG_ODDS * starts_late)

    @cached_property
    def log_bayes_factors(self) -> np.ndarray:
        """The evidence that each detector gives by itself."""
        snrs = penalised_snr(self.snrs, self.chi_squareds)
        return np.array([log_bayes_factor(snr, self.log_odds) for snr in snrs])

    @cached_property
    def rough_log_bayes_factor(self) -> float:
        """A quick guess at the evidence, which is seldom too low. For one detector it is exact."""
        is_possible = is_of_family(self.data.family, self.chirp_mass, self.snr, self.chi_squared)
        if not self.is_in_data or not is_possible:
            return -math.inf
        snr = float(penalised_snr(self.snr, self.chi_squared))
        return log_bayes_factor(snr, self.log_odds) - NETWORK_COST * (len(self.snrs) > 1)

    @cached_property
    def log_bayes_factor(self) -> float:
        """The evidence for a signal over noise, less what its chi-squared says is no chirp's."""
        if len(self.snrs) == 1 or self.rough_log_bayes_factor == -math.inf:
            return self.rough_log_bayes_factor
        if self.is_unphysical:
            is_lone = np.sort(self.snrs)[-2] < SECOND_SNR
            alone = self.log_bayes_factors.max() - math.log(len(self.snrs))
            return float(alone + LONE_LOG_ODDS * is_lone)
        data = self.data
        arrivals = Arrivals(data.layout.bin_frequencies, data.geometry.travel_times, FINE_STEP)
        delays = self.trial.joint.delays
        means = average_over_sky(self.prior, arrivals, self.d_h, self.h_h, delays, self.loudest)
        lost = self.snr**2 - penalised_snr(self.snr, self.chi_squared) ** 2
        return float(means.log_evidence + self.log_odds - lost / 2)
