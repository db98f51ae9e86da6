"""Importing this module registers result files with gwpy, as the format ``dlwave``.

gwpy does not look for plugins, so the import is the registration::

    import pycbc_dlwave.gwpy
    residual = TimeSeries.read("event.hdf", "residual")
"""

import os
from typing import Any

from gwpy.io.utils import file_path
from gwpy.timeseries import TimeSeries, TimeSeriesDict

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.extraction.file import KIND, open_series
from pycbc_dlwave.extraction.series import IN_STRAIN_UNITS
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.types.span import Span

FORMAT = "dlwave"
_PRIORITY = 10
"""Above gwpy's own HDF5 reader, which would also claim the file."""


def _identify(origin: str, path: Any, /, *_: Any, **__: Any) -> bool:
    is_path = origin == "read" and isinstance(path, str | os.PathLike) and os.path.isfile(path)  # noqa: PTH113
    try:
        return is_path and kind_of(path) == KIND
    except InputError:
        return False


def _read_dict(
    source: Any, names: Any = IN_STRAIN_UNITS, start: Any = None, end: Any = None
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
    source: Any, name: str = "waveform", start: Any = None, end: Any = None, path: str | None = None
) -> TimeSeries:
    # `path` is what gwpy's HDF5 reader calls the name, and scripts written for it go on working.
    return _read_dict(source, [path or name], start, end)[path or name]


for _kind, _reader in ((TimeSeries, _read), (TimeSeriesDict, _read_dict)):
    _kind.read.registry.register_reader(FORMAT, _kind, _reader, force=True, priority=_PRIORITY)
    _kind.read.registry.register_identifier(FORMAT, _kind, _identify, force=True)
