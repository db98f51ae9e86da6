"""The times in other people's trigger files: PyCBC's HDF5, GraceDB's coinc.xml, and text."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.common.hdf import reading_hdf
from pycbc_dlwave.io import formats
from pycbc_dlwave.io.choices import choose
from pycbc_dlwave.io.limits import check_hdf_size, check_rows, read_unpacked
from pycbc_dlwave.io.time_tables import read_time_table
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, detector_of

CLUSTER_SECONDS = 1.0
COINCIDENCE_SECONDS = 0.1
"""A signal reaches all detectors within this: the Earth is 0.043 light-seconds across."""
MAX_TRIGGERS = 30_000_000
MAX_SPARSE_COLUMN_BYTES = 2**24
MAX_XML_BYTES = 2**27
_WHAT = "a trigger file"
_ADVICE = (
    "give the file of pycbc_dlwave_scan, PyCBC's single-detector or statmap HDF5, a coinc.xml, or "
    "text with a time a line"
)


class _Triggers(NamedTuple):
    times: np.ndarray
    snrs: np.ndarray | None
    rankings: np.ndarray | None = None
    """What tells the better of two triggers, if not the SNR."""


def read_trigger_times(
    path: PathLike, detector: str | Sequence[str], least_snr: float = 0.0
) -> list[float]:
    """Return the GPS times of a file's triggers, keeping the best of those within a second.

    Parameters
    ----------
    path
        PyCBC's single-detector or statmap HDF5; LIGO_LW XML such as GraceDB's coinc.xml; or text,
        with one time a line or with a header that names a column of times. Every time in text is
        kept, however near its neighbour.
    detector
        The detector whose times are wanted, or "" if it is unknown. A coincidence in which it
        took no part gives the time in the other detectors. For a network, the triggers of all
        its detectors that the file has are taken together.
    least_snr
        Quieter triggers are left out. For a coincidence this is the network SNR. A statmap file
        has no SNRs, so it is refused with a threshold.
    """
    path = Path(path)
    require_file(path, may_be_empty=True)
    found = formats.identify_format(path)
    if found == formats.HDF5:
        triggers = _pool([_read_hdf(path, name) for name in _held_detectors(path, detector)])
    elif found == formats.LIGO_LW:
        triggers = _pool([_read_xml(path, name) for name in _held_detectors(path, detector)])
    elif not found:
        triggers = _read_text(path)
    else:
        raise formats.wrong_format(path, found, _WHAT, _ADVICE)

    times, snrs, rankings = triggers
    if not np.isfinite(times).all():
        raise InputError(f"{path} is truncated or damaged: it has times that are not numbers")
    if snrs is None:
        if least_snr > 0 and len(times):
            raise InputError(
                f"{path} holds no SNRs, so the threshold of {least_snr:g} cannot be applied; leave "
                "it out, or give a file that has them"
            )
        snrs = np.zeros(len(times))
    if rankings is None:
        rankings = snrs
    loud = ~(snrs < least_snr)
    if not found:
        return np.unique(times[loud]).tolist()
    return _cluster(times[loud], rankings[loud])


def list_trigger_detectors(path: PathLike) -> list[str]:
    """Return the detectors that a trigger file names."""
    path = Path(path)
    require_file(path, may_be_empty=True)
    if h5py.is_hdf5(path):
        with reading_hdf(path) as file:
            foreground = file.get("foreground")
            names = list(foreground if isinstance(foreground, h5py.Group) else file)
    elif formats.identify_format(path) == formats.LIGO_LW:
        singles = _read_xml_tables(path).get("sngl_inspiral", [])
        names = [str(getattr(row, "ifo", "")) for row in singles]
    else:
        return []
    return sorted({name for name in names if detector_of(name) and name != UNKNOWN_DETECTOR})


def _held_detectors(path: Path, wanted: str | Sequence[str]) -> list[str]:
    """Return the wanted detectors that a file has; or else the first, which its reader judges."""
    if isinstance(wanted, str):
        return [wanted]
    held = list_trigger_detectors(path) if len(wanted) > 1 else []
    return [detector for detector in wanted if detector in held] or [wanted[0]]


def _pool(parts: list[_Triggers]) -> _Triggers:
    """Put several detectors' triggers together."""
    parts = [part for part in parts if len(part.times)] or parts[:1]

    def joined(columns: list[np.ndarray | None]) -> np.ndarray | None:
        held = [column for column in columns if column is not None]
        return np.concatenate(held) if len(held) == len(columns) else None

    return _Triggers(
        np.concatenate([part.times for part in parts]),
        joined([part.snrs for part in parts]),
        joined([part.rankings for part in parts]),
    )


def _cluster(times: np.ndarray, rankings: np.ndarray) -> list[float]:
    """Take triggers from the best down, each of which rules out its neighbours."""
    order = np.argsort(times)
    times = times[order]
    rankings = rankings[order]
    free = np.ones(len(times), bool)
    kept = []
    for index in np.argsort(-rankings, kind="stable"):
        if free[index]:
            time = float(times[index])
            kept.append(time)
            first, stop = np.searchsorted(times, [time - CLUSTER_SECONDS, time + CLUSTER_SECONDS])
            free[first:stop] = False
    return sorted(kept)


