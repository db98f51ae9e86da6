"""The three bands of Table I, placed round the merger."""

from dataclasses import dataclass

from pycbc_dlwave.conditioning.strain import Span

WINDOW_SAMPLES = 40960


@dataclass(frozen=True)
class Band:
    """One stage of the signal, and the rate that holds it."""

    name: str
    sample_rate: int
    end: float
    """Seconds from the merger: the middle of the range that the paper allows."""

    @property
    def span(self) -> Span:
        """The band's window, in seconds from the merger."""
        return Span(self.end - WINDOW_SAMPLES / self.sample_rate, self.end)


BANDS = (
    Band("early_inspiral", 512, -16.5),
    Band("late_inspiral", 2048, -1.5),
    Band("merger", 8192, 1.5),
)
WAVEFORM_SPAN = Span(BANDS[0].span.start, BANDS[-1].span.end)
"""What the three bands cover together, in seconds from the merger."""
