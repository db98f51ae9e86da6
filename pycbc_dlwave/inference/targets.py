"""The units in which the point and Bayesian networks give their answers."""

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.inference.features import Summary
from pycbc_dlwave.inference.prior import Prior, Shape

CHIRP_MASS_UNIT = 1e-3
TIME_UNIT = 4e-3
"""Seconds."""
AMPLITUDE_UNIT = 0.05


def to_targets(summary: Summary, points: np.ndarray, chirp_mass: np.ndarray) -> np.ndarray:
    """Return what the networks should say of sources of scale 1 that merge at time zero.

    That is the flow's ``points``, and then the chirp mass, time and scale against the reference's.
    """
    columns = (
        points,
        np.log(chirp_mass / summary.chirp_mass) / CHIRP_MASS_UNIT,
        -summary.merger_time / TIME_UNIT,
        -np.log(summary.scale) / AMPLITUDE_UNIT,
    )
    # A reference that the noise has led far astray must not outweigh the other examples.
    return np.column_stack(columns).clip(-10, 10).astype(np.float32)


def from_targets(
    prior: Prior, summary: Summary, targets: np.ndarray
) -> tuple[Shape, np.ndarray, np.ndarray, np.ndarray]:
    """Invert `to_targets` for one event: the shape, chirp mass, merger time and scale."""
    *points, mass, time, size = targets.astype(float).T
    return (
        prior.from_cube(ndtr(np.column_stack(points)), summary.chirp_mass.item())[0],
        summary.chirp_mass * np.exp(mass * CHIRP_MASS_UNIT),
        summary.merger_time + time * TIME_UNIT,
        summary.scale * np.exp(size * AMPLITUDE_UNIT),
    )
