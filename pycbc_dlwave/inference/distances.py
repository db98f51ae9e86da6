"""Priors on the luminosity distance, and the redshift that goes with it, in Planck18."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.integrate import cumulative_trapezoid

from pycbc_dlwave.simulation.events import merger_history


@dataclass(frozen=True, eq=False)
class DistancePrior:
    """A density in the log of the distance in Mpc, up to a factor."""

    log_distances: np.ndarray
    log_densities: np.ndarray

    def log_density(self, distance: np.ndarray) -> np.ndarray:
        """Return the log of the density."""
        return np.interp(np.log(distance), self.log_distances, self.log_densities)

    @cached_property
    def _log_cumulative(self) -> np.ndarray:
        densities = np.exp(self.log_densities)
        nearer = densities[0] / 3  # Up to the first point, space is Euclid's.
        return np.log(nearer + cumulative_trapezoid(densities, self.log_distances, initial=0))

    def between(self, limits: np.ndarray) -> np.ndarray:
        """Return its integral between distances, (2, n)."""
        near, far = np.exp(np.interp(np.log(limits), self.log_distances, self._log_cumulative))
        return np.maximum(far - near, 0)


@cache
def distance_prior(*, follows_stars: bool) -> DistancePrior:
    """Return a rate that is the same in all comoving volumes, or that follows star formation.

    The second is for masses that are uniform in the source's frame. In the detector's frame they
    are spread more thinly, by the square of one plus the redshift, and that is included.
    """
    history = merger_history()
    stretch = 1 + history.redshift
    per_redshift = history.density / stretch**2 if follows_stars else history.volume / stretch
    log_distances = np.log(history.distance)
    per_log_distance = per_redshift * history.redshift
    per_log_distance *= np.gradient(np.log(history.redshift), log_distances)
    return DistancePrior(log_distances, np.log(np.maximum(per_log_distance, 1e-100)))


def redshift_at(distance: np.ndarray) -> np.ndarray:
    """Return the redshift at luminosity distances in Mpc."""
    history = merger_history()
    return np.exp(np.interp(np.log(distance), np.log(history.distance), np.log(history.redshift)))


def distance_at(redshift: np.ndarray) -> np.ndarray:
    """Invert `redshift_at`. Redshifts beyond the prior's ends give the distances of those ends."""
    history = merger_history()
    log_redshift = np.log(np.maximum(redshift, history.redshift[0]))
    return np.exp(np.interp(log_redshift, np.log(history.redshift), np.log(history.distance)))
