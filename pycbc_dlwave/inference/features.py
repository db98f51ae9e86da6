"""What the estimating networks see: a reference template, the PSD, and what the template leaves.

Training and estimation make these features with one function, from summary data at the nodes. The
scalings below bring each to about zero mean and unit spread. The shipped weights depend on them.
Shapes: ``n`` examples and ``k`` coefficients.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, compiled, multiply, precise_matmul, rotate
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.finder.newton import LEAST_POWER, Binned, newton
from pycbc_dlwave.finder.relative_binning import N_NODES, nodes_of
from pycbc_dlwave.networks.estimators import SEEN_COEFFICIENTS, SUMMARY_PIECES

COEFFICIENT_KNEE = 4.0
"""A coefficient is linear up to this many of the family's standard deviations, then logarithmic."""
LOG_MASS_CENTRE = 0.5
LOG_MASS_SPREAD = 1 / 3
"""Of the log of the chirp mass, for two neutron stars."""
LOG_SNR_CENTRE = 3.3
"""An SNR of 26. The logs of the SNRs trained on have a spread of about 1."""
RESIDUAL_KNEE = 2.0
"""A piece's residual is linear up to this many of the noise's standard deviations."""
NOISE_FLOOR = 1e-6
"""Of the total power. It is added to each piece's, so that an empty one has a residual of zero."""
POWER_FLOOR = 1e-4
LOG_POWER_CENTRE = -6.0
LOG_POWER_SPREAD = 3.0
"""The log of a piece's share of the power runs from that of the floor, -9.2, to about -2."""
_LEAST_SCALE = 1e-12


@dataclass(frozen=True)
class Reference:
    """The networks' input, and the chirp mass of the template that it describes."""

    features: np.ndarray
    chirp_mass: np.ndarray


@lru_cache(maxsize=4)
def node_basis(family: Family) -> np.ndarray:
    """Return the family's phase per unit coefficient: (k, nodes)."""
    return family.basis(nodes_of(family.grid))[1:].astype(np.float32)


@lru_cache(maxsize=4)
def _coefficient_spreads(family: Family) -> np.ndarray:
    return family.members[:, :SEEN_COEFFICIENTS].std(axis=0)


def _sum_pieces(values: Tensor) -> Tensor:
    return ops.sum(ops.reshape(values, (-1, SUMMARY_PIECES, N_NODES // SUMMARY_PIECES)), axis=2)


@compiled
def _refit(
    real: Tensor,
    imag: Tensor,
    h_h: Tensor,
    size: Tensor,
    basis: Tensor,
    offset: Tensor,
    precision: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the step to the nearest peak, the SNR there, and the pieces' features."""
    power = h_h * size * size
    problem = Binned(real * size, imag * size, power, basis, offset, precision)
    step = newton(problem, ops.zeros_like(offset)).step
    real, imag = rotate(real, imag, precise_matmul(step, basis))

    # Turn the data to the template's constant phase, so that the signal lies in the real part.
    total = ops.sum(power, axis=1, keepdims=True) + LEAST_POWER
    factor_real = ops.sum(real * size, axis=1, keepdims=True) / total
    factor_imag = ops.sum(imag * size, axis=1, keepdims=True) / total
    scale = ops.sqrt(factor_real * factor_real + factor_imag * factor_imag) + _LEAST_SCALE
    real, imag = multiply(real, imag, factor_real / scale, -factor_imag / scale)

    noise = ops.sqrt(_sum_pieces(h_h) + NOISE_FLOOR * total)
    log_power = ops.log(_sum_pieces(h_h) / total + POWER_FLOOR)
    features = [
        ops.arcsinh(_sum_pieces(real - scale * h_h * size) / noise / RESIDUAL_KNEE),
        ops.arcsinh(_sum_pieces(imag) / noise / RESIDUAL_KNEE),
        (log_power - LOG_POWER_CENTRE) / LOG_POWER_SPREAD,
    ]
    snr = scale * ops.sqrt(total)
    return step, snr[:, 0], ops.concatenate(features, axis=1)


def fit_reference(
    family: Family, d_h: np.ndarray, h_h: np.ndarray, coefficients: np.ndarray
) -> Reference:
    """Refit templates under the family's widest prior, and describe them and what they leave.

    ``d_h`` and ``h_h``, (n, nodes), are the summary data of fiducial waveforms that have the phase
    of ``coefficients`` and the amplitude ``f ** (-7 / 6)``.
    """
    nodes = nodes_of(family.grid)
    prior = family.mass_bin(coefficients), WIDEST_PRIOR
    derived = family.derived(coefficients, WIDEST_PRIOR)
    size = amplitude(derived, nodes) * taper(derived, nodes, family.cut_off_width[prior][:, None])
    offset = coefficients - family.prior_mean[prior]
    precision = family.prior_precision[prior]
    arrays = d_h.real, d_h.imag, h_h, size, node_basis(family), offset, precision
    step, snr, pieces = _refit(*(array.astype(np.float32) for array in arrays))

    coefficients = coefficients + step
    derived = family.derived(coefficients, WIDEST_PRIOR)
    chirp_mass = chirp_mass_of(derived)
    seen = coefficients[:, :SEEN_COEFFICIENTS] / _coefficient_spreads(family)
    columns = (
        np.arcsinh(seen / COEFFICIENT_KNEE) * COEFFICIENT_KNEE,
        (np.log(chirp_mass) - LOG_MASS_CENTRE) / LOG_MASS_SPREAD,
        np.log(snr + 1) - LOG_SNR_CENTRE,
        pieces,
    )
    return Reference(np.column_stack(columns).astype(np.float32), chirp_mass)
