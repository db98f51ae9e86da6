"""Text tables of GPS times, with columns found by name: segments, gates and triggers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.io.dialects import WHITE_SPACE, Dialect, find_numbers, is_comment
from pycbc_dlwave.io.limits import check_unpacked_size
from pycbc_dlwave.io.tables import no_numbers_error, open_text, split_labels

MAX_BYTES = 2**26
MAX_ROWS = 1_000_000
MAX_TABLE_TIME = 1e10
"""Lists write 9999999999 for "for ever". A larger number is a time in some other unit."""

_NAMES = {
    "index": r"seg|segment|index|id|n|no|num|number|count",
    "start": r"(seg|segment)?t?(start|begin|from)",
    "end": r"(seg|segment)?t?(end|stop|to)",
    "duration": r"dur|duration|length|span",
    "time": r"(gate)?(t|t0|tc|cent(er|re|ral)|peak)?",
    "snr": r"(network)?snr",
    "half-width": r"(gate)?(half|halfwidth|halfwindow|halfduration|width|window)",
    "taper": r"(gate)?(taper|pad|padding)(width|length|duration)?",
}
"""The labels of each column, without `_FILLER`. PyCBC calls a half-width a width or a window."""
_FILLER = re.compile(r"\(.*\)|\[.*\]|[_ ](s|secs?|seconds)$|gps|time|[\W_]")
_OTHER_UNIT = re.compile(
    r"(?<![a-z])(ms|msec|milliseconds|us|ns|min|minutes|h|hours|days|samples|unix|mjd)(?![a-z\d])",
    re.IGNORECASE,
)
_EXPONENT_FORM = re.compile(r"[-+]?\d*[.,]?(\d*)[ed]([-+]?\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    """One line of a table of times."""

    path: Path
    line_number: int
    cells: list[str]
    dialect: Dialect

    def error(self, problem: str) -> InputError:
        """Return an error that names the file and the line."""
        return InputError(f"{self.path}, line {self.line_number}: {problem}")

    def cell(self, column: int) -> str:
        """Return a cell, which is empty past the end of the row."""
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int, name: str) -> float:
        """Return the finite number in a column."""
        try:
            value = self.dialect.parse(self.cell(column))
        except ValueError as error:
            raise self.error(
                f"the {name} cannot be read: {error}; mend the line, or start it with #"
            ) from None
        if not math.isfinite(value):
            raise self.error(f"the {name} is {value}; give a finite number")
        return value

    def gps_time(self, column: int, name: str) -> float:
        """Return the GPS time in a column."""
        time = self.number(column, name)
        cell = self.cell(column)
        if abs(time) > MAX_TABLE_TIME:
            raise self.error(f"the {name} is {cell}, which is too large; give GPS seconds")
        # A spreadsheet saves 1187008867 as 1.18701E+09 if its column is narrow.
        exponent_form = _EXPONENT_FORM.fullmatch(cell)
        if exponent_form and len(exponent_form[1]) < float(exponent_form[2]):
            raise self.error(
                f"the {name} is {cell}, which may have been rounded; write all its digits"
            )
        return time


@dataclass(frozen=True)
class TimeTable:
    """The rows of a table of times, and where its columns lie."""

    header: list[str]
    rows: list[Row]
    named: dict[str, int]
    """The column of each name in the header. It is empty if there is no header."""
    numbers: range
    """The columns that the numbers fill."""

    def place(self, names: Sequence[str]) -> dict[str, int]:
        """Return the columns of a table that has no header, and has these in this order."""
        return dict(zip(names, self.numbers, strict=True))


def read_time_table(path: Path, what: str) -> TimeTable:
    """Read a table, which has no rows if the file holds only comments and a header."""
    check_unpacked_size(path, what, MAX_BYTES, MAX_ROWS)
    with open_text(path, one_column=False) as text:
        rows = []
        for first, lines in text.blocks:
            for number, line in enumerate(lines, first):
                cells = text.dialect.split(line)
                if cells and not text.first_rows:
                    raise no_numbers_error(path)
                if cells:
                    rows.append(Row(path, number, cells, text.dialect))
    if not rows:
        _check_empty(text.header, path)
        return TimeTable(text.header, [], {}, range(0))
    numbers = _find_number_columns(rows)
    named = _find_named_columns(text.header, rows[0], numbers)
    return TimeTable(text.header, rows, named, numbers)


def _name_column(label: str) -> str | None:
    if not label.strip("-_ ") or label.startswith(("(", "[")):
        return None
    bare = _FILLER.sub("", label.lower())
    return next((name for name, labels in _NAMES.items() if re.fullmatch(labels, bare)), None)


def _check_empty(header: Sequence[str], path: Path) -> None:
    """Refuse a file of words, such as an error page, that would pass for an empty list."""
    titles = [line for line in header if line.strip(",;\t") and not is_comment(line)]
    if not titles:
        return
    labels = re.split(r"[,;\s]+", titles[-1])
    names = set(map(_name_column, labels)) - {None}
    # A sentence may hold a label or two, such as "from" and "to", among many other words.
    if len(names) < max(2, len(labels) / 2):
        raise no_numbers_error(path)


def _find_number_columns(rows: Sequence[Row]) -> range:
    """Return the columns from the first number of any row to the end of the longest run."""
    runs = {find_numbers(row.cells) for row in rows} - {range(0)}
    if not runs:
        raise rows[0].error(f"{rows[0].cells[0][:40]!r} is not a number; give GPS seconds")
    return range(min(run.start for run in runs), max(run.stop for run in runs))


def _find_named_columns(header: Sequence[str], row: Row, numbers: range) -> dict[str, int]:
    """Return the columns by name, from the last line of the header that names two or more."""
    delimiter = row.dialect.delimiter
    for index, line in reversed(list(enumerate(header))):
        labels = _find_labels(line, row)
        names = [_name_column(label) for label in labels]
        named = {name: column for column, name in enumerate(names) if name}
        # In delimited text, an uncommented line with a label for each column is surely a header.
        is_sure = delimiter != WHITE_SPACE and not is_comment(line) and len(labels) >= numbers.stop
        if len(named) < (1 if is_sure else 2):
            continue
        where = f"{row.path}, line {index + 1}: the header {line[:80]!r}"
        if len(named) < len(names) - names.count(None):
            raise InputError(f"{where} names a column twice; keep one of the two")
        if len(labels) < numbers.stop:
            raise InputError(
                f"{where} has {len(labels)} columns, and the rows have up to {numbers.stop}; "
                "name each column"
            )
        _check_units(header[index:], labels, named, row)
        return named
    return {}


def _find_labels(line: str, row: Row) -> list[str]:
    """Return the cells of a line of the header, or none if it is a sentence."""
    labels = split_labels(line, row.dialect.delimiter)
    if row.dialect.delimiter != WHITE_SPACE and len(labels) > 1:
        return labels
    # Above rows that spaces part, the labels may still be parted by tabs or commas.
    for delimiter in ("\t", ","):
        labels = split_labels(line, delimiter)
        if len(labels) == len(row.cells):
            return labels
    words = split_labels(line, WHITE_SPACE)
    return words if _fits_words(line, words, row) else []


def _fits_words(line: str, labels: Sequence[str], row: Row) -> bool:
    """Say whether words that only spaces part are the columns' labels, one word to each."""
    names = [_name_column(label) for label in labels]
    known = [name for name in names if name]
    # Labels of two words, as in "start time end time" or "GPS start end".
    if len(set(known)) < len(known) or ("time" in known and {"start", "end"} & set(known)):
        return False
    if {"and", "of", "the", "with"} & set(labels):
        return False
    one_to_a_cell = len(labels) == len(row.cells)
    all_known = len(known) == len(labels)
    # A comment may name the first columns only, as "# start end" does above a duration.
    too_few = is_comment(line) and len(labels) < len(row.cells)
    return one_to_a_cell or (all_known and not too_few)


def _check_units(
    lines: Sequence[str], labels: Sequence[str], named: Mapping[str, int], row: Row
) -> None:
    """Refuse a named column whose label, or a row of units below it, is not in seconds."""
    below = [split_labels(line, row.dialect.delimiter) for line in lines[1:]]
    for cells in (labels, *below):
        for name, column in named.items():
            unit = _OTHER_UNIT.search(cells[column]) if len(cells) == len(labels) else None
            if unit:
                raise InputError(f"the {name} column of {row.path} is in {unit[0]}; give seconds")
