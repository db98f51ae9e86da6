"""Leading-order facts about an inspiral. Masses are in solar masses, as numbers or arrays."""

import math
from typing import Any

import numpy as np

SOLAR_MASS_SECONDS = 4.925490947641267e-6
MEGAPARSEC_SECONDS = 1.0292712505433899e14


def frequency_before_merger(chirp_mass: Any, seconds: Any) -> Any:
    """Return the frequency, in Hz, that many seconds before the merger."""
    return (5 / 256 / seconds) ** (3 / 8) * (chirp_mass * SOLAR_MASS_SECONDS) ** (-5 / 8) / math.pi


def seconds_before_merger(chirp_mass: float, frequency: float) -> float:
    """Invert `frequency_before_merger`."""
    return (frequency_before_merger(chirp_mass, 1) / frequency) ** (8 / 3)


def leading_phase(chirp_mass: Any, frequency: Any) -> Any:
    """Return the Fourier phase, in radians, of a chirp that merges at time zero."""
    return 3 / 128 * (math.pi * chirp_mass * SOLAR_MASS_SECONDS * frequency) ** (-5 / 3)


def effective_distance(chirp_mass: Any, strain_at_1_hz: Any) -> Any:
    """Return the distance in Mpc of an overhead, face-on binary with that Fourier amplitude."""
    strength = (
        math.sqrt(5 / 24) * math.pi ** (-2 / 3) * (chirp_mass * SOLAR_MASS_SECONDS) ** (5 / 6)
    )
    return strength / strain_at_1_hz / MEGAPARSEC_SECONDS


def equal_mass(chirp_mass: Any) -> Any:
    """Return the mass of each of two equal stars that have this chirp mass."""
    return chirp_mass * 2 ** (1 / 5)


def spin_orbit_terms(q: np.ndarray) -> np.ndarray:
    """Return what a unit of each body's spin adds to the phase's 1.5PN coefficient: (2, n)."""
    return np.array([113 * q**2 + 75 * q, 113 + 75 * q]) / (3 * (1 + q) ** 2)
