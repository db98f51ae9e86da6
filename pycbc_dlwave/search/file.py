"""PyCBC's HDF5 trigger files: ours written and read, and anyone's read for their times.

docs/scanning.md gives the layout.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.common.hdf import (
    FIRST_FAMILY_STAMP,
    check_hdf_name,
    create_hdf,
    kind_of,
    open_hdf,
    reading_hdf,
)
from pycbc_dlwave.finder.ranking import CANDIDATE, Guide
from pycbc_dlwave.finder.significance import CHI_SQUARED_PIECES
from pycbc_dlwave.io.choices import choose
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain

KIND = "triggers"
FORMAT_VERSION = 1
CLUSTER_SECONDS = 1.0
TRIGGER = np.dtype(
    [
        *CANDIDATE.descr,
        ("ranking", "f8"),
        ("false_alarm_rate", "f8"),
        ("event", "i8"),
        ("followed_up", "?"),
    ]
)
EVENT = np.dtype(
    [
        *((name, "f8") for name in ("time", "snr", "chirp_mass", "ranking", "false_alarm_rate")),
        ("detectors", "i8"),
        ("extrapolated", "?"),
    ]
)
PSD_HZ = np.arange(1025)
"""The frequencies at which the noise curve of an SNR series is stored."""


@dataclass(frozen=True)
class Record:
    """Everything that a scan found. Rates are per day."""

    events: np.ndarray
    """Rows of `EVENT`: each signal once, however many detectors saw it, in order of time."""
    detectors: dict[str, np.ndarray]
    """Rows of `TRIGGER`, in the events' order."""
    searched: dict[str, tuple[Span, ...]]
    """The GPS merger times that were searched."""
    series: dict[tuple[int, str], Strain]
    """The complex SNR round the peak, by event and detector."""
    psds: dict[tuple[int, str], np.ndarray]
    """The noise curve that each series was made with, at `PSD_HZ`; 0 outside the band."""
    background: np.ndarray
    """The rankings of the time slides' loudest coincidences."""
    background_seconds: float
    provenance: dict[str, Any]

    def guides(self, detector: str, least_snr: float, where: PathLike) -> list[Guide]:
        """Return what an extraction needs of a detector's triggers."""
        name = _choose(list(self.detectors), detector, where)
        rows = self.detectors[name]
        return [Guide.of(row) for row in rows[self.events["snr"][rows["event"]] >= least_snr]]


def _choose(names: list[str], detector: str, where: PathLike) -> str:
    # Strain with no name is scanned under a stand-in, and may be named when it is extracted.
    wanted = "" if names == [UNKNOWN_DETECTOR] else detector
    return choose(names, wanted, Path(where), "detector", "--channel-name")


def write_columns(group: h5py.Group, table: np.ndarray) -> None:
    """Store each column of a table as a dataset."""
    group.update({name: table[name] for name in table.dtype.names or ()})


def read_columns(group: h5py.Group, kind: np.dtype) -> np.ndarray:
    """Invert `write_columns`."""
    names = kind.names or ()
    table = np.empty(len(group[names[0]]), kind)
    for name in names:
        table[name] = group[name][()]
    return table


def write_series(group: h5py.Group, name: str, series: Strain) -> None:
    """Store a series so that ``pycbc.types.load_timeseries`` reads it."""
    group[name] = series.samples
    group[name].attrs.update(start_time=series.start_time, delta_t=1 / series.sample_rate)


def read_series(dataset: h5py.Dataset) -> Strain:
    """Invert `write_series`."""
    return Strain(
        dataset[()], round(1 / dataset.attrs["delta_t"]), float(dataset.attrs["start_time"])
    )


def write_triggers(path: PathLike, record: Record) -> None:
    """Write a trigger file, never over one of its own inputs."""
    check_hdf_name(path)
    with create_hdf(
        path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP, record.provenance["input_files"]
    ) as file:
        file.attrs.update(
            ifos=" ".join(record.detectors), background_time=record.background_seconds
        )
        file["provenance"], file["background/stat"] = (
            json.dumps(record.provenance, indent=1),
            record.background,
        )
        write_columns(file.create_group("events"), record.events)
        for name, table in record.detectors.items():
            write_columns(group := file.create_group(name), table)
            group["chisq"], group["chisq_dof"] = (
                group["chi_squared"],
                np.full(len(table), CHI_SQUARED_PIECES),
            )
            group["search/start_time"], group["search/end_time"] = np.reshape(
                record.searched[name], (-1, 2)
            ).T
        for (event, name), series in record.series.items():
            write_series(file, f"{name}/snr_series/{event}", series)
            file[f"{name}/psds/{event}"] = record.psds[event, name]
            file[f"{name}/psds/{event}"].attrs["delta_f"] = float(PSD_HZ[1])


def _by_event(
    file: h5py.File, names: list[str], part: str
) -> Mapping[tuple[int, str], h5py.Dataset]:
    return {
        (int(event), name): item
        for name in names
        for event, item in file[name].get(part, {}).items()
    }


def read_triggers(path: PathLike) -> Record:
    """Read a trigger file of ours."""
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        names = file.attrs["ifos"].split()
        edges = {
            name: (file[f"{name}/search/{end}_time"][()].tolist() for end in ("start", "end"))
            for name in names
        }
        return Record(
            events=read_columns(file["events"], EVENT),
            detectors={name: read_columns(file[name], TRIGGER) for name in names},
            searched={name: tuple(map(Span, *ends)) for name, ends in edges.items()},
            series={key: read_series(x) for key, x in _by_event(file, names, "snr_series").items()},
            psds={key: item[()] for key, item in _by_event(file, names, "psds").items()},
            background=file["background/stat"][()],
            background_seconds=float(file.attrs["background_time"]),
            provenance=json.loads(file["provenance"][()]),
        )


def read_trigger_times(
    path: PathLike, detector: str, least_snr: float = 0.0
) -> Sequence[float | Guide]:
    """Return a scan's guides, or the times of another file's loudest trigger in each second."""
    require_file(path)
    if not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is not a PyCBC HDF5 trigger file; list times with --trigger-times"
        )
    if kind_of(path) == KIND:
        return read_triggers(path).guides(detector, least_snr, path)
    with reading_hdf(path) as file:
        # A run that found nothing records its search, but no columns.
        names = [name for name in file if f"{name}/end_time" in file or f"{name}/search" in file]
        group = file[_choose(names, detector, path)]
        times = group["end_time"][()] if "end_time" in group else np.empty(0)
        snrs = group["snr"][()] if "snr" in group else np.full(len(times), np.inf)
    order = np.argsort(times)
    times, snrs = times[order], snrs[order]
    free = snrs >= least_snr
    kept = []
    for index in np.argsort(-snrs, kind="stable"):
        if free[index]:
            kept.append(float(times[index]))
            near = np.searchsorted(times, times[index] + np.array([-1, 1]) * CLUSTER_SECONDS)
            free[slice(*near)] = False
    return sorted(kept)
