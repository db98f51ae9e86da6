"""Binary neutron stars, and the populations that they are drawn from."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SECONDS

APPROXIMANT = "IMRPhenomD_NRTidal"
BOTH_APPROXIMANTS = (APPROXIMANT, "IMRPhenomXAS_NRTidalv3")
REFERENCE_HZ = 20
"""The frequency at which spins, eccentricity and the phase are defined."""
PAST_MERGER_HZ = 8192.0
"""LAL's NRTidal models of the X family put time zero at the last frequency that they are asked for,
unless that is past the merger. So every sequence of frequencies ends with this one."""
SNR_SECONDS = int(WAVEFORM_SECONDS)
"""An injection's SNR is that of this many seconds before its merger."""
OVERLAP_SECONDS = SNR_SECONDS - 2
"""Overlaps are taken from this long before the merger. A waveform's abrupt start rings for 2 s."""
HEAVIEST_STAR = 3.0
"""In solar masses in the source's frame. A heavier body is a black hole, and has no tides."""
PARAMETERS = ("mass1", "mass2", "spin1z", "spin2z", "lambda1", "lambda2")
"""The intrinsic parameters of a circular binary with aligned spins."""


@dataclass(frozen=True)
class Source:
    """One binary, under PyCBC's parameter names.

    Parameters
    ----------
    mass1, mass2
        In solar masses, in the detector's frame.
    spin1z, spin2z
        Dimensionless spins along the orbital angular momentum.
    lambda1, lambda2
        Dimensionless tidal deformabilities.
    eccentricity, spin1x
        For the approximants that take them.
    inclination
        In radians.
    approximant
        One that PyCBC's ``get_fd_waveform`` can make.

    Examples
    --------
    >>> round(Source(1.4, 1.4).chirp_mass, 3)
    1.219

    """

    mass1: float
    mass2: float
    spin1z: float = 0.0
    spin2z: float = 0.0
    lambda1: float = 0.0
    lambda2: float = 0.0
    eccentricity: float = 0.0
    spin1x: float = 0.0
    inclination: float = 0.0
    approximant: str = APPROXIMANT

    @property
    def chirp_mass(self) -> float:
        """Chirp mass in solar masses."""
        return float((self.mass1 * self.mass2) ** (3 / 5) / (self.mass1 + self.mass2) ** (1 / 5))

    def parameters(self) -> dict[str, float | str]:
        """Return the keywords for PyCBC's waveform functions."""
        return asdict(self)


@dataclass(frozen=True)
class Population:
    """Uniform ranges for each star's mass, aligned spin and tidal deformability."""

    mass: tuple[float, float] = (1.0, 2.0)
    spin: tuple[float, float] = (0.0, 0.998)
    tidal_deformability: tuple[float, float] = (0.0, 1000.0)
    eccentricity: tuple[float, float] = (0.0, 0.0)
    in_plane_spin: tuple[float, float] = (0.0, 0.0)
    approximant: str = APPROXIMANT

    def draw(self, rng: np.random.Generator) -> Source:
        """Draw one source, with an isotropic orientation."""
        mass2, mass1 = np.sort(rng.uniform(*self.mass, 2))
        spin1z, spin2z = rng.uniform(*self.spin, 2)
        lambda1, lambda2 = rng.uniform(*self.tidal_deformability, 2)
        return Source(
            mass1=mass1,
            mass2=mass2,
            spin1z=spin1z,
            spin2z=spin2z,
            lambda1=lambda1,
            lambda2=lambda2,
            eccentricity=rng.uniform(*self.eccentricity),
            spin1x=rng.uniform(*self.in_plane_spin),
            inclination=np.arccos(rng.uniform(-1, 1)),
            approximant=self.approximant,
        )


@dataclass(frozen=True)
class MixedPopulation(Population):
    """A population with a limit on its mass ratio, shared equally between `BOTH_APPROXIMANTS`."""

    max_mass_ratio: float = np.inf

    def draw(self, rng: np.random.Generator) -> Source:
        """Draw one source, with an isotropic orientation."""
        source = super().draw(rng)
        while source.mass1 > self.max_mass_ratio * source.mass2:
            source = super().draw(rng)
        return replace(source, approximant=str(rng.choice(BOTH_APPROXIMANTS)))


@dataclass(frozen=True)
class LightAndHeavy(MixedPopulation):
    """As many binaries in each octave of mass, of one model, with no tides on the black holes."""

    def draw(self, rng: np.random.Generator) -> Source:
        """Draw one source, with an isotropic orientation."""
        mass2, mass1 = np.sort(log_uniform(rng, *self.mass, 2))
        if mass1 > self.max_mass_ratio * mass2:
            return self.draw(rng)
        source = Population.draw(self, rng)
        # Most of the time the source is near, and otherwise as far as the Einstein Telescope sees.
        heaviest = HEAVIEST_STAR * (1 + max(rng.uniform(-3, 2), 0))
        tides = source.lambda1 * (mass1 < heaviest), source.lambda2 * (mass2 < heaviest)
        return replace(source, mass1=mass1, mass2=mass2, lambda1=tides[0], lambda2=tides[1])


POPULATIONS = {
    # Section II of the paper, which leaves the tides open.
    "paper": Population(),
    "wide": Population(mass=(1, 3), spin=(-0.998, 0.998), tidal_deformability=(0, 5000)),
    "low-spin": Population(spin=(-0.05, 0.05)),
    "eccentric": Population(
        spin=(0, 0),
        tidal_deformability=(0, 0),
        eccentricity=(0.02, 0.06),
        approximant="TaylorF2Ecc",
    ),
    "precessing": Population(
        spin=(0, 0.3), in_plane_spin=(0.3, 0.7), approximant="IMRPhenomPv2_NRTidal"
    ),
    "family": MixedPopulation(
        mass=(0.8, 15), spin=(-0.998, 0.998), tidal_deformability=(0, 5000), max_mass_ratio=6
    ),
}
POPULATIONS["light-and-heavy"] = LightAndHeavy(
    **asdict(replace(POPULATIONS["family"], approximant=BOTH_APPROXIMANTS[1]))
)


def log_uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> np.ndarray:
    """Draw an array of that shape, or one number, whose logs are uniform."""
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))
