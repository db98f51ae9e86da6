"""Find every signal in a stretch: subtract each loud one, and search round it again."""

from functools import reduce

import numpy as np

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.finder.candidates import Candidates, find_candidates, places_of, windows_of
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.ranking import alike, distinct, penalised_snr
from pycbc_dlwave.types.span import Span

PEELED_SNR = 11.0
"""A quieter signal hides nothing."""
MAX_ROUNDS = 8
REACH_SECONDS = (1.0, 110.0)
REACH_SNR = 15.0
"""A signal's partial matches spread over a second at this SNR, and as its square."""
SHADOW_SECONDS, SHADOW_MASS_SHARE = 2.0, 0.05
"""So near a signal, a fainter chirp is what the family left of it."""


def _reach(row: np.void) -> Span:
    seconds = np.clip((row["snr"] / REACH_SNR) ** 2, *REACH_SECONDS)
    return Span(row["end_time"], row["end_time"]).widened(seconds)


def _loudest_apart(table: np.ndarray) -> list[int]:
    """Return the signals that lie beyond the reach of any louder one."""
    statistic = penalised_snr(table["snr"], table["chi_squared"])
    chosen: list[int] = []
    for index in np.argsort(-statistic, kind="stable")[: np.sum(statistic >= PEELED_SNR)]:
        if not any(_reach(table[other]).overlaps(_reach(table[index])) for other in chosen):
            chosen.append(index)
    return chosen


def _unshadowed(found: Candidates, signals: np.ndarray) -> Candidates:
    kept = np.ones(len(found.table), bool)
    for signal in signals:
        kept &= ~alike(signal, found.table, SHADOW_SECONDS, SHADOW_MASS_SHARE)
    return found[kept]


def find_all(data: Conditioned, mergers: Span) -> Candidates:
    """Return the candidates that merge within a span of GPS times, signals and noise alike."""
    start = data.whitened.strain.start_time
    windows = windows_of(mergers)
    pending, peeled = windows, Candidates.joined([])
    found: dict[Span, Candidates] = {}
    for _ in range(MAX_ROUNDS):
        found |= zip(
            pending, find_candidates(data, [w.shifted(-start) for w in pending]), strict=True
        )
        rest = _unshadowed(Candidates.joined(list(found.values())), peeled.table)
        signals = rest[_loudest_apart(rest.table)]
        if not len(signals.table):
            break
        places = places_of(signals.table, start)
        chirps = (Match.measure(data, places[i : i + 1]) for i in range(len(places)))
        data = data.without(reduce(np.add, (chirp.whitened(data) for chirp in chirps)))
        peeled = Candidates.joined([peeled, signals])
        pending = [
            w for w in windows if any(w.widened(1).overlaps(_reach(row)) for row in signals.table)
        ]
    every = Candidates.joined([peeled, _unshadowed(rest, peeled.table)])
    return every[distinct(every.table, SHADOW_SECONDS, SHADOW_MASS_SHARE / 10)]
