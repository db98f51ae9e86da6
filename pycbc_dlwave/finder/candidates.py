"""Run the finder over a long stretch, and keep the best few chirps of every window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import to_host
from pycbc_dlwave.conditioning.multiband import POINTS, SUB_BANDS, Conditioned
from pycbc_dlwave.family.amplitude import TIME_OFFSET
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.family.post_newtonian import effective_distance
from pycbc_dlwave.finder.coarse_bank import SEEDS, Lattice
from pycbc_dlwave.finder.finder import EARLY_STAGES, LATE_STAGES, Growth, grow
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.ranking import CANDIDATE, distinct
from pycbc_dlwave.finder.tracks import Stack, Templates
from pycbc_dlwave.types.grid import TICKS_PER_SECOND
from pycbc_dlwave.types.span import Span

WINDOW_SECONDS = 24
"""Each window has its own share of the work, so a loud signal or a glitch cannot take it all."""
FUNNEL = (64, 16, 4)
"""How many of a window's chirps go into the first stage, the second, and all the late ones."""
ROWS = (64, 32, 24, 8)
"""How many are fitted at once in each of those, and measured at once."""
EARLY_BANDS = SUB_BANDS[1:3]
SAME_PEAK_RADIANS = 1.0
SAME_PEAK_SECONDS = 0.03
ODDS_OFFSET = 19.0
"""Brings a typical candidate's prior odds to 1, so that the ranking reads as an SNR."""


@dataclass(frozen=True)
class Candidates:
    """Rows of `CANDIDATE`, and what the classifier sees of each."""

    table: np.ndarray
    envelopes: np.ndarray

    def __getitem__(self, index: np.ndarray | list[int]) -> "Candidates":
        return Candidates(self.table[index], self.envelopes[index])

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        """Put several sets end to end."""
        none = np.empty((0, len(BANDS), PIECES, ENVELOPE_CHANNELS), np.float32)
        table = np.concatenate([np.empty(0, CANDIDATE), *(part.table for part in parts)])
        return cls(table, np.concatenate([none, *(part.envelopes for part in parts)]))


def windows_of(span: Span) -> list[Span]:
    """Cut a span into windows."""
    starts = np.arange(span.start, span.end, WINDOW_SECONDS).tolist()
    return [Span(start, min(start + WINDOW_SECONDS, span.end)) for start in starts]


def places_of(table: np.ndarray, start_time: float) -> Templates:
    """Place candidates in a stretch that starts at that GPS time."""
    times, coefficients = table["end_time"] - start_time, table["coordinates"].copy()
    anchors = np.round(times * TICKS_PER_SECOND) / TICKS_PER_SECOND
    coefficients[:, -1] += times - anchors
    return Templates(np.zeros(len(table), int), anchors, coefficients, table["prior_kind"])


def table_of(chirps: Matches, data: Conditioned) -> np.ndarray:
    """Describe chirps of one stretch, with even prior odds and no classifier's doubt."""
    places, table = chirps.places, np.zeros(len(chirps.places), CANDIDATE)
    table["end_time"] = data.whitened.strain.start_time + places.merger_times
    table["snr"], table["chi_squared"] = chirps.snrs, chirps.chi_squared
    table["coa_phase"], table["chirp_mass"] = np.angle(chirps.scales), chirp_mass_of(places.derived)
    horizon = effective_distance(
        table["chirp_mass"], data.weighting.strain_at_1_hz / data.strain_scale
    )
    table["sigmasq"], table["signal_probability"] = horizon**2 * chirps.power.sum(axis=1), 1
    table["coordinates"], table["prior_kind"] = places.coefficients, places.kinds
    table["coordinates"][:, -1] = places.derived[:, TIME_OFFSET]
    return table


@cache
def run_chirp_masses(lattice: Lattice) -> np.ndarray:
    """Return the chirp mass of each run of seeds."""
    return chirp_mass_of(load_family().derived(lattice.runs.mean(axis=1), 0))


@cache
def _cell_log_odds() -> np.ndarray:
    """Return each cell's odds among sources that are uniform in chirp mass."""
    widths = abs(np.gradient(chirp_mass_of(load_family().derived_mean[:, 0])))
    return np.log(widths / widths.mean())


def _with_cell_odds(growth: Growth) -> Growth:
    odds = _cell_log_odds()[load_family().mass_bin(growth.places.coefficients)]
    return replace(growth, log_odds=growth.log_odds + odds)


def _survivors(growth: Growth, count: int, windows: int) -> Growth:
    """Keep each window's best, and only one of those that have climbed the same peak."""
    ranked = _with_cell_odds(growth).best(len(growth.places), windows)
    marks = (
        ranked.places.coefficients[:, 0] / SAME_PEAK_RADIANS,
        ranked.places.merger_times / SAME_PEAK_SECONDS,
    )
    first, second = (abs(x.reshape(windows, -1, 1) - x.reshape(windows, 1, -1)) < 1 for x in marks)
    repeated = np.tril(first & second, -1).any(axis=2).ravel()
    return replace(ranked, log_odds=np.where(repeated, -np.inf, ranked.log_odds)).best(
        count, windows
    )


def _seeds(stack: Stack, share: float, window: Span) -> Templates:
    (peaks,) = SEEDS.peaks(stack, [window])
    # Seeds are evenly spaced in phase, so a heavy one stands for more chirp masses.
    scores = peaks.power / (2 * share) + 8 / 3 * np.log(run_chirp_masses(SEEDS))
    return peaks.best(scores, FUNNEL[0])


def find_candidates(data: Conditioned, windows: Sequence[Span]) -> list[Candidates]:
    """Return the best few chirps that merge in each window, in seconds from the stretch's start."""
    stack, count = Stack.of([data]), len(windows)
    share = data.power[slice(*np.searchsorted(POINTS, [SEEDS.band.low, SEEDS.band.high]))].sum()
    seeds = Templates.joined([_seeds(stack, share, window) for window in windows])
    growth = Growth.from_seeds(stack, seeds, SEEDS.band)
    for stage, rows, kept in zip(EARLY_STAGES, ROWS, FUNNEL[1:], strict=False):
        growth = _survivors(grow(stack, growth, [stage], rows, EARLY_BANDS), kept, count)
    growth = grow(stack, growth.under_each_prior(), LATE_STAGES, ROWS[2])
    growth = _with_cell_odds(growth).best(1, count * FUNNEL[-1])

    parts, total = [], len(growth.places)
    for first in range(0, total, ROWS[3]):
        part = growth[np.arange(first, first + ROWS[3]) % total]
        chirps = Matches.measure(stack, part.places)
        table = table_of(chirps, data)
        table["log_prior_odds"] = part.log_odds + ODDS_OFFSET
        parts.append(Candidates(table, to_host(chirps.envelopes.inputs)))
    found = Candidates.joined(parts)
    by_window = (found[rows] for rows in np.arange(total).reshape(count, -1))
    return [part[distinct(part.table)] for part in by_window]
