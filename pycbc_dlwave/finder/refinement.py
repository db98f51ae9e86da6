"""Fit chirps to dechirped, binned data under a Gaussian prior, in batches.

Shapes: ``n`` chirps, ``k`` coordinates, ``b`` bins.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, compiled, pick, rotate
from pycbc_dlwave.conditioning.multiband import POINTS
from pycbc_dlwave.family.constants import N_COEFFICIENTS
from pycbc_dlwave.family.file import load_family

POINTS_PER_BIN = 64
NEWTON_STEPS = 3
DAMPING = 1e-5
"""Share of the curvature's diagonal that is added to it, to keep it invertible in float32."""
LONGEST_TIME_STEP = 0.1
"""Seconds. The time has no prior, so this bounds its steps where the data say nothing."""
TRIALS = 64
"""Each search scores this many offsets, squared."""
TRIAL_SPREAD = 2.6
"""In standard deviations. The peak so far is often a neighbour of the true one."""
SMALL_TURN = 0.15
"""Radians."""
TRIAL_SNR = 10.0
"""Trials spread as if the chirp were no louder than this: a loud one may be out of family."""


def to_bins(values: Tensor, library: Any = np) -> Tensor:
    """Sum values at `POINTS` into bins, with NumPy or ``keras.ops``."""
    return library.sum(library.reshape(values, (*values.shape[:-1], -1, POINTS_PER_BIN)), axis=-1)


BIN_FREQUENCIES = to_bins(POINTS) / POINTS_PER_BIN


class Binned(NamedTuple):
    """A fitting problem, linearised round the chirps that the data were dechirped by."""

    real: Tensor
    imag: Tensor
    power: Tensor
    """Expected squared SNR of each bin, up to a factor: (n, b)."""
    basis: Tensor
    """Phase per unit coordinate: (k, b) or (n, k, b)."""
    offset: Tensor
    """Those chirps' coordinates less the prior's mean: (n, k)."""
    precision: Tensor
    """The prior's inverse covariance: (n, k, k)."""


class Fit(NamedTuple):
    """Fitted chirps."""

    step: Tensor
    """What to add to the coordinates: (n, k)."""
    log_likelihood: Tensor
    log_evidence: Tensor
    """Laplace's approximation, but for the prior's own normalisation."""
    trial_curvature: Tensor
    """Inverse covariance for the next round of trials: (n, k, k)."""


def _damped(curvature: Tensor) -> Tensor:
    floor = np.diag([*np.zeros(N_COEFFICIENTS - 1), LONGEST_TIME_STEP**-2]).astype("float32")
    return curvature * (1 + DAMPING * np.eye(N_COEFFICIENTS, dtype="float32")) + floor


def _centred(problem: Binned) -> tuple[Tensor, Tensor]:
    """Return the basis less its weighted mean, which the chirp's phase absorbs, and the power."""
    total = ops.sum(problem.power, axis=1) + 1e-12
    mean = ops.sum(problem.basis * problem.power[:, None], axis=2) / total[:, None]
    return problem.basis - mean[..., None], total


def _metric(problem: Binned) -> Tensor:
    """Return the mean squared phase that a step makes, as a quadratic form: (n, k, k)."""
    basis, total = _centred(problem)
    products = ops.matmul(basis * problem.power[:, None], ops.swapaxes(basis, 1, 2))
    return products / total[:, None, None]


