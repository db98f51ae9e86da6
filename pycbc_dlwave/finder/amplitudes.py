"""The prior on a signal's complex amplitude in each detector, and what the data make of it.

Shapes: ``n`` templates and ``D`` detectors. With z = (d|h) and H = (h|h) in each, and a Gaussian
prior of covariance 2C, the amplitudes have the posterior mean W z, where W = C (1 + H C)^-1. The
log of their evidence is z* W z / 2 - log det(1 + H C).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.significance import PRIOR_SNR

UNTIED_SHARE = 1e-4
"""Of an amplitude's variance. The arms of one site lie some microseconds apart."""
CELL_SECONDS = 5e-4
CELLS_ACROSS = 256
"""More than the delays across the Earth, in both directions, can fill."""


@dataclass(frozen=True, eq=False)
class Sky:
    """Isotropic directions, filed by the cell that their delays between the sites fall in."""

    responses: np.ndarray
    """F+ + i Fx, each detector's response to one circular polarisation: (directions, D)."""
    cells: np.ndarray
    """In rising order."""
    sites: np.ndarray
    """One detector of each site."""

    @classmethod
    def of(cls, responses: np.ndarray, arrivals: np.ndarray, sites: np.ndarray) -> "Sky":
        """File directions, given their arrival time in each detector."""
        cells = _cells_of(arrivals[:, sites])
        order = np.argsort(cells)
        return cls(responses[order], cells[order], sites)

    def look_up(
        self, arrivals: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a direction for each row of arrivals, and the share of the sky in its cell."""
        cells = _cells_of(arrivals[:, self.sites])
        first = np.searchsorted(self.cells, cells, "left")
        counts = np.searchsorted(self.cells, cells, "right") - first
        return first + (rng.random(len(cells)) * counts).astype(int), counts / len(self.cells)

    def share_of_cell(self, step: float) -> float:
        """Return the share of a cell that one set of arrivals, that many seconds apart, takes."""
        return float((step / CELL_SECONDS) ** (len(self.sites) - 1))


def _cells_of(arrivals: np.ndarray) -> np.ndarray:
    steps = np.round((arrivals[:, 1:] - arrivals[:, :1]) / CELL_SECONDS).astype(np.int64)
    return steps @ CELLS_ACROSS ** np.arange(steps.shape[1])


@dataclass(frozen=True, eq=False)
class Geometry:
    """What the detectors' places and orientations say of a signal: each (D, D)."""

    travel_times: np.ndarray
    """Light's seconds between each two. It is zero for those at one site."""
    covariance: np.ndarray
    """Of their antenna patterns, over the sky. It is zero for those at different sites, whose
    phases their unknown delay scrambles. The triangle's has no part along its null stream."""
    sky: Sky | None = None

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
        return replace(self, covariance=np.diag(np.diag(self.covariance)), sky=None)


@dataclass(frozen=True, eq=False)
class AmplitudePrior:
    """A Gaussian prior on the factors that scale a template to each detector's data."""

    geometry: Geometry
    reach: np.ndarray
    """Each detector's factor for one and the same strain."""

    @property
    def relative_reach(self) -> np.ndarray:
        """`reach`, over its greatest."""
        return self.reach / self.reach.max()

    @cached_property
    def shape(self) -> np.ndarray:
        """The covariance, up to a factor."""
        tied = self.geometry.covariance
        reach = self.relative_reach
        return (tied + UNTIED_SHARE * np.diag(np.diag(tied))) * np.outer(reach, reach)

    def covariance(self, h_h: np.ndarray, snr: np.ndarray | float) -> np.ndarray:
        """Return C, (n, D, D), for a root-mean-square network SNR."""
        expected = 2 * (h_h @ np.diag(self.shape)) + LEAST_POWER
        return self.shape * (np.square(snr) / expected)[:, None, None]

    def gains(self, h_h: np.ndarray, snr: np.ndarray | float) -> np.ndarray:
        """Return W, (n, D, D)."""
        covariance = self.covariance(h_h, snr)
        return covariance @ np.linalg.inv(_one_plus(h_h, covariance))

    def gains_for(self, d_h: np.ndarray, h_h: np.ndarray) -> np.ndarray:
        """Return `gains` under a prior that is as loud as the data, if they are louder."""
        snr = np.sqrt(np.sum(abs(d_h) ** 2 / (h_h + LEAST_POWER), axis=1))
        return self.gains(h_h, np.maximum(snr, PRIOR_SNR))

    def null_squared_snr(self, d_h: np.ndarray, h_h: np.ndarray) -> float:
        """Return the part of one template's (d|h), by detector, that no one wave can give."""
        amplitudes = self.gains_for(d_h[None], h_h[None])[0] @ d_h
        return float(np.sum(abs(d_h - amplitudes * h_h) ** 2 / (h_h + LEAST_POWER)))

    def log_occam_factor(self, h_h: np.ndarray, snr: float) -> np.ndarray:
        """Return the evidence's second term."""
        return -np.linalg.slogdet(_one_plus(h_h, self.covariance(h_h, snr)))[1]

    def site_scores(self, gains: np.ndarray, series: np.ndarray) -> np.ndarray:
        """Return z* W z of each detector's site, for z at several times: (n, D, times)."""
        return self.geometry.same_site @ (series.conj() * (gains @ series)).real


def _one_plus(h_h: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.eye(h_h.shape[1]) + h_h[..., None] * covariance


def posterior_of(
    covariance: np.ndarray, d_h: np.ndarray, h_h: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the amplitudes' posterior mean, (n, D), and their log evidence, under any C."""
    one_plus = _one_plus(h_h, covariance)
    means = (covariance @ np.linalg.solve(one_plus, d_h[..., None]))[..., 0]
    return means, np.sum(d_h.conj() * means, axis=1).real / 2 - np.linalg.slogdet(one_plus)[1]


def add_detectors(
    weights: np.ndarray, d_h: np.ndarray, h_h: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (d|h) and (h|h) of the virtual detector. All three have the shape (..., D, points)."""
    return np.sum(weights.conj() * d_h, axis=-2), np.sum(abs(weights) ** 2 * h_h, axis=-2)
