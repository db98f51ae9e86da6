"""The set of signals in some detectors' data, and the loops that find, subtract and gate.

Extraction, matched filtering and the gating of a scan's chunks differ only in the `Search` that
they give to `find_signals`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np

from pycbc_dlwave.conditioning.glitches import Excess, find_excess
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.finder.matches import Match

GATING_ROUNDS = (0.05, 0.05, 0.05, 0.01, 0.01, 0.0, 0.0)
"""In each round, transients with this share of the loudest one's power are gated."""


@dataclass(frozen=True, eq=False)
class Signal(ABC):
    """A waveform that was fitted to one detector's data."""

    detector: str
    data: Conditioned
    """What it was fitted to: the segment, less the signals that were known before it."""

    @property
    @abstractmethod
    def spectrum(self) -> np.ndarray:
        """The waveform in the data's units, on the bins of their whitener."""

    @cached_property
    def samples(self) -> np.ndarray:
        """The waveform on the samples of the segment."""
        return self.data.whitener.to_samples(self.spectrum)[: len(self.data.strain.samples)]

    @cached_property
    def whitened(self) -> np.ndarray:
        """The waveform's spectrum as it lies in `data`, gates and all."""
        return self.data.whitened.whiten_signal(self.spectrum)

    def whitened_in(self, data: Conditioned) -> np.ndarray:
        """Return `whitened` for the same segment, however that was conditioned."""
        if data.whitener is self.data.whitener:
            return self.whitened
        return data.whitened.whiten_samples(self.samples)

    def allowance_in(self, data: Conditioned) -> np.ndarray:
        """Return the whitened spectrum whose power is not to be taken for a glitch."""
        return self.whitened_in(data)


@dataclass(frozen=True, eq=False)
class MatchedSignal(Signal):
    """A signal as a template of the family."""

    match: Match

    @property
    def spectrum(self) -> np.ndarray:
        """The fitted template."""
        return self.match.whole_spectrum(self.data.weighting)

    def allowance_in(self, data: Conditioned) -> np.ndarray:
        """Return the template run on past its cut-off, which heavy stars' tides leave in doubt."""
        if data.whitener is not self.data.whitener or not self.match.family.holds_whole_signals:
            return self.whitened_in(data)
        return data.whitened.whiten_signal(self.match.run_on_spectrum(data.weighting))

    @property
    def merger_time(self) -> float:
        """GPS time of the merger."""
        return self.data.strain.start_time + self.match.merger_time


Member = TypeVar("Member", bound=Signal)


@dataclass(frozen=True, eq=False)
class SignalSet(Generic[Member]):
    """Conditioned data by detector, and the signals in them. Each change returns a new set."""

    segments: Mapping[str, Segment]
    """With every signal still in them."""
    members: tuple[Member, ...] = ()
    """In the order in which they were last fitted."""

    def seen_by(self, detector: str) -> list[Member]:
        """Return one detector's members."""
        return [member for member in self.members if member.detector == detector]

    def add(self, *members: Member) -> "SignalSet[Member]":
        """Return the set with more members; with none, the set itself."""
        return replace(self, members=self.members + members) if members else self

    def remove(self, *members: Member) -> "SignalSet[Member]":
        """Return the set without those members."""
        return replace(self, members=tuple(kept for kept in self.members if kept not in members))

    def whitened_sum(self, detector: str) -> np.ndarray:
        """Return the spectrum of a detector's members together, as they lie in its data."""
        data = self.segments[detector].data
        total = np.zeros_like(data.whitened.spectrum)
        for member in self.seen_by(detector):
            total += member.whitened_in(data)
        return total

    def residual(self, detector: str) -> Conditioned:
        """Return a detector's data less its members, under the same PSD and gates."""
        data = self.segments[detector].data
        return data.without(self.whitened_sum(detector)) if self.seen_by(detector) else data

    def residual_segment(self, detector: str) -> Segment:
        """Return a detector's strain less its members, conditioned anew from what is left."""
        segment = self.segments[detector]
        members = self.seen_by(detector)
        if not members:
            return segment
        return segment.without(np.sum([member.samples for member in members], axis=0))

    def refit(self, member: Member, fit: Callable[[str, Segment], Member]) -> "SignalSet[Member]":
        """Replace a member by what ``fit`` makes of its detector's strain less all the others."""
        others = self.remove(member)
        return others.add(fit(member.detector, others.residual_segment(member.detector)))

    def unexplained(self, detector: str) -> Excess:
        """Return the glitches and drift that a detector's members do not account for."""
        segment = self.segments[detector]
        if segment.excess and self.seen_by(detector):
            allowances = [member.allowance_in(segment.data) for member in self.seen_by(detector)]
            return find_excess(segment.data, np.sum(allowances, axis=0))
        return segment.excess

    def restart(self, detector: str, segment: Segment) -> "SignalSet[Member]":
        """Replace a detector's data, and drop the members that were fitted to the old."""
        others = self.remove(*self.seen_by(detector))
        return replace(others, segments={**self.segments, detector: segment})


class Search(Protocol[Member]):
    """A way to look for signals in what the known ones leave."""

    @property
    def rounds(self) -> int:
        """The most times that `extend` is called on one state of the data."""

    def extend(self, signals: SignalSet[Member], detector: str) -> SignalSet[Member]:
        """Return the set with what one more look at a detector adds; with nothing, itself."""


def find_and_subtract(
    signals: SignalSet[Member], detector: str, search: Search[Member]
) -> SignalSet[Member]:
    """Search a detector's residual again and again, until it gives nothing new."""
    for _ in range(search.rounds):
        extended = search.extend(signals, detector)
        if extended is signals:
            break
        signals = extended
    return signals


def find_signals(segments: Mapping[str, Segment], search: Search[Member]) -> SignalSet[Member]:
    """Find each detector's signals, and gate what they do not explain.

    The search runs before the gating, so that a loud merger is known for what it is. A glitch may
    win that first search, but no chirp explains it, so it is gated and the search repeats.
    """
    signals: SignalSet[Member] = SignalSet(segments)
    for detector in segments:
        signals = find_and_subtract(signals, detector, search)
        if segments[detector].settings.noise_free:
            continue
        for share in GATING_ROUNDS:
            segment = signals.segments[detector]
            cleaner = segment.cleaned_of(signals.unexplained(detector), share)
            if cleaner is segment:
                break
            signals = find_and_subtract(signals.restart(detector, cleaner), detector, search)
    return signals


@dataclass(frozen=True)
class _OneSignal(Generic[Member]):
    fit: Callable[[str, Segment], Member]
    rounds: int = 1

    def extend(self, signals: SignalSet[Member], detector: str) -> SignalSet[Member]:
        return signals.add(self.fit(detector, signals.segments[detector]))


def find_one_signal(
    detector: str, segment: Segment, fit: Callable[[str, Segment], Member]
) -> Member:
    """Return what ``fit`` makes of a segment, once all that it does not explain is gated."""
    (signal,) = find_signals({detector: segment}, _OneSignal(fit)).members
    return signal
