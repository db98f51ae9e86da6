"""Importing this module registers result files with gwpy, as the format ``dlwave``.

gwpy does not look for plugins, so the import is the registration::

    import pycbc_dlwave.gwpy
    residual = TimeSeries.read("event.hdf", "residual")
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import IO, SupportsFloat

from gwpy.io.utils import file_path
from gwpy.timeseries import TimeSeries, TimeSeriesDict

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.extraction.file import KIND, open_series
from pycbc_dlwave.extraction.series import IN_STRAIN_UNITS
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.types.span import Span

FORMAT = "dlwave"
_PRIORITY = 10
"""Above gwpy's own HDF5 reader, which would also claim the file."""


def _identify(origin: str, path: PathLike | None, /, *_: object, **__: object) -> bool:
    if origin != "read" or not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        return False
    try:
        return kind_of(path) == KIND
    except InputError:
        return False


def _read_dict(
    source: PathLike | IO[bytes],
    names: Iterable[str] = IN_STRAIN_UNITS,
    start: SupportsFloat | None = None,
    end: SupportsFloat | None = None,
) -> TimeSeriesDict:
    channel, series = open_series(file_path(source))
    style = SeriesStyle("gwpy", channel or None, channel or None)
    found = TimeSeriesDict()
    for name in names:
        if name not in series:
            raise InputError(f"a result has no series {name!r}; choose from {', '.join(series)}")
        strain = series[name]
        first = strain.span.start if start is None else float(start)
        last = strain.span.end if end is None else float(end)
        kept = strain.indices(Span(first, last))
        strain = strain.starting_at(kept.start, strain.samples[kept])
        found[name] = style.series(strain, whitened=name not in IN_STRAIN_UNITS)
    return found


def _read(
    source: PathLike | IO[bytes],
    name: str = "waveform",
    start: SupportsFloat | None = None,
    end: SupportsFloat | None = None,
    path: str | None = None,
) -> TimeSeries:
    # `path` is what gwpy's HDF5 reader calls the name, and scripts written for it go on working.
    return _read_dict(source, [path or name], start, end)[path or name]


for _kind, _reader in ((TimeSeries, _read), (TimeSeriesDict, _read_dict)):
    _kind.read.registry.register_reader(FORMAT, _kind, _reader, force=True, priority=_PRIORITY)
    _kind.read.registry.register_identifier(FORMAT, _kind, _identify, force=True)
