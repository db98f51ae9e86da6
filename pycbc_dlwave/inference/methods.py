"""The three ways from an event's data to its parameters."""

from collections.abc import Callable
from functools import cache
from itertools import islice

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.common.backend import Tensor, compiled
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.features import Summary, summarise
from pycbc_dlwave.inference.importance import BATCH, Weighted, rounds, sample
from pycbc_dlwave.inference.likelihood import Draws, Likelihood
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.targets import from_targets
from pycbc_dlwave.networks.estimators import N_AXES, N_TARGETS
from pycbc_dlwave.networks.model import Model

MAX_SNR_DEFICIT = 30.0
"""The finder's free coordinates gain less than this in squared SNR over the true source."""
SNR_DEFICIT_SHARE = 1e-3
TRIED_SOURCES = 32
TRIED_ROUNDS = 4
"""Of refining the flow, if none of those few fits."""


@cache
def _graph(method: Callable[..., Tensor]) -> Callable[..., np.ndarray]:
    return compiled(lambda *arguments: method(*arguments))


def prior_of(model: Model) -> Prior:
    """Return the prior that a model was trained on."""
    return Prior.from_card(model.card["training_range"])


def _summary(data: SummaryData) -> Summary:
    terms, power, _ = data.on_nodes()
    return summarise(terms[None], power[None], data.coefficients[None])


def _completer(
    model: Model, likelihood: Likelihood, rng: np.random.Generator
) -> Callable[[np.ndarray], Draws]:
    """Return the map from up to `BATCH` latent points to weighted sources."""
    summary, from_noise = _summary(likelihood.data), _graph(model.networks["flow"].from_noise)

    def complete(noise: np.ndarray) -> Draws:
        mapped = from_noise(summary.features, np.resize(noise, (BATCH, N_AXES)).astype("f4"))
        points, log_jacobian = (x[: len(noise)].astype(float) for x in mapped)
        shape, log_density = likelihood.prior.from_cube(ndtr(points), summary.chirp_mass.item())
        log_density += log_jacobian - np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2
        draws = likelihood.draw(shape, rng)
        return draws._replace(log_weight=draws.log_weight + log_density)

    return complete


def _explain(draws: Draws, snr: float) -> bool:
    """Say whether any of these sources is in the prior and fits as the finder's chirp does."""
    best = draws.snr[np.isfinite(draws.log_weight)].max(initial=0)
    return bool(best**2 >= (1 - SNR_DEFICIT_SHARE) * snr**2 - MAX_SNR_DEFICIT)


def by_flow(
    model: Model, likelihood: Likelihood, snr: float, wanted: int, rng: np.random.Generator
) -> Weighted | None:
    """Draw from the flow, and weight by the true likelihood; None if that cannot be trusted."""
    found = sample(_completer(model, likelihood, rng), N_AXES, wanted, rng)
    return found if found and _explain(found.draws, snr) else None


def prior_fits(model: Model, likelihood: Likelihood, snr: float, rng: np.random.Generator) -> bool:
    """Say whether the prior holds a source like the signal. The networks cannot tell."""
    complete = _completer(model, likelihood, rng)
    if _explain(complete(rng.standard_normal((TRIED_SOURCES, N_AXES))), snr):
        return True
    tries = islice(rounds(complete, N_AXES, BATCH, rng), TRIED_ROUNDS)
    return any(_explain(found.draws, snr) for found in tries)


def _parameters(
    model: Model, data: SummaryData, summary: Summary, targets: np.ndarray
) -> np.ndarray:
    shape, chirp_mass, time, scale = from_targets(prior_of(model), summary, targets)
    distance = effective_distance(chirp_mass, scale * data.on_nodes()[2])
    return np.column_stack([chirp_mass, *shape, time, distance])


def by_point(model: Model, data: SummaryData) -> np.ndarray:
    """Return one row of `Draws.parameters`: the least-squares network's answer."""
    summary = _summary(data)
    return _parameters(model, data, summary, _graph(model.networks["point"])(summary.features))


def by_weights(model: Model, data: SummaryData, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return rows of `Draws.parameters`, each from its own draw of the Bayesian weights."""
    summary, network = _summary(data), model.networks["bayesian"]
    features = np.repeat(summary.features, BATCH, axis=0)
    noises = rng.standard_normal(
        (-(-count // BATCH), BATCH, network.inputs[1].shape[1]), np.float32
    )
    outputs = np.concatenate([_graph(network)([features, noise]) for noise in noises])[:count]
    mean, log_spread = outputs[:, :N_TARGETS], outputs[:, N_TARGETS:]
    return _parameters(model, data, summary, rng.normal(mean, np.exp(log_spread)))
