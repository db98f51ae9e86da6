"""The data with the finder's chirp taken out, in a thousand bins. It is all that a fit needs."""

from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.chirps.chirp import Chirp
from pycbc_dlwave.chirps.family import amplitude, load_family
from pycbc_dlwave.conditioning.subbands import POINTS, Weighting

_EDGES = np.geomspace(POINTS[0], POINTS[-1] + 1, 1025)
_CENTRES = np.sqrt(_EDGES[:-1] * _EDGES[1:])
_BIN_OF_POINT = np.searchsorted(_EDGES[1:], POINTS, "right")


@dataclass(frozen=True)
class Heterodyne:
    """Bins of equal width in log frequency, over the span of the waveform.

    The carrier is ``amplitude * exp(-1j * phase)``: the fitted chirp as a continuous Fourier
    transform, in strain per Hz, with its merger at time zero and no cut-off. A waveform that is
    ``r`` times the carrier has the log likelihood ratio
    ``sum((terms * conj(r)).real - power * abs(r)**2 / 2)``.
    """

    frequencies: np.ndarray
    terms: np.ndarray
    power: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray

    @classmethod
    def of(cls, chirp: Chirp, weighting: Weighting, strain_scale: float = 1.0) -> "Heterodyne":
        """Bin the data along a chirp. The data are strain times ``strain_scale``."""
        terms = chirp.terms * chirp.scale.conjugate()
        real, imag, power, full_power = (
            np.bincount(_BIN_OF_POINT, values)
            for values in (terms.real, terms.imag, chirp.track.power, chirp.track.full_power)
        )
        kept = slice(*np.flatnonzero(full_power)[[0, -1]] + [0, 1])
        frequencies = _CENTRES[kept]
        size = abs(chirp.scale) * weighting.strain_at_1_hz / strain_scale * frequencies ** (-7 / 6)
        phase = load_family().phase(chirp.coordinates, frequencies) - np.angle(chirp.scale)
        return cls(
            frequencies,
            (real + 1j * imag)[kept],
            power[kept] * abs(chirp.scale) ** 2,
            size * amplitude(chirp.traits, frequencies),
            phase + 2 * np.pi * frequencies * (chirp.anchor - chirp.merger_time),
        )
