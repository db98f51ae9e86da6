"""Uniform priors on the two stars, and the unit cube that a flow draws from.

The data fix one sum of the spins and one of the tides far better than the rest. The cube has an
axis along each of those sums, which lays the posterior's thin sheet nearly flat.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

CHIRP_MASS_MARGIN = 0.005
"""The cube holds every mass ratio that is allowed this near the reference's chirp mass."""
_RATIOS = np.linspace(1, 4, 601)


def lighter_mass(chirp_mass: np.ndarray | float, q: np.ndarray) -> np.ndarray:
    """Return ``mass2``, for PyCBC's ``q = mass1 / mass2``."""
    return chirp_mass * (1 + q) ** 0.2 / q**0.6


class Shape(NamedTuple):
    """All that a binary's waveform depends on, but for its scale in time and in amplitude."""

    q: np.ndarray
    spin1z: np.ndarray
    spin2z: np.ndarray
    lambda1: np.ndarray
    lambda2: np.ndarray


def _first_shares(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the heavier star's share of the leading spin term, and of the leading tidal term."""
    spins, tides = (113 * q**2 + 75 * q, 113 + 75 * q), ((q + 12) * q**4, 1 + 12 * q)
    return spins[0] / sum(spins), tides[0] / sum(tides)


def _room(total: np.ndarray, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the second star's least value, and its range, given the weighted sum of the two."""
    least = np.maximum((total - share) / (1 - share), 0)
    return least, np.maximum(np.minimum(total / (1 - share), 1) - least, 1e-12)


@dataclass(frozen=True)
class Prior:
    """Each star's range of mass, aligned spin and tidal deformability."""

    mass: tuple[float, float]
    spin: tuple[float, float]
    tidal_deformability: tuple[float, float]

    @classmethod
    def from_card(cls, ranges: dict[str, Any]) -> "Prior":
        """Return the prior that a dataset was drawn from."""
        return cls(*(tuple(ranges[name]) for name in ("mass", "spin", "tidal_deformability")))

    def widest_ratio(self, chirp_mass: np.ndarray | float) -> np.ndarray:
        """Return the largest mass ratio in the cube."""
        lighter = lighter_mass(1, _RATIOS)
        by_light = np.interp(chirp_mass * (1 + CHIRP_MASS_MARGIN), self.mass[0] / lighter, _RATIOS)
        heaviest = chirp_mass * (1 - CHIRP_MASS_MARGIN)
        by_heavy = np.interp(self.mass[1] / heaviest, _RATIOS * lighter, _RATIOS)
        return np.maximum(np.minimum(by_light, by_heavy), 1.01)

    @property
    def _pairs(self) -> tuple[tuple[float, float], ...]:
        return self.spin, self.tidal_deformability

    def to_cube(self, shape: Shape, chirp_mass: np.ndarray) -> np.ndarray:
        """Return points of the cube that belongs to a reference's chirp mass: (n, axes)."""
        axes = [(shape.q - 1) / (self.widest_ratio(chirp_mass) - 1)]
        pairs = zip((shape[1:3], shape[3:]), self._pairs, _first_shares(shape.q), strict=True)
        for values, (low, high), share in pairs:
            first, second = ((value - low) / (high - low) for value in values)
            total = share * first + (1 - share) * second
            least, room = _room(total, share)
            axes += [total, (second - least) / room]
        return np.column_stack(axes)

    def from_cube(self, cube: np.ndarray, chirp_mass: float) -> tuple[Shape, np.ndarray]:
        """Invert `to_cube`. Also return the log density there of all but the masses' prior."""
        width = self.widest_ratio(chirp_mass) - 1
        values, log_density = [1 + cube[:, 0] * width], np.full(len(cube), np.log(width))
        pairs = zip((cube.T[1:3], cube.T[3:]), self._pairs, _first_shares(values[0]), strict=True)
        for (total, rest), (low, high), share in pairs:
            least, room = _room(total, share)
            second = least + rest * room
            first = (total - (1 - share) * second) / share
            values += [low + (high - low) * np.clip(x, 0, 1) for x in (first, second)]
            log_density += np.log(room / share)
        return Shape(*values), log_density

    def log_mass_density(self, chirp_mass: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Return the log of the masses' density in log chirp mass and mass ratio."""
        lighter, (low, high) = lighter_mass(chirp_mass, q), self.mass
        inside = (lighter >= low) & (lighter * q <= high)
        return np.where(inside, np.log(2 * (lighter / (high - low)) ** 2), -np.inf)
