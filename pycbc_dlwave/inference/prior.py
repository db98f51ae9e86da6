"""The prior: a range for each parameter, and the densities within those ranges."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.inference.distances import DistancePrior, distance_at, distance_prior
from pycbc_dlwave.inference.parameters import Range, Sources, describe_range, lighter_mass
from pycbc_dlwave.simulation.events import ET_MASSES, MAX_REDSHIFT
from pycbc_dlwave.simulation.population import HEAVIEST_STAR, POPULATIONS

SLOW_SPINS = (-0.05, 0.05)
"""About the fastest of the known pulsars that will merge."""
LEAST_ECCENTRICITY = 1e-4
"""At 20 Hz. No detector can tell so small a one from a circle."""
ANY = (0.0, math.inf)
TURN = (0.0, 2 * math.pi)
PLACE = ("redshift", "distance", "ra", "dec", "inclination", "polarization", "coa_phase", "tc")
"""The parameters that say where, when and how a binary lies."""
_FAMILY: Any = POPULATIONS["family"]
_GRID_POINTS = 256
"""On each axis of the masses. The prior's normalisation is then good to 1%."""


@dataclass(frozen=True)
class Prior:
    """Each parameter's range, under PyCBC's name for it. The defaults are the whole family's."""

    mass1: Range = _FAMILY.mass
    mass2: Range = _FAMILY.mass
    mchirp: Range = ANY
    q: Range = (1.0, _FAMILY.max_mass_ratio)
    srcmass1: Range = ANY
    srcmass2: Range = ANY
    spin1z: Range = _FAMILY.spin
    spin2z: Range = _FAMILY.spin
    lambda1: Range = _FAMILY.tidal_deformability
    lambda2: Range = _FAMILY.tidal_deformability
    eccentricity: Range = (0.0, 0.15)
    """Beyond this the leading term fails, and so does the finder."""
    redshift: Range = (0.0, MAX_REDSHIFT)
    distance: Range = ANY
    ra: Range = TURN
    dec: Range = (-math.pi / 2, math.pi / 2)
    inclination: Range = (0.0, math.pi)
    polarization: Range = TURN
    coa_phase: Range = TURN
    tc: Range = ANY
    follows_stars: bool = field(default=False, metadata={"is_range": False})
    """Whether the rate follows star formation, with masses uniform in the source's frame."""

    @classmethod
    def for_both(cls, mass: Range, spin: Range, tidal_deformability: Range) -> "Prior":
        """Return the prior in which both bodies have the same ranges."""
        tides = tidal_deformability
        return cls(mass, mass, spin1z=spin, spin2z=spin, lambda1=tides, lambda2=tides)

    @property
    def ranges(self) -> dict[str, Range]:
        """Every range, by name."""
        names = (each.name for each in fields(self) if each.metadata.get("is_range", True))
        return {name: getattr(self, name) for name in names}

    def narrowed(self, ranges: Mapping[str, Range]) -> "Prior":
        """Return the prior within some narrower ranges, which must leave it some sources."""
        changes: dict[str, Any] = {name: self._narrow(name, ranges[name]) for name in ranges}
        prior = replace(self, **changes)
        if not prior.normalisation > 0:
            listed = ", ".join(f"{name} {describe_range(ends)}" for name, ends in changes.items())
            raise InputError(f"no binary of the prior has {listed}; widen one of those ranges")
        return prior

    def _narrow(self, name: str, ends: Range) -> Range:
        if name not in self.ranges:
            raise InputError(
                f"the prior has no range {name!r}; choose from {', '.join(self.ranges)}"
            )
        try:
            low, high = map(float, ends)
        except (TypeError, ValueError):
            raise InputError(f"the range of {name} is {ends!r}; give two numbers") from None
        if name == "eccentricity" and low == high == 0:
            return low, high
        if not low < high:
            raise InputError(
                f"the range of {name} is {low:g} to {high:g}; its first end must be the lower"
            )
        least, most = self.ranges[name]
        # Ends are often typed to a few places, as with 6.2832 for a whole turn.
        slack = 1e-2 * max(abs(end) for end in (least, most) if end < math.inf)
        if low < least - slack or high > most + slack or high <= least or low >= most:
            raise InputError(
                f"the range of {name} is {low:g} to {high:g}, and the prior's is "
                f"{least:g} to {most:g}; a range can only be narrowed"
            )
        return max(low, least), min(high, most)

    def with_any_binary(self) -> "Prior":
        """Return the same place on the sky and distance, for any binary of the family."""
        return Prior(**{name: getattr(self, name) for name in (*PLACE, "eccentricity")})

    @property
    def distances(self) -> DistancePrior:
        """The density of distances, before any limits."""
        return distance_prior(follows_stars=self.follows_stars)

    @cached_property
    def distance_range(self) -> np.ndarray:
        """The distances that both their own range and the redshift's allow."""
        return np.clip(distance_at(np.array(self.redshift)), *self.distance)

    def distance_limits(
        self, chirp_mass: np.ndarray, q: np.ndarray, stars: int | None = None
    ) -> np.ndarray:
        """Return the distances, (2, n), at which binaries have allowed source-frame masses.

        With ``stars``, just that many of the two bodies must be neutron stars. The limits are
        equal, or the wrong way round, for a binary that the prior does not hold.
        """
        mass2 = lighter_mass(chirp_mass, q)
        least = np.ones_like(mass2)
        most = np.full_like(mass2, np.inf)
        for place, mass, (low, high) in ((2, mass2 * q, self.srcmass1), (1, mass2, self.srcmass2)):
            if stars is not None and stars >= place:
                high = min(high, HEAVIEST_STAR)
            elif stars is not None:
                low = max(low, HEAVIEST_STAR)
            least = np.maximum(least, mass / high)
            most = np.minimum(most, mass / low) if low else most
        limits = np.clip(distance_at(np.array([least, most]) - 1), *self.distance_range)
        masses = {"mass1": mass2 * q, "mass2": mass2, "mchirp": chirp_mass, "q": q}
        return np.where(self.holds(masses), limits, self.distance_range[0])

    def holds(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Say whether each draw has all the named parameters within their ranges."""
        inside = [
            (column >= getattr(self, name)[0]) & (column <= getattr(self, name)[1])
            for name, column in values.items()
        ]
        return np.all(inside, axis=0)

    @cached_property
    def normalisation(self) -> float:
        """The integral of ``mass2**2`` times `distances`, over log chirp mass, q and log distance.

        That is the prior's weight, since ``d mass1 d mass2 = mass2**2 d log(chirp mass) d q``.
        """
        corners = np.array([self.mass1, self.mass2])
        chirp_masses = corners.prod(axis=0) ** (3 / 5) / corners.sum(axis=0) ** (1 / 5)
        log_masses = np.log(np.clip(chirp_masses, *self.mchirp))
        ratios = np.clip(corners[0] / corners[1, ::-1], *self.q)
        middles = (np.arange(_GRID_POINTS) + 1 / 2) / _GRID_POINTS
        axes = (low + (high - low) * middles for low, high in (log_masses, ratios))
        log_mass, q = (each.ravel() for each in np.meshgrid(*axes))
        chirp_mass = np.exp(log_mass)
        volumes = self.distances.between(self.distance_limits(chirp_mass, q))
        weights = lighter_mass(chirp_mass, q) ** 2 * volumes
        return float(weights.mean() * np.ptp(log_masses) * np.ptp(ratios))

    def log_mass_density(self, chirp_mass: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Return the log density in log chirp mass and q, which `distances` then multiplies."""
        return np.log(lighter_mass(chirp_mass, q) ** 2 / self.normalisation)

    def log_density(self, sources: Sources) -> np.ndarray:
        """Return the log of the density of sources within the ranges, in the parameters that vary.

        Those are each body's mass, spin and any tides, any eccentricity, and all of `PLACE` but
        the redshift.
        """
        binaries = sources.binaries
        distance = sources.orientations.distance
        density = np.exp(self.distances.log_density(distance)) / distance / self.normalisation
        density *= np.sin(sources.orientations.inclination) / np.ptp(np.cos(self.inclination))
        for name in ("spin1z", "spin2z", "polarization", "coa_phase", "tc"):
            density /= np.ptp(getattr(self, name))
        for name in ("lambda1", "lambda2"):
            density /= np.where(getattr(binaries, name) > 0, np.ptp(getattr(self, name)), 1)
        if binaries.eccentricity.any():
            density /= binaries.eccentricity * np.ptp(np.log(self.eccentric_range))
        if not self.sky_position:
            density *= np.cos(sources.dec) / self.solid_angle
        return np.log(density)

    @property
    def eccentric_range(self) -> Range:
        """The eccentricities of an orbit that is not circular, which are uniform in their log."""
        low, high = self.eccentricity
        return low or min(LEAST_ECCENTRICITY, high / 2), high

    @property
    def solid_angle(self) -> float:
        """Of its part of the sky, in steradians."""
        return float(np.ptp(self.ra) * np.ptp(np.sin(self.dec)))

    @property
    def sky_position(self) -> tuple[float, float] | None:
        """The right ascension and the declination, if they are fixed."""
        return (self.ra[0], self.dec[0]) if self.ra[0] == self.ra[1] else None

    def at(self, ra: float, dec: float) -> "Prior":
        """Return the prior with the sky position fixed."""
        return replace(self, ra=(ra, ra), dec=(dec, dec))


_ET_TIDES = (0.0, 1000.0)
NAMED_PRIORS = {
    "high-spin": Prior(),
    "low-spin": Prior(spin1z=SLOW_SPINS, spin2z=SLOW_SPINS),
    "et": replace(
        Prior.for_both(_FAMILY.mass, SLOW_SPINS, _ET_TIDES),
        srcmass1=ET_MASSES,
        srcmass2=ET_MASSES,
        follows_stars=True,
    ),
}
