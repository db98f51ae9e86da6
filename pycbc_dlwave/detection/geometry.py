"""Where the detectors of a network stand, and how their antenna patterns are tied."""

from functools import lru_cache

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.finder.amplitudes import Geometry, Sky
from pycbc_dlwave.simulation.response import SPEED_OF_LIGHT, site

SITE_SECONDS = 1e-4
"""Detectors that light crosses between sooner than this share a site: 30 km."""
EARTH_SECONDS = 0.0426
"""Light takes this long across the Earth."""
DIRECTIONS_A_SITE = 30_000
"""So many fill each cell of the delays between three sites with about thirty."""


@lru_cache(maxsize=8)
def geometry_of(detectors: tuple[str, ...]) -> Geometry:
    """Return the geometry of detectors that PyCBC knows. One detector needs no name."""
    if len(detectors) == 1:
        return Geometry.of_one_detector()
    locations = np.array([site(name).location for name in detectors])
    tensors = np.array([site(name).tensor for name in detectors])
    travel_times = np.linalg.norm(locations[:, None] - locations, axis=2) / SPEED_OF_LIGHT
    same_site = travel_times < SITE_SECONDS
    # Over the sky and both polarisations, two responses have the covariance of their tensors.
    covariance = np.einsum("aij,bij->ab", tensors, tensors)
    sky = _make_sky(detectors, np.unique(same_site.argmax(axis=1)))
    return Geometry(np.where(same_site, 0, travel_times), np.where(same_site, covariance, 0), sky)


def any_geometry(detectors: tuple[str, ...]) -> Geometry:
    """Return `geometry_of`. If PyCBC does not know a detector, they may be anywhere on Earth."""
    try:
        return geometry_of(detectors)
    except InputError:
        return Geometry(EARTH_SECONDS * (1 - np.eye(len(detectors))), np.eye(len(detectors)))


def _make_sky(detectors: tuple[str, ...], sites: np.ndarray) -> Sky:
    """Spread directions evenly, on a Fibonacci lattice. They turn with the Earth."""
    count = DIRECTIONS_A_SITE * len(sites)
    index = np.arange(count) + 1 / 2
    hour_angles = np.pi * (1 + np.sqrt(5)) * index
    declinations = np.arcsin(2 * index / count - 1)
    responses = [site(name).response(hour_angles, declinations, 0.0) for name in detectors]
    circular = np.array([each.plus + 1j * each.cross for each in responses]).T
    return Sky.of(circular, np.array([each.delay for each in responses]).T, sites)