def _log_posterior(problem: Binned, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the log posterior and the squared SNR at every sum of two steps: (n, i, j).

    The steps have the shapes (n, i, k) and (n, j, k). Phases add, so i * j trials cost
    i + j sines a bin and one matrix product.
    """
    basis, total = _centred(problem)
    real, imag = rotate(problem.real[:, None], problem.imag[:, None], ops.matmul(first, basis))
    angle = ops.swapaxes(ops.matmul(second, basis), 1, 2)
    turn = ops.concatenate([ops.cos(angle), ops.sin(angle)], axis=1)
    sum_real = ops.matmul(ops.concatenate([real, -imag], axis=2), turn)
    sum_imag = ops.matmul(ops.concatenate([imag, real], axis=2), turn)
    snr_squared = (sum_real * sum_real + sum_imag * sum_imag) / total[:, None, None]

    first = first + problem.offset[:, None]
    pull = ops.matmul(first, problem.precision)
    penalty = (
        ops.sum(pull * first, axis=2)[:, :, None]
        + ops.sum(ops.matmul(second, problem.precision) * second, axis=2)[:, None]
        + 2 * ops.matmul(pull, ops.swapaxes(second, 1, 2))
    )
    return (snr_squared - penalty) / 2, snr_squared


def newton(problem: Binned, start: Tensor) -> Fit:
    """Climb the posterior from ``start`` by Gauss-Newton steps."""
    basis, total = _centred(problem)
    metric = _metric(problem)

    def improve(_: Tensor, step: Tensor) -> Tensor:
        real, imag = rotate(problem.real, problem.imag, ops.sum(step[..., None] * basis, axis=1))
        sum_real, sum_imag = ops.sum(real, 1, keepdims=True), ops.sum(imag, 1, keepdims=True)
        snr_squared = (sum_real * sum_real + sum_imag * sum_imag) / total[:, None]
        torque = (real * sum_imag - imag * sum_real) / total[:, None]
        pull = ops.sum(problem.precision * (problem.offset + step)[:, None], axis=2)
        gradient = ops.sum(basis * torque[:, None], axis=2) - pull
        curvature = _damped(problem.precision + snr_squared[..., None] * metric)
        return step + ops.solve(curvature, gradient[..., None])[..., 0]

    step = ops.fori_loop(0, NEWTON_STEPS, improve, start)
    peak = _log_posterior(problem, step[:, None], ops.zeros_like(step)[:, None])
    log_posterior, snr_squared = (value[:, 0] for value in peak)
    information = snr_squared[..., None] * metric
    log_volume = -ops.slogdet(_damped(problem.precision + information))[1] / 2
    trial_information = ops.minimum(snr_squared, TRIAL_SNR**2)[..., None] * metric
    return Fit(
        step,
        snr_squared[:, 0] / 2,
        log_posterior[:, 0] + log_volume,
        problem.precision + trial_information,
    )


def _trial_axes(problem: Binned, curvature: Tensor) -> Tensor:
    """Return one-sigma steps, as rows, shrunk to nothing where they hardly turn the phase.

    Newton's method handles those directions, and trials along them only add prior penalty.
    """
    axes = ops.inv(ops.cholesky(_damped(curvature)))
    turns, rotation = ops.eigh(_metric(problem._replace(basis=ops.matmul(axes, problem.basis))))
    turns = ops.maximum(turns, 0)[..., None]
    return ops.matmul(ops.swapaxes(rotation, 1, 2), axes) * turns / (turns + SMALL_TURN**2)


@cache
def _tables(first: int, stop: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the basis at some points and in their bins, and the trials' unit offsets."""
    basis = load_family().grid_basis[:, first:stop]
    # Fixed trials make the fit, and so every result, repeatable. The first stays where it is.
    trials = np.random.default_rng(0).standard_normal((2 * TRIALS, N_COEFFICIENTS))
    trials *= TRIAL_SPREAD / np.sqrt(2)
    trials[[0, TRIALS]] = 0
    tables = basis, to_bins(basis[1:]) / POINTS_PER_BIN, trials
    points, bins, offsets = (ops.convert_to_tensor(table.astype(np.float32)) for table in tables)
    return points, bins, offsets


@compiled
def _search(
    data: tuple[Tensor, Tensor, Tensor, Tensor],
    coefficients: Tensor,
    prior: tuple[Tensor, Tensor],
    curvature: Tensor,
    tables: tuple[Tensor, Tensor, Tensor],
) -> Fit:
    real, imag, power, used = data
    point_basis, bin_basis, trials = tables
    phase = point_basis[0] + ops.matmul(coefficients, point_basis[1:])
    real, imag = (to_bins(part, ops) * used for part in rotate(real, imag, phase))
    problem = Binned(real, imag, power * used, bin_basis, *prior)
    steps = ops.matmul(trials, _trial_axes(problem, curvature))
    scores = _log_posterior(problem, steps[:, :TRIALS], steps[:, TRIALS:])[0]
    row, column = (ops.argmax(ops.max(scores, axis=axis), axis=1) for axis in (2, 1))
    best = ops.stack([row, column + TRIALS], axis=1)
    return newton(problem, ops.sum(pick(steps[:, None], best[:, None]), axis=(1, 2)))


def search(
    data: tuple[Tensor, Tensor, Tensor],
    points: slice,
    used: np.ndarray,
    coefficients: np.ndarray,
    prior: tuple[np.ndarray, np.ndarray],
    curvature: np.ndarray,
) -> Fit:
    """Try offsets round each chirp, in the bins that are ``used``, and polish the best.

    ``data`` is a track's real and imaginary parts at ``points``, and its binned power. ``prior``
    is each chirp's cell and kind.
    """
    family = load_family()
    arrays = (
        used[points.start // POINTS_PER_BIN : points.stop // POINTS_PER_BIN],
        coefficients,
        coefficients - family.prior_mean[prior],
        family.prior_precision[prior],
    )
    used, coefficients, offset, precision = (array.astype(np.float32) for array in arrays)
    tables = _tables(points.start, points.stop)
    fit: Fit = _search((*data, used), coefficients, (offset, precision), curvature, tables)
    return fit


@cache
def _bin_basis() -> np.ndarray:
    return to_bins(load_family().grid_basis[1:]) / POINTS_PER_BIN


def seed_curvature(coefficients: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Return the inverse covariance of chirps known only to a lattice step, given their power."""
    family, weight = load_family(), power / power.sum(axis=1, keepdims=True)
    basis = _bin_basis() - np.einsum("kb,nb->nk", _bin_basis(), weight)[..., None]
    lattice_precision = 8 * (basis * weight[:, None]) @ basis.swapaxes(1, 2)
    return (family.prior_precision[family.mass_bin(coefficients), 0] + lattice_precision).astype(
        "f4"
    )
