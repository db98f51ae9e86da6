"""Open strain files of any format as one source, which reads only what is asked of it."""

import bisect
import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingChoiceError
from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.common.hdf import hdf_datasets, reading_hdf
from pycbc_dlwave.common.spool import Spool
from pycbc_dlwave.io.choices import choose_channel, label_channel
from pycbc_dlwave.io.series import SeriesStyle, check_real, rate_from_delta_t, source_from_series
from pycbc_dlwave.io.tables import open_table
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

logger = logging.getLogger(__name__)

MAX_WHOLE_FILE_BYTES = 4 * 2**30
"""For text, which cannot be read in part."""
MAX_TEXT_SAMPLES = 2 * 4096 * 16384
CACHE_SUFFIXES = (".lcf", ".cache")
_TIMING_ATTRIBUTES = (("Xstart", "Xspacing"), ("start_time", "delta_t"), ("x0", "dx"))
"""GWOSC's, PyCBC's and gwpy's."""


def as_source(strain: Any, channel: str | None = None) -> tuple[StrainSource, SeriesStyle]:
    """Wrap a series, a path or a list of paths."""
    if isinstance(strain, StrainSource):
        return strain, SeriesStyle()
    paths = strain if isinstance(strain, list | tuple) else [strain]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return open_strain(paths, channel), SeriesStyle()
    return source_from_series(strain, channel)


def open_strain(paths: Iterable[PathLike], channel: str | None = None) -> StrainSource:
    """Open frames, caches, HDF5 and text, given in any order, as one stretch of one channel."""
    return join(open_parts(paths, channel))


def open_parts(
    paths: Iterable[PathLike], channel: str | None, *, skip_others: bool = False
) -> list[StrainSource]:
    """Return each file's stretches. The first of a part's files holds it; a second lists that."""
    files = {path.resolve(): (path, name) for name in _expand(paths) for path in _listed(name)}
    if not files:
        raise InputError("no strain file was given, or none that a cache lists exists")
    parts, frames, absences = [], None, []
    for path, name in files.values():
        with path.open("rb") as file:
            is_frame = file.read(4) == b"IGWD"
        try:
            if is_frame:
                from pycbc_dlwave.io.frames import FrameReader

                frames = frames or FrameReader(channel)
                found = frames.open(path)
            else:
                found = (
                    _open_hdf(path, channel) if h5py.is_hdf5(path) else [_open_text(path, channel)]
                )
        except MissingChoiceError as error:
            absences.append(error)
            if not skip_others or len(absences) == len(files):
                raise
        else:
            parts += [replace(part, files=(str(path), str(name))) for part in found]
    return parts


def _expand(paths: Iterable[PathLike]) -> Iterator[Path]:
    for path in paths:
        matches = [] if Path(path).exists() else sorted(glob.glob(os.fspath(path)))  # noqa: PTH207
        for match in matches or [os.fspath(path)]:
            require_file(match)
            yield Path(match)


def _listed(path: Path) -> Iterator[Path]:
    """Yield the files that a LAL cache lists, or the file itself."""
    if path.suffix not in CACHE_SUFFIXES:
        yield path
        return
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.startswith("#"):
            continue
        fields = line.strip().split(maxsplit=4)
        if len(fields) not in (1, 5) or urlparse(fields[-1]).scheme not in ("", "file"):
            raise InputError(
                f"{path}, line {number}: {line[:80]!r} is not a LAL cache entry for a local file"
            )
        entry = fields[-1]
        listed = Path(unquote(urlparse(entry).path) if entry.startswith("file:") else entry)
        if found := [place for place in (listed, path.parent / listed) if place.is_file()]:
            yield found[0]
        else:
            logger.warning("%s lists %s, which is missing", path, listed)


