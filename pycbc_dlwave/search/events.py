"""From each detector's candidates to the events that are rare enough to keep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pycbc_dlwave.finder.ranking import CANDIDATE, false_alarm_rate, ranking
from pycbc_dlwave.search.coincidence import coincide
from pycbc_dlwave.search.file import EVENT, TRIGGER
from pycbc_dlwave.types.span import Span

EARTH_SECONDS = 0.0426
"""Light's time across the Earth, for a detector whose place is not known."""
KEPT_BACKGROUND = 100_000


def flight_seconds(first: str, second: str) -> float:
    """Return light's time from one detector to another."""
    import lal

    sites = [lal.cached_detector_by_prefix.get(name) for name in (first, second)]
    if first != second and None in sites:
        return EARTH_SECONDS
    return 0.0 if first == second else math.dist(*(site.location for site in sites)) / lal.C_SI


@dataclass(frozen=True)
class Event:
    """A signal: its candidate in each detector that found it, as a table of one row."""

    members: dict[str, np.ndarray]
    ranking: float
    false_alarm_rate: float
    extrapolated: bool = False
    followed: dict[str, np.ndarray] = field(default_factory=dict)
    """The loudest member's chirp in each detector."""

    @property
    def loudest(self) -> str:
        """The detector whose chirp stands for the signal."""
        return max(self.members, key=lambda name: self.members[name]["snr"].item())

    @property
    def best(self) -> np.ndarray:
        """That detector's candidate."""
        return self.members[self.loudest]

    @property
    def rows(self) -> dict[str, np.ndarray]:
        """Each detector's own candidate, or else what following up gave."""
        return self.followed | self.members


def rare_events(
    tables: Mapping[str, np.ndarray], live: Sequence[Sequence[Span]], most_per_day: float
) -> tuple[list[Event], np.ndarray, float]:
    """Return the events in order of time, and the slides' background and its length."""
    alone = {name: len(tables) * false_alarm_rate(ranking(table)) for name, table in tables.items()}
    events, background, seconds = [], np.empty(0), 0.0
    if len(tables) > 1:
        found = coincide(tables, live, flight_seconds)
        background, seconds = found.background[-KEPT_BACKGROUND:], found.background_seconds
        columns = found.members, found.ranking, found.false_alarm_rate, found.extrapolated
        for indices, rank, rate, extrapolated in zip(*columns, strict=True):
            own = {name: index for name, index in zip(tables, indices, strict=True) if index >= 0}
            # A loud signal in one detector can swamp the slides; it is no less rare for that.
            if rate > most_per_day:
                rate = min(rate, *(alone[name][index] for name, index in own.items()))
            if rate <= most_per_day:
                members = {name: tables[name][[index]] for name, index in own.items()}
                events.append(Event(members, rank, rate, extrapolated))
                for name, index in own.items():
                    alone[name][index] = np.nan
    for name, table in tables.items():
        rare = np.flatnonzero(alone[name] <= most_per_day)
        events += [
            Event({name: table[[i]]}, float(ranking(table[i])), alone[name][i]) for i in rare
        ]
    return sorted(events, key=lambda event: event.best["end_time"].item()), background, seconds


def event_table(events: Sequence[Event]) -> np.ndarray:
    """Return rows of `EVENT`."""
    rows = [
        (
            event.best["end_time"].item(),
            math.hypot(*(row["snr"].item() for row in event.rows.values())),
            event.best["chirp_mass"].item(),
            *(event.ranking, event.false_alarm_rate, len(event.members), event.extrapolated),
        )
        for event in events
    ]
    return np.array(rows, EVENT)


def trigger_table(events: Sequence[Event], detector: str) -> np.ndarray:
    """Return one detector's rows of `TRIGGER`."""
    seen = [index for index, event in enumerate(events) if detector in event.rows]
    found = np.concatenate([np.empty(0, CANDIDATE), *(events[i].rows[detector] for i in seen)])
    table = np.zeros(len(seen), TRIGGER)
    table[list(CANDIDATE.names or ())] = found
    table["ranking"], table["event"] = ranking(found), seen
    table["false_alarm_rate"] = [events[index].false_alarm_rate for index in seen]
    table["followed_up"] = [detector not in events[index].members for index in seen]
    return table
