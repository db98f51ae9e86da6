"""Spans of time, and lists of them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    """A stretch of time, in seconds."""

    start: float
    end: float

    @property
    def duration(self) -> float:
        """Length in seconds."""
        return self.end - self.start

    def shifted(self, seconds: float) -> "Span":
        """Return the span that many seconds later."""
        return Span(self.start + seconds, self.end + seconds)

    def widened(self, seconds: float) -> "Span":
        """Return the span with that many seconds added at each end."""
        return Span(self.start - seconds, self.end + seconds)

    def overlaps(self, other: "Span") -> bool:
        """Say whether the two spans share any time."""
        return self.start < other.end and other.start < self.end

    def __str__(self) -> str:
        return f"{self.start:.2f} to {self.end:.2f}"


def describe_spans(spans: Sequence[Span], most: int = 5) -> str:
    """List the first few spans in words."""
    more = f" and {len(spans) - most} more" if len(spans) > most else ""
    return ", ".join(map(str, spans[:most])) + more


def merge_spans(spans: Iterable[Span], closer_than: float = 0.0) -> tuple[Span, ...]:
    """Sort spans, and join those that overlap or lie closer than ``closer_than``."""
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end + closer_than:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return tuple(merged)


def common_spans(first: Iterable[Span], second: Sequence[Span]) -> list[Span]:
    """Return the times that both lists hold."""
    pairs = ((a, b) for a in first for b in second if a.overlaps(b))
    return [Span(max(a.start, b.start), min(a.end, b.end)) for a, b in pairs]


def spans_without(span: Span, holes: Iterable[Span]) -> tuple[Span, ...]:
    """Return what is left of a span when the holes are taken out."""
    edges = [-np.inf, *(time for hole in merge_spans(holes) for time in hole), np.inf]
    return tuple(common_spans(map(Span, edges[::2], edges[1::2]), [span]))
