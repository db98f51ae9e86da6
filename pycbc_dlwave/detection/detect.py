"""From strain to the best chirp in it: choose the stretch, clean it, search it, and judge."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.detection.segments import (
    TRIGGER_WINDOW_SECONDS,
    chunks,
    cleaned,
    condition,
    for_survey,
    read_around,
    read_stretch,
    searched_span,
)
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.finder.candidates import places_of
from pycbc_dlwave.finder.finder import find_chirp
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.ranking import SAME_CHIRP, Guide, alike
from pycbc_dlwave.finder.significance import (
    NOISE_CHI_SQUARED,
    Significance,
    false_alarm_probability,
)
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

logger = logging.getLogger(__name__)


EDGE_SECONDS = 0.15
"""A poor fit this near the end of the times searched is searched for again, centred."""
RECENTRED_SECONDS = 0.6
MAX_NEIGHBOURS = 3
MAX_SUSPECTS = 6
NEIGHBOUR_SNR = 12.0
"""Least SNR, with its merger gated, at which another signal is looked into."""


@dataclass(frozen=True)
class Neighbour:
    """Another signal in the stretch, as the finder fitted it."""

    merger_time: float
    snr: float
    samples: np.ndarray


@dataclass(frozen=True)
class Detection:
    """The best chirp in a stretch of strain, whether or not it is a signal."""

    strain: Strain
    """The stretch as it came."""
    data: Conditioned
    chirp: Match
    significance: Significance
    searched: Span
    """GPS merger times that the false-alarm probability counts."""
    neighbours: tuple[Neighbour, ...] = ()
    """The other signals that were subtracted before `data` was made."""
    guided: bool = False
    """The chirp is a scan's, which this detector's data would not have given alone."""

    @property
    def merger_time(self) -> float:
        """GPS time of the chirp's merger."""
        return self.strain.start_time + self.chirp.merger_time

    def recipe(self, source: StrainSource, settings: Settings) -> Callable[[], "Detection"]:
        """Return a function that makes this again from its source, at little memory."""
        span, levels = self.strain.span, self.data.levels
        gated = replace(settings, gates=self.data.whitened.gates)
        place = self.chirp.place
        verdict, others = (self.significance, self.searched), self.neighbours

        def remake() -> Detection:
            strain = source.read(span)
            data = condition(_without(strain, others), span, gated).with_levels(levels)
            return Detection(strain, data, Match.measure(data, place), *verdict, others)

        return remake


def detect(source: StrainSource, trigger_time: float | None, settings: Settings) -> Detection:
    """Find the best chirp near ``trigger_time``, or anywhere in the source."""
    searched = searched_span(source, trigger_time)
    strain, mergers = read_stretch(source, trigger_time), searched
    if strain is None:
        merger = _best_of_chunks(source, searched, settings).merger_time
        strain = read_around(source, merger)
        mergers = Span(merger, merger).widened(TRIGGER_WINDOW_SECONDS)
    found = search(strain, mergers, searched, settings)
    return _guided(found, mergers, settings, settings.guide) if settings.guide else found


def _guided(found: Detection, mergers: Span, settings: Settings, guide: Guide) -> Detection:
    """Return ``found`` if it is the guide's signal, or else the guide's chirp as it is."""
    ours = {"end_time": found.merger_time, "chirp_mass": found.chirp.chirp_mass}
    if found.significance.detected and alike(ours, guide.table, *SAME_CHIRP).item():
        return found
    strain = found.strain
    others = (*found.neighbours, *([_as_neighbour(found)] if found.significance.detected else []))
    measure = partial(Match.measure, place=places_of(guide.table, strain.start_time))
    data, chirp = cleaned(_without(strain, others), mergers, settings, measure, Match.whitened)
    chance = -np.expm1(-guide.false_alarm_rate * found.searched.duration / SECONDS_PER_DAY)
    verdict = Significance(
        chirp.snr, chirp.chi_squared, float(chance), settings.false_alarm_probability
    )
    return Detection(strain, data, chirp, verdict, found.searched, others, guided=True)


