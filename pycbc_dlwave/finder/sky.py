"""Average a signal's amplitudes and arrivals over the sky positions that could give them.

One wave reaches all detectors, so their delays fix its direction, and that ties their amplitudes
and phases. A quiet detector's waveform then comes mostly from the others, and little from its own
noise. Arrival times are drawn from each site's own SNR, a direction with those delays is looked up,
and the two circular polarisations are integrated out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from pycbc_dlwave.finder.amplitudes import AmplitudePrior, Sky, posterior_of
from pycbc_dlwave.finder.arrivals import Arrivals
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.significance import PRIOR_SNR

DRAWS = 3072
TEMPERING = 0.8
"""Arrivals are drawn from each site's likelihood to this power, since the others may move them."""
WEAKER_POLARISATION = (0.002, 0.015, 0.08, 0.4)
"""Its variance over the stronger's, in the quarters of detected sources. Most are near face-on."""
SLACK = 0.07
"""Of the amplitudes. It allows for calibration, and for the spacing of the sky's points."""
FREE_SHARE = 0.01
"""Of the prior, for a simulated signal that was put into the detectors with no sky position."""


class Means(NamedTuple):
    """A posterior over the amplitudes and arrivals."""

    amplitudes: np.ndarray
    """The mean of each detector's amplitude, split by its arrival time: (D, shifts)."""
    log_evidence: float


@dataclass(frozen=True, eq=False)
class SkyAverage:
    """One template's (d|h) in each detector at each trial arrival, and its priors."""

    prior: AmplitudePrior
    d_h: np.ndarray
    """(D, shifts)."""
    h_h: np.ndarray
    """(1, D)."""
    arrivals: np.ndarray
    """Of each trial, in seconds on one clock: (D, shifts)."""
    is_allowed: np.ndarray
    """Whether each is within the light travel time of the loudest site, which has only one."""

    @cached_property
    def _snr(self) -> float:
        """The prior's: that of a quiet detection, or the data's if they are louder."""
        best = np.max(abs(self.d_h) ** 2 * self.is_allowed, axis=1) / (self.h_h[0] + LEAST_POWER)
        return max(float(np.sqrt(best.sum())), PRIOR_SNR)

    @cached_property
    def _gains(self) -> np.ndarray:
        return self.prior.gains(self.h_h, self._snr)

    @cached_property
    def _site_log_likelihoods(self) -> np.ndarray:
        (scores,) = self.prior.site_scores(self._gains, self.d_h[None])
        return np.where(self.is_allowed, scores / 2, -np.inf)

    def means(self) -> Means:
        """Return the posterior under the sky's prior, with its small share of free amplitudes."""
        free = self._free_means()
        sky = self.prior.geometry.sky
        if sky is None:
            return free
        tied = self._sky_means(sky)
        log_weights = np.log([FREE_SHARE, 1 - FREE_SHARE])
        log_weights += free.log_evidence, tied.log_evidence
        weights = special.softmax(log_weights)
        amplitudes = weights[0] * free.amplitudes + weights[1] * tied.amplitudes
        return Means(amplitudes, float(special.logsumexp(log_weights)))

    def _free_means(self) -> Means:
        """Each site by itself, with any arrival within reach."""
        log_likelihoods = self._site_log_likelihoods
        by_site = special.logsumexp(log_likelihoods, axis=1) - np.log(self.is_allowed.sum(axis=1))
        detectors_at_site = self.prior.geometry.same_site.sum(axis=1)
        occam = self.prior.log_occam_factor(self.h_h, self._snr).item()
        amplitudes = special.softmax(log_likelihoods, axis=1) * (self._gains[0] @ self.d_h)
        return Means(amplitudes, float(np.sum(by_site / detectors_at_site) + occam))

    def _draw_arrivals(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return each draw's trial in each detector, (draws, D), and the log of its probability."""
        chances = special.softmax(TEMPERING * self._site_log_likelihoods, axis=1)
        first_at_site = self.prior.geometry.same_site.argmax(axis=1)
        trials = np.empty((DRAWS, len(chances)), int)
        log_chance = np.zeros(DRAWS)
        for site in np.unique(first_at_site):
            drawn = rng.choice(chances.shape[1], DRAWS, p=chances[site])
            trials[:, first_at_site == site] = drawn[:, None]
            log_chance += np.log(chances[site, drawn])
        return trials, log_chance

    def _sky_means(self, sky: Sky) -> Means:
        rng = np.random.default_rng(0)  # The same data always give the same result.
        trials, log_chance = self._draw_arrivals(rng)
        detectors = np.arange(len(self.d_h))
        points, shares = sky.look_up(self.arrivals[detectors, trials], rng)
        is_possible = shares > 0
        if not is_possible.any():
            return Means(np.zeros_like(self.d_h), -np.inf)
        trials = trials[is_possible]
        responses = sky.responses[points[is_possible]] * self.prior.relative_reach

        # A direction holds sources in proportion to the cube of how far the network sees there.
        h_h = self.h_h[0]
        volumes = (abs(responses) ** 2 @ h_h) ** (3 / 2)
        typical = sky.responses[:: len(sky.responses) // DRAWS] * self.prior.relative_reach
        volumes /= np.mean((abs(typical) ** 2 @ h_h) ** (3 / 2)) + LEAST_POWER
        step = self.arrivals[0, 1] - self.arrivals[0, 0]
        prior_chance = shares[is_possible] * volumes * sky.share_of_cell(step)

        covariance = self._covariances(responses, rng)
        amplitudes, log_evidence = posterior_of(covariance, self.d_h[detectors, trials], self.h_h)
        log_weights = log_evidence + np.log(prior_chance + LEAST_POWER) - log_chance[is_possible]
        means = np.zeros(self.d_h.shape, complex)
        weighted = special.softmax(log_weights)[:, None] * amplitudes
        np.add.at(means, (detectors, trials), weighted)
        return Means(means, float(special.logsumexp(log_weights) - np.log(DRAWS)))

    def _covariances(self, responses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return C for each direction, with a handedness and an inclination drawn."""
        is_left = rng.random(len(responses)) < 1 / 2
        stronger = np.where(is_left[:, None], responses.conj(), responses)
        outer = stronger[:, :, None] * stronger[:, None].conj()
        weaker = rng.choice(WEAKER_POLARISATION, len(responses))[:, None, None]
        covariance = outer + weaker * outer.conj()
        expected = 2 * np.einsum("nii,i->n", covariance, self.h_h[0]).real + LEAST_POWER
        covariance *= (self._snr**2 / expected)[:, None, None]
        return covariance + self.prior.covariance(self.h_h, SLACK * self._snr)


def average_over_sky(
    prior: AmplitudePrior,
    arrivals: Arrivals,
    d_h: np.ndarray,
    h_h: np.ndarray,
    delays: np.ndarray,
    loudest: int,
) -> Means:
    """Return the posterior of one template, given its bins, (D, b), and its ``delays``, (1, D)."""
    least, most = arrivals.allowed(delays, np.array([loudest]))
    outside = np.maximum(least.T - arrivals.shifts, arrivals.shifts - most.T)
    times = delays.T + arrivals.shifts
    series = arrivals.series(d_h).astype(complex)
    is_allowed = outside < arrivals.step / 2
    return SkyAverage(prior, series, h_h.sum(axis=1)[None], times, is_allowed).means()
