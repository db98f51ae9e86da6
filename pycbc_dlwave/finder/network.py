"""Refine templates in several detectors at once, or in one.

Each detector has a complex amplitude of its own, and each site an arrival time within the light
travel time of the others. Given those, the detectors add up to one virtual detector,

    (d|h) = sum conj(a) (d|h)_detector,        (h|h) = sum |a|**2 (h|h)_detector,

where a is a detector's amplitude. So each stage of the refinement first finds the arrivals and the
amplitudes, and then fits the template to that sum just as it would to one detector.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.amplitudes import AmplitudePrior, Geometry, add_detectors
from pycbc_dlwave.finder.arrivals import FINE_STEP, Arrivals
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.refinement import Fits, refiner_of
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack
from pycbc_dlwave.types.psd import FrequencyBand

BATCH = 4
"""Templates are refined this many at a time, so that all batches share their graphs."""


@dataclass(frozen=True)
class JointFits:
    """Templates on the first detector's clock, and each detector's delay from them: (n, D)."""

    fits: Fits
    delays: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["JointFits"]) -> "JointFits":
        """Put several sets end to end."""
        fits = Fits.concatenate([part.fits for part in parts])
        return cls(fits, np.concatenate([part.delays for part in parts]))

    def __len__(self) -> int:
        return len(self.delays)

    def __getitem__(self, index: np.ndarray | slice) -> "JointFits":
        return JointFits(self.fits[index], self.delays[index])

    def best(self, count: int) -> "JointFits":
        """Keep those with the most evidence."""
        evidence = self.fits.log_likelihood + self.fits.log_odds
        return self[np.argsort(-evidence, kind="stable")[:count]]

    def under_each_prior(self) -> "JointFits":
        """Repeat each template for every one of the family's priors."""
        n_priors = self.fits.templates.family.n_priors
        return JointFits(self.fits.under_each_prior(), np.repeat(self.delays, n_priors, axis=0))


