"""Read and condition the hours of strain before a merger's own segment."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.conditioning.early import read_slowly, whiten_early
from pycbc_dlwave.conditioning.glitches import Excess, find_excess
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.members import Member
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.detection.selection import RINGING_SECONDS
from pycbc_dlwave.detection.signals import GATING_ROUNDS
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.types.span import Span, common_spans, merge_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

SECONDS_AFTER_MERGER = 8
"""Early data end this long after the last merger time, or with their segment."""


def held_before(source: StrainSource, time: float, seconds: float) -> float:
    """Return how long before a GPS time the source's first strain of that many seconds lies."""
    held = common_spans(source.available or [source.span], [Span(time - seconds, time)])
    return time - held[0].start if held else 0.0


@dataclass(frozen=True, eq=False)
class EarlyData:
    """One detector's slow strain, from whole seconds before its segment up to the merger."""

    source: StrainSource
    segment: Segment
    late: Conditioned
    """The segment's data, as they were left once its glitches were gated."""
    strain: Strain

    @classmethod
    def before(cls, member: Member, merger: float) -> "EarlyData":
        """Return the last second of slow strain, from which `reaching` reads back."""
        span = member.segment.strain.span
        seconds = math.floor(min(merger + SECONDS_AFTER_MERGER, span.end) - span.start)
        last = Span(seconds - 1, seconds).shifted(span.start)
        strain = _read(member.source, member.segment, last)
        return cls(member.source, member.segment, member.data, strain)

    def reaching(self, seconds: int) -> "EarlyData":
        """Return the data with as much of their last ``seconds`` as the source holds."""
        span = self.strain.span
        start = span.end - math.floor(held_before(self.source, span.end, seconds))
        if start >= span.start:
            return self
        earlier = _read(self.source, self.segment, Span(start, span.start))
        samples = np.concatenate([earlier.samples, self.strain.samples])
        return replace(self, strain=earlier.starting_at(0, samples))

    def condition(self, known: Match | None = None) -> Conditioned:
        """Return the segment's data with their early part, gated with ``known`` allowed for."""
        data = self._whiten(merge_spans(self.segment.settings.gates + self.late.whitened.gates))
        if self.segment.settings.noise_free:
            return replace(self.late, early=data)
        for share in GATING_ROUNDS:
            excess = self._unexplained(data, known)
            gates = excess.gates(data.whitened.gates, share)
            if gates == data.whitened.gates:
                break
            data = self._whiten(gates)
        return replace(self.late, early=replace(data, psd_variation=excess.psd_variation))

    def _whiten(self, gates: tuple[Span, ...]) -> Conditioned:
        psd, _ = self.segment.settings.psd_and_band(self.late.strain.sample_rate)
        whitened = whiten_early(self.strain, self.late.whitener.band.low, psd, gates)
        weighting = self.late.weighting.on(whitened.whitener)
        return Conditioned(whitened, self.late.grid, weighting, self.late.strain_scale)

    def _unexplained(self, data: Conditioned, known: Match | None) -> Excess:
        signal = None
        if known is not None:
            lead = self.late.strain.start_time - self.strain.start_time
            signal = data.whitened.whiten_signal(known.whole_spectrum(data.weighting, lead=lead))
        carriers = data.grid.covering(0, data.whitener.band.high)[:-1]
        excess = find_excess(data, signal, carriers)
        # The segment itself has been gated already, with its merger allowed for.
        start = self.late.strain.start_time + RINGING_SECONDS
        return replace(excess, transients=[x for x in excess.transients if x.span.start < start])


def _read(source: StrainSource, segment: Segment, span: Span) -> Strain:
    return read_slowly(source, span, noise_free=segment.settings.noise_free)
