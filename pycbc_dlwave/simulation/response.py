"""How a detector on the turning Earth responds to a plane wave."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.errors import InputError

NULL_STREAM = "E0"
SPEED_OF_LIGHT = 299_792_458.0
SIDEREAL_DAY_SECONDS = 86_164.0905


class Response(NamedTuple):
    """The antenna patterns, and the seconds by which a wave comes later than at the geocentre."""

    plus: np.ndarray
    cross: np.ndarray
    delay: np.ndarray


@dataclass(frozen=True, eq=False)
class Site:
    """A detector's response tensor and its place in metres, in axes that turn with the Earth."""

    tensor: np.ndarray
    location: np.ndarray

    def response(
        self, hour_angle: np.ndarray, dec: np.ndarray | float, polarization: np.ndarray | float
    ) -> Response:
        """Return the response at each Greenwich hour angle: sidereal time less right ascension.

        These are Eqs. B6 to B10 of Anderson et al., Phys. Rev. D 63, 042003.
        """
        hour_angle, dec, polarization = np.broadcast_arrays(hour_angle, dec, polarization)
        cos_hour = np.cos(hour_angle)
        sin_hour = np.sin(hour_angle)
        west = np.array([-sin_hour, -cos_hour, np.zeros_like(cos_hour)])
        north = np.array([-np.sin(dec) * cos_hour, np.sin(dec) * sin_hour, np.cos(dec)])
        towards = np.array([np.cos(dec) * cos_hour, -np.cos(dec) * sin_hour, np.sin(dec)])
        x = np.cos(polarization) * west + np.sin(polarization) * north
        y = np.cos(polarization) * north - np.sin(polarization) * west
        return Response(
            plus=self._between(x, x) - self._between(y, y),
            cross=2 * self._between(x, y),
            delay=-np.einsum("i,in->n", self.location, towards) / SPEED_OF_LIGHT,
        )

    def _between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("in,in->n", first, np.einsum("ij,jn->in", self.tensor, second))


@cache
def site(detector: str) -> Site:
    """Return one of the detectors that PyCBC knows."""
    from pycbc.detector import Detector, get_available_detectors

    if detector == NULL_STREAM:
        raise InputError(f"{NULL_STREAM} is a null stream, and no detector; give E1, E2 and E3")
    known = sorted(set(get_available_detectors()) - {NULL_STREAM})
    if detector not in known:
        raise InputError(f"PyCBC knows no detector {detector}; choose from {', '.join(known)}")
    found = Detector(detector)
    return Site(np.array(found.response, float), np.array(found.location, float))


def sidereal_time(gps_time: float, offsets: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the Greenwich mean sidereal time in radians, ``offsets`` seconds after a GPS time."""
    import lal

    turned = 2 * np.pi * np.asarray(offsets) / SIDEREAL_DAY_SECONDS
    return lal.GreenwichMeanSiderealTime(gps_time) % (2 * np.pi) + turned
