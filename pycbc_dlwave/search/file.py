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
from pycbc_dlwave.search.result import EVENT_DTYPE, PSD_HZ, STARS, Triggers, trigger_dtype
from pycbc_dlwave.simulation.population import APPROXIMANT
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain

KIND = "triggers"
_COUNT = "count"
FORMAT_VERSION = 3
_FIRST_VERSION_OF = {
    "hardware_injection": 2,
    **dict.fromkeys(("null_snr", "unphysical", "f_lower", "template_duration", *STARS), 3),
}
"""The columns that older files lack."""
_BANK_COLUMNS = (*STARS, "f_lower", "template_duration")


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
            group = file.create_group(name)
            _write_detector(group, table, triggers.searched[name])
            events = triggers.events[table["event"]]
            write_arrays(group, {column: events[column] for column in _BANK_COLUMNS})
        for (event, name), series in triggers.series.items():
            write_series(file, f"{name}/snr_series/{event}", series)
            psd = write_array(file, f"{name}/psds/{event}", triggers.psds[event, name])
            psd.attrs["delta_f"] = float(PSD_HZ[1])
        for name, table in triggers.detectors.items():
            _mark_groups(file[name], len(table))
        _write_bank(file, triggers.events)


def _mark_groups(detector: h5py.Group, rows: int) -> None:
    """PyCBC takes any group with as many members as there are triggers for a column."""
    for item in detector.values():
        if isinstance(item, h5py.Group) and len(item) == rows:
            write_array(item, _COUNT, rows)


def _write_bank(file: h5py.File, events: np.ndarray) -> None:
    """Let the file serve as its own bank, in which each event has a template."""
    write_arrays(file, {column: events[column] for column in _BANK_COLUMNS})
    write_array(file, "approximant", np.full(len(events), APPROXIMANT.encode()))
    file.attrs["parameters"] = [*_BANK_COLUMNS, "approximant"]


def write_columns(group: h5py.Group, table: np.ndarray) -> None:
    """Store each column of a table as a dataset."""
    write_arrays(group, {name: table[name] for name in table.dtype.names or ()})


def _write_detector(group: h5py.Group, table: np.ndarray, searched: tuple[Span, ...]) -> None:
    write_columns(group, table)
    group["chisq"] = group["chi_squared"]
    group["template_id"] = group["event"]
    for name in ("sg_chisq", "psd_var_val"):  # 1 is neutral. The SNR allows for the variation.
        write_array(group, name, np.ones(len(table)))
    write_array(group, "chisq_dof", np.full(len(table), CHI_SQUARED_BINS))
    write_array(group, "search/start_time", [span.start for span in searched])
    write_array(group, "search/end_time", [span.end for span in searched])


def read_triggers(path: PathLike, family: Family) -> Triggers:
    """Read a scan's trigger file, which must have been made with that family."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        version = file.attrs["format_version"]
        is_first_version = version == 1
        lacking = tuple(name for name, first in _FIRST_VERSION_OF.items() if version < first)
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
    """Invert `write_columns`. The columns that the file is ``lacking`` are NaN or false."""
    table = np.zeros(len(group["snr"]), dtype)
    for name in dtype.names or ():
        if name not in lacking:
            table[name] = group[name][()]
        elif table[name].dtype == float:
            table[name] = np.nan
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
                if event != _COUNT:
                    yield (int(event), name), group[event]
