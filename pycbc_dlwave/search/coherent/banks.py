"""The banks that filter one wide band each, and how their templates are then refined."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import special

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND, INSPIRAL_SECONDS, LOW_SPIN_PRIOR
from pycbc_dlwave.types.psd import FrequencyBand

TEMPLATES_PER_CLUSTER = 8
"""Only the loudest of this many neighbours is refined. With more, a side lobe can hide the peak."""
ALIGNED_POINTS = 64
PRIOR_STEP = 0.15
"""In log chirp mass. The clusters within one such step share its sources equally."""
WINDOW_SECONDS = 28
"""A scan's merger times are cut into windows, each with its own share of the work. So a loud signal
or a glitch cannot take it all. A window holds a whole number of blocks."""
LOUD_CHIRP_MASS = 2.0
"""Lighter sources take most of the inspiral bank. They have little redshift, so they are near and
loud, and every other template serves."""
INSPIRAL_RATE = 24
"""At 32 samples a second a peak would be 4% louder, for a third more time."""


@cache
def mass_log_prior(family: Family) -> np.ndarray:
    """Return the log of each mass bin's share of sources, as many in each octave of chirp mass."""
    widths = abs(np.gradient(np.log(chirp_mass_of(family.derived_mean[:, WIDEST_PRIOR]))))
    return np.log(widths / widths.sum())


@dataclass(frozen=True, eq=False)
class Bank:
    """Templates in groups of like chirp mass: (groups, templates, coefficients)."""

    family: Family
    placed: np.ndarray
    band: FrequencyBand
    rate: int
    """Samples a second at which it filters."""
    step_seconds: float
    """The merger times that are filtered at once, as a block."""
    margin_seconds: float
    """Added at each end of a block, where the templates of a group wrap round."""
    prior_index: int
    longest_seconds: float = INSPIRAL_SECONDS
    """What lies longer than this before a merger is not filtered."""

    @cached_property
    def templates(self) -> np.ndarray:
        """`placed`, each moved by whole samples to cross the band when its group does."""
        frequencies = np.geomspace(*self.band, ALIGNED_POINTS)
        offsets = self.placed - self.placed.mean(axis=1, keepdims=True)
        delays = offsets @ self.family.delays(frequencies)[1:]
        middles = (delays.max(axis=2) + delays.min(axis=2)) / 2
        templates = self.placed.copy()
        templates[..., -1] -= np.round(middles * self.rate) / self.rate
        return templates

    @cached_property
    def means(self) -> np.ndarray:
        """Each group's mean template."""
        return self.templates.mean(axis=1)

    @property
    def step(self) -> int:
        """The samples of a block in which no template wraps round."""
        return round(self.step_seconds * self.rate)

    @property
    def margin(self) -> int:
        """The samples at each end of a block."""
        return round(self.margin_seconds * self.rate)

    @property
    def block(self) -> int:
        """All the samples of a block."""
        return self.step + 2 * self.margin

    @cached_property
    def rests(self) -> np.ndarray:
        """What takes the rest of each template's phase out of a block's spectrum."""
        frequencies = self.band.low + np.arange(self.block) * self.rate / self.block
        # Above the band lies what leaks from its top, and then what leaks from its foot.
        frequencies[frequencies > (self.band.low + self.rate + self.band.high) / 2] -= self.rate
        basis = self.family.basis(frequencies.clip(*self.band))[1:]
        basis[-1] = 2 * np.pi * frequencies
        return np.array([phasor((group - group.mean(axis=0)) @ basis) for group in self.templates])

    @cached_property
    def log_priors(self) -> np.ndarray:
        """The log of the share of sources that each cluster stands for: (groups, clusters)."""
        firsts = self.templates[:, ::TEMPLATES_PER_CLUSTER]
        masses = chirp_mass_of(self.family.derived(firsts, self.prior_index))
        _, places, counts = np.unique(
            np.floor(np.log(masses) / PRIOR_STEP), return_inverse=True, return_counts=True
        )
        log_priors = -np.log(counts[places]).reshape(masses.shape)
        return log_priors - special.logsumexp(log_priors)

    def crossing_times(self, frequencies: np.ndarray) -> np.ndarray:
        """Return when each group crosses some frequencies, from its time zero."""
        delays = self.family.delays(frequencies)
        return delays[0] + self.means @ delays[1:]


@cache
def merger_bank(family: Family, thinning: int) -> Bank:
    """Return the bank of the whole family for the last half minute, thinned by a factor."""
    band = family.grid.coarse_band
    templates = family.coarse_templates[:, ::thinning]
    return Bank(family, templates, band.limits, band.rate, WINDOW_SECONDS / 4, 0.5, WIDEST_PRIOR)


@cache
def inspiral_bank(family: Family) -> Bank:
    """Return the bank of slowly spinning stars, for the hours below 22 Hz."""
    groups = family.inspiral_templates
    is_light = chirp_mass_of(family.derived(groups.mean(axis=1), LOW_SPIN_PRIOR)) < LOUD_CHIRP_MASS
    heavy = len(groups) - is_light.sum() // 2 * 2
    templates = np.concatenate([groups[:heavy], groups[heavy:, ::2].reshape(-1, *groups.shape[1:])])
    return Bank(family, templates, INSPIRAL_BAND, INSPIRAL_RATE, WINDOW_SECONDS, 2, LOW_SPIN_PRIOR)
