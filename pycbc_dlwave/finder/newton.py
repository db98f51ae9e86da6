"""Fit templates to binned data under a Gaussian prior, in batches, on the device.

The data have had a nearby template's phase taken out, which leaves terms z in bins. A step x in the
coefficients turns them by the phase x B, where B is the basis. With the amplitude and the constant
phase maximised over, the log posterior is

    ( |sum z exp(i x B)|**2 / sum power  -  (x + offset) precision (x + offset) ) / 2,

whose first term is the squared SNR. Shapes: ``n`` templates, ``k`` coefficients, ``b`` bins.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, argmax, pick, precise_matmul, rotate

NEWTON_STEPS = 3
DAMPING = 1e-5
"""Share of a curvature's diagonal that is added to it. It is far over the rounding of float32, so
that the curvature stays positive definite on any finite data."""
LONGEST_TIME_STEP = 0.1
"""Seconds. The time has no prior, so this bounds its steps where the data say nothing."""
LEAST_POWER = 1e-12
"""Stands in for the power of a template that lies wholly outside the band."""
TRIALS = 64
"""Each search scores this many offsets, squared."""
TRIAL_SPREAD = 2.6
"""In standard deviations. The peak so far is often a neighbour of the true one."""
SMALL_PHASE = 0.15
"""Radians. A direction in which one standard deviation turns the phase by less gets no trials."""
TRIAL_SNR = 10.0
"""Trials spread as if the signal were no louder than this: a loud one may be out of family."""


class Binned(NamedTuple):
    """A fitting problem, linearised round the templates whose phase was taken out of the data."""

    real: Tensor
    imag: Tensor
    power: Tensor
    """Expected squared SNR of each bin, up to a factor: (n, b)."""
    basis: Tensor
    """Phase per unit coefficient: (k, b) or (n, k, b)."""
    offset: Tensor
    """Those templates' coefficients less the prior's mean: (n, k)."""
    precision: Tensor
    """The prior's inverse covariance: (n, k, k)."""


class Peak(NamedTuple):
    """The peak of each template's posterior."""

    step: Tensor
    """What to add to the coefficients: (n, k)."""
    log_likelihood: Tensor
    log_evidence: Tensor
    """Laplace's approximation, but for the prior's own normalisation."""
    trial_curvature: Tensor
    """Inverse covariance for the next round of trials: (n, k, k)."""


def _damp(curvature: Tensor) -> Tensor:
    size = curvature.shape[-1]
    time_floor = np.zeros((size, size), "float32")
    time_floor[-1, -1] = LONGEST_TIME_STEP**-2
    return curvature * (1 + DAMPING * np.eye(size, dtype="float32")) + time_floor


def _centre(problem: Binned) -> tuple[Tensor, Tensor]:
    """Return the basis less its weighted mean, which the constant phase absorbs, and the power."""
    total = ops.sum(problem.power, axis=1) + LEAST_POWER
    mean = ops.sum(problem.basis * problem.power[:, None], axis=2) / total[:, None]
    return problem.basis - mean[..., None], total


def _metric(problem: Binned) -> Tensor:
    """Return the mean squared phase that a step makes, as a quadratic form: (n, k, k)."""
    basis, total = _centre(problem)
    products = precise_matmul(basis * problem.power[:, None], ops.swapaxes(basis, 1, 2))
    return products / total[:, None, None]


