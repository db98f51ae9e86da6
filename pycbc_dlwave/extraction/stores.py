"""The events of a batch, and where their results are kept so that memory does not grow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.detection.segments import read_stretch, searched_span
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.extraction.reconstruction.denoise import reconstruct
from pycbc_dlwave.extraction.report import series_parts
from pycbc_dlwave.extraction.result import Extraction, read_lazily
from pycbc_dlwave.finder.ranking import Guide
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain, StrainSource


@dataclass(frozen=True)
class Failure:
    """An event that gave no result."""

    trigger_time: float | None
    error: Exception
    detected = False

    def __str__(self) -> str:
        return f"failed: {self.error}"


@dataclass(frozen=True)
class Event:
    """One extraction to be made."""

    source: StrainSource
    trigger_time: float | None
    settings: Settings
    style: SeriesStyle

    @classmethod
    def at(
        cls,
        source: StrainSource,
        trigger: float | Guide | None,
        settings: Settings,
        style: SeriesStyle,
    ) -> "Event":
        """Return the extraction at a GPS time, or of a scan's trigger."""
        if isinstance(trigger, Guide):
            return cls(source, trigger.end_time, replace(settings, guide=trigger), style)
        return cls(source, trigger, settings, style)

    @property
    def file_name(self) -> str:
        """The result's name in an output folder."""
        time = self.source.start_time if self.trigger_time is None else self.trigger_time
        return f"{self.source.detector or UNKNOWN_DETECTOR}-DLWAVE-{time:.3f}.hdf"


class Folder:
    """Keeps results as files, and reads their series back on demand."""

    def __init__(self, folder: Path, events: Sequence[Event | Failure]) -> None:
        owners: dict[str, Event] = {}
        for event in events:
            if isinstance(event, Event):
                owner = owners.setdefault(event.file_name, event)
                if owner.source is not event.source:
                    raise InputError(
                        f"two events would both be written to {event.file_name}; name each "
                        "series' detector, as in channel=['H1:STRAIN', 'L1:STRAIN']"
                    )
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder

    def earlier(self, event: Event, model: Model) -> Extraction | None:
        """Return the event's result, if an earlier run made it from the same input."""
        path = self._folder / event.file_name
        searched = searched_span(event.source, event.trigger_time)
        strain = read_stretch(event.source, event.trigger_time) if path.exists() else None
        if strain is None:
            return None
        try:
            result = read_lazily(path)
        except InputError:
            return None
        same = result.provenance.fingerprint == event.settings.fingerprint(
            strain, searched, model.sha256
        )
        return replace(result, style=event.style) if same else None

    def keep(self, event: Event, result: Extraction, _: Reconstruction | None) -> Extraction:
        """Write a result, and return a light copy."""
        result.write(self._folder / event.file_name)
        return replace(read_lazily(self._folder / event.file_name), style=event.style)


class Memory:
    """Keeps waveforms in a scratch file, and makes the other series again on demand."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._parts = lru_cache(maxsize=1)(lambda again: series_parts(again()))

    def earlier(self, _event: Event, _model: Model) -> None:
        """Nothing outlasts a run."""

    def keep(self, event: Event, result: Extraction, made: Reconstruction | None) -> Extraction:
        """Return a light copy of a result."""
        assert made is not None
        remake, model = made.detection.recipe(event.source, event.settings), made.model

        def again() -> Reconstruction:
            return reconstruct(remake(), model)

        parts: dict[str, Callable[[], Strain]] = {
            name: partial(self._part, again, name) for name in result.parts
        }
        if result.detected:
            waveform = result.parts["waveform"]()
            first = self._spool.append(waveform.samples)
            grid = waveform.sample_rate, waveform.start_time
            parts["waveform"] = partial(self._waveform, first, first + len(waveform.samples), *grid)
        return replace(result, parts=parts)

    def _part(self, again: Callable[[], Reconstruction], name: str) -> Strain:
        return self._parts(again)[name]()

    def _waveform(self, first: int, stop: int, sample_rate: int, start_time: float) -> Strain:
        return Strain(self._spool.fetch(first, stop), sample_rate, start_time)
