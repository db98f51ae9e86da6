"""Many events in one process."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.event import time_of
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.options import (
    AnalysisOptions,
    PsdLike,
    StrainLike,
    TimeLike,
    check_fit_option,
    make_settings,
    read_once,
)
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.extraction.api import extract, read_trigger
from pycbc_dlwave.extraction.file import open_results
from pycbc_dlwave.extraction.network_result import Extractions, map_members, members_of
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.stores import Request, SpooledSeries, assign_files, find_earlier
from pycbc_dlwave.family.file import FamilyLike, family_of
from pycbc_dlwave.io.detectors import Channels, OpenedStrain, is_network, open_network
from pycbc_dlwave.io.trigger_times import read_trigger_times
from pycbc_dlwave.networks.model import Model, load_model, load_with_family
from pycbc_dlwave.search import file as trigger_file
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.types.strain import StrainSource

logger = logging.getLogger(__name__)

TriggersLike = Iterable[TimeLike] | Triggers | PathLike
"""Merger times, what `scan` returned, or a trigger file."""
NetworkLike = StrainLike | Mapping[str, StrainLike]
"""The strain of one detector, or of several."""


@dataclass(frozen=True)
class Failure:
    """An event that gave no result.

    Attributes
    ----------
    trigger_time : float or None
        The GPS time, as it was given.
    error : Exception
        Why it failed.
    detected : bool
        Always false.

    Examples
    --------
    >>> (outcome,) = pycbc_dlwave.extract_many("data.gwf", [1300000000])
    >>> isinstance(outcome, pycbc_dlwave.Failure)
    True
    """

    trigger_time: TimeLike | None
    error: Exception
    detected = False

    def __str__(self) -> str:
        return f"failed: {self.error}"


class Outcome(NamedTuple):
    """What became of one event."""

    result: Extraction | Extractions | Failure
    path: Path | None = None
    done_earlier: bool = False


def extract_many(
    strain: NetworkLike | Sequence[NetworkLike],
    trigger_times: TriggersLike | None = None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    *,
    output_dir: PathLike | None = None,
    progress: bool = True,
    channel: Channels = None,
    fit: bool | str = False,
    **options: Unpack[AnalysisOptions],
) -> list[Extraction | Extractions | Failure]:
    """Extract many events, in memory that does not grow with their number.

    Parameters
    ----------
    strain : TimeSeries, str, Path, list or dict
        What `extract` takes, of one detector or of several, holding every event. Or a list with
        a series, or a dictionary of series, for each event.
    trigger_times : list, Triggers, str or Path
        GPS or UTC times, what `scan` returned, or a trigger file. A list of series needs none. A
        network takes each event's trigger from its loudest detector.
    psd, model, fit, options
        As for `extract`.
    output_dir : str or Path, optional
        A folder to write each result to as it is made. A result that is there already, whole and
        from the same data, settings and model, is not made again. Without a folder, the results'
        series are kept in a temporary file.
    progress : bool, optional
        Show a progress bar, if the error output is a terminal.
    channel : str or list of str, optional
        As for `extract`; a list of series may have one for each.

    Returns
    -------
    list of Extraction, Extractions or Failure
        One for each event, in order. Several detectors give `Extractions`.

    Examples
    --------
    >>> times = [1400000116, 1400000090]
    >>> results = pycbc_dlwave.extract_many("data.gwf", times, output_dir="events")
    >>> [result.detected for result in results]
    [True, False]
    """
    requests = plan(strain, trigger_times, psd, model, channel, **options)
    outcomes = run(requests, model, fit, output_dir, progress=progress)
    return [outcome.result for outcome in outcomes]


def read_triggers(
    triggers: TriggersLike,
    detectors: Sequence[str],
    family: FamilyLike | None = None,
    least_snr: float = 0.0,
) -> Sequence[TimeLike]:
    """Return a scan's hints for some detectors, or the times of any other triggers."""
    if isinstance(triggers, str | os.PathLike):
        if not Path(triggers).is_file() or kind_of(triggers) != trigger_file.KIND:
            return read_trigger_times(triggers, detectors, least_snr)
        triggers = trigger_file.read_triggers(triggers, family_of(triggers, family))
    if not isinstance(triggers, Triggers):
        return list(triggers)
    scanned = [detector for detector in detectors if detector in triggers.detectors]
    if len(scanned) > 1:
        return _loudest_hints(triggers, scanned, least_snr)
    return triggers.hints((scanned or detectors)[0], least_snr)


def _loudest_hints(triggers: Triggers, detectors: Sequence[str], least_snr: float) -> list[Hint]:
    """Return each event's hint from the loudest of those detectors."""
    hints: dict[int, list[Hint]] = {}
    for detector in detectors:
        events = triggers.detectors[detector]["event"].tolist()
        for event, hint in zip(events, triggers.hints(detector), strict=True):
            hints.setdefault(event, []).append(hint)
    return [
        max(hints[event], key=lambda hint: hint.candidate["snr"].item())
        for event in sorted(hints)
        if triggers.events["snr"][event] >= least_snr
    ]


