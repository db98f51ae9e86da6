"""Follow the turning of the Earth, which changes each detector's amplitude along a long chirp.

The change is slow, so it is a line in the time before the merger, and one linear fit finds it. A
template that was fitted without it has taken up a part of it, so its coefficients are fitted again.
"""

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.amplitudes import AmplitudePrior
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.newton import LEAST_POWER, LONGEST_TIME_STEP
from pycbc_dlwave.types.grid import POINTS_PER_BIN, to_bins

EARTH_RATE = 7.2921e-5
"""Radians a second. Over the sky, an antenna pattern changes by about its own size in a radian."""


def _bin_means(values: np.ndarray) -> np.ndarray:
    return to_bins(values) / POINTS_PER_BIN


def follow_rotation(
    amplitudes: np.ndarray, d_h: np.ndarray, h_h: np.ndarray, match: Match, prior: AmplitudePrior
) -> np.ndarray:
    """Return the detectors' amplitudes on the grid, (D, points), mended by that fit.

    ``d_h`` and ``h_h`` are each detector's in the grid's bins, along the template of ``match``.
    """
    family = match.family
    model = _bin_means(amplitudes)
    power = np.sum(abs(model) ** 2 * h_h, axis=0)
    share = power / (power.sum() + LEAST_POWER)

    # The mean amplitudes and phases have been fitted already, so each term is taken about its mean.
    angles = EARTH_RATE * np.maximum(match.track.times, -family.duration)
    angles -= _bin_means(angles) @ share
    basis = family.binned_basis - (family.binned_basis @ share)[:, None]
    (covariance,) = prior.covariance(h_h.sum(axis=1)[None], np.sqrt(power.sum()))
    axes = np.linalg.cholesky(covariance + LEAST_POWER * np.eye(len(covariance))).T
    axes = np.concatenate([axes, 1j * axes])
    terms = np.concatenate([-1j * basis[:, None] * model, axes[..., None] * _bin_means(angles)])

    count = family.n_coefficients
    precision = np.eye(len(terms))
    (precision[:count, :count],) = family.prior_precision[match.template.priors]
    (offset,) = match.template.coefficients - family.prior_mean[match.template.priors]
    gradient = np.einsum("pdb,db->p", terms.conj(), d_h - h_h * model).real
    gradient[:count] -= precision[:count, :count] @ offset
    precision[count - 1, count - 1] = LONGEST_TIME_STEP**-2
    information = np.einsum("pdb,qdb->pq", terms.conj() * h_h, terms).real
    step = np.linalg.solve(precision + information, gradient)

    phase = np.einsum("k,kp->p", step[:count], family.grid_basis[1:])
    phase -= _bin_means(phase) @ share
    return (amplitudes + (step[count:] @ axes)[:, None] * angles) * phasor(-phase)