def _best_of_chunks(source: StrainSource, searched: Span, settings: Settings) -> Detection:
    settings = for_survey(settings, source.sample_rate)
    best, failure = None, MissingDataError()
    for span, mergers in chunks(source, searched):
        logger.info("searching GPS %s", mergers)
        try:
            found = search(source.read(span), mergers, searched, settings)
        except MissingDataError as error:
            logger.warning("skipped GPS %s: %s", mergers, error)
            failure = error
            continue
        best = max(best or found, found, key=_rank)
    if best is None:
        raise failure
    return best


def _rank(detection: Detection) -> tuple[bool, float]:
    return detection.significance.detected, detection.significance.snr


def search(strain: Strain, mergers: Span, searched: Span, settings: Settings) -> Detection:
    """Find and judge the best chirp that merges within ``mergers``.

    A gated transient may be the merger of another signal, whose inspiral runs through ours.
    Each such signal is fitted and subtracted, and the search repeats.
    """
    found = _search_once(strain, mergers, searched, settings)
    others: tuple[Neighbour, ...] = ()
    while len(others) < MAX_NEIGHBOURS and (other := _neighbour(found, mergers, settings)):
        others += (other,)
        found = _search_once(_without(strain, others), mergers, searched, settings)
    return replace(found, strain=strain, neighbours=others)


def _search_once(strain: Strain, mergers: Span, searched: Span, settings: Settings) -> Detection:
    found = _search_window(strain, mergers, searched, settings)
    if found.significance.loud and found.significance.cut_short:
        # A signal that merges just outside the window is matched in part from inside it.
        centred = Span(found.merger_time, found.merger_time).widened(RECENTRED_SECONDS)
        with suppress(MissingDataError):
            return _search_window(strain, centred, searched, settings)
    return found


def _search_window(strain: Strain, mergers: Span, searched: Span, settings: Settings) -> Detection:
    find = partial(find_chirp, mergers=mergers.shifted(-strain.start_time))
    data, chirp = cleaned(strain, mergers, settings, find, Match.whitened)
    merger = strain.start_time + chirp.merger_time
    at_edge = min(merger - mergers.start, mergers.end - merger) < EDGE_SECONDS
    return Detection(strain, data, chirp, _judge(chirp, searched, settings, at_edge), searched)


def _judge(chirp: Match, searched: Span, settings: Settings, at_edge: bool) -> Significance:
    return Significance(
        chirp.snr,
        chirp.chi_squared,
        false_alarm_probability(chirp.snr, searched.duration),
        settings.false_alarm_probability,
        cut_short=at_edge and chirp.chi_squared > NOISE_CHI_SQUARED,
    )


def _as_neighbour(other: Detection) -> Neighbour:
    spectrum = other.chirp.whole_spectrum(other.data.weighting)
    samples = other.data.whitened.whitener.to_samples(spectrum)[: len(other.strain.samples)]
    return Neighbour(other.merger_time, other.significance.snr, samples)


def _neighbour(found: Detection, mergers: Span, settings: Settings) -> Neighbour | None:
    """Return another signal that merges where a gate ends, if there is one."""
    strain = found.strain
    gates = [gate for gate in found.data.whitened.gates if gate not in settings.gates]
    for gate in gates[:MAX_SUSPECTS]:
        window = Span(gate.end, gate.end).widened(TRIGGER_WINDOW_SECONDS)
        if find_chirp(found.data, window.shifted(-strain.start_time)).snr < NEIGHBOUR_SNR:
            continue
        other = _search_once(strain, window, window, settings)
        is_ours = found.significance.detected and abs(other.merger_time - found.merger_time) < 0.1
        is_wanted = mergers.start < other.merger_time < mergers.end
        if (
            other.significance.detected
            and not is_ours
            and (found.significance.detected or not is_wanted)
        ):
            return _as_neighbour(other)
    return None


def _without(strain: Strain, others: tuple[Neighbour, ...]) -> Strain:
    if not others:
        return strain
    # Fill is marked first, since it would no longer look like fill.
    samples = mark_missing(strain, noise_free=False).samples
    return strain.starting_at(0, samples - sum(other.samples for other in others))
