"""A scan's trigger file, in the layout of PyCBC's. docs/scanning.md describes it."""

from collections.abc import Iterable, Iterator

import h5py
import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    check_hdf_name,
    create_hdf,
    open_hdf,
    read_json,
    read_label,
    write_array,
    write_arrays,
    write_json,
    write_label,
)
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.significance import CHI_SQUARED_BINS
from pycbc_dlwave.search.result import EVENT_DTYPE, PSD_HZ, Triggers, trigger_dtype
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain

KIND = "triggers"
FORMAT_VERSION = 2
_SINCE_VERSION_2 = ("hardware_injection",)


def write_series(group: h5py.Group, name: str, series: Strain) -> None:
    """Store a series so that ``pycbc.types.load_timeseries`` reads it."""
    dataset = write_array(group, name, series.samples)
    dataset.attrs["start_time"] = series.start_time
    dataset.attrs["delta_t"] = 1 / series.sample_rate


def read_series(dataset: h5py.Dataset) -> Strain:
    """Invert `write_series`."""
    sample_rate = round(1 / dataset.attrs["delta_t"])
    return Strain(dataset[()], sample_rate, float(dataset.attrs["start_time"]))


def injections_to_json(injections: Iterable[HardwareInjection]) -> list[dict[str, object]]:
    """Describe hardware injections for `write_json`."""
    return [{"span": list(each.span), "kind": each.kind} for each in injections]


def injections_from_json(described: list[dict]) -> tuple[HardwareInjection, ...]:
    """Invert `injections_to_json`."""
    return tuple(HardwareInjection(Span(*each["span"]), each["kind"]) for each in described)


def write_triggers(path: PathLike, triggers: Triggers) -> None:
    """Write a trigger file, never over one of the scan's inputs."""
    check_hdf_name(path)
    inputs = triggers.provenance["input_files"]
    with create_hdf(path, KIND, FORMAT_VERSION, triggers.family.stamp, inputs) as file:
        file.attrs["ifos"] = " ".join(triggers.detectors)  # As PyCBC reads it.
        write_label(file, "detectors", " ".join(triggers.detectors))
        file.attrs["background_time"] = triggers.background_seconds
        write_array(file, "background/stat", triggers.background)
        write_json(file, "provenance", triggers.provenance)
        flagged = triggers.hardware_injections
        write_json(
            file,
            "hardware_injections",
            {name: injections_to_json(flagged[name]) for name in flagged},
        )
        write_columns(file.create_group("events"), triggers.events)
        for name, table in triggers.detectors.items():
            _write_detector(file.create_group(name), table, triggers.searched[name])
        for (event, name), series in triggers.series.items():
            write_series(file, f"{name}/snr_series/{event}", series)
            psd = write_array(file, f"{name}/psds/{event}", triggers.psds[event, name])
            psd.attrs["delta_f"] = float(PSD_HZ[1])


def write_columns(group: h5py.Group, table: np.ndarray) -> None:
    """Store each column of a table as a dataset."""
    write_arrays(group, {name: table[name] for name in table.dtype.names or ()})


def _write_detector(group: h5py.Group, table: np.ndarray, searched: tuple[Span, ...]) -> None:
    write_columns(group, table)
    group["chisq"] = group["chi_squared"]
    write_array(group, "chisq_dof", np.full(len(table), CHI_SQUARED_BINS))
    write_array(group, "search/start_time", [span.start for span in searched])
    write_array(group, "search/end_time", [span.end for span in searched])


def read_triggers(path: PathLike, family: Family) -> Triggers:
    """Read a scan's trigger file, which must have been made with that family."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        is_first_version = file.attrs["format_version"] == 1
        lacking = _SINCE_VERSION_2 if is_first_version else ()
        names = read_label(file, "ifos" if is_first_version else "detectors").split()
        flagged = {} if is_first_version else read_json(file, "hardware_injections")
        dtype = trigger_dtype(family)
        return Triggers(
            events=read_columns(file["events"], EVENT_DTYPE, lacking),
            detectors={name: read_columns(file[name], dtype, lacking) for name in names},
            searched={name: _read_searched(file[name]["search"]) for name in names},
            series={key: read_series(item) for key, item in _by_event(file, names, "snr_series")},
            psds={key: item[()] for key, item in _by_event(file, names, "psds")},
            background=file["background/stat"][()],
            background_seconds=float(file.attrs["background_time"]),
            hardware_injections={name: injections_from_json(flagged[name]) for name in flagged},
            provenance=read_json(file, "provenance"),
            family=family,
        )


def read_columns(group: h5py.Group, dtype: np.dtype, lacking: tuple[str, ...] = ()) -> np.ndarray:
    """Invert `write_columns`. The columns that the file is ``lacking`` are zero."""
    table = np.zeros(len(group["snr"]), dtype)
    for name in dtype.names or ():
        if name not in lacking:
            table[name] = group[name][()]
    return table


def _read_searched(group: h5py.Group) -> tuple[Span, ...]:
    return tuple(map(Span, group["start_time"][()].tolist(), group["end_time"][()].tolist()))


def _by_event(
    file: h5py.File, names: list[str], part: str
) -> Iterator[tuple[tuple[int, str], h5py.Dataset]]:
    for name in names:
        # Not `get` or `items`, which take a damaged object for one that is absent.
        if part in list(file[name]):
            group = file[name][part]
            for event in group:
                yield (int(event), name), group[event]
