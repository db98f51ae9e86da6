"""The units in which the point and Bayesian networks give their answers."""

import numpy as np

from pycbc_dlwave.inference.prior import Prior, Shape
from pycbc_dlwave.inference.summary import Summary

CHIRP_MASS_UNIT = 1e-3
TIME_UNIT = 4e-3
"""Seconds."""
AMPLITUDE_UNIT = 0.05


def _ranges(prior: Prior, summary: Summary) -> tuple[np.ndarray, np.ndarray]:
    """Return the middle of each of the shape's ranges, and a third of its width: (n, 5)."""
    widest = prior.widest_ratio(summary.chirp_mass)
    ends = np.repeat([prior.spin, prior.tidal_deformability], 2, axis=0).T
    low, high = (
        np.column_stack([ratio, np.tile(rest, (len(widest), 1))])
        for ratio, rest in zip((np.ones(len(widest)), widest), ends, strict=True)
    )
    return (low + high) / 2, (high - low) / 3


def to_targets(
    prior: Prior, summary: Summary, shape: Shape, chirp_mass: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return what the networks should say of sources that merge at time zero: (n, targets)."""
    middle, unit = _ranges(prior, summary)
    columns = (
        (np.column_stack(shape) - middle) / unit,
        np.log(chirp_mass / summary.chirp_mass) / CHIRP_MASS_UNIT,
        -summary.merger_time / TIME_UNIT,
        np.log(scale / summary.scale) / AMPLITUDE_UNIT,
    )
    # A reference that the noise has led far astray must not outweigh the other examples.
    return np.column_stack(columns).clip(-10, 10).astype(np.float32)


def from_targets(
    prior: Prior, summary: Summary, targets: np.ndarray
) -> tuple[Shape, np.ndarray, np.ndarray, np.ndarray]:
    """Invert `to_targets`, within the prior: the shape, chirp mass, merger time and scale."""
    middle, unit = _ranges(prior, summary)
    *shape, mass, time, size = targets.astype(float).T
    return (
        Shape(*(middle + unit * np.column_stack(shape).clip(-1.5, 1.5)).T),
        summary.chirp_mass * np.exp(mass * CHIRP_MASS_UNIT),
        summary.merger_time + time * TIME_UNIT,
        summary.scale * np.exp(size * AMPLITUDE_UNIT),
    )
