"""Choose the stretches of strain to analyse, and clean one."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.glitches import inspect
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.types.span import Span, describe_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

logger = logging.getLogger(__name__)
Found = TypeVar("Found")

TRIGGER_WINDOW_SECONDS = 1.125
"""A trigger is good to a second, and a seed places the merger to an eighth of one."""
STRETCH_SECONDS = 128
SECONDS_AFTER_MERGER = 12
CHUNK_SECONDS = 496
CHUNK_MARGINS = Span(-102, 4)
"""The data that a chunk needs round a merger: the waveform's span, and room for the filters."""
SCAN_MARGINS = Span(-114, 16)
"""A scan looks a little way beyond each chunk's own times."""
SURVEY_HIGH_HZ = 800.0
"""A pass that only finds signals stops here; the top octave is not worth its time."""
MIN_SECONDS = 8
MAX_SEARCH_SECONDS = 86_400
SAMPLE_RATES = (2048, 16384)
MIN_SIGNAL_SHARE = 0.2
"""Least share of a typical chirp's squared SNR that gaps and the data's start must leave."""
GATING_ROUNDS = (0.05, 0.05, 0.05, 0.01, 0.01, 0.0, 0.0)
"""In each round, transients with this share of the loudest one's power are gated."""


def check_sample_rate(sample_rate: int) -> None:
    """Refuse a rate that the analysis does not take."""
    if not SAMPLE_RATES[0] <= sample_rate <= SAMPLE_RATES[1]:
        raise InputError(
            f"the strain's sample rate is {sample_rate} Hz; it must lie from "
            f"{SAMPLE_RATES[0]} to {SAMPLE_RATES[1]} Hz"
        )


def check_source(source: StrainSource) -> None:
    """Refuse strain of a rate or a length that cannot serve."""
    check_sample_rate(source.sample_rate)
    if source.span.duration < MIN_SECONDS:
        raise InputError(
            f"the strain is too short: it lasts {source.span.duration:g} s (GPS {source.span}), "
            f"and at least {MIN_SECONDS} s are needed"
        )


def searched_span(source: StrainSource, trigger_time: float | None) -> Span:
    """Return the GPS merger times to search, having checked that the source can serve."""
    check_source(source)
    span = source.core or source.span
    if trigger_time is None:
        if span.duration > MAX_SEARCH_SECONDS:
            raise InputError(
                f"the strain spans {span.duration:.0f} s, and a search with no trigger time is "
                f"limited to {MAX_SEARCH_SECONDS} s; give a trigger time, or find them with a scan"
            )
        return span
    if not span.start <= trigger_time <= span.end:
        raise InputError(f"the trigger time {trigger_time:.2f} is outside the data, GPS {span}")
    return Span(trigger_time, trigger_time).widened(TRIGGER_WINDOW_SECONDS)


def read_around(source: StrainSource, merger_time: float) -> Strain:
    """Read the stretch that ends just after a merger, slid to lie inside the data."""
    end = max(merger_time + SECONDS_AFTER_MERGER, source.span.start + STRETCH_SECONDS)
    # Whole seconds from the data's start, so that nearby triggers see the same stretch.
    end = min(source.start_time + round(end - source.start_time), source.span.end)
    return source.read(Span(end - STRETCH_SECONDS, end))


def is_one_stretch(source: StrainSource, trigger_time: float | None) -> bool:
    """Say whether an extraction needs no search through chunks."""
    return trigger_time is not None or source.span.duration <= 2 * STRETCH_SECONDS


def read_stretch(source: StrainSource, trigger_time: float | None) -> Strain | None:
    """Read the one stretch that an extraction needs, unless the source must be searched for it."""
    if trigger_time is not None:
        return read_around(source, trigger_time)
    return source.read(source.span) if is_one_stretch(source, trigger_time) else None


def chunks(
    source: StrainSource, searched: Span, margins: Span = CHUNK_MARGINS
) -> Iterator[tuple[Span, Span]]:
    """Yield overlapping spans of data, each with the merger times that it alone answers for."""
    count = int(np.ceil(searched.duration / (CHUNK_SECONDS - margins.duration)))
    for start, end in pairwise(np.linspace(*searched, count + 1).tolist()):
        span = Span(max(start + margins.start, source.span.start), end + margins.end)
        yield span, Span(start, end)


def for_survey(settings: Settings, sample_rate: int) -> Settings:
    """Return the settings of a pass that only finds signals."""
    high = min(settings.wanted_band(sample_rate).high, SURVEY_HIGH_HZ)
    return replace(settings, high_frequency_cutoff=high)


def condition(strain: Strain, mergers: Span, settings: Settings) -> Conditioned:
    """Whiten a stretch and split it, if it can hold a chirp that merges within ``mergers``."""
    psd, band = settings.psd_and_band(strain.sample_rate)
    strain = mark_missing(strain, noise_free=settings.noise_free)
    gates = tuple(gate for gate in settings.gates if gate.overlaps(strain.span))
    whitened = whiten(strain, band, psd, gates, noise_free=settings.noise_free)
    data = Conditioned.from_whitened(whitened)

    family = load_family()
    crossings = family.grid_times(family.coarse_templates[len(family.coarse_templates) // 2, 0])
    shares = (
        np.sum(data.power * ~np.isnan(strain.at(crossings + merger)))
        for merger in np.linspace(*mergers, int(mergers.duration / 4) + 2)[::-1]
    )
    if not any(share >= MIN_SIGNAL_SHARE for share in shares):
        where = f"are missing at GPS {describe_spans(whitened.gaps)}" if whitened.gaps else None
        raise MissingDataError(
            f"too little of a signal that merges at GPS {mergers} would be in the data, which "
            f"{where or f'cover GPS {strain.span}'}; give more data from before the merger"
        )
    return data


def cleaned(
    strain: Strain,
    mergers: Span,
    settings: Settings,
    find: Callable[[Conditioned], Found],
    whitened_spectrum: Callable[[Found, Conditioned], np.ndarray],
) -> tuple[Conditioned, Found]:
    """Condition a stretch and ``find`` its signal, gating what that signal does not explain.

    The search runs before the gating, so that a loud merger is known for what it is. A glitch
    may win that first search, but no chirp explains it, so it is gated and the search repeats.
    """
    data = condition(strain, mergers, settings)
    found = find(data)
    for share in () if settings.noise_free else GATING_ROUNDS:
        faults = inspect(data, partial(whitened_spectrum, found, data))
        gates = faults.gates(data.whitened.gates, share)
        if gates != data.whitened.gates:
            logger.info("gating GPS %s", describe_spans(gates))
            data = condition(strain, mergers, replace(settings, gates=gates))
        elif faults.levels.keys() != data.levels.keys():
            data = data.with_levels(faults.levels)
        else:
            break
        found = find(data)
    return data, found
