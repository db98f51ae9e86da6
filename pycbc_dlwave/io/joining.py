"""Lay the sources of several files end to end, as one."""

import bisect
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.span import Span, merge_spans
from pycbc_dlwave.types.strain import HardwareInjection, StrainSource

MAX_GAP_SAMPLES = 2**27
"""The most NaN that one read fills in between files: 1 GiB, or 9 hours at 4096 Hz."""
MAX_GRID_ERROR = 0.01
"""Samples by which a file may miss the first one's grid. GPS times in float64 miss it by 0.004."""


def join(parts: list[StrainSource]) -> StrainSource:
    """Lay parts end to end, with NaN in the gaps between them."""
    parts = sorted(parts, key=lambda part: part.start_time)
    head = parts[0]
    rate = head.sample_rate
    for early, late in pairwise(parts):
        _check_neighbours(early, late, head.start_time)
    starts = [round((part.start_time - head.start_time) * rate) for part in parts]

    def fetch(first: int, stop: int) -> np.ndarray:
        touched = range(max(bisect.bisect(starts, first) - 1, 0), bisect.bisect_left(starts, stop))
        if stop - first - sum(parts[index].size for index in touched) > MAX_GAP_SAMPLES:
            asked = Span(first / rate, stop / rate).shifted(head.start_time)
            raise InputError(
                f"GPS {asked} has more than {MAX_GAP_SAMPLES // rate} s between its files; give "
                "files that lie together, or a time within one of them"
            )
        samples = np.full(max(stop - first, 0), np.nan)
        for index in touched:
            part = parts[index]
            start = starts[index]
            low = max(first, start)
            high = min(stop, start + part.size)
            if low < high:
                samples[low - first : high - first] = part.fetch(low - start, high - start)
        return samples

    held = [
        span
        for part in parts
        for span in ((part.span,) if part.available is None else part.available)
    ]
    return replace(
        head,
        fetch=fetch,
        size=starts[-1] + parts[-1].size,
        files=tuple(dict.fromkeys(name for part in parts for name in part.files)),
        available=merge_spans(held, closer_than=0.5 / rate),
        hardware_injections=_join_injections(parts),
    )


def _check_neighbours(early: StrainSource, late: StrainSource, origin: float) -> None:
    names = f"{early.files[0]} and {late.files[0]}"
    rate = early.sample_rate
    if early.detector != late.detector:
        raise InputError(
            f"{names} hold {early.channel or 'unnamed strain'} and "
            f"{late.channel or 'unnamed strain'}; give one detector, or pick it with "
            f"--channel-name {early.detector or late.detector}"
        )
    if late.sample_rate != rate:
        raise InputError(f"{names} have different rates, {rate} and {late.sample_rate} Hz")
    if late.start_time < early.span.end - 0.5 / rate:
        shared = Span(late.start_time, min(early.span.end, late.span.end))
        raise InputError(f"{names} overlap at GPS {shared}; give each time once")
    offset = (late.start_time - origin) * rate
    if abs(offset - round(offset)) > MAX_GRID_ERROR:
        raise InputError(f"{names} are not on one grid of samples; resample one of them")


def _join_injections(parts: list[StrainSource]) -> tuple[HardwareInjection, ...]:
    """Return the parts' injections. One that runs from a file into the next is one."""
    spans: dict[str, list[Span]] = {}
    for part in parts:
        for injection in part.hardware_injections:
            spans.setdefault(injection.kind, []).append(injection.span)
    joined = (HardwareInjection(span, kind) for kind in spans for span in merge_spans(spans[kind]))
    return tuple(sorted(joined))
