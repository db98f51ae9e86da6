"""Find every signal in a segment: subtract each loud one, and search round it again."""

from dataclasses import dataclass, field

import numpy as np

from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.detection.selection import RINGING_SECONDS, around, signal_margins
from pycbc_dlwave.detection.signals import Signal, SignalSet, find_and_subtract
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.candidates import Candidates, find_candidates, windows_of
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.ranking import Tolerance, alike, cluster, templates_of
from pycbc_dlwave.finder.significance import penalised_snr
from pycbc_dlwave.types.span import Span

SUBTRACTED_SNR = 11.0
"""A quieter signal hides nothing, and is left in the data."""
MAX_ROUNDS = 8
REACH_SNR = 15.0
LEAST_REACH_SECONDS = 1.0
"""A signal's partial matches spread this far at that SNR, and further as its square."""
WINDOW_SLACK_SECONDS = 1.0
"""Refinement may move a candidate this far out of its window."""
LEFTOVER = Tolerance(2.0, 0.05)
"""So near a subtracted signal, a fainter candidate is what the family left of it."""
SIDE_LOBE = Tolerance(2.0, 0.005)
"""So near any candidate, a fainter one is a side lobe of its template."""


@dataclass(frozen=True, eq=False)
class _LoudSignals(Signal):
    """The signals that one round found, as one waveform, since each alone takes megabytes."""

    family: Family
    candidates: Candidates

    @property
    def spectrum(self) -> np.ndarray:
        """The sum of their templates, each fitted to the data."""
        data = self.data
        templates = templates_of(self.family, self.candidates.table, data.strain.start_time)
        total = np.zeros_like(data.whitened.spectrum)
        for index in range(len(templates)):
            match = Match.measure(data, templates[index : index + 1])
            total += match.whole_spectrum(data.weighting)
        return total


@dataclass
class _CandidateSearch:
    """Subtracts the loud candidates, and remembers each window's latest, loud or not."""

    family: Family
    windows: list[Span]
    """In GPS seconds."""
    latest: dict[Span, Candidates] = field(default_factory=dict)
    rounds: int = MAX_ROUNDS

    def extend(self, signals: SignalSet[_LoudSignals], detector: str) -> SignalSet[_LoudSignals]:
        """Search the windows that the last subtraction changed, and add their loud signals."""
        known = signals.seen_by(detector)
        data = signals.residual(detector)
        windows = self._reached_by(known[-1].candidates.table) if known else self.windows
        from_start = [window.shifted(-data.strain.start_time) for window in windows]
        found = find_candidates(self.family, data, from_start)
        self.latest.update(zip(windows, found, strict=True))
        rest = self.unsubtracted(known)
        loud = self._loudest_apart(rest.table)
        if not loud:
            return signals
        return signals.add(_LoudSignals(detector, data, self.family, rest[loud]))

    def unsubtracted(self, known: list[_LoudSignals]) -> Candidates:
        """Return the latest candidates that are neither subtracted signals nor their leftovers."""
        found = Candidates.concatenate(self.family, list(self.latest.values()))
        is_leftover = np.zeros(len(found.table), bool)
        for member in known:
            for signal in member.candidates.table:
                is_leftover |= alike(signal, found.table, LEFTOVER)
        return found[~is_leftover]

    def _reach(self, signal: np.void) -> Span:
        """Return the merger times at which a template may match part of a signal."""
        longest = -signal_margins(self.family).start + 2 * RINGING_SECONDS
        seconds = LEAST_REACH_SECONDS * max(signal["snr"] / REACH_SNR, 1) ** 2
        return around(signal["end_time"], min(seconds, longest))

    def _reached_by(self, signals: np.ndarray) -> list[Span]:
        reaches = [self._reach(signal).widened(WINDOW_SLACK_SECONDS) for signal in signals]
        return [window for window in self.windows if any(map(window.overlaps, reaches))]

    def _loudest_apart(self, table: np.ndarray) -> list[int]:
        """Return the loud signals that lie beyond the reach of any louder one."""
        statistic = penalised_snr(table["snr"], table["chi_squared"])
        loud = np.argsort(-statistic, kind="stable")[: np.sum(statistic >= SUBTRACTED_SNR)]
        chosen: list[int] = []
        for index in loud:
            reach = self._reach(table[index])
            if not any(self._reach(table[other]).overlaps(reach) for other in chosen):
                chosen.append(index)
        return chosen


def find_all(detector: str, segment: Segment, mergers: Span) -> Candidates:
    """Return the candidates that merge within a span of GPS times, signals and noise alike."""
    search = _CandidateSearch(segment.family, windows_of(mergers))
    signals = find_and_subtract(SignalSet({detector: segment}), detector, search)
    known = signals.seen_by(detector)
    parts = [member.candidates for member in known]
    every = Candidates.concatenate(segment.family, [*parts, search.unsubtracted(known)])
    return every[cluster(every.table, SIDE_LOBE)]