def plan(
    strain: NetworkLike | Sequence[NetworkLike],
    trigger_times: TriggersLike | None,
    psd: PsdLike | None = None,
    model: PathLike | Model = "aligned",
    channel: Channels = None,
    **options: Unpack[AnalysisOptions],
) -> list[Request | Failure]:
    """Return the extractions that the arguments of `extract_many` ask for."""
    given_family = options.get("family")
    _, options["family"] = load_with_family(model, given_family)
    options = read_once(options)
    settings_of = cache(partial(make_settings, psd=psd, **options))

    def request(given: object, channel: Channels, opened: OpenedStrain) -> Request:
        """Return the request of some strain, which still lacks its trigger."""
        several = is_network(given, channel, opened)
        if not several:  # As `extract` will key it.
            opened = {source.detector: (source, style) for source, style in opened.values()}
        settings = {key: settings_of(source.detector) for key, (source, _) in opened.items()}
        return Request(opened, several, None, settings, _keywords(opened, settings, psd, options))

    strains: Sequence[NetworkLike] = ()
    shared = None
    if isinstance(strain, list | tuple) and not any(map(_is_path, strain)):
        strains = strain
    elif trigger_times is None:
        raise InputError("give trigger times, or a list of series with one event in each")
    else:
        shared = request(strain, channel, open_network(strain, channel))

    times: Sequence[TimeLike | None] = [None] * len(strains)
    if trigger_times is not None:
        detectors = [each.detector for each in shared.sources.values()] if shared else [""]
        times = read_triggers(trigger_times, detectors, given_family)
    channels = [] if shared else _channel_of_each(strains, channel, len(times))

    requests: list[Request | Failure] = []
    for index, time in enumerate(times):
        try:
            opened = {} if shared else open_network(strains[index], channels[index])
            trigger = read_trigger(time)
        except InputError as error:
            logger.warning("event %d failed: %s", index, error)
            requests.append(Failure(time, error))
        else:
            own = shared or request(strains[index], channels[index], opened)
            requests.append(replace(own, trigger=trigger))
    return requests


def _channel_of_each(
    strains: Sequence[NetworkLike], channel: Channels, count: int
) -> Sequence[Channels]:
    """Return the channels of each of a list of strains, which must be one for each trigger."""
    if len(strains) != count:
        raise InputError(f"there are {len(strains)} series and {count} trigger times")
    are_networks = any(isinstance(strain, Mapping) for strain in strains)
    if channel is None or isinstance(channel, str) or are_networks:
        return [channel] * count
    if len(channel) != count:
        raise InputError("give one channel, or a list of series and a channel for each")
    return channel


def _keywords(
    opened: OpenedStrain,
    settings: Mapping[str, Settings],
    psd: PsdLike | None,
    options: AnalysisOptions,
) -> dict[str, Any]:
    """Return the keywords of `extract`, with any noise curves read once for all the events."""
    curves = {source.detector: settings[key].psd for key, (source, _) in opened.items()}
    if not all(curves.values()) or ("" in curves and len(curves) > 1):
        return {**options, "psd": psd}
    return {**options, "psd": curves, "asd": None, "psd_column": None, "psd_detector": None}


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
    family = next((request.keywords["family"] for request in sound.values()), None)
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
    bar = tqdm(total=len(requests), unit="event", disable=None if progress else True)
    # Events run side by side, since most of their time is in transforms that release the GIL.
    with workers() as pool, bar:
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
        """Let one thread at a time read the sources: LAL and open files are not safe to share."""

        def fetch(source: StrainSource, first: int, stop: int) -> np.ndarray:
            with self._reading:
                return source.fetch(first, stop)

        opened = {
            key: (replace(source, fetch=partial(fetch, source)), style)
            for key, (source, style) in request.opened.items()
        }
        return replace(request, opened=opened)

    def _extract(self, request: Request) -> Outcome:
        earlier = find_earlier(request, self._model)
        sources = request.sources
        strain = sources if request.is_network else next(iter(sources.values()))
        found = earlier or extract(strain, request.trigger, model=self._model, **request.keywords)
        result = found.with_fit(self._fit)
        if request.path is None:
            result = map_members(result, self._spooled)
        else:
            pairs = zip(members_of(result), members_of(found), strict=True)
            if earlier is None or any(new.fitted is not old.fitted for new, old in pairs):
                result.write(request.path)
            result = open_results(request.path, request.keywords["family"])
        return Outcome(_as_given(result, request.opened), request.path, earlier is not None)

    def _spooled(self, result: Extraction) -> Extraction:
        return replace(result, series=SpooledSeries.keep(result, self._spool))


def _as_given(result: Extraction | Extractions, opened: OpenedStrain) -> Extraction | Extractions:
    """Restore the caller's keys, which a file holds as text, and the caller's types of series."""
    if isinstance(result, Extraction):
        ((_, style),) = opened.values()
        return replace(result, style=style)
    by_text = {str(key): member for key, member in result.items()}
    return Extractions(
        {
            key: replace(by_text[str(key)], style=style)
            for key, (_, style) in opened.items()
            if str(key) in by_text
        }
    )
