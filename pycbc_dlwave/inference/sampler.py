"""Draw whole sources, and weight each by its exact likelihood.

A draw takes a direction from the sky mesh, and its loose parameters from a Gaussian mixture. Its
chirp mass, spin level and time then come from round their peak in that direction. These steps are
one invertible map of known density: a normalising flow, which is fitted to the event.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycbc_dlwave.common.sampling import normalise_weights
from pycbc_dlwave.inference.hypotheses import Hypothesis, Loose
from pycbc_dlwave.inference.importance import Rounds, Weighted
from pycbc_dlwave.inference.likelihood import Likelihood, Waveforms
from pycbc_dlwave.inference.parameters import Binaries, Sources, put, take
from pycbc_dlwave.inference.peaks import LEVEL, LOG_MASS, Inspiral, draw_steps
from pycbc_dlwave.inference.polarisations import OrientationSum, shifted_uniforms
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.ridge import MAX_LOG_MASS, Ridge, Start
from pycbc_dlwave.inference.sky import SkyMesh
from pycbc_dlwave.inference.survey import Lead, Survey

ANCHORS = 96
CANDIDATES = 32
"""Orientations for each draw. Their sum then adds about a tenth to the weights' variance."""
FIRST_DRAWS = 768
LEAST_DRAWS = 48
"""A hypothesis with any chance at all gets so many, to put its evidence right."""
LEAST_PROBABILITY = 1e-4
"""By the survey. A hypothesis that is less likely is not drawn from."""
LEAST_GROWTH = 1 / 8
"""A round adds at least this share of the draws so far, and at most doubles them."""
HOPED_EFFICIENCY = 0.45
"""A round is sized as if the refitted proposal would do at least this well."""
MAX_DRAWS_PER_SAMPLE = 100
OFF_SIGMAS = 0.2
"""A waveform is made again if its chirp mass is further than this from where it was meant to be."""


