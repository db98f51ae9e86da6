"""Correct a flow by importance sampling, and refine it in its own latent space where it is poor."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycbc_dlwave.common.sampling import Mixture, effective_size, normalise_weights
from pycbc_dlwave.inference.proposal import Draws

BATCH = 1024
"""Draws come in multiples of this, so that the flow is compiled for one shape."""
FIRST_BATCHES = 2
LEAST_GROWTH = 1 / 8
"""A round adds at least this share of the draws so far, and at most doubles them."""
MAX_DRAWS_PER_SAMPLE = 100
MAX_SHARE = 0.01
"""No draw may carry more of the weight than this, or the effective size is itself unsure."""
GOOD_EFFICIENCY = 0.45
"""A proposal that does this well is not refined."""
WIDE_SHARE = 0.1
WIDE_SCALE = 1.7
"""Every proposal has a wide part, which bounds the weights in its tails."""

COMPONENTS = 4
FIT_STEPS = 12
FIT_SAMPLES = 60
"""Least effective samples that a component is fitted to; weights are flattened to leave them."""
FLATTENING = 0.8
"""The weights are raised to this power, again and again, until they do."""
NEGLIGIBLE_WEIGHT = 0.01
"""Of the mean weight. Lighter draws are left out of the fit, for speed."""
LEAST_SPREAD = 1e-3
"""A proposal is never narrower than this, in the flow's standard deviations."""
SHRINKAGE_SAMPLES = 2
"""Each component's covariance is shrunk towards the overall one, as if by so many samples of it
for each dimension."""
_LEAST_COMPONENT_SHARE = 1e-12

Complete = Callable[[np.ndarray], Draws]
"""Turns latent points into sources, with weights that lack only the points' own density."""


@dataclass(frozen=True)
class Weighted:
    """Every draw that was made, with weights that sum to 1."""

    draws: Draws
    weights: np.ndarray
    log_evidence: float

    @classmethod
    def of(cls, draws: Draws, log_weights: np.ndarray) -> "Weighted":
        """Weigh draws. ``log_weights`` are over the number of draws per unit volume."""
        return cls(draws, normalise_weights(log_weights), float(logsumexp(log_weights)))

    @property
    def effective_samples(self) -> float:
        """Kish's effective sample size."""
        return effective_size(self.weights)

    @property
    def efficiency(self) -> float:
        """Effective samples over draws."""
        return self.effective_samples / len(self.weights)

    @property
    def log_evidence_error(self) -> float:
        """The standard error of the mean weight, over that mean."""
        return math.sqrt((1 - self.efficiency) / self.effective_samples)

    def suffices(self, wanted: int) -> bool:
        """Say whether the draws are worth that many independent samples."""
        return self.effective_samples >= wanted and self.weights.max() <= MAX_SHARE


class _Round(NamedTuple):
    """A proposal, and the number of points that were drawn from it."""

    proposal: Mixture
    size: int

    def log_intensity(self, points: np.ndarray) -> np.ndarray:
        """Return the log of the number of its draws per unit volume."""
        return self.proposal.log_density(points) + np.log(self.size)


def draw_unrefined(
    complete: Complete, dimensions: int, size: int, batches: int, rng: np.random.Generator
) -> Iterator[Weighted]:
    """Yield all the draws so far after each of a few small batches from the flow as it is."""
    proposal = _flow_proposal(dimensions)
    made: list[Draws] = []
    for _ in range(batches):
        points = proposal.draw(size, rng)
        made.append(complete(points).reweighted(-proposal.log_density(points)))
        draws = Draws.concatenate(made)
        if np.isfinite(draws.log_weight.max()):
            yield Weighted.of(draws, draws.log_weight - np.log(size * len(made)))


