"""Keep what each chunk gives, so that a stopped run resumes."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.search.chunks import Recording

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Checkpoint(Generic[Outcome]):
    """A folder of outcomes, each named by a hash of everything that decided it."""

    folder: Path
    read: Callable[[Path], Outcome]
    write: Callable[[Path, Outcome], None]

    def path(self, recordings: Mapping[str, Recording], *choices: object) -> Path:
        """Return where the outcome of that strain and those plain choices is kept."""
        parts = (each.fingerprint(name, *choices) for name, each in recordings.items())
        return self.folder / f"chunk-{hashlib.sha256(''.join(parts).encode()).hexdigest()}.hdf"

    def load(self, path: Path) -> Outcome | None:
        """Return an earlier run's outcome, if it is there and whole."""
        with suppress(InputError):
            return self.read(path)
        return None

    def save(self, path: Path, outcome: Outcome) -> None:
        """Keep an outcome."""
        self.folder.mkdir(exist_ok=True)
        self.write(path, outcome)

    def clear(self) -> None:
        """Remove the outcomes, and the folder unless it holds something else."""
        for path in self.folder.glob("chunk-*.hdf"):
            path.unlink()
        with suppress(OSError):
            self.folder.rmdir()
