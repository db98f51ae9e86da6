"""The three bands of Table I, placed round the merger."""

import math
from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.types.span import Span

WINDOW_SAMPLES = 40960
BUTTERWORTH_ORDER = 8


@dataclass(frozen=True)
class Band:
    """One stage of the signal, and the rate that holds it."""

    name: str
    sample_rate: int
    end: float
    """Seconds from the merger: the middle of the range that the paper allows."""
    slide: float
    """Half of that range."""
    highest_chirp_hz: float
    """No chirp of the family rises this far inside the window."""

    @property
    def span(self) -> Span:
        """The band's window, in seconds from the merger."""
        return Span(self.end - WINDOW_SAMPLES / self.sample_rate, self.end)

    def low_pass(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the gain of a Butterworth filter at half the rate, run in both directions."""
        return 1 / (1 + (2 * frequencies / self.sample_rate) ** (2 * BUTTERWORTH_ORDER))


BANDS = (
    Band("early_inspiral", 512, -16.5, 1.5, 80),
    Band("late_inspiral", 2048, -1.5, 0.5, 260),
    Band("merger", 8192, 1.5, 0.5, 4096),
)
WAVEFORM_SPAN = Span(BANDS[0].span.start, BANDS[-1].span.end)
"""What the three bands cover together, in seconds from the merger."""
WAVEFORM_SECONDS = -WAVEFORM_SPAN.start
"""From the start of the first band to the merger. Every other length of a signal follows it."""
PAPER_SPANS = tuple(band.span for band in BANDS)
EARLIER_FACTOR = 4
"""Each of the paper's bands lasts this many times as long as the next, and so do earlier ones."""
SECONDS_AFTER_MERGER = 12
"""A segment of strain runs on this long after the merger that it was chosen for."""


def band_spans(signal_seconds: float) -> tuple[Span, ...]:
    """Return the paper's bands, after as many earlier ones as a signal that long needs.

    The first runs back to the signal's start, which may make it up to twice its usual length.
    """
    spans = list(PAPER_SPANS)
    while signal_seconds > -2 * spans[0].start:
        later = spans[0]
        overlap = later.duration / EARLIER_FACTOR
        end = later.start + overlap
        spans.insert(0, Span(end - EARLIER_FACTOR * later.duration, end))
    spans[0] = Span(min(spans[0].start, -signal_seconds), spans[0].end)
    return tuple(spans)


def segment_seconds(signal_seconds: float) -> int:
    """Return the length of the segment that holds a signal: the next power of two."""
    return 2 ** math.ceil(math.log2(signal_seconds + SECONDS_AFTER_MERGER))


SEGMENT_SECONDS = segment_seconds(WAVEFORM_SECONDS)
"""Of the segment that holds the three bands."""
