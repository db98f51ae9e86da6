"""The strain of several detectors, sorted by detector."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.io.strain_files import as_source, join, open_parts
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, StrainSource, detector_of


def as_network(strain: Any, channel: str | Sequence[str] | None = None) -> dict[str, StrainSource]:
    """Wrap what `as_source` takes, a dictionary of them, or files of several detectors."""
    channels = [channel] if isinstance(channel, str) else list(channel or ())
    paths = strain if isinstance(strain, list | tuple) else [strain]
    if isinstance(strain, Mapping):
        wanted = {*channels, *map(detector_of, channels)} or set(map(str, strain))
        sources = [_named(strain[key], str(key), channels) for key in strain if str(key) in wanted]
    elif all(isinstance(path, str | os.PathLike) for path in paths):
        sources = list(_open_files(paths, channels))
    elif isinstance(strain, list | tuple):
        raise InputError("give several series as a dictionary by detector, such as {'H1': series}")
    else:
        sources = [as_source(strain, next(iter(channels), None))[0]]
    names = [source.detector or UNKNOWN_DETECTOR for source in sources]
    unnamed = len(sources) > 1 and UNKNOWN_DETECTOR in names
    if unnamed or len(set(names)) < max(len(sources), len(channels), 1):
        names = list(map(str, strain)) if isinstance(strain, Mapping) else names
        raise InputError(
            f"the strain is of the detectors [{', '.join(names)}]; give one strain for each, "
            "named as in H1:FILE L1:FILE, or {'H1': series, 'L1': series} in Python"
        )
    return dict(sorted(zip(names, sources, strict=True)))


def by_prefix(paths: Iterable[PathLike]) -> tuple[dict[str, list[str]], list[str]]:
    """Sort PyCBC's ``H1:FILE`` by detector, apart from the names with no such prefix."""
    files: dict[str, list[str]] = {}
    for name in (os.fspath(path) for path in paths):
        detector = "" if ":" not in name or Path(name).exists() else detector_of(name)
        files.setdefault(detector, []).append(name.partition(":")[2] if detector else name)
    shared = files.pop("", [])
    return files, shared


def _open_files(paths: Iterable[PathLike], channels: Sequence[str]) -> Iterator[StrainSource]:
    files, shared = by_prefix(paths)
    yield from (_named(own, name, channels) for name, own in files.items())
    wanted: list[str | None] = [each for each in channels if detector_of(each) not in files]
    for channel in (wanted or [None]) if shared else ():
        parts = open_parts(shared, channel, skip_others=len(wanted) > 1)
        for name in dict.fromkeys(part.detector for part in parts):
            yield join([part for part in parts if part.detector == name])


def _named(strain: Any, key: str, channels: Sequence[str]) -> StrainSource:
    """Wrap the strain that was given under a detector's or a channel's name."""
    detector = detector_of(key)
    own = (name for name in (key, *channels) if ":" in name and detector_of(name) == detector)
    source = as_source(strain, next(own, None))[0]
    if source.detector and detector not in ("", source.detector):
        raise InputError(f"the strain that was given for {key} is of {source.channel}")
    return source if source.detector else replace(source, channel=f"{detector}:STRAIN")
