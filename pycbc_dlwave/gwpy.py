"""Importing this module registers result files with gwpy, as the format ``dlwave``.

gwpy does not look for plugins, so the import is the registration::

    import pycbc_dlwave.gwpy
    residual = TimeSeries.read("event.hdf", "residual")
    waveforms = TimeSeriesDict.read("network.hdf")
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
from pycbc_dlwave.extraction.file import GWPY_GROUP, KIND, StoredSeries, open_series
from pycbc_dlwave.extraction.whole import WHOLE_SERIES, is_whitened, whole_series
from pycbc_dlwave.io.detectors import find_key
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.types.span import Span

FORMAT = "dlwave"
_DEFAULT_SERIES = ("waveform", "residual")
_PRIORITY = 10
"""Above gwpy's own HDF5 reader, which would also claim the file."""


def _identify(origin: str, path: PathLike | None, /, *_: object, **__: object) -> bool:
    if origin != "read" or not isinstance(path, str | os.PathLike) or not Path(path).is_file():
        return False
    try:
        return kind_of(path) == KIND
    except InputError:
        return False


def _locate(
    members: dict[str, StoredSeries], default: str, name: str, path: str
) -> tuple[StoredSeries, str]:
    """Return the detector and the series of a name such as ``residual``, ``H1`` or ``H1/residual``.

    A series alone is of the ``default`` key, and a detector alone is its waveform.
    """
    name = name.replace(GWPY_GROUP, "")
    if name in members[default]:
        return members[default], name
    wanted, _, rest = (name, "", "") if name in members else name.partition("/")
    by_group = {series.group.lstrip("/"): series for series in members.values()}
    channels = {key: series.channel for key, series in members.items()}
    choices = ", ".join([*filter(None, members), *members[default]])
    try:
        series = by_group.get(wanted) or members[find_key(channels, wanted, path)]
    except InputError:
        series = None
    if series is None or (rest or "waveform") not in series:
        raise InputError(f"a result has no series {name!r}; choose from {choices}")
    return series, rest or "waveform"


def _read_dict(
    source: PathLike | IO[bytes],
    names: Iterable[str] | None = None,
    start: SupportsFloat | None = None,
    end: SupportsFloat | None = None,
    detector: str | None = None,
) -> TimeSeriesDict:
    path = str(file_path(source))
    members, default = open_series(path)
    if detector is not None:
        default = find_key({key: each.channel for key, each in members.items()}, detector, path)
    if names is None:
        names = _DEFAULT_SERIES if detector or "" in members else list(members)

    found = TimeSeriesDict()
    for asked in names:
        series, name = _locate(members, default, str(asked), path)
        strain = whole_series(series, name) if name in WHOLE_SERIES else series[name]
        first = strain.span.start if start is None else float(start)
        last = strain.span.end if end is None else float(end)
        kept = strain.indices(Span(first, last))
        strain = strain.starting_at(kept.start, strain.samples[kept])
        style = SeriesStyle("gwpy", series.channel or None, series.channel or None)
        found[asked] = style.series(strain, whitened=is_whitened(name))
    return found


def _read(
    source: PathLike | IO[bytes],
    name: str = "waveform",
    start: SupportsFloat | None = None,
    end: SupportsFloat | None = None,
    path: str | None = None,
    detector: str | None = None,
) -> TimeSeries:
    # `path` is what gwpy's HDF5 reader calls the name, and scripts written for it go on working.
    return _read_dict(source, [path or name], start, end, detector)[path or name]


for _kind, _reader in ((TimeSeries, _read), (TimeSeriesDict, _read_dict)):
    _kind.read.registry.register_reader(FORMAT, _kind, _reader, force=True, priority=_PRIORITY)
    _kind.read.registry.register_identifier(FORMAT, _kind, _identify, force=True)
