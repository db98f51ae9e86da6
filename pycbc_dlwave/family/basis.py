"""A family of waveforms on a reduced basis.

A template is ``f ** (-7 / 6) * amplitude(f) * exp(-1j * phase(f))``. Its phase is the family's mean
plus a coefficient times each basis vector. The vectors come from a singular value decomposition of
a waveform model's phases, and the last of them is a time shift. The chirp mass, merger time and
amplitude are derived from the coefficients, by a regression that is local to a bin of chirp mass.
"""

import hashlib
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from pycbc_dlwave.family.amplitude import CHIRP_TERM, LOG_CUT_OFF
from pycbc_dlwave.family.calibration import Calibration, Stages
from pycbc_dlwave.family.post_newtonian import equal_mass, seconds_before_merger
from pycbc_dlwave.types.grid import POINTS_PER_BIN, MultibandGrid, to_bins

FAMILY_REACH = 6.0
"""Standard deviations of its prior beyond which a template is not of the family."""
PRIOR_WIDENING = 1.3
"""Gaussians stand in for uniform ranges, so their variance is widened to reach the corners."""
WIDEST_PRIOR = 0
"""The index of the prior that spans the whole family."""
_STAMPED = (
    "knots",
    "phases",
    "mass_bin_edges",
    "prior_mean",
    "prior_precision",
    "derived_mean",
    "derived_slope",
    "cut_off_width",
)
"""What gives stored coefficients their meaning. A new bank or calibration does not change it."""
_STAMP_DIGITS = 16
LONG_BAND_EDGES = (3, 5, 7, 9, 12, 16, 22, 28, 40)
"""In Hz. Each band takes a signal two or three times as long as the next, but for the first."""
CHIRP_TIME_MARGIN = 1.1
"""Spins and higher orders make a chirp up to this much longer than the leading order does."""
SLICE_TRAIL_SECONDS = 16
"""A long band's slice ends up to this long after the merger."""


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """A reduced basis, with its priors, its coarse banks, its grid and its calibration.

    The priors and regressions have the shape (mass bins, priors, ...). After `WIDEST_PRIOR` come
    the narrower populations that neutron stars are expected to belong to.
    """

    name: str
    duration: float
    """Seconds from the start of a template to its merger. See `lengthened`."""
    mass_range: tuple[float, float]
    """Of each star, in solar masses in the detector's frame."""
    grid: MultibandGrid
    stages: Stages
    calibration: Calibration

    knots: np.ndarray
    """Frequencies in Hz at which `phases` is given."""
    phases: np.ndarray
    """The mean phase and then each basis vector, in radians: (1 + coefficients, knots)."""
    mass_bin_edges: np.ndarray
    """Boundaries along the first coefficient, which follows the chirp mass."""
    prior_mean: np.ndarray
    prior_precision: np.ndarray
    """Inverse covariance of the coefficients; zero for the time, which is free."""
    derived_mean: np.ndarray
    derived_slope: np.ndarray
    cut_off_width: np.ndarray
    """The width of the taper at merger, widened by what the regression leaves unknown."""
    coarse_templates: np.ndarray
    """The coarse bank, with each merger at time zero: (groups, templates, coefficients)."""
    early_templates: np.ndarray
    """The same, for early warning."""
    inspiral_templates: np.ndarray
    """The same, for the hours below 22 Hz. A family of only the last minutes has none."""
    members: np.ndarray
    """Sources that merge at time zero, to train on: (sources, coefficients)."""
    member_derived: np.ndarray
    """Their true derived parameters."""

    @property
    def n_coefficients(self) -> int:
        """The number of coefficients of a template, with the time shift."""
        return len(self.phases) - 1

    @property
    def n_vectors(self) -> int:
        """The number of singular vectors, which is without the time shift."""
        return self.n_coefficients - 1

    @property
    def n_priors(self) -> int:
        """The number of priors in each mass bin."""
        return self.prior_mean.shape[1]

    @property
    def chirp_mass_range(self) -> tuple[float, float]:
        """From two of the lightest stars to two of the heaviest."""
        lightest, heaviest = self.mass_range
        return lightest / equal_mass(1), heaviest / equal_mass(1)

    @property
    def lowest_frequency(self) -> float:
        """The least frequency, in Hz, at which its templates are known."""
        return float(self.grid.sub_bands[0].low)

    @property
    def holds_whole_signals(self) -> bool:
        """Whether its templates can run on back for hours, through `lengthened`."""
        return len(self.inspiral_templates) > 0

    @property
    def search_priors(self) -> tuple[int, ...]:
        """The priors under which coarse templates are first refined.

        Among heavy stars the widest allows tides that end a chirp in the coarse band, and under it
        a quiet signal with small tides is at times taken for one of those.
        """
        return (WIDEST_PRIOR, WIDEST_PRIOR + 1) if self.holds_whole_signals else (WIDEST_PRIOR,)

    def lengthened(self, seconds: int) -> "Family":
        """Return the same family, on a grid that holds the last ``seconds`` of every template."""
        return _lengthened(self, seconds)

    @cached_property
    def stamp(self) -> str:
        """The name and a hash of the basis, which every file and model of the family carries."""
        return f"{self.name}:{self._digest(_STAMPED)[:_STAMP_DIGITS]}"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything in the family."""
        return self._digest(tuple(field.name for field in fields(self)))

    def _digest(self, names: tuple[str, ...]) -> str:
        digest = hashlib.sha256()
        for name in names:
            value = getattr(self, name)
            if isinstance(value, np.ndarray):
                digest.update(value.astype("<f8").tobytes())
            else:
                digest.update(repr(value).encode())
        return digest.hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        return f"<Family {self.stamp}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A shipped family travels by name, which keeps jobs and pickled results small.
        from pycbc_dlwave.family.file import SHIPPED_FAMILIES, load_family

        if self.name in SHIPPED_FAMILIES:
            shipped = load_family(self.name)
            if self == shipped:
                return load_family, (self.name,)
            if self.grid.long_bands and self == shipped.lengthened(int(self.duration)):
                return Family.lengthened, (shipped, int(self.duration))
        return Family, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _spline(self) -> CubicSpline:
        return CubicSpline(np.log(self.knots), self.phases, axis=1)

    def basis(self, frequencies: np.ndarray) -> np.ndarray:
        """Return `phases` at other frequencies."""
        return self._spline(np.log(frequencies))

    def delays(self, frequencies: np.ndarray) -> np.ndarray:
        """Return what each row of `phases` adds to the time at which a frequency is crossed.

        By the stationary phase approximation, that time is the phase's slope over 2 pi.
        """
        return self._spline(np.log(frequencies), 1) / (2 * np.pi * frequencies)

    @cached_property
    def grid_basis(self) -> np.ndarray:
        """`phases` on the grid."""
        return np.ascontiguousarray(self.basis(self.grid.frequencies))

    @cached_property
    def grid_delays(self) -> np.ndarray:
        """`delays` on the grid."""
        return np.ascontiguousarray(self.delays(self.grid.frequencies))

    @cached_property
    def binned_basis(self) -> np.ndarray:
        """Each basis vector's mean in each bin of the grid."""
        return to_bins(self.grid_basis[1:]) / POINTS_PER_BIN

    def grid_times(self, coefficients: np.ndarray) -> np.ndarray:
        """Return when a template crosses each point of the grid, in seconds from its time zero."""
        return combine(coefficients, self.grid_delays)

    def phase(self, coefficients: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
        """Return one template's phase, in float64, at any frequencies."""
        spline = CubicSpline(np.log(self.knots), combine(coefficients, self.phases))
        return spline(np.log(frequencies))

    def cubics(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the phase's cubic in log frequency after each knot, small enough for float32.

        The shape is (templates, knots - 1, 4), with the highest power first.
        """
        terms = self._spline.c.swapaxes(0, 1)
        cubics = terms[..., 0] + np.einsum("ni,kpi->nkp", coefficients, terms[..., 1:])
        cubics[..., -1] %= 2 * np.pi
        return cubics

    @cached_property
    def log_prior_density(self) -> np.ndarray:
        """The log of each prior's density at its mean, up to a constant: (mass bins, priors)."""
        return np.linalg.slogdet(self.prior_precision[..., :-1, :-1])[1] / 2

    def mass_bin(self, coefficients: np.ndarray) -> np.ndarray:
        """Return the bin of chirp mass that holds each template."""
        return np.searchsorted(self.mass_bin_edges, coefficients[..., 0])

    def derived(self, coefficients: np.ndarray, prior_index: np.ndarray | int) -> np.ndarray:
        """Return templates' likeliest derived parameters, in the columns of `family.amplitude`."""
        prior = self.mass_bin(coefficients), prior_index
        offset = coefficients - self.prior_mean[prior]
        change = np.einsum("...i,...ij->...j", offset[..., :-1], self.derived_slope[prior])
        # Far outside the family the regression would cut a template off at any frequency at all.
        sigmas_squared = np.einsum("...i,...ij,...j", offset, self.prior_precision[prior], offset)
        trust = FAMILY_REACH**2 / np.maximum(sigmas_squared, FAMILY_REACH**2)
        change[..., LOG_CUT_OFF:] *= trust[..., None]
        return self.derived_mean[prior] + change


def longest_seconds(chirp_mass: float, frequency: float) -> float:
    """Return a bound on the time from a frequency to the end of a long band's slice."""
    return CHIRP_TIME_MARGIN * seconds_before_merger(chirp_mass, frequency) + SLICE_TRAIL_SECONDS


@lru_cache(maxsize=16)
def _lengthened(family: Family, seconds: int) -> Family:
    lightest, _ = family.chirp_mass_range
    bands = tuple(
        family.grid.long_band(low, high, min(longest_seconds(lightest, low), seconds))
        for low, high in pairwise(LONG_BAND_EDGES)
    )
    return replace(family, duration=float(seconds), grid=replace(family.grid, long_bands=bands))


def combine(coefficients: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the first row, which is the mean's, plus each coefficient times its own row."""
    # einsum, because BLAS threads would spin on the cores that the Keras backend needs next.
    return rows[0] + np.einsum("...i,ij->...j", coefficients, rows[1:])


def chirp_mass_of(derived: np.ndarray) -> np.ndarray:
    """Return the detector-frame chirp mass, in solar masses, from derived parameters."""
    # Far outside the family the regression can go negative; the floor is a chirp mass of 63.
    return np.maximum(derived[..., CHIRP_TERM], 1e-3, dtype=float) ** (-3 / 5)