class Draws(NamedTuple):
    """Sources, with what is known of each."""

    sources: Sources
    loglr: np.ndarray
    stars: np.ndarray
    """How many of its bodies are neutron stars."""
    pixel: np.ndarray
    """Of the sky mesh."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """The full posterior of one event."""

    likelihood: Likelihood
    prior: Prior
    mesh: SkyMesh | None
    """There is none if the prior fixes the sky position."""
    rng: np.random.Generator

    def rounds(self, survey: Survey, wanted: int) -> Iterator[Weighted[Draws] | None]:
        """Yield all the draws so far after each round, until ``wanted`` is clearly out of reach."""
        shares = normalise_weights(np.array([lead.rounds.log_evidence for lead in survey.chosen]))
        leads = list(compress(survey.chosen, shares > LEAST_PROBABILITY))
        samplers: list[Rounds[Draws]] = [Rounds(lead.rounds.proposal) for lead in leads]
        counts = np.maximum(FIRST_DRAWS * shares[shares > LEAST_PROBABILITY], LEAST_DRAWS)
        made = 0
        while made < MAX_DRAWS_PER_SAMPLE * max(wanted, FIRST_DRAWS):
            for lead, rounds, count in zip(leads, samplers, counts.astype(int), strict=True):
                if count >= LEAST_DRAWS / 4:
                    self._add_round(lead, rounds, count)
                    made += count
            found = Weighted.of(samplers)
            yield found
            if found:
                needed = (wanted - found.effective_samples) / max(
                    found.efficiency, HOPED_EFFICIENCY
                )
                # The pooled variance is least if each gets draws in proportion to its weights.
                sizes = [logsumexp(2 * x.log_weights, b=len(x.log_weights)) / 2 for x in samplers]
                total = np.clip(needed, LEAST_GROWTH * made, made)
                counts = total * normalise_weights(np.array(sizes))

    def _add_round(self, lead: Lead, rounds: Rounds[Draws], count: int) -> None:
        # Many draws and few effective ones mean that one has found a region that the survey missed.
        is_better_known = rounds.effective_samples > lead.rounds.effective_samples / 2
        if is_better_known or len(rounds.log_weights) >= FIRST_DRAWS / 2:
            rounds.refit(self.rng)
        ridge = lead.ridge
        if ridge is None or not rounds.batches or count > 4 * ANCHORS:
            ridge = lead.refit_ridge(self.likelihood, rounds.proposal.draw(ANCHORS, self.rng))
        rounds.draw(partial(self._complete, lead.hypothesis, ridge), count, self.rng)

    def _draw_directions(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return pixels, directions, and the log of the prior's density over the proposal's."""
        prior = self.prior
        if self.mesh is None:
            ra, dec = np.full(count, prior.ra[0]), np.full(count, prior.dec[0])
            return np.zeros(count, int), ra, dec, np.zeros(count)
        pixels, ra, dec, log_density = self.mesh.draw(count, self.rng)
        return pixels, ra, dec, -log_density - np.log(prior.solid_angle)

    def _complete(
        self, hypothesis: Hypothesis, ridge: Ridge, points: np.ndarray
    ) -> tuple[Draws, np.ndarray]:
        """Turn loose points into sources, with log weights that lack only the points' density."""
        likelihood = self.likelihood
        prior = self.prior
        data = likelihood.data
        count = len(points)
        pixels, ra, dec, log_weight = self._draw_directions(count)
        projected = data.project(ra, dec)

        loose = hypothesis.loose(points)
        start = ridge.start(loose)
        size = start.waveforms.size
        # The finder's template is in phase with the data, so it tells the wave's polarisation.
        d_h, h_h = projected.combine(projected.against(size).regularised().best_amplitudes)
        inspiral = Inspiral.of(data, h_h, start.waveforms, start.basis)
        sigma = np.sqrt(np.sum(size**2 * h_h, axis=1)) + 1e-30
        room = loose.rays.limits.T - start.level
        steps, _, log_volume = draw_steps(d_h, start.waveforms, inspiral, sigma, room, self.rng)
        binaries, exact, delay = self._take_steps(loose, start, inspiral, steps)
        chirp_mass = binaries.mchirp
        polarised = projected.against(exact.ratio(data.nodes, delay))
        limits = prior.distance_limits(chirp_mass, loose.q, hypothesis.stars)
        integral = OrientationSum(prior.distances, prior.inclination, likelihood.reference_distance)
        uniforms = shifted_uniforms(CANDIDATES, count, self.rng)
        candidates = integral.candidates(polarised, limits, uniforms)
        orientations, loglr, log_evidence = integral.draw(polarised, candidates, self.rng)

        sources = Sources(binaries, orientations, ra, dec, delay)
        log_weight += log_evidence + log_volume + self._log_angle_and_time_prior(sources)
        log_weight += loose.log_density + prior.log_mass_density(chirp_mass, loose.q)
        return Draws(sources, loglr, np.full(count, hypothesis.stars), pixels), log_weight

    def _take_steps(
        self, loose: Loose, start: Start, inspiral: Inspiral, steps: np.ndarray
    ) -> tuple[Binaries, Waveforms, np.ndarray]:
        """Return the binaries that steps lead to, with their exact waveforms and their delays.

        The lag is not quite linear in the level, and a model's time zero wanders with the spins. So
        the chirp mass and the delay take up what the steps missed. That shift turns on the level
        alone, and so leaves the draws' density as it is.
        """
        likelihood = self.likelihood

        def binaries_at(log_mass: np.ndarray) -> Binaries:
            chirp_mass = likelihood.chirp_mass * np.exp(log_mass.clip(-MAX_LOG_MASS, MAX_LOG_MASS))
            return loose.binaries(chirp_mass, start.level + steps[:, LEVEL])

        meant = start.waveforms.lag + np.einsum("nk,nkf->nf", steps[:, :-1], start.basis[:, :-1])
        log_mass = start.log_mass + steps[:, LOG_MASS]
        exact = likelihood.waveforms(binaries_at(log_mass))
        mass_error = inspiral.likest(exact.lag - meant, [LOG_MASS, -1])[:, 0]
        is_off = abs(mass_error) * np.sqrt(inspiral.curvature[:, LOG_MASS, LOG_MASS]) > OFF_SIGMAS
        binaries = binaries_at(log_mass - mass_error * is_off)
        if is_off.any():
            put(exact, np.flatnonzero(is_off), likelihood.waveforms(take(binaries, is_off)))
        return binaries, exact, steps[:, -1] - inspiral.likest(exact.lag - meant, [-1])[:, 0]

    def _log_angle_and_time_prior(self, sources: Sources) -> np.ndarray:
        """Return what the sum over orientations, which takes whole turns, leaves of the prior."""
        prior = self.prior
        data = self.likelihood.data
        tc = data.merger_times[0] + sources.delay
        if self.likelihood.detectors:
            tc -= data.geocentre_to_loudest(sources.ra, sources.dec)
        angles = sources.orientations
        named = {"polarization": angles.polarization, "coa_phase": angles.coa_phase, "tc": tc}
        is_held = prior.holds(named | {"ra": sources.ra, "dec": sources.dec})
        share = np.ptp(prior.polarization) * np.ptp(prior.coa_phase) / (2 * np.pi) ** 2
        return np.where(is_held, -np.log(share * np.ptp(prior.tc)), -np.inf)
