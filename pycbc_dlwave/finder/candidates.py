"""Run the finder over a long segment, and keep the best few templates of every window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import to_host
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.family.amplitude import TIME_OFFSET
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.coarse_bank import coarse_bank
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.ranking import candidate_dtype, cluster, no_candidates
from pycbc_dlwave.finder.refinement import Fits, refine
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, stack_series
from pycbc_dlwave.types.span import Span

WINDOW_SECONDS = 24
"""Each window has its own share of the work, so a loud signal or a glitch cannot take it all."""
COARSE_TEMPLATES = 64
"""A window's best coarse templates, which go into the first narrow stage."""
SURVIVORS = (16, 4)
"""How many of them each narrow stage passes on. The last of these are the window's candidates."""
NARROW_BATCH_SIZES = (64, 32)
WIDE_BATCH_SIZE = 24
MEASURING_BATCH_SIZE = 8
SAME_PEAK_RADIANS = 1.0
SAME_PEAK_SECONDS = 0.03
"""Fits this near in their first coefficient and in time have climbed the same peak."""


@dataclass(frozen=True)
class Candidates:
    """Rows of `candidate_dtype`, and what the classifier sees of each."""

    table: np.ndarray
    envelopes: np.ndarray

    @classmethod
    def concatenate(cls, family: Family, parts: Sequence["Candidates"]) -> "Candidates":
        """Put any number of sets end to end."""
        no_envelopes = np.empty((0, len(BANDS), PIECES, ENVELOPE_CHANNELS), np.float32)
        return cls(
            np.concatenate([no_candidates(family), *(part.table for part in parts)]),
            np.concatenate([no_envelopes, *(part.envelopes for part in parts)]),
        )

    def __getitem__(self, index: np.ndarray | list[int]) -> "Candidates":
        return Candidates(self.table[index], self.envelopes[index])


def windows_of(span: Span) -> list[Span]:
    """Cut a span into windows."""
    starts = np.arange(span.start, span.end, WINDOW_SECONDS).tolist()
    return [Span(start, min(start + WINDOW_SECONDS, span.end)) for start in starts]


def table_of(matches: Matches, data: Conditioned) -> np.ndarray:
    """Describe the matches of one segment, with even prior odds and no classifier's doubt."""
    templates = matches.templates
    strain_at_1_hz = data.weighting.strain_at_1_hz / data.strain_scale
    horizon = effective_distance(templates.chirp_masses, strain_at_1_hz)
    table = np.zeros(len(templates), candidate_dtype(templates.family))
    table["end_time"] = data.strain.start_time + templates.merger_times
    table["snr"] = matches.snrs
    table["chi_squared"] = matches.chi_squared
    table["coa_phase"] = np.angle(matches.scales)
    table["sigmasq"] = horizon**2 * matches.h_h.sum(axis=1)
    table["chirp_mass"] = templates.chirp_masses
    table["signal_probability"] = 1
    table["coordinates"] = templates.coefficients
    table["coordinates"][:, -1] = templates.derived[:, TIME_OFFSET]
    table["prior_kind"] = templates.prior_indices
    return table


@cache
def _mass_bin_log_odds(family: Family) -> np.ndarray:
    """Return each mass bin's odds among sources that are uniform in chirp mass."""
    widths = abs(np.gradient(chirp_mass_of(family.derived_mean[:, WIDEST_PRIOR])))
    return np.log(widths / widths.mean())


def _add_mass_odds(fits: Fits) -> Fits:
    family = fits.templates.family
    log_odds = _mass_bin_log_odds(family)[family.mass_bin(fits.templates.coefficients)]
    return replace(fits, log_odds=fits.log_odds + log_odds)


def _survivors(fits: Fits, count: int, windows: int) -> Fits:
    """Keep each window's best, and only one of those that have climbed the same peak."""
    ranked = _add_mass_odds(fits).best(len(fits), windows)

    def near(values: np.ndarray, tolerance: float) -> np.ndarray:
        by_window = values.reshape(windows, -1)
        return abs(by_window[:, :, None] - by_window[:, None, :]) < tolerance

    same_peak = near(ranked.templates.coefficients[:, 0], SAME_PEAK_RADIANS)
    same_peak &= near(ranked.templates.merger_times, SAME_PEAK_SECONDS)
    repeats_a_better = np.tril(same_peak, -1).any(axis=2).ravel()
    log_odds = np.where(repeats_a_better, -np.inf, ranked.log_odds)
    return replace(ranked, log_odds=log_odds).best(count, windows)


def _coarse_templates(family: Family, data: Conditioned, windows: Sequence[Span]) -> Templates:
    bank = coarse_bank(family)
    series = stack_series([data], bank.band)
    # The bank is even in phase, which goes as the chirp mass to the power -5/3. So the range of
    # chirp masses that a template stands for goes as the power 8/3.
    log_odds = 8 / 3 * np.log(bank.chirp_masses)
    best = []
    for window in windows:
        (peaks,) = bank.peaks(series, [window])
        log_likelihood = peaks.power / (2 * data.power_in(bank.band))
        best.append(peaks.best(log_likelihood + log_odds, COARSE_TEMPLATES))
    return Templates.concatenate(best)


def find_candidates(family: Family, data: Conditioned, windows: Sequence[Span]) -> list[Candidates]:
    """Return the best few templates that merge in each window, in seconds from the data's start."""
    stack = Stack.of([data])
    band = family.grid.coarse_band
    fits = Fits.start(stack.power, _coarse_templates(family, data, windows), band)
    narrow_bands = family.grid.covering(band.low, band.high)
    for stage, size, count in zip(family.stages.narrow, NARROW_BATCH_SIZES, SURVIVORS, strict=True):
        fits = _survivors(refine(stack, fits, [stage], size, narrow_bands), count, len(windows))
    groups = len(fits)
    fits = refine(stack, fits.under_each_prior(), family.stages.wide, WIDE_BATCH_SIZE)
    fits = _add_mass_odds(fits).best(1, groups)

    measured = []
    for batch in fits.in_batches(MEASURING_BATCH_SIZE):
        matches = Matches.measure(stack, batch.templates)
        table = table_of(matches, data)
        table["log_prior_odds"] = batch.log_odds + family.calibration.log_odds_offset
        measured.append(Candidates(table, to_host(matches.envelopes.inputs)))
    candidates = Candidates.concatenate(family, measured)
    by_window = [candidates[rows] for rows in np.arange(len(fits)).reshape(len(windows), -1)]
    return [own[cluster(own.table)] for own in by_window]
