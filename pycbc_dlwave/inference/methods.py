"""The three ways from an event's data to its parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import islice

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.common.backend import Tensor, compiled
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.features import Reference, fit_reference
from pycbc_dlwave.inference.importance import BATCH, Weighted, draw_rounds, sample, sample_once
from pycbc_dlwave.inference.parameters import Sources
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.proposal import Draws, Proposal
from pycbc_dlwave.inference.targets import from_targets
from pycbc_dlwave.networks.estimators import N_AXES, N_TARGETS
from pycbc_dlwave.networks.model import Model

MAX_SNR_DEFICIT = 30.0
"""The finder's free coefficients gain less than this in squared SNR over the true source."""
SNR_DEFICIT_SHARE = 1e-3
"""Of the squared SNR, which is allowed besides for the errors of relative binning."""
TRIED_SOURCES = 32
TRIED_ROUNDS = 4
"""Of refining the flow, if none of those few fits."""
SURVEY_DRAWS = 160
SURVEY_SAMPLES = 20
"""So many effective samples show where a posterior lies, and give its log evidence to 0.2."""


@lru_cache(maxsize=12)
def _graph(network: Callable[..., Tensor]) -> Callable[..., np.ndarray]:
    """Return a network compiled. The cache holds the three of each model that is kept loaded."""
    return compiled(lambda *arguments: network(*arguments))


@dataclass(frozen=True, eq=False)
class Estimator:
    """A model of the ``posterior`` preset, applied to one event."""

    model: Model
    summary: SummaryData
    proposal: Proposal
    snr: float
    """That of the finder's template."""

    @cached_property
    def prior(self) -> Prior:
        """The prior that the model was trained on."""
        return Prior.from_card(self.model.card["training_range"])

    @cached_property
    def _reference(self) -> Reference:
        d_h, h_h, _ = self.summary.on_nodes()
        coefficients = self.summary.coefficients
        return fit_reference(self.summary.family, d_h[None], h_h[None], coefficients[None])

    def _complete(self, noise: np.ndarray, rng: np.random.Generator) -> Draws:
        """Turn up to `BATCH` latent points into sources, weighted but for the points' density.

        The flow maps the noise to points, a Gaussian's cumulative distribution maps those to the
        cube, and the cube maps to shapes. Each of the three has its Jacobian.
        """
        flow = _graph(self.model.networks["flow"].from_noise)
        batch = np.resize(noise, (BATCH, N_AXES)).astype(np.float32)
        points, flow_log_jacobian = flow(self._reference.features, batch)
        points = points[: len(noise)].astype(float)
        gaussian_log_jacobian = -np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2
        cube = Cube(self.prior, self._reference.chirp_mass.item())
        shape, cube_log_jacobian = cube.shapes(ndtr(points))
        log_jacobian = flow_log_jacobian[: len(noise)] + gaussian_log_jacobian + cube_log_jacobian

        draws = self.proposal.complete(shape, rng)
        log_prior = self.prior.log_mass_density(draws.sources.mchirp, shape.q)
        return draws.reweighted(log_prior + log_jacobian)

    def _holds_a_fit(self, draws: Draws) -> bool:
        """Say whether any of these is in the prior, and fits as the finder's template does."""
        best = draws.snr[np.isfinite(draws.log_weight)].max(initial=0)
        return bool(best**2 >= (1 - SNR_DEFICIT_SHARE) * self.snr**2 - MAX_SNR_DEFICIT)

    def prior_fits(self, rng: np.random.Generator) -> bool:
        """Say whether the prior holds a source like the signal. The networks cannot tell."""
        complete = partial(self._complete, rng=rng)
        if self._holds_a_fit(complete(rng.standard_normal((TRIED_SOURCES, N_AXES)))):
            return True
        tries = islice(draw_rounds(complete, N_AXES, BATCH, rng), TRIED_ROUNDS)
        return any(self._holds_a_fit(found.draws) for found in tries)

    def survey(self, rng: np.random.Generator) -> Weighted | None:
        """Return a rough posterior from as few draws as will do; None if none has any weight."""
        complete = partial(self._complete, rng=rng)
        found = sample_once(complete, N_AXES, SURVEY_DRAWS, rng)
        refinements = draw_rounds(complete, N_AXES, SURVEY_SAMPLES, rng)
        for _ in range(TRIED_ROUNDS):
            if found and found.effective_samples >= SURVEY_SAMPLES:
                break
            found = next(refinements, found)
        return found

    def sample_flow(self, wanted: int, rng: np.random.Generator) -> Weighted | None:
        """Draw from the flow, and weight by the true likelihood; None if that cannot be trusted."""
        found = sample(partial(self._complete, rng=rng), N_AXES, wanted, rng)
        return found if found and self._holds_a_fit(found.draws) else None

    def sample_bayesian(self, count: int, rng: np.random.Generator) -> Sources:
        """Return sources, each from its own draw of the Bayesian network's weights."""
        network = self.model.networks["bayesian"]
        features = np.repeat(self._reference.features, BATCH, axis=0)
        noise_shape = math.ceil(count / BATCH), BATCH, network.inputs[1].shape[1]
        noises = rng.standard_normal(noise_shape, np.float32)
        outputs = np.concatenate([_graph(network)([features, noise]) for noise in noises])
        mean, log_spread = np.split(outputs[:count], [N_TARGETS], axis=1)
        return self._sources(rng.normal(mean, np.exp(log_spread)))

    def predict_point(self) -> Sources:
        """Return one source: the least-squares network's answer."""
        return self._sources(_graph(self.model.networks["point"])(self._reference.features))

    def _sources(self, targets: np.ndarray) -> Sources:
        return from_targets(self.prior, self._reference, targets, self.proposal.likelihood.unit)
