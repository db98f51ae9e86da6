"""Batches of sources, as one array for each named parameter."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from pycbc_dlwave.common.errors import InputError

Batch = TypeVar("Batch", bound=tuple)
"""A named tuple of arrays, or of such tuples, whose first axes are the same draws."""
Range = tuple[float, float]


class Binaries(NamedTuple):
    """The intrinsic parameters, under PyCBC's names."""

    mchirp: np.ndarray
    q: np.ndarray
    """``mass1 / mass2``, which is at least 1."""
    spin1z: np.ndarray
    spin2z: np.ndarray
    lambda1: np.ndarray
    lambda2: np.ndarray
    eccentricity: np.ndarray
    """At 20 Hz."""

    @property
    def mass1(self) -> np.ndarray:
        """The heavier body's mass in the detector's frame."""
        return self.mass2 * self.q

    @property
    def mass2(self) -> np.ndarray:
        """The lighter one's."""
        return lighter_mass(self.mchirp, self.q)


class Orientations(NamedTuple):
    """What sets a wave's amplitude and phase, given its direction. Angles are in radians."""

    distance: np.ndarray
    """The luminosity distance, in Mpc."""
    inclination: np.ndarray
    polarization: np.ndarray
    coa_phase: np.ndarray


class Sources(NamedTuple):
    """Binaries, with where and when they merge."""

    binaries: Binaries
    orientations: Orientations
    ra: np.ndarray
    dec: np.ndarray
    delay: np.ndarray
    """Seconds from the finder's merger time to their own, both in the loudest detector."""


def lighter_mass(chirp_mass: Any, q: Any) -> Any:
    """Return ``mass2``. PyCBC has this too, but training must run without PyCBC."""
    return chirp_mass * (1 + q) ** (1 / 5) / q ** (3 / 5)


def describe_range(limits: Range) -> str:
    """Return a range in words."""
    return f"{limits[0]:g} to {limits[1]:g}"


def take(batch: Batch, indices: np.ndarray) -> Batch:
    """Return some of a batch's draws."""
    parts = (take(part, indices) if isinstance(part, tuple) else part[indices] for part in batch)
    return type(batch)(*parts)


def put(batch: Batch, indices: np.ndarray, new: Batch) -> None:
    """Replace some of a batch's draws."""
    for part, new_part in zip(batch, new, strict=True):
        if isinstance(part, tuple):
            put(part, indices, new_part)
        else:
            part[indices] = new_part


def join(batches: Sequence[Batch]) -> Batch:
    """Put batches end to end."""
    parts = (
        join(same) if isinstance(same[0], tuple) else np.concatenate(same)
        for same in zip(*batches, strict=True)
    )
    return type(batches[0])(*parts)


def check_direction(ra: ArrayLike, dec: ArrayLike) -> None:
    """Refuse directions that are not in radians."""
    if not (np.all(np.abs(ra) <= 2 * np.pi) and np.all(np.abs(dec) <= np.pi / 2)):
        raise InputError(
            "a sky position must be in radians, with ra up to 6.283 and dec within ±1.571; "
            "multiply degrees by 0.0174533"
        )
