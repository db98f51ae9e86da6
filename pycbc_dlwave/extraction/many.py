"""Many events in one process."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.event import time_of
from pycbc_dlwave.detection.options import (
    AnalysisOptions,
    PsdLike,
    StrainLike,
    TimeLike,
    check_fit_option,
    make_settings,
    read_once,
)
from pycbc_dlwave.extraction.api import extract, read_trigger
from pycbc_dlwave.extraction.file import open_result
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.stores import Request, SpooledSeries, assign_files, find_earlier
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.io.trigger_times import read_trigger_times
from pycbc_dlwave.networks.model import Model, load_model
from pycbc_dlwave.search import file as trigger_file
from pycbc_dlwave.search.result import Triggers

logger = logging.getLogger(__name__)

TriggersLike = Iterable[TimeLike] | Triggers | PathLike
"""Merger times, what `scan` returned, or a trigger file."""


@dataclass(frozen=True)
class Failure:
    """An event that gave no result.

    Attributes
    ----------
    trigger_time : float or None
        As it was given.
    error : Exception
        Why it failed.
    detected : bool
        Always false.
    """

    trigger_time: TimeLike | None
    error: Exception
    detected = False

    def __str__(self) -> str:
        return f"failed: {self.error}"


class Outcome(NamedTuple):
    """What became of one event."""

    result: Extraction | Failure
    path: Path | None = None
    done_earlier: bool = False


def extract_many(
    strain: StrainLike | Sequence[StrainLike],
    trigger_times: TriggersLike | None = None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    *,
    output_dir: PathLike | None = None,
    progress: bool = True,
    channel: str | Sequence[str] | None = None,
    fit: bool | str = False,
    **options: Unpack[AnalysisOptions],
) -> list[Extraction | Failure]:
    """Extract many events, in memory that does not grow with their number.

    Parameters
    ----------
    strain
        What `extract` takes, holding every event; or a list of series, one for each event.
    trigger_times
        GPS or UTC times, what `scan` returned, or a trigger file. A list of series needs none.
    psd, model, fit, options
        As for `extract`.
    output_dir
        A folder to write each result to as it is made. A result that is there already, whole and
        from the same data, settings and model, is not made again. Without a folder, the results'
        series are kept in a temporary file.
    progress
        Show a progress bar.
    channel
        As for `extract`; a list of series may have one for each.

    Returns
    -------
    list of Extraction or Failure
        One for each event, in order.

    Examples
    --------
    >>> results = extract_many("data.gwf", scan("data.gwf"), output_dir="events")
    """
    requests = plan(strain, trigger_times, psd, channel, **options)
    outcomes = run(requests, model, fit, output_dir, progress=progress)
    return [outcome.result for outcome in outcomes]


def read_triggers(
    triggers: TriggersLike, detector: str, family: Family, least_snr: float = 0.0
) -> Sequence[TimeLike]:
    """Return a scan's hints for one detector, or the times of any other triggers."""
    if isinstance(triggers, str | os.PathLike):
        if not Path(triggers).is_file() or kind_of(triggers) != trigger_file.KIND:
            return read_trigger_times(triggers, detector, least_snr)
        triggers = trigger_file.read_triggers(triggers, family)
    return triggers.hints(detector, least_snr) if isinstance(triggers, Triggers) else list(triggers)


