"""Searches for the other signals whose inspirals run through the one that is wanted."""

from contextlib import suppress
from dataclasses import dataclass, replace

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.detection.detections import Detection, chance_in_noise, detect
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.detection.selection import around
from pycbc_dlwave.detection.signals import SignalSet
from pycbc_dlwave.finder.finder import coarse_snr, find_match
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.ranking import SAME_SIGNAL
from pycbc_dlwave.finder.significance import (
    DEFAULT_FALSE_ALARM_PROBABILITY,
    NOISE_CHI_SQUARED,
    log_bayes_factor,
    penalised_snr,
)

MAX_OVERLAPPING = 3
MAX_SUSPECT_GATES = 6
GATED_SIGNAL_SNR = 12.0
"""Least SNR, with its merger gated, at which another signal is looked into."""
LEFTOVER_MASS_GAP = 0.05
"""A template that fits only in part leaves a chirp within this share of its own chirp mass."""
COARSE_SCREEN_SNR = 5.6
"""A residual is searched in full only above this coarse SNR, which noise seldom reaches."""


@dataclass(frozen=True)
class GatedSignals:
    """Fits the loud signals whose mergers were gated as glitches, and then the best one again."""

    rounds: int = MAX_OVERLAPPING

    def extend(self, signals: SignalSet[Detection], detector: str) -> SignalSet[Detection]:
        """Add a signal that merges where one of the latest member's gates ends."""
        best = signals.seen_by(detector)[-1]
        segment = signals.segments[detector]
        gates = [gate for gate in best.data.whitened.gates if gate not in segment.settings.gates]
        for gate in gates[:MAX_SUSPECT_GATES]:
            window = around(gate.end)
            mergers = window.shifted(-segment.strain.start_time)
            if find_match(segment.family, best.data, mergers).snr < GATED_SIGNAL_SNR:
                continue
            with suppress(MissingDataError):
                rest = signals.remove(best).residual_segment(detector)
                other = detect(detector, replace(rest, mergers=window, searched=(window,)))
                if other.detected and self._is_another(other, best, segment):
                    return signals.add(other).refit(best, detect)
        return signals

    @staticmethod
    def _is_another(other: Detection, best: Detection, segment: Segment) -> bool:
        if best.detected:
            return not _same_merger(other, best)
        return not segment.mergers.start < other.merger_time < segment.mergers.end


@dataclass(frozen=True)
class QuieterSignals:
    """Finds the signals that merge in the same window as a louder one."""

    rounds: int = MAX_OVERLAPPING

    def extend(self, signals: SignalSet[Detection], detector: str) -> SignalSet[Detection]:
        """Add the best signal of the residual, if it is one in its own right."""
        known = signals.seen_by(detector)
        latest = known[-1]
        if not latest.detected:
            return signals
        segment = signals.segments[detector]
        mergers = segment.mergers.shifted(-segment.strain.start_time)
        if coarse_snr(segment.family, latest.data, mergers, latest.match) < COARSE_SCREEN_SNR:
            return signals
        match = find_match(segment.family, latest.data.without(latest.whitened), mergers)
        if not self._is_rare(segment, match):
            return signals
        other = detect(detector, signals.residual_segment(detector))
        is_leftover = any(_is_left_by(member, other) for member in known)
        is_rare = self._is_rare(segment, other.match)
        return signals.add(other) if other.detected and is_rare and not is_leftover else signals

    @staticmethod
    def _is_rare(segment: Segment, match: Match) -> bool:
        # A lax threshold asks for the best candidate, and must not turn noise into a second one.
        threshold = min(segment.settings.false_alarm_probability, DEFAULT_FALSE_ALARM_PROBABILITY)
        snr = float(penalised_snr(match.snr, match.chi_squared))
        return chance_in_noise(segment, log_bayes_factor(snr, match.log_odds)) <= threshold


def _is_left_by(member: Detection, other: Detection) -> bool:
    """Say whether ``other`` is what the family leaves of a loud signal that it lacks."""
    is_misfit = member.match.chi_squared > NOISE_CHI_SQUARED
    mass_gap = abs(other.match.chirp_mass / member.match.chirp_mass - 1)
    return _same_merger(other, member) or (is_misfit and mass_gap < LEFTOVER_MASS_GAP)


def _same_merger(one: Detection, other: Detection) -> bool:
    return abs(one.merger_time - other.merger_time) < SAME_SIGNAL.seconds
