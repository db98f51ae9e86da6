"""Batches of binaries, as one array for each named parameter."""

from typing import NamedTuple

import numpy as np


class Shape(NamedTuple):
    """All that a binary's waveform depends on, but for its scale in time and in amplitude."""

    q: np.ndarray
    """PyCBC's mass ratio, ``mass1 / mass2``, which is at least 1."""
    spin1z: np.ndarray
    spin2z: np.ndarray
    lambda1: np.ndarray
    lambda2: np.ndarray


class Sources(NamedTuple):
    """Binaries as one detector sees them, under PyCBC's names."""

    mchirp: np.ndarray
    q: np.ndarray
    spin1z: np.ndarray
    spin2z: np.ndarray
    lambda1: np.ndarray
    lambda2: np.ndarray
    delay: np.ndarray
    """Seconds from the fiducial waveform's merger to their own."""
    distance: np.ndarray
    """Effective, in Mpc."""

    @property
    def shape(self) -> Shape:
        """The parameters that no scaling of the waveform can change."""
        return Shape(self.q, self.spin1z, self.spin2z, self.lambda1, self.lambda2)

    def take(self, indices: np.ndarray) -> "Sources":
        """Return some of them."""
        return Sources(*(column[indices] for column in self))


def lighter_mass(chirp_mass: np.ndarray | float, q: np.ndarray) -> np.ndarray:
    """Return ``mass2``. PyCBC has this too, but training must run without PyCBC."""
    return chirp_mass * (1 + q) ** (1 / 5) / q ** (3 / 5)
