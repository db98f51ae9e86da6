"""Training examples for the `aligned` preset, made directly as envelopes.

Each is a source of the family, or a departure from one, in a made-up detector. As in real use, its
fiducial waveform is fitted to the same noise that the networks see. `aligned_distribution` has the
numbers. Shapes: ``n`` examples, ``c`` cells and ``k`` coefficients. A "step" is what a template
adds to the source's own coefficients.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from scipy.special import expit

from pycbc_dlwave.bands.envelopes import project
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.common.backend import Tensor, compiled
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family
from pycbc_dlwave.finder.newton import Binned, newton
from pycbc_dlwave.networks.aligned import EnvelopeChannels
from pycbc_dlwave.simulation.population import POPULATIONS, log_uniform
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.pool import Pool
from pycbc_dlwave.training.tasks.aligned_cells import Cells, draw_cells, with_example_grid
from pycbc_dlwave.training.tasks.aligned_distribution import DISTRIBUTION, Distribution
from pycbc_dlwave.training.tasks.aligned_signals import (
    draw_departure,
    draw_interference,
    mean_phasor,
)

EXAMPLES_PER_SOURCE = 8
"""These share a source, a detector and its gates, which cost more than the rest of an example."""
LOSS_FLOOR = 3.0
"""Squared error, in noise units, below which a band gains little by being better."""
LOSING_PROGRESS = 0.03
"""The progress over which the finder loses a signal."""
ROBUST_ROUNDS = 3
"""Of least squares, each of which trusts less the cells that the last left out of phase."""
EMPTY_BAND_ODDS = 0.05
"""An inspiral band is chosen by its share of the SNR plus this, so that empty ones come up too."""
_RIDGE = 1e-6
"""Holds the time and the constant phase, which have no prior, where gates leave no signal."""
_LEAST_SIGNAL_SHARE = 1e-3
"""A signal is scaled to its SNR as if gates and edges had left at least this much of it."""
_LEAST_TEMPLATE_SHARE = 1e-6

_newton = compiled(newton)
_project = compiled(project)


class _Fit(NamedTuple):
    step: np.ndarray
    prior_indices: np.ndarray


@dataclass(frozen=True)
class _Signals:
    """Signals over their source's own waveform, and the family's templates near them."""

    family: Family
    cells: Cells
    phase: np.ndarray
    factor: np.ndarray
    """With the cut-off and the SNR."""

    @cached_property
    def basis(self) -> np.ndarray:
        """(k, c)."""
        return self.family.basis(self.cells.frequencies)[1:]

    @cached_property
    def mass_bin(self) -> np.ndarray:
        return self.family.mass_bin(self.cells.coefficients)

    @property
    def prior_offsets(self) -> np.ndarray:
        """The source's coefficients less each prior's mean: (priors, k)."""
        return self.cells.coefficients - self.family.prior_mean[self.mass_bin]

    def over_template(self, step: np.ndarray) -> np.ndarray:
        """Return the signals with templates' phases taken out, averaged over each cell."""
        left = self.phase - step @ self.basis
        return self.factor * mean_phasor(-left, self.cells.turn(left))

    def follow(self, lost_before: np.ndarray) -> np.ndarray:
        """Return the step that takes up the phase with no noise, where the two stay coherent.

        It stands in for the finder's search, which costs far more.
        """
        followed = expit((self.cells.progress - lost_before) / LOSING_PROGRESS)
        power = abs(self.factor) ** 2 * self.cells.observed * followed
        with_constant = np.vstack([self.basis, np.ones(self.basis.shape[1])])
        precision = np.pad(self.family.prior_precision[self.mass_bin, WIDEST_PRIOR], (0, 1))
        precision += _RIDGE * np.eye(len(precision))
        prior_gradient = -precision @ np.append(self.prior_offsets[WIDEST_PRIOR], 0)
        trusted = power
        for _ in range(ROBUST_ROUNDS):
            weighted = with_constant * trusted[:, None]
            gradient = (weighted * self.phase[:, None]).sum(axis=2) + prior_gradient
            curvature = weighted @ with_constant.T + precision
            step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
            # Geman and McClure's weight, with a scale of one radian.
            trusted = power / (1 + (self.phase - step @ with_constant) ** 2) ** 2
        return step[:, :-1]

    def refit(self, start: np.ndarray, noise: np.ndarray) -> _Fit:
        """Fit in noise under each prior, as the finder's last stage does, and keep the best."""
        n = len(start)
        n_priors = self.family.n_priors
        cut_off = taper(self.cells.derived, self.cells.frequencies)
        terms = (self.over_template(start) * self.cells.observed + noise) * cut_off
        terms = np.repeat(terms, n_priors, axis=0)
        problem = Binned(
            real=terms.real,
            imag=terms.imag,
            power=np.tile(self.cells.observed * cut_off**2, (n * n_priors, 1)),
            basis=self.basis,
            offset=(start[:, None] + self.prior_offsets).reshape(n * n_priors, -1),
            precision=np.tile(self.family.prior_precision[self.mass_bin], (n, 1, 1)),
        )
        problem = Binned(*(array.astype(np.float32) for array in problem))
        peak = _newton(problem, np.zeros_like(problem.offset))
        peak = _newton(problem, peak.step)  # The finder, too, runs its widest stage twice.
        log_evidence = peak.log_evidence.reshape(n, n_priors)
        best = np.argmax(log_evidence + self.family.log_prior_density[self.mass_bin], axis=1)
        return _Fit(start + peak.step.reshape(n, n_priors, -1)[np.arange(n), best], best)

    def envelopes(
        self, fit: _Fit, noise: np.ndarray, bands: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what the fitted templates leave of the data, and of the whole signals alone.

        ``bands``, (n, 3), are those that each example shows.
        """
        cells = self.cells
        derived = self.family.derived(cells.coefficients + fit.step, fit.prior_indices)
        size = amplitude(derived, cells.frequencies) / amplitude(cells.derived, cells.frequencies)
        width = self.family.cut_off_width[self.mass_bin, fit.prior_indices]
        cut_off = taper(derived, cells.frequencies, width[:, None])

        truth = self.over_template(fit.step)
        terms = (truth * cells.observed + noise) * size
        d_h = (terms * cut_off).sum(axis=1, keepdims=True)
        h_h = (cells.observed * (size * cut_off) ** 2).sum(axis=1, keepdims=True)
        scale = d_h / (h_h + _LEAST_TEMPLATE_SHARE)
        full_power = cells.power * abs(scale * size) ** 2
        pieces = cells.pieces[bands]

        def onto_pieces(terms: np.ndarray, power: np.ndarray) -> np.ndarray:
            fitted = terms * scale.conj()
            arrays = fitted.real, fitted.imag, power, full_power, cut_off
            return _project(pieces, *(array.astype(np.float32) for array in arrays))

        noisy = onto_pieces(terms, full_power * cells.weight)
        return noisy, onto_pieces(truth * cells.power * size, full_power)


def _draw_snrs(distribution: Distribution, rng: np.random.Generator, n: int) -> np.ndarray:
    is_common = rng.random((n, 1)) < distribution.common_snr_share
    common = log_uniform(rng, *distribution.common_snr, n, 1)
    return np.where(is_common, common, log_uniform(rng, *distribution.snr, n, 1))


def _draw_bands(cells: Cells, rng: np.random.Generator, n: int) -> np.ndarray:
    """Choose an inspiral band to go beside the last two, as in an extraction: (n, 3)."""
    odds = np.sqrt(cells.band_power[:-2]) + EMPTY_BAND_ODDS
    first = rng.choice(len(odds), n, p=odds / odds.sum())
    return np.column_stack(np.broadcast_arrays(first, -2, -1))


def _draw_examples(
    pool: Pool, distribution: Distribution, rng: np.random.Generator, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the noisy and the clean envelopes of ``n`` signals near one source."""
    cells = draw_cells(pool, distribution.faults, rng)
    snrs = _draw_snrs(distribution, rng, n)
    departure = draw_departure(cells, distribution.departures, distribution.omissions, rng, n)
    share_left = (abs(departure.factor) ** 2 * cells.observed).sum(axis=1, keepdims=True)
    factor = departure.factor * snrs / np.sqrt(share_left + _LEAST_SIGNAL_SHARE)
    signals = _Signals(pool.family, cells, departure.phase, factor)
    start = signals.follow(rng.uniform(*distribution.lost_before, (n, 1)))

    # The noise is drawn as the templates at `start` see it.
    noise = rng.standard_normal((n, 2 * len(cells.power))).view(complex) * np.sqrt(cells.observed)
    interference = draw_interference(cells, distribution.faults, rng, n)
    # Gating would remove interference that grew with the very loudest signals.
    noise += interference * np.minimum(snrs, distribution.common_snr[1]) * cells.observed
    fit = signals.refit(start, noise)
    noise *= phasor((fit.step - start) @ signals.basis)
    return signals.envelopes(fit, noise, _draw_bands(cells, rng, n))


def draw_batch(
    pool: Pool, rng: np.random.Generator, size: int, distribution: Distribution = DISTRIBUTION
) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy envelopes, and the same with no noise and nothing gated."""
    sources = math.ceil(size / EXAMPLES_PER_SOURCE)
    draws = [_draw_examples(pool, distribution, rng, EXAMPLES_PER_SOURCE) for _ in range(sources)]
    noisy, clean = zip(*draws, strict=True)
    return np.concatenate(noisy)[:size], np.concatenate(clean)[:size]


def loss(clean: Tensor, corrections: Tensor) -> Tensor:
    """Return the log of each band's squared error, averaged over bands and the two stages.

    The log weighs a quiet and a loud source alike, as a median overlap does.
    """
    truth = EnvelopeChannels.of(clean)
    residual = ops.stack([truth.real, truth.imag], axis=-1)
    # (batch, bands, pieces, stages, real and imaginary parts)
    error = corrections * truth.full[..., None, None] - residual[..., None, :]
    return ops.mean(ops.log(ops.sum(error * error, axis=(2, 4)) + LOSS_FLOOR), axis=(1, 2))


def _last_stage_overlap(clean: np.ndarray, corrections: np.ndarray) -> np.ndarray:
    real, imag, _, full, cut_off = np.moveaxis(clean, -1, 0)
    fiducial = np.stack([full * cut_off, np.zeros_like(full)], axis=-1)
    found = fiducial + corrections[..., -1, :] * full[..., None]
    truth = fiducial + np.stack([real, imag], axis=-1)
    return overlap(found.reshape(len(clean), -1), truth.reshape(len(clean), -1))


def training_range(family: Family) -> dict[str, Any]:
    """Return a summary of the examples that need no dataset, for a model's card."""
    return {
        "mass": family.mass_range,
        "spin": POPULATIONS["wide"].spin,
        "tidal_deformability": POPULATIONS["wide"].tidal_deformability,
        "snr": DISTRIBUTION.snr,
        "noise": "random smooth curves with lines, gates and short spans",
        "whole_signals": family.holds_whole_signals,
        "in_family_share": DISTRIBUTION.departures.in_family_share,
        "interference_share": DISTRIBUTION.faults.interference_share,
    }


def envelope_task(family: Family, dataset: Dataset | None = None) -> Task:
    """Learn from a dataset's sources and PSD, or from the whole family in any detector."""
    family = with_example_grid(family)
    training = partial(draw_batch, Pool.of(family, dataset, "training"))
    validation = partial(draw_batch, Pool.of(family, dataset, "validation"))
    return Task(training, validation, loss, _last_stage_overlap)
