"""How a text table splits its lines into cells, and how it spells its numbers."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

WHITE_SPACE = " "
"""As a delimiter, a space stands for any run of white space."""
DELIMITERS = (";", "\t", WHITE_SPACE, ",")
"""In order of preference. White space comes before the comma, so "1,5 2,5" is two numbers."""

_PLAIN = str.maketrans({"\ufeff": None, "\u2212": "-"})
# A spreadsheet's errors start with a hash too, and must not hide their row.
_HASH = re.compile(r"#(?!N/A|NAME\?|(?:DIV/0|VALUE|REF|NUM|NULL)!|#{2,}\s*[,;\t]\s*\d)")
# Segwizard's comments start with a semicolon.
_COMMENT = re.compile(rf"""[\s"]*(?:{_HASH.pattern}|%|//|```|;+\s*[A-Za-z][^;]*$)""")
_EXPONENT = r"(?:[ed][-+]?\d+)?"
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
"""A number such as 1,250, whose mark may be a decimal mark or may group thousands."""


def _compile_spelling(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    # A number may end in a point, as "12." does, but a comma there is a delimiter.
    fraction = r"(?:\.\d*)" if decimal_mark == "." else r"(?:,\d+)"
    groups = rf"(?P<mark>[{group_mark}' ])\d{{3}}(?:(?P=mark)\d{{3}})*"
    grouped = rf"[1-9]\d{{0,2}}{groups}{fraction}?"
    plain = rf"(?:\d+{fraction}?|[{decimal_mark}]\d+){_EXPONENT}"
    return re.compile(rf"[-+]?(?:{plain}|{grouped})", re.IGNORECASE)


_WITH_DECIMAL_POINT = _compile_spelling(".", ",")
_WITH_DECIMAL_COMMA = _compile_spelling(",", ".")


def normalise(line: str) -> str:
    """Return a line with plain digits, signs and spaces, and no line ending."""
    return unicodedata.normalize("NFKC", line).translate(_PLAIN).rstrip()


def is_comment(line: str) -> bool:
    """Say whether a whole line is a comment."""
    return bool(_COMMENT.match(line))


def is_number(cell: str) -> bool:
    """Say whether a cell is a number in any spelling."""
    spellings = (_WITH_DECIMAL_POINT, _WITH_DECIMAL_COMMA, _NOT_FINITE)
    return any(spelling.fullmatch(cell) for spelling in spellings)


def find_numbers(cells: Sequence[str]) -> range:
    """Return the columns of a row's first run of numbers. What follows a word is a remark."""
    numeric = [*map(is_number, cells), False]
    if not any(numeric):
        return range(0)
    start = numeric.index(True)
    return range(start, numeric.index(False, start))


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return a line's cells up to any comment. Empty cells keep their places, but at the end."""
    line = _HASH.split(line, maxsplit=1)[0]
    if delimiter == WHITE_SPACE:
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


@dataclass(frozen=True)
class Dialect:
    """A table's delimiter, and what its points and commas mean where a cell does not show it."""

    delimiter: str
    decimal_marks: frozenset[str]
    group_marks: frozenset[str]

    def split(self, line: str) -> list[str]:
        """Return the cells of a line. A comment has none."""
        line = normalise(line)
        return [] if is_comment(line) else split_cells(line, self.delimiter)

    def parse(self, cell: str) -> float:
        """Return a cell's number, or raise a ``ValueError`` that says why it has none."""
        if _NOT_FINITE.fullmatch(cell):
            return float(cell)
        if not is_number(cell):
            raise ValueError(f"{cell[:40]!r} is not a number" if cell else "a number is missing")
        digits = re.sub(r"[' ]", "", cell)
        if self._has_decimal_comma(cell):
            digits = digits.replace(".", "").replace(",", ".")
        else:
            digits = digits.replace(",", "")
        # Fortran writes its exponents with a D.
        return float(digits.lower().replace("d", "e"))

    def _has_decimal_comma(self, cell: str) -> bool:
        either_way = _EITHER_WAY.fullmatch(cell)
        if not either_way:
            return not _WITH_DECIMAL_POINT.fullmatch(cell)
        mark = either_way[1]
        is_decimal = mark in self.decimal_marks
        if is_decimal == (mark in self.group_marks):
            raise ValueError(
                f"{cell!r} is ambiguous: write {cell.replace(mark, '')} or "
                f"{cell.replace(mark, '.')}0, with a decimal point and no thousands separator"
            )
        return is_decimal == (mark == ",")


def find_dialect(lines: Sequence[str], *, one_column: bool) -> Dialect:
    """Return the dialect that makes numbers of the most of these normalised lines."""
    lines = [line for line in lines if not is_comment(line)]
    rows = {each: [split_cells(line, each) for line in lines] for each in DELIMITERS}

    def count_rows(delimiter: str) -> tuple[int, int]:
        """Count the rows of the expected width, and to settle a tie those with any number."""
        widths = [sum(map(is_number, cells)) for cells in rows[delimiter]]
        expected = sum(width == 1 if one_column else width > 1 for width in widths)
        return expected, sum(width > 0 for width in widths)

    delimiter = max(DELIMITERS, key=count_rows)
    cells = [cell for row in rows[delimiter] for cell in row]
    return Dialect(delimiter, *_find_marks(cells))


def _find_marks(cells: Sequence[str]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the decimal marks and the group marks of the cells that can be read only one way."""
    decimal_marks = set()
    group_marks = set()
    for cell in cells:
        if _EITHER_WAY.fullmatch(cell):
            continue
        if _WITH_DECIMAL_POINT.fullmatch(cell):
            decimal_marks |= {"."} & set(cell)
            group_marks |= {","} & set(cell)
        elif _WITH_DECIMAL_COMMA.fullmatch(cell):
            decimal_marks |= {","} & set(cell)
            group_marks |= {"."} & set(cell)
    if "," in decimal_marks:
        # Beside decimal commas, 2.048 may well be 2048.
        decimal_marks.discard(".")
    elif "." not in group_marks:
        decimal_marks.add(".")
    return frozenset(decimal_marks), frozenset(group_marks)
