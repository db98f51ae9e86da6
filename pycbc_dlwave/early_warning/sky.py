"""Where on the sky an inspiral lies, from its amplitudes, its arrivals and the Earth's turning."""

from collections.abc import Sequence

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.inference.binned import BinnedNetwork
from pycbc_dlwave.inference.likelihood import Waveforms
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.inference.polarisations import OrientationSum
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.sky import SkyLikelihood, SkyMesh
from pycbc_dlwave.inference.sky_map import SkyMap

LEAST_CURVATURE = 1e-8
"""Rounding can leave a direction that the data do not measure with none at all."""
DRAWS = 64
"""So many templates stand for those that fit."""


def map_sky(
    observations: Sequence[Observation], curvature: np.ndarray, chirp_mass: float
) -> SkyMap:
    """Return the sky map, given the inverse covariance of the template's coefficients."""
    if not observations or not all(each.detector for each in observations):
        raise InputError(
            "this alert has no sky map: that needs strain of a known scale, from detectors that "
            "PyCBC knows, and a file of format version 3 or later"
        )
    data = BinnedNetwork.of(observations)
    variances, axes = np.linalg.eigh(curvature.astype(float))
    deviations = 1 / np.sqrt(np.maximum(variances, LEAST_CURVATURE))
    normal = np.random.default_rng(0).standard_normal((DRAWS, len(curvature)))
    lags = (normal * deviations) @ axes.T @ observations[0].summary.family.basis(data.nodes)[1:]
    weight = data.as_found[1] / data.as_found[1].sum()
    lags -= (lags @ weight)[:, None]
    # In pairs of opposite sign, their mean is the template itself.
    fits = Waveforms(np.ones((2 * DRAWS, data.n_nodes)), np.vstack([lags, -lags]))
    prior = Prior()
    orientations = OrientationSum(
        prior.distances, prior.inclination, data.reference_distance(chirp_mass)
    )
    mesh = SkyMesh.refined(SkyLikelihood.of(data, fits, orientations, prior))
    if not np.isfinite(mesh.moments[0].max()):
        raise InputError("no place on the sky gives this alert's amplitudes, phases and arrivals")
    return SkyMap.of_mesh(mesh, mesh.probabilities)
