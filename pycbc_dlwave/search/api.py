"""Find the signals in any length of strain, in one detector or several."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike
from pycbc_dlwave.detection.selection import SAMPLE_RATES, Chunk
from pycbc_dlwave.detection.settings import SURVEY_HIGH_HZ
from pycbc_dlwave.family.file import family_of
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.search.checkpoint import Checkpoint
from pycbc_dlwave.search.chunks import ChunkReader, Recording
from pycbc_dlwave.search.detectors import Detector, SegmentsLike, input_files, open_detectors
from pycbc_dlwave.search.events import join_chunks, keep_rare
from pycbc_dlwave.search.file import read_triggers, write_triggers
from pycbc_dlwave.search.jobs import Job, run_jobs
from pycbc_dlwave.search.options import (
    DEFAULT_SCAN_RATE,
    SHIPPED_CLASSIFIER,
    check_rate,
    check_workers,
)
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.types.span import Span

logger = logging.getLogger(__name__)


def scan(
    strain: StrainLike | Mapping[str, StrainLike],
    psd: PsdLike | None = None,
    *,
    channel: str | Sequence[str] | None = None,
    segments: SegmentsLike | None = None,
    false_alarm_rate: float = DEFAULT_SCAN_RATE,
    output: PathLike | None = None,
    classifier: PathLike | None = None,
    processes: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Unpack[AnalysisOptions],
) -> Triggers:
    """Find the binary neutron stars in strain of any length, in all its detectors together.

    Parameters
    ----------
    strain : TimeSeries, str, Path, list or dict
        A PyCBC or gwpy ``TimeSeries``, files, or the name of an event in the open data, such as
        ``"GW170817"``. For several detectors, give a dictionary of series or files by detector or
        channel, such as a ``TimeSeriesDict``; or files, which are sorted by their detector.
    psd : str, Path, FrequencySeries or dict, optional
        A PyCBC model's name, a file or a ``FrequencySeries``, or a dictionary of them by detector.
        By default the PSD is estimated afresh every quarter of an hour.
    channel : str or list of str, optional
        The channel to take from files of several, or one for each detector.
    segments : list, str, Path, DataQualityFlag or dict, optional
        The GPS times that are fit to use: files, a ``DataQualityFlag``, pairs of start and end,
        or a dictionary of these by detector. An empty list turns a detector off.
    false_alarm_rate : float, optional
        Keep the triggers that noise would give less often than this, per day.
    output : str or Path, optional
        A trigger file to write. A stopped run then resumes from the folder ``<output>.checkpoint``.
    classifier : str or Path, optional
        A network whose doubt lowers each ranking: ``"classifier"``, or a model file from
        ``pycbc_dlwave_train --preset classifier``. The scan then uses that model's family.
    processes, scheduler : int, str, optional
        Run on up to that many new processes, or on the cluster of the Dask scheduler at that
        address. By default the scan runs on threads of this process. The triggers are the same.
    progress : bool, optional
        Show a progress bar, if the output is a terminal.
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
    >>> triggers = pycbc_dlwave.scan({"H1": hanford, "L1": livingston})
    >>> print(triggers.events["time"], triggers.events["chirp_mass"])
    """
    check_rate(false_alarm_rate)
    check_workers(processes, scheduler)
    weights = [model_path(classifier, [SHIPPED_CLASSIFIER]).absolute()] if classifier else []
    digest = "".join(hashlib.sha256(path.read_bytes()).hexdigest() for path in weights)
    if weights:
        options["family"] = family_of(weights[0], options.get("family"))
        # A worker has its own copy of the shipped weights, and its own working folder.
        classifier = classifier if classifier == SHIPPED_CLASSIFIER else weights[0]
    opened = open_detectors(strain, psd, channel=channel, segments=segments, **options)
    detectors = {name: x.thinned(SAMPLE_RATES[0], SURVEY_HIGH_HZ) for name, x in opened.items()}
    reader = ChunkReader(detectors)
    files = [*map(str, weights), *input_files(detectors.values())]
    checkpoint = None
    if output is not None:
        check_hdf_name(output)
        check_output(output, files)
        read = partial(read_triggers, family=reader.family)
        checkpoint = Checkpoint(Path(f"{output}.checkpoint"), read, write_triggers)

    jobs = [
        Job(
            chunk,
            partial(_search, chunk.mergers, false_alarm_rate, classifier),
            (digest, false_alarm_rate),
        )
        for chunk in reader.chunks()
    ]
    with workers(min(processes, len(jobs)), scheduler, read_ahead=True) as pool:
        outcomes = run_jobs(reader, jobs, checkpoint, pool, progress=progress)
    _report_skipped(detectors, outcomes)

    sources = {name: detector.source for name, detector in detectors.items()}
    triggers = keep_rare(join_chunks(list(outcomes.values()), sources), sources, false_alarm_rate)
    made_by = provenance(
        input_files=files,
        channels={name: source.channel for name, source in sources.items()},
        false_alarm_rate=float(false_alarm_rate),
        classifier_sha256=digest,
    )
    triggers = replace(triggers, provenance=made_by)
    _note_unknown_scale(triggers)
    if output is not None and checkpoint:
        triggers.write(output)
        checkpoint.clear()
    return triggers


def _search(
    mergers: Span,
    most_per_day: float,
    classifier: PathLike | None,
    recordings: Mapping[str, Recording],
) -> Triggers:
    # Imported here, so that a scan on other processes loads no Keras in this one.
    from pycbc_dlwave.search.one_chunk import search_chunk

    return search_chunk(recordings, mergers, most_per_day, classifier)


def _report_skipped(detectors: Mapping[str, Detector], outcomes: Mapping[Chunk, Triggers]) -> None:
    for chunk, outcome in outcomes.items():
        for name, problem in outcome.provenance["problems"].items():
            logger.warning("skipped %s at GPS %s: %s", name, chunk.mergers, problem)
    if not any(spans for outcome in outcomes.values() for spans in outcome.searched.values()):
        spans = ", ".join(
            f"{name} at GPS {detector.source.core or detector.source.span}"
            for name, detector in detectors.items()
        )
        raise InputError(f"nothing could be searched: too little strain is usable in {spans}")


def _note_unknown_scale(triggers: Triggers) -> None:
    for name, table in triggers.detectors.items():
        if np.isnan(table["sigmasq"]).any():
            logger.warning(
                "%s is not in units of strain, so its triggers have no sigmasq or distance; state "
                "what it was multiplied by with --strain-scale (strain_scale in Python)",
                name,
            )
