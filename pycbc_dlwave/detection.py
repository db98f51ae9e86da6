"""From strain to the best chirp in it: choose the stretch, clean it, search it, and judge."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pycbc_dlwave.chirps.chirp import Chirp
from pycbc_dlwave.chirps.finder import find_chirp
from pycbc_dlwave.chirps.significance import Significance, chi_squared, false_alarm_probability
from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.strain import Span, Strain, StrainSource
from pycbc_dlwave.conditioning.subbands import Conditioned
from pycbc_dlwave.conditioning.transients import inspect
from pycbc_dlwave.settings import Settings
from pycbc_dlwave.stretches import (
    STRETCH_SECONDS,
    TRIGGER_WINDOW_SECONDS,
    chunks,
    condition,
    read_around,
    searched_span,
)

logger = logging.getLogger(__name__)

GATING_ROUNDS = (0.05, 0.05, 0.05, 0.01, 0.01, 0.0, 0.0)
"""In each round, transients with this share of the loudest one's power are gated."""


@dataclass(frozen=True)
class Detection:
    """The best chirp in a stretch of strain, whether or not it is a signal."""

    strain: Strain
    """The stretch as it came."""
    data: Conditioned
    chirp: Chirp
    significance: Significance
    searched: Span
    """GPS merger times that the false-alarm probability counts."""

    @property
    def merger_time(self) -> float:
        """GPS time of the chirp's merger."""
        return self.strain.start_time + self.chirp.merger_time


def detect(source: StrainSource, trigger_time: float | None, settings: Settings) -> Detection:
    """Find the best chirp near ``trigger_time``, or anywhere in the source."""
    searched = searched_span(source, trigger_time)
    if trigger_time is None and source.span.duration > 2 * STRETCH_SECONDS:
        merger = _best_of_chunks(source, searched, settings).merger_time
        mergers = Span(merger, merger).widened(TRIGGER_WINDOW_SECONDS)
        return search(read_around(source, merger), mergers, searched, settings)
    strain = source.read(source.span) if trigger_time is None else read_around(source, trigger_time)
    return search(strain, searched, searched, settings)


def _best_of_chunks(source: StrainSource, searched: Span, settings: Settings) -> Detection:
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
    """Find the best chirp that merges within ``mergers``, gating what it does not explain.

    The finder runs before the gating, so that a loud merger is known for what it is. A glitch
    may win that first search, but no chirp explains it, so it is gated and the search repeats.
    """
    window = mergers.shifted(-strain.start_time)
    data = condition(strain, mergers, settings)
    chirp = find_chirp(data, window)
    for share in () if settings.noise_free else GATING_ROUNDS:
        faults = inspect(data, partial(_whitened_chirp, data, chirp))
        gates = faults.gates(data.whitened.gates, share)
        if gates != data.whitened.gates:
            logger.info("gating GPS %s", ", ".join(map(str, gates)))
            data = condition(strain, mergers, replace(settings, gates=gates))
        elif faults.levels.keys() != data.levels.keys():
            data = data.with_levels(faults.levels)
        else:
            break
        chirp = find_chirp(data, window)

    significance = Significance(
        chirp.snr,
        chi_squared(chirp.terms * chirp.track.taper, chirp.power),
        false_alarm_probability(chirp.snr, searched.duration),
        settings.false_alarm_probability,
    )
    return Detection(strain, data, chirp, significance, searched)


def _whitened_chirp(data: Conditioned, chirp: Chirp) -> np.ndarray:
    return chirp.spectrum(data.weighting, chirp.track.taper) * data.whitened.whitener.gain
