"""The likelihood of sources in one detector, by relative binning.

The summary data give (d|h0) and (h0|h0) at each node, for a fiducial waveform h0. At the distance
D, a source's waveform is ``h0 * size * exp(-1j * lag) * reference distance / D``, and

    sigma**2 = sum size**2 (h0|h0),                                                           (1)
    snr = | sum size exp(1j lag) (d|h0) | / sigma,                                            (2)
    optimal snr = sigma * reference distance / D.                                             (3)

With the constant phase integrated out, the log of the likelihood ratio against noise is

    loglr = log I0(snr * optimal snr) - optimal snr**2 / 2.                                   (4)

A waveform's phase depends on the frequency only through the mass times the frequency. So one
waveform serves every nearby chirp mass. Let s be the log of the chirp mass over that of the
waveform made, phi the phase of h0, and a prime the derivative in log frequency. For a merger t
seconds later, the size grows by ``exp(5 s / 6)``, and

    lag(s, t) = lag + s (lag' + phi') + s**2 phi'' / 2 + 2 pi f t.                            (5)
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import i0e

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.parameters import Shape, Sources, lighter_mass
from pycbc_dlwave.simulation.waveforms import spectra

COHERENT_HZ = 200.0
"""Every likely source stays in phase with the fiducial waveform up to here."""


class Waveforms(NamedTuple):
    """Sources at the reference distance, against the fiducial waveform: (sources, nodes)."""

    size: np.ndarray
    lag: np.ndarray
    """In radians, and unwrapped."""


def log_likelihood_ratio(snr: np.ndarray, optimal_snr: np.ndarray) -> np.ndarray:
    """Return equation (4)."""
    product = snr * optimal_snr
    return np.log(i0e(product)) + product - optimal_snr**2 / 2


@dataclass(frozen=True, eq=False)
class Likelihood:
    """One event's summary data, at the nodes that hold any of the signal."""

    chirp_mass: float
    """The finder's, at which waveforms are made."""
    frequencies: np.ndarray
    """Evenly spaced in their log."""
    d_h: np.ndarray
    h_h: np.ndarray
    unit: float
    """The fiducial amplitude is ``unit * f ** (-7 / 6)``."""
    phase: np.ndarray
    phase_slope: np.ndarray
    phase_curvature: np.ndarray
    """The fiducial phase, and its first two derivatives in log frequency."""

    @classmethod
    def of(cls, summary: SummaryData, chirp_mass: float) -> "Likelihood":
        """Return the likelihood of summary data whose fiducial waveform has that chirp mass."""
        d_h, h_h, unit = summary.on_nodes()
        sounding = np.flatnonzero(h_h)
        kept = slice(sounding[0], sounding[-1] + 1)
        frequencies = summary.nodes[kept]
        phases = summary.smooth_phase(frequencies)
        return cls(chirp_mass, frequencies, d_h[kept], h_h[kept], unit, *phases)

    @property
    def reference_distance(self) -> float:
        """The fiducial waveform's, in Mpc. It keeps sizes near 1, and so within float32."""
        return float(effective_distance(self.chirp_mass, self.unit))

    def loglr(self, sources: Sources) -> np.ndarray:
        """Return the log likelihood ratio of any sources near the event, each made afresh."""
        size, lag = self.make_waveforms(sources.shape, sources.mchirp)
        lag = lag + 2 * np.pi * self.frequencies * sources.delay[:, None]
        snr, sigma = self.filter(Waveforms(size, lag))
        return log_likelihood_ratio(snr, sigma * self.reference_distance / sources.distance)

    def filter(self, waveforms: Waveforms) -> tuple[np.ndarray, np.ndarray]:
        """Return each waveform's SNR and sigma, by equations (2) and (1)."""
        sigma = self.sigma(waveforms)
        return abs((waveforms.size * phasor(waveforms.lag)) @ self.d_h) / sigma, sigma

    def sigma(self, waveforms: Waveforms) -> np.ndarray:
        """Return equation (1)."""
        return np.sqrt(waveforms.size**2 @ self.h_h)

    def make_waveforms(self, shape: Shape, chirp_mass: np.ndarray | float) -> Waveforms:
        """Return the waveforms of binaries that merge when the fiducial waveform does."""
        mass2 = lighter_mass(chirp_mass, shape.q)
        stars = mass2 * shape.q, mass2, shape.spin1z, shape.spin2z, shape.lambda1, shape.lambda2
        at_one_mpc = spectra(np.column_stack(stars), self.frequencies)
        fiducial = self.unit * self.frequencies ** (-7 / 6) * np.exp(-1j * self.phase)
        ratio = (at_one_mpc * (1 / (fiducial * self.reference_distance))).astype(np.complex64)
        return Waveforms(abs(ratio), self._unwrap_lag(ratio))

    def _unwrap_lag(self, ratio: np.ndarray) -> np.ndarray:
        """Return the lag of ``ratio``, counted from the first node's.

        Between nodes it may step by whole turns at either end of the band. But its steps change
        slowly, and at `COHERENT_HZ` they are under half a turn.
        """
        steps = -np.angle(ratio[:, 1:] * ratio[:, :-1].conj())
        sounding = ratio[:, 1:] != 0
        jumps = np.rint(np.diff(steps, prepend=0) / (2 * np.pi))
        turns = np.cumsum(jumps * sounding, axis=1)
        coherent = min(np.searchsorted(self.frequencies, COHERENT_HZ), steps.shape[1] - 1)
        steps -= 2 * np.pi * (turns - turns[:, coherent, None]) * sounding
        return np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1, dtype=float)

    def move(self, waveforms: Waveforms, log_mass: np.ndarray, delay: np.ndarray) -> Waveforms:
        """Return waveforms at other chirp masses and merger times, by equation (5)."""
        spacing = np.log(self.frequencies[1] / self.frequencies[0])
        lag_slope = np.gradient(waveforms.lag, spacing, axis=1, edge_order=2)
        s = log_mass[:, None]
        lag = waveforms.lag + s * (lag_slope + self.phase_slope + s * self.phase_curvature / 2)
        lag += delay[:, None] * (2 * np.pi * self.frequencies)
        return Waveforms(waveforms.size * np.exp(5 / 6 * s).astype(np.float32), lag)
