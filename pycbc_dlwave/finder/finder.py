"""Find the template of a family that best fits the data."""

import math
from collections.abc import Sequence

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.coarse_bank import coarse_bank
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.refinement import Fits, refine
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, stack_series
from pycbc_dlwave.types.span import Span

BATCH = 6
"""Coarse templates that are refined together, for each segment."""
SECONDS_PER_BATCH = 64
"""A longer search refines more templates, since noise gives more loud ones."""
SURVIVORS = 2
"""Of the narrow stages."""


def find_matches(
    family: Family, stack: Stack, coarse_series: Tensor, mergers: Sequence[Span]
) -> Matches:
    """Return each segment's best template that merges within its span, from the segment's start.

    The loudest coarse templates are refined outward in frequency, under the broad priors. The best
    of them go on under each prior, and the fit with the most evidence is kept.
    """
    bank = coarse_bank(family)
    segments = len(mergers)
    count = BATCH * math.ceil(max(span.duration for span in mergers) / SECONDS_PER_BATCH)
    loudest = [peaks.best(peaks.power, count) for peaks in bank.peaks(coarse_series, mergers)]
    priors = family.search_priors
    starts = Templates.concatenate([each.under(prior) for each in loudest for prior in priors])
    groups = segments * len(priors)
    fits = Fits.start(stack.power, starts, bank.band)
    fits = refine(stack, fits, family.stages.narrow, BATCH * groups)
    fits = fits.best(SURVIVORS // len(priors), groups).under_each_prior()
    best = refine(stack, fits, family.stages.wide, len(fits)).best(1, segments)
    return Matches.measure(stack, best.templates, best.log_odds)


def find_match(family: Family, data: Conditioned, mergers: Span) -> Match:
    """Return `find_matches` of one segment."""
    coarse_series = stack_series([data], family.grid.coarse_band)
    return find_matches(family, Stack.of([data]), coarse_series, [mergers])[0]


def coarse_snr(
    family: Family, data: Conditioned, mergers: Span, without: Match | None = None
) -> float:
    """Return the coarse bank's loudest SNR, less any match. It costs a sixth of `find_match`."""
    bank = coarse_bank(family)
    residual = data if without is None else data.without(without.whitened(data, bank.band))
    (peaks,) = bank.peaks(stack_series([residual], bank.band), [mergers])
    return math.sqrt(peaks.power.max() / data.power_in(bank.band))
