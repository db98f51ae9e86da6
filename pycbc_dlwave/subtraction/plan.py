"""Share a scan's triggers among chunks of strain, and join what their fits give."""

import hashlib
import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.conditioning.low_frequency import DEFAULT_LOWS
from pycbc_dlwave.conditioning.whitening import PADDING_SECONDS
from pycbc_dlwave.detection.selection import Chunk
from pycbc_dlwave.detection.whole_signal import LONG_SECONDS
from pycbc_dlwave.family.basis import longest_seconds
from pycbc_dlwave.io.choices import list_names
from pycbc_dlwave.search.chunks import ChunkReader, Recording, merges_in, scan_margins
from pycbc_dlwave.search.jobs import Job
from pycbc_dlwave.search.result import Triggers
from pycbc_dlwave.subtraction.result import Catalogue
from pycbc_dlwave.types.span import Span, common_spans

logger = logging.getLogger(__name__)

LOUD_SNR = 40.0
QUIET_RATE = 2048
"""A quieter signal has an SNR under 2 above what this rate holds, and is fitted at it."""
SLOW_STEP_SECONDS = 1024
"""Slow strain is a multiple of this long, with its padding."""


def first_times(triggers: Triggers, reader: ChunkReader) -> np.ndarray:
    """Return a GPS time before which each signal is silent, or below the band."""
    cutoffs = (each.settings.low_frequency_cutoff for each in reader.detectors.values())
    low = max(
        min(cutoff or DEFAULT_LOWS.low for cutoff in cutoffs), triggers.family.lowest_frequency
    )
    lows = np.fmax(
        triggers.events["f_lower"] * (triggers.events["f_lower"] > DEFAULT_LOWS.low), low
    )
    seconds = [
        longest_seconds(*each) for each in zip(triggers.events["chirp_mass"], lows, strict=True)
    ]
    return triggers.events["time"] - seconds


def _share_out(triggers: Triggers, reader: ChunkReader) -> Iterator[tuple[Chunk, np.ndarray, bool]]:
    """Yield chunks, each with a mask of its own signals, and whether those are loud.

    A signal belongs to the last chunk that it sounds in, which as a rule holds its merger. A loud
    one has a short chunk to itself, since its higher rate takes more memory.
    """
    chunks = list(reader.chunks())
    times = triggers.events["time"]
    starts = first_times(triggers, reader)
    owners = np.searchsorted([chunk.mergers.start for chunk in chunks], times, "right") - 1
    for index, chunk in enumerate(chunks):
        is_own = (owners == index) & (starts < chunk.mergers.end)
        is_loud = is_own & (triggers.events["snr"] > LOUD_SNR) & merges_in(times, chunk.mergers)
        for row in np.flatnonzero(is_loud):
            (span,) = common_spans([scan_margins(reader.family).shifted(times[row])], [chunk.span])
            own = Chunk(reader.in_whole_seconds(span), Span(times[row], times[row]))
            yield own, np.arange(len(times)) == row, True
        if (is_own & ~is_loud).any():
            yield chunk, is_own & ~is_loud, False


def plan_fits(triggers: Triggers, reader: ChunkReader) -> tuple[list[Job[Catalogue]], list[float]]:
    """Return the jobs that fit the signals which sound in the strain, and those signals' times."""
    times = triggers.events["time"]
    starts = first_times(triggers, reader)
    light = replace(triggers, series={}, psds={}, background=np.empty(0))
    jobs = []
    expected = []
    for chunk, is_own, is_loud in _share_out(triggers, reader):
        start, end = chunk.span
        needed = end - min(starts[is_own].min(), start) + PADDING_SECONDS
        steps = math.ceil(min(needed, LONG_SECONDS.end) / SLOW_STEP_SECONDS)
        seconds = steps * SLOW_STEP_SECONDS - PADDING_SECONDS
        sounds = is_own | ((times > end - seconds) & (starts < end))
        near = light.select(sounds)
        work = partial(_fit, chunk.mergers, near, is_own[sounds], tuple(reader.detectors))
        choices = _digest(near), is_own[sounds].tolist()
        jobs.append(Job(chunk, work, choices, seconds, None if is_loud else QUIET_RATE))
        expected += times[is_own].tolist()
    return jobs, expected


def _digest(triggers: Triggers) -> str:
    tables = (triggers.events, *triggers.detectors.values())
    return hashlib.sha256(b"".join(table.tobytes() for table in tables)).hexdigest()


def _fit(
    mergers: Span,
    triggers: Triggers,
    is_own: np.ndarray,
    detectors: tuple[str, ...],
    recordings: Mapping[str, Recording],
) -> Catalogue:
    # Imported here, so that a run on other processes loads no Keras in this one.
    from pycbc_dlwave.subtraction.joint_fit import fit_chunk

    return fit_chunk(recordings, mergers, triggers, is_own, detectors)


def join_fits(empty: Catalogue, parts: Iterable[Catalogue], expected: list[float]) -> Catalogue:
    """Put the chunks' signals end to end, and say so if any that were expected are not there."""
    parts = [empty, *parts]
    events = np.concatenate([part.events for part in parts])
    if expected and not len(events):
        raise InputError(
            "the strain holds too little of any trigger's signal to fit it; give the strain that "
            "was scanned, before any subtraction"
        )
    missing = np.setdiff1d(expected, events["time"])
    if len(missing):
        logger.warning(
            "left out %s, of whose signal the strain holds too little: GPS %s",
            counted(len(missing), "trigger"),
            list_names([f"{time:.2f}" for time in missing]),
        )
    fits = [fit for part in parts for fit in part.fits]
    order = np.argsort(events["time"], kind="stable")
    return replace(empty, events=events[order], fits=[fits[row] for row in order])
