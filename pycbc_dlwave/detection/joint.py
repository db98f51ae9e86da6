"""One verdict and one template for all the detectors, over the whole signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.detections import Detection, chance_in_noise, judge
from pycbc_dlwave.detection.event import Event, Trigger, condition_around, find_events
from pycbc_dlwave.detection.geometry import geometry_of
from pycbc_dlwave.detection.outside_family import is_heavier_than_family
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.whole_signal import CERTAIN_SNR, WholeSignal
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import Network
from pycbc_dlwave.finder.network_match import NetworkMatch
from pycbc_dlwave.finder.network_search import finish, refit_candidate, search_mergers
from pycbc_dlwave.finder.significance import log_bayes_factor
from pycbc_dlwave.simulation.response import site
from pycbc_dlwave.types.span import Span, common_spans
from pycbc_dlwave.types.strain import StrainSource

NOISE_SQUARED_SNR = 25.0
MISFIT_SHARE = 0.02
"""A fit to a network may miss that much squared SNR, for noise, and this share, for calibration."""
LOST_SHARE = 0.3
"""A detector holds another signal if the network's template loses this share of its own."""


@dataclass(frozen=True, eq=False)
class JointEvent:
    """The detectors that share a template."""

    signal: Detection
    """In the one detector that they add up to."""
    events: dict[str, Event]
    shares: dict[str, np.ndarray | None]
    """What turns the envelope of `signal` into each detector's. One by itself needs none."""

    @classmethod
    def alone(cls, key: str, event: Event) -> "JointEvent":
        """Return one detector's event as it stands."""
        return cls(event.signal, {key: event}, {key: None})


def find_joint_events(
    sources: Mapping[str, StrainSource],
    trigger: Trigger,
    settings: Mapping[str, Settings],
    apart_because: str = "",
) -> list[JointEvent]:
    """Condition and gate each detector's strain, and then fit all of them together."""
    segments, errors = condition_around(sources, trigger, settings)
    notes = tuple(f"{key} is left out: {error}" for key, error in errors.items())
    events = {
        key: replace(event, notes=notes) for key, event in find_events(segments, trigger).items()
    }
    return _fit_together(events, sources, apart_because)


def _fit_together(
    events: Mapping[str, Event], sources: Mapping[str, StrainSource], apart_because: str = ""
) -> list[JointEvent]:
    """Fit one template to all the detectors, or else one to each, with a note that says why."""
    reason = (apart_because or _why_apart(events, sources)) if len(events) > 1 else ""
    if not reason:
        joint = _fit(events, sources)
        if joint is not None:
            return [joint]
        reason = "they hold different signals"
    notes = (f"the detectors are fitted apart, because {reason}",)
    apart = [{key: replace(event, notes=event.notes + notes)} for key, event in events.items()]
    return [joint for each in apart for joint in _fit_together(each, sources)]


def _why_apart(events: Mapping[str, Event], sources: Mapping[str, StrainSource]) -> str:
    names = [sources[key].detector for key in events]
    if not all(names) or len(set(names)) < len(names):
        return "they are not named as different ones, such as H1 and L1"
    try:
        for name in names:
            site(name)
    except InputError as error:
        return str(error).partition(";")[0]
    if _common_mergers(list(events.values())) is None:
        return "their merger times do not overlap"
    for one, other in combinations(events.values(), 2):
        is_copy = np.array_equal(one.segment.strain.samples, other.segment.strain.samples)
        if is_copy and not one.segment.settings.noise_free:
            return "two were given the same strain, whose noise would all be coincident"
    return ""


def _common_mergers(events: Sequence[Event]) -> Span | None:
    """Return all the merger times that were searched, if each detector shares some of them."""
    spans = [event.segment.mergers for event in events]
    if not all(common_spans([spans[0]], [span]) for span in spans):
        return None
    return Span(min(span.start for span in spans), max(span.end for span in spans))


def _fit(events: Mapping[str, Event], sources: Mapping[str, StrainSource]) -> JointEvent | None:
    """Return the joint fit, or None if a detector holds a signal that it does not explain."""
    members = list(events.values())
    if len(members) == 1 and members[0].signal.significance_source:
        return JointEvent.alone(*next(iter(events.items())))
    names = [sources[key].detector for key in events]
    data = [event.signal.data for event in members]
    network = Network(members[0].segment.family, data, geometry_of(names))
    whole_signal = WholeSignal(members, [sources[key] for key in events])
    found = whole_signal.extend(_fit_last_segments(network, members))
    notes: tuple[str, ...] = ()
    if _is_unphysical(found):
        untied = replace(network, geometry=network.geometry.untied())
        found = whole_signal.extend(_fit_last_segments(untied, members))
        notes = (
            "no one wave can give the detectors of a site these amplitudes and phases, so the "
            "signal is in their null stream too; each detector's are fitted freely",
        )
    if len(members) > 1 and any(map(_holds_another_signal, members, found.matches)):
        return None
    return _judge(found, dict(events), tuple(names), notes)


def _fit_last_segments(network: Network, events: Sequence[Event]) -> NetworkMatch:
    own = {
        index: event.signal.match
        for index, event in enumerate(events)
        if not event.signal.significance_source  # A scan's template may be of another family.
    }
    if len(events) == 1:
        return finish(network, network.start_at(own[0]), [own[0]])
    loudest = max(own, key=lambda index: own[index].snr, default=None)
    if loudest is not None and own[loudest].snr > CERTAIN_SNR:
        return finish(network, refit_candidate(network, loudest, own[loudest]))
    mergers = _common_mergers(events) or events[0].segment.mergers
    return finish(network, search_mergers(network, mergers, own))


def _is_unphysical(found: NetworkMatch) -> bool:
    return found.null_squared_snr > NOISE_SQUARED_SNR + MISFIT_SHARE * found.combined.snr**2


def _holds_another_signal(event: Event, match: Match) -> bool:
    own = event.signal
    lost = own.match.snr**2 - match.snr**2
    return own.detected and lost > NOISE_SQUARED_SNR + LOST_SHARE * own.match.snr**2


def _judge(
    found: NetworkMatch, events: dict[str, Event], names: tuple[str, ...], notes: tuple[str, ...]
) -> JointEvent:
    """Give every detector the network's verdict, and its own match of the network's template."""
    combined = found.combined
    keys = list(events)
    longest = events[keys[found.longest]]
    significance = judge(
        longest.segment,
        combined.snr,
        combined.chi_squared,
        combined.merger_time,
        found.log_bayes_factor,
    )
    is_network = len(events) > 1
    for key, data, match in zip(keys, found.network.data, found.matches, strict=True):
        event = events[key]
        chance = chance_in_noise(event.segment, log_bayes_factor(match.snr, match.log_odds))
        is_quiet = is_network and significance.detected and chance > significance.threshold
        source = f"the network {', '.join(names)}" if is_quiet else ""
        events[key] = replace(
            event,
            signal=Detection(event.signal.detector, data, match, significance, source),
            network=names if is_network else (),
            notes=event.notes + notes,
        )
    if significance.detected and is_heavier_than_family(events[keys[found.loudest]]):
        significance = replace(significance, beyond_family=True)
        for key, event in events.items():
            signal = replace(event.signal, significance=significance, significance_source="")
            events[key] = replace(event, signal=signal)
    signal = Detection("", found.network.data[found.longest], combined, significance)
    shares = found.shares() if is_network and significance.detected else [None] * len(keys)
    return JointEvent(signal, events, dict(zip(keys, shares, strict=True)))
