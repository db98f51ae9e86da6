"""The second step of a search: refit many templates in widening bands, and drop the worst."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.arrivals import Arrivals
from pycbc_dlwave.finder.network import JointFits, virtual_detector
from pycbc_dlwave.finder.newton import unit_trials
from pycbc_dlwave.finder.refinement import Fits, climb
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.search.coherent.banks import mass_log_prior
from pycbc_dlwave.search.coherent.data import Binned, NetworkData
from pycbc_dlwave.types.psd import FrequencyBand

BATCHES = (8, 32)
"""Templates are refitted one of these many at a time, so that all batches share two graphs."""
BIN_STEP = 64
"""And the bins are padded to a multiple of this."""
SAME_PEAK_RADIANS = 1.0
SAME_PEAK_SECONDS = 0.03
"""Fits this near in their first coefficient and in time have climbed the same peak."""


class Stage(NamedTuple):
    """A band to refit in, and how many templates of each window go into it."""

    most: int
    band: FrequencyBand


@dataclass(frozen=True)
class Trials:
    """Fits that compete within windows of merger times."""

    joint: JointFits
    windows: np.ndarray
    onsets: np.ndarray
    """The frequency below which each is taken to be silent."""

    @classmethod
    def concatenate(cls, parts: Sequence["Trials"]) -> "Trials":
        """Put several sets end to end."""
        return cls(
            JointFits.concatenate([part.joint for part in parts]),
            np.concatenate([part.windows for part in parts]),
            np.concatenate([part.onsets for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: np.ndarray | slice) -> "Trials":
        return Trials(self.joint[index], self.windows[index], self.onsets[index])

    @property
    def templates(self) -> Templates:
        """The fits' templates."""
        return self.joint.fits.templates

    @property
    def log_odds(self) -> np.ndarray:
        """The log of the share of all sources, in a second, that fit about as well as each."""
        family = self.templates.family
        mass_bins, _ = self.templates.priors
        return self.joint.fits.log_odds + mass_log_prior(family)[mass_bins]

    @property
    def evidence(self) -> np.ndarray:
        """Each one's log evidence, with the amplitudes at their best."""
        return self.joint.fits.log_likelihood + self.log_odds

    def best(self, count: int) -> "Trials":
        """Keep each window's best, and only one of those that have climbed the same peak."""
        ranked = self[np.lexsort((-self.evidence, self.windows))]
        first = ranked.templates.coefficients[:, 0]
        times = ranked.templates.merger_times
        kept = [np.empty(0, int)]
        for rows in np.split(np.arange(len(self)), np.flatnonzero(np.diff(ranked.windows)) + 1):
            same = abs(first[rows, None] - first[rows]) < SAME_PEAK_RADIANS
            same &= abs(times[rows, None] - times[rows]) < SAME_PEAK_SECONDS
            kept.append(rows[~np.tril(same, -1).any(axis=1)][:count])
        return ranked[np.concatenate(kept)]

    def under_each_prior(self) -> "Trials":
        """Repeat each fit for every one of the family's priors."""
        count = self.templates.family.n_priors
        repeated = (np.repeat(values, count) for values in (self.windows, self.onsets))
        return Trials(self.joint.under_each_prior(), *repeated)

    def under_best_prior(self) -> "Trials":
        """Undo `under_each_prior`."""
        count = self.templates.family.n_priors
        best = self.evidence.reshape(-1, count).argmax(axis=1)
        return self[np.arange(0, len(self), count) + best]

    def starting(self, seconds: float, frequency: float) -> "Trials":
        """Return fits that are silent until that long before the merger, and below a frequency."""
        onsets = frequency_before_merger(self.templates.chirp_masses, seconds)
        return replace(self, onsets=np.maximum(onsets, frequency))


@dataclass(frozen=True, eq=False)
class Fitter:
    """Refits templates to a network's data, as those then are."""

    data: NetworkData

    @cached_property
    def _arrivals(self) -> Arrivals:
        return Arrivals(self.data.layout.bin_frequencies, self.data.geometry.travel_times)

    @cached_property
    def _trials(self) -> np.ndarray:
        return unit_trials(self.data.family.n_coefficients)

    def _is_in(self, band: FrequencyBand) -> np.ndarray:
        frequencies = self.data.layout.bin_frequencies
        return (frequencies > band.low) & (frequencies < band.high)

    def start(self, templates: Templates, band: FrequencyBand, windows: np.ndarray) -> Trials:
        """Start from templates that are known only to a bank's step, in that bank's band."""
        power = self.data.bin_power.sum(axis=0) * self._is_in(band)
        fits = Fits.start_in_bins(power[None], self.data.layout.bin_basis, templates)
        delays = np.zeros((len(templates), len(self.data.detectors)))
        return Trials(JointFits(fits, delays), windows, np.zeros(len(templates)))

    def read(self, trials: Trials, band: FrequencyBand) -> Binned:
        """Return the data along fits, from their onsets."""
        band = FrequencyBand(max(band.low, trials.onsets.min()), band.high)
        d_h, h_h = self.data.read(trials.templates, trials.joint.delays, band)
        has_begun = self.data.layout.bin_frequencies >= trials.onsets[:, None, None]
        return Binned(d_h * has_begun, h_h * has_begun)

    def refit(
        self, trials: Trials, fitted: FrequencyBand, band: FrequencyBand, *, is_rough: bool = False
    ) -> Trials:
        """Refit templates in ``band``. They are in phase with the data in ``fitted``."""
        if not len(trials):
            return trials
        most = BATCHES[-1]
        parts = [
            self._refit_batch(trials[first : first + most], fitted, band, is_rough=is_rough)
            for first in range(0, len(trials), most)
        ]
        return replace(trials, joint=JointFits.concatenate(parts))

    def _refit_batch(
        self, trials: Trials, fitted: FrequencyBand, band: FrequencyBand, *, is_rough: bool
    ) -> JointFits:
        delays = trials.joint.delays
        d_h, h_h = self.read(trials, band)
        d_h, h_h, shifts = virtual_detector(
            d_h,
            h_h,
            self._is_in(fitted),
            self.data.prior,
            self._arrivals,
            delays,
            is_rough=is_rough,
        )
        count = len(trials)
        rows = np.arange(min(size for size in BATCHES if size >= count)) % count
        used = np.flatnonzero(self._is_in(band))
        padding = (0, 0), (0, -len(used) % BIN_STEP if len(used) else BIN_STEP)
        basis = np.pad(self.data.layout.bin_basis[:, used], padding).astype(np.float32)
        d_h, h_h = (np.pad(values[rows][:, used], padding) for values in (d_h, h_h))
        fits = climb(d_h, h_h, basis, self._trials, trials.joint.fits[rows])
        return JointFits(fits[:count], delays + shifts)

    def grow(
        self, trials: Trials, fitted: FrequencyBand, stages: Sequence[Stage], *, is_rough: bool
    ) -> Trials:
        """Refit the best of each window in each stage in turn."""
        for stage in stages:
            if not is_rough:
                trials = trials.best(stage.most)
            trials = self.refit(trials, fitted, stage.band, is_rough=is_rough)
            fitted = stage.band
            is_rough = False
        return trials

    def settle(self, trials: Trials, fitted: FrequencyBand, band: FrequencyBand) -> Trials:
        """Refit each template under every prior, and keep its best."""
        each = self.refit(trials.under_each_prior(), fitted, band)
        return self.refit(each.under_best_prior(), band, band)
