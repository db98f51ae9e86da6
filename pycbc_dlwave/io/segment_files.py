"""The files that hold segment lists: text, and gwpy's and PyCBC's XML, HDF5 and JSON."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, SupportsFloat

import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.hdf import hdf_datasets, reading_hdf
from pycbc_dlwave.io.dialects import is_number
from pycbc_dlwave.io.formats import HDF5, JSON, LIGO_LW, identify_format, wrong_format
from pycbc_dlwave.io.limits import check_hdf_size, check_rows, check_unpacked_size, read_unpacked
from pycbc_dlwave.io.time_tables import MAX_BYTES, MAX_ROWS, Row, TimeTable, read_time_table
from pycbc_dlwave.types.span import Span

if TYPE_CHECKING:
    from gwpy.segments import DataQualityFlag

MAX_JSON_BYTES = 2**23
"""Less than for other formats, because parsed JSON can take twenty times its size."""
DURATION_ROUNDING = 1.0
"""Seconds by which a stated duration may differ from its start and end."""
LAYOUTS = {
    2: ("start", "end"),
    3: ("start", "end", "duration"),
    4: ("index", "start", "end", "duration"),
}
"""The columns of text with no header, by their number. GWOSC writes 3, and segwizard 4."""
DETECTOR_PATTERN = r"(?![OS])[A-Z]\d"
"""O3 and S6 are observing runs."""
_WHAT = "a segment list"
_DETECTOR = re.compile(DETECTOR_PATTERN)
_PYCBC_ENDS = {"start_time": "end_time", "start": "end"}
"""PyCBC's HDF5 files keep the starts and the ends of segments in two datasets of one group."""


@dataclass(frozen=True)
class Flag:
    """A named list of segments."""

    name: str
    active: list[Span]
    is_good: bool = True
    """False for a veto, whose segments are the times of bad data."""


def read_flags(path: Path) -> list[Flag]:
    """Return every list of segments in a file, whose format is told by its content."""
    require_file(path, MAX_BYTES, may_be_empty=True)
    found = identify_format(path)
    if not found:
        return _read_text(path)
    if found == HDF5:
        return _read_hdf(path)
    if found == LIGO_LW:
        return _read_xml(path)
    if found == JSON:
        return [_read_json(path)]
    raise wrong_format(path, found, _WHAT, "give text, LIGO_LW XML, HDF5 or JSON")


def _read_text(path: Path) -> list[Flag]:
    table = read_time_table(path, _WHAT)
    if not table.rows:
        return []
    columns = _find_columns(table, path)
    detectors = [next(filter(_DETECTOR.fullmatch, row.cells), "") for row in table.rows]
    if not all(detectors):
        return [Flag("", [_read_segment(row, columns) for row in table.rows])]
    flags = {detector: Flag(detector, []) for detector in set(detectors)}
    for row, detector in zip(table.rows, detectors, strict=True):
        flags[detector].active.append(_read_segment(row, columns))
    return [flags[detector] for detector in sorted(flags)]


def _find_columns(table: TimeTable, path: Path) -> dict[str, int]:
    if table.named:
        if "start" not in table.named or not {"end", "duration"} & set(table.named):
            raise InputError(
                f"the header of {path} is not a segment list's: it must name a start, and an end "
                "or a duration"
            )
        return table.named
    if len(table.numbers) not in LAYOUTS:
        widest = max(table.rows, key=lambda row: len(row.cells))
        raise widest.error(
            "the columns are not a segment list's: start and end, with a duration after them, or "
            "a count before and a duration after"
        )
    return table.place(LAYOUTS[len(table.numbers)])


def _read_segment(row: Row, columns: dict[str, int]) -> Span:
    start = row.gps_time(columns["start"], "start")
    if "end" in columns:
        span = Span(start, row.gps_time(columns["end"], "end"))
    else:
        span = Span(start, start + row.number(columns["duration"], "duration"))
    if span.duration < 0:
        raise row.error(f"the segment {span} is not a start and a later end")
    # Below a count, a row without its duration could as well be a row without its count.
    if "duration" in columns and ("index" in columns or is_number(row.cell(columns["duration"]))):
        duration = row.number(columns["duration"], "duration")
        if abs(duration - span.duration) > DURATION_ROUNDING:
            raise row.error(
                f"the segment {span} does not last the {duration:.12g} s that the line says; "
                "mend the line, or name the columns in a header"
            )
    return span


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever a library's reader raises."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} is not a whole {kind} file of segments: {error}") from error


def _spans_from(segments: Iterable[Sequence[SupportsFloat]]) -> list[Span]:
    return [Span(float(start), float(end)) for start, end in segments]


def _flag_from(flag: "DataQualityFlag", name: str) -> Flag:
    return Flag(name, _spans_from(flag.active), bool(flag.isgood))


def _read_xml(path: Path) -> list[Flag]:
    from gwpy.segments import DataQualityDict

    check_unpacked_size(path, _WHAT, MAX_BYTES)
    with _reading(path, "LIGO_LW"):
        flags = DataQualityDict.read(str(path.absolute()), format="ligolw")
    return [_flag_from(flag, name) for name, flag in flags.items()]


def _read_json(path: Path) -> Flag:
    from gwpy.segments import DataQualityFlag

    content = io.BytesIO(read_unpacked(path, f"{_WHAT} in JSON", MAX_JSON_BYTES))
    with _reading(path, "gwpy JSON"):
        flag = DataQualityFlag.read(content, format="json")
    return _flag_from(flag, flag.name)


def _read_hdf(path: Path) -> list[Flag]:
    with reading_hdf(path) as file:
        datasets = hdf_datasets(file)
        tables = [each for each in datasets.values() if "start_time_ns" in (each.dtype.names or ())]
        pairs = [
            (start, start.parent[end])
            for name, start in datasets.items()
            for suffix, end in _PYCBC_ENDS.items()
            if name.rpartition("/")[2] == suffix and end in start.parent
        ]
        if not tables and not pairs:
            raise InputError(f"{path} is HDF5, but holds no segment list of gwpy's or PyCBC's")
        with _reading(path, "HDF5"):
            needed = [*tables, *(dataset for pair in pairs for dataset in pair)]
            # Each flag has two tables, and each pair two datasets.
            check_rows(sum(dataset.size for dataset in needed) // 2, path, _WHAT, MAX_ROWS)
            check_hdf_size(needed, path, MAX_BYTES)
            flags = [_read_gwpy_table(table) for table in tables if not _is_known_time(table)]
            return flags + [_read_pycbc_pair(start, end) for start, end in pairs]


def _is_known_time(table: h5py.Dataset) -> bool:
    return table.name.endswith("/known") and "active" in table.parent


def _read_gwpy_table(table: h5py.Dataset) -> Flag:
    from gwpy.segments import SegmentList

    spans = _spans_from(SegmentList.read(table, format="hdf5"))
    if not table.name.endswith("/active"):
        return Flag(table.name.lstrip("/"), spans)
    group = table.parent
    name = group.attrs.get("name", group.name.lstrip("/"))
    return Flag(str(name), spans, bool(group.attrs.get("isgood", True)))


def _read_pycbc_pair(start: h5py.Dataset, end: h5py.Dataset) -> Flag:
    segments = zip(start[()], end[()], strict=True)
    return Flag(start.parent.name.lstrip("/"), _spans_from(segments))
