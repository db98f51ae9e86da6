"""The three ways from an event's data to its parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, islice

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.common.backend import Tensor, compiled
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.features import Reference, fit_reference
from pycbc_dlwave.inference.importance import BATCH, Weighted, draw_rounds, draw_unrefined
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
TRIED_ROUNDS = 4
"""If so many refinements of the flow find no source that fits, the prior is taken to hold none."""
SURVEY_BATCH = 48
SURVEY_BATCHES = 16
"""A survey draws up to so many small batches before it turns to refining the flow."""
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
        """Turn latent points into sources, weighted but for the points' density.

        The flow maps the noise to points, a Gaussian's cumulative distribution maps those to the
        cube, and the cube maps to shapes. Each of the three has its Jacobian.
        """
        flow = _graph(self.model.networks["flow"].from_noise)
        points, flow_log_jacobian = flow(self._reference.features, noise.astype(np.float32))
        points = points.astype(float)
        gaussian_log_jacobian = -np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2
        cube = Cube(self.prior, self._reference.chirp_mass.item())
        shape, cube_log_jacobian = cube.shapes(ndtr(points))
        log_jacobian = flow_log_jacobian + gaussian_log_jacobian + cube_log_jacobian

        draws = self.proposal.complete(shape, rng)
        log_prior = self.prior.log_mass_density(draws.sources.mchirp, shape.q)
        return draws.reweighted(log_prior + log_jacobian)

    def holds_a_fit(self, found: Weighted) -> bool:
        """Say whether any draw is in the prior, and fits as the finder's template does."""
        draws = found.draws
        best = draws.snr[np.isfinite(draws.log_weight)].max(initial=0)
        return bool(best**2 >= (1 - SNR_DEFICIT_SHARE) * self.snr**2 - MAX_SNR_DEFICIT)

    def survey(self, rng: np.random.Generator) -> Weighted | None:
        """Return a rough posterior from as few draws as will do; None if none has any weight.

        The quick networks answer whatever they are shown, so this checks the prior for them.
        """
        complete = partial(self._complete, rng=rng)
        unrefined = draw_unrefined(complete, N_AXES, SURVEY_BATCH, SURVEY_BATCHES, rng)
        refined = islice(draw_rounds(complete, N_AXES, BATCH, rng), TRIED_ROUNDS)
        found = None
        for found in chain(unrefined, refined):
            if found.effective_samples >= SURVEY_SAMPLES and self.holds_a_fit(found):
                break
        return found

    def sample_flow(self, wanted: int, rng: np.random.Generator) -> Weighted | None:
        """Draw from the flow, and weight by the true likelihood; None if no draw has any weight.

        It draws until there are ``wanted`` effective samples, or until that is clearly hopeless.
        """
        rounds = draw_rounds(partial(self._complete, rng=rng), N_AXES, wanted, rng)
        found = None
        for count, found in enumerate(rounds, start=1):
            if not self.holds_a_fit(found):
                if count >= TRIED_ROUNDS:
                    break
            elif found.suffices(wanted):
                break
        return found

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
