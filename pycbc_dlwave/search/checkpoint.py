"""Keep each chunk's outcome, so that a stopped scan resumes."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import create_hdf, open_hdf, read_json, write_json
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.ranking import candidate_dtype
from pycbc_dlwave.search.chunks import Outcome
from pycbc_dlwave.search.file import read_columns, write_columns
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

KIND = "scan checkpoint"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Checkpoint:
    """A folder of outcomes, each named by a hash of everything that decided it."""

    folder: Path
    family: Family
    classifier_sha256: str

    def path(self, strain: Strain, mergers: Span, settings: Settings) -> Path:
        """Return where a chunk's outcome is kept."""
        fingerprint = settings.fingerprint(strain, mergers, self.classifier_sha256)
        return self.folder / f"chunk-{fingerprint}.hdf"

    def load(self, path: Path) -> Outcome | None:
        """Return an earlier run's outcome, if it is there and whole."""
        with suppress(InputError):
            return read_outcome(path, self.family)
        return None

    def save(self, path: Path, outcome: Outcome) -> None:
        """Keep an outcome."""
        self.folder.mkdir(exist_ok=True)
        with create_hdf(path, KIND, FORMAT_VERSION, self.family.stamp) as file:
            write_columns(file.create_group("candidates"), outcome.table)
            write_json(file, "searched", outcome.searched)
            write_json(file, "problem", outcome.problem)

    def clear(self) -> None:
        """Remove the outcomes, and the folder unless it holds something else."""
        for path in self.folder.glob("chunk-*.hdf"):
            path.unlink()
        with suppress(OSError):
            self.folder.rmdir()


def read_outcome(path: Path, family: Family) -> Outcome:
    """Invert `Checkpoint.save`."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        return Outcome(
            read_columns(file["candidates"], candidate_dtype(family)),
            tuple(Span(*span) for span in read_json(file, "searched")),
            read_json(file, "problem"),
        )
