"""Segment lists: the GPS times at which strain is fit to search."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.io.tables import open_table
from pycbc_dlwave.types.span import Span, merge_spans

MAX_BYTES = 2**26
DURATION_ROUNDING = 1.0
"""Seconds by which a stated duration may differ from its start and end."""


def read_segments(segments: Any) -> tuple[Span, ...]:
    """Return the spans of a file, of a gwpy ``DataQualityFlag``, or of any pairs of GPS times."""
    if isinstance(segments, str | os.PathLike):
        where, spans = os.fspath(segments), _read_file(Path(segments))
    else:
        try:
            pairs = getattr(segments, "active", segments)
            where, spans = (
                "the segment list",
                [Span(seconds_from(a), seconds_from(b)) for a, b in pairs],
            )
        except (TypeError, ValueError):
            raise InputError(
                f"segments is {segments!r}; give a file, or (start, end) GPS times"
            ) from None
    for span in spans:
        if not span.duration >= 0:
            raise InputError(
                f"{where} has the segment {span}, which is not a start and a later end"
            )
    return merge_spans(spans)


def _read_file(path: Path) -> list[Span]:
    require_file(path, MAX_BYTES)
    with open_table(path, one_column=False) as table:
        rows = np.concatenate(list(table.chunks))
    width = rows.shape[1]
    # GWOSC lists start, end and duration; segwizard puts a count in front.
    rows = rows[:, 1:] if width == 4 else rows
    misfit = abs(np.diff(rows[:, :2]) - rows[:, 2:3]) > DURATION_ROUNDING
    if not 2 <= width <= 4 or misfit.any():
        raise InputError(
            f"the columns of {path} are not a segment list's: start and end, with a "
            "duration after them, or a count before and a duration after"
        )
    return [Span(*row) for row in rows[:, :2].tolist()]
