"""Cut a detector's strain into chunks, search one, and keep its outcome for a resumed run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, create_hdf, open_hdf
from pycbc_dlwave.detection.segments import MIN_SECONDS, SCAN_MARGINS, chunks
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.finder.ranking import CANDIDATE
from pycbc_dlwave.io.strain_options import restricted
from pycbc_dlwave.types.span import Span, common_spans, spans_without
from pycbc_dlwave.types.strain import Strain, StrainSource

KIND = "scan checkpoint"
FORMAT_VERSION = 1
SHARED_SECONDS = 0.5
"""Both chunks keep a candidate this near their edge, and the better copy is chosen later."""


@dataclass(frozen=True)
class Chunk:
    """Strain to read, and the merger times that it answers for."""

    source: StrainSource
    span: Span
    mergers: Span


@dataclass(frozen=True)
class Outcome:
    """What one chunk gave."""

    table: np.ndarray
    searched: tuple[Span, ...]
    problem: str = ""
    """Why it could not be searched."""


def usable_parts(source: StrainSource, segments: Sequence[Span] | None) -> Iterator[StrainSource]:
    """Yield the strain of each segment that is long enough to search."""
    for segment in common_spans([source.span], [source.span] if segments is None else segments):
        for core in common_spans([segment], [source.core or segment]):
            if segment.duration >= MIN_SECONDS:
                yield replace(restricted(source, segment, 0), core=core)


def chunks_of(source: StrainSource, segments: Sequence[Span] | None) -> Iterator[Chunk]:
    """Yield the chunks of each segment. None reads across a segment's end."""
    for part in usable_parts(source, segments):
        yield from (
            Chunk(part, *spans) for spans in chunks(part, part.core or part.span, SCAN_MARGINS)
        )


def search_chunk(
    strain: Strain, mergers: Span, settings: Settings, classifier: PathLike
) -> Outcome:
    """Find and classify a chunk's candidates. This is the job that a worker runs."""
    from pycbc_dlwave.search.survey import classified, survey

    try:
        data, found = survey(strain, mergers, settings)
    except MissingDataError as error:
        return Outcome(np.empty(0, CANDIDATE), (), str(error))
    except InputError as error:
        raise InputError(f"at GPS {strain.span}, {error}") from None
    times, kept = found.table["end_time"], mergers.widened(SHARED_SECONDS)
    table = classified(found[(times > kept.start) & (times < kept.end)], classifier)
    return Outcome(table, spans_without(mergers, data.whitened.gaps))


@dataclass(frozen=True)
class Checkpoint:
    """A folder of outcomes, each named by a hash of everything that decided it."""

    folder: Path | None
    classifier_sha256: str

    def path(self, strain: Strain, mergers: Span, settings: Settings) -> Path | None:
        """Return where a chunk's outcome is kept, if outcomes are."""
        if self.folder is None:
            return None
        return (
            self.folder
            / f"chunk-{settings.fingerprint(strain, mergers, self.classifier_sha256)}.hdf"
        )

    @staticmethod
    def load(path: Path | None) -> Outcome | None:
        """Return an earlier run's outcome, if it is there and whole."""
        if path is not None:
            with (
                suppress(InputError),
                open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file,
            ):
                searched, problem = json.loads(file.attrs["outcome"])
                return Outcome(file["table"][()], tuple(Span(*span) for span in searched), problem)
        return None

    @staticmethod
    def save(path: Path | None, outcome: Outcome) -> None:
        """Keep an outcome."""
        if path is not None:
            path.parent.mkdir(exist_ok=True)
            with create_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
                file["table"] = outcome.table
                file.attrs["outcome"] = json.dumps([outcome.searched, outcome.problem])

    def clear(self) -> None:
        """Remove the outcomes, and the folder unless it holds something else."""
        if self.folder is not None:
            for path in self.folder.glob("chunk-*.hdf"):
                path.unlink()
            with suppress(OSError):
                self.folder.rmdir()