def _open_hdf(path: Path, wanted: str | None) -> list[StrainSource]:
    with reading_hdf(path) as file:
        if "format_version" in file.attrs and str(file.attrs.get("format")).startswith("pycbc_dl"):
            raise InputError(f"{path} is a {file.attrs['format']} file, not strain")
        channels: dict[str, list[StrainSource]] = {}
        for name, dataset in hdf_datasets(file).items():
            attributes = dataset.attrs
            timing = [keys for keys in _TIMING_ATTRIBUTES if set(keys) <= set(attributes)]
            if not timing or name.startswith("quality/") or attributes.get("xunit", "s") != "s":
                continue
            start, delta_t = (float(attributes[key]) for key in timing[0])
            if delta_t <= 1:
                fetch = partial(_fetch_hdf, path, name)
                part = StrainSource(fetch, len(dataset), rate_from_delta_t(delta_t), start)
                # PyCBC keeps the segments of a detector as H1/<GPS start>.
                channels.setdefault(re.sub(r"/\d+$", "", name), []).append(part)
        if list(channels) in (["strain/Strain"], ["data"]):
            detector = file["meta/Detector"].asstr()[()] if "meta/Detector" in file else ""
            channel, parts = label_channel(detector, wanted, path), next(iter(channels.values()))
        else:
            channel = choose_channel(list(channels), wanted, path)
            parts = channels[channel]
    return [replace(part, channel=channel) for part in parts]


def _fetch_hdf(path: Path, name: str, first: int, stop: int) -> np.ndarray:
    with reading_hdf(path) as file:
        check_real(file[name].dtype, str(path))
        return file[name][first:stop]


def _open_text(path: Path, wanted: str | None) -> StrainSource:
    """Check GWOSC text from end to end, and keep its samples in a scratch file."""
    require_file(path, MAX_WHOLE_FILE_BYTES)
    with open_table(path, one_column=True) as table:
        header = re.sub(r'[\s,;"]+', " ", " ".join(table.header))
        rate = re.search(r"(\d+) samples per second", header, re.IGNORECASE)
        span = re.search(r"starting GPS (\d+(?:\.\d+)?) duration (\d+)", header, re.IGNORECASE)
        if not rate or not span:
            raise InputError(
                f"{path} is not a frame, HDF5 or GWOSC text, whose header has the lines 'This file "
                "has N samples per second' and 'starting GPS T duration D'"
            )
        size = int(rate[1]) * int(span[2])
        if size > MAX_TEXT_SAMPLES:
            raise InputError(f"{path} has {size} samples; the limit for text is {MAX_TEXT_SAMPLES}")
        spool = Spool()
        for chunk in table.chunks:
            if chunk.shape[1] != 1:
                raise InputError(f"{path} has {chunk.shape[1]} columns, and GWOSC text has one")
            spool.append(chunk)
            if spool.size > size:
                break
    if spool.size != size:
        found = f"is truncated: it has {spool.size}" if spool.size < size else "has more"
        raise InputError(f"{path} {found} samples, where its header promises {size}")
    detector = re.search(r"for ([A-Z]\d)\b", header)
    channel = label_channel(detector[1] if detector else "", wanted, path)
    return StrainSource(spool.fetch, size, int(rate[1]), float(span[1]), channel)


def join(parts: list[StrainSource]) -> StrainSource:
    """Lay parts end to end, with NaN in the gaps between them."""
    parts = sorted(parts, key=lambda part: part.start_time)
    head, rate = parts[0], parts[0].sample_rate
    offsets = [(part.start_time - head.start_time) * rate for part in parts]
    for (early, late), offset in zip(pairwise(parts), offsets[1:], strict=True):
        names = f"{early.files[0]} and {late.files[0]}"
        if early.detector != late.detector:
            raise InputError(f"{names} hold {early.channel} and {late.channel}; give one detector")
        if late.sample_rate != rate:
            raise InputError(f"{names} have different rates, {rate} and {late.sample_rate} Hz")
        if late.start_time < early.span.end - 0.5 / rate:
            shared = Span(late.start_time, min(early.span.end, late.span.end))
            raise InputError(f"{names} overlap at GPS {shared}; give each time once")
        if abs(offset - round(offset)) > 0.01:
            raise InputError(f"{names} are not on one grid of samples; resample one of them")
    starts = [round(offset) for offset in offsets]

    def fetch(first: int, stop: int) -> np.ndarray:
        samples = np.full(stop - first, np.nan)
        for index in range(bisect.bisect(starts, first) - 1, bisect.bisect_left(starts, stop)):
            part, start = parts[index], starts[index]
            low, high = max(first, start), min(stop, start + part.size)
            if low < high:
                samples[low - first : high - first] = part.fetch(low - start, high - start)
        return samples

    files = tuple(dict.fromkeys(name for part in parts for name in part.files))
    return replace(head, fetch=fetch, size=starts[-1] + parts[-1].size, files=files)
