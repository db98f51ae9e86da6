"""Coincidences among detectors' candidates, at zero lag and in time slides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.finder.ranking import SAME_SIGNAL, ranking_statistic
from pycbc_dlwave.types.span import Span

SLIDE_SECONDS = 0.25
"""A slide moves the second detector by a multiple of this, the third by twice that, and so on."""
FIRST_SLIDE = 8
"""In nearer slides, a signal could still meet a side lobe of its own in the other detector."""
LAST_SLIDE = 2000
SLIDES = np.r_[-LAST_SLIDE : 1 - FIRST_SLIDE, FIRST_SLIDE : LAST_SLIDE + 1]
TIMING_SECONDS = 0.002
"""Allowed beyond the light travel time."""
LEAST_MATCH = 0.7
MATCH_HZ = np.geomspace(45, 250, 48)
"""Templates are compared at these frequencies, where every detector measures the phase well."""
DELAY_STEP_SECONDS = 1e-3
"""A quarter of a cycle at the highest of them."""
NOISE_RANKING = 10.0
"""Two common candidates rank this high. With no louder background, the tail starts here."""
ABSENT = -1
"""Stands for the candidate of a detector that has none in a coincidence."""
_LINK = np.dtype([("ends", int, (2,)), ("slide", int)])
"""Two candidates that coincide, and the slide in which they do."""


def light_travel_time(first: str, second: str) -> float:
    """Return the seconds from one detector to another, or across the Earth if either is unknown."""
    import lal

    if first == second:
        return 0.0
    sites = lal.cached_detector_by_prefix
    if first not in sites or second not in sites:
        return 2 * lal.REARTH_SI / lal.C_SI
    nanoseconds = lal.LightTravelTime(sites[first], sites[second])
    return nanoseconds * 1e-9


@dataclass(frozen=True)
class Coincidences:
    """The zero-lag coincidences, and the background that the slides gave."""

    members: np.ndarray
    """Each one's candidate in each detector, or `ABSENT`: (coincidences, detectors)."""
    ranking: np.ndarray
    background: np.ndarray
    """The ranking statistics of the slides' coincidences, from the lowest."""
    background_seconds: float
    tail_slope: float
    """Of the log of one detector's false-alarm rate, against its squared ranking statistic."""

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
        return (louder + 1) * np.exp(-self.tail_slope * beyond) / days


def _matches(phases: np.ndarray, lags: np.ndarray, travel_time: float) -> np.ndarray:
    """Return the match of pairs of templates, at the best delay that the travel time allows.

    Each pair differs by those ``phases`` at `MATCH_HZ`, and by that lag in merger time.
    """
    reach = travel_time + TIMING_SECONDS
    delays = np.linspace(-reach, reach, 2 * int(reach / DELAY_STEP_SECONDS) + 1)
    turns = phasor(phases + 2 * np.pi * MATCH_HZ * lags[:, None])
    return abs(turns @ phasor(2 * np.pi * MATCH_HZ[:, None] * delays)).max(axis=1) / len(MATCH_HZ)


def _link(
    family: Family, first: np.ndarray, second: np.ndarray, step: float, travel_time: float
) -> np.ndarray:
    """Return the links between two detectors' candidates, whose slides are ``step`` apart."""
    basis = family.basis(MATCH_HZ)[1:]
    reach = LAST_SLIDE * step + SAME_SIGNAL.seconds
    starts = np.searchsorted(second["end_time"], first["end_time"] - reach)
    stops = np.searchsorted(second["end_time"], first["end_time"] + reach)
    found = [np.empty(0, _LINK)]
    # Every candidate of the first meets its next neighbour in the second at once.
    for offset in range((stops - starts).max(initial=0)):
        ours = np.flatnonzero(starts + offset < stops)
        theirs = starts[ours] + offset
        lags = second["end_time"][theirs] - first["end_time"][ours]
        slides = np.rint(lags / step).astype(int)
        lags -= slides * step
        log_mass_ratio = np.log(second["chirp_mass"][theirs] / first["chirp_mass"][ours])
        near = abs(lags) < SAME_SIGNAL.seconds
        near &= abs(log_mass_ratio) < SAME_SIGNAL.chirp_mass_share
        phases = (second["coordinates"][theirs[near]] - first["coordinates"][ours[near]]) @ basis
        links = np.empty(near.sum(), _LINK)
        links["ends"] = np.column_stack([ours[near], theirs[near]])
        links["slide"] = slides[near]
        found.append(links[_matches(phases, lags[near], travel_time) >= LEAST_MATCH])
    return np.concatenate(found)


