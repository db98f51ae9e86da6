"""Sources with a place on the sky and a distance, and the populations of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from pycbc_dlwave.simulation.population import (
    POPULATIONS,
    REFERENCE_HZ,
    MixedPopulation,
    Population,
    Source,
)
from pycbc_dlwave.simulation.response import sidereal_time, site

MAX_REDSHIFT = 10.0
MIN_DELAY_GYR = 0.02
"""The least time from a binary's birth to its merger."""
_MIN_REDSHIFT = 1e-7
"""About 400 pc, which is near enough for any SNR that can be asked for."""
_REDSHIFT_POINTS = 600
_DELAY_POINTS = 200
_CANDIDATES = 2000
"""A source at a given SNR is chosen among this many. Some hundreds of them carry the weight."""


@dataclass(frozen=True)
class Event:
    """A source, and where it lies, under PyCBC's parameter names.

    Parameters
    ----------
    source
        The binary, with its inclination, and its masses in the detector's frame.
    ra, dec, polarization, coa_phase
        In radians.
    distance
        The luminosity distance, in Mpc.
    redshift
        For the record only, since the masses include it.
    f_ref
        The frequency in Hz at which the spins, the eccentricity and the phase are defined.

    """

    source: Source
    ra: float = 0.0
    dec: float = 0.0
    polarization: float = 0.0
    coa_phase: float = 0.0
    distance: float = 100.0
    redshift: float = 0.0
    f_ref: float = REFERENCE_HZ


class Reach(NamedTuple):
    """How far a network sees at one moment."""

    horizons: Mapping[str, float]
    """By detector: the SNR of an overhead, face-on inspiral of chirp mass 1, at 1 Mpc."""
    gps_time: float


class EventPopulation(Protocol):
    """Anything that draws the events that a network would see at one SNR."""

    def draw(self, rng: np.random.Generator, reach: Reach, snr: float) -> Event:
        """Draw an event whose network SNR is within a few per cent of ``snr``, which is above 0."""


class Angles(NamedTuple):
    """Sources' places on the sky and their orientations, in radians."""

    ra: np.ndarray
    dec: np.ndarray
    polarization: np.ndarray
    inclination: np.ndarray

    @classmethod
    def isotropic(cls, rng: np.random.Generator, count: int) -> "Angles":
        """Draw that many."""
        return cls(
            ra=rng.uniform(0, 2 * np.pi, count),
            dec=np.arcsin(rng.uniform(-1, 1, count)),
            polarization=rng.uniform(0, np.pi, count),
            inclination=np.arccos(rng.uniform(-1, 1, count)),
        )

    def snr_at_1_mpc(self, chirp_mass: np.ndarray | float, reach: Reach) -> np.ndarray:
        """Return the network SNR of a Newtonian inspiral, with the Earth held still."""
        hour_angle = sidereal_time(reach.gps_time) - self.ra
        cosine = np.cos(self.inclination)
        power = np.zeros_like(cosine)
        for detector, horizon in reach.horizons.items():
            plus, cross, _ = site(detector).response(hour_angle, self.dec, self.polarization)
            power += horizon**2 * ((plus * (1 + cosine**2) / 2) ** 2 + (cross * cosine) ** 2)
        return np.sqrt(power) * chirp_mass ** (5 / 6)

    def event(self, index: int, source: Source, rng: np.random.Generator) -> Event:
        """Give a source one of them, and a random phase."""
        return Event(
            replace(source, inclination=float(self.inclination[index])),
            ra=float(self.ra[index]),
            dec=float(self.dec[index]),
            polarization=float(self.polarization[index]),
            coa_phase=rng.uniform(0, 2 * np.pi),
        )


@dataclass(frozen=True)
class Isotropic:
    """A population's sources, isotropic in place and orientation, at whatever distance serves."""

    sources: Population

    def draw(self, rng: np.random.Generator, reach: Reach, snr: float) -> Event:
        """Draw an event whose network SNR would be ``snr`` if it were all inspiral."""
        source = self.sources.draw(rng)
        angles = Angles.isotropic(rng, 1)
        distance = angles.snr_at_1_mpc(source.chirp_mass, reach).item() / snr
        return replace(angles.event(0, source, rng), distance=distance)


class MergerHistory(NamedTuple):
    """The mergers that reach us, at rising redshifts."""

    redshift: np.ndarray
    distance: np.ndarray
    """The luminosity distance, in Mpc."""
    density: np.ndarray
    """The share of all mergers in a unit of redshift."""
    volume: np.ndarray
    """The comoving volume in a unit of redshift, up to a factor."""


