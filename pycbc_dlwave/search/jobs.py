"""A scan's jobs: search each detector's chunks, and follow its events up."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.workers import Workers
from pycbc_dlwave.detection.selection import Chunk, around, read_around
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.finder.ranking import no_candidates
from pycbc_dlwave.search.checkpoint import Checkpoint
from pycbc_dlwave.search.chunks import Outcome, chunks_of, join_outcomes, search_chunk
from pycbc_dlwave.search.coincidence import TIMING_SECONDS, light_travel_time
from pycbc_dlwave.search.detectors import Detector
from pycbc_dlwave.search.events import Event, FollowUp
from pycbc_dlwave.types.strain import Strain, StrainSource

logger = logging.getLogger(__name__)

FOLLOWED_BEYOND_SECONDS = 1.0
"""A detector is filtered for a merger this far outside its data, which still hold the inspiral."""


class PlannedChunk(NamedTuple):
    """A chunk, its detector's name, and the strain to read it from."""

    name: str
    source: StrainSource
    chunk: Chunk

    @property
    def seconds(self) -> int:
        """Its share of the progress bar."""
        return round(self.chunk.mergers.duration)


def plan_chunks(detectors: Mapping[str, Detector]) -> list[PlannedChunk]:
    """List every detector's chunks, in order of time."""
    return [
        PlannedChunk(name, source, chunk)
        for name, detector in detectors.items()
        for source, chunk in chunks_of(detector)
    ]


def search_chunks(
    detectors: Mapping[str, Detector],
    plan: Sequence[PlannedChunk],
    classifier: PathLike,
    checkpoint: Checkpoint | None,
    pool: Workers,
    *,
    progress: bool,
) -> dict[str, Outcome]:
    """Search the chunks that no earlier run has, and return each detector's candidates."""
    outcomes: dict[int, Outcome] = {}
    paths: dict[int, Path] = {}
    total = sum(planned.seconds for planned in plan)
    with tqdm(total=total, unit="s", unit_scale=True, disable=not progress) as bar:

        def record(index: int, outcome: Outcome) -> None:
            outcomes[index] = outcome
            bar.update(plan[index].seconds)

        def jobs() -> Iterator[tuple[int, Callable[[], Outcome]]]:
            for index, (name, source, chunk) in enumerate(plan):
                settings = detectors[name].settings
                strain = source.read(chunk.span)
                if np.isnan(strain.samples).all():
                    record(index, Outcome(no_candidates(settings.family), ()))
                    continue
                if checkpoint:
                    paths[index] = checkpoint.path(strain, chunk.mergers, settings)
                    earlier = checkpoint.load(paths[index])
                    if earlier:
                        logger.info("%s, GPS %s: done earlier", name, chunk.mergers)
                        record(index, earlier)
                        continue
                yield index, partial(search_chunk, strain, chunk.mergers, settings, classifier)

        for index, outcome in pool.run(jobs()):
            if checkpoint:
                checkpoint.save(paths[index], outcome)
            record(index, outcome)
    return _by_detector(detectors, plan, outcomes)


def _by_detector(
    detectors: Mapping[str, Detector], plan: Sequence[PlannedChunk], outcomes: Mapping[int, Outcome]
) -> dict[str, Outcome]:
    own: dict[str, list[Outcome]] = {name: [] for name in detectors}
    for index, (name, _, chunk) in enumerate(plan):
        own[name].append(outcomes[index])
        if outcomes[index].problem:
            logger.warning("skipped %s at GPS %s: %s", name, chunk.mergers, outcomes[index].problem)
    joined = {name: join_outcomes(detectors[name], own[name]) for name in detectors}
    if not any(outcome.searched for outcome in joined.values()):
        spans = ", ".join(
            f"{name} at GPS {detector.source.core or detector.source.span}"
            for name, detector in detectors.items()
        )
        raise InputError(f"nothing could be searched: too little strain is usable in {spans}")
    return joined


def follow_events(
    detectors: Mapping[str, Detector], events: Sequence[Event], pool: Workers
) -> list[Event]:
    """Return the events, each with its template's SNR in every detector that has data there."""
    done = dict(pool.run(_follow_up_jobs(detectors, events)))
    return [
        replace(
            event,
            follow_ups={name: done[index, name] for name in detectors if done.get((index, name))},
        )
        for index, event in enumerate(events)
    ]


def _follow_up_jobs(
    detectors: Mapping[str, Detector], events: Sequence[Event]
) -> Iterator[tuple[tuple[int, str], Callable[[], FollowUp | None]]]:
    for name, detector in detectors.items():
        settings = detector.settings
        parts = detector.parts()
        for index, event in enumerate(events):
            near = around(event.time, FOLLOWED_BEYOND_SECONDS)
            holding = [part for part in parts if part.span.overlaps(near)]
            if holding:
                strain = read_around(holding[0], event.time, settings.family)
                reach = light_travel_time(event.loudest, name) + TIMING_SECONDS
                yield (index, name), partial(_follow_up, name, strain, event.best, reach, settings)


def _follow_up(
    detector: str, strain: Strain, candidate: np.ndarray, reach: float, settings: Settings
) -> FollowUp | None:
    # Imported here, so that a scan on other processes loads no Keras in this one.
    from pycbc_dlwave.search.follow_up import follow_up

    return follow_up(detector, strain, candidate, reach, settings)
