"""The posterior on the sky, on a HEALPix mesh that is refined where the probability lies.

It is made for the mean of the waveforms that fit. Each direction may bend that waveform's phase
along the few ways in which those differ, since the Earth's rotation ties the masses to the sky.
"""

from dataclasses import dataclass
from functools import cached_property

import astropy_healpix as healpix
import numpy as np
from scipy.special import logsumexp

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.common.sampling import normalise_weights
from pycbc_dlwave.inference.binned import BinnedNetwork
from pycbc_dlwave.inference.likelihood import Waveforms
from pycbc_dlwave.inference.polarisations import (
    OrientationSum,
    Polarised,
    even_uniforms,
)
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.sky_map import pixel_area

MESH_NODES = 32
"""One waveform needs nodes only for the slow changes that a direction brings."""
BENDS = 5
BEND_SCALE = 2.0
"""The prior on each bend is this many times as wide as its spread among the waveforms."""
FREE_DELAY_SIGMAS = 10.0
"""The merger time has no prior to speak of, so the waveforms are spread this far in it."""
BEND_STEPS = 2
FIRST_ORDER = 4
LAST_ORDER = 16
"""Pixels are from 3.7 degrees down to 3 arcseconds wide."""
SPLITS = 320
MAX_ROUNDS = 16
"""So many pixels are split in a round, for at most so many rounds."""
FINEST_SHARE = 1 / 600
"""A pixel that cannot hold more than this of the probability is not split."""
OPTIMISM = 0.03
"""A pixel may hide a peak. So the fall of its log density from the highest is divided by one plus
this times the square of its width over the narrowest that a peak can be."""
ROUGH_CANDIDATES = 16
FINE_CANDIDATES = 128
FINE_SHARE = 0.995
"""The pixels that hold this much are summed again, with more candidates."""
FLAT_SHARE = 0.08
"""Of the draws, which come from the root of the density and so bound the weights in its tails."""
BATCH = 16384
"""Candidates are summed so many at a time, which keeps them in the processor's cache."""


