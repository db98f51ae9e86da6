"""Cut all the detectors' strain into chunks, and read each with the hours before it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.conditioning.early import EARLY_RATE, read_slowly
from pycbc_dlwave.conditioning.whitening import PADDING_SECONDS
from pycbc_dlwave.detection.selection import Chunk, signal_margins
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.search.detectors import Detector
from pycbc_dlwave.types.span import Span, common_spans, merge_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

CHUNK_SECONDS = 1024 - PADDING_SECONDS
SLOW_SECONDS = 4096 - PADDING_SECONDS
"""With their padding, these fill Fourier transforms. The second holds a chirp mass of 1.9 from
5 Hz, and one of 1.2 from 6.6 Hz."""
LEAST_SLOW_SECONDS = 200
"""Shorter strain is whitened all at once, since it cannot resolve the PSD any better."""
LOOK_ROUND_SECONDS = 12
"""Searched beyond each end of a chunk's own times, so that signals there are subtracted too."""
SHARED_SECONDS = 0.5
"""Both chunks keep a candidate this near their edge, and the better copy is chosen later."""
BLOCK_SECONDS = 128
"""Strain is read in blocks this long, which are kept for the next chunk, since chunks overlap."""


class Recording(NamedTuple):
    """One detector's strain, and the same at a low rate from much earlier."""

    strain: Strain
    slow: Strain | None
    settings: Settings

    def fingerprint(self, *choices: object) -> str:
        """Return a hash of all of it, and of any other plain choices."""
        slow = self.settings.fingerprint(self.slow) if self.slow else ""
        return self.settings.fingerprint(self.strain, slow, *choices)


def scan_margins(family: Family) -> Span:
    """Return the data that a chunk needs round its merger times, in seconds from them."""
    return signal_margins(family).widened(LOOK_ROUND_SECONDS)


def merges_in(times: np.ndarray, span: Span) -> np.ndarray:
    """Say which times lie from the start of a span up to its end."""
    return (times >= span.start) & (times < span.end)


def in_blocks(source: StrainSource, kept_seconds: float) -> StrainSource:
    """Return the same strain, read in blocks, of which the latest are kept."""
    size = BLOCK_SECONDS * source.sample_rate

    @lru_cache(maxsize=math.ceil(kept_seconds / BLOCK_SECONDS) + 3)
    def block(index: int) -> np.ndarray:
        return source.fetch(index * size, (index + 1) * size)

    def fetch(first: int, stop: int) -> np.ndarray:
        indices = range(first // size, math.ceil(stop / size))
        return np.concatenate([block(index) for index in indices])[first % size :][: stop - first]

    return replace(source, fetch=fetch)


def _slowed(source: StrainSource, *, noise_free: bool) -> StrainSource:
    def fetch(first: int, stop: int) -> np.ndarray:
        span = Span(first / EARLY_RATE, stop / EARLY_RATE).shifted(source.start_time)
        return read_slowly(source, span, noise_free=noise_free).samples

    size = source.size // source.sample_rate * EARLY_RATE
    return replace(source, fetch=fetch, size=size, sample_rate=EARLY_RATE)


@dataclass(frozen=True, eq=False)
class ChunkReader:
    """Reads chunks in order of time. Each detector has the same span, with NaN where it is off."""

    detectors: Mapping[str, Detector]
    slow_seconds: int = SLOW_SECONDS

    @cached_property
    def family(self) -> Family:
        """That of the search."""
        return next(iter(self.detectors.values())).settings.family

    @cached_property
    def spans(self) -> tuple[Span, ...]:
        """The GPS times at which any detector can be used."""
        return merge_spans(span for each in self.detectors.values() for span in each.usable_spans())

    @cached_property
    def _whole(self) -> Span:
        """From the first usable time, over whole blocks that cover the last."""
        start = self.spans[0].start
        blocks = math.ceil((self.spans[-1].end - start) / BLOCK_SECONDS) + 1
        return Span(start, start + blocks * BLOCK_SECONDS)

    @cached_property
    def _fast(self) -> dict[str, StrainSource]:
        return {
            name: in_blocks(detector.over(self._whole), CHUNK_SECONDS)
            for name, detector in self.detectors.items()
        }

    @cached_property
    def _slow(self) -> dict[str, StrainSource]:
        return {
            name: in_blocks(
                _slowed(self._fast[name], noise_free=each.settings.noise_free), self.slow_seconds
            )
            for name, each in self.detectors.items()
        }

    def in_whole_seconds(self, span: Span) -> Span:
        """Widen a span to whole seconds from the first usable time."""
        start, end = span.shifted(-self._whole.start)
        # Rounding of GPS times must not add a second.
        seconds = Span(math.floor(round(start, 3)), math.ceil(round(end, 3)))
        return seconds.shifted(self._whole.start)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the chunks that answer for the merger times that were asked for.

        They are cut as for a scan of all the strain. So two scans whose times abut measure a signal
        on their seam alike, and it falls in just one of them.
        """
        margins = scan_margins(self.family)
        cores = [each.source.core or each.source.span for each in self.detectors.values()]
        for span in self.spans:
            count = math.ceil(span.duration / (CHUNK_SECONDS - margins.duration - 2))
            for start, end in pairwise(np.linspace(*span, count + 1).tolist()):
                needed = Span(
                    max(start + margins.start, span.start), min(end + margins.end, span.end)
                )
                if any(map(Span(start, end).widened(2 * SHARED_SECONDS).overlaps, cores)):
                    yield Chunk(self.in_whole_seconds(needed), Span(start, end))

    def read(
        self, span: Span, slow_seconds: int | None = None, sample_rate: int | None = None
    ) -> dict[str, Recording]:
        """Return the detectors that have any strain in a chunk's span."""
        earlier = Span(span.end - (slow_seconds or self.slow_seconds), span.end)
        slow_span = self.in_whole_seconds(
            Span(common_spans(self.spans, [earlier])[0].start, span.end)
        )
        is_long = self.family.holds_whole_signals and slow_span.duration >= LEAST_SLOW_SECONDS
        recordings = {}
        for name, detector in self.detectors.items():
            if common_spans(detector.usable_spans(), [span]):
                slow = self._slow[name].read(slow_span) if is_long else None
                fast = replace(detector, source=self._fast[name])
                fast = fast.thinned(sample_rate) if sample_rate else fast
                strain = fast.source.read(span)
                if not np.isnan(strain.samples).all():
                    recordings[name] = Recording(strain, slow, fast.settings)
        return recordings
