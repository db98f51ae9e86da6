"""The unit cube on which the quick networks describe a binary's mass ratio, spins and tides.

The data fix one weighted sum of the spins, and one of the tides, far better than the rest. The cube
has an axis along each of those sums, which lays the posterior's thin sheet nearly flat. Its five
axes are the mass ratio, the spins' sum, the rest of the spins, the tides' sum and the rest of them.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.family.post_newtonian import spin_orbit_terms
from pycbc_dlwave.inference.parameters import Binaries, Range, lighter_mass

_RATIOS = np.linspace(1, 6, 1001)
"""The mass ratios that a family can reach."""
CHIRP_MASS_MARGIN = 0.005
"""The cube holds every mass ratio that is allowed this near the reference's chirp mass."""
LEAST_WIDEST_RATIO = 1.01
"""Keeps the first axis from shrinking to a point at either end of the chirp masses."""
LEAST_ROOM = 1e-12
"""Keeps the rest of a pair from doing the same at either end of its sum."""


def spin_share(q: np.ndarray) -> np.ndarray:
    """Return the heavier body's share of the leading spin term of the phase."""
    first, second = spin_orbit_terms(q)
    return first / (first + second)


def tide_share(q: np.ndarray) -> np.ndarray:
    """Return the heavier star's share of the leading tidal term, which is ``lambda_tilde``."""
    first = (q + 12) * q**4
    second = 1 + 12 * q
    return first / (first + second)


@dataclass(frozen=True)
class Pair:
    """The two bodies' values of one parameter, as their weighted sum and the rest.

    With each value scaled to x from 0 to 1, the sum is ``share * x1 + (1 - share) * x2``. The rest
    says where x2 lies, from 0 to 1, among the values that the sum allows it.
    """

    first_range: Range
    second_range: Range
    weight: np.ndarray
    """The first body's share of the sum, before the values are scaled."""

    @property
    def _share(self) -> np.ndarray:
        first = self.weight * np.ptp(self.first_range)
        return first / (first + (1 - self.weight) * np.ptp(self.second_range))

    def _room(self, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least x2 that the sum allows, and the length of its range."""
        share = self._share
        least = np.maximum((total - share) / (1 - share), 0)
        most = np.minimum(total / (1 - share), 1)
        return least, np.maximum(most - least, LEAST_ROOM)

    def to_axes(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum and the rest."""
        x1 = (first - self.first_range[0]) / np.ptp(self.first_range)
        x2 = (second - self.second_range[0]) / np.ptp(self.second_range)
        total = self._share * x1 + (1 - self._share) * x2
        least, room = self._room(total)
        return total, (x2 - least) / room

    def from_axes(self, total: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Invert `to_axes`."""
        least, room = self._room(total)
        x2 = least + rest * room
        x1 = (total - (1 - self._share) * x2) / self._share
        return np.interp(x1, (0, 1), self.first_range), np.interp(x2, (0, 1), self.second_range)

    def log_jacobian(self, total: np.ndarray) -> np.ndarray:
        """Return the log of ``d(x1, x2) / d(sum, rest)``."""
        return np.log(self._room(total)[1] / self._share)


@dataclass(frozen=True)
class TrainedRanges:
    """Each body's range of mass, aligned spin and tidal deformability, in a model's dataset."""

    mass: Range
    spin: Range
    tidal_deformability: Range

    @classmethod
    def from_card(cls, ranges: dict[str, Any]) -> "TrainedRanges":
        """Return those that a dataset was drawn from."""
        return cls(
            mass=tuple(ranges["mass"]),
            spin=tuple(ranges["spin"]),
            tidal_deformability=tuple(ranges["tidal_deformability"]),
        )


@dataclass(frozen=True)
class Cube:
    """The map between binaries and points, (n, 5), for some ranges and a reference's chirp mass."""

    ranges: TrainedRanges
    chirp_mass: np.ndarray | float

    @property
    def widest_ratio(self) -> np.ndarray:
        """The mass ratio at the far end of the first axis, where a body leaves its range."""
        low, high = self.ranges.mass
        mass2 = lighter_mass(1, _RATIOS)  # For a chirp mass of 1.
        heavier = self.chirp_mass * (1 + CHIRP_MASS_MARGIN)
        lighter = self.chirp_mass * (1 - CHIRP_MASS_MARGIN)
        by_mass2 = np.interp(heavier, low / mass2, _RATIOS)
        by_mass1 = np.interp(high / lighter, _RATIOS * mass2, _RATIOS)
        return np.maximum(np.minimum(by_mass2, by_mass1), LEAST_WIDEST_RATIO)

    def _pairs(self, q: np.ndarray) -> tuple[Pair, Pair]:
        spin = self.ranges.spin
        tides = self.ranges.tidal_deformability
        return Pair(spin, spin, spin_share(q)), Pair(tides, tides, tide_share(q))

    def points(self, binaries: Binaries) -> np.ndarray:
        """Return the points of binaries."""
        spins, tides = self._pairs(binaries.q)
        ratio = (binaries.q - 1) / (self.widest_ratio - 1)
        spin_axes = spins.to_axes(binaries.spin1z, binaries.spin2z)
        tide_axes = tides.to_axes(binaries.lambda1, binaries.lambda2)
        return np.column_stack([ratio, *spin_axes, *tide_axes])

    def binaries(self, points: np.ndarray, chirp_mass: np.ndarray) -> Binaries:
        """Invert `points`, for circular binaries of these chirp masses."""
        ratio, spin_sum, spin_rest, tide_sum, tide_rest = points.T
        q = 1 + ratio * (self.widest_ratio - 1)
        spins, tides = self._pairs(q)
        spin1z, spin2z = spins.from_axes(spin_sum, spin_rest)
        lambda1, lambda2 = tides.from_axes(tide_sum, tide_rest)
        return Binaries(chirp_mass, q, spin1z, spin2z, lambda1, lambda2, np.zeros(len(q)))
