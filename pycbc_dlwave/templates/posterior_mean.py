"""Average the family's chirps over their posterior.

In a quiet signal, noise near the merger raises several peaks of like height. The highest is
often not the true one, and their average lies nearer the truth than it does.
"""

from dataclasses import replace

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.amplitude import taper
from pycbc_dlwave.family.basis import PRIOR_WIDENING
from pycbc_dlwave.family.constants import N_COEFFICIENTS
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.relative_binning import SummaryData

DRAWS = 10_000
"""For each kind of prior and each spread."""
SPREADS = (1.0, 2.0, 4.0, 8.0)
"""Draws lie this many times wider than the highest peak, wherever the data set its width."""
KIND_LOG_ODDS = (-2.0, 0.0, 0.0)
"""Few neutron stars can have tidal deformabilities above 1000."""
MERGED_BINS = 4
KEPT_DRAWS = 300


def posterior_mean(data: SummaryData) -> SummaryData:
    """Return noise-free data that hold the mean chirp, by importance sampling.

    Their carrier is the draw that lies nearest that mean.
    """
    family, rng = load_family(), np.random.default_rng(0)
    basis, centre = family.basis(data.frequencies), data.coefficients
    basis = basis[1:] - (basis[1:] @ data.power / data.power.sum())[:, None]
    information = (basis * data.power) @ basis.T
    starts = np.arange(0, len(data.power), MERGED_BINS)
    coarse = (np.add.reduceat(basis, starts, axis=1) / np.diff([*starts, len(data.power)])).astype(
        "f4"
    )

    cell = family.mass_bin(centre)
    steps, log_weights, sums, cut_offs = [], [], [], []
    for kind, (mean, precision) in enumerate(
        zip(family.prior_mean[cell], family.prior_precision[cell] * PRIOR_WIDENING, strict=True)
    ):
        draws, log_proposal = _draw(centre - mean, precision, information, rng)
        cut_off = taper(
            family.derived(centre, kind), data.frequencies, family.cut_off_width[cell, kind]
        )
        terms = np.add.reduceat(data.terms * cut_off, starts).astype(np.complex64)
        power = data.power @ cut_off**2
        angle = draws.astype(np.float32) @ coarse
        parts = np.column_stack([terms.real, terms.imag])
        total = (np.cos(angle) @ parts + 1j * (np.sin(angle) @ parts)) @ [1, 1j]
        offsets = draws + centre - mean
        log_prior = family.log_prior_density[cell, kind] + KIND_LOG_ODDS[kind]
        log_prior = log_prior - np.sum(offsets @ precision * offsets, 1) / 2
        steps.append(draws)
        log_weights.append(abs(total) ** 2 / (2 * power) + log_prior - log_proposal)
        sums.append(total / power)
        cut_offs.append(cut_off)

    weights = np.exp(np.concatenate(log_weights) - np.max(log_weights))
    running = np.cumsum(weights)
    chosen = np.searchsorted(running, (np.arange(KEPT_DRAWS) + 0.5) / KEPT_DRAWS * running[-1])
    phases = np.concatenate(steps)[chosen] @ basis
    chirps = phasor(-phases) * np.array(cut_offs)[chosen // len(steps[0])]
    terms = np.concatenate(sums)[chosen] @ chirps / KEPT_DRAWS * data.power
    central = phases[np.argmax(abs(chirps.conj() @ terms) ** 2 / (abs(chirps) ** 2 @ data.power))]
    return replace(data, terms=terms * phasor(central), phase=data.phase + central)


def _draw(
    offset: np.ndarray, precision: np.ndarray, information: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw steps from a mixture of Gaussians, and return them with its log density."""
    curvatures = [precision + information / spread**2 for spread in SPREADS]
    parts = [(-np.linalg.solve(c, precision @ offset), np.linalg.cholesky(c)) for c in curvatures]
    draws = np.concatenate(
        [
            mean + rng.standard_normal((DRAWS, N_COEFFICIENTS)) @ np.linalg.inv(root)
            for mean, root in parts
        ]
    )
    densities = [
        np.log(np.diag(root)).sum() - np.sum(((draws - mean) @ root) ** 2, axis=1) / 2
        for mean, root in parts
    ]
    return draws, np.logaddexp.reduce(densities)
