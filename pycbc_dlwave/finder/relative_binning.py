"""Summary data for relative binning: all that a physical fit or a likelihood needs of an event."""

import math
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import h5py
import numpy as np
from scipy.interpolate import CubicSpline

from pycbc_dlwave.common.hdf import write_arrays
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.types.grid import MultibandGrid

if TYPE_CHECKING:  # Reading a result must not load Keras.
    from pycbc_dlwave.finder.matches import Match

N_BINS = 1024
N_NODES = 128
"""Waveforms that fit the data differ so smoothly that this many frequencies, 4% apart, tell it."""
MISSING_WEIGHT = 0.05
"""A point with less of its power left is missing. The finder keeps a trace of power there, which
before short data would seem to pin the chirp mass far better than the data do."""
_STORED_AS = {
    "frequencies": "frequencies",
    "d_h": "terms",
    "h_h": "power",
    "amplitude": "amplitude",
    "phase": "phase",
}


def _log_spaced(grid: MultibandGrid, count: int) -> np.ndarray:
    # One hertz past the grid, so that its last point falls inside the last bin.
    return np.geomspace(grid.frequencies[0], grid.frequencies[-1] + 1, count)


def nodes_of(grid: MultibandGrid) -> np.ndarray:
    """Return the frequencies at which a likelihood makes its waveforms."""
    return _log_spaced(grid, N_NODES)


def to_nodes(nodes: np.ndarray, frequencies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Share each value between the two nodes round its frequency: (..., nodes)."""
    index = np.arange(len(nodes))
    position = np.interp(np.log(frequencies), np.log(nodes), index)
    return values @ np.maximum(1 - abs(position[:, None] - index), 0)


@cache
def _bins(grid: MultibandGrid) -> tuple[np.ndarray, np.ndarray]:
    """Return each bin's central frequency, and the bin of each point of the grid."""
    edges = _log_spaced(grid, N_BINS + 1)
    return np.sqrt(edges[:-1] * edges[1:]), np.searchsorted(edges[1:], grid.frequencies, "right")


class NodeData(NamedTuple):
    """Summary data at the nodes, for a fiducial amplitude of ``unit * f ** (-7 / 6)``."""

    d_h: np.ndarray
    h_h: np.ndarray
    unit: float


@dataclass(frozen=True)
class SummaryData:
    """(d|h) and (h|h) of a fiducial waveform h, in bins of equal width in log frequency.

    The fiducial waveform is ``amplitude * exp(-1j * phase)``: the finder's template as a continuous
    Fourier transform, in strain per Hz, with its merger at time zero and no cut-off. A waveform
    that is ``r`` times it has the log likelihood ratio
    ``sum((d_h * conj(r)).real - h_h * abs(r)**2 / 2)``.
    """

    family: Family
    frequencies: np.ndarray
    d_h: np.ndarray
    h_h: np.ndarray
    amplitude: np.ndarray
    """In the data's own units, if their scale is not known."""
    phase: np.ndarray

    @classmethod
    def of(cls, match: "Match", data: Conditioned, family: Family) -> "SummaryData":
        """Bin the data along a match, whose template becomes the fiducial waveform."""
        track = match.track
        centres, bin_of_point = _bins(match.family.grid)
        terms = (track.real + 1j * track.imag).astype(complex) * match.scale.conjugate()
        present = track.power > MISSING_WEIGHT * track.full_power
        d_h = np.bincount(bin_of_point, terms.real) + 1j * np.bincount(bin_of_point, terms.imag)
        h_h = np.bincount(bin_of_point, track.power * present) * abs(match.scale) ** 2
        sounding = np.flatnonzero(np.bincount(bin_of_point, track.full_power))
        kept = slice(sounding[0], sounding[-1] + 1)

        frequencies = centres[kept]
        unit = abs(match.scale) * data.weighting.strain_at_1_hz
        if not math.isnan(data.strain_scale):
            unit /= data.strain_scale
        size = unit * frequencies ** (-7 / 6) * amplitude(match.template.derived[0], frequencies)
        phase = match.family.phase(match.template.coefficients[0], frequencies) - np.angle(
            match.scale
        )
        phase += 2 * np.pi * frequencies * (match.template.anchors.item() - match.merger_time)
        return cls(family, frequencies, d_h[kept], h_h[kept], size, phase)

    def write(self, group: h5py.Group) -> None:
        """Store the arrays in a group."""
        write_arrays(group, {stored: getattr(self, name) for name, stored in _STORED_AS.items()})

    @classmethod
    def read(cls, group: h5py.Group, family: Family) -> "SummaryData":
        """Invert `write`."""
        return cls(family, **{name: group[stored][()] for name, stored in _STORED_AS.items()})

    @property
    def snr(self) -> float:
        """The fiducial waveform's matched-filter SNR, up to the frequency where that is highest."""
        # It has no cut-off, so the bins past the merger would only add noise.
        running = np.maximum(np.cumsum(self.h_h), self.h_h.sum() / 2)
        return math.sqrt(np.max(abs(np.cumsum(self.d_h)) ** 2 / running))

    def within(self, family: Family) -> "SummaryData":
        """Return the bins that lie in the frequencies and the times of a family."""
        if family.stamp == self.family.stamp:
            return self
        _, slope, _ = self.smooth_phase(self.frequencies)
        times = slope / (2 * np.pi * self.frequencies)
        longest = math.inf if family.holds_whole_signals else family.duration
        kept = (self.frequencies > family.lowest_frequency) & (times > -longest)
        return SummaryData(family, **{name: getattr(self, name)[kept] for name in _STORED_AS})

    @property
    def nodes(self) -> np.ndarray:
        """The frequencies of `on_nodes`."""
        return nodes_of(self.family.grid)

    @property
    def coefficients(self) -> np.ndarray:
        """The fiducial waveform's, on the family's basis."""
        basis = self.family.basis(self.frequencies)
        design = np.vstack([basis[1:], np.ones(len(self.phase))])
        return np.linalg.lstsq(design.T, self.phase - basis[0])[0][:-1]

    def smooth_phase(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the fiducial phase, and its first two derivatives in log frequency."""
        spline = CubicSpline(np.log(self.frequencies), self.phase)
        return np.array([spline(np.log(frequencies), order) for order in range(3)])

    def on_nodes(self) -> NodeData:
        """Return the summary data at `nodes`."""
        size = self.amplitude * self.frequencies ** (7 / 6)
        relative = size / size[0]
        return NodeData(
            d_h=to_nodes(self.nodes, self.frequencies, self.d_h / relative),
            h_h=to_nodes(self.nodes, self.frequencies, self.h_h / relative**2),
            unit=float(size[0]),
        )
