"""From a source and a trigger to the signal that an extraction is of, and those round it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.detection.detections import Detection, detect
from pycbc_dlwave.detection.following import follow_hint
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.overlaps import GatedSignals, QuieterSignals
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import (
    around,
    chunks,
    read_around,
    searched_spans,
    signal_margins,
    single_span,
)
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.signals import SignalSet, find_and_subtract
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

logger = logging.getLogger(__name__)

REFIT_SECONDS = 0.3
"""A signal is refitted within this long of its merger, which leaves it clear of the edges."""

Trigger = float | Hint | None
"""A GPS time, a scan's trigger, or nothing, to ask for the loudest signal anywhere."""


@dataclass(frozen=True)
class Event:
    """One detector's answer to a trigger."""

    segment: Segment
    """With every signal still in it."""
    signal: Detection
    """The signal nearest the trigger, or else the best candidate."""
    others: tuple[Detection, ...]
    """The overlapping signals, which were subtracted before that one was fitted."""
    trigger: Trigger


def time_of(trigger: Trigger) -> float | None:
    """Return a trigger's GPS time."""
    return None if trigger is None else float(trigger)


def condition_around(source: StrainSource, trigger: Trigger, settings: Settings) -> Segment:
    """Read and condition the segment that holds the trigger, or else the loudest signal."""
    time = time_of(trigger)
    searched = searched_spans(source, time, settings.family)
    span = single_span(source, time, settings.family)
    if span is not None:
        mergers = Span(searched[0].start, searched[-1].end)
        return condition(source.read(span), mergers, settings, searched)
    merger = _loudest_merger(source, searched, settings)
    strain = read_around(source, merger, settings.family)
    return condition(strain, around(merger), settings, searched)


def _loudest_merger(source: StrainSource, searched: tuple[Span, ...], settings: Settings) -> float:
    settings = settings.for_survey(source.sample_rate)
    ranked = []
    failure = MissingDataError()
    for chunk in chunks(source, searched, signal_margins(settings.family)):
        logger.info("searching GPS %s", chunk.mergers)
        try:
            segment = condition(source.read(chunk.span), chunk.mergers, settings, searched)
            best = find_events({source.detector: segment}, None)[source.detector].signal
        except MissingDataError as error:
            logger.warning("skipped GPS %s: %s", chunk.mergers, error)
            failure = error
            continue
        ranked.append((best.detected, best.match.snr, best.merger_time))
    if not ranked:
        raise failure
    return max(ranked)[-1]


def find_events(segments: Mapping[str, Segment], trigger: Trigger) -> dict[str, Event]:
    """Find, gate, subtract and refit each detector's signals, and pick the trigger's."""
    signals: SignalSet[Detection] = SignalSet(segments)
    events = {}
    for detector, segment in segments.items():
        signals = signals.add(detect(detector, segment))
        signals = find_and_subtract(signals, detector, GatedSignals())
        if trigger is not None:
            signals = find_and_subtract(signals, detector, QuieterSignals())
            if isinstance(trigger, Hint):
                signals = _add_hinted(signals, detector, trigger)
            signals = _refit_nearest(signals, detector, float(trigger))
        *others, signal = signals.seen_by(detector)
        events[detector] = Event(segment, signal, tuple(others), trigger)
    return events


def _add_hinted(signals: SignalSet[Detection], detector: str, hint: Hint) -> SignalSet[Detection]:
    """Add a scan's signal, if the data did not give it and are the strain that was scanned."""
    known = signals.seen_by(detector)
    if any(
        each.detected and hint.is_like(each.merger_time, each.match.chirp_mass) for each in known
    ):
        return signals
    certain = signals.remove(*(each for each in known if not each.detected))
    hinted = follow_hint(detector, certain.residual_segment(detector), hint)
    return certain.add(hinted) if hinted else signals


def _refit_nearest(
    signals: SignalSet[Detection], detector: str, time: float
) -> SignalSet[Detection]:
    """Make the signal nearest ``time`` the last that was fitted, with all the others subtracted."""
    known = signals.seen_by(detector)
    nearest = min(known, key=lambda each: abs(each.merger_time - time))
    if nearest is known[-1]:
        return signals
    signals = signals.remove(*(each for each in known if not each.detected and each is not nearest))
    return signals.refit(nearest, partial(_detect_near, nearest.merger_time))


def _detect_near(time: float, detector: str, segment: Segment) -> Detection:
    return detect(detector, segment.centred_on(around(time, REFIT_SECONDS)))
