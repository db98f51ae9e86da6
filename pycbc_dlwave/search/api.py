"""Find the signals in any length of strain, in one detector or several."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.search.checkpoint import Checkpoint
from pycbc_dlwave.search.chunks import Outcome, merges_in
from pycbc_dlwave.search.detectors import Detector, SegmentsLike, input_files, open_detectors
from pycbc_dlwave.search.events import (
    Background,
    Event,
    event_table,
    find_rare_events,
    trigger_table,
)
from pycbc_dlwave.search.jobs import follow_events, plan_chunks, search_chunks
from pycbc_dlwave.search.options import (
    DEFAULT_SCAN_RATE,
    SHIPPED_CLASSIFIER,
    check_rate,
    check_workers,
)
from pycbc_dlwave.search.result import Triggers

logger = logging.getLogger(__name__)


def scan(
    strain: StrainLike | Mapping[str, StrainLike],
    psd: PsdLike | None = None,
    *,
    channel: str | Sequence[str] | None = None,
    segments: SegmentsLike | None = None,
    false_alarm_rate: float = DEFAULT_SCAN_RATE,
    output: PathLike | None = None,
    classifier: PathLike = SHIPPED_CLASSIFIER,
    processes: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Unpack[AnalysisOptions],
) -> Triggers:
    """Find the binary neutron stars in strain of any length.

    Parameters
    ----------
    strain
        A PyCBC or gwpy ``TimeSeries``, files, or the name of an event in the open data, such as
        ``"GW170817"``. For several detectors, give a dictionary of series or files by detector or
        channel, such as a ``TimeSeriesDict``; or files, which are sorted by their detector.
    psd
        A PyCBC model's name, a file or a ``FrequencySeries``, or a dictionary of them by detector.
        By default the PSD is estimated afresh every few minutes.
    channel
        The channel to take from files of several, or one for each detector.
    segments
        The GPS times that are fit to use: files, a ``DataQualityFlag``, pairs of start and end,
        or a dictionary of these by detector. An empty list turns a detector off.
    false_alarm_rate
        Keep the triggers that noise would give less often than this, per day.
    output
        A trigger file to write. A stopped run then resumes from the folder ``<output>.checkpoint``.
    classifier
        A model file from ``pycbc_dlwave_train --preset classifier``.
    processes, scheduler
        Run on up to that many new processes, or on the cluster of the Dask scheduler at that
        address. By default the scan runs on threads of this process. The triggers are the same.
    progress
        Show a progress bar.
    **options
        ``asd``, ``psd_column``, ``psd_detector``, ``low_frequency_cutoff``,
        ``high_frequency_cutoff``, ``gates``, ``noise_free``, ``strain_scale`` and ``family``, as
        `pycbc_dlwave.extract` describes them. A scan's band ends at 800 Hz at most.

    Returns
    -------
    Triggers
        The events and each detector's triggers, which `pycbc_dlwave.extract_many` takes.

    Raises
    ------
    InputError
        If the input cannot give trustworthy triggers, or none of it can be searched.
    RunError
        If the workers keep dying. With ``output``, another try resumes the work.
    TypeError
        If a keyword is unknown.

    Examples
    --------
    >>> triggers = pycbc_dlwave.scan({"H1": hanford, "L1": livingston})  # doctest: +SKIP
    >>> triggers.events["time"], triggers.events["chirp_mass"]  # doctest: +SKIP
    >>> results = pycbc_dlwave.extract_many(hanford, triggers, channel="H1")  # doctest: +SKIP
    """
    check_rate(false_alarm_rate)
    check_workers(processes, scheduler)
    opened = open_detectors(strain, psd, channel=channel, segments=segments, **options)
    detectors = {name: detector.thinned() for name, detector in opened.items()}
    family = next(iter(detectors.values())).settings.family
    weights = model_path(classifier, [SHIPPED_CLASSIFIER]).absolute()
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()
    files = [str(weights), *input_files(detectors.values())]
    checkpoint = None
    if output is not None:
        check_hdf_name(output)
        check_output(output, files)
        checkpoint = Checkpoint(Path(f"{output}.checkpoint"), family, digest)
    # A worker has its own copy of the shipped weights, and its own working folder.
    if classifier != SHIPPED_CLASSIFIER:
        classifier = weights

    plan = plan_chunks(detectors)
    with workers(min(processes, len(plan)), scheduler) as pool:
        outcomes = search_chunks(detectors, plan, classifier, checkpoint, pool, progress=progress)
        events, background = find_rare_events(family, outcomes, false_alarm_rate)
        events = [event for event in events if _was_asked_for(event, detectors)]
        if len(detectors) > 1:
            events = follow_events(detectors, events, pool)

    made_by = provenance(
        input_files=files,
        channels={name: detector.source.channel for name, detector in detectors.items()},
        false_alarm_rate=float(false_alarm_rate),
        classifier_sha256=digest,
    )
    triggers = _collect(family, detectors, outcomes, events, background, made_by)
    _note_unknown_scale(triggers)
    if output is not None and checkpoint:
        triggers.write(output)
        checkpoint.clear()
    return triggers


def _was_asked_for(event: Event, detectors: Mapping[str, Detector]) -> bool:
    core = detectors[event.loudest].source.core
    return core is None or bool(merges_in(event.best, core).item())


def _collect(
    family: Family,
    detectors: Mapping[str, Detector],
    outcomes: Mapping[str, Outcome],
    events: Sequence[Event],
    background: Background,
    made_by: dict[str, Any],
) -> Triggers:
    sources = {name: detector.source for name, detector in detectors.items()}
    follow_ups = {
        (index, name): follow_up
        for index, event in enumerate(events)
        for name, follow_up in event.follow_ups.items()
    }
    flagged = {
        name: tuple(sorted({each for event in events for each in event.injections_in(source)}))
        for name, source in sources.items()
    }
    return Triggers(
        events=event_table(events, sources),
        detectors={name: trigger_table(family, events, name, sources[name]) for name in sources},
        searched={name: outcome.searched for name, outcome in outcomes.items()},
        series={key: follow_up.series for key, follow_up in follow_ups.items()},
        psds={key: follow_up.psd for key, follow_up in follow_ups.items()},
        background=background.ranking,
        background_seconds=background.seconds,
        hardware_injections=flagged,
        provenance=made_by,
        family=family,
    )


def _note_unknown_scale(triggers: Triggers) -> None:
    for name, table in triggers.detectors.items():
        if np.isnan(table["sigmasq"]).any():
            logger.warning(
                "%s is not in units of strain, so its triggers have no sigmasq or distance; state "
                "what it was multiplied by with --strain-scale (strain_scale in Python)",
                name,
            )
