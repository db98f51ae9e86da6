"""The strain that has arrived: its last minutes as they came, and its last hour at a low rate."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.early import EARLY_RATE, read_slowly
from pycbc_dlwave.io.strain_options import resampled
from pycbc_dlwave.search.chunks import SLOW_SECONDS
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

SEARCHED_RATE = 1024
"""Faster strain is resampled to this, since a warning comes long before such frequencies."""
SETTLED_SECONDS = 2
"""The last slow samples are made again once the strain after them has come."""
KEPT_SECONDS = SEGMENT_SECONDS + SETTLED_SECONDS


def padded(strain: Strain, span: Span) -> Strain:
    """Return strain over a span of whole seconds, with NaN where it has none."""
    rate = strain.sample_rate
    offset = round((span.start - strain.start_time) * rate)
    samples = np.full(round(span.duration) * rate, np.nan)
    held = strain.samples[max(offset, 0) : max(offset + len(samples), 0)]
    samples[max(-offset, 0) :][: len(held)] = held
    return strain.starting_at(offset, samples)


@dataclass(frozen=True)
class Buffer:
    """One detector's strain. Whole seconds count from an origin that all the detectors share."""

    fast: Strain
    slow: Strain
    source: StrainSource
    """The last that was fed, for its channel and its flags. It is not read again."""

    def check_follows(self, source: StrainSource) -> None:
        """Refuse strain that is not the next."""
        end = self.fast.span.end
        rate = self.fast.sample_rate
        if source.sample_rate != rate or round((source.start_time - end) * rate) < 0:
            raise InputError(
                f"the strain starts at GPS {source.start_time:.3f}, at {source.sample_rate} Hz; it "
                f"must follow what was fed, which ends at {end:.3f}, at {rate} Hz"
            )

    def recent(self, span: Span) -> Strain:
        """Return the last minutes, at the rate that is searched."""
        source = StrainSource.holding(self.fast)
        if source.sample_rate % SEARCHED_RATE == 0:
            source = resampled(source, SEARCHED_RATE)
        return padded(source.read(source.span), span)


def _after(old: Strain, source: StrainSource) -> StrainSource:
    """Return the old strain and then the new, with NaN for any time between."""
    offset = round((source.start_time - old.start_time) * old.sample_rate)

    def fetch(first: int, stop: int) -> np.ndarray:
        samples = np.full(stop - first, np.nan)
        held = old.samples[first:stop]
        samples[: len(held)] = held
        if stop > offset:
            samples[max(offset - first, 0) :] = source.fetch(max(first - offset, 0), stop - offset)
        return samples

    return replace(source, fetch=fetch, size=offset + source.size, start_time=old.start_time)


def extended(
    old: Buffer | None, source: StrainSource, origin: float, *, noise_free: bool
) -> Buffer:
    """Return a buffer that runs on to the end of a source."""
    if old and source.start_time - old.fast.span.end > SLOW_SECONDS:
        old = None
    whole = _after(old.fast, source) if old else source
    end = whole_seconds(whole.span.end, origin)
    start = max(origin + math.ceil(round(whole.start_time - origin, 3)), end - SLOW_SECONDS)
    earlier = np.empty(0)
    if old:
        start = max(start, old.slow.span.end - SETTLED_SECONDS)
        kept = Span(max(old.slow.start_time, end - SLOW_SECONDS), start)
        earlier = padded(old.slow, kept).samples if kept.duration > 0 else earlier
    newer = read_slowly(whole, Span(start, max(end, start)), noise_free=noise_free).samples
    slow = Strain(np.concatenate([earlier, newer]), EARLY_RATE, start - len(earlier) / EARLY_RATE)
    return Buffer(whole.read(Span(end - KEPT_SECONDS, whole.span.end)), slow, source)


def whole_seconds(time: float, origin: float) -> float:
    """Return the last time that is a whole number of seconds from an origin."""
    # Rounding of GPS times must not lose a second.
    return origin + math.floor(round(time - origin, 3))
