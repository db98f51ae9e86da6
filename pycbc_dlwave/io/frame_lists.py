"""Lists of strain files: LAL caches, Virgo's FFL, and plain lists of paths."""

import logging
import os
import re
from pathlib import Path
from urllib.parse import unquote, urlparse

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.io.choices import list_names
from pycbc_dlwave.io.formats import decode, read_head
from pycbc_dlwave.io.limits import read_unpacked

logger = logging.getLogger(__name__)

MAX_LIST_BYTES = 2**26
MAX_LIST_LINES = 500_000
_SUFFIXES = (".lcf", ".cache", ".ffl")
_ENTRY = re.compile(r"(^|/)[^/\s]+\.(gwf|hdf5?|h5|ffl)(\s+[\d.]+){0,4}$")
_STANDARD_NAME = re.compile(r"[^-]+-[^-]+-\d+-\d+\..+")
"""Observatory, description, GPS start and duration (LIGO-T010150), which identify a frame."""


def is_frame_list(path: Path) -> bool:
    """Say whether a text file lists files, by its name or its first line."""
    if path.name.lower().removesuffix(".gz").endswith(_SUFFIXES):
        return True
    lines = _content_lines(read_head(path))
    return bool(lines and _ENTRY.search(next(iter(lines))))


def read_frame_list(path: Path) -> list[Path]:
    """Return the files that a list names, one copy of each. Those that are missing are gaps."""
    copies: dict[tuple[str, int], Path] = {}
    missing = []
    for entry, folder in _read_entries(path, seen=set()):
        file = _locate(entry, folder)
        if file is None:
            missing.append(entry)
        else:
            identity = file.name if _STANDARD_NAME.fullmatch(file.name) else str(file)
            copies.setdefault((identity, file.stat().st_size), file)

    # A data server lists each frame once for every place that has it.
    found_names = {file.name for file in copies.values()}
    missing = [entry for entry in missing if Path(entry).name not in found_names]
    remote = [entry for entry in missing if "://" in entry and not entry.startswith("file:")]
    if remote:
        raise InputError(
            f"{path} lists {remote[0]}, which is not a local file; fetch it, or ask the data "
            "server for file:// addresses"
        )
    if missing and not copies:
        raise InputError(f"none of the files that {path} lists exists: {list_names(missing)}")
    if missing:
        logger.warning("%s lists files that are missing, as gaps: %s", path, list_names(missing))
    return list(copies.values())


def _content_lines(text: str) -> dict[str, int]:
    """Return each line that is not empty or a comment, with its number."""
    lines = (line.strip() for line in text.splitlines())
    return {
        line: number for number, line in enumerate(lines, 1) if line and not line.startswith("#")
    }


def _read_entries(path: Path, seen: set[Path]) -> list[tuple[str, Path]]:
    """Return each path or URL, with the folder of the list that names it."""
    seen.add(path.resolve())
    content = read_unpacked(path, "a list of frames", MAX_LIST_BYTES, MAX_LIST_LINES)
    entries = []
    for line, number in _content_lines(decode(content)).items():
        try:
            entry = _parse_entry(line)
        except (RuntimeError, TypeError, ValueError):
            raise InputError(
                f"{path}, line {number}: {line[:80]!r} is not a LAL cache entry, an FFL entry or "
                "a path"
            ) from None
        inner_list = _locate(entry, path.parent) if entry.endswith(".ffl") else None
        if inner_list is None:
            entries.append((entry, path.parent))
        elif inner_list.resolve() not in seen:
            entries += _read_entries(inner_list, seen)
    return entries


def _parse_entry(line: str) -> str:
    """Return the path or URL on a line."""
    # gwpy's parser takes neither spaces in folders nor LAL's "-" for an unknown start or duration.
    line = re.sub(r"/.*/", lambda folders: folders[0].replace(" ", "\0"), line)
    fields = line.split()
    fields[2:4] = ["0" if field == "-" else field for field in fields[2:4]]
    if len(fields) == 1 or fields[0].endswith(".ffl"):
        entry = fields[0]
    else:
        from gwpy.io.cache import read_cache_entry

        entry = read_cache_entry(" ".join(fields), gpstype=float)
    return entry.replace("\0", " ")


def _locate(entry: str, folder: Path) -> Path | None:
    """Return the local file of an entry, which may be relative to its list's folder."""
    listed = unquote(urlparse(entry).path) if entry.startswith("file:") else entry
    places = (Path(listed), folder / listed)
    # Unlike `Path.is_file`, this does not raise for a name that is too long.
    return next((place for place in places if os.path.isfile(place)), None)  # noqa: PTH113
