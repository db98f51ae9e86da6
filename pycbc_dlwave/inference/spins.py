"""Coordinates for two aligned spins, one of which is the combination that the data measure.

The phase has a term that is linear in each spin, and a quadratic one from each body's flattening,
which is ten times larger for a star than for a black hole. To the data the two look alike, so what
they measure is

    level = sum (linear * spin - quadratic * spin**2) = top - sum quadratic * (spin - centre)**2.

Its contours are ellipses. So a pair of spins is given by its level, and by the ray from their
centre that it lies on. Rays are counted by the area that they sweep, which is continuous in the
centre.
"""

from typing import NamedTuple

import numpy as np

from pycbc_dlwave.family.post_newtonian import spin_orbit_terms
from pycbc_dlwave.inference.parameters import Range

SPIN_SPIN_TERM = 50.0
"""Times a body's quadrupole and the squares of its spin and its share of the mass, at 2PN order."""


def quadrupole_of(tides: np.ndarray) -> np.ndarray:
    """Return a body's over a black hole's. This follows the I-Love-Q relation to about 10%."""
    return 1 + 0.45 * tides**0.38


class SpinRays(NamedTuple):
    """One ray for each of n binaries. Pairs of values have the shape (n, 2)."""

    centre: np.ndarray
    far_end: np.ndarray
    """From the centre to where the ray leaves the prior's ranges."""
    top: np.ndarray
    """The level at the centre."""
    depth: np.ndarray
    """How much lower it is at the far end."""
    limits: np.ndarray
    """The least and the greatest level within the ranges."""
    log_density: np.ndarray
    """The prior's, in the level and the ray's place from 0 to 1."""

    @classmethod
    def of(
        cls,
        place: np.ndarray,
        q: np.ndarray,
        quadrupoles: np.ndarray,
        speed: float,
        ranges: tuple[Range, Range],
    ) -> "SpinRays":
        """Return rays. A 2PN term looks to the data like a 1.5PN term ``speed`` times its size."""
        linear = spin_orbit_terms(q)
        shares = np.array([q, np.ones(len(q))]) / (1 + q)
        quadratic = SPIN_SPIN_TERM * speed * quadrupoles * shares**2 / linear.sum(axis=0)
        centre = linear / linear.sum(axis=0) / (2 * quadratic)
        far_end, area = _sweep(centre, ranges, place)
        top = np.sum(quadratic * centre**2, axis=0)
        depth = np.sum(quadratic * far_end**2, axis=0)

        ends = np.array(ranges)[..., None]
        crossings = (ends - centre[:, None]) / far_end[:, None]
        entry = np.clip(crossings.min(axis=1).max(axis=0), 0, 1)
        limits = np.array([top - depth, top - depth * entry**2])
        # A share t along the rays, an element of area is ``area * d(t**2) * d(place)``.
        log_density = np.log(area / depth / np.prod(np.ptp(ranges, axis=1)))
        return cls(centre.T, far_end.T, top, depth, limits.T, log_density)

    def spins(self, level: np.ndarray) -> np.ndarray:
        """Return the two spins at a level on each ray, (2, n)."""
        share = np.sqrt(np.maximum(self.top - level, 0) / self.depth)
        return np.clip(self.centre.T + share * self.far_end.T, -1, 1)


def _sweep(
    centre: np.ndarray, ranges: tuple[Range, Range], place: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vector to a point on the far edges of the ranges, and the area of their fan."""
    (low1, high1), (low2, high2) = ranges
    # Anticlockwise from the corner of the highest spins, which faces the centre.
    corners = np.array([[high1, high2], [low1, high2], [low1, low2], [high1, low2], [high1, high2]])
    starts = corners[:-1, :, None] - centre
    edges = np.diff(corners, axis=0)[..., None]
    areas = np.maximum(starts[:, 0] * edges[:, 1] - starts[:, 1] * edges[:, 0], 0) / 2
    swept = np.cumsum(areas, axis=0)
    wanted = place * swept[-1]
    edge = np.sum(swept[:-1] < wanted, axis=0)
    each = np.arange(len(place))
    along = 1 - (swept[edge, each] - wanted) / areas[edge, each]
    return starts[edge, :, each].T + along * edges[edge, :, 0].T, swept[-1]
