"""One verdict and one template for all the detectors, over the whole signal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.detections import Detection, chance_in_noise, judge
from pycbc_dlwave.detection.event import Event, Trigger, condition_around
from pycbc_dlwave.detection.geometry import geometry_of
from pycbc_dlwave.detection.members import Member
from pycbc_dlwave.detection.outside_family import is_heavier_than_family
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.whole_signal import CERTAIN_SNR, WholeSignal
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import Network
from pycbc_dlwave.finder.network_match import NetworkMatch
from pycbc_dlwave.finder.network_search import finish, refit_candidate, search_mergers
from pycbc_dlwave.finder.significance import Significance, log_bayes_factor
from pycbc_dlwave.simulation.response import site
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

NOISE_SQUARED_SNR = 25.0
MISFIT_SHARE = 0.02
"""A fit to a network may miss that much squared SNR, for noise, and this share, for calibration."""
LOST_SHARE = 0.3
"""A detector holds another signal if the network's template loses this share of its own."""
UNPHYSICAL_NOTE = (
    "no one wave can give the detectors of a site these amplitudes and phases, so the signal is in "
    "their null stream too; each detector's are fitted freely"
)


@dataclass(frozen=True, eq=False)
class JointEvent:
    """The detectors that share a template."""

    signal: Detection
    """In the one detector that they add up to."""
    events: dict[str, Event]
    shares: dict[str, np.ndarray | None]
    """What turns the envelope of `signal` into each detector's. One by itself needs none."""


def find_joint_events(
    sources: Mapping[str, StrainSource],
    trigger: Trigger,
    settings: Mapping[str, Settings],
    apart_because: str = "",
) -> list[JointEvent]:
    """Fit one template to all the detectors, or else one to each, with a note that says why."""
    segments, errors = condition_around(sources, trigger, settings)
    notes = tuple(f"{key} is left out: {error}" for key, error in errors.items())
    if len(segments) > 1:
        reason = apart_because or _why_apart(sources, segments)
        if not reason:
            members = {
                key: Member.screened(sources[key], segments[key], trigger) for key in segments
            }
            found, own_notes = _fit(list(members.values()), trigger)
            if not any(map(_holds_another_signal, members.values(), found.matches)):
                return [_judge(found, members, trigger, notes + own_notes)]
            reason = "they hold different signals"
        notes += (f"the detectors are fitted apart, because {reason}",)
    return [_fit_alone(key, sources[key], segments[key], trigger, notes) for key in segments]


def _fit_alone(
    key: str, source: StrainSource, segment: Segment, trigger: Trigger, notes: tuple[str, ...]
) -> JointEvent:
    member = Member.searched(source, segment, trigger)
    if member.event and member.own_match is None:  # It has a scan's template, and its verdict.
        return JointEvent(
            member.event.signal, {key: replace(member.event, notes=notes)}, {key: None}
        )
    found, _ = _fit([member], trigger)
    return _judge(found, {key: member}, trigger, notes)


def _why_apart(sources: Mapping[str, StrainSource], segments: Mapping[str, Segment]) -> str:
    names = [sources[key].detector for key in segments]
    if not all(names) or len(set(names)) < len(names):
        return "they are not named as different ones, such as H1 and L1"
    try:
        for name in names:
            site(name)
    except InputError as error:
        return str(error).partition(";")[0]
    for one, other in combinations(segments.values(), 2):
        if not one.mergers.overlaps(other.mergers):
            return "their merger times do not overlap"
        if np.array_equal(one.strain.samples, other.strain.samples) and not one.settings.noise_free:
            return "two were given the same strain, whose noise would all be coincident"
    return ""


def _fit(members: Sequence[Member], trigger: Trigger) -> tuple[NetworkMatch, tuple[str, ...]]:
    """Return the best fit to the whole signal, and any notes on it."""
    geometry = geometry_of(tuple(member.source.detector for member in members))
    network = Network(members[0].segment.family, [member.data for member in members], geometry)
    whole_signal = WholeSignal(members, trigger)
    found = whole_signal.extend(_fit_last_segments(network, members))
    if not _is_unphysical(found):
        return found, ()
    untied = replace(network, geometry=geometry.untied())
    return whole_signal.extend(_fit_last_segments(untied, members)), (UNPHYSICAL_NOTE,)


def _fit_last_segments(network: Network, members: Sequence[Member]) -> NetworkMatch:
    own = {index: each.own_match for index, each in enumerate(members) if each.own_match}
    if len(members) == 1:
        return finish(network, network.start_at(own[0]), [own[0]])
    loudest = max(own, key=lambda index: own[index].snr, default=None)
    if loudest is not None and own[loudest].snr > CERTAIN_SNR:
        return finish(network, refit_candidate(network, loudest, own[loudest]))
    spans = [member.segment.mergers for member in members]
    mergers = Span(min(span.start for span in spans), max(span.end for span in spans))
    return finish(network, search_mergers(network, mergers, own))


def _is_unphysical(found: NetworkMatch) -> bool:
    return (
        len(found.matches) > 1
        and found.null_squared_snr > NOISE_SQUARED_SNR + MISFIT_SHARE * found.combined.snr**2
    )


def _holds_another_signal(member: Member, match: Match) -> bool:
    if member.event is None or not member.event.signal.detected:
        return False
    own = member.event.signal.match.snr**2
    return own - match.snr**2 > NOISE_SQUARED_SNR + LOST_SHARE * own


def _judge(
    found: NetworkMatch, members: Mapping[str, Member], trigger: Trigger, notes: tuple[str, ...]
) -> JointEvent:
    """Give every detector the network's verdict, and its own match of the network's template."""
    combined = found.combined
    keys = list(members)
    significance = judge(
        members[keys[found.longest]].segment,
        combined.snr,
        combined.chi_squared,
        combined.merger_time,
        found.log_bayes_factor,
    )
    if any(each.event and each.event.signal.detected for each in members.values()):
        # That detector's own search has followed the peak past the end of the times searched.
        significance = replace(significance, cut_short=False)
    names = tuple(each.source.detector for each in members.values()) if len(keys) > 1 else ()

    def event_of(index: int, significance: Significance) -> Event:
        member = members[keys[index]]
        match = found.matches[index]
        chance = chance_in_noise(member.segment, log_bayes_factor(match.snr, match.log_odds))
        is_quiet = names and significance.detected and chance > significance.threshold
        source = f"the network {', '.join(names)}" if is_quiet else ""
        data = found.network.data[index]
        signal = Detection(member.source.detector, data, match, significance, source)
        others = member.event.others if member.event else ()
        return Event(member.segment, signal, others, trigger, names, notes)

    if significance.detected and is_heavier_than_family(event_of(found.loudest, significance)):
        significance = replace(significance, beyond_family=True)
    events = {key: event_of(index, significance) for index, key in enumerate(keys)}
    signal = Detection("", found.network.data[found.longest], combined, significance)
    is_shared = significance.detected and not found.is_plain
    shares = found.shares() if is_shared else [None] * len(keys)
    return JointEvent(signal, events, dict(zip(keys, shares, strict=True)))
