"""Find the signals in any length of strain, in one detector or several."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import command_line, versions
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.options import (
    DEFAULT_SCAN_RATE,
    check_rate,
    for_detector,
    make_settings,
)
from pycbc_dlwave.detection.segments import check_source
from pycbc_dlwave.io.detectors import as_network
from pycbc_dlwave.io.segments import read_segments
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.search.chunks import Checkpoint
from pycbc_dlwave.search.events import event_table, rare_events, trigger_table
from pycbc_dlwave.search.jobs import Detector, follow_ups, merged, search_chunks
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.types.span import Span, merge_spans

MAX_PROCESSES = 256


def scan(
    strain: Any,
    psd: Any = None,
    *,
    channel: str | Sequence[str] | None = None,
    segments: Any = None,
    false_alarm_rate: float = DEFAULT_SCAN_RATE,
    output: PathLike | None = None,
    classifier: PathLike = "classifier",
    processes: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Triggers:
    """Find the binary neutron stars in strain of any length.

    Parameters
    ----------
    strain
        What `extract` takes. For several detectors, a dictionary of them by detector or channel,
        such as a ``TimeSeriesDict``; or files, which are sorted by the detector that they hold.
    psd, options
        As for `extract`. By default the noise curve is estimated afresh every few minutes.
    channel
        The channel to take from files of several, or one for each detector.
    segments
        The GPS times that are fit to use: a file, a ``DataQualityFlag``, pairs of start and end,
        or a dictionary of these by detector.
    false_alarm_rate
        Keep the triggers that noise would give less often than this, per day.
    output
        A trigger file to write. A stopped run then resumes from the folder ``<output>.checkpoint``.
    classifier
        A model file from ``pycbc_dlwave_train --preset classifier``.
    processes, scheduler
        Run on that many new processes, or on the cluster of the Dask scheduler at that address.
        By default the scan runs on threads of this process. The triggers are the same.
    progress
        Show a progress bar.

    """
    if "false_alarm_probability" in options:
        raise InputError("a scan's threshold is false_alarm_rate, in false alarms a day")
    options["gates"] = list(options.get("gates", ()))
    sources, detectors = as_network(strain, channel), {}
    for name, source in sources.items():
        curves = {"psd": _own(psd, name, sources), "asd": _own(options.get("asd"), name, sources)}
        times = for_detector(_own(segments, name, sources), name, "segments")
        settings = make_settings(source.detector, **options | curves)
        detectors[name] = Detector(
            source, settings, times if times is None else read_segments(times)
        )
    return scan_detectors(
        detectors, false_alarm_rate, output, classifier, processes, scheduler, progress=progress
    )


def _own(values: Any, name: str, names: Collection[str]) -> Any:
    """Return None for a detector that a dictionary by the scan's detectors leaves out."""
    keys = {str(key).partition(":")[0] for key in values} if isinstance(values, Mapping) else {name}
    return None if name not in keys and keys <= set(names) else values


def scan_detectors(
    detectors: Mapping[str, Detector],
    false_alarm_rate: float,
    output: PathLike | None,
    classifier: PathLike,
    processes: int,
    scheduler: str | None,
    *,
    progress: bool,
) -> Triggers:
    """Do `scan`'s work on input that has been opened."""
    _check(detectors, false_alarm_rate, processes, scheduler)
    detectors = {name: detector.thinned() for name, detector in detectors.items()}
    weights = model_path(classifier, ["classifier"])
    names = [
        str(weights),
        *(name for d in detectors.values() for name in d.settings.input_files(d.source)),
    ]
    if output is not None:
        check_hdf_name(output)
        check_output(output, names)
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()
    checkpoint = Checkpoint(None if output is None else Path(f"{output}.checkpoint"), digest)
    # A worker has its own copy of the shipped weights, and its own working folder.
    classifier = classifier if classifier == "classifier" else weights.absolute()

    with workers(processes, scheduler) as pool:
        outcomes = search_chunks(detectors, classifier, checkpoint, pool, progress=progress)
        searched = {
            name: merge_spans((s for o in found for s in o.searched), 1e-3)
            for name, found in outcomes.items()
        }
        tables = {name: merged(found) for name, found in outcomes.items()}
        events, background, seconds = rare_events(tables, list(searched.values()), false_alarm_rate)
        followed = dict(pool.run(follow_ups(detectors, events))) if len(detectors) > 1 else {}
    followed = {key: followed[key] for key in sorted(followed) if followed[key]}
    for (index, name), found in followed.items():
        events[index].followed[name] = found.table

    triggers = Triggers(
        events=event_table(events),
        detectors={name: trigger_table(events, name) for name in detectors},
        searched=searched,
        series={key: found.series for key, found in followed.items()},
        psds={key: found.psd for key, found in followed.items()},
        background=background,
        background_seconds=seconds,
        provenance={
            "versions": versions(),
            "command": command_line(),
            "input_files": [str(Path(name).absolute()) for name in dict.fromkeys(names)],
            "channels": {name: detector.source.channel for name, detector in detectors.items()},
            "false_alarm_rate": false_alarm_rate,
            "classifier_sha256": digest,
        },
    )
    if output is not None:
        triggers.write(output)
        checkpoint.clear()
    return triggers


def _check(
    detectors: Mapping[str, Detector], rate: float, processes: int, scheduler: str | None
) -> None:
    check_rate(rate)
    if not isinstance(processes, Integral) or not 1 <= processes <= MAX_PROCESSES:
        raise InputError(
            f"processes is {processes!r}; give a whole number from 1 to {MAX_PROCESSES}"
        )
    if scheduler and processes > 1:
        raise InputError("give either a number of processes or a scheduler")
    for detector in detectors.values():
        check_source(detector.source)
        detector.settings.psd_and_band(detector.source.sample_rate)
    for (a, first), (b, second) in combinations(detectors.items(), 2):
        middle = Span(0, 1).shifted(sum(first.source.span) / 2)
        if first.source.span == second.source.span and not first.settings.noise_free:
            ours, theirs = (d.source.read(middle).samples for d in (first, second))
            if ours.any() and np.array_equal(ours, theirs):
                raise InputError(f"{a} and {b} were given the same strain; give each its own")
