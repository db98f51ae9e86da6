"""The kinds of binary that a signal may be, and the coordinates in which each is sampled.

The data measure the chirp mass, the merger time and one level of the spins far better than all
else. The other parameters are loose. Each has an axis on which its prior is about a unit Gaussian.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.inference.approximants import Approximant
from pycbc_dlwave.inference.cube import Pair, tide_share
from pycbc_dlwave.inference.parameters import Binaries, Range
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.spins import SpinRays, quadrupole_of

CHIRP_MASS_MARGIN = 0.02
"""Times the chirp mass in solar masses, this is the share by which the finder's may be wrong."""
RATIO_POINTS = 400
CUBE_EDGE = 1e-9
"""Points keep this far inside their ranges, at whose ends some coordinates are singular."""


class Loose(NamedTuple):
    """Binaries that still lack a chirp mass and a level of their spins."""

    q: np.ndarray
    lambda1: np.ndarray
    lambda2: np.ndarray
    eccentricity: np.ndarray
    rays: SpinRays
    log_density: np.ndarray
    """The prior's, in the axes and the level, less that of the masses."""

    def binaries(self, chirp_mass: np.ndarray, level: np.ndarray) -> Binaries:
        """Return them whole."""
        spin1z, spin2z = self.rays.spins(level)
        tides = self.lambda1, self.lambda2
        return Binaries(chirp_mass, self.q, spin1z, spin2z, *tides, self.eccentricity)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """So many neutron stars, on a circular orbit or an eccentric one."""

    prior: Prior
    approximant: Approximant
    stars: int
    is_eccentric: bool
    ratios: Range
    """The mass ratios that it allows, near the signal's chirp mass."""
    speed: float
    """As for `SpinRays.of`."""

    @property
    def _tidal_axes(self) -> int:
        return self.stars if self.approximant.has_tides else 0

    @property
    def dimensions(self) -> int:
        """The mass ratio, the spins' ray, each star's tides and any eccentricity."""
        return 2 + self._tidal_axes + self.is_eccentric

    def loose(self, points: np.ndarray) -> Loose:
        """Return the binaries at points, (n, `dimensions`)."""
        prior = self.prior
        ratio, place, *rest = ndtr(points.T).clip(CUBE_EDGE, 1 - CUBE_EDGE)
        q = _in_log(self.ratios, ratio)
        log_density = np.log(q * np.log(self.ratios[1] / self.ratios[0]))
        log_density -= np.sum(points**2 + np.log(2 * np.pi), axis=1) / 2

        tides = np.zeros((2, len(q)))
        if self._tidal_axes == 2:
            pair = Pair(prior.lambda1, prior.lambda2, tide_share(q))
            tides[:] = pair.from_axes(rest[0], rest[1])
            log_density += pair.log_jacobian(rest[0])
        elif self._tidal_axes == 1:
            tides[1] = prior.lambda2[0] + np.ptp(prior.lambda2) * rest[0]

        eccentricity = np.zeros(len(q))
        if self.is_eccentric:
            eccentricity = _in_log(prior.eccentric_range, rest[-1])
        quadrupoles = quadrupole_of(tides * self.approximant.has_quadrupoles)
        rays = SpinRays.of(place, q, quadrupoles, self.speed, (prior.spin1z, prior.spin2z))
        return Loose(q, tides[0], tides[1], eccentricity, rays, log_density + rays.log_density)


def _in_log(ends: Range, share: np.ndarray) -> np.ndarray:
    return ends[0] * (ends[1] / ends[0]) ** share


def allowed_ratios(prior: Prior, chirp_mass: float, stars: int, furthest: float) -> Range | None:
    """Return the mass ratios of binaries with so many stars, if any is within ``furthest`` Mpc."""
    margin = CHIRP_MASS_MARGIN * chirp_mass
    low, high = np.clip(chirp_mass * np.exp([-margin, margin]), *prior.mchirp)
    ratios = np.geomspace(*prior.q, RATIO_POINTS)
    masses, q = np.meshgrid(np.linspace(low, high, 41), ratios)
    near, far = prior.distance_limits(masses.ravel(), q.ravel(), stars)
    is_allowed = (near < np.minimum(far, furthest)).reshape(q.shape).any(axis=1)
    if not is_allowed.any():
        return None
    first, last = np.flatnonzero(is_allowed)[[0, -1]]
    return ratios[max(first - 1, 0)], ratios[min(last + 1, RATIO_POINTS - 1)]
