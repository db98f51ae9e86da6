"""All the detectors' summary data on one fiducial waveform, and what a direction makes of them.

The fiducial waveform is ``unit * f ** (-7 / 6) * exp(-1j * phase)``. A source's waveform, face-on
and at the reference distance, is ``ratio`` times it, with ``ratio = size * exp(-1j * lag)``. The
ratio changes slowly, so it is made at a few nodes, and taken to be a straight line between them.

A wave is the sum of two circular polarisations. With G = F+ + 1j Fx at a polarisation angle of
zero, a detector sees the first times conj(G) and the second times G. Both G and the delay follow
the Earth's rotation, since each node has its own time before the merger.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.relative_binning import N_NODES, to_nodes
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.inference.polarisations import Polarised
from pycbc_dlwave.simulation.response import SPEED_OF_LIGHT, Site, sidereal_time, site

STAND_IN_DETECTOR = "H1"
"""Strain that names no detector is averaged over the sky as this one sees it."""
NEGLIGIBLE_SQUARED_SNR = 1e-3
"""The nodes start where this much lies below them."""
HARMONICS = 5
"""A pattern or a delay is a sum of harmonics of sidereal time from -2 to 2, so that this many
values round the day fix it."""
COHERENT_HZ = 200.0
"""Every likely source stays in phase with the finder's template up to here, if it lasts so long."""
COHERENT_SHARE_OF_END = 0.75
INSPIRAL_ROLL_OFF = 8
"""Above that, the inspiral's weight falls as this power of the frequency."""
SHIFT_STEP = 1e-4
"""Seconds between the tabulated delays. The table has only what the nodes' own phases miss."""


