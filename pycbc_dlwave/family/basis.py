"""The reduced family of reference chirps.

A chirp is ``f ** (-7 / 6) * amplitude(f) * exp(-1j * phase(f))``. Its phase is the family's
mean plus `N_COORDINATES` basis functions: 12 from a singular value decomposition of
IMRPhenomD_NRTidal, and a time shift. Its amplitude, chirp mass and merger time follow from
those coordinates by a regression that is local to its cell, a narrow range of chirp masses.
"""

from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from pycbc_dlwave.common.files import PACKAGE_DATA, PathLike, create_hdf, open_hdf
from pycbc_dlwave.conditioning.multiband import POINTS

FAMILY_FILE = PACKAGE_DATA / "family.hdf"
FORMAT_VERSION = 1
N_SHAPES = 12
N_COORDINATES = N_SHAPES + 1
AMPLITUDE_POWERS = np.array([2, 3, 4, 6]) / 3
"""The log of the amplitude is a sum of these powers of the frequency in kHz."""
LOG_AMPLITUDE_RANGE = (-1.0, 0.05)
"""Bounds that sum where it is extrapolated past the cut-off."""
CUT_OFF_WIDTH = 0.018
"""Logistic width, in log frequency, of the taper that ends the waveform at merger."""
FAMILY_REACH = 6.0
"""Standard deviations of its prior beyond which a chirp is not of the family."""
PRIOR_WIDENING = 1.3
"""Gaussians stand in for uniform ranges, so they are widened to reach the corners."""

# Columns of a chirp's traits, which are regressed on its coordinates.
CHIRP_TERM, TIME_OFFSET, LOG_CUT_OFF, AMPLITUDE_TERMS = 0, 1, 2, slice(3, None)
"""Chirp mass to the power -5/3; time coordinate less merger time; cut-off; amplitude."""


