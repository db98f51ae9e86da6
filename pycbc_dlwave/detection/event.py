"""From a source and a trigger to the signal that an extraction is of, and those round it."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.conditioning.low_frequency import rough_psd, worthwhile_low
from pycbc_dlwave.detection.detections import Detection, detect
from pycbc_dlwave.detection.following import follow_hint
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.overlaps import GatedSignals, QuieterSignals
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import (
    RINGING_SECONDS,
    around,
    chunks,
    read_around,
    searched_spans,
    signal_margins,
    single_span,
)
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.signals import SignalSet, find_and_subtract
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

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
    network: tuple[str, ...] = ()
    """The detectors that were fitted together, if several were."""
    notes: tuple[str, ...] = ()


def time_of(trigger: Trigger) -> float | None:
    """Return a trigger's GPS time."""
    return None if trigger is None else float(trigger)


def condition_around(
    sources: Mapping[str, StrainSource], trigger: Trigger, settings: Mapping[str, Settings]
) -> tuple[dict[str, Segment], dict[str, InputError]]:
    """Read and condition each detector's segment round the trigger, or else the loudest signal.

    A detector that has no data there is left out, with its error, unless all are.
    """
    time = time_of(trigger)
    segments = {}
    errors: dict[str, InputError] = {}
    merger = _loudest_merger(sources, settings) if time is None else None
    for key, source in sources.items():
        try:
            segments[key] = _condition_one(source, time, merger, settings[key])
        except MissingDataError as error:
            errors[key] = error
    if not segments:
        raise next(iter(errors.values()))
    return segments, errors


def _condition_one(
    source: StrainSource, time: float | None, merger: float | None, settings: Settings
) -> Segment:
    """Condition the segment round a trigger's time, or round a merger that a long search found."""
    family = settings.family
    searched = searched_spans(source, time, family)
    span = single_span(source, time, family)
    if merger is None and span is not None:
        strain = source.read(span)
        mergers = Span(searched[0].start, searched[-1].end)
    elif merger is not None and source.span.start < merger < source.span.end + RINGING_SECONDS:
        strain = read_around(source, merger, family)
        mergers = around(merger)
    else:
        raise MissingDataError(f"the strain covers GPS {source.span}, and the merger lies outside")
    seconds = mergers.end - source.span.start
    return condition(strain, mergers, choose_band(settings, strain, seconds), searched)


def choose_band(settings: Settings, strain: Strain, seconds: float) -> Settings:
    """Start the default band as low as the noise, and so many seconds of data, are worth."""
    family = settings.family
    if settings.low_frequency_cutoff is not None or not family.holds_whole_signals:
        return settings
    _, heaviest = family.chirp_mass_range
    least = frequency_before_merger(heaviest, max(seconds, 1))
    given, _ = replace(settings, default_low=family.lowest_frequency).psd_and_band(
        strain.sample_rate
    )
    measured = None if settings.noise_free else rough_psd(strain)
    return replace(settings, default_low=worthwhile_low(measured, given, least))


def _loudest_merger(
    sources: Mapping[str, StrainSource], settings: Mapping[str, Settings]
) -> float | None:
    """Return when the loudest signal merges; None if one segment holds all the strain."""
    if all(single_span(source, None, settings[key].family) for key, source in sources.items()):
        return None
    with workers() as pool:
        outcomes = dict(pool.run(enumerate(_survey_jobs(sources, settings))))
    ranked = [each for each in outcomes.values() if isinstance(each, _Rank)]
    if not ranked:
        raise outcomes.get(len(outcomes) - 1, MissingDataError())
    return max(ranked).merger_time


class _Rank(NamedTuple):
    """A chunk's best candidate, by what makes one better than another."""

    detected: bool
    rarity: float
    snr: float
    merger_time: float


def _survey_jobs(
    sources: Mapping[str, StrainSource], settings: Mapping[str, Settings]
) -> Iterator[Callable[[], _Rank | MissingDataError]]:
    """Yield the search of each chunk. They are read here, since files are not safe to share."""
    for key, source in sources.items():
        survey = settings[key].for_survey(source.sample_rate)
        searched = searched_spans(source, None, survey.family)
        for chunk in chunks(source, searched, signal_margins(survey.family)):
            logger.info("searching GPS %s", chunk.mergers)
            yield partial(_survey, key, source.read(chunk.span), chunk.mergers, survey, searched)


def _survey(
    key: str, strain: Strain, mergers: Span, settings: Settings, searched: tuple[Span, ...]
) -> _Rank | MissingDataError:
    try:
        own = choose_band(settings, strain, settings.family.duration)
        best = find_events({key: condition(strain, mergers, own, searched)}, None)[key].signal
    except MissingDataError as error:
        logger.warning("skipped GPS %s: %s", mergers, error)
        return error.with_traceback(None)  # That would keep the chunk's strain alive.
    rarity = -best.significance.false_alarm_probability
    return _Rank(best.detected, rarity, best.match.snr, best.merger_time)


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
