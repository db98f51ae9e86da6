"""Gates: the GPS times that are taken out of the strain."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import overload

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.io.choices import choose_entry
from pycbc_dlwave.io.formats import identify_format, wrong_format
from pycbc_dlwave.io.segments import TimePair, spans_from_pairs
from pycbc_dlwave.io.time_tables import MAX_BYTES, Row, TimeTable, read_time_table
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, detector_of

GateList = PathLike | Iterable[TimePair]
"""The start and end of each gate, or a PyCBC gating file."""
Gates = tuple[Span, ...]

COLUMNS = ("time", "half-width", "taper")
MAX_HALF_WIDTH_SECONDS = 86_400
"""A larger half-width or taper is a GPS time in the wrong column."""
_LAYOUT = "a gating file has the GPS time, half-width and taper of each gate"
_MISLEADING_HEADER = re.compile(r"\b(taper|pad)\b.*\b(half|window)|full.?width", re.IGNORECASE)


@overload
def read_gates(gates: GateList | Mapping[str, GateList], detector: str) -> Gates: ...


@overload
def read_gates(gates: Mapping[str, GateList]) -> dict[str, Gates]: ...  # type: ignore[overload-overlap]


@overload
def read_gates(gates: GateList) -> Gates: ...


def read_gates(
    gates: GateList | Mapping[str, GateList], detector: str | None = None
) -> Gates | dict[str, Gates]:
    """Return gates as spans of GPS time, in the order given.

    Parameters
    ----------
    gates
        Pairs of start and end times, or the path of a PyCBC gating file, whose rows are a time, a
        half-width and a taper. Such a gate takes in half of the taper on each side. A dictionary
        gives either for each detector, and a detector that it leaves out has no gates.
    detector
        The detector whose gates are wanted. Without it, a dictionary gives a dictionary.

    """
    if not isinstance(gates, Mapping):
        return _read_list(gates)
    for key in gates:
        if not detector_of(str(key)):
            raise InputError(f"the gates are for {key!r}; key them by detector, such as 'H1'")
    if detector is None:
        return {key: _read_list(own) for key, own in gates.items()}
    is_named = detector not in ("", UNKNOWN_DETECTOR)
    if not gates or (is_named and detector not in map(detector_of, map(str, gates))):
        return ()
    return _read_list(choose_entry(gates, detector, "gates"))


def _read_list(gates: GateList) -> Gates:
    if not isinstance(gates, str | os.PathLike):
        return tuple(spans_from_pairs(gates, "gates"))
    path = Path(gates)
    require_file(path, MAX_BYTES, may_be_empty=True)
    found = identify_format(path)
    if found:
        raise wrong_format(path, found, "a gating file", f"give text: {_LAYOUT}")
    table = read_time_table(path, "a gating file")
    if not table.rows:
        return ()
    columns = _find_columns(table, path)
    return tuple(_read_gate(row, columns) for row in table.rows)


def _find_columns(table: TimeTable, path: Path) -> dict[str, int]:
    if table.named:
        missing = [name for name in COLUMNS if name not in table.named]
        if missing:
            raise InputError(f"the header of {path} names no {' or '.join(missing)}; {_LAYOUT}")
        return table.named
    for number, line in enumerate(table.header, 1):
        if _MISLEADING_HEADER.search(line):
            raise InputError(
                f"{path}, line {number}: {line[:80]!r} may name other columns than PyCBC's; "
                "head them with the words time, half_width and taper"
            )
    if len(table.numbers) != len(COLUMNS):
        widest = max(table.rows, key=lambda row: len(row.cells))
        raise widest.error(f"there are numbers in {len(table.numbers)} columns; {_LAYOUT}")
    return table.place(COLUMNS)


def _read_gate(row: Row, columns: dict[str, int]) -> Span:
    time = row.gps_time(columns["time"], "time")
    half_width = _read_width(row, columns, "half-width")
    taper = _read_width(row, columns, "taper")
    return Span(time, time).widened(half_width + taper / 2)


def _read_width(row: Row, columns: dict[str, int], name: str) -> float:
    seconds = row.number(columns[name], name)
    if not 0 <= seconds <= MAX_HALF_WIDTH_SECONDS:
        raise row.error(
            f"the {name} is {seconds:.12g} s, and must be from 0 to {MAX_HALF_WIDTH_SECONDS}; "
            f"{_LAYOUT}"
        )
    return seconds