@dataclass(frozen=True, eq=False)
class SkyLikelihood:
    """The evidence for each direction, with all else integrated out."""

    data: BinnedNetwork
    """Along the mean waveform."""
    bends: np.ndarray
    """Lags that have unit Gaussian priors: (`BENDS`, nodes)."""
    information: np.ndarray
    """What the data say of each, as one over a variance."""
    orientations: OrientationSum
    prior: Prior

    @classmethod
    def of(
        cls, data: BinnedNetwork, fits: Waveforms, orientations: OrientationSum, prior: Prior
    ) -> "SkyLikelihood":
        """Make it from equally weighted waveforms that are in phase with the data."""
        mean = np.mean(fits.size * phasor(-fits.lag), axis=0)
        weight = data.as_found[1] * abs(mean) ** 2
        weight *= data.squared_snr / weight.sum()
        lags = fits.lag - fits.lag.mean(axis=0)
        delay = data.nodes - data.nodes @ weight / weight.sum()
        delay *= FREE_DELAY_SIGMAS / np.sqrt(delay**2 @ weight)
        lags += np.resize([-1, 1], (len(lags), 1)) * delay
        lags -= (lags @ weight / weight.sum())[:, None]
        variances, mixtures = np.linalg.eigh((lags * weight) @ lags.T / len(lags))
        bends = BEND_SCALE * mixtures[:, -BENDS:].T @ lags / np.sqrt(len(lags))
        along = data.along(mean, np.mean(fits.size**2, axis=0), MESH_NODES)
        bends = np.array([np.interp(along.nodes, data.nodes, bend) for bend in bends], np.float32)
        return cls(along, bends, BEND_SCALE**2 * variances[-BENDS:], orientations, prior)

    def polarised(self, ra: np.ndarray, dec: np.ndarray) -> tuple[Polarised, np.ndarray]:
        """Return the inner products with the best-bent waveform, and that bend's log prior."""
        projected = self.data.project(ra, dec)
        ratio = np.ones(projected.power.shape, np.complex64)
        d_h, _ = projected.combine(projected.against(ratio).regularised().best_amplitudes)
        steps = np.zeros((len(ra), len(self.bends)), np.float32)
        for _ in range(BEND_STEPS):
            slope = -(d_h * ratio.conj()).imag @ self.bends.T - steps
            steps += slope / (self.information + 1)
            ratio = phasor(-steps @ self.bends)
        return projected.against(ratio), -np.sum(steps**2, axis=1) / 2

    def moments(self, ra: np.ndarray, dec: np.ndarray, count: int) -> np.ndarray:
        """Return the log evidence, and the distance's mean and mean square: (3, n)."""
        limits = self.prior.distance_range[:, None]
        parts = []
        for first in range(0, len(ra), BATCH // count):
            rows = slice(first, first + BATCH // count)
            polarised, log_prior = self.polarised(ra[rows], dec[rows])
            found = self.orientations.candidates(polarised, limits, even_uniforms(count))
            log_evidence, shares = found.weigh()
            means = (np.sum(shares * found.distance**power, axis=1) for power in (1, 2))
            parts.append([log_evidence + log_prior, *means])
        return np.concatenate(parts, axis=1)

    @property
    def narrowest_peak(self) -> float:
        """About the angle, in radians, over which the log evidence can fall by a half."""
        data = self.data
        weight = data.h_h.sum(axis=0)
        angular = 2 * np.pi * np.sqrt(weight @ data.bins**2 / weight.sum())
        return float(1 / (np.sqrt(data.squared_snr) * (1 + angular * data.travel_time / 2)))


@dataclass(frozen=True, eq=False)
class SkyMesh:
    """Nested HEALPix pixels of several orders, which cover the sky."""

    order: np.ndarray
    index: np.ndarray
    moments: np.ndarray
    """As `SkyLikelihood.moments` gives them, at the pixels' centres."""

    @classmethod
    def refined(cls, likelihood: SkyLikelihood) -> "SkyMesh":
        """Split the pixels that may hold the most, until none holds much."""
        index = np.arange(12 * 4**FIRST_ORDER)
        mesh = cls._at(likelihood, np.full(len(index), FIRST_ORDER), index)
        for _ in range(MAX_ROUNDS):
            chosen = mesh._worth_splitting(likelihood.narrowest_peak)
            if not len(chosen):
                break
            children = (4 * mesh.index[chosen, None] + np.arange(4)).ravel()
            finer = cls._at(likelihood, mesh.order[chosen].repeat(4) + 1, children)
            mesh = cls(
                np.append(np.delete(mesh.order, chosen), finer.order),
                np.append(np.delete(mesh.index, chosen), finer.index),
                np.hstack([np.delete(mesh.moments, chosen, axis=1), finer.moments]),
            )
        if not np.isfinite(mesh.moments[0].max()):
            return mesh
        ranked = np.argsort(-mesh.probabilities)
        fine = ranked[: np.searchsorted(np.cumsum(mesh.probabilities[ranked]), FINE_SHARE) + 1]
        moments = mesh.moments.copy()
        moments[:, fine] = likelihood.moments(
            *_places(mesh.order[fine], mesh.index[fine]), FINE_CANDIDATES
        )
        return cls(mesh.order, mesh.index, moments)

    @classmethod
    def _at(cls, likelihood: SkyLikelihood, order: np.ndarray, index: np.ndarray) -> "SkyMesh":
        ra, dec = _places(order, index)
        moments = likelihood.moments(ra, dec, ROUGH_CANDIDATES)
        moments[0, ~_may_touch(likelihood.prior, ra, dec, np.sqrt(pixel_area(order)))] = -np.inf
        return cls(order, index, moments)

    def _worth_splitting(self, narrowest_peak: float) -> np.ndarray:
        log_density = self.moments[0]
        if not np.isfinite(log_density.max()):
            return np.empty(0, int)
        fall = log_density - log_density.max()
        hoped = fall / (1 + OPTIMISM * self.areas / narrowest_peak**2) + np.log(self.areas)
        hoped[self.order >= LAST_ORDER] = -np.inf
        best = np.argsort(-hoped)[:SPLITS]
        return best[hoped[best] > logsumexp(fall, b=self.areas) + np.log(FINEST_SHARE)]

    @cached_property
    def areas(self) -> np.ndarray:
        """In steradians."""
        return pixel_area(self.order)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Each pixel's. They sum to 1."""
        return normalise_weights(self.moments[0] + np.log(self.areas))

    @cached_property
    def proposal(self) -> np.ndarray:
        """The chance that a draw falls in each pixel."""
        flat = normalise_weights(self.moments[0] / 2 + np.log(self.areas))
        return (1 - FLAT_SHARE) * self.probabilities + FLAT_SHARE * flat

    @property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The pixels' right ascensions and declinations."""
        return _places(self.order, self.index)

    def draw(
        self, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return pixels, a direction in each, and the log of its density per steradian."""
        pixels = rng.choice(len(self.order), count, p=self.proposal)
        ra, dec = _places(self.order[pixels], self.index[pixels], rng.random((2, count)))
        return pixels, ra, dec, np.log(self.proposal[pixels] / self.areas[pixels])


def _places(
    order: np.ndarray, index: np.ndarray, within: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    dx, dy = (None, None) if within is None else within
    ra, dec = healpix.healpix_to_lonlat(index, 2**order, dx, dy, order="nested")
    return ra.radian, dec.radian


def _may_touch(prior: Prior, ra: np.ndarray, dec: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Say whether pixels may reach into the prior's part of the sky."""
    reach = 1.1 * width  # No corner of a HEALPix pixel is further from its centre.
    from_middle = abs((ra - np.mean(prior.ra) + np.pi) % (2 * np.pi) - np.pi)
    outside_ra = (from_middle - np.ptp(prior.ra) / 2) * np.cos(
        np.minimum(abs(dec) + reach, np.pi / 2)
    )
    outside_dec = abs(dec - np.mean(prior.dec)) - np.ptp(prior.dec) / 2
    return (outside_ra < reach) & (outside_dec < reach)
