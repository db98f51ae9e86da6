"""Draw a waveform's chirp mass, spin level and merger time from round the peak of its filter.

Near a waveform, a step x in those adds ``x @ basis`` to its lag. The complex SNR is then
``z = sum terms exp(1j x @ basis)``, and ``|z|**2 / 2`` is climbed. With the moments
``m1 = sum terms basis`` and ``m2 = sum terms basis basis``, its slope is ``-Im(m1 conj(z))`` and
its curvature ``Re(m2 conj(z) - m1 conj(m1))``.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.inference.binned import BinnedNetwork
from pycbc_dlwave.inference.likelihood import Waveforms

LOG_MASS = 0
LEVEL = 1
"""Axes of a step. The delay is the last, and any others before it have unit Gaussian priors."""
WIDEST_STEPS = (0.2, 1.0, 0.1)
"""In log chirp mass, level and seconds. They bound the proposal where the data say little."""
TRIALS = np.array(list(product(range(-4, 5, 2), range(-4, 5, 2), np.linspace(-4, 4, 25))), "f4")
"""Of chirp mass, level and time, in the inspiral's standard deviations. The highest is climbed."""
_ARE_APART = np.linalg.norm(TRIALS[:, None] - TRIALS, axis=2) > 2.9
SCORING_STEPS = 2
LONGEST_STEP = 0.15
"""Radians of phase, as a root mean square. In standard deviations it is this times the SNR."""
FLATTEST_SHARE = 1 / 2
"""Where the filter curves less than this share of the inspiral's curvature, that stands in."""
NARROW_VARIANCE = 1.15
"""Over that of the peak, whose tails are a little heavier than a Gaussian's."""
FLAT_STRETCH = 3.5
"""Only the band's quiet ends tell chirp mass from spin, so the peak has long tails that way."""
RUNNER_UP_STRETCH = 1.5
"""The second peak is not climbed, and so is less well known."""
CANDIDATES = np.array([4, 8, 6, 8])
LEAST_CANDIDATES = np.array([2, 1, 1, 1])
"""From the peak, from the stretched peak, from the runner-up, and from round the inspiral's."""
QUIET_SNR = 20.0
"""Above this a peak is ever more nearly a Gaussian, and the candidates are fewer."""
RIVAL_VARIANCE = 2.0
"""Candidates for rival peaks have this many times the inspiral's variance."""


