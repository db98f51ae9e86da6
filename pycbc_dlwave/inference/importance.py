"""Correct a flow by importance sampling, and refine it in its own latent space where it is poor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pycbc_dlwave.inference.likelihood import Draws

BATCH = 1024
"""Draws come in multiples of this, so that the flow is compiled for one shape."""
FIRST_BATCHES = 2
GOOD_EFFICIENCY = 0.45
"""A proposal that does this well is not refined."""
WIDE_SHARE, WIDE_SCALE = 0.1, 1.7
"""Every proposal has a wide part, which bounds the weights in its tails."""
COMPONENTS = 4
FIT_STEPS = 12
LEAST_SPREAD = 1e-3
FIT_SAMPLES = 60
"""Least effective samples that a proposal is fitted to; weights are flattened to leave them."""
MAX_SHARE = 0.01
"""No draw may carry more of the weight than this, or the effective size is itself unsure."""
MAX_DRAWS_PER_SAMPLE = 100


@dataclass(frozen=True)
class Mixture:
    """A mixture of Gaussians."""

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def unit(cls, size: int) -> "Mixture":
        """Return the flow's own distribution."""
        return cls(np.ones(1), np.zeros((1, size)), np.eye(size)[None])

    def widened(self) -> "Mixture":
        """Return the mixture with a wide copy of each part."""
        return Mixture(
            np.concatenate([self.shares * (1 - WIDE_SHARE), self.shares * WIDE_SHARE]),
            np.tile(self.means, (2, 1)),
            np.concatenate([self.covariances, self.covariances * WIDE_SCALE**2]),
        )

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw points."""
        part = rng.choice(len(self.shares), count, p=self.shares)
        noise = rng.standard_normal((count, self.means.shape[1], 1))
        return self.means[part] + (np.linalg.cholesky(self.covariances)[part] @ noise)[..., 0]

    def log_parts(self, points: np.ndarray) -> np.ndarray:
        """Return the log of each part's share times its density: (parts, points)."""
        roots = np.linalg.cholesky(self.covariances)
        white = (points - self.means[:, None]) @ np.linalg.inv(roots).swapaxes(1, 2)
        peaks = np.log(self.shares) - np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2
        return peaks[:, None] - np.einsum("pni,pni->pn", white, white) / 2

    @classmethod
    def fitted(cls, points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> "Mixture":
        """Fit weighted points by expectation and maximisation, held in by their overall scatter."""
        effective, scatter = 1 / (weights @ weights), np.cov(points.T, aweights=weights)
        scatter += LEAST_SPREAD**2 * np.eye(len(scatter))
        count = int(np.clip(effective // FIT_SAMPLES, 1, COMPONENTS))
        starts = points[rng.choice(len(points), count, replace=False, p=weights)]
        mixture = cls(np.full(count, 1 / count), starts, np.tile(scatter, (count, 1, 1)))
        hold = 2 * len(scatter) / effective
        for _ in range(FIT_STEPS):
            logs = mixture.log_parts(points)
            owned = np.exp(logs - logs.max(axis=0))
            owned *= weights / owned.sum(axis=0)
            shares = owned.sum(axis=1) + 1e-12
            means = owned @ points / shares[:, None]
            offsets = points - means[:, None]
            sums = (offsets * owned[..., None]).swapaxes(1, 2) @ offsets + hold * scatter
            mixture = cls(shares / shares.sum(), means, sums / (shares + hold)[:, None, None])
        return mixture


@dataclass(frozen=True)
class Weighted:
    """Every draw that was made, with weights that sum to 1."""

    draws: Draws
    weights: np.ndarray
    log_evidence: float

    @property
    def effective_samples(self) -> float:
        """Kish's effective sample size."""
        return float(1 / (self.weights @ self.weights))

    def suffices(self, wanted: int) -> bool:
        """Say whether the draws are worth that many independent samples."""
        return self.effective_samples >= wanted and self.weights.max() <= MAX_SHARE

    def resampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the indices of equally weighted samples, in a random order."""
        marks = (np.arange(count) + rng.random()) / count
        return rng.permutation(np.searchsorted(np.cumsum(self.weights), marks))


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _flattened(log_weights: np.ndarray) -> np.ndarray:
    """Return weights at the highest power, up to 1, that leaves enough effective samples."""
    while (weights := _normalised(log_weights)) @ weights >= 1 / FIT_SAMPLES:
        log_weights = 0.8 * log_weights
    return weights


def sample(
    complete: Callable[[np.ndarray], Draws], size: int, wanted: int, rng: np.random.Generator
) -> Weighted | None:
    """Draw until there are ``wanted`` effective samples; None if that takes too many."""
    return next(
        (each for each in rounds(complete, size, wanted, rng) if each.suffices(wanted)), None
    )


def rounds(
    complete: Callable[[np.ndarray], Draws], size: int, wanted: int, rng: np.random.Generator
) -> Iterator[Weighted]:
    """Yield all the draws so far after each round, and refine the proposal for the next.

    ``complete`` turns latent points into sources, with weights that lack only the points' density.
    Each draw is weighted against the mixture of all the proposals, so none is wasted.
    """
    proposals: list[tuple[Mixture, int]] = []
    proposal, count = Mixture.unit(size).widened(), FIRST_BATCHES * BATCH
    points, made, log_pool = np.empty((0, size)), [], np.empty(0)

    def log_counts(proposal: Mixture, count: int, points: np.ndarray) -> np.ndarray:
        return np.logaddexp.reduce(proposal.log_parts(points)) + np.log(count)

    while len(points) < MAX_DRAWS_PER_SAMPLE * max(wanted, BATCH):
        new = proposal.draw(count, rng)
        made += [complete(batch) for batch in np.split(new, count // BATCH)]
        proposals.append((proposal, count))
        logs = [log_counts(*earlier, new) for earlier in proposals]
        log_pool = np.logaddexp(log_pool, log_counts(proposal, count, points))
        log_pool = np.concatenate([log_pool, np.logaddexp.reduce(logs)])
        points, draws = (
            np.concatenate([points, new]),
            Draws(*map(np.concatenate, zip(*made, strict=True))),
        )
        log_weights = draws.log_weight - log_pool
        if np.isfinite(log_weights).sum() <= FIT_SAMPLES or not log_weights.max() < np.inf:
            return
        yield (found := Weighted(draws, _normalised(log_weights), float(logsumexp(log_weights))))
        efficiency = found.effective_samples / len(points)
        if efficiency < GOOD_EFFICIENCY:
            weights = _flattened(log_weights)
            kept = weights > 0.01 / len(weights)
            proposal = Mixture.fitted(
                points[kept], weights[kept] / weights[kept].sum(), rng
            ).widened()
        needed = (wanted - found.effective_samples) / max(efficiency, GOOD_EFFICIENCY)
        count = BATCH * int(np.ceil(np.clip(needed, len(points) / 8, len(points)) / BATCH))