def plan(
    strain: StrainLike | Sequence[StrainLike],
    trigger_times: TriggersLike | None,
    psd: PsdLike | None = None,
    channel: str | Sequence[str] | None = None,
    **options: Unpack[AnalysisOptions],
) -> list[Request | Failure]:
    """Return the extractions that the arguments of `extract_many` ask for."""
    if isinstance(strain, Mapping):
        raise InputError("extract_many takes one detector's strain; call it for each series")
    options = read_once(options)
    family = load_family(options["family"])
    settings_of = cache(partial(make_settings, psd=psd, **options))
    strains: Sequence[StrainLike]
    times: Sequence[TimeLike | None]
    if isinstance(strain, list | tuple) and not any(map(_is_path, strain)):
        strains = strain
        shared = None
    elif trigger_times is None:
        raise InputError("give trigger times, or a list of series with one event in each")
    elif channel is None or isinstance(channel, str):
        shared = as_source(strain, channel)
    else:
        raise InputError("give one channel, or a list of series and a channel for each")

    if trigger_times is None:
        times = [None] * len(strains)
    else:
        times = read_triggers(trigger_times, shared[0].detector if shared else "", family)
    channels = [channel] * len(times) if channel is None or isinstance(channel, str) else channel
    if not shared and len(strains) != len(times):
        raise InputError(f"there are {len(strains)} series and {len(times)} trigger times")
    if len(channels) != len(times):
        raise InputError("give one channel, or a list of series and a channel for each")

    requests: list[Request | Failure] = []
    for index, time in enumerate(times):
        try:
            source, style = shared or as_source(strains[index], channels[index])
            trigger = read_trigger(time)
        except InputError as error:
            logger.warning("event %d failed: %s", index, error)
            requests.append(Failure(time, error))
        else:
            requests.append(Request(source, trigger, settings_of(source.detector), style))
    return requests


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def run(
    requests: Sequence[Request | Failure],
    model: PathLike | Model,
    fit: bool | str,
    output_dir: PathLike | None,
    *,
    progress: bool,
) -> Iterator[Outcome]:
    """Yield each request's outcome, in order."""
    check_fit_option(fit)
    sound = {index: each for index, each in enumerate(requests) if isinstance(each, Request)}
    family = next((request.settings.family for request in sound.values()), None)
    extractor = _Extractor(load_model(model, family=family), fit)
    if output_dir is not None:
        Path(output_dir).mkdir(parents=True, exist_ok=True)
        sound = dict(zip(sound, assign_files(list(sound.values()), Path(output_dir)), strict=True))
    jobs = (
        (index, partial(extractor.attempt, sound.get(index, request)))
        for index, request in enumerate(requests)
    )
    done = {}
    turn = 0
    # Events run side by side, since most of their time is in transforms that release the GIL.
    with workers() as pool, tqdm(total=len(requests), unit="event", disable=not progress) as bar:
        for index, outcome in pool.run(jobs):
            done[index] = outcome
            bar.update()
            while turn in done:
                yield done.pop(turn)
                turn += 1


class _Extractor:
    """Makes and keeps the results of one batch, from any thread."""

    def __init__(self, model: Model, fit: bool | str) -> None:
        self._model = model
        self._fit = fit
        self._reading = threading.Lock()
        self._spool = Spool()

    def attempt(self, request: Request | Failure) -> Outcome:
        """Return a request's outcome, which is a failure if it raises."""
        if isinstance(request, Failure):
            return Outcome(request)
        try:
            return self._extract(self._with_one_reader(request))
        except OSError:
            raise  # A full disk would fail every event that is left.
        except Exception as error:  # noqa: BLE001 (one event must not lose the others)
            time = time_of(request.trigger)
            logger.warning("the event at GPS %s failed: %s", time, error)
            # The traceback would keep the event's arrays alive.
            return Outcome(Failure(time, error.with_traceback(None)), request.path)

    def _with_one_reader(self, request: Request) -> Request:
        """Let one thread at a time read the source: LAL and open files are not safe to share."""

        def fetch(first: int, stop: int) -> np.ndarray:
            with self._reading:
                return request.source.fetch(first, stop)

        return replace(request, source=replace(request.source, fetch=fetch))

    def _extract(self, request: Request) -> Outcome:
        earlier = find_earlier(request, self._model)
        keywords = vars(request.settings)
        result = earlier or extract(request.source, request.trigger, model=self._model, **keywords)
        result = result.with_fit(self._fit)
        if request.path is None:
            result = replace(result, series=SpooledSeries.keep(result, self._spool))
        else:
            if earlier is None or result.fitted is not earlier.fitted:
                result.write(request.path)
            result = open_result(request.path, result.family)
        return Outcome(replace(result, style=request.style), request.path, earlier is not None)
