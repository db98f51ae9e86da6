"""A scan's jobs: search each detector's chunks, and follow its events up."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.workers import Workers
from pycbc_dlwave.detection.segments import MIN_SECONDS, SAMPLE_RATES, for_survey, read_around
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.finder.ranking import CANDIDATE, distinct
from pycbc_dlwave.io.strain_options import resampled
from pycbc_dlwave.search.chunks import Checkpoint, Outcome, chunks_of, search_chunk, usable_parts
from pycbc_dlwave.search.coincidence import TIMING_SECONDS
from pycbc_dlwave.search.events import Event, flight_seconds
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Detector:
    """One detector's part in a scan."""

    source: StrainSource
    settings: Settings
    segments: Sequence[Span] | None = None

    def thinned(self) -> "Detector":
        """Resample fast strain, of which a chunk would otherwise take several times the memory."""
        rate, slow = self.source.sample_rate, SAMPLE_RATES[0]
        if rate <= 2 * slow or rate % slow:
            return self
        return Detector(
            resampled(self.source, slow), for_survey(self.settings, rate), self.segments
        )


def search_chunks(
    detectors: Mapping[str, Detector],
    classifier: PathLike,
    checkpoint: Checkpoint,
    pool: Workers,
    *,
    progress: bool,
) -> dict[str, list[Outcome]]:
    """Return every chunk's outcome, in order of time."""
    plan = [
        (name, chunk) for name, d in detectors.items() for chunk in chunks_of(d.source, d.segments)
    ]
    outcomes: dict[int, Outcome] = {}
    total = sum(round(chunk.mergers.duration) for _, chunk in plan)
    with tqdm(total=total, unit="s", unit_scale=True, disable=not progress) as bar:

        def record(index: int, outcome: Outcome) -> None:
            outcomes[index] = outcome
            bar.update(round(plan[index][1].mergers.duration))

        def jobs() -> Iterator[tuple[tuple[int, Path | None], Callable[[], Outcome]]]:
            for index, (name, chunk) in enumerate(plan):
                given = chunk.source.read(chunk.span), chunk.mergers, detectors[name].settings
                path = checkpoint.path(*given)
                if np.isnan(given[0].samples).all():
                    record(index, Outcome(np.empty(0, CANDIDATE), ()))
                elif earlier := checkpoint.load(path):
                    logger.info("%s, GPS %s: done earlier", name, chunk.mergers)
                    record(index, earlier)
                else:
                    yield (index, path), partial(search_chunk, *given, classifier)

        for (index, path), outcome in pool.run(jobs()):
            checkpoint.save(path, outcome)
            record(index, outcome)

    found: dict[str, list[Outcome]] = {name: [] for name in detectors}
    for index, (name, chunk) in enumerate(plan):
        found[name].append(outcomes[index])
        if outcomes[index].problem:
            logger.warning("skipped %s at GPS %s: %s", name, chunk.mergers, outcomes[index].problem)
    if not any(outcome.searched for outcome in outcomes.values()):
        spans = ", ".join(f"{name} covers GPS {d.source.span}" for name, d in detectors.items())
        raise InputError(
            f"nothing could be searched: no segment holds {MIN_SECONDS} s of usable strain "
            f"({spans})"
        )
    return found


def merged(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Join the chunks' candidates, keeping the better of those that two share."""
    table = np.concatenate([np.empty(0, CANDIDATE), *(outcome.table for outcome in outcomes)])
    return table[distinct(table)]


def _follow_up(strain: Strain, table: np.ndarray, reach: float, settings: Settings) -> Any:
    from pycbc_dlwave.search.follow_up import follow_up

    return follow_up(strain, table, reach, settings)


def follow_ups(
    detectors: Mapping[str, Detector], events: Sequence[Event]
) -> Iterator[tuple[tuple[int, str], Callable[[], Any]]]:
    """Yield a job for each event in each detector that has data there."""
    for name, detector in detectors.items():
        parts = list(usable_parts(detector.source, detector.segments))
        for index, event in enumerate(events):
            time = event.best["end_time"].item()
            reach = flight_seconds(event.loudest, name) + TIMING_SECONDS
            if part := next(
                (p for p in parts if p.span.widened(1).overlaps(Span(time, time))), None
            ):
                given = read_around(part, time), event.best, reach, detector.settings
                yield (index, name), partial(_follow_up, *given)
