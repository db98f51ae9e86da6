"""The finder's second step: refit templates in widening bands, one stage after another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import (
    Tensor,
    compiled,
    on_device,
    precise_matmul,
    rotate,
    to_host,
)
from pycbc_dlwave.conditioning.whitening import MAX_NOISE_FREE_SNR
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.newton import LEAST_POWER, Binned, Peak, search, unit_trials
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, TemplateArrays, follow
from pycbc_dlwave.types.grid import POINTS_PER_BIN, MultibandGrid, SubBand, to_bins
from pycbc_dlwave.types.psd import FrequencyBand

LATTICE_PRECISION = 8
"""Per squared radian. A coarse template lies about a third of a radian from the signal."""
MERGED_WIDTH = 0.015
"""In log frequency. A long band's bins are far finer than a fit needs, and are merged to this."""


@dataclass(frozen=True)
class Fits:
    """Templates that are being refined."""

    templates: Templates
    curvature: np.ndarray
    """The inverse covariance of what is known of each one's coefficients."""
    log_likelihood: np.ndarray
    log_odds: np.ndarray
    """The share of its prior that fits about as well. With the likelihood, it is the evidence."""

    @classmethod
    def start(cls, power: Tensor, templates: Templates, band: SubBand | FrequencyBand) -> "Fits":
        """Start from templates that are known only to a coarse bank's step, in that bank's band.

        ``power`` is that of their `Stack`.
        """
        family = templates.family
        inside = _is_in(family.grid.bin_frequencies, band)
        power = (to_bins(to_host(power)) * inside)[templates.segments]
        return cls.start_in_bins(power, family.binned_basis, templates)

    @classmethod
    def start_in_bins(cls, power: np.ndarray, basis: np.ndarray, templates: Templates) -> "Fits":
        """Do the same, given the power in that band's bins and the basis there."""
        family = templates.family
        weight = power / np.maximum(power.sum(axis=1, keepdims=True), LEAST_POWER)
        centred = basis - np.einsum("kb,nb->nk", basis, weight)[..., None]
        metric = (centred * weight[:, None]) @ centred.swapaxes(1, 2)
        precision = family.prior_precision[templates.priors]
        curvature = (precision + LATTICE_PRECISION * metric).astype(np.float32)
        return cls(templates, curvature, np.zeros(len(templates)), np.zeros(len(templates)))

    @classmethod
    def concatenate(cls, parts: Sequence["Fits"]) -> "Fits":
        """Put several sets end to end."""
        return cls(
            Templates.concatenate([part.templates for part in parts]),
            np.concatenate([part.curvature for part in parts]),
            np.concatenate([part.log_likelihood for part in parts]),
            np.concatenate([part.log_odds for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.templates)

    def __getitem__(self, index: np.ndarray | slice) -> "Fits":
        return Fits(
            self.templates[index],
            self.curvature[index],
            self.log_likelihood[index],
            self.log_odds[index],
        )

    def in_batches(self, size: int) -> list["Fits"]:
        """Return batches of one size, so that they share a graph. The last is filled by repeats."""
        starts = range(0, len(self), size)
        return [self[np.arange(start, start + size) % len(self)] for start in starts]

    def under_each_prior(self) -> "Fits":
        """Repeat each template for every one of the family's priors."""
        n_priors = self.templates.family.n_priors
        repeated = self[np.repeat(np.arange(len(self)), n_priors)]
        prior_indices = np.tile(np.arange(n_priors), len(self))
        return replace(repeated, templates=replace(repeated.templates, prior_indices=prior_indices))

    def best(self, count: int, groups: int = 1) -> "Fits":
        """Keep those with the most evidence in each of that many equal, consecutive groups."""
        evidence = (self.log_likelihood + self.log_odds).reshape(groups, -1)
        order = np.argsort(-evidence, axis=1, kind="stable")[:, :count]
        group_starts = evidence.shape[1] * np.arange(groups)[:, None]
        return self[(group_starts + order).ravel()]


def _is_in(frequencies: np.ndarray, band: SubBand | FrequencyBand) -> np.ndarray:
    return (frequencies > band.low) & (frequencies < band.high)


def _merged_starts(grid: MultibandGrid, bins: slice) -> np.ndarray:
    """Return the first of each run of the grid's bins that a fit takes as one."""
    frequencies = grid.bin_frequencies[bins]
    steps = np.floor(np.log(frequencies) / MERGED_WIDTH)
    is_long = frequencies < (grid.long_bands[-1].high if grid.long_bands else 0)
    return np.flatnonzero((np.diff(steps, prepend=-np.inf) > 0) | ~is_long)


class _Terms(NamedTuple):
    """The data along templates, with each one's amplitude applied and its phase left in."""

    real: Tensor
    imag: Tensor
    binned_power: Tensor


def _dechirp(terms: _Terms, coefficients: Tensor, basis: Tensor) -> tuple[Tensor, Tensor]:
    """Take each template's phase out of the data, and sum what is left in bins."""
    phase = basis[0] + precise_matmul(coefficients, basis[1:])
    real, imag = rotate(terms.real, terms.imag, phase)
    return to_bins(real, ops), to_bins(imag, ops)


_dechirp_on_device = on_device(_dechirp)


@compiled
def _search_in_bins(problem: Binned, curvature: Tensor, trials: Tensor) -> Peak:
    # A huge glitch leaks into bins that have next to no power, and would overflow float32.
    most = MAX_NOISE_FREE_SNR * ops.sqrt(ops.maximum(problem.power, 0))
    real, imag = (ops.maximum(ops.minimum(part, most), -most) for part in problem[:2])
    return search(problem._replace(real=real, imag=imag), curvature, trials)


def climb(d_h: np.ndarray, h_h: np.ndarray, basis: Tensor, trials: Tensor, start: Fits) -> Fits:
    """Search round templates, given their (d|h) and (h|h) in bins, and the basis there."""
    templates = start.templates
    family = templates.family
    priors = templates.priors
    offsets = templates.coefficients - family.prior_mean[priors]
    real, imag, power, offsets, precision = (
        values.astype(np.float32)
        for values in (d_h.real, d_h.imag, h_h, offsets, family.prior_precision[priors])
    )
    problem = Binned(real, imag, power, basis, offsets, precision)
    peak = _search_in_bins(problem, start.curvature, trials)
    return Fits(
        replace(templates, coefficients=templates.coefficients + peak.step),
        peak.trial_curvature,
        peak.log_likelihood,
        peak.log_evidence - peak.log_likelihood + family.log_prior_density[priors],
    )


class Refiner:
    """The graphs and the tables that refine one family's templates on a run of its sub-bands."""

    def __init__(self, family: Family, bands: tuple[SubBand, ...]) -> None:
        self._family = family
        self._bands = bands
        points = family.grid.points_of(bands)
        self._bins = slice(points.start // POINTS_PER_BIN, points.stop // POINTS_PER_BIN)
        self._merged_starts = _merged_starts(family.grid, self._bins)
        self.bin_frequencies = self._merged_mean(family.grid.bin_frequencies)
        """Of the bins that it fits in."""
        self._basis = ops.convert_to_tensor(family.grid_basis[:, points].astype(np.float32))
        binned_basis = self._merged_mean(family.binned_basis).astype(np.float32)
        self._binned_basis = ops.convert_to_tensor(binned_basis)
        self._trials = ops.convert_to_tensor(unit_trials(family.n_coefficients))
        self._read_on_device = on_device(self._read)

    def _merged_mean(self, values: np.ndarray) -> np.ndarray:
        own = values[..., self._bins]
        counts = np.diff(self._merged_starts, append=own.shape[-1])
        return np.add.reduceat(own, self._merged_starts, axis=-1) / counts

    def _read(self, stack: Stack, templates: TemplateArrays) -> _Terms:
        track = follow(self._family, stack, templates, self._bands)
        power = to_bins(track.power * track.taper * track.taper, ops)
        return _Terms(track.real * track.taper, track.imag * track.taper, power)

    def read(self, stack: Stack, templates: Templates) -> _Terms:
        """Return the data along templates. They serve while the templates keep their anchors."""
        return self._read_on_device(stack, TemplateArrays.of(templates))

    def bins_in(self, band: FrequencyBand) -> np.ndarray:
        """Return 1 for each bin that lies in a band, and 0 for the others."""
        return _is_in(self.bin_frequencies, band).astype(np.float32)

    def dechirp(self, terms: _Terms, templates: Templates) -> tuple[np.ndarray, np.ndarray]:
        """Return (d|h) and (h|h) of templates: (templates, bins)."""
        coefficients = templates.coefficients.astype(np.float32)
        real, imag = to_host(_dechirp_on_device(terms, coefficients, self._basis))
        d_h = np.add.reduceat(real + 1j * imag, self._merged_starts, axis=1)
        return d_h, np.add.reduceat(to_host(terms.binned_power), self._merged_starts, axis=1)

    def climb(self, d_h: np.ndarray, h_h: np.ndarray, start: Fits, stage: FrequencyBand) -> Fits:
        """Search round the templates that gave those sums, in the bins of one stage."""
        used = self.bins_in(stage)
        return climb(d_h * used, h_h * used, self._binned_basis, self._trials, start)

    def refine(self, stack: Stack, fits: Fits, stages: Sequence[FrequencyBand]) -> Fits:
        """Read the data along one batch of templates, and refit them at each stage."""
        terms = self.read(stack, fits.templates)
        for stage in stages:
            fits = self.climb(*self.dechirp(terms, fits.templates), fits, stage)
        return fits


refiner_of = cache(Refiner)


def refine(
    stack: Stack,
    start: Fits,
    stages: Sequence[FrequencyBand],
    batch_size: int,
    bands: tuple[SubBand, ...] | None = None,
) -> Fits:
    """Refit templates in each stage's band in turn. Only ``bands`` are read, if they are given."""
    family = start.templates.family
    refiner = refiner_of(family, bands or family.grid.sub_bands)
    batches = [refiner.refine(stack, batch, stages) for batch in start.in_batches(batch_size)]
    return Fits.concatenate(batches)[: len(start)]
