"""Strain as plain arrays, and sources that hand it over a stretch at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.types.span import Span

UNKNOWN_DETECTOR = "X1"
"""Stands in for the prefix in the names of files and channels."""
INJECTION_MASK_SECONDS = 1.0
"""Hardware injections are flagged in whole seconds."""


def detector_of(channel: str) -> str:
    """Return a channel's prefix, such as H1, if it has one."""
    prefix = channel.partition(":")[0]
    return prefix if re.fullmatch(r"[A-Z]\d", prefix) else ""


def runs(mask: np.ndarray) -> np.ndarray:
    """Return the start and stop index of each run of True, with shape (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


@dataclass(frozen=True)
class Strain:
    """Evenly spaced float64 strain. NaN marks a sample that is missing."""

    samples: np.ndarray
    sample_rate: int
    start_time: float

    @property
    def duration(self) -> float:
        """Length in seconds."""
        return len(self.samples) / self.sample_rate

    @property
    def span(self) -> Span:
        """GPS times of the first sample and of the end of the last."""
        return Span(self.start_time, self.start_time + self.duration)

    def indices(self, span: Span) -> slice:
        """Return the samples that lie in a span of GPS times."""
        first, stop = (round((time - self.start_time) * self.sample_rate) for time in span)
        size = len(self.samples)
        return slice(min(max(first, 0), size), min(max(stop, 0), size))

    def at(self, times: np.ndarray) -> np.ndarray:
        """Return the samples at GPS times, with NaN outside the strain."""
        index = np.floor((times - self.start_time) * self.sample_rate).astype(int)
        inside = (index >= 0) & (index < len(self.samples))
        return np.where(inside, self.samples.take(index, mode="clip"), np.nan)

    def starting_at(self, index: int, samples: np.ndarray) -> "Strain":
        """Return other samples on this strain's grid, the first of them at ``index``."""
        return Strain(samples, self.sample_rate, self.start_time + index / self.sample_rate)


class HardwareInjection(NamedTuple):
    """GPS times in which the observatory flags a signal that it put into the detector."""

    span: Span
    kind: str
    """In words that complete "a ... hardware injection", such as "compact-binary"."""


@dataclass(frozen=True)
class StrainSource:
    """Strain that stays where it is, on disk or in memory, until a stretch is asked for."""

    fetch: Callable[[int, int], np.ndarray]
    """Returns the samples from one index up to another."""
    size: int
    sample_rate: int
    start_time: float
    channel: str = ""
    files: tuple[str, ...] = ()
    core: Span | None = None
    """The GPS merger times that were asked for. The strain round them may still be read."""
    available: tuple[Span, ...] | None = None
    """The GPS times that hold data, in order. None stands for the whole of `span`."""
    hardware_injections: tuple[HardwareInjection, ...] = ()

    @classmethod
    def holding(cls, strain: Strain, channel: str = "") -> "StrainSource":
        """Return a source of strain that is already in memory."""
        samples, rate, start = strain.samples, strain.sample_rate, strain.start_time
        return cls(lambda first, stop: samples[first:stop], len(samples), rate, start, channel)

    @property
    def detector(self) -> str:
        """The channel's prefix, such as H1, if it has one."""
        return detector_of(self.channel)

    @property
    def span(self) -> Span:
        """GPS times of the first sample and of the end of the last."""
        return Span(self.start_time, self.start_time + self.size / self.sample_rate)

    def injections_near(self, mergers: Span) -> tuple[HardwareInjection, ...]:
        """Return the hardware injections that are flagged at or just before those GPS times."""
        near = mergers.widened(INJECTION_MASK_SECONDS)
        return tuple(each for each in self.hardware_injections if each.span.overlaps(near))

    def read(self, span: Span) -> Strain:
        """Return the part of ``span`` (GPS) that the source holds."""
        first, stop = (round((time - self.start_time) * self.sample_rate) for time in span)
        first, stop = max(first, 0), min(stop, self.size)
        # A copy, so that a result never changes with the caller's array.
        samples = np.array(self.fetch(first, stop), dtype=np.float64)
        return Strain(samples, self.sample_rate, self.start_time + first / self.sample_rate)