@cache
def merger_history() -> MergerHistory:
    """Return star formation, delayed by times that are spread as 1/t, in the Planck18 cosmology."""
    from astropy.cosmology import Planck18
    from scipy.integrate import cumulative_trapezoid

    redshift = np.geomspace(_MIN_REDSHIFT, MAX_REDSHIFT, _REDSHIFT_POINTS)
    expansion = Planck18.efunc(redshift)
    # Both integrals start from redshift 0, up to the first point by Hubble's law.
    comoving = redshift[0] + cumulative_trapezoid(1 / expansion, redshift, initial=0)
    lookback = cumulative_trapezoid(1 / expansion / (1 + redshift), redshift, initial=0)
    lookback *= Planck18.hubble_time.to_value("Gyr")

    # Madau and Dickinson, Annu. Rev. Astron. Astrophys. 52, 415, Eq. 15.
    formation = (1 + redshift) ** 2.7 / (1 + ((1 + redshift) / 2.9) ** 5.6)
    delays = np.geomspace(MIN_DELAY_GYR, lookback[-1], _DELAY_POINTS)
    rate = np.interp(lookback[:, None] + delays, lookback, formation, right=0).mean(axis=1)
    volume = comoving**2 / expansion
    density = rate * volume / (1 + redshift)
    distance = (1 + redshift) * comoving * Planck18.hubble_distance.to_value("Mpc")
    return MergerHistory(redshift, distance, density / np.trapezoid(density, redshift), volume)


@dataclass(frozen=True)
class Cosmological:
    """Sources that merge throughout the Universe, as `merger_history` has it."""

    sources: Population
    """Its masses are in the source's frame, and uniform."""
    f_ref: float = REFERENCE_HZ

    def draw(self, rng: np.random.Generator, reach: Reach, snr: float) -> Event:
        """Draw one of the events that have a network SNR of ``snr``, to within a few per cent.

        Each candidate is put at the one redshift that gives it that SNR, and is weighted by the
        number of mergers there. So a rare, loud event costs no more than a common one.
        """
        mass2, mass1 = np.sort(rng.uniform(*self.sources.mass, (2, _CANDIDATES)), axis=0)
        chirp_mass = (mass1 * mass2) ** (3 / 5) / (mass1 + mass2) ** (1 / 5)
        angles = Angles.isotropic(rng, _CANDIDATES)
        wanted = np.log(angles.snr_at_1_mpc(chirp_mass, reach) / snr)

        history = merger_history()
        # Redshift makes a source heavier, which wins back some of what distance takes.
        log_dimming = np.log(history.distance / (1 + history.redshift) ** (5 / 6))
        mergers = history.density * np.gradient(history.redshift, log_dimming)
        # The floor gives an answer at an SNR so low that even the farthest source exceeds it.
        weights = np.interp(wanted, log_dimming, mergers) + np.finfo(float).tiny
        index = int(rng.choice(_CANDIDATES, p=weights / weights.sum()))

        log_redshift = np.interp(wanted[index], log_dimming, np.log(history.redshift))
        redshift = float(np.exp(log_redshift))
        source = replace(
            self.sources.draw(rng),
            mass1=float(mass1[index]) * (1 + redshift),
            mass2=float(mass2[index]) * (1 + redshift),
        )
        distance = float(np.exp(wanted[index])) * (1 + redshift) ** (5 / 6)
        event = angles.event(index, source, rng)
        return replace(event, distance=distance, redshift=redshift, f_ref=self.f_ref)

    def draw_any(self, rng: np.random.Generator) -> Event:
        """Draw one of all the mergers that reach us, however quiet."""
        history = merger_history()
        running = np.cumsum(history.density * np.gradient(history.redshift))
        redshift = float(np.interp(rng.random(), running / running[-1], history.redshift))
        source = self.sources.draw(rng)
        stretch = 1 + redshift
        source = replace(source, mass1=source.mass1 * stretch, mass2=source.mass2 * stretch)
        distance = float(np.interp(redshift, history.redshift, history.distance))
        event = Angles.isotropic(rng, 1).event(0, source, rng)
        return replace(event, distance=distance, redshift=redshift, f_ref=self.f_ref)


ET_MASSES = (1.1, 2.5)
"""In the source's frame, as in the Einstein Telescope's first mock data challenge."""
ET_POPULATION = Cosmological(MixedPopulation(mass=ET_MASSES, spin=(-0.05, 0.05)))
EVENT_POPULATIONS: dict[str, EventPopulation] = {
    **{name: Isotropic(population) for name, population in POPULATIONS.items()},
    "et": ET_POPULATION,
    "et-eccentric": Cosmological(
        replace(POPULATIONS["eccentric"], mass=ET_MASSES, eccentricity=(0.003, 0.008)), f_ref=10
    ),
    "et-precessing": Cosmological(replace(POPULATIONS["precessing"], mass=ET_MASSES)),
}
