"""Segment lists: the GPS times at which strain is fit to search."""

import os
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat, TypeAlias

from pycbc_dlwave.common.errors import InputError, MissingChoiceError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.io.choices import list_names
from pycbc_dlwave.io.segment_files import DETECTOR_PATTERN, Flag, read_flags
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.types.span import Span, merge_spans
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR

if TYPE_CHECKING:
    from astropy.time import Time
    from gwpy.segments import DataQualityFlag

TimePair: TypeAlias = "Sequence[SupportsFloat | str | Time]"
"""A start and an end, each a GPS time or a UTC date."""
SegmentList: TypeAlias = "Iterable[TimePair] | DataQualityFlag"

_DETECTORS_IN_NAME = re.compile(rf"(?:^|/)((?:{DETECTOR_PATTERN})+)(?:$|[:/_-])")
"""As in H1:DATA:1, H1L1:RESULT or segments/H1."""


def read_segments(
    segments: "PathLike | Sequence[PathLike] | SegmentList | Mapping[str, SegmentList]",
    detector: str = "",
) -> tuple[Span, ...]:
    """Return segments as sorted spans of GPS time that do not touch.

    Parameters
    ----------
    segments
        A path, or a list of paths whose segments are joined; pairs of start and end times, such as
        a segment list; a gwpy ``DataQualityFlag``; or a dictionary of flags or lists by name.
    detector
        The detector whose flag is taken, where the flags name their detectors.

    Returns
    -------
    tuple of Span
        An empty list or file gives no spans, which means that the detector is off.

    """
    if isinstance(segments, str | os.PathLike):
        segments = [segments]
    if isinstance(segments, Mapping):
        flags = [_flag_from(value, str(name)) for name, value in segments.items()]
        chosen = _choose_flags({"the dictionary of segments": flags}, detector)
    elif _are_paths(segments):
        files = {os.fspath(path): read_flags(Path(path)) for path in segments}  # type: ignore[arg-type]
        chosen = _choose_flags(files, detector)
    else:
        # A lone flag's name is not heeded: that of `h1 & l1` is H1's, and it serves for both.
        chosen = {"the segment list": _flag_from(segments, "")}
    for origin, flag in chosen.items():
        _check_flag(flag, origin)
    return merge_spans(span for flag in chosen.values() for span in flag.active)


def spans_from_pairs(pairs: Iterable[TimePair], keyword: str) -> list[Span]:
    """Return pairs of start and end times as spans. ``keyword`` names them in an error."""
    try:
        times = [(start, end) for start, end in pairs]
    except (TypeError, ValueError):
        raise InputError(
            f"{keyword} is {reprlib.repr(pairs)}; give a file, or a list of (start, end) GPS times"
        ) from None
    spans = [Span(seconds_from(start), seconds_from(end)) for start, end in times]
    _check_order(spans, keyword)
    return spans


def _are_paths(segments: object) -> bool:
    if not isinstance(segments, list | tuple) or not segments:
        return False
    return all(isinstance(item, str | os.PathLike) for item in segments)


def _flag_from(segments: SegmentList, name: str) -> Flag:
    spans = spans_from_pairs(getattr(segments, "active", segments), "segments")
    return Flag(name, spans, getattr(segments, "isgood", True))


def _detectors_of(flag: Flag) -> set[str]:
    found = _DETECTORS_IN_NAME.search(flag.name)
    return set(re.findall("..", found[1])) if found else set()


def _choose_flags(flags_by_origin: Mapping[str, Sequence[Flag]], detector: str) -> dict[str, Flag]:
    """Take the detector's one flag from each file, and pass over the files of other detectors."""
    is_named = detector not in ("", UNKNOWN_DETECTOR)
    chosen = {}
    for origin, flags in flags_by_origin.items():
        if is_named and flags:
            own = [flag for flag in flags if detector in _detectors_of(flag)]
            flags = own or [flag for flag in flags if not _detectors_of(flag)]
        elif not flags:
            flags = [Flag("", [])]
        if len(flags) > 1:
            whose = f"for {detector}" if is_named else "and the strain's detector is not named"
            raise InputError(
                f"{origin} has several lists of segments {whose}: {_list_names(flags)}; give "
                "the one to search in a file of its own, or as a DataQualityFlag in Python"
            )
        if flags:
            chosen[origin] = flags[0]

    origins = ", ".join(flags_by_origin)
    if not chosen:
        every = [flag for flags in flags_by_origin.values() for flag in flags]
        raise MissingChoiceError(
            f"{origins} has no segments for {detector}, only {_list_names(every)}; give "
            f"{detector}'s list too, or an empty one if it was off"
        )
    detectors = {frozenset(_detectors_of(flag)) for flag in chosen.values()} - {frozenset()}
    if not is_named and len(detectors) > 1:
        raise InputError(
            f"{origins} are of different detectors, and the strain's is not named; name it with "
            "--channel-name (channel in Python)"
        )
    return chosen


def _list_names(flags: Sequence[Flag]) -> str:
    return list_names([flag.name for flag in flags])


def _check_flag(flag: Flag, origin: str) -> None:
    if not flag.is_good:
        raise InputError(
            f"{origin} is a veto, which marks the times when the data are bad; give the times to "
            "search as a plain list, such as gwpy's (~veto).active"
        )
    _check_order(flag.active, origin)


def _check_order(spans: Iterable[Span], origin: str) -> None:
    for span in spans:
        if not span.duration >= 0:
            raise InputError(f"{origin} has the span {span}, which is not a start and a later end")