def _group(
    links: np.ndarray, statistic: np.ndarray, owners: np.ndarray, detectors: int
) -> tuple[np.ndarray, np.ndarray]:
    """Join linked candidates within each slide; return each group's best by detector, and rank."""
    # A node of the graph is a candidate in one slide.
    ends = [np.column_stack([end, links["slide"]]) for end in links["ends"].T]
    nodes, edges = np.unique(np.concatenate(ends), axis=0, return_inverse=True)
    graph = sparse.coo_array((np.ones(len(links)), edges.reshape(2, -1)), (len(nodes), len(nodes)))
    count, labels = sparse.csgraph.connected_components(graph, directed=False)
    candidates = nodes[:, 0]
    order = np.argsort(statistic[candidates], kind="stable")  # The best is written last.
    members = np.full((count, detectors), ABSENT)
    members[labels[order], owners[candidates[order]]] = candidates[order]
    squares = np.where(members == ABSENT, 0, statistic[members] ** 2)
    return members, np.sqrt(squares.sum(axis=1))


def shared_seconds(live: Sequence[Sequence[Span]], step: float = 0.0) -> float:
    """Return the time in which two or more detectors are live, each slid ``step`` more."""
    slid = [np.reshape(spans, (-1, 2)) - index * step for index, spans in enumerate(live)]
    edges = np.concatenate(slid).ravel()
    order = np.argsort(edges)
    is_start = order % 2 == 0
    live_after = np.cumsum(np.where(is_start, 1, -1))
    return float(np.diff(edges[order])[live_after[:-1] >= 2].sum())


def coincide(
    family: Family,
    tables: Mapping[str, np.ndarray],
    live: Sequence[Sequence[Span]],
    travel_time: Callable[[str, str], float] = light_travel_time,
) -> Coincidences:
    """Find coincidences among tables of candidates, each in order of time.

    The candidates of zero-lag coincidences are left out of the slides, so that one signal is
    never the background of another.
    """
    # Candidates are numbered through all the tables, end to end.
    sizes = [len(table) for table in tables.values()]
    firsts = np.cumsum([0, *sizes[:-1]])
    owners = np.repeat(np.arange(len(tables)), sizes)
    statistic = np.concatenate([ranking_statistic(table) for table in tables.values()])

    by_pair = []
    for (index, name), (other_index, other) in combinations(enumerate(tables), 2):
        step = (other_index - index) * SLIDE_SECONDS
        links = _link(family, tables[name], tables[other], step, travel_time(name, other))
        links["ends"] += firsts[[index, other_index]]
        by_pair.append(links)
    links = np.concatenate(by_pair)
    links = links[(statistic[links["ends"]] > 0).all(axis=1)]
    zero_lag = links[links["slide"] == 0]
    holds_a_signal = np.isin(links["ends"], zero_lag["ends"]).any(axis=1)
    slid = links[np.isin(links["slide"], SLIDES) & ~holds_a_signal]

    members, ranking = _group(zero_lag, statistic, owners, len(tables))
    _, background = _group(slid, statistic, owners, len(tables))
    return Coincidences(
        members=np.where(members == ABSENT, ABSENT, members - firsts),
        ranking=ranking,
        background=np.sort(background),
        background_seconds=sum(shared_seconds(live, slide * SLIDE_SECONDS) for slide in SLIDES),
        tail_slope=family.calibration.scan.slope,
    )
