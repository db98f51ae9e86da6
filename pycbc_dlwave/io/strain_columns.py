"""Strain as columns of numbers: text and CSV, NumPy's .npy, and WAV."""

import logging
import re
import struct
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.io.choices import label_channel
from pycbc_dlwave.io.formats import read_head, wrong_format
from pycbc_dlwave.io.series import MAX_SAMPLE_RATE, check_real, check_start_time
from pycbc_dlwave.io.tables import open_table
from pycbc_dlwave.types.strain import Strain, StrainSource, detector_of

logger = logging.getLogger(__name__)

MAX_TEXT_BYTES = 4 * 2**30
MAX_TEXT_SAMPLES = 8192 * 16384
MAX_TIME_ERROR = 0.25
"""Samples by which a printed time may miss its place. A lost row moves the rest by a whole one."""
_NPY_CHUNK_ROWS = 2**20
_LEAST_GPS_TIME = 1e8
"""Smaller numbers are taken for frequencies or durations, when a wrong file is described."""
_LEAST_LIKELY_RATE = 1024
"""Rows a unit of the first column. A table with fewer may well be a PSD."""
_TIME_LABEL = re.compile(r"(gps|time|t\b)", re.IGNORECASE)
_STRAIN_LABEL = re.compile(r".*strain|h\b", re.IGNORECASE)
_FORMATS = (
    "strain in columns has the GPS time and the strain, or is GWOSC text, whose header has the "
    "lines 'This file has N samples per second' and 'starting GPS T duration D'"
)


def open_text_strain(path: Path, wanted: str | None) -> StrainSource:
    """Check text from end to end, and keep its samples in a scratch file."""
    require_file(path, MAX_TEXT_BYTES)
    # A spreadsheet may have split the header's words into cells.
    words = re.sub(r'[\s,;"]+', " ", read_head(path))
    rate = re.search(r"(\S+) samples per second", words, re.IGNORECASE)
    span = re.search(r"starting GPS (\d+(?:\.\d+)?) duration (\d+)", words, re.IGNORECASE)
    if rate and span and rate[1].isdecimal():
        # The title reads "strain for <event or run> for <detector>".
        named = re.findall(r"FOR ([A-Z]\d)\b", words.upper())
        channel = label_channel(named[-1] if named else "", wanted, path)
        return _open_gwosc_text(path, int(rate[1]), float(span[1]), int(span[2]), channel)
    with open_table(path, one_column=False) as table:
        detectors = filter(None, map(detector_of, table.labels))
        channel = label_channel(next(detectors, ""), wanted, path)
        return _spool_timed_rows(table.chunks, table.labels, channel, path)


def _open_gwosc_text(
    path: Path, rate: int, start: float, duration: int, channel: str
) -> StrainSource:
    size = rate * duration
    _check_size(size, path)
    check_start_time(start, str(path))
    spool = Spool()
    with open_table(path, one_column=True) as table:
        for chunk in table.chunks:
            if chunk.shape[1] != 1:
                raise InputError(f"{path} has {chunk.shape[1]} columns, and GWOSC text has one")
            spool.append(chunk)
            if spool.size > size:
                raise InputError(f"{path} has more samples than the {size} in its header")
    if spool.size < size:
        raise InputError(
            f"{path} is truncated: it has {spool.size} samples, where its header promises {size}"
        )
    return StrainSource(spool.fetch, size, rate, start, channel)


def _check_size(size: int, path: Path) -> None:
    if size > MAX_TEXT_SAMPLES:
        raise InputError(
            f"{path} has {size} samples or more; the limit for text and .npy is "
            f"{MAX_TEXT_SAMPLES}, and HDF5 has none"
        )


def open_npy_strain(path: Path, wanted: str | None) -> StrainSource:
    """Read the rows of time and strain that PyCBC's ``TimeSeries.save`` writes."""
    try:
        rows = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is truncated or damaged, or is not numbers: {error}") from None
    check_real(rows.dtype, str(path))
    if rows.ndim != 2:
        raise wrong_format(path, "samples with no times", "strain", _FORMATS)
    if len(rows) == 2:
        rows = rows.T  # As from `numpy.save(path, [times, strain])`.
    _check_size(len(rows), path)
    starts = range(0, len(rows), _NPY_CHUNK_ROWS)
    chunks = (rows[first : first + _NPY_CHUNK_ROWS] for first in starts)
    return _spool_timed_rows(chunks, [], label_channel("", wanted, path), path)


