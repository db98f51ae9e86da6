"""Take a scan's signals out of the strain."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.workers import workers
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike
from pycbc_dlwave.family.file import FamilyLike, family_of
from pycbc_dlwave.io.detectors import is_network, open_network
from pycbc_dlwave.io.series import Series, is_instance
from pycbc_dlwave.search.checkpoint import Checkpoint
from pycbc_dlwave.search.chunks import SLOW_SECONDS, ChunkReader
from pycbc_dlwave.search.detectors import Detector, SegmentsLike, input_files, open_detectors
from pycbc_dlwave.search.file import read_triggers
from pycbc_dlwave.search.jobs import run_jobs
from pycbc_dlwave.search.options import check_workers
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.subtraction.file import read_catalogue, write_catalogue
from pycbc_dlwave.subtraction.plan import join_fits, plan_fits
from pycbc_dlwave.subtraction.result import MAX_SAMPLES, Catalogue
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR

FITTED_RATE = 4096
"""Faster strain is resampled to this for the fit, and is cleaned at its own rate."""
CATALOGUE_FILE = "catalogue.hdf"


def subtract(
    strain: StrainLike | Mapping[str, StrainLike],
    triggers: Triggers | PathLike,
    psd: PsdLike | None = None,
    *,
    channel: str | Sequence[str] | None = None,
    segments: SegmentsLike | None = None,
    output_dir: PathLike | None = None,
    catalogue_file: PathLike | None = None,
    processes: int = 1,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Unpack[AnalysisOptions],
) -> Series | dict[str, Series] | Catalogue:
    """Fit all of a scan's signals together, and subtract them from the strain.

    Parameters
    ----------
    strain : TimeSeries, str, Path, list or dict
        What was scanned: a PyCBC or gwpy ``TimeSeries``, files, or a dictionary of either by
        detector. It is never changed.
    triggers : Triggers, str or Path
        What `pycbc_dlwave.scan` returned, or its file. `Triggers.select` picks some of them.
    psd, channel, segments
        As for `pycbc_dlwave.scan`. Only the strain in the segments is fitted, and the signals are
        subtracted from all of it.
    output_dir : str or Path, optional
        A folder for the cleaned frames and the catalogue. Strain of any length then streams through
        in the same memory, and a stopped run resumes.
    catalogue_file : str or Path, optional
        Where to write the catalogue. The default is ``catalogue.hdf`` in any ``output_dir``.
    processes, scheduler, progress
        As for `pycbc_dlwave.scan`.
    **options
        ``asd``, ``psd_column``, ``psd_detector``, ``low_frequency_cutoff``,
        ``high_frequency_cutoff``, ``gates``, ``noise_free``, ``strain_scale`` and ``family``, as
        `pycbc_dlwave.extract` describes them. The family is that of the triggers.

    Returns
    -------
    TimeSeries, dict or Catalogue
        The strain less every signal, with the type, keys, times and rate that came in. With an
        ``output_dir``, it is the `Catalogue` instead.

    Raises
    ------
    InputError
        If the strain does not hold the triggers' signals, or an output would replace an input.
    RunError
        If the workers keep dying. With an ``output_dir``, another try resumes the work.
    TypeError
        If a keyword is unknown.

    Examples
    --------
    >>> cleaned = pycbc_dlwave.subtract(strain, triggers)
    >>> catalogue = pycbc_dlwave.subtract("data.gwf", "triggers.hdf", output_dir="cleaned")
    """
    check_workers(processes, scheduler)
    trigger_files = (
        [str(Path(triggers).absolute())] if isinstance(triggers, str | os.PathLike) else []
    )
    triggers = _open_triggers(triggers, options.get("family"))
    options["family"] = triggers.family
    detectors = open_detectors(strain, psd, channel=channel, segments=segments, **options)
    triggers = _under_names(triggers, list(detectors))
    files = [*trigger_files, *input_files(detectors.values())]
    fit = partial(_fit_all, detectors, triggers, files, processes, scheduler, progress=progress)
    if output_dir is not None:
        return _to_frames(
            detectors, triggers, fit, files, Path(output_dir), catalogue_file, progress=progress
        )

    _check_fits_in_memory(detectors)
    if catalogue_file:
        check_hdf_name(catalogue_file)
        check_output(catalogue_file, files)
    catalogue = fit(None)
    if catalogue_file:
        catalogue.write(catalogue_file)
    return _cleaned(strain, channel, detectors, catalogue)


def _open_triggers(triggers: object, family: FamilyLike | None) -> Triggers:
    if isinstance(triggers, str | os.PathLike):
        return read_triggers(triggers, family_of(triggers, family))
    if not isinstance(triggers, Triggers):
        raise InputError(
            f"the triggers are a {type(triggers).__name__}; give what scan returned, or its file"
        )
    return triggers


def _fit_all(
    detectors: Mapping[str, Detector],
    triggers: Triggers,
    files: list[str],
    processes: int,
    scheduler: str | None,
    checkpoint: Checkpoint[Catalogue] | None,
    *,
    progress: bool,
) -> Catalogue:
    reader = ChunkReader({name: each.thinned(FITTED_RATE) for name, each in detectors.items()})
    jobs, expected = plan_fits(triggers, reader)
    _check_times(triggers, reader, expected)
    longest = max((job.slow_seconds or 0 for job in jobs), default=SLOW_SECONDS)
    reader = replace(reader, slow_seconds=longest)
    with workers(min(processes, len(jobs)), scheduler, read_ahead=True) as pool:
        parts = run_jobs(reader, jobs, checkpoint, pool, progress=progress)
    made_by = provenance(input_files=files)
    empty = Catalogue(triggers.events[:0], tuple(detectors), [], made_by, triggers.family)
    return join_fits(empty, parts.values(), expected)


def _to_frames(
    detectors: Mapping[str, Detector],
    triggers: Triggers,
    fit: Callable[[Checkpoint[Catalogue]], Catalogue],
    files: list[str],
    folder: Path,
    catalogue_file: PathLike | None,
    *,
    progress: bool,
) -> Catalogue:
    """Check the outputs, fit the signals, and write the frames and then the catalogue."""
    from pycbc_dlwave.subtraction.frames import plan_outputs, write_outputs

    outputs = plan_outputs(detectors, folder, files)
    catalogue_file = catalogue_file or folder / CATALOGUE_FILE
    if folder.is_file() or Path(catalogue_file).exists():
        taken = f"{folder} is a file" if folder.is_file() else f"{catalogue_file} exists already"
        raise InputError(f"{taken}; name another folder for the cleaned frames")
    folder.mkdir(parents=True, exist_ok=True)
    check_hdf_name(catalogue_file)
    check_output(catalogue_file, files)
    read = partial(read_catalogue, family=triggers.family)
    checkpoint = Checkpoint(folder / f"{CATALOGUE_FILE}.checkpoint", read, write_catalogue)
    catalogue = fit(checkpoint)
    write_outputs(outputs, detectors, catalogue, checkpoint.folder, progress=progress)
    catalogue.write(catalogue_file)
    checkpoint.clear()
    return catalogue


def _under_names(triggers: Triggers, detectors: list[str]) -> Triggers:
    """Check that the scan was of these detectors. Unnamed strain is the scan's only detector's."""
    scanned = list(triggers.detectors)
    if len(scanned) == len(detectors) == 1 and UNKNOWN_DETECTOR in (*scanned, *detectors):
        return replace(triggers, detectors={detectors[0]: triggers.detectors[scanned[0]]})
    if not set(scanned) & set(detectors):
        raise InputError(
            f"the triggers are of {', '.join(scanned)}, and the strain is of "
            f"{', '.join(detectors)}; give the strain that was scanned"
        )
    return triggers


def _check_times(triggers: Triggers, reader: ChunkReader, expected: list[float]) -> None:
    if len(triggers) and not expected:
        times = triggers.events["time"]
        raise InputError(
            f"the triggers lie from GPS {times.min():.0f} to {times.max():.0f}, and none of their "
            f"signals sounds in the strain, from {reader.spans[0].start:.0f} to "
            f"{reader.spans[-1].end:.0f}; give the strain that was scanned"
        )


def _check_fits_in_memory(detectors: Mapping[str, Detector]) -> None:
    for name, detector in detectors.items():
        if detector.source.files and detector.source.size > MAX_SAMPLES:
            raise InputError(
                f"{name} has {detector.source.size} samples, and a series is limited to "
                f"{MAX_SAMPLES}; give output_dir, to have frames written"
            )


def _cleaned(
    strain: Any, channel: Any, detectors: Mapping[str, Detector], catalogue: Catalogue
) -> Any:
    """Return the strain less the signals, as it came in."""
    opened = open_network(strain, channel)
    cleaned = {}
    for key, (source, style) in opened.items():
        name = source.detector if source.detector in detectors else next(iter(detectors))
        samples = source.read(source.span)
        catalogue.take_from(name, samples, noise_free=detectors[name].settings.noise_free)
        cleaned[key] = style.series(samples, copy=False)
    if not is_network(strain, channel, opened):
        return next(iter(cleaned.values()))
    return type(strain)(cleaned) if is_instance(strain, "gwpy", "TimeSeriesDict") else cleaned