def draw_rounds(
    complete: Complete, dimensions: int, wanted: int, rng: np.random.Generator
) -> Iterator[Weighted]:
    """Yield all the draws so far after each round, and refine the proposal for the next.

    Each draw is weighted against the sum of all the rounds' intensities, so none is wasted. The
    rounds end at `MAX_DRAWS_PER_SAMPLE`, or if next to no draw has any weight.
    """
    current = _Round(_flow_proposal(dimensions), FIRST_BATCHES * BATCH)
    rounds: list[_Round] = []
    batches: list[Draws] = []
    points = np.empty((0, dimensions))
    log_intensity = np.empty(0)

    while len(points) < MAX_DRAWS_PER_SAMPLE * max(wanted, BATCH):
        new = current.proposal.draw(current.size, rng)
        batches += [complete(batch) for batch in np.split(new, current.size // BATCH)]
        rounds.append(current)
        at_old = np.logaddexp(log_intensity, current.log_intensity(points))
        at_new = np.logaddexp.reduce([each.log_intensity(new) for each in rounds])
        log_intensity = np.concatenate([at_old, at_new])
        points = np.concatenate([points, new])

        draws = Draws.concatenate(batches)
        log_weights = draws.log_weight - log_intensity
        if np.isfinite(log_weights).sum() <= FIT_SAMPLES or not log_weights.max() < np.inf:
            return
        found = Weighted.of(draws, log_weights)
        yield found

        proposal = current.proposal
        if found.efficiency < GOOD_EFFICIENCY:
            proposal = _widen(_fit_proposal(points, log_weights, rng))
        needed = (wanted - found.effective_samples) / max(found.efficiency, GOOD_EFFICIENCY)
        size = np.clip(needed, LEAST_GROWTH * len(points), len(points))
        current = _Round(proposal, BATCH * math.ceil(size / BATCH))


def _flow_proposal(dimensions: int) -> Mixture:
    """Return the flow's own distribution, which in its latent space is a unit Gaussian, widened."""
    return _widen(Mixture(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None]))


def _widen(mixture: Mixture) -> Mixture:
    """Return the mixture with a wide copy of each component."""
    return Mixture(
        shares=np.concatenate([mixture.shares * (1 - WIDE_SHARE), mixture.shares * WIDE_SHARE]),
        means=np.concatenate([mixture.means, mixture.means]),
        roots=np.concatenate([mixture.roots, mixture.roots * WIDE_SCALE]),
    )


def _fit_proposal(points: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    weights = normalise_weights(log_weights)
    while effective_size(weights) <= FIT_SAMPLES:
        log_weights = FLATTENING * log_weights
        weights = normalise_weights(log_weights)
    kept = weights > NEGLIGIBLE_WEIGHT / len(weights)
    return _fit_mixture(points[kept], weights[kept] / weights[kept].sum(), rng)


def _fit_mixture(points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """Fit weighted points by expectation and maximisation."""
    dimensions = points.shape[1]
    effective = effective_size(weights)
    overall = np.cov(points.T, aweights=weights) + LEAST_SPREAD**2 * np.eye(dimensions)
    shrinkage = SHRINKAGE_SAMPLES * dimensions / effective
    count = int(np.clip(effective // FIT_SAMPLES, 1, COMPONENTS))
    mixture = Mixture(
        shares=np.full(count, 1 / count),
        means=points[rng.choice(len(points), count, replace=False, p=weights)],
        roots=np.tile(np.linalg.cholesky(overall), (count, 1, 1)),
    )
    for _ in range(FIT_STEPS):
        log_components = mixture.log_components(points)
        owned = np.exp(log_components - log_components.max(axis=0))
        owned *= weights / owned.sum(axis=0)
        shares = owned.sum(axis=1) + _LEAST_COMPONENT_SHARE
        means = owned @ points / shares[:, None]
        offsets = points - means[:, None]
        scatter = (offsets * owned[..., None]).swapaxes(1, 2) @ offsets
        covariances = (scatter + shrinkage * overall) / (shares + shrinkage)[:, None, None]
        mixture = Mixture(shares / shares.sum(), means, np.linalg.cholesky(covariances))
    return mixture
