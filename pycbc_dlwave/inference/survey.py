"""Find where each hypothesis's posterior lies, and weigh the hypotheses roughly.

The survey takes each detector's amplitude and arrival as the finder gave them, so it needs no sky
position. What the Earth's rotation does to the phase is left free, as a drift in time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.family.post_newtonian import SOLAR_MASS_SECONDS, equal_mass
from pycbc_dlwave.inference.distances import DistancePrior
from pycbc_dlwave.inference.hypotheses import Hypothesis, allowed_ratios
from pycbc_dlwave.inference.importance import FIT_SAMPLES, Rounds, Weighted
from pycbc_dlwave.inference.likelihood import Likelihood, Waveforms
from pycbc_dlwave.inference.parameters import Binaries, take
from pycbc_dlwave.inference.peaks import LEVEL, LOG_MASS, Inspiral, draw_steps
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.ridge import MAX_LOG_MASS, Ridge
from pycbc_dlwave.simulation.response import SIDEREAL_DAY_SECONDS

ANCHORS = 48
"""About twice as many as a ridge has coefficients."""
ROUND_DRAWS = 224
MAX_ROUNDS = 24
"""Each round narrows a proposal about fivefold in volume, and a loud signal needs ten or so."""
USUAL_ROUNDS = 8
ENOUGH_SAMPLES = 60
"""So many effective samples show where a posterior lies, and give its log evidence to 0.15."""
DECISIVE_LOG_ODDS = 7.0
"""A hypothesis that cannot come within this of the best is not followed further."""
ECCENTRIC_LOG_ODDS = 3.0
"""An orbit is taken to be eccentric if its log Bayes factor exceeds this."""
DRIFT = 1.5 * 2 * np.pi / SIDEREAL_DAY_SECONDS
"""Radians a second. Over the sky, the turning patterns and the Doppler shift add about this."""
DIRECTIONS = 512
LEAST_DISTANCE_SHARE = 1e-3
"""Distances are weighed with no knowledge of the inclination, so no range is ruled out wholly."""
FURTHEST_SIGMAS = 5.0
FITS = 128


class Trials(NamedTuple):
    """Binaries that were tried, with their waveforms in phase with the data."""

    binaries: Binaries
    waveforms: Waveforms
    snr: np.ndarray
    distance_limits: np.ndarray
    """(n, 2)."""


@dataclass(eq=False)
class Lead:
    """One hypothesis, and what is known of it so far."""

    hypothesis: Hypothesis
    rounds: Rounds[Trials]
    ridge: Ridge | None = None

    def refit_ridge(self, likelihood: Likelihood, anchors: np.ndarray) -> Ridge:
        """Fit the ridge anew through some loose points."""
        self.ridge = Ridge.through(likelihood, self.hypothesis.loose(anchors), self.ridge)
        return self.ridge


@dataclass(eq=False)
class Survey:
    """The rough posterior of one event under one prior."""

    likelihood: Likelihood
    prior: Prior
    rng: np.random.Generator
    care: int = 1
    """Each round has so many times the usual draws, and so is less likely to lose a peak."""
    leads: list[Lead] = field(default_factory=list)

    def run(self, *, rival_log_evidence: float = -np.inf) -> "Survey":
        """Follow each hypothesis until it is known, or is beaten by another or by a rival."""
        self.leads = [Lead(each, Rounds.from_prior(each.dimensions)) for each in self._hypotheses()]
        active = self.leads
        for _ in range(MAX_ROUNDS):
            for lead in active:
                anchors = lead.rounds.proposal.draw(ANCHORS, self.rng)
                ridge = lead.refit_ridge(self.likelihood, anchors)
                complete = partial(self._try, lead.hypothesis, ridge)
                lead.rounds.draw(complete, self.care * ROUND_DRAWS, self.rng)
                lead.rounds.refit(self.rng, self.care * FIT_SAMPLES)
            active = [lead for lead in self.leads if self._is_open(lead, rival_log_evidence)]
            if not active:
                break
        return self

    def _is_open(self, lead: Lead, rival_log_evidence: float) -> bool:
        rounds = lead.rounds
        if rounds.effective_samples >= self.care * ENOUGH_SAMPLES:
            return False
        if not np.isfinite(rounds.log_evidence):
            return len(rounds) < MAX_ROUNDS // 6
        # The peak lies no further above the best draw than the next best ones lie below it.
        hoped = rounds.log_evidence + rounds.spread
        same_orbit = self.log_evidence(is_eccentric=lead.hypothesis.is_eccentric)
        if lead.hypothesis.is_eccentric:
            needed = self.log_evidence(is_eccentric=False) + ECCENTRIC_LOG_ODDS / 2
        else:
            needed = self.log_evidence(is_eccentric=True) - 2 * DECISIVE_LOG_ODDS
        return hoped > max(same_orbit - DECISIVE_LOG_ODDS, needed, rival_log_evidence)

    def _hypotheses(self) -> Iterator[Hypothesis]:
        likelihood = self.likelihood
        low, high = self.prior.eccentricity
        orbits = [False] * (low == 0) + [True] * (high > 0)
        furthest = self._distances[0][-1] * (
            1 + FURTHEST_SIGMAS / np.sqrt(likelihood.data.squared_snr)
        )
        ratios = {
            stars: allowed_ratios(self.prior, likelihood.chirp_mass, stars, furthest)
            for stars in (2, 1, 0)
        }
        speed = self._speed()
        for is_eccentric, (stars, ends) in product(orbits, ratios.items()):
            if ends:
                yield Hypothesis(
                    self.prior, likelihood.approximant, stars, is_eccentric, ends, speed
                )

    def _speed(self) -> float:
        """Return how much of the 1.5PN term a 2PN term looks like, beside mass, time and phase."""
        data = self.likelihood.data
        root = np.sqrt(data.as_found[1] * data.inspiral_share)
        total_mass = 2 * equal_mass(self.likelihood.chirp_mass)
        speeds = np.cbrt(np.pi * SOLAR_MASS_SECONDS * total_mass * data.nodes)
        terms = np.array([speeds**power * root for power in (-5, 0, 3, -2)]).T
        return float(np.linalg.lstsq(terms, root / speeds)[0][-1])

    @cached_property
    def _distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising distances of sources that are this loud, and the prior's weight below each."""
        data = self.likelihood.data
        rng = self.rng
        projected = data.project(
            rng.uniform(0, 2 * np.pi, DIRECTIONS), np.arcsin(rng.uniform(-1, 1, DIRECTIONS))
        )
        cosine = np.linspace(0, 1, 9)[:, None]
        power = projected.power.sum(axis=1) * ((1 + cosine) ** 4 + (1 - cosine) ** 4) / 16
        snr = np.sqrt(data.squared_snr) + rng.standard_normal(power.size).clip(-2, 2)
        distances = np.sort(np.sqrt(power.ravel()) / snr) * self.likelihood.reference_distance
        weights = np.exp(self.prior.distances.log_density(distances))
        return distances, np.cumsum(weights) / len(weights)

    def _distance_weight(self, limits: np.ndarray) -> np.ndarray:
        distances, cumulative = self._distances
        near, far = np.interp(limits, distances, cumulative)
        return (far - near + LEAST_DISTANCE_SHARE * cumulative[-1]) * (limits[1] > limits[0])

    def _try(
        self, hypothesis: Hypothesis, ridge: Ridge, points: np.ndarray
    ) -> tuple[Trials, np.ndarray]:
        data = self.likelihood.data
        d_h, h_h = data.as_found
        loose = hypothesis.loose(points)
        start = ridge.start(loose)
        size, lag = start.waveforms
        basis = np.insert(start.basis, -1, DRIFT * data.times, axis=1)
        inspiral = Inspiral.of(data, h_h, start.waveforms, basis)
        sigma = np.sqrt(size**2 @ h_h) + 1e-30
        room = loose.rays.limits.T - start.level
        steps, snr, log_volume = draw_steps(d_h, start.waveforms, inspiral, sigma, room, self.rng)

        lag = lag + np.einsum("nk,nkf->nf", steps, basis)
        drift = steps[:, -2]
        lag -= drift[:, None] * basis[:, -2]
        lag -= np.sum(lag * inspiral.weight, axis=1, keepdims=True) / data.squared_snr
        log_mass = (start.log_mass + steps[:, LOG_MASS]).clip(-MAX_LOG_MASS, MAX_LOG_MASS)
        chirp_mass = self.likelihood.chirp_mass * np.exp(log_mass)
        binaries = loose.binaries(chirp_mass, start.level + steps[:, LEVEL])
        limits = self.prior.distance_limits(chirp_mass, loose.q, hypothesis.stars)

        log_prior = loose.log_density + self.prior.log_mass_density(chirp_mass, loose.q)
        with np.errstate(divide="ignore"):
            log_prior += np.log(self._distance_weight(limits)) - drift**2 / 2
        trials = Trials(binaries, Waveforms(size, lag), snr, limits.T)
        return trials, snr**2 / 2 + log_prior + log_volume

    def log_evidence(self, *, is_eccentric: bool) -> float:
        """Return that of one kind of orbit, up to a factor that is the same under all priors."""
        same = (lead for lead in self.leads if lead.hypothesis.is_eccentric == is_eccentric)
        return float(np.logaddexp.reduce([lead.rounds.log_evidence for lead in same]))

    @property
    def eccentric_log_odds(self) -> float:
        """The log Bayes factor of eccentric over circular orbits; NaN if one is ruled out."""
        low, high = self.prior.eccentricity
        circular = self.log_evidence(is_eccentric=False)
        return self.log_evidence(is_eccentric=True) - circular if low == 0 < high else np.nan

    @property
    def is_eccentric(self) -> bool:
        """Whether the data prefer an eccentric orbit, or the prior demands one."""
        return self.prior.eccentricity[0] > 0 or self.eccentric_log_odds > ECCENTRIC_LOG_ODDS

    @property
    def chosen(self) -> Sequence[Lead]:
        """The hypotheses of that kind of orbit."""
        return [lead for lead in self.leads if lead.hypothesis.is_eccentric == self.is_eccentric]

    @property
    def is_narrow(self) -> bool:
        """Whether the likeliest hypothesis's posterior is a very small part of its prior."""
        likeliest = max(self.chosen, key=lambda lead: lead.rounds.log_evidence)
        return len(likeliest.rounds) > USUAL_ROUNDS

    @cached_property
    def posterior(self) -> Weighted[Trials] | None:
        """Their draws; None if none has any weight."""
        return Weighted.of([lead.rounds for lead in self.chosen])

    def fits(self) -> tuple[Waveforms, DistancePrior]:
        """Return equally weighted waveforms, and the distances that their masses allow."""
        posterior = self.posterior
        assert posterior is not None, "an analysis refuses a survey that found nothing"
        trials = take(posterior.draws, resample(posterior.weights, FITS, offset=1 / 2))
        distances = self.prior.distances
        near, far = np.log(trials.distance_limits.T)[..., None]
        # The table's own step softens each limit, so that no allowed distance is left out.
        step = np.diff(distances.log_distances).max()
        inside = np.minimum(distances.log_distances - near, far - distances.log_distances) / step
        shares = (
            np.clip(inside + 1, 0, 1) / self._distance_weight(trials.distance_limits.T)[:, None]
        )
        allowed = shares.mean(axis=0) / shares.max() + LEAST_DISTANCE_SHARE**2
        log_densities = distances.log_densities + np.log(allowed)
        return trials.waveforms, DistancePrior(distances.log_distances, log_densities)
