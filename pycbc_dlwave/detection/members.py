"""One detector's part in a joint fit, and what its own data say before that."""

from dataclasses import dataclass

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.event import Event, Trigger, find_events
from pycbc_dlwave.detection.overlaps import COARSE_SCREEN_SNR
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.finder.finder import coarse_snr
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.types.strain import StrainSource


@dataclass(frozen=True, eq=False)
class Member:
    """A detector's strain, its segment, and any search of that segment alone."""

    source: StrainSource
    segment: Segment
    event: Event | None

    @classmethod
    def searched(cls, source: StrainSource, segment: Segment, trigger: Trigger) -> "Member":
        """Search the segment alone, which gates its glitches and subtracts its other signals."""
        key = source.detector
        return cls(source, segment, find_events({key: segment}, trigger)[key])

    @classmethod
    def screened(cls, source: StrainSource, segment: Segment, trigger: Trigger) -> "Member":
        """Search the segment alone only if something in it stands out from steady noise."""
        mergers = segment.mergers.shifted(-segment.strain.start_time)
        if segment.excess or coarse_snr(segment.family, segment.data, mergers) > COARSE_SCREEN_SNR:
            return cls.searched(source, segment, trigger)
        return cls(source, segment, None)

    @property
    def data(self) -> Conditioned:
        """The segment, gated, and less any other signals."""
        return self.event.signal.data if self.event else self.segment.data

    @property
    def own_match(self) -> Match | None:
        """Its own best match. A scan's template is not its own, and may be of another family."""
        if self.event is None or self.event.signal.significance_source:
            return None
        return self.event.signal.match
