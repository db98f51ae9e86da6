"""The best template in a segment, and the verdict on whether it is a signal."""

from contextlib import suppress
from dataclasses import dataclass

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.detection.selection import around
from pycbc_dlwave.detection.signals import MatchedSignal, find_one_signal
from pycbc_dlwave.finder.finder import find_match
from pycbc_dlwave.finder.significance import (
    NOISE_CHI_SQUARED,
    Significance,
    false_alarm_probability,
    log_bayes_factor,
)

EDGE_SECONDS = 0.15
"""A poor fit this near the end of the times searched is searched for again, centred."""
RECENTRED_SECONDS = 0.6


@dataclass(frozen=True, eq=False)
class Detection(MatchedSignal):
    """A fitted template and its significance. It may well be noise."""

    significance: Significance
    significance_source: str = ""
    """Whose false-alarm probability it has, if these data would not have given it alone."""

    @property
    def detected(self) -> bool:
        """Whether it is a signal."""
        return self.significance.detected


def chance_in_noise(segment: Segment, log_bayes: float) -> float:
    """Return the false-alarm probability of that evidence, over all the times of the search."""
    seconds = sum(span.duration for span in segment.searched)
    return false_alarm_probability(segment.family, log_bayes, seconds)


def judge(
    segment: Segment, snr: float, chi_squared: float, merger_time: float, log_bayes: float
) -> Significance:
    """Return the verdict on a match that merges that many seconds into a segment."""
    mergers = segment.mergers.shifted(-segment.strain.start_time)
    from_edge = min(merger_time - mergers.start, mergers.end - merger_time)
    return Significance(
        float(snr),
        float(chi_squared),
        chance_in_noise(segment, log_bayes),
        segment.settings.false_alarm_probability,
        cut_short=bool(from_edge < EDGE_SECONDS and chi_squared > NOISE_CHI_SQUARED),
    )


def best_match(detector: str, segment: Segment) -> Detection:
    """Find and judge the best template that merges in a segment's times, with no gating."""
    mergers = segment.mergers.shifted(-segment.strain.start_time)
    match = find_match(segment.family, segment.data, mergers)
    log_bayes = log_bayes_factor(match.snr, match.log_odds)
    significance = judge(segment, match.snr, match.chi_squared, match.merger_time, log_bayes)
    return Detection(detector, segment.data, match, significance)


def detect(detector: str, segment: Segment) -> Detection:
    """Return `best_match` once the glitches are gated."""
    best = find_one_signal(detector, segment, best_match)
    if best.significance.loud and best.significance.cut_short:
        # A signal that merges just outside the window is matched in part from inside it.
        with suppress(MissingDataError):
            centred = segment.centred_on(around(best.merger_time, RECENTRED_SECONDS))
            return find_one_signal(detector, centred, best_match)
    return best