def _choose_detector(names: list[str], detector: str, path: Path) -> str:
    wanted = "" if detector == UNKNOWN_DETECTOR or names == [UNKNOWN_DETECTOR] else detector
    return choose(names, wanted, path, "detector", "--channel-name")


def _read_text(path: Path) -> _Triggers:
    table = read_time_table(path, _WHAT)
    # PyCBC calls the merger time the end time. Beside a start, an end is a segment's.
    column = table.named.get("time", None if "start" in table.named else table.named.get("end"))
    if column is None and len(table.numbers) > 1:
        raise InputError(
            f"{path} has numbers in {len(table.numbers)} columns; head the GPS times 'time', or "
            "give one time a line, with a decimal point"
        )
    if column is None:
        column = table.numbers.start
    times = np.array([row.gps_time(column, "time") for row in table.rows])
    if len(times) and abs(times).max() < 1:
        raise formats.wrong_format(path, "strain or a noise curve", _WHAT, _ADVICE)
    if "snr" not in table.named:
        return _Triggers(times, None)
    return _Triggers(times, np.array([row.number(table.named["snr"], "SNR") for row in table.rows]))


def _read_hdf(path: Path, detector: str) -> _Triggers:
    with reading_hdf(path) as file:
        foreground = file.get("foreground")
        if isinstance(foreground, h5py.Group):
            names = [name for name in foreground if f"{name}/time" in foreground]
            if names:
                return _read_statmap(foreground, names, detector, path)
        # A run that found nothing records its search, but no columns.
        names = [name for name in file if f"{name}/end_time" in file or f"{name}/search" in file]
        if not names:
            raise formats.wrong_format(path, "other HDF5 data", _WHAT, _ADVICE)
        group = file[_choose_detector(names, detector, path)]
        columns = _read_columns(group, ["end_time", "snr"], path)
    if "end_time" not in columns:
        return _Triggers(np.empty(0), None)
    return _Triggers(columns["end_time"], columns.get("snr"))


def _read_statmap(foreground: h5py.Group, names: list[str], detector: str, path: Path) -> _Triggers:
    columns = _read_columns(foreground, [*(f"{name}/time" for name in names), "stat"], path)
    # PyCBC gives the time -1 to a detector that took no part in an event.
    times = np.max([columns[f"{name}/time"] for name in names], axis=0)
    if detector in names:
        own_times = columns[f"{detector}/time"]
        times = np.where(own_times > 0, own_times, times)
    return _Triggers(times, None, columns.get("stat"))


def _read_columns(group: h5py.Group, names: list[str], path: Path) -> dict[str, np.ndarray]:
    """Return those of the named columns that a group has."""
    datasets = {name: group[name] for name in names if name in group}
    are_numbers = all(
        getattr(dataset, "ndim", 0) == 1 and dataset.dtype.kind in "iuf"
        for dataset in datasets.values()
    )
    if not are_numbers or len(set(map(len, datasets.values()))) > 1:
        raise InputError(
            f"{path} is truncated or damaged: {', '.join(datasets)} in {group.name} are not "
            "columns of numbers of one length"
        )
    check_hdf_size(list(datasets.values()), path, MAX_SPARSE_COLUMN_BYTES)
    check_rows(max(map(len, datasets.values()), default=0), path, _WHAT, MAX_TRIGGERS)
    return {name: dataset.astype(np.float64)[()] for name, dataset in datasets.items()}


def _read_xml(path: Path, detector: str) -> _Triggers:
    tables = _read_xml_tables(path)
    if "sngl_inspiral" not in tables and "coinc_inspiral" not in tables:
        found = f"LIGO_LW XML with the tables [{', '.join(tables)}]"
        raise formats.wrong_format(path, found, "inspiral triggers", _ADVICE)
    singles = tables.get("sngl_inspiral", [])
    coincidences = tables.get("coinc_inspiral", [])
    if singles and not coincidences:
        names = sorted({str(getattr(row, "ifo", UNKNOWN_DETECTOR)) for row in singles})
        detector = _choose_detector(names, detector, path)
    own_rows = [row for row in singles if getattr(row, "ifo", UNKNOWN_DETECTOR) == detector]
    own = _triggers_from_rows(own_rows)
    if not coincidences:
        return own
    events = _triggers_from_rows(coincidences)
    for index, time in enumerate(events.times):
        near = own.times[abs(own.times - time) < COINCIDENCE_SECONDS]
        if len(near):
            events.times[index] = near[0]
    return events


def _read_xml_tables(path: Path) -> dict[str, list[object]]:
    content = read_unpacked(path, _WHAT, MAX_XML_BYTES)

    from igwn_ligolw import ligolw, utils
    from pycbc.io.ligolw import LIGOLWContentHandler  # It also takes the old dialect.

    try:
        document = utils.load_fileobj(io.BytesIO(content), contenthandler=LIGOLWContentHandler)
    except Exception as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
    return {
        table.Name: list(table) for table in document.getElementsByTagName(ligolw.Table.tagName)
    }


def _triggers_from_rows(rows: list[object]) -> _Triggers:
    times = []
    snrs = []
    for row in rows:
        # A detector that only helps to locate the source has a row with no time.
        seconds = getattr(row, "end_time", None)
        if seconds:
            times.append(seconds + (getattr(row, "end_time_ns", None) or 0) / 1e9)
            snrs.append(getattr(row, "snr", None))
    return _Triggers(np.array(times), None if None in snrs else np.array(snrs))