def _log_posterior(problem: Binned, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log posterior and the squared SNR at every sum of two steps: (n, i, j).

    The steps have the shapes (n, i, k) and (n, j, k). Phases add, so i * j trials cost
    i + j sines a bin and one matrix product.
    """
    basis, total = _centre(problem)
    real, imag = rotate(problem.real[:, None], problem.imag[:, None], precise_matmul(first, basis))
    angle = ops.swapaxes(precise_matmul(second, basis), 1, 2)
    rotation = ops.concatenate([ops.cos(angle), ops.sin(angle)], axis=1)
    sum_real = precise_matmul(ops.concatenate([real, -imag], axis=2), rotation)
    sum_imag = precise_matmul(ops.concatenate([imag, real], axis=2), rotation)
    snr_squared = (sum_real * sum_real + sum_imag * sum_imag) / total[:, None, None]

    # (a + b) P (a + b) = a P a + b P b + 2 a P b
    first = first + problem.offset[:, None]
    first_precision = precise_matmul(first, problem.precision)
    second_precision = precise_matmul(second, problem.precision)
    penalty = (
        ops.sum(first_precision * first, axis=2)[:, :, None]
        + ops.sum(second_precision * second, axis=2)[:, None]
        + 2 * precise_matmul(first_precision, ops.swapaxes(second, 1, 2))
    )
    return (snr_squared - penalty) / 2, snr_squared


def newton(problem: Binned, start: Tensor) -> Peak:
    """Climb the posterior from ``start`` by Gauss-Newton steps."""
    basis, total = _centre(problem)
    metric = _metric(problem)

    def improve(_: Tensor, step: Tensor) -> Tensor:
        real, imag = rotate(problem.real, problem.imag, ops.sum(step[..., None] * basis, axis=1))
        sum_real = ops.sum(real, axis=1, keepdims=True)
        sum_imag = ops.sum(imag, axis=1, keepdims=True)
        snr_squared = (sum_real * sum_real + sum_imag * sum_imag) / total[:, None]
        # The log likelihood's slope in each bin's phase is Im(conj(z) sum z) / sum power.
        phase_gradient = (real * sum_imag - imag * sum_real) / total[:, None]
        prior_gradient = -ops.sum(problem.precision * (problem.offset + step)[:, None], axis=2)
        gradient = ops.sum(basis * phase_gradient[:, None], axis=2) + prior_gradient
        curvature = _damp(problem.precision + snr_squared[..., None] * metric)
        return step + ops.solve(curvature, gradient[..., None])[..., 0]

    step = ops.fori_loop(0, NEWTON_STEPS, improve, start)
    no_step = ops.zeros_like(step)[:, None]
    log_posterior, snr_squared = _log_posterior(problem, step[:, None], no_step)
    log_volume = -ops.slogdet(_damp(problem.precision + snr_squared * metric))[1] / 2
    return Peak(
        step=step,
        log_likelihood=snr_squared[:, 0, 0] / 2,
        log_evidence=log_posterior[:, 0, 0] + log_volume,
        trial_curvature=problem.precision + ops.minimum(snr_squared, TRIAL_SNR**2) * metric,
    )


def _trial_axes(problem: Binned, curvature: Tensor) -> Tensor:
    """Return one-sigma steps, as rows, shrunk to nothing where they hardly turn the phase.

    Newton's method handles those directions, and trials along them only add prior penalty.
    """
    axes = ops.inv(ops.cholesky(_damp(curvature)))
    along_axes = problem._replace(basis=precise_matmul(axes, problem.basis))
    squared_phases, rotation = ops.eigh(_metric(along_axes))
    squared_phases = ops.maximum(squared_phases, 0)[..., None]
    principal_axes = precise_matmul(ops.swapaxes(rotation, 1, 2), axes)
    return principal_axes * squared_phases / (squared_phases + SMALL_PHASE**2)


def unit_trials(size: int) -> np.ndarray:
    """Return the two sets of offsets that `search` adds in pairs: (2 * `TRIALS`, size)."""
    # Fixed trials make the fit, and so every result, repeatable.
    trials = np.random.default_rng(0).standard_normal((2 * TRIALS, size))
    trials *= TRIAL_SPREAD / np.sqrt(2)
    trials[[0, TRIALS]] = 0  # The first pair stays where it is.
    return trials.astype(np.float32)


def search(problem: Binned, curvature: Tensor, trials: Tensor) -> Peak:
    """Try offsets round each template, spread by ``curvature``, and climb from the best."""
    steps = precise_matmul(trials, _trial_axes(problem, curvature))
    scores = _log_posterior(problem, steps[:, :TRIALS], steps[:, TRIALS:])[0]
    first = argmax(ops.max(scores, axis=2))
    second = argmax(ops.max(scores, axis=1)) + TRIALS
    best_pair = pick(steps[:, None], ops.stack([first, second], axis=1)[:, None])
    return newton(problem, ops.sum(best_pair, axis=(1, 2)))
