"""The data with the finder's chirp taken out, in a thousand bins. It is all that a fit needs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.interpolate import CubicSpline

from pycbc_dlwave.conditioning.multiband import POINTS, Weighting
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.file import load_family

if TYPE_CHECKING:  # Reading a result must not load Keras.
    pass

_EDGES = np.geomspace(POINTS[0], POINTS[-1] + 1, 1025)
_CENTRES = np.sqrt(_EDGES[:-1] * _EDGES[1:])
_BIN_OF_POINT = np.searchsorted(_EDGES[1:], POINTS, "right")
NODES = np.geomspace(POINTS[0], POINTS[-1] + 1, 128)
"""Waveforms that fit the data differ so smoothly that these frequencies, 4% apart, tell it."""
LEAST_RELIABILITY = 0.05
"""A point with less of its power left is missing. The finder keeps a trace of power there, which
before short data would seem to pin the chirp mass far better than the data do."""


def to_nodes(frequencies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Share each value between the two `NODES` round its frequency: (..., nodes)."""
    place = np.interp(np.log(frequencies), np.log(NODES), np.arange(len(NODES)))
    return values @ np.maximum(1 - abs(place[:, None] - np.arange(len(NODES))), 0)


@dataclass(frozen=True)
class SummaryData:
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

    @property
    def coefficients(self) -> np.ndarray:
        """The carrier's, in the family."""
        basis = load_family().basis(self.frequencies)
        design = np.vstack([basis[1:], np.ones(len(self.phase))])
        return np.linalg.lstsq(design.T, self.phase - basis[0])[0][:-1]

    def smooth_phase(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the carrier's phase, and its first two derivatives in log frequency."""
        spline = CubicSpline(np.log(self.frequencies), self.phase)
        return np.array([spline(np.log(frequencies), order) for order in range(3)])

    def on_nodes(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Return terms and power at `NODES` for an amplitude ``u * f ** (-7 / 6)``, and ``u``."""
        size = self.amplitude * self.frequencies ** (7 / 6)
        relative = size / size[0]
        values = self.terms / relative, self.power / relative**2
        terms, power = (to_nodes(self.frequencies, value) for value in values)
        return terms, power, float(size[0])

    @classmethod
    def of(cls, chirp: "Match", weighting: Weighting, strain_scale: float = 1.0) -> "SummaryData":
        """Bin the data along a chirp. The data are strain times ``strain_scale``."""
        track = chirp.track
        terms = (track.real + 1j * track.imag) * chirp.scale.conjugate()
        present = track.power > LEAST_RELIABILITY * track.full_power
        real, imag, power, full_power = (
            np.bincount(_BIN_OF_POINT, values)
            for values in (terms.real, terms.imag, track.power * present, track.full_power)
        )
        kept = slice(*np.flatnonzero(full_power)[[0, -1]] + [0, 1])
        frequencies = _CENTRES[kept]
        size = abs(chirp.scale) * weighting.strain_at_1_hz / strain_scale * frequencies ** (-7 / 6)
        phase = load_family().phase(chirp.coefficients, frequencies) - np.angle(chirp.scale)
        return cls(
            frequencies,
            (real + 1j * imag)[kept],
            power[kept] * abs(chirp.scale) ** 2,
            size * amplitude(chirp.derived, frequencies),
            phase + 2 * np.pi * frequencies * (chirp.anchor - chirp.merger_time),
        )
