"""Recorded strain, cut into the seconds in which it would have arrived."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from pycbc_dlwave.early_warning.alerts import Alert
from pycbc_dlwave.early_warning.watch import FAR_LEAD_SECONDS
from pycbc_dlwave.search.chunks import ChunkReader, in_blocks
from pycbc_dlwave.search.detectors import Detector
from pycbc_dlwave.types.span import Span, common_spans
from pycbc_dlwave.types.strain import StrainSource


@dataclass(frozen=True)
class Replay:
    """The strain that early warning needs, to alert on the merger times that were asked for."""

    detectors: Mapping[str, Detector]

    @cached_property
    def _spans(self) -> tuple[Span, ...]:
        return ChunkReader(self.detectors).spans

    @cached_property
    def _core(self) -> Span | None:
        return next(iter(self.detectors.values())).source.core

    def _seconds_of(self, span: Span) -> range:
        """Return the seconds to feed one by one, counted from a span's start."""
        whole = int(round(span.duration, 3))
        if self._core is None:
            return range(whole)
        wanted = self._core.shifted(-span.start)
        first = max(math.floor(wanted.start - FAR_LEAD_SECONDS), 0)
        return range(first, min(math.ceil(wanted.end), whole))

    @property
    def seconds(self) -> int:
        """How many seconds are fed one by one."""
        return sum(len(self._seconds_of(span)) for span in self._spans)

    def __iter__(self) -> Iterator[dict[str, StrainSource]]:
        """Yield `seconds` pieces. The first of each span also holds all the strain before it."""
        for span in self._spans:
            sources = {
                name: replace(
                    in_blocks(each.over(span), 0),
                    hardware_injections=each.source.hardware_injections,
                )
                for name, each in self.detectors.items()
                if common_spans(each.usable_spans(), [span])
            }
            start = 0
            for second in self._seconds_of(span):
                yield {name: _part(source, start, second + 1) for name, source in sources.items()}
                start = second + 1

    def is_asked_for(self, alert: Alert) -> bool:
        """Say whether an alert's merger lies in the times that were asked for."""
        if self._core is None:
            return True
        # Times that run to the end of the strain take in the mergers that it foretells.
        last = max(each.source.span.end for each in self.detectors.values())
        end = self._core.end if self._core.end < last else math.inf
        return self._core.start <= alert.merger_time < end


def _part(source: StrainSource, start: int, end: int) -> StrainSource:
    """Return some of a source's seconds."""
    offset = start * source.sample_rate
    return replace(
        source,
        fetch=lambda first, stop: source.fetch(first + offset, stop + offset),
        size=(end - start) * source.sample_rate,
        start_time=source.start_time + start,
    )
