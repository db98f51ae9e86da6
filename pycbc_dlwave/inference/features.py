"""What the estimating networks see: a reference chirp, the noise curve, and the envelope left.

Training and estimation make the summary with one function, from data on `NODES`. Shapes: ``n``
examples and ``k`` coordinates.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, compiled, multiply, rotate
from pycbc_dlwave.family.amplitude import TIME_OFFSET, amplitude, taper
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.refinement import Binned, newton
from pycbc_dlwave.finder.relative_binning import NODES

SEEN_COORDINATES = 8
NODES_PER_PIECE = 4
PIECES = len(NODES) // NODES_PER_PIECE


@dataclass(frozen=True)
class Summary:
    """The networks' input, and the reference that their output counts from."""

    features: np.ndarray
    chirp_mass: np.ndarray
    merger_time: np.ndarray
    """From the time zero of the coordinates that the data were dechirped by."""
    scale: np.ndarray
    """The reference's amplitude, in the unit that the data's power is of."""
    snr: np.ndarray


@cache
def node_basis() -> np.ndarray:
    """Return the family's phase per unit coordinate: (k, nodes)."""
    return load_family().basis(NODES)[1:].astype(np.float32)


def reference_shape(coefficients: np.ndarray) -> np.ndarray:
    """Return the most likely amplitude of chirps, over ``f ** (-7 / 6)``: (n, nodes)."""
    family = load_family()
    derived, width = (
        family.derived(coefficients, 0),
        family.cut_off_width[family.mass_bin(coefficients), 0],
    )
    return amplitude(derived, NODES) * taper(derived, NODES, width[:, None])


def _pieces(values: Tensor) -> Tensor:
    return ops.sum(ops.reshape(values, (-1, PIECES, NODES_PER_PIECE)), axis=2)


@compiled
def _refit(
    real: Tensor, imag: Tensor, power: Tensor, shape: Tensor, offset: Tensor, precision: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the step to the nearest peak, the scale and SNR there, and the envelope's features."""
    basis, weight = node_basis(), power * shape * shape
    problem = Binned(
        real * shape, imag * shape, weight, ops.convert_to_tensor(basis), offset, precision
    )
    step = newton(problem, ops.zeros_like(offset)).step
    real, imag = rotate(real, imag, ops.matmul(step, basis))
    total = ops.sum(weight, axis=1, keepdims=True) + 1e-12
    fit_real, fit_imag = (ops.sum(x * shape, axis=1, keepdims=True) / total for x in (real, imag))
    scale = ops.sqrt(fit_real * fit_real + fit_imag * fit_imag) + 1e-12
    real, imag = multiply(real, imag, fit_real / scale, -fit_imag / scale)
    noise = ops.sqrt(_pieces(power) + 1e-6 * total)
    features = [
        ops.arcsinh(_pieces(real - scale * power * shape) / noise / 2),
        ops.arcsinh(_pieces(imag) / noise / 2),
        ops.log(_pieces(power) / total + 1e-4) / 3 + 2,
    ]
    return step, scale[:, 0], (scale * ops.sqrt(total))[:, 0], ops.concatenate(features, axis=1)


def summarise(terms: np.ndarray, power: np.ndarray, coefficients: np.ndarray) -> Summary:
    """Refit chirps under the family's widest prior, and describe them and what they leave.

    ``terms`` and ``power``, (n, nodes), are those of a `SummaryData` whose carrier has the phase
    of ``coefficients`` and the amplitude ``f ** (-7 / 6)``.
    """
    family = load_family()
    cell = family.mass_bin(coefficients)
    arrays = (
        *(terms.real, terms.imag, power, reference_shape(coefficients)),
        *(coefficients - family.prior_mean[cell, 0], family.prior_precision[cell, 0]),
    )
    step, scale, snr, envelope = _refit(*(array.astype(np.float32) for array in arrays))
    coefficients = coefficients + step
    derived = family.derived(coefficients, 0)
    chirp_mass = chirp_mass_of(derived)
    seen = (coefficients / _spreads())[:, :SEEN_COORDINATES]
    columns = (
        np.arcsinh(seen / 4) * 4,
        3 * np.log(chirp_mass) - 1.5,
        np.log(snr + 1) - 3.3,
        envelope,
    )
    merger_time = coefficients[:, -1] - derived[:, TIME_OFFSET]
    return Summary(np.column_stack(columns).astype("f4"), chirp_mass, merger_time, scale, snr)


@cache
def _spreads() -> np.ndarray:
    return load_family().members.std(axis=0)