def _apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _along(steps: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return (steps[:, None].astype(basis.dtype) @ basis)[:, 0]


@dataclass(frozen=True, eq=False)
class Inspiral:
    """A Gaussian likelihood of the lag in the inspiral, where it has no rival peaks."""

    weight: np.ndarray
    """The squared SNR at each node, of the whole signal: (n, nodes)."""
    early_weight: np.ndarray
    """The inspiral's part of that."""
    basis: np.ndarray
    """Less its weighted mean, which the constant phase takes up."""
    precision: np.ndarray
    """The prior's, on each axis."""
    curvature: np.ndarray
    root: np.ndarray
    """Turns unit Gaussian noise into steps, of which the delay depends on the last number alone."""
    best: np.ndarray
    """The step that best cancels each lag."""

    @classmethod
    def of(
        cls, data: BinnedNetwork, h_h: np.ndarray, waveforms: Waveforms, basis: np.ndarray
    ) -> "Inspiral":
        """Return that part of the likelihood of one virtual detector, which has this (h|h)."""
        weight = h_h * waveforms.size**2
        weight = weight * (
            data.squared_snr / (weight.sum(axis=1, keepdims=True, dtype=float) + 1e-30)
        )
        early = weight * data.inspiral_share
        basis = basis - _apply(basis, early / (early.sum(axis=1, keepdims=True) + 1e-30))[..., None]
        weighted = basis * early[:, None]
        precision = np.insert(np.array(WIDEST_STEPS) ** -2, -1, np.ones(basis.shape[1] - 3))
        curvature = weighted @ basis.swapaxes(1, 2) + np.diag(precision)
        root = np.linalg.inv(np.linalg.cholesky(curvature)).swapaxes(1, 2)
        best = -_apply(root @ root.swapaxes(1, 2), _apply(weighted, waveforms.lag))
        return cls(weight, early, basis, precision, curvature, root, best)

    def likest(self, lag: np.ndarray, axes: list[int]) -> np.ndarray:
        """Return the steps on some axes that are most like each lag, but for a constant phase."""
        weighted = self.basis[:, axes] * self.early_weight[:, None]
        curvature = self.curvature[:, axes][..., axes]
        return np.linalg.solve(curvature, weighted @ lag[..., None])[..., 0]

    @property
    def steps_per_level(self) -> np.ndarray:
        """How the best step changes if the level is held away from its own best."""
        level = self.root[:, LEVEL]
        return _apply(self.root, level) / np.sum(level**2, axis=1, keepdims=True)


class _CutGaussian(NamedTuple):
    """Gaussians for the inspiral's whitened steps, each cut to a range of the level."""

    centre: np.ndarray
    root: np.ndarray
    inverse_root: np.ndarray
    log_volume: np.ndarray
    level: np.ndarray
    """A unit vector: the level's direction in the noise that `root` is applied to."""
    ends: np.ndarray
    """Along it, (2, n). The vector points so that the range is mostly below zero."""

    @classmethod
    def of(
        cls,
        centre: np.ndarray,
        axes: np.ndarray,
        spreads: np.ndarray,
        to_level: np.ndarray,
        limits: np.ndarray,
    ) -> "_CutGaussian":
        root = axes * spreads[:, None]
        level = _along(to_level, root)
        length = np.linalg.norm(level, axis=1)
        ends = (limits - np.sum(to_level * centre, axis=1)) / length
        sign = np.where(ends.sum(axis=0) > 0, -1, 1)
        inverse_root = (axes / spreads[:, None]).swapaxes(1, 2)
        log_volume = np.log(np.sqrt(2 * np.pi) * spreads).sum(axis=1)
        level *= (sign / length)[:, None]
        return cls(centre, root, inverse_root, log_volume, level, np.sort(ends * sign, axis=0))

    def _tails(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the log of the probability below the upper end, and the range's share of that."""
        lower, upper = log_ndtr(self.ends)
        return upper, np.maximum(-np.expm1(lower - upper), 1e-300)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return points, (n, count, axes)."""
        upper, share = self._tails()
        below = upper + np.log1p(-share * rng.random((count, len(share))))
        wanted = ndtri_exp(below).clip(*self.ends).T
        noise = rng.standard_normal((*wanted.shape, self.centre.shape[1]))
        noise += self.level[:, None] * (wanted - _apply(noise, self.level))[..., None]
        return self.centre[:, None] + noise @ self.root.swapaxes(1, 2)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        upper, share = self._tails()
        noise = (points - self.centre[:, None]) @ self.inverse_root.swapaxes(1, 2)
        log_norm = self.log_volume + upper + np.log(share)
        return -np.einsum("nki,nki->nk", noise, noise) / 2 - log_norm[:, None]


def _two_highest(terms: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return each filter's best of `TRIALS`, and the best that is far from it: (2, n, axes)."""
    # Whitened, the basis is nearly the same for all, so one product tries them.
    tried = [LOG_MASS, LEVEL, -1]
    heights = abs(terms @ phasor(np.median(basis[:16, tried], axis=0).T @ TRIALS.T))
    first = heights.argmax(axis=1)
    second = np.argmax(heights * _ARE_APART[first], axis=1)
    points = np.zeros((2, *basis.shape[:2]))
    points[..., tried] = TRIALS[[first, second]]
    return points


def _climb(
    terms: np.ndarray, basis: np.ndarray, inspiral: Inspiral, peak: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each filter's peak near a whitened step, with the axes and curvatures there."""
    root = inspiral.root
    prior = root.swapaxes(1, 2) @ (inspiral.precision[:, None] * root)
    pull = _along(inspiral.precision * inspiral.best, root)
    weight = inspiral.weight.astype(np.float32)
    mean = _apply(basis, weight / (weight.sum(axis=1, keepdims=True) + 1e-30))
    basis = basis - mean[..., None]
    fisher = (basis * weight[:, None]) @ basis.swapaxes(1, 2) + prior
    inverse_fisher = np.linalg.inv(fisher + 1e-3 * np.eye(len(root[0])))
    longest = max(LONGEST_STEP * np.sqrt(weight.sum(axis=1).max()), 1)
    for step in range(SCORING_STEPS + 1):
        turned = terms * phasor(_along(peak, basis))
        turned *= turned.sum(axis=1, keepdims=True).conj()
        slope = -_apply(basis, np.ascontiguousarray(turned.imag)) - pull - _apply(prior, peak)
        if step < SCORING_STEPS:
            peak += _apply(inverse_fisher, slope).clip(-longest, longest)

    # With the mean taken out of the basis, m1 is nearly zero at the peak.
    curvature = (basis * turned.real[:, None]) @ basis.swapaxes(1, 2) + prior
    curvatures, axes = np.linalg.eigh(curvature)
    curvatures = np.maximum(curvatures, FLATTEST_SHARE)
    last_step = _along(slope, axes) / curvatures
    return (
        peak + _apply(axes, last_step.clip(-1 / np.sqrt(curvatures), 1 / np.sqrt(curvatures))),
        axes,
        curvatures,
    )


class Steps(NamedTuple):
    """A step for each waveform."""

    steps: np.ndarray
    snr: np.ndarray
    """There, if the lag is linear in the step."""
    log_volume: np.ndarray
    """The log of what it stands for, as one over its density would be if it were the only draw."""


def draw_steps(
    d_h: np.ndarray,
    waveforms: Waveforms,
    inspiral: Inspiral,
    sigma: np.ndarray,
    level_limits: np.ndarray,
    rng: np.random.Generator,
) -> Steps:
    """Draw a step for each waveform, within limits on its level.

    It is chosen by its SNR among a few candidates. Some come from the filter's highest peak, and
    the rest from the inspiral's wider one, in which noise near the merger raises rival peaks.
    """
    aligned = phasor(waveforms.lag + _along(inspiral.best, inspiral.basis))
    size = (waveforms.size / sigma[:, None]).astype(np.float32)
    terms = size * d_h.astype(np.complex64) * aligned
    basis = (inspiral.root.swapaxes(1, 2) @ inspiral.basis).astype(np.float32)
    highest, runner_up = _two_highest(terms, basis)
    peak, axes, curvatures = _climb(terms, basis, inspiral, highest)
    cut = inspiral.root[:, LEVEL], level_limits - inspiral.best[:, LEVEL]
    narrow = np.sqrt(NARROW_VARIANCE / curvatures)
    stretched = narrow * np.append(FLAT_STRETCH, np.ones(peak.shape[1] - 1))
    parts = [
        _CutGaussian.of(peak, axes, narrow, *cut),
        _CutGaussian.of(peak, axes, stretched, *cut),
        _CutGaussian.of(runner_up, axes, RUNNER_UP_STRETCH * narrow, *cut),
        _CutGaussian.of(peak / 2, axes, np.full(peak.shape, np.sqrt(RIVAL_VARIANCE)), *cut),
    ]
    squared_snr = inspiral.weight.sum(axis=1).max(initial=1)
    counts = np.clip(QUIET_SNR**2 / squared_snr * CANDIDATES, LEAST_CANDIDATES, CANDIDATES)
    mixture = list(zip(parts, counts.astype(int).tolist(), strict=True))
    points = np.hstack([part.draw(count, rng) for part, count in mixture])
    log_intensity = logsumexp([np.log(count) + x.log_density(points) for x, count in mixture], 0)

    lags = points.astype(np.float32) @ basis
    pairs = np.stack([terms.real, terms.imag], axis=2)
    by_cosine = np.cos(lags) @ pairs
    by_sine = np.sin(lags) @ pairs
    snr = np.hypot(by_cosine[..., 0] - by_sine[..., 1], by_cosine[..., 1] + by_sine[..., 0])
    log_likelihood = snr.astype(float) ** 2 / 2
    log_weights = log_likelihood - log_intensity
    chosen = np.arange(len(peak)), np.argmax(log_weights + rng.gumbel(size=snr.shape), axis=1)

    log_volume = np.logaddexp.reduce(log_weights, axis=1) - log_likelihood[chosen]
    log_volume += np.log(np.diagonal(inspiral.root, axis1=1, axis2=2)).sum(axis=1)
    steps = inspiral.best + _apply(inspiral.root, points[chosen])
    return Steps(steps, snr[chosen].astype(float), log_volume)
