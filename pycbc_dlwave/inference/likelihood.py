"""The true likelihood of sources, from heterodyned data.

A waveform depends on frequency only through the mass times the frequency. So one waveform serves
every chirp mass, merger time, phase and distance. Those four are drawn here for each shape, from
close fits to their conditional posterior; the phase is integrated out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import i0e

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.relative_binning import NODES, SummaryData
from pycbc_dlwave.inference.prior import Prior, Shape, lighter_mass

Waveforms = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From rows of two masses, spins and tides, and frequencies, to face-on spectra at 1 Mpc."""

COHERENT_HZ = 200.0
"""Every likely source stays in phase with the carrier up to here."""
TIME_TRIALS = np.linspace(-4, 4, 17)
"""In the inspiral's standard deviations. The peak is sought at each, and then climbed."""
NEWTON_STEPS = 4
TAIL_DEGREES = 8
"""Of the Student's t from which chirp mass and time are drawn."""
RIVAL_SNR = 7.0
"""Noise near the merger raises rival peaks in time. (This over the SNR) squared looks for them."""
HORIZON_SNR = 4.0
"""The prior ends at the distance where the finder's chirp would be this loud."""


class Draws(NamedTuple):
    """Sources, and the log of likelihood ratio times prior over the density they came from."""

    parameters: np.ndarray
    """Rows of chirp mass, a `Shape`, seconds from the carrier's merger, and distance in Mpc."""
    log_likelihood: np.ndarray
    snr: np.ndarray
    log_weight: np.ndarray


class _Peak(NamedTuple):
    """A Student's t in two dimensions, for each source."""

    centre: np.ndarray
    root: np.ndarray
    """Cholesky factors of the curvature."""

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(self.centre.shape)
        noise /= np.sqrt(rng.chisquare(TAIL_DEGREES, (len(noise), 1)) / TAIL_DEGREES)
        return self.centre + np.linalg.solve(self.root.swapaxes(1, 2), noise[..., None])[..., 0]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        squares = np.sum(((points - self.centre)[:, None] @ self.root) ** 2, axis=(1, 2))
        height = np.log(self.root[:, 0, 0] * self.root[:, 1, 1] / (2 * np.pi))
        return height - (TAIL_DEGREES / 2 + 1) * np.log1p(squares / TAIL_DEGREES)


