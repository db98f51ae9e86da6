"""Complete each `Shape` to a source, by drawing its chirp mass, merger time and distance.

They are drawn from close fits to their conditional posterior. Each source then has the weight

    likelihood ratio * prior density * Jacobian / proposal density,

where the Jacobian is ``|d distance / d optimal snr|``, since a distance is drawn as an SNR.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.inference.likelihood import (
    COHERENT_HZ,
    Likelihood,
    Waveforms,
    log_likelihood_ratio,
)
from pycbc_dlwave.inference.parameters import Shape, Sources
from pycbc_dlwave.inference.prior import ExtrinsicPrior

INSPIRAL_ROLL_OFF = 6
"""Above `COHERENT_HZ`, the inspiral's weight falls as this power of the frequency."""
TIME_TRIALS = np.linspace(-4, 4, 17)
"""In the inspiral's standard deviations. The peak is sought at each, and then climbed."""
NEWTON_STEPS = 4
FLATTEST_SHARE = 1 / 3
"""Where the filter curves less than this share of the inspiral's curvature, that stands in."""
BACKTRACK = 1 / 5
"""A step from a flat shoulder can leap the peak. It is then taken again, at this much length."""
TAIL_DEGREES = 8
"""Of the Student's t from which chirp mass and time are drawn."""
RIVAL_SNR = 7.0
"""Noise near the merger raises rival peaks in time. (This over the SNR) squared looks for them."""
MOST_RIVAL_SHARE = 0.5
RIVAL_VARIANCE = 2.0
"""Those draws have this many times the inspiral's variance."""
SNR_PRIOR_POWER = 4.5
"""The optimal SNR's posterior is a unit Gaussian round the SNR, over this power of itself: 4 from
the prior, which is uniform in volume, and 1/2 from the integral over the phase. So it peaks at the
SNR less this over the SNR."""
LEAST_SHIFTED_SNR = 3.0
"""That expansion fails below this SNR."""
LEAST_OPTIMAL_SNR = 1e-3
"""Keeps a distance positive. Such a draw is far beyond the horizon, and so has no weight."""


class Draws(NamedTuple):
    """Sources, and the log of likelihood ratio times prior over the density they came from."""

    sources: Sources
    loglr: np.ndarray
    snr: np.ndarray
    log_weight: np.ndarray

    @classmethod
    def concatenate(cls, batches: list["Draws"]) -> "Draws":
        """Join batches end to end."""
        columns = zip(*(batch.sources for batch in batches), strict=True)
        return cls(
            sources=Sources(*map(np.concatenate, columns)),
            loglr=np.concatenate([batch.loglr for batch in batches]),
            snr=np.concatenate([batch.snr for batch in batches]),
            log_weight=np.concatenate([batch.log_weight for batch in batches]),
        )

    def reweighted(self, log_factor: np.ndarray) -> "Draws":
        """Return the draws with their weights multiplied."""
        return self._replace(log_weight=self.log_weight + log_factor)


class _StudentT(NamedTuple):
    """A Student's t in log chirp mass and merger time, for each source."""

    centre: np.ndarray
    """(sources, 2)."""
    root: np.ndarray
    """Cholesky factors of the curvature: (sources or 1, 2, 2)."""

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_normal(self.centre.shape)
        noise /= np.sqrt(rng.chisquare(TAIL_DEGREES, (len(noise), 1)) / TAIL_DEGREES)
        return self.centre + np.linalg.solve(self.root.swapaxes(1, 2), noise[..., None])[..., 0]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        squares = np.sum(((points - self.centre)[:, None] @ self.root) ** 2, axis=(1, 2))
        log_peak = np.log(self.root[:, 0, 0] * self.root[:, 1, 1] / (2 * np.pi))
        return log_peak - (TAIL_DEGREES / 2 + 1) * np.log1p(squares / TAIL_DEGREES)


@dataclass(frozen=True, eq=False)
class Inspiral:
    """A Gaussian likelihood of the phase below `COHERENT_HZ`, where it has no rival peaks.

    Its log is ``-sum(weight * lag**2) / 2``, for a lag whose weighted mean has been taken out.
    """

    weight: np.ndarray
    basis: np.ndarray
    """The lag per unit log chirp mass, and per second of delay, less their means: (2, nodes)."""

    @classmethod
    def of(cls, likelihood: Likelihood) -> "Inspiral":
        """Return that part of an event's likelihood."""
        weight = likelihood.h_h / (1 + (likelihood.frequencies / COHERENT_HZ) ** INSPIRAL_ROLL_OFF)
        basis = np.stack([likelihood.phase_slope, 2 * np.pi * likelihood.frequencies])
        return cls(weight, basis - (basis @ weight / weight.sum())[:, None])

    @cached_property
    def curvature(self) -> np.ndarray:
        """The Fisher matrix of log chirp mass and time."""
        return (self.basis * self.weight) @ self.basis.T

    def align(self, lag: np.ndarray) -> np.ndarray:
        """Return the log chirp mass and the time that best cancel each lag: (sources, 2)."""
        return -lag @ (self.basis * self.weight).T @ np.linalg.inv(self.curvature)

    def misfit(self, lag: np.ndarray) -> np.ndarray:
        """Return what no chirp mass, time and phase can cancel of each lag, in noise units."""
        left = lag + self.align(lag) @ self.basis
        left -= (left @ self.weight / self.weight.sum())[:, None]
        return left * np.sqrt(self.weight)


