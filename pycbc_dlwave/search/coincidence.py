"""Coincidences among detectors' candidates, at zero lag and in time slides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.ranking import TAIL_SLOPE, ranking
from pycbc_dlwave.types.span import Span

SLIDE_SECONDS = 0.25
"""A slide moves the second detector by a multiple of this, the third by twice that, and so on."""
SLIDES = np.setdiff1d(np.arange(-2000, 2001), np.arange(-7, 8))
CHIRP_MASS_SHARE = 0.01
MERGER_SECONDS = 0.1
"""Candidates that differ by more than either are not compared."""
TIMING_SECONDS = 0.002
"""Allowed beyond the time of flight."""
LEAST_MATCH = 0.7
MATCH_HZ = np.geomspace(45, 250, 48)
NOISE_RANKING = 10.0
"""Two common candidates rank this high. With no louder background, the tail starts here."""


@dataclass(frozen=True)
class Coincidences:
    """The zero-lag coincidences, and the background that slides gave."""

    members: np.ndarray
    """Each one's candidate in each detector, or -1: (coincidences, detectors)."""
    ranking: np.ndarray
    background: np.ndarray
    """The rankings of the slides' coincidences, from the lowest."""
    background_seconds: float

    @property
    def extrapolated(self) -> np.ndarray:
        """Whether each ranks above all of the background."""
        return self.ranking > self.background.max(initial=0)

    @property
    def false_alarm_rate(self) -> np.ndarray:
        """Per day. Above the background it falls as a single detector's does in Gaussian noise."""
        louder = len(self.background) - np.searchsorted(self.background, self.ranking)
        beyond = np.maximum(self.ranking**2 - self.background.max(initial=NOISE_RANKING) ** 2, 0)
        days = max(self.background_seconds, 1) / SECONDS_PER_DAY
        return (louder + 1) * np.exp(-TAIL_SLOPE * beyond) / days


@cache
def _basis() -> np.ndarray:
    return load_family().basis(MATCH_HZ)[1:]


def _matches(first: np.ndarray, second: np.ndarray, lag: np.ndarray, flight: float) -> np.ndarray:
    """Return the match of pairs of chirps, at the best arrival that the time of flight allows."""
    phases = (second["coordinates"] - first["coordinates"]) @ _basis()
    reach = flight + TIMING_SECONDS
    delays = np.linspace(-reach, reach, 2 * int(reach / 1e-3) + 1)
    turns = phasor(phases + 2 * np.pi * MATCH_HZ * lag[:, None])
    return abs(turns @ phasor(2 * np.pi * MATCH_HZ[:, None] * delays)).max(axis=1) / len(MATCH_HZ)


def _pairs(first: np.ndarray, second: np.ndarray, step: float, flight: float) -> np.ndarray:
    """Return rows of the two candidates that coincide and the slide in which they do."""
    reach = SLIDES.max() * step + MERGER_SECONDS
    starts, stops = (
        np.searchsorted(second["end_time"], first["end_time"] + x) for x in (-reach, reach)
    )
    found = [np.empty((0, 3), int)]
    for offset in range((stops - starts).max(initial=0)):
        ours = np.flatnonzero(starts + offset < stops)
        theirs = starts[ours] + offset
        lag = second["end_time"][theirs] - first["end_time"][ours]
        slide = np.rint(lag / step).astype(int)
        lag -= slide * step
        mass = np.log(second["chirp_mass"][theirs] / first["chirp_mass"][ours])
        near = (abs(lag) < MERGER_SECONDS) & (abs(mass) < CHIRP_MASS_SHARE)
        matches = _matches(first[ours[near]], second[theirs[near]], lag[near], flight)
        found.append(np.column_stack([ours, theirs, slide])[near][matches >= LEAST_MATCH])
    return np.concatenate(found)


def _groups(
    links: np.ndarray, statistic: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Join linked candidates within each slide; return each group's best by detector, and rank."""
    ends = np.concatenate([links[:, [0, 2]], links[:, [1, 2]]])
    nodes, edges = np.unique(ends, axis=0, return_inverse=True)
    graph = sparse.coo_array((np.ones(len(links)), edges.reshape(2, -1)), (len(nodes),) * 2)
    count, labels = sparse.csgraph.connected_components(graph, directed=False)
    members = np.full((count, owners.max(initial=0) + 1), -1)
    order = np.argsort(statistic[nodes[:, 0]], kind="stable")  # The best is written last.
    members[labels[order], owners[nodes[order, 0]]] = nodes[order, 0]
    return members, np.sqrt(np.sum(np.where(members >= 0, statistic[members] ** 2, 0), axis=1))


def shared_seconds(live: Sequence[Sequence[Span]], step: float = 0.0) -> float:
    """Return the time in which two or more detectors are live, each slid ``step`` more."""
    edges = np.concatenate([np.reshape(spans, (-1, 2)) - i * step for i, spans in enumerate(live)])
    order = np.argsort(edges, axis=None)
    return float(np.diff(edges.flat[order]) @ (np.cumsum(1 - 2 * (order % 2))[:-1] >= 2))


def coincide(
    tables: Mapping[str, np.ndarray],
    live: Sequence[Sequence[Span]],
    flight: Callable[[str, str], float],
) -> Coincidences:
    """Find coincidences among tables of candidates, each in order of time.

    The candidates of zero-lag coincidences are left out of the slides, so that one signal is
    never the background of another.
    """
    names, sizes = list(tables), [len(table) for table in tables.values()]
    firsts, owners = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
    statistic = np.concatenate([ranking(table) for table in tables.values()])
    links = np.concatenate(
        [
            _pairs(tables[a], tables[b], (j - i) * SLIDE_SECONDS, flight(a, b))
            + np.array([firsts[i], firsts[j], 0])
            for (i, a), (j, b) in combinations(enumerate(names), 2)
        ]
    )
    links = links[(statistic[links[:, :2]] > 0).all(axis=1)]
    zero_lag = links[links[:, 2] == 0]
    slid = links[np.isin(links[:, 2], SLIDES) & ~np.isin(links[:, :2], zero_lag[:, :2]).any(axis=1)]
    members, ranks = _groups(zero_lag, statistic, owners)
    members = np.pad(members, [(0, 0), (0, len(names) - members.shape[1])], constant_values=-1)
    return Coincidences(
        np.where(members >= 0, members - firsts, -1),
        ranks,
        np.sort(_groups(slid, statistic, owners)[1]),
        sum(shared_seconds(live, slide * SLIDE_SECONDS) for slide in SLIDES),
    )
