"""A sky map with distances, and its multi-order FITS file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pycbc_dlwave import __version__
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, replacing
from pycbc_dlwave.inference.parameters import check_direction

if TYPE_CHECKING:
    from pycbc_dlwave.inference.prior import Prior
    from pycbc_dlwave.inference.sky import SkyMesh

SQUARE_DEGREES = (180 / np.pi) ** 2
"""In a steradian."""
FINEST_ORDER = 29
CELLS = 24
"""The draws' weights correct the mesh in so many regions of about equal probability."""
POWERS = np.geomspace(0.4, 1.25, 58)
"""Then its density is raised to the one of these that fits the draws best, which sets its width."""
LEAST_RELATIVE_SPREAD = 0.005
"""Of a pixel's distances. One that holds next to nothing may have had a single candidate."""
ENDINGS = (".fits", ".fits.gz")


def check_sky_map_name(path: PathLike) -> None:
    """Refuse a name that other tools would not take for FITS."""
    if not str(path).endswith(ENDINGS):
        raise InputError(f"end the name of the sky map {path} in {' or '.join(ENDINGS)}")


def pixel_area(order: np.ndarray) -> np.ndarray:
    """Return the area of HEALPix pixels, in steradians."""
    return np.pi / 3 / 4.0**order


@dataclass(frozen=True, eq=False)
class SkyMap:
    """The posterior on the sky, in nested HEALPix pixels of several orders.

    Attributes
    ----------
    order, index : numpy.ndarray
        Of each pixel. They are in the order of the nested scheme, and cover the sky.
    density : numpy.ndarray
        Probability per steradian.
    distance_mean, distance_std : numpy.ndarray
        Of the luminosity distance in that direction, in Mpc.

    Examples
    --------
    >>> sky_map = posterior.sky_map
    >>> farthest = sky_map.distance_mean.max()
    """

    order: np.ndarray
    index: np.ndarray
    density: np.ndarray
    distance_mean: np.ndarray
    distance_std: np.ndarray

    @classmethod
    def of(
        cls, mesh: "SkyMesh", prior: "Prior", pixels: np.ndarray, weights: np.ndarray
    ) -> "SkyMap":
        """Return a mesh's map, corrected by the weights of the draws that were made from it."""
        nested = _nested_order(mesh)
        ra, dec = mesh.centres
        probabilities = mesh.probabilities * prior.holds({"ra": ra, "dec": dec})
        probabilities /= probabilities.sum()
        drawn = np.bincount(pixels, weights, len(nested))
        cells = np.empty(len(nested), int)
        running = np.cumsum(probabilities[nested] + drawn[nested]) / 2
        cells[nested] = np.minimum(running * CELLS, CELLS - 1)
        expected = probabilities[pixels] / mesh.proposal[pixels]
        probabilities *= _corrections(cells[pixels], weights, expected / expected.sum())[cells]
        return cls.of_mesh(mesh, _tempered(probabilities, mesh.areas, drawn))

    @classmethod
    def of_mesh(cls, mesh: "SkyMesh", probabilities: np.ndarray) -> "SkyMap":
        """Return the map that gives a mesh's pixels these probabilities."""
        nested = _nested_order(mesh)
        _, mean, mean_square = mesh.moments[:, nested]
        variance = np.maximum(mean_square - mean**2, (LEAST_RELATIVE_SPREAD * mean) ** 2)
        density = probabilities / mesh.areas
        return cls(mesh.order[nested], mesh.index[nested], density[nested], mean, np.sqrt(variance))

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Each pixel's."""
        return self.density * pixel_area(self.order)

    @cached_property
    def credible_levels(self) -> np.ndarray:
        """For each pixel, the probability in it and in all denser ones."""
        ranked = np.argsort(-self.density)
        levels = np.empty(len(ranked))
        levels[ranked] = np.cumsum(self.probabilities[ranked])
        return levels

    def area(self, probability: float) -> float:
        """Return the least area that holds a probability, in square degrees."""
        ranked = np.argsort(-self.density)
        areas = np.cumsum(pixel_area(self.order[ranked])) * SQUARE_DEGREES
        return float(np.interp(probability, [0, *self.credible_levels[ranked]], [0, *areas]))

    def pixels_at(self, ra: ArrayLike, dec: ArrayLike) -> np.ndarray:
        """Return the place in these arrays of the pixel at each direction, given in radians."""
        from astropy import units
        from astropy_healpix import lonlat_to_healpix

        check_direction(ra, dec)
        angles = (np.asarray(angle) * units.rad for angle in (ra, dec))
        finest = lonlat_to_healpix(*angles, 2**FINEST_ORDER, order="nested")
        starts = self.index.astype(np.int64) << 2 * (FINEST_ORDER - self.order.astype(np.int64))
        return np.searchsorted(starts, finest, "right") - 1

    def searched_probability(self, ra: float, dec: float) -> float:
        """Return the probability in all the places that are likelier than a direction.

        Parameters
        ----------
        ra, dec : float
            The direction, in radians.

        Returns
        -------
        float
            At most 0.9 for a direction in the 90% region.

        Examples
        --------
        >>> level = posterior.sky_map.searched_probability(4.0, 0.7)
        """
        return float(self.credible_levels[self.pixels_at(ra, dec)])

    def write_for(
        self, path: PathLike, detectors: Iterable[str], gps_time: float, inputs: Iterable[PathLike]
    ) -> None:
        """Do what `write` does, with the header of a merger that those detectors saw."""
        from astropy.time import Time

        time = Time(gps_time, format="gps").utc
        header = {
            "INSTRUME": ",".join(sorted(detectors)),
            "DATE-OBS": Time(time, precision=6).isot,
            "MJD-OBS": time.mjd,
            "CREATOR": f"pycbc_dlwave {__version__}",
        }
        self.write(path, header, inputs)

    def write(self, path: PathLike, header: Mapping[str, Any], inputs: Iterable[PathLike]) -> None:
        """Write the multi-order FITS table that ``ligo.skymap`` reads."""
        from astropy.table import Table

        check_sky_map_name(path)
        location, scale, norm = _distance_ansatz(self.distance_mean, self.distance_std)
        mean = self.probabilities @ self.distance_mean
        mean_square = self.probabilities @ (self.distance_mean**2 + self.distance_std**2)
        table = Table(
            {
                "UNIQ": 4 ** (self.order.astype(np.int64) + 1) + self.index,
                "PROBDENSITY": self.density,
                "DISTMU": location,
                "DISTSIGMA": scale,
                "DISTNORM": norm,
            },
            units=[None, "sr-1", "Mpc", "Mpc", "Mpc-2"],
            meta={
                "PIXTYPE": "HEALPIX",
                "ORDERING": "NUNIQ",
                "COORDSYS": "C",
                "MOCORDER": int(self.order.max()),
                "INDXSCHM": "EXPLICIT",
                "DISTMEAN": mean,
                "DISTSTD": np.sqrt(mean_square - mean**2),
                **header,
            },
        )
        with replacing(path, inputs) as scratch:
            table.write(scratch, format="fits", overwrite=True)


