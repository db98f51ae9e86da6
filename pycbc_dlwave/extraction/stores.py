"""The requests of a batch, and where their results are kept so that memory does not grow."""

import pickle
from collections.abc import ItemsView, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.conditioning.early import read_slowly
from pycbc_dlwave.detection.event import Trigger, time_of
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.selection import searched_spans, single_span
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.extraction.file import KeptSeries, open_results, read_result, read_searched_span
from pycbc_dlwave.extraction.network_result import Extractions, members_of
from pycbc_dlwave.extraction.report import digest_of, fingerprint
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.io.detectors import OpenedStrain
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain, StrainSource


@dataclass(frozen=True)
class Request:
    """One extraction to be made, of one detector or of a network."""

    opened: OpenedStrain
    is_network: bool
    trigger: Trigger
    settings: Mapping[str, Settings]
    """Under the keys of `opened`."""
    keywords: Mapping[str, Any]
    """Those of `extract` that give these settings."""
    path: Path | None = None
    """Where its result is written, if it is."""

    @property
    def sources(self) -> dict[str, StrainSource]:
        """The strain under each key."""
        return {key: source for key, (source, _) in self.opened.items()}

    @property
    def searched_span(self) -> Span | None:
        """The first and last merger times that it searches; None if no detector can serve."""
        spans: list[Span] = []
        for key, source in self.sources.items():
            with suppress(InputError):  # The extraction says why.
                spans += searched_spans(source, time_of(self.trigger), self.settings[key].family)
        if not spans:
            return None
        return Span(min(span.start for span in spans), max(span.end for span in spans))

    @property
    def stem(self) -> str:
        """The name of its result, which another within a millisecond would share."""
        sources = self.sources.values()
        start = min(source.start_time for source in sources)
        time = start if self.trigger is None else float(self.trigger)
        detectors = sorted({source.detector or UNKNOWN_DETECTOR for source in sources})
        return f"{''.join(detectors)}-DLWAVE-{time:.3f}"

    def repeats(self, other: "Request") -> bool:
        """Say whether two requests are for the very same extraction."""
        if self.opened is not other.opened:
            return False
        if isinstance(self.trigger, Hint) and isinstance(other.trigger, Hint):
            return self.trigger.describe() == other.trigger.describe()
        return self.trigger == other.trigger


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
        return path.exists() and request.searched_span not in (None, read_searched_span(path))
    return False


def _is_made_from(result: Extraction, key: str, request: Request, model: Model) -> bool:
    """Say whether one detector's result is of the very samples that a request would read."""
    source = request.sources[key]
    settings = request.settings[key]
    provenance = result.provenance
    searched = searched_spans(source, time_of(request.trigger), settings.family)
    span = single_span(source, time_of(request.trigger), settings.family)
    if span is None:
        return False
    wanted = Span(searched[0].start, searched[-1].end)
    strain = source.read(span)
    own = fingerprint(source, strain, wanted, request.trigger, settings, model)
    if provenance.fingerprint != own:
        return False
    if provenance.early_span is None:
        return True
    early = read_slowly(source, provenance.early_span, noise_free=settings.noise_free)
    return digest_of(early) == provenance.early_digest


def find_earlier(request: Request, model: Model) -> Extraction | Extractions | None:
    """Return a request's result, if an earlier run made it from the same input and it is whole."""
    if request.path is None or not request.path.exists():
        return None
    family = next(iter(request.settings.values())).family
    with suppress(InputError):
        earlier = open_results(request.path, family)
        if isinstance(earlier, Extractions) != request.is_network:
            return None
        members = members_of(earlier)
        is_whole = len(members) == len(request.opened)
        keys = {str(key): key for key in request.opened}
        stored = list(earlier) if isinstance(earlier, Extractions) else list(keys)
        if is_whole and all(
            name in keys and _is_made_from(member, keys[name], request, model)
            for name, member in zip(stored, members, strict=True)
        ):
            return read_result(request.path, family)  # This checks every checksum.
    return None


@dataclass(frozen=True, eq=False)
class SpooledSeries(KeptSeries):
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
        return cls(tuple(result.series), spool, first, first + len(words))

    def _load(self) -> Mapping[str, Strain]:
        series: Mapping[str, Strain] = pickle.loads(self.spool.fetch(self.first, self.stop).data)
        return series

    def __getitem__(self, name: str) -> Strain:
        return self._load()[name]

    def items(self) -> ItemsView[str, Strain]:
        """Return all the series, from one reading of the spool."""
        return self._load().items()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.spool.fetch(self.first, self.stop).tobytes(),)