def _climb(
    terms: np.ndarray, basis: np.ndarray, least: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the step along ``basis`` to each matched filter's peak, and the curvature there.

    ``least`` is the inspiral's curvature, which stands in wherever the filter's own is too flat.
    """
    spread = np.linalg.inv(least)[1]
    trials = TIME_TRIALS[:, None] * spread / np.sqrt(spread[1])
    peak = trials[np.argmax(abs(terms @ phasor(trials @ basis).T), axis=1)]
    products = np.vstack([np.ones(len(basis.T)), basis, (basis[:, None] * basis).reshape(4, -1)]).T
    step, height, at_peak = 0 * peak, np.full(len(peak), -1.0), np.empty((len(peak), 2, 2))
    for _ in range(NEWTON_STEPS):
        total, first, second = np.split(
            (terms * phasor((peak + step) @ basis)) @ products, [1, 3], 1
        )
        curvature = (second * total.conj()).real.reshape(-1, 2, 2)
        curvature -= (first[:, None] * first[..., None].conj()).real
        excess = curvature - least / 3
        curvature[(excess[:, 0, 0] <= 0) | (np.linalg.det(excess) <= 0)] = least
        # A step from a flat shoulder can leap the peak; it is then taken back, and shortened.
        rose = abs(total[:, 0]) > height
        peak[rose] += step[rose]
        height[rose], at_peak[rose] = abs(total[rose, 0]), curvature[rose]
        newton = np.linalg.solve(curvature, -(first * total.conj()).imag[..., None])[..., 0]
        step = np.where(rose[:, None], newton, step / 5)
    return peak, at_peak


@dataclass(frozen=True)
class Likelihood:
    """One event's likelihood and prior."""

    data: SummaryData
    chirp_mass: float
    """The finder's, at which waveforms are made."""
    horizon: float
    """The prior's greatest effective distance, in Mpc."""
    searched_seconds: float
    prior: Prior
    waveforms: Waveforms

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Frequencies, terms and power for the carrier ``unit * f ** (-7 / 6)``, and that unit."""
        terms, power, unit = self.data.on_nodes()
        kept = slice(*np.flatnonzero(power)[[0, -1]] + [0, 1])
        return NODES[kept], terms[kept], power[kept], unit

    @cached_property
    def _carrier(self) -> np.ndarray:
        """The carrier's phase, and its first two derivatives in log frequency."""
        return self.data.smooth_phase(self._nodes[0])

    def _relative(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """Return each waveform's amplitude over the carrier's, and its unwrapped phase lag."""
        frequencies, _, _, unit = self._nodes
        lighter = lighter_mass(self.chirp_mass, shape.q)
        spectra = self.waveforms(
            np.column_stack([lighter * shape.q, lighter, *shape[1:]]), frequencies
        )
        ratio = spectra * (np.exp(1j * self._carrier[0]) * frequencies ** (7 / 6) / unit)
        ratio = ratio.astype(np.complex64)
        sounding = ratio[:, 1:] != 0
        steps = -np.angle(ratio[:, 1:] * ratio[:, :-1].conj())
        # The lag may step by turns at either end of the band, but its steps change slowly.
        turns = np.cumsum(np.rint(np.diff(steps, prepend=0) / (2 * np.pi)) * sounding, axis=1)
        anchor = min(np.searchsorted(frequencies, COHERENT_HZ), steps.shape[1] - 1)
        steps -= 2 * np.pi * (turns - turns[:, anchor, None]) * sounding
        return abs(ratio), np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1, dtype=float)

    def _peaks(self, size: np.ndarray, lag: np.ndarray) -> tuple["_Peak", "_Peak"]:
        """Return the likelihood's peak in log chirp mass and time, and the inspiral's wider one."""
        frequencies, terms, power, _ = self._nodes
        trusted = power / (1 + (frequencies / COHERENT_HZ) ** 6)
        basis = np.stack([self._carrier[1], 2 * np.pi * frequencies])
        basis -= (basis @ trusted / trusted.sum())[:, None]
        least = (basis * trusted) @ basis.T
        start = -lag @ (basis * trusted).T @ np.linalg.inv(least)
        weighted = size * terms.astype(np.complex64) * phasor(lag + start @ basis)
        offset, curvature = _climb(weighted / np.sqrt(size**2 @ power)[:, None], basis, least)
        narrow = _Peak(start + offset, np.linalg.cholesky(curvature))
        return narrow, _Peak(start, np.linalg.cholesky(least / 2)[None])

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        """Complete each shape to a source. The weights lack the shapes' own density."""
        frequencies, terms, power, _ = self._nodes
        size, lag = self._relative(shape)
        narrow, wide = self._peaks(size, lag)
        share = min(RIVAL_SNR**2 / power.sum(), 0.5)
        points = np.where(rng.random((len(size), 1)) < share, wide.draw(rng), narrow.draw(rng))
        log_proposal = np.logaddexp(
            np.log(share) + wide.log_density(points), np.log1p(-share) + narrow.log_density(points)
        )
        stretch, time = points.T

        slope = np.gradient(lag, np.log(frequencies[1] / frequencies[0]), axis=1, edge_order=2)
        lag += stretch[:, None] * (
            slope + self._carrier[1] + stretch[:, None] * self._carrier[2] / 2
        )
        lag += time[:, None] * (2 * np.pi * frequencies)
        sigma = np.sqrt(size**2 @ power)
        snr = abs((size * phasor(lag)) @ terms) / sigma

        # Distance is drawn as the source's own SNR, whose prior falls as its fourth power.
        noise = rng.standard_normal(len(snr))
        own = np.maximum(snr - 4.5 / np.maximum(snr, 3) + noise, 1e-3)
        log_proposal -= (noise**2 + np.log(2 * np.pi)) / 2
        distance = sigma * np.exp(5 / 6 * stretch) / own
        log_likelihood = np.log(i0e(own * snr)) + own * snr - own**2 / 2

        chirp_mass = self.chirp_mass * np.exp(stretch)
        log_prior = np.log(3 * (distance / self.horizon) ** 3 / own / self.searched_seconds)
        log_prior += self.prior.log_mass_density(chirp_mass, shape.q)
        log_weight = np.where(
            distance < self.horizon, log_likelihood + log_prior - log_proposal, -np.inf
        )
        return Draws(
            np.column_stack([chirp_mass, *shape, time, distance]), log_likelihood, snr, log_weight
        )
