"""Fit one template to several detectors.

Each detector has an amplitude and a phase of its own, and an arrival time within the light travel
time of the others. Given those, the detectors add up to one virtual detector,

    (d|h) = sum conj(a) (d|h)_detector,        (h|h) = sum |a|**2 (h|h)_detector,

where a is a detector's complex amplitude. So each stage of the refinement first finds the arrivals
and amplitudes, and then fits the template to that sum just as it would to one detector.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.backend import to_host
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.arrivals import Arrivals
from pycbc_dlwave.finder.coarse_bank import coarse_bank
from pycbc_dlwave.finder.finder import BATCH, SECONDS_PER_BATCH, SURVIVORS
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.refinement import BinSums, Fits, refiner_of
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, stack_series
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span


@dataclass(frozen=True)
class _JointFits:
    """Templates on the first detector's clock, and each detector's delay from them: (n, D)."""

    fits: Fits
    delays: np.ndarray

    def __getitem__(self, index: np.ndarray) -> "_JointFits":
        return _JointFits(self.fits[index], self.delays[index])

    def best(self, count: int) -> "_JointFits":
        evidence = self.fits.log_likelihood + self.fits.log_odds
        return self[np.argsort(-evidence, kind="stable")[:count]]

    def under_each_prior(self) -> "_JointFits":
        n_priors = self.fits.templates.family.n_priors
        return _JointFits(self.fits.under_each_prior(), np.repeat(self.delays, n_priors, axis=0))


@dataclass(frozen=True, eq=False)
class Network:
    """Conditioned data of several detectors, which may start at different times."""

    family: Family
    data: Sequence[Conditioned]
    travel_times: np.ndarray
    """Light's seconds between each two of them."""

    @cached_property
    def arrivals(self) -> Arrivals:
        """The arrival times to try."""
        return Arrivals(self.family.grid.bin_frequencies, self.travel_times)

    @cached_property
    def _stack(self) -> Stack:
        return Stack.of(self.data)

    @cached_property
    def _starts(self) -> np.ndarray:
        times = np.array([data.strain.start_time for data in self.data])
        return times - times[0]

    def find(self, mergers: Span, candidates: Sequence[Match]) -> list[Match]:
        """Return each detector's match of the best template that merges within GPS ``mergers``.

        Each detector's own best candidate is refined beside the loudest coarse templates.
        """
        bank = coarse_bank(self.family)
        powers = [max(data.power_in(bank.band), LEAST_POWER) for data in self.data]
        unit_noise = (np.array(powers, np.float32) ** -0.5)[:, None, None]
        series = stack_series(self.data, bank.band) * unit_noise
        span = mergers.shifted(-self.data[0].strain.start_time)
        peaks = bank.joint_peaks(series, self._starts, self.travel_times[0], span)
        own = [self._on_first_clock(index, match) for index, match in enumerate(candidates)]
        batches = math.ceil(span.duration / SECONDS_PER_BATCH) + math.ceil(len(own) / BATCH)
        loudest = peaks.best(peaks.power, batches * BATCH - len(own))

        stages = self.family.stages
        coarse_band = FrequencyBand(bank.band.low, bank.band.high)
        joint = self._start(Templates.concatenate([loudest, *own]))
        joint = self._refine(joint, coarse_band, stages.narrow, is_rough=True)
        joint = joint.best(SURVIVORS).under_each_prior()
        return self._measure(self._refine(joint, stages.narrow[-1], stages.wide, is_rough=False))

    def refit(self, detector: int, match: Match) -> list[Match]:
        """Return each detector's match of the best template near one detector's own."""
        stages = self.family.stages.wide
        joint = self._start(self._on_first_clock(detector, match)).under_each_prior()
        return self._measure(self._refine(joint, stages[-1], stages, is_rough=True))

    def _on_first_clock(self, detector: int, match: Match) -> Templates:
        template = match.template
        times = template.anchors + self._starts[detector]
        return Templates.at(self.family, times, template.coefficients, template.prior_indices)

    def _start(self, templates: Templates) -> _JointFits:
        fits = Fits.start(self._stack, templates, self.family.grid.coarse_band)
        return _JointFits(fits, np.zeros((len(templates), len(self.data))))

    def _place(self, joint: _JointFits) -> Templates:
        """Return each template in every detector's segment, with the detector as the faster axis."""
        count = len(joint.delays)
        each = joint.fits.templates[np.repeat(np.arange(count), len(self.data))]
        coefficients = each.coefficients.copy()
        coefficients[:, -1] += joint.delays.ravel()
        times = each.anchors - np.tile(self._starts, count)
        placed = Templates.at(self.family, times, coefficients, each.prior_indices)
        return replace(placed, segments=np.tile(np.arange(len(self.data)), count))

    def _refine(
        self,
        joint: _JointFits,
        fitted_band: FrequencyBand,
        stages: Sequence[FrequencyBand],
        *,
        is_rough: bool,
    ) -> _JointFits:
        """Refine in batches of one size, so that they share their graphs."""
        count = len(joint.delays)
        batches = [
            self._refine_batch(joint[rows % count], fitted_band, stages, is_rough=is_rough)
            for rows in np.arange(math.ceil(count / BATCH) * BATCH).reshape(-1, BATCH)
        ]
        fits = Fits.concatenate([batch.fits for batch in batches])
        delays = np.concatenate([batch.delays for batch in batches])
        return _JointFits(fits, delays)[np.arange(count)]

    def _refine_batch(
        self,
        joint: _JointFits,
        fitted_band: FrequencyBand,
        stages: Sequence[FrequencyBand],
        *,
        is_rough: bool,
    ) -> _JointFits:
        refiner = refiner_of(self.family, self.family.grid.sub_bands)
        terms = refiner.read(self._stack, self._place(joint))
        for stage in stages:
            sums = to_host(refiner.dechirp(terms, self._place(joint)))
            real, imag, h_h = (values.reshape(*joint.delays.shape, -1) for values in sums)
            d_h = real + 1j * imag
            # Outside the band that it was fitted in, a template is not yet in phase with the signal.
            fitted = refiner.bins_in(fitted_band)
            shifts = self.arrivals.best_shifts(
                d_h * fitted, h_h * fitted, joint.delays, is_rough=is_rough
            )
            d_h = self.arrivals.delayed(d_h, shifts)
            amplitudes = (d_h * fitted).sum(axis=2) / ((h_h * fitted).sum(axis=2) + LEAST_POWER)
            d_h, h_h = add_detectors(amplitudes, d_h, h_h)
            sums = BinSums(*(part.astype(np.float32) for part in (d_h.real, d_h.imag, h_h)))
            joint = _JointFits(refiner.climb(sums, joint.fits, stage), joint.delays + shifts)
            fitted_band = stage
            is_rough = False
        return joint

    def _measure(self, joint: _JointFits) -> list[Match]:
        matches = Matches.measure(self._stack, self._place(joint.best(1)))
        return [matches[index] for index in range(len(self.data))]


def add_detectors(
    amplitudes: np.ndarray, d_h: np.ndarray, h_h: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (d|h) and (h|h) of the virtual detector, from those of shape (..., D, points).

    The amplitudes are scaled to a unit vector, so its own amplitude is their length.
    """
    length = np.linalg.norm(amplitudes, axis=-1, keepdims=True)
    weights = (amplitudes / np.maximum(length, LEAST_POWER))[..., None]
    return np.sum(weights.conj() * d_h, axis=-2), np.sum(abs(weights) ** 2 * h_h, axis=-2)
