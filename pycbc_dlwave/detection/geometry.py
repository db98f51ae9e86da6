"""Where the detectors of a network stand, and how their antenna patterns are tied."""

from collections.abc import Sequence

import numpy as np

from pycbc_dlwave.finder.amplitudes import Geometry
from pycbc_dlwave.simulation.response import SPEED_OF_LIGHT, site

SITE_SECONDS = 1e-4
"""Detectors that light crosses between sooner than this share a site: 30 km."""


def geometry_of(detectors: Sequence[str]) -> Geometry:
    """Return the geometry of detectors that PyCBC knows. One detector needs no name."""
    if len(detectors) == 1:
        return Geometry.of_one_detector()
    locations = np.array([site(name).location for name in detectors])
    tensors = np.array([site(name).tensor for name in detectors])
    travel_times = np.linalg.norm(locations[:, None] - locations, axis=2) / SPEED_OF_LIGHT
    same_site = travel_times < SITE_SECONDS
    # Over the sky and both polarisations, two responses have the covariance of their tensors.
    covariance = np.einsum("aij,bij->ab", tensors, tensors)
    return Geometry(np.where(same_site, 0, travel_times), np.where(same_site, covariance, 0))
