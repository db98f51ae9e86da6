"""The requests of a batch, and where their results are kept so that memory does not grow."""

import pickle
from collections.abc import ItemsView, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.detection.event import Trigger, time_of
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.selection import searched_spans, single_span
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.extraction.file import open_result, read_result, read_searched_span
from pycbc_dlwave.extraction.report import fingerprint
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.series import ResultSeries
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain, StrainSource


@dataclass(frozen=True)
class Request:
    """One extraction to be made."""

    source: StrainSource
    trigger: Trigger
    settings: Settings
    style: SeriesStyle
    path: Path | None = None
    """Where its result is written, if it is."""

    @property
    def searched_span(self) -> Span:
        """The first and last merger times that it searches."""
        spans = searched_spans(self.source, time_of(self.trigger), self.settings.family)
        return Span(spans[0].start, spans[-1].end)

    @property
    def stem(self) -> str:
        """The name of its result, which another within a millisecond would share."""
        time = self.source.start_time if self.trigger is None else float(self.trigger)
        return f"{self.source.detector or UNKNOWN_DETECTOR}-DLWAVE-{time:.3f}"

    def repeats(self, other: "Request") -> bool:
        """Say whether two requests are for the very same extraction."""
        if isinstance(self.trigger, Hint) and isinstance(other.trigger, Hint):
            return (
                self.source is other.source and self.trigger.describe() == other.trigger.describe()
            )
        return self.source is other.source and self.trigger == other.trigger


def assign_files(requests: Sequence[Request], folder: Path) -> list[Request]:
    """Give each request a file that holds no other event, of this run or of an earlier one."""
    owners: dict[Path, Request] = {}
    assigned = []
    for request in requests:
        for number in count(1):
            suffix = f"-{number}" if number > 1 else ""
            path = folder / f"{request.stem}{suffix}.hdf"
            if path not in owners and not _holds_another_event(path, request):
                owners[path] = request
            if path in owners and request.repeats(owners[path]):
                break
        assigned.append(replace(request, path=path))
    return assigned


def _holds_another_event(path: Path, request: Request) -> bool:
    with suppress(InputError):  # A damaged result is made again.
        return path.exists() and read_searched_span(path) != request.searched_span
    return False


def find_earlier(request: Request, model: Model) -> Extraction | None:
    """Return a request's result, if an earlier run made it from the same input and it is whole."""
    if request.path is None or not request.path.exists():
        return None
    settings = request.settings
    span = single_span(request.source, time_of(request.trigger), settings.family)
    if span is None:
        return None
    strain = request.source.read(span)
    wanted = fingerprint(strain, request.searched_span, request.trigger, settings, model)
    with suppress(InputError):
        if open_result(request.path, settings.family).provenance.fingerprint == wanted:
            return read_result(request.path, settings.family)  # This checks every checksum.
    return None


@dataclass(frozen=True, eq=False)
class SpooledSeries(ResultSeries):
    """A result's series, kept in a scratch file. It pickles as the series themselves."""

    spool: Spool
    first: int
    stop: int

    @classmethod
    def keep(cls, result: Extraction, spool: Spool) -> "SpooledSeries":
        """Put a result's series in the spool, which holds whole float64 words."""
        pickled = pickle.dumps(result.series, pickle.HIGHEST_PROTOCOL)
        words = np.frombuffer(pickled + bytes(-len(pickled) % np.dtype(float).itemsize))
        first = spool.append(words)
        return cls(spool, first, first + len(words))

    def _load(self) -> ResultSeries:
        series: ResultSeries = pickle.loads(self.spool.fetch(self.first, self.stop).data)
        return series

    def __getitem__(self, name: str) -> Strain:
        return self._load()[name]

    def items(self) -> ItemsView[str, Strain]:
        """Return all the series, from one reading of the spool."""
        return self._load().items()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.spool.fetch(self.first, self.stop).tobytes(),)
