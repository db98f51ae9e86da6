"""Run a job on each chunk of the strain, on any workers, and resume where a run stopped."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Generic, NamedTuple

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from pycbc_dlwave.common.workers import Workers
from pycbc_dlwave.detection.selection import Chunk
from pycbc_dlwave.search.checkpoint import Checkpoint, Outcome
from pycbc_dlwave.search.chunks import ChunkReader, Recording

logger = logging.getLogger(__name__)


class Job(NamedTuple, Generic[Outcome]):
    """What to do with a chunk's strain, and all the plain choices that decide the outcome."""

    chunk: Chunk
    work: Callable[[Mapping[str, Recording]], Outcome]
    choices: object
    slow_seconds: int | None = None
    sample_rate: int | None = None
    """Faster strain is resampled to this."""


def _on_one_blas_thread(
    work: Callable[[Mapping[str, Recording]], Outcome], recordings: Mapping[str, Recording]
) -> Outcome:
    """Hold a cluster's worker to the limit that `run_jobs` sets in this process."""
    with threadpool_limits(1, "blas"):
        return work(recordings)


def run_jobs(
    reader: ChunkReader,
    jobs: Sequence[Job[Outcome]],
    checkpoint: Checkpoint[Outcome] | None,
    pool: Workers,
    *,
    progress: bool,
) -> dict[Chunk, Outcome]:
    """Do the jobs that no earlier run has, and return the outcomes in order of time."""
    outcomes: dict[Chunk, Outcome] = {}
    paths: dict[Chunk, Path] = {}
    total = sum(round(job.chunk.mergers.duration) for job in jobs)
    bar = tqdm(total=total, unit="s", unit_scale=True, disable=None if progress else True)

    def waiting() -> Iterator[tuple[Chunk, Callable[[], Outcome]]]:
        for chunk, work, choices, slow_seconds, sample_rate in jobs:
            recordings = reader.read(chunk.span, slow_seconds, sample_rate)
            if recordings and checkpoint:
                paths[chunk] = checkpoint.path(recordings, chunk.mergers, choices)
                earlier = checkpoint.load(paths[chunk])
                if earlier is not None:
                    logger.info("GPS %s: done earlier", chunk.mergers)
                    outcomes[chunk] = earlier
            if recordings and chunk not in outcomes:
                yield chunk, partial(_on_one_blas_thread, work, recordings)
            else:
                bar.update(round(chunk.mergers.duration))

    # The jobs fill the cores. BLAS's own threads would only spin on them, and change the rounding.
    with bar, threadpool_limits(1, "blas"):
        for chunk, outcome in pool.run(waiting()):
            if checkpoint:
                checkpoint.save(paths[chunk], outcome)
            outcomes[chunk] = outcome
            bar.update(round(chunk.mergers.duration))
    return dict(sorted(outcomes.items()))