def _nested_order(mesh: "SkyMesh") -> np.ndarray:
    return np.argsort(mesh.index << 2 * (FINEST_ORDER - mesh.order))


def _tempered(probabilities: np.ndarray, areas: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Return the probabilities under the power of their density that makes the draws likeliest."""
    density = probabilities / areas
    held = density > 0
    powered = (density / density.max()) ** POWERS[:, None] * areas
    powered /= powered.sum(axis=1, keepdims=True)
    log_likelihoods = np.log(powered[:, held] + np.finfo(float).tiny) @ drawn[held]
    return powered[log_likelihoods.argmax()]


def _corrections(cells: np.ndarray, weights: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return each cell's weight over what the mesh expected, shrunk to 1 as far as it is noise."""
    totals = np.bincount(cells, expected, CELLS)
    sizes = np.where(totals > 0, totals, np.inf)
    excess = (np.bincount(cells, weights, CELLS) - totals) / sizes
    noise = np.bincount(cells, (weights - (1 + excess[cells]) * expected) ** 2, CELLS) / sizes**2
    # The mean square of pure noise is itself unsure, and three of its deviations are allowed for.
    allowance = 1 + 3 * np.sqrt(2 / CELLS)
    real = max(totals @ (excess**2 - allowance * noise), 1e-12)
    return 1 + excess * real / (real + noise)


@cache
def _ansatz_moments() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Tabulate ``r**2`` times a unit Gaussian round z: relative spread, z, mean and integral."""
    centres = np.sinh(np.linspace(6.5, -2.5, 400))[:, None]
    r = np.maximum(centres - 8, 0) + np.linspace(0, 16, 2000)
    weights = r**2 * np.exp(-((r - centres) ** 2) / 2) / np.sqrt(2 * np.pi)
    integral, first, second = (np.trapezoid(weights * r**power, r) for power in range(3))
    return np.sqrt(second * integral / first**2 - 1), centres[:, 0], first / integral, integral


def _distance_ansatz(mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the location, scale and norm of the ansatz that has these moments.

    It is Eq. 1 of Singer et al., Astrophys. J. Suppl. 226, 10. A pixel with no distance gets an
    infinite location, as there.
    """
    ratios, centres, means, integrals = _ansatz_moments()
    is_known = mean > 0
    mean = np.where(is_known, mean, 1)
    centre = np.interp(std / mean, ratios, centres)
    scale = mean / np.interp(centre, centres[::-1], means[::-1])
    norm = np.exp(-np.interp(centre, centres[::-1], np.log(integrals[::-1]))) / scale**2
    return np.where(is_known, centre * scale, np.inf), np.where(is_known, scale, 1), norm * is_known