@dataclass(frozen=True)
class Family:
    """The basis, the priors on it and the seed bank.

    Priors have the shape (cells, kinds, ...). Kind 0 spans the whole family; the others are
    the narrower populations that neutron stars are expected to come from.
    """

    knots: np.ndarray
    """Frequencies in Hz at which `phases` is given."""
    phases: np.ndarray
    """The mean, the shapes and the time shift, in radians: (1 + coordinates, knots)."""
    cell_edges: np.ndarray
    """Boundaries between cells along the first coordinate."""
    prior_mean: np.ndarray
    prior_precision: np.ndarray
    """Inverse covariance of the coordinates; zero for the time, which is free."""
    trait_mean: np.ndarray
    trait_slope: np.ndarray
    cut_off_width: np.ndarray
    """`CUT_OFF_WIDTH`, widened by what the regression leaves unknown."""
    seeds: np.ndarray
    """Coordinates of the seed templates, which merge at zero: (groups, templates, coordinates)."""
    early_seeds: np.ndarray
    """The same, for early warning."""
    members: np.ndarray
    """Coordinates of sources that merge at zero, for training: (sources, coordinates)."""
    member_traits: np.ndarray

    def write(self, path: PathLike) -> None:
        """Store the family."""
        with create_hdf(path, "chirp family", FORMAT_VERSION) as file:
            for field in fields(self):
                file.create_dataset(field.name, data=getattr(self, field.name), compression="gzip")

    @cached_property
    def _spline(self) -> CubicSpline:
        return CubicSpline(np.log(self.knots), self.phases, axis=1)

    def basis(self, frequencies: np.ndarray) -> np.ndarray:
        """Return `phases` at other frequencies."""
        return self._spline(np.log(frequencies))

    def delays(self, frequencies: np.ndarray) -> np.ndarray:
        """Return what each row of `phases` adds to the time at which a frequency is crossed."""
        return self._spline(np.log(frequencies), 1) / (2 * np.pi * frequencies)

    @cached_property
    def point_basis(self) -> np.ndarray:
        """`phases` at `POINTS`."""
        return np.ascontiguousarray(self.basis(POINTS))

    @cached_property
    def point_delays(self) -> np.ndarray:
        """`delays` at `POINTS`."""
        return np.ascontiguousarray(self.delays(POINTS))

    def point_times(self, coordinates: np.ndarray) -> np.ndarray:
        """Return when a chirp crosses each of `POINTS`, in seconds from its anchor."""
        return _combine(coordinates, self.point_delays)

    def phase(self, coordinates: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Return one chirp's phase, in float64, at any frequencies."""
        spline = CubicSpline(np.log(self.knots), _combine(coordinates, self.phases))
        return spline(np.log(frequencies))

    def cubics(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the phase's cubic in log frequency after each knot, small enough for float32.

        The shape is (chirps, knots - 1, 4), with the highest power first.
        """
        terms = self._spline.c.swapaxes(0, 1)
        cubics = terms[..., 0] + np.einsum("ni,kpi->nkp", coordinates, terms[..., 1:])
        cubics[..., -1] %= 2 * np.pi
        return cubics

    @cached_property
    def log_prior_density(self) -> np.ndarray:
        """The log of each prior's density at its mean, up to a constant: (cells, kinds)."""
        return np.linalg.slogdet(self.prior_precision[..., :N_SHAPES, :N_SHAPES])[1] / 2

    def cell(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the cell that holds each chirp."""
        return np.searchsorted(self.cell_edges, coordinates[..., 0])

    def traits(self, coordinates: np.ndarray, kind: np.ndarray | int) -> np.ndarray:
        """Return the most likely traits of chirps of a kind: (..., traits)."""
        prior = self.cell(coordinates), kind
        offset = coordinates - self.prior_mean[prior]
        change = np.einsum("...i,...ij->...j", offset[..., :N_SHAPES], self.trait_slope[prior])
        # Far outside the family the regression would cut a chirp off at any frequency at all.
        distance = np.einsum("...i,...ij,...j", offset, self.prior_precision[prior], offset)
        change[..., LOG_CUT_OFF:] *= (FAMILY_REACH**2 / np.maximum(distance, FAMILY_REACH**2))[
            ..., None
        ]
        return self.trait_mean[prior] + change


def _combine(coordinates: np.ndarray, rows: np.ndarray) -> np.ndarray:
    # einsum, because BLAS threads would spin on the cores that the Keras backend needs next.
    return rows[0] + np.einsum("...i,ij->...j", coordinates, rows[1:])


def amplitude_terms(frequencies: np.ndarray) -> np.ndarray:
    """Return the functions that the log of the amplitude is a sum of: (terms, frequencies)."""
    return (frequencies / 1000) ** AMPLITUDE_POWERS[:, None]


def amplitude(traits: Any, frequencies: np.ndarray, library: Any = np) -> Any:
    """Return the amplitude over ``f ** (-7 / 6)``, before the cut-off: (..., frequencies).

    ``library`` is NumPy or ``keras.ops``; importing this module must not load Keras.
    """
    terms = amplitude_terms(frequencies).astype(np.float32)
    smooth = library.einsum("...i,ij->...j", traits[..., AMPLITUDE_TERMS], terms)
    return library.exp(library.clip(smooth, *LOG_AMPLITUDE_RANGE))


def taper(
    traits: Any, frequencies: np.ndarray, width: Any = CUT_OFF_WIDTH, library: Any = np
) -> Any:
    """Return the cut-off at merger, which falls from 1 to 0: (..., frequencies)."""
    past = (traits[..., LOG_CUT_OFF, None] - np.log(frequencies).astype(np.float32)) / (2 * width)
    return (1 + library.tanh(past)) / 2


def chirp_mass_of(traits: np.ndarray) -> np.ndarray:
    """Return the detector-frame chirp mass, in solar masses."""
    return np.maximum(traits[..., CHIRP_TERM], 1e-3, dtype=float) ** (-3 / 5)


@cache
def load_family() -> Family:
    """Load the family that ships with the package."""
    with open_hdf(FAMILY_FILE, "chirp family", FORMAT_VERSION) as file:
        return Family(**{field.name: file[field.name][()] for field in fields(Family)})
