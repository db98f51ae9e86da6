"""Columns of numbers in text, as programs, people and spreadsheets write them."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path

import charset_normalizer
import numpy as np

from pycbc_dlwave.common.errors import InputError

MAX_LINE_CHARACTERS = 10_000
MAX_HEADER_LINES = 1000
_CHUNK_LINES = 65_536
_NUMBER = re.compile(r"[-+]?([.,]?\d[\d.,' ]*([eEdD][-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_PLAIN = str.maketrans({"\ufeff": None, "\u2212": "-"})
_REMARK = re.compile(r"#(?!N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL)!)")
"""A spreadsheet's errors start with a hash too, and must not hide their row."""
_COMMENT = re.compile(f"{_REMARK.pattern}|%|//")


@dataclass(frozen=True)
class Table:
    """A text table, read a chunk at a time."""

    header: list[str]
    """The lines above the numbers."""
    labels: list[str]
    """The last of them as cells, if it has one for each column."""
    chunks: Iterator[np.ndarray]
    """Arrays of the shape (rows, columns)."""


@dataclass(frozen=True)
class _Dialect:
    delimiter: str
    """A space stands for any run of white space."""
    decimal_comma: bool = False

    def cells(self, line: str) -> list[str]:
        line = unicodedata.normalize("NFKC", line).translate(_PLAIN).strip()
        line = " ".join(line.split()) if self.delimiter == " " else line
        cells = next(csv.reader([line], delimiter=self.delimiter, skipinitialspace=True), [])
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells[next((i for i, cell in enumerate(cells) if cell), 0) :]

    def values(self, line: str) -> list[str]:
        """Return the numbers that a line starts with. Words after them are remarks."""
        return list(takewhile(_NUMBER.fullmatch, self.cells(_REMARK.split(line)[0])))

    def number(self, cell: str) -> float:
        groups, point = (".", ",") if self.decimal_comma else (",", ".")
        cell = re.sub(rf"(?<=\d)[{groups}' ](?=\d{{3}}(?!\d))(?![^eE]*[eE])", "", cell)
        return float(re.sub("[dD]", "e", cell.replace(point, ".")))


def _dialect(lines: list[str], *, one_column: bool) -> _Dialect:
    """Return the way of splitting lines that makes numbers of the most of them."""
    # Spaces come before commas: "1,5 2,5" is two numbers, and "1, 2" has a loose comma.
    delimiters = [";", "\t", " ", ","]

    def rows(delimiter: str) -> int:
        found = (_Dialect(delimiter).values(line) for line in lines)
        return sum(
            (len(values) == 1 if one_column else len(values) > 1)
            and not any(value.endswith(",") or ", " in value for value in values)
            for values in found
        )

    dialect = _Dialect(max(delimiters, key=rows))
    cells = [cell for line in lines for cell in dialect.values(line)]
    decimal_comma = any(re.search(r",(\d+[eE]|\d{1,2}$|\d{4,}$)", cell) for cell in cells)
    return _Dialect(dialect.delimiter, decimal_comma)


def _parse(lines: list[str], first: int, dialect: _Dialect, width: int, path: Path) -> np.ndarray:
    if not dialect.decimal_comma and dialect.values(lines[0]):
        try:
            # NumPy reads tidy lines fifty times faster than the loop below.
            delimiter = dialect.delimiter if dialect.delimiter != " " else None
            if (tidy := np.loadtxt(lines, delimiter=delimiter, ndmin=2, comments=None)).shape[
                1
            ] == width:
                return tidy
        except ValueError:
            pass
    rows = []
    for number, line in enumerate(lines, first):
        cells = dialect.cells(line)
        if not cells or _COMMENT.match(cells[0]):
            continue
        try:
            row = [dialect.number(value) for value in dialect.values(line)]
        except ValueError:
            row = []
        if len(row) != width:
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} is not numbers in {width} "
                f"column{'s' * (width > 1)}, as the other lines are"
            )
        rows.append(row)
    return np.reshape(rows, (-1, width))


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file for reading, through gzip if it is compressed."""
    with path.open("rb") as raw:
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is truncated or damaged: {error}") from None


@contextmanager
def open_table(path: Path, *, one_column: bool) -> Iterator[Table]:
    """Open a table of one column, or of several."""
    with open_bytes(path) as stream:
        guess = charset_normalizer.from_bytes(stream.read(1 << 16)).best()
        stream.seek(0)
        text = io.TextIOWrapper(stream, guess.encoding if guess else "ascii", errors="replace")  # type: ignore[type-var]
        lines = iter(lambda: text.readline(MAX_LINE_CHARACTERS), "")
        head = list(islice(lines, MAX_HEADER_LINES))
        dialect = _dialect(head, one_column=one_column)
        widths = [len(dialect.values(line)) for line in head]
        if not any(widths):
            raise InputError(f"{path} is in no format that can be read here: it has no numbers")
        width = int(np.bincount(widths)[1:].argmax() + 1)
        start = widths.index(width)
        above = dialect.cells(_REMARK.split(head[start - 1])[0]) if start else []
        if (
            width > 1
            and len(above) == width
            and not _COMMENT.match(above[0])
            and any(map(_NUMBER.fullmatch, above))
        ):
            start -= 1  # A damaged first row is not a title.
        header = [line.translate(_PLAIN).strip() for line in head[:start]]
        titles = [cells for line in header if (cells := dialect.cells(line.lstrip("#% ")))]
        labels = titles[-1] if titles and len(titles[-1]) == width else []

        def chunks() -> Iterator[np.ndarray]:
            rest, first = chain(head[start:], lines), start + 1
            while chunk := list(islice(rest, _CHUNK_LINES)):
                yield _parse(chunk, first, dialect, width, path)
                first += len(chunk)

        yield Table(header, labels, chunks())
