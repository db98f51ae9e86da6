"""From each detector's candidates to the events that are rare enough to keep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.ranking import no_candidates, ranking_statistic
from pycbc_dlwave.search.chunks import Outcome
from pycbc_dlwave.search.coincidence import ABSENT, coincide
from pycbc_dlwave.search.result import EVENT_DTYPE, trigger_dtype
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain, StrainSource

KEPT_BACKGROUND = 100_000


@dataclass(frozen=True)
class FollowUp:
    """An event's template in one detector, at its loudest within the light travel time."""

    candidate: np.ndarray
    series: Strain
    psd: np.ndarray


@dataclass(frozen=True)
class Event:
    """A signal. Each candidate here is a table of one row."""

    members: Mapping[str, np.ndarray]
    """Its candidate in each detector that found it alone."""
    ranking: float
    false_alarm_rate: float
    extrapolated: bool = False
    follow_ups: Mapping[str, FollowUp] = field(default_factory=dict)

    @property
    def loudest(self) -> str:
        """The detector whose template stands for the signal."""
        return max(self.members, key=lambda name: self.members[name]["snr"].item())

    @property
    def best(self) -> np.ndarray:
        """That detector's candidate."""
        return self.members[self.loudest]

    @property
    def time(self) -> float:
        """GPS time of the merger in that detector."""
        return self.best["end_time"].item()

    @property
    def candidates(self) -> dict[str, np.ndarray]:
        """Each detector's own candidate, or else what following up gave."""
        followed = {name: follow_up.candidate for name, follow_up in self.follow_ups.items()}
        return {**followed, **self.members}

    def injections_in(self, source: StrainSource) -> tuple[HardwareInjection, ...]:
        """Return the hardware injections that a detector flags at the merger."""
        return source.injections_near(Span(self.time, self.time))


@dataclass(frozen=True)
class Background:
    """The ranking statistics of the slides' loudest coincidences, and the slides' length."""

    ranking: np.ndarray
    seconds: float


def find_rare_events(
    family: Family, outcomes: Mapping[str, Outcome], most_per_day: float
) -> tuple[list[Event], Background]:
    """Return the events in order of time: coincidences, and what one detector finds alone."""
    live = {name: outcome for name, outcome in outcomes.items() if outcome.searched}
    tables = {name: outcome.table for name, outcome in live.items()}
    statistics = {name: ranking_statistic(table) for name, table in tables.items()}
    # Each detector is one more trial.
    rates_alone = {
        name: len(live) * family.calibration.scan.rate(statistic)
        for name, statistic in statistics.items()
    }
    is_unused = {name: np.ones(len(table), bool) for name, table in tables.items()}
    events = []
    background = Background(np.empty(0), 0.0)
    if len(live) > 1:
        found = coincide(family, tables, [outcome.searched for outcome in live.values()])
        background = Background(found.background[-KEPT_BACKGROUND:], found.background_seconds)
        for indices, ranking, rate, extrapolated in zip(
            found.members, found.ranking, found.false_alarm_rate, found.extrapolated, strict=True
        ):
            own = {name: row for name, row in zip(tables, indices, strict=True) if row != ABSENT}
            # A loud signal in one detector can swamp the slides; it is no less rare for that.
            if rate > most_per_day:
                rate = min(rate, *(rates_alone[name][row] for name, row in own.items()))
            if rate <= most_per_day:
                members = {name: tables[name][[row]] for name, row in own.items()}
                events.append(Event(members, ranking, rate, extrapolated))
                for name, row in own.items():
                    is_unused[name][row] = False
    for name, table in tables.items():
        rates = rates_alone[name]
        rare = np.flatnonzero(is_unused[name] & (rates <= most_per_day))
        events += [Event({name: table[[row]]}, statistics[name][row], rates[row]) for row in rare]
    return sorted(events, key=lambda event: event.time), background


def event_table(events: Sequence[Event], sources: Mapping[str, StrainSource]) -> np.ndarray:
    """Return rows of `EVENT_DTYPE`."""
    table = np.zeros(len(events), EVENT_DTYPE)
    for row, event in zip(table, events, strict=True):
        row["time"] = event.time
        row["snr"] = math.hypot(*(each["snr"].item() for each in event.candidates.values()))
        row["chirp_mass"] = event.best["chirp_mass"].item()
        row["ranking"] = event.ranking
        row["false_alarm_rate"] = event.false_alarm_rate
        row["detectors"] = len(event.members)
        row["extrapolated"] = event.extrapolated
        row["hardware_injection"] = any(map(event.injections_in, sources.values()))
    return table


def trigger_table(
    family: Family, events: Sequence[Event], detector: str, source: StrainSource
) -> np.ndarray:
    """Return one detector's rows of `trigger_dtype`."""
    seen = {index: event for index, event in enumerate(events) if detector in event.candidates}
    rows = [event.candidates[detector] for event in seen.values()]
    candidates = np.concatenate([no_candidates(family), *rows])
    table = np.zeros(len(seen), trigger_dtype(family))
    table[list(candidates.dtype.names or ())] = candidates
    table["ranking"] = ranking_statistic(candidates)
    table["event"] = list(seen)
    table["false_alarm_rate"] = [event.false_alarm_rate for event in seen.values()]
    table["followed_up"] = [detector not in event.members for event in seen.values()]
    table["hardware_injection"] = [bool(event.injections_in(source)) for event in seen.values()]
    return table
