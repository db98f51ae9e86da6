"""Open strain files of any format as one source, which reads only what is asked of it."""

import glob
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pycbc_dlwave.common.errors import InputError, MissingChoiceError
from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.io import formats
from pycbc_dlwave.io.choices import (
    CHANNEL_OPTION,
    OtherDetectorError,
    check_channel_name,
    list_names,
)
from pycbc_dlwave.io.frame_lists import is_frame_list, read_frame_list
from pycbc_dlwave.io.joining import join
from pycbc_dlwave.io.open_data import fetch_event, is_event_name, list_event_detectors
from pycbc_dlwave.io.series import Series, SeriesStyle, source_from_series
from pycbc_dlwave.io.strain_columns import open_npy_strain, open_text_strain, open_wav_strain
from pycbc_dlwave.io.strain_hdf import open_hdf_strain
from pycbc_dlwave.types.strain import StrainSource, detector_of

logger = logging.getLogger(__name__)


def as_source(
    strain: "StrainSource | Series | PathLike | Iterable[PathLike]", channel: str | None = None
) -> tuple[StrainSource, SeriesStyle]:
    """Wrap a series, an event's name, or one or more paths, which may be written ``H1:FILE``."""
    check_channel_name(channel)
    if isinstance(strain, StrainSource):
        check_channel_name(strain.channel)
        return strain, SeriesStyle()
    if isinstance(strain, str) and is_event_name(strain):
        return open_event(strain, channel), SeriesStyle()
    paths = as_paths(strain)
    if paths is not None:
        return open_strain(paths, channel), SeriesStyle()
    return source_from_series(strain, channel)


def as_paths(strain: object) -> list[PathLike] | None:
    """Return a path or a list of paths as a list, and anything else as None."""
    items = list(strain) if isinstance(strain, list | tuple) else [strain]
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else None


def open_strain(paths: Iterable[PathLike], channel: str | None = None) -> StrainSource:
    """Open the strain files of one detector, given in any order, as one source.

    Parameters
    ----------
    paths
        Files, lists of frames or patterns. Each may be written ``H1:FILE``.
    channel
        A channel, or a bare detector such as ``H1``, which picks that detector's strain. By
        default the files must hold one strain channel.

    Returns
    -------
    StrainSource
        It gives NaN between the files, and where GWOSC's masks rule the data out.
    """
    by_detector, shared = by_prefix(paths)
    if not by_detector:
        return join(open_parts(shared, channel))
    detector = detector_of(channel or "")
    if not detector and len(by_detector) == 1:
        detector = next(iter(by_detector))
    if not detector or not (detector in by_detector or shared):
        raise InputError(
            f"the strain is of {list_names(list(by_detector))}; give one detector, or pick one of "
            f"those with {CHANNEL_OPTION}"
        )
    own_files = [*by_detector.get(detector, ()), *shared]
    return assign_detector(join(open_parts(own_files, channel or detector)), detector)


def open_event(name: str, channel: str | None = None) -> StrainSource:
    """Fetch one detector's open strain of an event: by default the first of H1, L1, V1 and K1."""
    check_channel_name(channel)
    detector = detector_of(channel or "")
    if channel and not detector:
        raise InputError(f"{channel!r} names no detector; give {CHANNEL_OPTION} as H1, L1 or V1")
    detectors = [detector] if detector else list_event_detectors(name)
    if len(detectors) > 1:
        logger.warning(
            "%s is in %s; taking %s, and %s picks another",
            name,
            ", ".join(detectors),
            detectors[0],
            CHANNEL_OPTION,
        )
    files = fetch_event(name, detectors[:1]).files
    return open_strain(files[detectors[0]], channel or detectors[0])


def assign_detector(source: StrainSource, detector: str) -> StrainSource:
    """Name the strain that was given as a detector's, unless it is known to be another's."""
    if not detector or source.detector == detector:
        return source
    if source.detector:
        raise InputError(f"the strain that was given for {detector} is of {source.channel}")
    return replace(source, channel=f"{detector}:STRAIN")


def split_prefix(path: PathLike) -> tuple[str, str]:
    """Return the detector and the file of PyCBC's ``H1:FILE``. A plain name has no detector."""
    name = os.fspath(path)
    prefix, _, rest = name.partition(":")
    if rest and detector_of(prefix) and not Path(name).exists():
        return prefix, rest
    return "", name


def by_prefix(paths: Iterable[PathLike]) -> tuple[dict[str, list[str]], list[str]]:
    """Sort PyCBC's ``H1:FILE`` by detector, apart from the names with no such prefix."""
    by_detector: dict[str, list[str]] = {}
    shared = []
    for detector, name in map(split_prefix, paths):
        if detector:
            by_detector.setdefault(detector, []).append(name)
        else:
            shared.append(name)
    return by_detector, shared


def open_parts(paths: Iterable[PathLike], channel: str | None) -> list[StrainSource]:
    """Return a source for each unbroken segment in the files.

    Files that lack the channel are passed over, unless all do. The first of a part's ``files``
    holds it, and the second is the list that named that one.
    """
    check_channel_name(channel)
    named_by = _find_files(paths)
    found = {path: formats.identify_format(path) for path in named_by}
    frames = [path for path in found if found[path] == formats.FRAME]
    open_frame = _frame_opener(frames, channel)

    parts = []
    absences: dict[Path, MissingChoiceError] = {}
    for path, name in named_by.items():
        try:
            if found[path] == formats.FRAME:
                opened = open_frame(path)
            else:
                opened = _open_file(path, found[path], channel)
        except MissingChoiceError as error:
            absences[path] = error
        else:
            parts += [replace(part, files=(str(path), str(name))) for part in opened]

    gaps = [path for path, error in absences.items() if not isinstance(error, OtherDetectorError)]
    if absences and not parts:
        raise absences[gaps[0]] if gaps else next(iter(absences.values()))
    if gaps:
        names = list_names([path.name for path in gaps])
        logger.warning("files that lack %s are taken as gaps: %s", parts[0].channel, names)
    return parts


def _find_files(paths: Iterable[PathLike]) -> dict[Path, Path]:
    """Return each strain file once, with the list that names it, or else with itself."""
    unique = {}
    for name in _expand_patterns(paths):
        is_list = not formats.identify_format(name) and is_frame_list(name)
        for path in read_frame_list(name) if is_list else [name]:
            unique[path.resolve()] = (path, name)
    if not unique:
        raise InputError("no strain file was given, or the list of frames is empty")
    return dict(unique.values())


def _expand_patterns(paths: Iterable[PathLike]) -> Iterator[Path]:
    for path in paths:
        name = os.fspath(path)
        matches = [] if Path(name).exists() else sorted(glob.glob(name))  # noqa: PTH207
        for match in matches or [name]:
            require_file(match)
            yield Path(match)


def _frame_opener(frames: list[Path], channel: str | None) -> Callable[[Path], list[StrainSource]]:
    """Return the function that opens a frame file. LAL is imported only if there is one."""
    if not frames:
        return lambda _: []
    from pycbc_dlwave.io.frames import FrameReader

    return FrameReader(frames, channel).open


def _open_file(path: Path, found: str, channel: str | None) -> list[StrainSource]:
    if found == formats.HDF5:
        return open_hdf_strain(path, channel)
    if found == formats.NPY:
        return [open_npy_strain(path, channel)]
    if found == formats.WAV:
        return [open_wav_strain(path, channel)]
    require_file(path)
    if found:
        advice = "give GWF frames or a list of them, HDF5, text, CSV, .npy or WAV"
        raise formats.wrong_format(path, found, "strain", advice)
    return [open_text_strain(path, channel)]
