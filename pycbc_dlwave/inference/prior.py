"""The prior: uniform in each star's mass, spin and tidal deformability, in volume and in time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.inference.parameters import Sources, lighter_mass

HORIZON_SNR = 4.0
"""The prior ends at the distance where the finder's template would be this loud."""
Range = tuple[float, float]
_RATIOS = np.linspace(1, 4, 601)
"""The mass ratios that a prior can reach."""


def describe_range(limits: Range) -> str:
    """Return a range in words."""
    return f"{limits[0]:g} to {limits[1]:g}"


@dataclass(frozen=True)
class Prior:
    """Each star's range of mass, aligned spin and tidal deformability."""

    mass: Range
    spin: Range
    tidal_deformability: Range

    @classmethod
    def from_card(cls, ranges: dict[str, Any]) -> "Prior":
        """Return the prior that a dataset was drawn from."""
        return cls(
            mass=tuple(ranges["mass"]),
            spin=tuple(ranges["spin"]),
            tidal_deformability=tuple(ranges["tidal_deformability"]),
        )

    def __str__(self) -> str:
        return (
            f"masses {describe_range(self.mass)}, spins {describe_range(self.spin)}, tidal "
            f"deformabilities {describe_range(self.tidal_deformability)}"
        )

    def widest_ratio(self, chirp_mass: np.ndarray | float, margin: float = 0.0) -> np.ndarray:
        """Return the mass ratio at which one star or the other leaves its range.

        With ``margin``, the chirp mass may first move by that share in the star's favour.
        """
        low, high = self.mass
        mass2 = lighter_mass(1, _RATIOS)  # For a chirp mass of 1.
        by_mass2 = np.interp(chirp_mass * (1 + margin), low / mass2, _RATIOS)
        by_mass1 = np.interp(high / (chirp_mass * (1 - margin)), _RATIOS * mass2, _RATIOS)
        return np.minimum(by_mass2, by_mass1)

    def log_mass_density(self, chirp_mass: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Return the log of the masses' density in log chirp mass and mass ratio.

        With the heavier star first, their density is ``2 / (high - low)**2``, and
        ``d mass1 d mass2 = mass2**2 d log(chirp mass) d q``.
        """
        low, high = self.mass
        mass2 = lighter_mass(chirp_mass, q)
        inside = (mass2 >= low) & (mass2 * q <= high)
        return np.where(inside, np.log(2 * (mass2 / (high - low)) ** 2), -np.inf)


@dataclass(frozen=True)
class ExtrinsicPrior:
    """Where and when one event's source may be."""

    horizon: float
    """The greatest effective distance, in Mpc."""
    seconds: float
    """The length of the merger times that were searched."""

    def log_density(self, sources: Sources) -> np.ndarray:
        """Return the log of the density in distance and merger time."""
        density = 3 * (sources.distance / self.horizon) ** 2 / self.horizon / self.seconds
        return np.where(sources.distance < self.horizon, np.log(density), -np.inf)
