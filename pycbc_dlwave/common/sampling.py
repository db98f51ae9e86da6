"""The parts of importance sampling: a Gaussian mixture to draw from, weights and resampling."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Mixture:
    """A mixture of Gaussians. A component's points are ``mean + root @ unit Gaussian noise``."""

    shares: np.ndarray
    """They sum to 1: (components,)."""
    means: np.ndarray
    """(components, dimensions)."""
    roots: np.ndarray
    """Any square root of each covariance, so that the covariance is ``root @ root.T``."""

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw independent points."""
        component = rng.choice(len(self.shares), count, p=self.shares)
        noise = rng.standard_normal((count, self.means.shape[1], 1))
        return self.means[component] + (self.roots[component] @ noise)[..., 0]

    def draw_stratified(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw exactly its share of the points from each component in turn."""
        points = []
        for share, mean, root in zip(self.shares, self.means, self.roots, strict=True):
            noise = rng.standard_normal((round(share * count), len(mean)))
            points.append(mean + noise @ root.T)
        return np.concatenate(points)

    def log_components(self, points: np.ndarray) -> np.ndarray:
        """Return the log of each component's share times its density: (components, points)."""
        noise = (points - self.means[:, None]) @ np.linalg.inv(self.roots).swapaxes(1, 2)
        log_volumes = np.linalg.slogdet(np.sqrt(2 * np.pi) * self.roots)[1]
        log_peaks = np.log(self.shares) - log_volumes
        return log_peaks[:, None] - np.einsum("cni,cni->cn", noise, noise) / 2

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Return the log of the mixture's density."""
        return np.logaddexp.reduce(self.log_components(points))


def normalise_weights(log_weights: np.ndarray) -> np.ndarray:
    """Return weights that sum to 1, from their logs."""
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: np.ndarray) -> float:
    """Return Kish's effective sample size, for weights that sum to 1."""
    return float(1 / (weights @ weights))


def resample(weights: np.ndarray, count: int, offset: float) -> np.ndarray:
    """Return the indices of equally weighted samples, by systematic resampling.

    The samples lie evenly along the cumulative weight, each ``offset`` (0 to 1) into its step.
    """
    cumulative = np.cumsum(weights)
    return np.searchsorted(cumulative, (np.arange(count) + offset) / count * cumulative[-1])
