"""Choose the merger times to search, and read the strain that their signals need."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.bands.layout import SECONDS_AFTER_MERGER, segment_seconds
from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.types.span import Span, common_spans, describe_spans, merge_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

TRIGGER_WINDOW_SECONDS = 1.125
"""A trigger is good to a second, and a coarse template places the merger to an eighth of one."""
SETTLING_SECONDS = 5
RINGING_SECONDS = 4
"""The filters need this much data before a signal's start, and this much after its merger."""
CHUNK_SECONDS = 496
"""With its padding, this fills a Fourier transform of 512 s."""
MIN_SECONDS = 8
MAX_SEARCH_SECONDS = 86_400
SAMPLE_RATES = (2048, 16384)


class Chunk(NamedTuple):
    """GPS times of strain to read, and the merger times that it alone answers for."""

    span: Span
    mergers: Span


def around(time: float, seconds: float = TRIGGER_WINDOW_SECONDS) -> Span:
    """Return the times that lie within that many seconds of ``time``."""
    return Span(time, time).widened(seconds)


def signal_margins(family: Family) -> Span:
    """Return the data that a signal needs, in seconds from its merger."""
    return Span(-math.ceil(family.duration) - SETTLING_SECONDS, RINGING_SECONDS)


def check_sample_rate(sample_rate: int) -> None:
    """Refuse a rate that the analysis does not take."""
    least, most = SAMPLE_RATES
    if not least <= sample_rate <= most:
        raise InputError(
            f"the strain's sample rate is {sample_rate} Hz; it must lie from {least} to {most} Hz"
        )


def check_source(source: StrainSource) -> None:
    """Refuse strain of a rate or a length that cannot serve."""
    check_sample_rate(source.sample_rate)
    if source.span.duration < MIN_SECONDS:
        raise InputError(
            f"the strain is too short: it lasts {source.span.duration:g} s (GPS {source.span}), "
            f"and at least {MIN_SECONDS} s are needed"
        )


def islands(source: StrainSource, family: Family) -> tuple[Span, ...]:
    """Return the GPS times that hold data, joined across the gaps that one signal can bridge."""
    if source.available is None:
        return (source.span,)
    return merge_spans(source.available, closer_than=family.duration)


def searched_spans(
    source: StrainSource, trigger_time: float | None, family: Family
) -> tuple[Span, ...]:
    """Return the GPS merger times to search, having checked that the source can serve."""
    check_source(source)
    wanted = source.core or source.span
    if trigger_time is not None:
        if not wanted.start <= trigger_time <= wanted.end:
            what = "the times asked for" if source.core else "the data"
            raise MissingDataError(
                f"the trigger time {trigger_time:.2f} is outside {what}, GPS {wanted}"
            )
        return (around(trigger_time),)
    held = islands(source, family)
    spans = tuple(common_spans(held, [wanted]))
    if not spans:
        raise InputError(
            f"there is no valid strain from GPS {wanted}; it covers "
            f"{describe_spans(held) or 'no time at all'}"
        )
    seconds = sum(span.duration for span in spans)
    if seconds > MAX_SEARCH_SECONDS:
        raise InputError(
            f"the strain spans {seconds:.0f} s, and a search with no trigger time is limited to "
            f"{MAX_SEARCH_SECONDS} s; give a trigger time, or find them with a scan"
        )
    return spans


def span_around(source: StrainSource, merger_time: float, family: Family) -> Span:
    """Return the segment that ends just after a merger, slid to lie inside the data."""
    seconds = segment_seconds(family.duration)
    near = around(merger_time, seconds)
    held = [span for span in islands(source, family) if span.overlaps(near)] or [source.span]
    end = max(merger_time + SECONDS_AFTER_MERGER, held[0].start + seconds)
    # Whole seconds from the data's start, so that nearby triggers see the same segment.
    end = min(source.start_time + round(end - source.start_time), held[-1].end)
    return Span(max(end - seconds, held[0].start), end)


def read_around(source: StrainSource, merger_time: float, family: Family) -> Strain:
    """Read `span_around` a merger."""
    return source.read(span_around(source, merger_time, family))


def single_span(source: StrainSource, trigger_time: float | None, family: Family) -> Span | None:
    """Return the one segment that an extraction needs, or None if it must be searched for."""
    searched = searched_spans(source, trigger_time, family)
    if trigger_time is not None:
        return span_around(source, trigger_time, family)
    start = searched[0].start + signal_margins(family).start
    end = searched[-1].end + SECONDS_AFTER_MERGER
    held = common_spans(islands(source, family), [Span(start, end)])
    needed = Span(held[0].start, held[-1].end)
    return needed if needed.duration <= 2 * segment_seconds(family.duration) else None


def chunks(source: StrainSource, searched: Sequence[Span], margins: Span) -> Iterator[Chunk]:
    """Cover merger times with chunks that overlap by ``margins``, in seconds from a merger."""
    for span in searched:
        count = math.ceil(span.duration / (CHUNK_SECONDS - margins.duration))
        for start, end in pairwise(np.linspace(*span, count + 1).tolist()):
            first = max(start + margins.start, source.span.start)
            yield Chunk(Span(first, end + margins.end), Span(start, end))