def _climb(terms: np.ndarray, inspiral: Inspiral) -> tuple[np.ndarray, np.ndarray]:
    """Return the step to the peak of each matched filter, and the curvature there.

    At a step x, the complex SNR is ``z = sum terms exp(1j x basis)``, and ``|z|**2 / 2`` is
    climbed. With the moments ``m1 = sum terms basis`` and ``m2 = sum terms basis basis``, its slope
    is ``-Im(m1 conj(z))`` and its curvature ``Re(m2 conj(z) - m1 conj(m1))``.
    """
    basis = inspiral.basis
    time_covariance = np.linalg.inv(inspiral.curvature)[1]
    trials = TIME_TRIALS[:, None] * time_covariance / np.sqrt(time_covariance[1])
    peak = trials[np.argmax(abs(terms @ phasor(trials @ basis).T), axis=1)]

    basis_pairs = (basis[:, None] * basis).reshape(4, -1)
    powers = np.vstack([np.ones(basis.shape[1]), basis, basis_pairs]).T
    step = np.zeros_like(peak)
    height = np.full(len(peak), -np.inf)
    peak_curvature = np.empty((len(peak), 2, 2))
    for _ in range(NEWTON_STEPS):
        moments = (terms * phasor((peak + step) @ basis)) @ powers
        z, m1, m2 = np.split(moments, [1, 3], axis=1)
        slope = -(m1 * z.conj()).imag
        curvature = (m2 * z.conj()).real.reshape(-1, 2, 2)
        curvature -= (m1[:, None] * m1[..., None].conj()).real
        excess = curvature - FLATTEST_SHARE * inspiral.curvature
        curvature[(excess[:, 0, 0] <= 0) | (np.linalg.det(excess) <= 0)] = inspiral.curvature

        rose = abs(z[:, 0]) > height
        peak[rose] += step[rose]
        height[rose] = abs(z[rose, 0])
        peak_curvature[rose] = curvature[rose]
        newton_step = np.linalg.solve(curvature, slope[..., None])[..., 0]
        step = np.where(rose[:, None], newton_step, BACKTRACK * step)
    return peak, peak_curvature


def _draw_optimal_snr(snr: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a draw for each source, and the log of its density."""
    noise = rng.standard_normal(len(snr))
    peak = snr - SNR_PRIOR_POWER / np.maximum(snr, LEAST_SHIFTED_SNR)
    return np.maximum(peak + noise, LEAST_OPTIMAL_SNR), -(noise**2 + np.log(2 * np.pi)) / 2


@dataclass(frozen=True, eq=False)
class Proposal:
    """Draws the rest of a source, given its shape."""

    likelihood: Likelihood
    extrinsic_prior: ExtrinsicPrior

    @cached_property
    def inspiral(self) -> Inspiral:
        """The likelihood's part that has one peak."""
        return Inspiral.of(self.likelihood)

    def complete(self, shape: Shape, rng: np.random.Generator) -> Draws:
        """Return a source of each shape.

        The weights still lack the stars' prior density, with the masses' in log chirp mass, and the
        density that the shapes were drawn from.
        """
        likelihood = self.likelihood
        waveforms = likelihood.make_waveforms(shape, likelihood.chirp_mass)
        points, log_point_density = self._draw_mass_and_time(waveforms, rng)
        log_mass, delay = points.T
        snr, sigma = likelihood.filter(likelihood.move(waveforms, log_mass, delay))
        optimal_snr, log_snr_density = _draw_optimal_snr(snr, rng)
        sources = Sources(
            mchirp=likelihood.chirp_mass * np.exp(log_mass),
            **shape._asdict(),
            delay=delay,
            distance=sigma * likelihood.reference_distance / optimal_snr,
        )

        loglr = log_likelihood_ratio(snr, optimal_snr)
        log_prior = self.extrinsic_prior.log_density(sources)
        log_jacobian = np.log(sources.distance / optimal_snr)
        log_proposal = log_point_density + log_snr_density
        return Draws(sources, loglr, snr, loglr + log_prior + log_jacobian - log_proposal)

    def _draw_mass_and_time(
        self, waveforms: Waveforms, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a draw for each waveform, (sources, 2), and the log of its density.

        Most come from the filter's highest peak, and the rest from the inspiral's wider one.
        """
        likelihood = self.likelihood
        inspiral = self.inspiral
        start = inspiral.align(waveforms.lag)
        aligned = phasor(waveforms.lag + start @ inspiral.basis)
        terms = waveforms.size * likelihood.d_h.astype(np.complex64) * aligned
        step, curvature = _climb(terms / likelihood.sigma(waveforms)[:, None], inspiral)
        narrow = _StudentT(start + step, np.linalg.cholesky(curvature))
        wide = _StudentT(start, np.linalg.cholesky(inspiral.curvature / RIVAL_VARIANCE)[None])

        wide_share = min(RIVAL_SNR**2 / likelihood.h_h.sum(), MOST_RIVAL_SHARE)
        from_wide = rng.random((len(start), 1)) < wide_share
        points = np.where(from_wide, wide.draw(rng), narrow.draw(rng))
        log_density = np.logaddexp(
            np.log(wide_share) + wide.log_density(points),
            np.log1p(-wide_share) + narrow.log_density(points),
        )
        return points, log_density