def virtual_detector(
    d_h: np.ndarray,
    h_h: np.ndarray,
    fitted: np.ndarray,
    prior: AmplitudePrior,
    arrivals: Arrivals,
    delays: np.ndarray,
    *,
    is_rough: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Add up bins, (n, D, b), with the arrivals and amplitudes that the ``fitted`` ones give.

    Return the sums of (d|h) and (h|h), and the shifts from ``delays`` to those arrivals.
    """
    power = (h_h * fitted).sum(axis=2)
    gains = prior.gains_for((d_h * fitted).sum(axis=2), power)
    shifts = np.zeros_like(delays)
    if not prior.geometry.same_site.all():
        scores = prior.site_scores(gains, arrivals.series(d_h * fitted))
        shifts = arrivals.best_shifts(scores, delays, is_rough=is_rough)
        d_h = arrivals.delayed(d_h, shifts)
    amplitudes = np.einsum("nij,nj->ni", gains, (d_h * fitted).sum(axis=2))
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True) + LEAST_POWER
    return *add_detectors(amplitudes[..., None], d_h, h_h), shifts


@dataclass(frozen=True, eq=False)
class Network:
    """Conditioned data of several detectors, which may start at different times."""

    family: Family
    """On a grid that is long enough for any early data."""
    data: Sequence[Conditioned]
    geometry: Geometry
    onset: float = 0.0
    """The frequency below which the signal is known to be silent."""

    @cached_property
    def arrivals(self) -> Arrivals:
        """The arrival times to average over, for the bins of the grid."""
        return Arrivals(self.family.grid.bin_frequencies, self.geometry.travel_times, FINE_STEP)

    @cached_property
    def prior(self) -> AmplitudePrior:
        """The prior on the amplitudes. With an unknown scale, all are as loud and are untied."""
        reach = np.array([data.strain_scale / data.weighting.strain_at_1_hz for data in self.data])
        if np.isnan(reach).any():
            return AmplitudePrior(self.geometry.untied(), np.ones(len(reach)))
        return AmplitudePrior(self.geometry, reach)

    @cached_property
    def starts(self) -> np.ndarray:
        """When each detector's segment starts, on the first one's clock."""
        times = np.array([data.strain.start_time for data in self.data])
        return times - times[0]

    @cached_property
    def _stack(self) -> Stack:
        return Stack.of(self.data, family=self.family)._replace(onset=np.float32(self.onset))

    def on_first_clock(self, detector: int, match: Match) -> Templates:
        """Return the template of one detector's own match."""
        template = match.template
        times = template.anchors + self.starts[detector]
        return Templates.at(self.family, times, template.coefficients, template.prior_indices)

    def start(self, templates: Templates, band: FrequencyBand) -> JointFits:
        """Start from templates that are known only to a coarse bank's step, in that bank's band."""
        power = np.array([self.data[0].power_on(self.family.grid)], np.float32)
        fits = Fits.start(power, replace(templates, family=self.family), band)
        return JointFits(fits, np.zeros((len(templates), len(self.data))))

    def start_at(self, match: Match, detector: int = 0) -> JointFits:
        """Start from one detector's own match."""
        return self.start(self.on_first_clock(detector, match), self.family.stages.wide[-1])

    def _anchor(self, joint: JointFits) -> JointFits:
        """Return the same templates on this network's grid, each anchored at its merger."""
        templates = joint.fits.templates
        coefficients = templates.coefficients.copy()
        coefficients[:, -1] -= templates.merger_times - templates.anchors
        moved = Templates.at(
            self.family, templates.merger_times, coefficients, templates.prior_indices
        )
        return replace(joint, fits=replace(joint.fits, templates=moved))

    def _place(self, joint: JointFits) -> Templates:
        """Return each template in every detector's segment. The detector is the faster axis."""
        count = len(joint)
        each = joint.fits.templates[np.repeat(np.arange(count), len(self.data))]
        coefficients = each.coefficients.copy()
        coefficients[:, -1] += joint.delays.ravel()
        times = each.anchors - np.tile(self.starts, count)
        placed = Templates.at(self.family, times, coefficients, each.prior_indices)
        return replace(placed, segments=np.tile(np.arange(len(self.data)), count))

    def refine(
        self,
        joint: JointFits,
        fitted_band: FrequencyBand,
        stages: Sequence[FrequencyBand],
        *,
        is_rough: bool = False,
    ) -> JointFits:
        """Refit templates, which are in phase with the data in ``fitted_band``, at each stage."""
        joint = self._anchor(joint)
        count = len(joint)
        batches = [
            self._refine_batch(joint[rows % count], fitted_band, stages, is_rough=is_rough)
            for rows in np.arange(math.ceil(count / BATCH) * BATCH).reshape(-1, BATCH)
        ]
        return JointFits.concatenate(batches)[:count]

    def _refine_batch(
        self,
        joint: JointFits,
        fitted_band: FrequencyBand,
        stages: Sequence[FrequencyBand],
        *,
        is_rough: bool,
    ) -> JointFits:
        grid = self.family.grid
        long_only = grid.long_bands and stages[-1].high <= grid.long_bands[-1].high
        bands = grid.covering(0, grid.long_bands[-1].high) if long_only else grid.sub_bands
        refiner = refiner_of(self.family, bands)
        arrivals = Arrivals(refiner.bin_frequencies, self.geometry.travel_times)
        terms = refiner.read(self._stack, self._place(joint))
        for stage in stages:
            sums = refiner.dechirp(terms, self._place(joint))
            d_h, h_h = (values.reshape(*joint.delays.shape, -1) for values in sums)
            fitted = refiner.bins_in(fitted_band)
            d_h, h_h, shifts = virtual_detector(
                d_h, h_h, fitted, self.prior, arrivals, joint.delays, is_rough=is_rough
            )
            joint = JointFits(refiner.climb(d_h, h_h, joint.fits, stage), joint.delays + shifts)
            fitted_band = stage
            is_rough = False
        return joint

    def measure(self, joint: JointFits) -> list[Match]:
        """Return each detector's match of one template."""
        placed = self._place(self._anchor(joint))
        matches = Matches.measure(self._stack, placed, joint.fits.log_odds.item())
        return [
            replace(matches[index], early_seconds=data.early_seconds)
            for index, data in enumerate(self.data)
        ]
