"""The unit cube on which the networks describe a binary's `Shape`.

The data fix one weighted sum of the spins, and one of the tides, far better than the rest. The cube
has an axis along each of those sums, which lays the posterior's thin sheet nearly flat. Its five
axes are the mass ratio, the spins' sum, the rest of the spins, the tides' sum and the rest of them.
"""

from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.inference.parameters import Shape
from pycbc_dlwave.inference.prior import Prior, Range

CHIRP_MASS_MARGIN = 0.005
"""The cube holds every mass ratio that is allowed this near the reference's chirp mass."""
LEAST_WIDEST_RATIO = 1.01
"""Keeps the first axis from shrinking to a point at either end of the chirp masses."""
LEAST_ROOM = 1e-12
"""Keeps the rest of a pair from doing the same at either end of its sum."""


def spin_share(q: np.ndarray) -> np.ndarray:
    """Return the heavier star's share of the leading spin term of the phase, at 1.5PN order.

    That term sums ``(113 (m / M)**2 + 75 eta) * spin`` over the stars.
    """
    first = 113 * q**2 + 75 * q
    second = 113 + 75 * q
    return first / (first + second)


def tide_share(q: np.ndarray) -> np.ndarray:
    """Return the heavier star's share of the leading tidal term, which is ``lambda_tilde``."""
    first = (q + 12) * q**4
    second = 1 + 12 * q
    return first / (first + second)


@dataclass(frozen=True)
class _Pair:
    """The two stars' values of one parameter, as their weighted sum and the rest.

    With each value scaled to x from 0 to 1, the sum is ``share * x1 + (1 - share) * x2``. The rest
    says where x2 lies, from 0 to 1, among the values that the sum allows it.
    """

    limits: Range
    share: np.ndarray

    def _room(self, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least x2 that the sum allows, and the length of its range."""
        least = np.maximum((total - self.share) / (1 - self.share), 0)
        most = np.minimum(total / (1 - self.share), 1)
        return least, np.maximum(most - least, LEAST_ROOM)

    def to_axes(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.limits
        x1 = (first - low) / (high - low)
        x2 = (second - low) / (high - low)
        total = self.share * x1 + (1 - self.share) * x2
        least, room = self._room(total)
        return total, (x2 - least) / room

    def from_axes(self, total: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.limits
        least, room = self._room(total)
        x2 = least + rest * room
        x1 = (total - (1 - self.share) * x2) / self.share
        return low + (high - low) * np.clip(x1, 0, 1), low + (high - low) * np.clip(x2, 0, 1)

    def log_jacobian(self, total: np.ndarray) -> np.ndarray:
        """Return the log of ``d(x1, x2) / d(sum, rest)``."""
        return np.log(self._room(total)[1] / self.share)


@dataclass(frozen=True)
class Cube:
    """The map between shapes and points, (n, 5), for a prior and a reference's chirp mass."""

    prior: Prior
    chirp_mass: np.ndarray | float

    @property
    def widest_ratio(self) -> np.ndarray:
        """The mass ratio at the far end of the first axis."""
        widest = self.prior.widest_ratio(self.chirp_mass, CHIRP_MASS_MARGIN)
        return np.maximum(widest, LEAST_WIDEST_RATIO)

    def _pairs(self, q: np.ndarray) -> tuple[_Pair, _Pair]:
        spins = _Pair(self.prior.spin, spin_share(q))
        tides = _Pair(self.prior.tidal_deformability, tide_share(q))
        return spins, tides

    def points(self, shape: Shape) -> np.ndarray:
        """Return the points of shapes."""
        spins, tides = self._pairs(shape.q)
        ratio = (shape.q - 1) / (self.widest_ratio - 1)
        spin_axes = spins.to_axes(shape.spin1z, shape.spin2z)
        tide_axes = tides.to_axes(shape.lambda1, shape.lambda2)
        return np.column_stack([ratio, *spin_axes, *tide_axes])

    def shapes(self, points: np.ndarray) -> tuple[Shape, np.ndarray]:
        """Invert `points`. Also return the log of the map's Jacobian determinant.

        It counts spins and tides in units of their ranges, in which their prior density is 1.
        """
        ratio, spin_sum, spin_rest, tide_sum, tide_rest = points.T
        width = self.widest_ratio - 1
        q = 1 + ratio * width
        spins, tides = self._pairs(q)
        spin1z, spin2z = spins.from_axes(spin_sum, spin_rest)
        lambda1, lambda2 = tides.from_axes(tide_sum, tide_rest)
        log_jacobian = np.log(width) + spins.log_jacobian(spin_sum) + tides.log_jacobian(tide_sum)
        return Shape(q, spin1z, spin2z, lambda1, lambda2), log_jacobian
