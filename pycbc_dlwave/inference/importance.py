"""Importance sampling in rounds, from a Gaussian mixture that is refitted to its own draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np
from scipy.special import logsumexp

from pycbc_dlwave.common.sampling import Mixture, effective_size, normalise_weights
from pycbc_dlwave.inference.parameters import Batch, join

BATCH = 512
"""Draws are completed at most so many at a time, which keeps them in the processor's cache."""
MAX_SHARE = 0.01
"""No draw may carry more of the weight than this, or the effective size is itself unsure."""
TRUNCATING_STEPS = 3
"""A lucky draw raises the mean too, so the bound is found again with that draw held to it."""
WIDE_SHARE = 0.12
WIDE_SCALE = 1.8
"""Every proposal has a wide part, which bounds the weights in its tails."""
PRIOR_SHARE = 0.03

COMPONENTS = 8
FIT_STEPS = 12
FIT_SAMPLES = 40
"""Least effective samples that a component is fitted to; weights are flattened to leave them."""
MOST_FITTED = 2000
"""Only so many of the heaviest draws are fitted, for speed."""
FLATTENING = 0.8
"""The weights are raised to this power, again and again, until they do."""
LEAST_SPREAD = 1e-4
"""A proposal is never narrower than this, in the prior's standard deviations."""
SHRINKAGE_SAMPLES = 1.5
"""Each component's covariance is shrunk towards the overall one, as if by so many samples of it
for each dimension."""
_LEAST_COMPONENT_SHARE = 1e-12


@dataclass(frozen=True)
class Weighted(Generic[Batch]):
    """Every draw that was made, with weights that sum to 1."""

    draws: Batch
    weights: np.ndarray
    log_evidence: float

    @classmethod
    def of(cls, samplers: "list[Rounds[Batch]]") -> "Weighted[Batch] | None":
        """Pool the draws of hypotheses that exclude one another; None if none has any weight."""
        used = [each for each in samplers if each.batches]
        if not any(np.isfinite(each.log_evidence) for each in used):
            return None
        log_weights = _truncate(np.concatenate([each.log_weights for each in used]))
        draws = join([batch for each in used for batch in each.batches])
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


def _truncate(log_weights: np.ndarray) -> np.ndarray:
    """Hold each weight to the mean times the root of their number (Ionides, 2008).

    That changes only a rare, lucky draw, whose weight overstates its region many times over. The
    bound grows with the draws, so the estimate is still consistent.
    """
    for _ in range(TRUNCATING_STEPS):
        log_weights = np.minimum(log_weights, logsumexp(log_weights) - np.log(len(log_weights)) / 2)
    return log_weights


class _Round(NamedTuple):
    """A proposal, and the number of points that were drawn from it."""

    proposal: Mixture
    size: int

    def log_intensity(self, points: np.ndarray) -> np.ndarray:
        """Return the log of the number of its draws per unit volume."""
        return self.proposal.log_density(points) + np.log(self.size)


class Rounds(Generic[Batch]):
    """One hypothesis's draws so far.

    Each draw is weighted against the sum of all the rounds' intensities, so none is wasted.
    """

    def __init__(self, proposal: Mixture) -> None:
        self.proposal = proposal
        self.batches: list[Batch] = []
        self._rounds: list[_Round] = []
        self._points = np.empty((0, proposal.means.shape[1]))
        self._log_intensity = np.empty(0)
        self._log_targets = np.empty(0)

    @classmethod
    def from_prior(cls, dimensions: int) -> "Rounds[Any]":
        """Start from a unit Gaussian."""
        return cls(Mixture(np.ones(1), np.zeros((1, dimensions)), np.eye(dimensions)[None]))

    def __len__(self) -> int:
        return len(self._rounds)

    def draw(
        self,
        complete: Callable[[np.ndarray], tuple[Batch, np.ndarray]],
        count: int,
        rng: np.random.Generator,
    ) -> None:
        """Add a round. ``complete`` gives points' draws, and log weights less their density."""
        this = _Round(self.proposal, count)
        new = self.proposal.draw(count, rng)
        for points in np.array_split(new, math.ceil(count / BATCH)):
            batch, log_targets = complete(points)
            self.batches.append(batch)
            self._log_targets = np.append(self._log_targets, log_targets)
        self._rounds.append(this)
        at_old = np.logaddexp(self._log_intensity, this.log_intensity(self._points))
        at_new = logsumexp([each.log_intensity(new) for each in self._rounds], axis=0)
        self._log_intensity = np.concatenate([at_old, at_new])
        self._points = np.concatenate([self._points, new])

    @property
    def log_weights(self) -> np.ndarray:
        """Their sum is the evidence."""
        return self._log_targets - self._log_intensity

    @property
    def log_evidence(self) -> float:
        """Minus infinity until some draw has a weight."""
        return float(np.logaddexp.reduce(self.log_weights))

    @property
    def effective_samples(self) -> float:
        """Kish's effective sample size."""
        is_empty = not np.isfinite(self.log_evidence)
        return 0.0 if is_empty else effective_size(normalise_weights(self.log_weights))

    @property
    def spread(self) -> float:
        """How far the log weights of the draws that would be fitted fall below the highest."""
        heaviest = np.sort(self.log_weights)[-FIT_SAMPLES:]
        return float(heaviest[-1] - heaviest[0]) if np.isfinite(heaviest[0]) else math.inf

    def refit(self, rng: np.random.Generator, least_samples: int = FIT_SAMPLES) -> None:
        """Fit the proposal to the draws, if enough of them have any weight."""
        log_weights = self.log_weights
        usable = np.isfinite(log_weights).sum()
        wanted = min(least_samples, usable / 2)
        if wanted <= self._points.shape[1]:
            return
        kept = np.argsort(-log_weights)[: min(usable, MOST_FITTED * 2)]
        log_weights = log_weights[kept]
        while effective_size(normalise_weights(log_weights)) <= wanted:
            log_weights = FLATTENING * log_weights
        # Light draws are thinned, and those that are left stand for the rest.
        weights = normalise_weights(log_weights)
        chances = np.minimum(weights * MOST_FITTED, 1)
        is_left = rng.random(len(kept)) < chances
        weights = weights[is_left] / chances[is_left]
        points = self._points[kept[is_left]]
        self.proposal = _widen(_fit_mixture(points, weights / weights.sum(), rng))


def _widen(mixture: Mixture) -> Mixture:
    """Return the mixture with a wide copy of each component, and with a little of the prior."""
    dimensions = mixture.means.shape[1]
    narrow = mixture.shares * (1 - WIDE_SHARE - PRIOR_SHARE)
    return Mixture(
        shares=np.concatenate([narrow, mixture.shares * WIDE_SHARE, [PRIOR_SHARE]]),
        means=np.vstack([mixture.means, mixture.means, np.zeros(dimensions)]),
        roots=np.concatenate([mixture.roots, mixture.roots * WIDE_SCALE, [np.eye(dimensions)]]),
    )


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