def _spool_timed_rows(
    chunks: Iterable[np.ndarray], labels: Sequence[str], channel: str, path: Path
) -> StrainSource:
    """Check that every row's time lies on one grid, and keep the strain in a scratch file."""
    filled = (chunk for chunk in chunks if len(chunk))
    first_rows = next(filled, np.empty((0, 0)))
    if len(first_rows) < 2:
        raise wrong_format(path, _describe_rows(first_rows), "strain", _FORMATS)
    time_column, strain_column = _find_columns(first_rows, labels, path)
    start = float(first_rows[0, time_column])
    rate = _find_rate(first_rows[:, [time_column, strain_column]], path)
    check_start_time(start, str(path))

    spool = Spool()
    for rows in chain([first_rows], filled):
        indices = spool.size + np.arange(len(rows))
        errors = (rows[:, time_column] - start) * rate - indices
        misplaced = np.flatnonzero(~(abs(errors) <= MAX_TIME_ERROR))
        if len(misplaced):
            row = misplaced[0]
            raise _uneven_times(path, indices[row], rows[row, time_column])
        spool.append(rows[:, strain_column])
        _check_size(spool.size, path)
    return StrainSource(spool.fetch, spool.size, rate, start, channel)


def _find_columns(rows: np.ndarray, labels: Sequence[str], path: Path) -> tuple[int, int]:
    """Return the columns of the time and of the strain."""
    times = [index for index, label in enumerate(labels) if _TIME_LABEL.match(label)]
    strains = [index for index, label in enumerate(labels) if _STRAIN_LABEL.match(label)]
    if rows.shape[1] == 2:
        return (1, 0) if times == [1] else (0, 1)
    if len(times) == 1 and len(strains) == 1 and times != strains:
        return times[0], strains[0]
    raise wrong_format(path, _describe_rows(rows), "strain", _FORMATS)


def _find_rate(rows: np.ndarray, path: Path) -> int:
    """Return the whole sample rate nearest to that of rows of time and strain."""
    steps = np.diff(rows[:, 0].astype(np.float64))
    usual_step = np.median(steps)
    # Two neighbours may each be off by the largest error.
    uneven = np.flatnonzero(~(abs(steps - usual_step) < 2 * MAX_TIME_ERROR * usual_step))
    rate = 0.0 if len(uneven) else 1 / steps.mean()
    if rate < _LEAST_LIKELY_RATE and (_is_segment_list(rows) or _is_spectrum(rows)):
        raise wrong_format(path, _describe_rows(rows), "strain", _FORMATS)
    if len(uneven):
        row = uneven[0] + 1
        raise _uneven_times(path, row, rows[row, 0])
    if not 1 <= rate <= MAX_SAMPLE_RATE:
        raise InputError(f"the sample rate is {rate:.10g} Hz in {path}; give its times in seconds")
    return round(rate)


def _uneven_times(path: Path, row: int, time: float) -> InputError:
    return InputError(
        f"{path}: the time {time:.15g} of sample {row + 1} is out of step. Times must rise evenly, "
        "at a whole number of Hz, and be saved in float64 or with 6 decimal places or more; "
        "write NaN for strain that is missing"
    )


def _is_segment_list(rows: np.ndarray) -> bool:
    return bool(np.count_nonzero((rows > _LEAST_GPS_TIME).all(axis=0)) >= 2)


def _is_spectrum(rows: np.ndarray) -> bool:
    return bool(rows.size and (rows >= 0).all() and rows[:, 0].max() < _LEAST_GPS_TIME)


def _describe_rows(rows: np.ndarray) -> str:
    """Say what a table that is not strain appears to be."""
    count, width = rows.shape
    if count == 0:
        return "a table with no numbers"
    if width == 1:
        return "one column of numbers with no times"
    if _is_segment_list(rows):
        return "a segment list"
    if _is_spectrum(rows):
        return "a PSD or an ASD"
    if width == 3 and (rows >= 0).all():
        return "a gating file"
    return "a single row of numbers" if count == 1 else f"a table of {width} columns"


def open_wav_strain(path: Path, wanted: str | None) -> StrainSource:
    """Read a sound file as gwpy does: from time 0, and at the scale that the file has."""
    from scipy.io import wavfile

    try:
        rate, samples = wavfile.read(path, mmap=True)
    except (ValueError, EOFError, struct.error, ZeroDivisionError, UnboundLocalError) as error:
        raise InputError(f"{path} is truncated or damaged, or is not plain WAV: {error}") from None
    if samples.ndim != 1 or samples.dtype.kind == "u" or not 1 <= rate <= MAX_SAMPLE_RATE:
        advice = "strain in WAV is one track of floats or of 16-bit integers"
        raise wrong_format(path, "a sound recording", "strain", advice)
    logger.warning(
        "%s is WAV, which keeps neither the GPS start nor the scale of strain: times count from "
        "the start of the file, and amplitudes are in its units",
        path,
    )
    return StrainSource.holding(Strain(samples, rate, 0.0), label_channel("", wanted, path))
