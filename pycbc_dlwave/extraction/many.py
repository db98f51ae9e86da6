"""Many events in one process."""

import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.detect import detect
from pycbc_dlwave.detection.options import check_fit_option, make_settings
from pycbc_dlwave.extraction.reconstruction.denoise import reconstruct
from pycbc_dlwave.extraction.report import report
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.stores import Event, Failure, Folder, Memory
from pycbc_dlwave.finder.ranking import Guide
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.networks.model import Model, load_model
from pycbc_dlwave.search.file import Record, read_trigger_times

logger = logging.getLogger(__name__)


def extract_many(
    strain: Any,
    trigger_times: Any = None,
    psd: Any = None,
    model: PathLike = "aligned",
    *,
    output_dir: PathLike | None = None,
    progress: bool = True,
    channel: str | Sequence[str] | None = None,
    fit: bool | str = False,
    **options: Any,
) -> list[Extraction | Failure]:
    """Extract many events, in memory that does not grow with their number.

    Parameters
    ----------
    strain
        What `extract` takes, holding every event; or a list of series, one for each event.
    trigger_times
        GPS times, what `scan` returned, or a trigger file. A list of series needs none.
    output_dir
        A folder to write each result to as it is made. A result that is there already, from
        the same data, settings and model, is not made again.
    progress
        Show a progress bar.
    channel
        As for `extract`; a list of series may have one for each.
    psd, model, fit, options
        As for `extract`.

    Returns
    -------
    list
        An `Extraction` for each event, in order, or a `Failure` that holds its error.

    """
    one_each = isinstance(strain, list | tuple) and not any(
        isinstance(item, str | os.PathLike) for item in strain
    )
    if trigger_times is None and not one_each:
        raise InputError("give trigger times, or a list of series with one event in each")
    if isinstance(strain, Mapping):
        raise InputError("extract_many takes one detector's strain; call it for each series")
    several = isinstance(channel, list | tuple)
    if several and (not one_each or len(channel or ()) != len(strain)):
        raise InputError("give one channel, or a list of series and a channel for each")
    shared = None if one_each else as_source(strain, channel)  # type: ignore[arg-type]
    detector = shared[0].detector if shared else ""
    if isinstance(trigger_times, Record):
        trigger_times = trigger_times.guides(detector, 0, "the scan")
    elif isinstance(trigger_times, str | os.PathLike):
        trigger_times = read_trigger_times(trigger_times, detector)
    options["gates"] = list(options.get("gates", ()))
    times = [None] * len(strain) if trigger_times is None else list(trigger_times)
    if one_each and len(times) != len(strain):
        raise InputError(f"there are {len(strain)} series and {len(times)} trigger times")
    settings = lru_cache(partial(make_settings, psd=psd, **options))
    channels: Any = channel if several else [channel] * len(times)

    events: list[Event | Failure] = []
    for index, time in enumerate(times):
        try:
            source, style = shared or as_source(strain[index], channels[index])
            trigger = time if time is None or isinstance(time, Guide) else seconds_from(time)
        except InputError as error:
            logger.warning("event %d failed: %s", index, error)
            events.append(Failure(time, error))
        else:
            events.append(Event.at(source, trigger, settings(source.detector), style))
    check_fit_option(fit)
    outcomes = run_events(events, load_model(model), fit, output_dir, progress=progress)
    return [outcome for outcome, _ in outcomes]


def run_events(
    events: Sequence[Event | Failure],
    model: Model,
    fit: bool | str,
    output_dir: PathLike | None,
    *,
    progress: bool,
) -> Iterator[tuple[Extraction | Failure, bool]]:
    """Yield each event's outcome, and whether it was made now and not by an earlier run."""
    keeper = Memory() if output_dir is None else Folder(Path(output_dir), events)
    reading, job = threading.Lock(), partial(_attempt, keeper, model, fit)
    jobs = (
        (index, partial(job, _one_reader(event, reading))) for index, event in enumerate(events)
    )
    done, turn = {}, 0
    # Events run side by side, since most of their time is in transforms that release the GIL.
    with workers() as pool, tqdm(total=len(events), unit="event", disable=not progress) as bar:
        for index, outcome in pool.run(jobs):
            done[index] = outcome
            bar.update()
            while turn in done:
                yield done.pop(turn)
                turn += 1


def _one_reader(event: Event | Failure, lock: threading.Lock) -> Event | Failure:
    """Let one thread at a time read the source: LAL and open files are not safe to share."""
    if isinstance(event, Failure):
        return event

    def fetch(first: int, stop: int) -> np.ndarray:
        with lock:
            return event.source.fetch(first, stop)

    return replace(event, source=replace(event.source, fetch=fetch))


def _attempt(
    keeper: Memory | Folder, model: Model, fit: bool | str, event: Event | Failure
) -> tuple[Extraction | Failure, bool]:
    if isinstance(event, Failure):
        return event, True
    try:
        return _outcome(keeper, model, fit, event)
    except OSError:
        raise  # A full disk would fail every event that is left.
    except Exception as error:  # noqa: BLE001 (one event must not lose the others)
        logger.warning("the event at GPS %s failed: %s", event.trigger_time, error)
        # The traceback would keep the event's arrays alive.
        return Failure(event.trigger_time, error.with_traceback(None)), True


def _outcome(
    keeper: Memory | Folder, model: Model, fit: bool | str, event: Event
) -> tuple[Extraction, bool]:
    if earlier := keeper.earlier(event, model):
        fitted = earlier.with_fit(fit)
        return earlier if fitted.fitted == earlier.fitted else keeper.keep(
            event, fitted, None
        ), False
    made = reconstruct(detect(event.source, event.trigger_time, event.settings), model)
    result = report(made, event.source, event.settings).with_fit(fit)
    return keeper.keep(event, replace(result, style=event.style), made), True
