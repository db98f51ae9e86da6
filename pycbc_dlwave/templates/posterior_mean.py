"""Average the family's templates over their posterior.

In a quiet signal, noise near the merger raises several peaks of like height. The highest is
often not the true one, and their average lies nearer the truth than it does.
"""

from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.common.sampling import Mixture, normalise_weights, resample
from pycbc_dlwave.family.amplitude import taper
from pycbc_dlwave.family.basis import PRIOR_WIDENING, WIDEST_PRIOR
from pycbc_dlwave.finder.relative_binning import SummaryData

SPREADS = (1.0, 2.0, 4.0, 8.0)
"""Draws lie this many times wider than the highest peak, wherever the data set its width."""
DRAWS = 40_000
"""For each of the family's priors, shared equally between the spreads."""
WIDEST_PRIOR_LOG_ODDS = -2.0
"""Against each narrower prior: few neutron stars can have tidal deformabilities above 1000."""
MERGED_BINS = 4
"""The likelihood of a draw is summed over bins this many times wider, which is as much faster."""
KEPT_DRAWS = 300
"""Equally weighted templates that are averaged."""


@dataclass(frozen=True)
class _Draws:
    """Templates drawn under one of the family's priors."""

    steps: np.ndarray
    """Coefficients less the fiducial waveform's: (draws, coefficients)."""
    log_weights: np.ndarray
    factors: np.ndarray
    """The complex number that best fits each template to the data: (d|h) / (h|h)."""
    cut_off: np.ndarray
    """The taper at merger, which they share: (bins,)."""


def posterior_mean(data: SummaryData) -> SummaryData:
    """Return noise-free summary data that hold the mean template, by importance sampling.

    Their fiducial waveform is the draw that lies nearest that mean.
    """
    rng = np.random.default_rng(0)  # The same data always give the same fit.
    basis = data.family.basis(data.frequencies)[1:]
    # A constant phase is fitted apart, so it is taken out of each basis vector.
    basis = basis - (basis @ data.h_h / data.h_h.sum())[:, None]
    by_prior = [_draw_templates(data, basis, index, rng) for index in range(data.family.n_priors)]

    weights = normalise_weights(np.concatenate([draws.log_weights for draws in by_prior]))
    chosen = resample(weights, KEPT_DRAWS, offset=0.5)
    phases = np.concatenate([draws.steps for draws in by_prior])[chosen] @ basis
    factors = np.concatenate([draws.factors for draws in by_prior])[chosen]
    cut_offs = np.array([draws.cut_off for draws in by_prior])[chosen // DRAWS]
    templates = phasor(-phases) * cut_offs

    d_h = factors @ templates / KEPT_DRAWS * data.h_h
    snr_squared = abs(templates.conj() @ d_h) ** 2 / (abs(templates) ** 2 @ data.h_h)
    nearest = phases[np.argmax(snr_squared)]
    return replace(data, d_h=d_h * phasor(nearest), phase=data.phase + nearest)


def _draw_templates(
    data: SummaryData, basis: np.ndarray, prior_index: int, rng: np.random.Generator
) -> _Draws:
    """Draw templates, each with the weight ``exp(snr**2 / 2) * prior / proposal``."""
    family = data.family
    fiducial = data.coefficients
    prior = family.mass_bin(fiducial), prior_index
    precision = family.prior_precision[prior] * PRIOR_WIDENING
    fiducial_offset = fiducial - family.prior_mean[prior]

    fisher_matrix = (basis * data.h_h) @ basis.T
    proposal = _proposal(fiducial_offset, precision, fisher_matrix)
    steps = proposal.draw_stratified(DRAWS, rng)

    derived = family.derived(fiducial, prior_index)
    cut_off = taper(derived, data.frequencies, family.cut_off_width[prior])
    d_h = _filter_templates(data.d_h * cut_off, basis, steps)
    h_h = data.h_h @ cut_off**2

    offsets = steps + fiducial_offset
    log_prior = family.log_prior_density[prior] - np.sum(offsets @ precision * offsets, axis=1) / 2
    if prior_index == WIDEST_PRIOR:
        log_prior += WIDEST_PRIOR_LOG_ODDS
    log_weights = abs(d_h) ** 2 / (2 * h_h) + log_prior - proposal.log_density(steps)
    return _Draws(steps, log_weights, d_h / h_h, cut_off)


def _proposal(offset: np.ndarray, precision: np.ndarray, fisher_matrix: np.ndarray) -> Mixture:
    """Return the Gaussian posteriors of the step, for a signal `SPREADS` times quieter.

    The likelihood peaks at a step of zero and the prior at ``-offset``.
    """
    curvatures = np.array([precision + fisher_matrix / spread**2 for spread in SPREADS])
    return Mixture(
        shares=np.full(len(SPREADS), 1 / len(SPREADS)),
        means=np.array([-np.linalg.solve(each, precision @ offset) for each in curvatures]),
        roots=np.linalg.inv(np.linalg.cholesky(curvatures)).swapaxes(1, 2),
    )


def _filter_templates(d_h: np.ndarray, basis: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return ``sum(d_h * exp(1j * step @ basis))`` for each step, on merged bins."""
    starts = np.arange(0, len(d_h), MERGED_BINS)
    widths = np.diff([*starts, len(d_h)])
    merged_basis = (np.add.reduceat(basis, starts, axis=1) / widths).astype(np.float32)
    merged = np.add.reduceat(d_h, starts).astype(np.complex64)
    angle = steps.astype(np.float32) @ merged_basis
    # Real products in single precision are several times faster than a complex exponential.
    parts = np.column_stack([merged.real, merged.imag])
    return (np.cos(angle) @ parts + 1j * (np.sin(angle) @ parts)) @ [1, 1j]