class Projected(NamedTuple):
    """The network's data as seen from each of n directions, at each node."""

    d_h: np.ndarray
    """With each circular polarisation: (n, 2, nodes)."""
    power: np.ndarray
    """Of either with itself: (n, nodes)."""
    cross: np.ndarray
    """Of the first with the second: (n, nodes)."""

    def against(self, ratio: np.ndarray) -> Polarised:
        """Add up the nodes for each direction's own waveform, (n, nodes)."""
        ratio = ratio.astype(np.complex64)
        weights = ratio.real**2 + ratio.imag**2
        return Polarised(
            d_h=(self.d_h @ ratio.conj()[..., None])[..., 0].astype(complex),
            power=(self.power * weights).sum(axis=1).astype(float),
            cross=(self.cross * weights).sum(axis=1).astype(complex),
        )

    def combine(self, amplitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return (d|h) and (h|h) at each node, for a wave with these two amplitudes, (n, 2)."""
        first, second = amplitudes.astype(np.complex64).T[..., None]
        d_h = first.conj() * self.d_h[:, 0] + second.conj() * self.d_h[:, 1]
        h_h = (abs(first) ** 2 + abs(second) ** 2) * self.power
        h_h += 2 * (first.conj() * second * self.cross).real
        return d_h, np.maximum(h_h, 0)


@dataclass(frozen=True, eq=False)
class BinnedNetwork:
    """Summary data of several detectors, of which the first is the loudest."""

    sites: tuple[Site, ...]
    merger_times: np.ndarray
    """The fiducial waveform's in each detector, in GPS seconds."""
    bins: np.ndarray
    """Their frequencies."""
    d_h: np.ndarray
    h_h: np.ndarray
    """(detectors, bins)."""
    found_ratio: np.ndarray
    """The finder's template over the fiducial waveform, in the same shape."""
    phase: CubicSpline
    """Against log frequency."""
    unit: float
    n_nodes: int = N_NODES

    @classmethod
    def of(cls, observations: Sequence[Observation]) -> "BinnedNetwork":
        """Put each detector's summary data on the loudest one's fiducial waveform."""
        summaries = [each.summary for each in observations]
        bins = np.unique(np.concatenate([summary.frequencies for summary in summaries]))
        places = [np.searchsorted(bins, summary.frequencies) for summary in summaries]
        # All have one template, but for a constant phase, and each may have a band of its own.
        phase = np.full(len(bins), np.nan)
        for place, summary in zip(places, summaries, strict=True):
            is_new = np.isnan(phase[place])
            offset = 0 if is_new.all() else np.nanmean(phase[place] - summary.phase)
            phase[place[is_new]] = summary.phase[is_new] + offset

        unit = float(summaries[0].amplitude[0] * summaries[0].frequencies[0] ** (7 / 6))
        d_h, found = np.zeros((2, len(summaries), len(bins)), complex)
        h_h = np.zeros(d_h.shape)
        for row, (place, summary) in enumerate(zip(places, summaries, strict=True)):
            size = summary.amplitude * summary.frequencies ** (7 / 6) / unit
            found[row, place] = size * np.exp(-1j * (summary.phase - phase[place]))
            d_h[row, place] = summary.d_h / found[row, place].conj()
            h_h[row, place] = summary.h_h / size**2

        below = np.cumsum(np.sum(h_h * abs(found) ** 2, axis=0))
        first, last = np.searchsorted(below, [NEGLIGIBLE_SQUARED_SNR, below[-1]])
        kept = slice(first, last + 1)
        return cls(
            sites=tuple(site(each.detector or STAND_IN_DETECTOR) for each in observations),
            merger_times=np.array([each.merger_time for each in observations]),
            bins=bins[kept],
            d_h=d_h[:, kept],
            h_h=h_h[:, kept],
            found_ratio=found[:, kept],
            phase=CubicSpline(np.log(bins), phase),
            unit=unit,
        )

    def along(self, ratio: np.ndarray, squared_size: np.ndarray, n_nodes: int) -> "BinnedNetwork":
        """Return the data along a mean waveform, which is given at the nodes, on fewer nodes."""
        ratio, squared_size = (np.interp(self.bins, self.nodes, x) for x in (ratio, squared_size))
        d_h = self.d_h * ratio.conj()
        return replace(self, d_h=d_h, h_h=self.h_h * squared_size, n_nodes=n_nodes)

    @cached_property
    def nodes(self) -> np.ndarray:
        """Their frequencies, which are evenly spaced in the log."""
        return np.geomspace(self.bins[0], self.bins[-1], self.n_nodes)

    @cached_property
    def node_phase(self) -> np.ndarray:
        """The fiducial waveform's."""
        return self.phase(np.log(self.nodes))

    @cached_property
    def phase_slope(self) -> np.ndarray:
        """Its derivative in log frequency."""
        return self.phase(np.log(self.nodes), 1)

    @cached_property
    def times(self) -> np.ndarray:
        """Seconds from the merger at which each node sounds, by stationary phase."""
        return self.phase_slope / (2 * np.pi * self.nodes)

    @cached_property
    def as_found(self) -> tuple[np.ndarray, np.ndarray]:
        """(d|h) and (h|h) at the nodes, with the amplitudes and arrivals that the finder gave."""
        factors = np.sum(self.found_ratio * self.h_h, axis=1, keepdims=True)
        factors /= self.h_h.sum(axis=1, keepdims=True) + np.finfo(float).tiny
        d_h = to_nodes(self.nodes, self.bins, np.sum(factors.conj() * self.d_h, axis=0))
        h_h = to_nodes(self.nodes, self.bins, np.sum(abs(factors) ** 2 * self.h_h, axis=0))
        return d_h, h_h

    @cached_property
    def _running_squared_snr(self) -> np.ndarray:
        d_h, h_h = map(np.cumsum, self.as_found)
        return abs(d_h) ** 2 / np.maximum(h_h, 1)

    @cached_property
    def squared_snr(self) -> float:
        """That of the finder's template in all the detectors, up to where the signal ends."""
        return float(self._running_squared_snr.max())

    @cached_property
    def inspiral_share(self) -> np.ndarray:
        """The share of each node's weight at which all likely sources are in phase."""
        end = self.nodes[self._running_squared_snr.argmax()]
        coherent = min(COHERENT_HZ, COHERENT_SHARE_OF_END * end)
        return 1 / (1 + (self.nodes / coherent) ** INSPIRAL_ROLL_OFF)

    def reference_distance(self, chirp_mass: float) -> float:
        """Return the distance in Mpc at which sizes are near 1, and so within float32."""
        return float(effective_distance(chirp_mass, self.unit))

    @cached_property
    def travel_time(self) -> float:
        """The longest that light takes from the loudest detector to another."""
        gaps = [np.linalg.norm(each.location - self.sites[0].location) for each in self.sites]
        return float(max(gaps)) / SPEED_OF_LIGHT

    @cached_property
    def _offsets(self) -> np.ndarray:
        return self.merger_times - self.merger_times[0]

    @cached_property
    def _shifted(self) -> np.ndarray:
        """The data at each delay, less the nodes' own phase: (detectors, delays, nodes)."""
        reach = math.ceil((self.travel_time + abs(self._offsets).max()) / SHIFT_STEP) + 1
        angles = 2 * np.pi * SHIFT_STEP * np.arange(-reach, reach + 1)[:, None]
        sharing = to_nodes(self.nodes, self.bins, np.eye(len(self.bins))).astype(np.float32)
        terms = self.d_h.astype(np.complex64)[:, None] * phasor(angles * self.bins)
        at_nodes = terms.real @ sharing + 1j * (terms.imag @ sharing)
        return at_nodes * phasor(-angles * self.nodes)

    @cached_property
    def _node_h_h(self) -> np.ndarray:
        return to_nodes(self.nodes, self.bins, self.h_h).astype(np.float32)

    @cached_property
    def _through_the_day(self) -> np.ndarray:
        """Interpolates from `HARMONICS` times round the day to the nodes' own times."""
        turned = sidereal_time(self.merger_times[0], self.times) - self.sidereal_time
        gaps = turned - 2 * np.pi * np.arange(HARMONICS)[:, None] / HARMONICS
        return ((1 + 2 * np.cos(gaps) + 2 * np.cos(2 * gaps)) / HARMONICS).astype(np.float32)

    @cached_property
    def sidereal_time(self) -> float:
        """Greenwich's at the merger, in radians."""
        return float(sidereal_time(self.merger_times[0]))

    def project(self, ra: np.ndarray, dec: np.ndarray) -> Projected:
        """Return the data for waves that reach the loudest detector when the fiducial one does."""
        day = 2 * np.pi * np.arange(HARMONICS) / HARMONICS
        hour_angles = (self.sidereal_time - ra[:, None] + day).ravel()
        responses = [each.response(hour_angles, dec.repeat(HARMONICS), 0.0) for each in self.sites]
        first_delay = responses[0].delay[::HARMONICS, None]
        angular = (2 * np.pi * self.nodes).astype(np.float32)

        d_h = np.zeros((len(ra), 2, self.n_nodes), np.complex64)
        power = np.zeros((len(ra), self.n_nodes), np.float32)
        cross = np.zeros(power.shape, np.complex64)
        for index, response in enumerate(responses):
            f_plus, f_cross, delay = (values.reshape(-1, HARMONICS) for values in response)
            shifts = delay - first_delay - self._offsets[index]
            table = self._shifted[index]
            data = table[np.rint(shifts[:, 0] / SHIFT_STEP).astype(int) + len(table) // 2]
            data *= phasor(shifts.astype(np.float32) @ self._through_the_day * angular)
            pattern = (f_plus + 1j * f_cross).astype(np.complex64) @ self._through_the_day
            conjugate = pattern.conj()
            d_h[:, 0] += pattern * data
            d_h[:, 1] += conjugate * data
            weighted = pattern * self._node_h_h[index]
            power += (weighted * conjugate).real
            cross += weighted * pattern
        return Projected(d_h, power, cross)

    def geocentre_to_loudest(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """Return the seconds by which the merger reaches the loudest detector later."""
        return self.sites[0].response(self.sidereal_time - ra, dec, 0.0).delay
