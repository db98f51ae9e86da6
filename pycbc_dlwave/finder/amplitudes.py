"""The prior on a signal's complex amplitude in each detector, and what the data make of it.

Shapes: ``n`` templates and ``D`` detectors. With z = (d|h) and H = (h|h) in each, and a Gaussian
prior of covariance 2C, the amplitudes have the posterior mean W z, where W = C (1 + H C)^-1. The log
of their evidence is z* W z / 2 - log det(1 + H C).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.significance import PRIOR_SNR

UNTIED_SHARE = 1e-4
"""Of an amplitude's variance. The arms of one site lie some microseconds apart."""


@dataclass(frozen=True, eq=False)
class Geometry:
    """What the detectors' places and orientations say of a signal: each (D, D)."""

    travel_times: np.ndarray
    """Light's seconds between each two. It is zero for those at one site."""
    covariance: np.ndarray
    """Of their antenna patterns, over the sky. It is zero for those at different sites, whose
    phases their unknown delay scrambles. The triangle's has no part along its null stream."""

    @classmethod
    def of_one_detector(cls) -> "Geometry":
        """Return a network of one."""
        return cls(np.zeros((1, 1)), np.ones((1, 1)))

    @property
    def same_site(self) -> np.ndarray:
        """Whether each two detectors share a site, and so an arrival time."""
        return self.travel_times == 0

    def untied(self) -> "Geometry":
        """Return the same places, with every detector's amplitude free of the others'."""
        return replace(self, covariance=np.diag(np.diag(self.covariance)))


@dataclass(frozen=True, eq=False)
class AmplitudePrior:
    """A Gaussian prior on the factors that scale a template to each detector's data."""

    geometry: Geometry
    reach: np.ndarray
    """Each detector's factor for one and the same strain."""

    @cached_property
    def shape(self) -> np.ndarray:
        """The covariance, up to a factor."""
        tied = self.geometry.covariance
        reach = self.reach / self.reach.max()
        return (tied + UNTIED_SHARE * np.diag(np.diag(tied))) * np.outer(reach, reach)

    def covariance(self, h_h: np.ndarray, snr: np.ndarray | float = PRIOR_SNR) -> np.ndarray:
        """Return C, (n, D, D), for a root-mean-square network SNR."""
        expected = 2 * (h_h @ np.diag(self.shape)) + LEAST_POWER
        return self.shape * (np.square(snr) / expected)[:, None, None]

    def gains(self, h_h: np.ndarray, snr: np.ndarray | float = PRIOR_SNR) -> np.ndarray:
        """Return W, (n, D, D)."""
        covariance = self.covariance(h_h, snr)
        return covariance @ np.linalg.inv(_one_plus(h_h, covariance))

    def gains_for(self, d_h: np.ndarray, h_h: np.ndarray) -> np.ndarray:
        """Return `gains` under a prior that is as loud as the data, if they are louder."""
        snr = np.sqrt(np.sum(abs(d_h) ** 2 / (h_h + LEAST_POWER), axis=1))
        return self.gains(h_h, np.maximum(snr, PRIOR_SNR))

    def log_occam_factor(self, h_h: np.ndarray) -> np.ndarray:
        """Return the evidence's second term."""
        return -np.linalg.slogdet(_one_plus(h_h, self.covariance(h_h)))[1]

    def site_scores(self, gains: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Return z* W z of each detector's site, for z at several times: (n, D, times)."""
        return self.geometry.same_site @ (series.conj() * (gains @ series)).real


def _one_plus(h_h: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.eye(h_h.shape[1]) + h_h[..., None] * covariance


def add_detectors(
    amplitudes: np.ndarray, d_h: np.ndarray, h_h: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (d|h) and (h|h) of the virtual detector, from those of shape (..., D, points).

    The amplitudes are scaled to a unit vector, so its own amplitude is their length.
    """
    length = np.linalg.norm(amplitudes, axis=-1, keepdims=True)
    weights = (amplitudes / np.maximum(length, LEAST_POWER))[..., None]
    return np.sum(weights.conj() * d_h, axis=-2), np.sum(abs(weights) ** 2 * h_h, axis=-2)
