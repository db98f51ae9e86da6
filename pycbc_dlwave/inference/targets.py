"""The units in which the point and Bayesian networks give their answers."""

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.features import Reference
from pycbc_dlwave.inference.parameters import Sources
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.networks.estimators import N_AXES

# Each unit is about the reference template's error at a common SNR.
LOG_CHIRP_MASS_UNIT = 1e-3
TIME_UNIT = 4e-3
"""Seconds."""
LOG_AMPLITUDE_UNIT = 0.05
MAX_TARGET = 10.0
"""A reference that the noise has led far astray must not outweigh the other examples."""


def to_targets(reference: Reference, points: np.ndarray, chirp_mass: np.ndarray) -> np.ndarray:
    """Return what the networks should say of sources of scale 1 that merge at time zero.

    That is the flow's ``points``, and then the chirp mass, time and scale against the reference's.
    """
    columns = (
        points,
        np.log(chirp_mass / reference.chirp_mass) / LOG_CHIRP_MASS_UNIT,
        -reference.delay / TIME_UNIT,
        -np.log(reference.scale) / LOG_AMPLITUDE_UNIT,
    )
    return np.column_stack(columns).clip(-MAX_TARGET, MAX_TARGET).astype(np.float32)


def from_targets(prior: Prior, reference: Reference, targets: np.ndarray, unit: float) -> Sources:
    """Invert `to_targets` for one event, whose fiducial amplitude is ``unit * f ** (-7 / 6)``."""
    targets = targets.astype(float)
    shape, _ = Cube(prior, reference.chirp_mass.item()).shapes(ndtr(targets[:, :N_AXES]))
    log_mass, time, log_amplitude = targets[:, N_AXES:].T
    chirp_mass = reference.chirp_mass * np.exp(log_mass * LOG_CHIRP_MASS_UNIT)
    scale = reference.scale * np.exp(log_amplitude * LOG_AMPLITUDE_UNIT)
    return Sources(
        mchirp=chirp_mass,
        **shape._asdict(),
        delay=reference.delay + time * TIME_UNIT,
        distance=effective_distance(chirp_mass, scale * unit),
    )
