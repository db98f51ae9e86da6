"""Columns of numbers in text, as programs, people and spreadsheets write them."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, TextIO, cast

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.io.dialects import (
    WHITE_SPACE,
    Dialect,
    find_dialect,
    find_numbers,
    is_number,
    normalise,
    split_cells,
)
from pycbc_dlwave.io.formats import HEAD_BYTES, find_encoding, open_bytes

MAX_LINE_CHARACTERS = 10_000
MAX_HEADER_LINES = 1000
"""The numbers must start within this many lines, which also settle the table's dialect."""
MAX_LINES_A_ROW = 10
_BLOCK_CHARACTERS = 2**21
_STARTS_AS_NUMBER = re.compile(r"[-+]?[.,]?\d")
_GPS_TIME = re.compile(r"\d{9}")
_PLACEHOLDER = re.compile(r"\W*|#.*|n/?a|nan|null|none", re.IGNORECASE)
_UNIT = re.compile(r"\s+(?=[(\[])")


@dataclass(frozen=True)
class Table:
    """A text table, read a chunk at a time."""

    header: list[str]
    """The lines above the numbers."""
    labels: list[str]
    """The name of each column of numbers, if a line of the header gives them."""
    chunks: Iterator[np.ndarray]
    """Arrays of the shape (rows, columns)."""


@dataclass(frozen=True)
class Text:
    """The lines of a table, parted into its header and its body."""

    dialect: Dialect
    header: list[str]
    first_rows: list[list[str]]
    """The cells of the body's first lines. There are none if the file has no numbers."""
    blocks: Iterator[tuple[int, list[str]]]
    """The whole body, as runs of lines, each with the number of its first line."""


@contextmanager
def open_text(path: Path, *, one_column: bool) -> Iterator[Text]:
    """Open a table as lines, and find its dialect and its first row."""
    with open_bytes(path) as stream:
        encoding = find_encoding(stream.read(HEAD_BYTES))
        stream.seek(0)
        text = io.TextIOWrapper(cast(IO[bytes], stream), encoding, errors="replace")
        blocks = _read_blocks(text, path)
        _, lines = next(blocks, (1, []))
        head = [normalise(line) for line in lines[:MAX_HEADER_LINES]]
        dialect = find_dialect(head, one_column=one_column)
        rows = [dialect.split(line) for line in head]
        starts = (index for index, cells in enumerate(rows) if _is_row(cells, dialect))
        start = next(starts, len(head))
        yield Text(
            dialect,
            header=[line.strip(" ") for line in head[:start]],
            first_rows=[cells for cells in rows[start:] if cells],
            blocks=chain([(start + 1, lines[start:])], blocks),
        )


@contextmanager
def open_table(path: Path, *, one_column: bool) -> Iterator[Table]:
    """Open a table of one column, or of several. Columns of words are passed over."""
    with open_text(path, one_column=one_column) as text:
        columns = _find_number_columns(text.first_rows)
        if not columns:
            raise no_numbers_error(path)
        chunks = (
            _parse_block(lines, first, text.dialect, columns, path) for first, lines in text.blocks
        )
        yield Table(text.header, _find_labels(text, columns), chunks)


def no_numbers_error(path: Path) -> InputError:
    """Return the error for a file that is not a table."""
    return InputError(f"{path} is in no format that can be read here: it has no numbers")


def split_labels(line: str, delimiter: str) -> list[str]:
    """Return the cells of a line of the header, which may be a comment."""
    line = line.lstrip("#%/ ")
    if delimiter != WHITE_SPACE:
        return split_cells(line.replace("#", ""), delimiter)
    # A unit in brackets belongs to the word before it.
    return split_cells(_UNIT.sub("", line).replace(",", " "), delimiter)


def _read_blocks(text: TextIO, path: Path) -> Iterator[tuple[int, list[str]]]:
    first = 1
    while block := text.read(_BLOCK_CHARACTERS):
        block += text.readline(MAX_LINE_CHARACTERS + 1)
        lines = block.removesuffix("\n").split("\n")
        longest = max(lines, key=len)
        if len(longest) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path} is not a table: line {first + lines.index(longest)} is longer than the "
                f"limit of {MAX_LINE_CHARACTERS} characters"
            )
        yield first, lines
        first += len(lines)


def _is_row(cells: Sequence[str], dialect: Dialect) -> bool:
    """Tell a row from a title. A damaged row is still a row, so that it is refused, not lost."""
    filled = [cell for cell in cells if is_number(cell) or not _PLACEHOLDER.fullmatch(cell)]
    numeric = [is_number(cell) or bool(_STARTS_AS_NUMBER.match(cell)) for cell in filled]
    numbers = sum(numeric)
    words = len(numeric) - numbers
    if numbers > 0 and numbers >= words:
        return True
    if any(map(_GPS_TIME.match, filled[:2])):
        return True
    if dialect.delimiter == WHITE_SPACE:
        # A title may have numbers among its words; a row has its remarks after its numbers.
        return numeric[:2] == [True, True]
    return numbers > 1


def _find_number_columns(rows: Sequence[Sequence[str]]) -> list[int]:
    """Return the columns that hold numbers, up to the last one that is at least half numbers."""
    counts = Counter(index for row in rows for index in find_numbers(row))
    full = [index for index, count in counts.items() if 2 * count >= len(rows)]
    last = max(full or counts, default=-1)
    return sorted(index for index in counts if index <= last)


def _find_labels(text: Text, columns: Sequence[int]) -> list[str]:
    widths = {columns[-1] + 1, len(text.first_rows[0])}
    for line in reversed(text.header):
        cells = split_labels(line, text.dialect.delimiter)
        has_names = not all(_PLACEHOLDER.fullmatch(cell) for cell in cells)
        if has_names and len(cells) in widths and len(cells) > columns[-1]:
            return [cells[index] for index in columns]
    return []


def _parse_block(
    lines: list[str], first: int, dialect: Dialect, columns: Sequence[int], path: Path
) -> np.ndarray:
    # NumPy reads tidy lines fifty times faster than the loop below.
    if "." in dialect.decimal_marks - dialect.group_marks and any(map(str.strip, lines)):
        delimiter = None if dialect.delimiter == WHITE_SPACE else dialect.delimiter
        with suppress(ValueError):
            tidy = np.loadtxt(lines, delimiter=delimiter, ndmin=2, comments=None)
            if tidy.shape[1] == len(columns) and len(lines) <= MAX_LINES_A_ROW * len(tidy):
                return tidy
    rows = []
    for number, line in enumerate(lines, first):
        cells = dialect.split(line)
        if not cells:
            continue
        try:
            rows.append(_parse_row(cells, dialect, columns))
        except ValueError as error:
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} is not numbers in "
                f"{counted(len(columns), 'column')}: {error}; mend the line, or start it with #"
            ) from None
    if len(lines) > MAX_LINES_A_ROW * (len(rows) + MAX_HEADER_LINES):
        raise InputError(
            f"{path} is not a table: from line {first} it is nearly all blank lines and comments, "
            f"and the limit is {MAX_LINES_A_ROW} lines to a row"
        )
    return np.reshape(rows, (-1, len(columns)))


def _parse_row(cells: Sequence[str], dialect: Dialect, columns: Sequence[int]) -> list[float]:
    # The cell after the last column is looked at too. Those after a word there are a remark.
    end = columns[-1] + 2
    padded = [*cells, *[""] * end][:end]
    if any(is_number(cell) for index, cell in enumerate(padded) if index not in columns):
        raise ValueError("it has more numbers than the other lines")
    return [dialect.parse(padded[index]) for index in columns]
