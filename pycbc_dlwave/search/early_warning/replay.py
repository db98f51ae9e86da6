"""Recorded strain, cut into the seconds in which it would have arrived."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pycbc_dlwave.search.detectors import Detector
from pycbc_dlwave.search.early_warning.alerts import Alert
from pycbc_dlwave.search.options import LEAD_SECONDS
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

READ_SECONDS = 256
"""Strain is read in blocks this long, since each read of a file or of fake noise is slow."""
FIRST_ALERT_SECONDS = LEAD_SECONDS.end + 4
"""No alert comes longer than this before its merger, even once its time has been refined."""


@dataclass(frozen=True)
class Replay:
    """The strain that early warning needs, to alert on the merger times that were asked for."""

    detector: Detector

    def _seconds_of(self, part: StrainSource) -> range:
        """Return the seconds to feed one by one, counted from the part's start."""
        whole = int(part.span.duration)
        if part.core is None:
            return range(whole)
        wanted = part.core.shifted(-part.start_time)
        first = max(math.floor(wanted.start - FIRST_ALERT_SECONDS), 0)
        return range(first, min(math.ceil(wanted.end), whole))

    @property
    def seconds(self) -> int:
        """How many seconds are fed one by one."""
        return sum(len(self._seconds_of(part)) for part in self.detector.parts())

    def __iter__(self) -> Iterator[StrainSource]:
        """Yield `seconds` pieces. The first of each part also holds all the strain before it."""
        for part in self.detector.parts():
            seconds = self._seconds_of(part)
            if not seconds:
                continue
            yield replace(part, size=(seconds[0] + 1) * part.sample_rate)
            for first in range(seconds.start + 1, seconds.stop, READ_SECONDS):
                stop = min(first + READ_SECONDS, seconds.stop)
                yield from _split(part, part.read(Span(first, stop).shifted(part.start_time)))

    def is_asked_for(self, alert: Alert) -> bool:
        """Say whether an alert's merger lies in the times that were asked for."""
        source = self.detector.source
        if source.core is None:
            return True
        # Times that run to the end of the strain take in the mergers that it foretells.
        end = source.core.end if source.core.end < source.span.end else math.inf
        return source.core.start <= alert.merger_time < end


def _split(part: StrainSource, block: Strain) -> Iterator[StrainSource]:
    rate = block.sample_rate
    for first in range(0, len(block.samples), rate):
        second = StrainSource.holding(block.starting_at(first, block.samples[first : first + rate]))
        yield replace(second, channel=part.channel, hardware_injections=part.hardware_injections)
