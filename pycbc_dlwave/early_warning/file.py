"""The file of alerts, which is in the layout of PyCBC's triggers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    create_hdf,
    names_in,
    open_hdf,
    read_json,
    write_array,
    write_json,
)
from pycbc_dlwave.early_warning.alerts import Alert
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.search.file import (
    injections_from_json,
    injections_to_json,
    read_series,
    write_series,
)
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

KIND = "alerts"
FORMAT_VERSION = 3
_FIELD_OF_COLUMN = {
    "alert_time": "time",
    "end_time": "merger_time",
    "chirp_mass": "chirp_mass",
    "snr": "snr",
    "false_alarm_rate": "false_alarm_rate",
}
_NOT_DETECTORS = ("provenance", "hardware_injections", "fits")


def write_alerts(
    path: PathLike,
    detectors: Sequence[str],
    alerts: Sequence[Alert],
    family: Family,
    provenance: dict[str, Any],
) -> None:
    """Write each alert's numbers and its waveform, in a group that is named for the detectors."""
    with create_hdf(path, KIND, FORMAT_VERSION, family.stamp, provenance["input_files"]) as file:
        write_json(file, "provenance", provenance)
        flagged = [injections_to_json(alert.hardware_injections) for alert in alerts]
        write_json(file, "hardware_injections", flagged)
        group = file.create_group("".join(detectors))
        for column, name in _FIELD_OF_COLUMN.items():
            write_array(group, column, np.array([getattr(alert, name) for alert in alerts], float))
        write_array(group, "hardware_injection", np.array([bool(own) for own in flagged], bool))
        for index, alert in enumerate(alerts):
            write_series(group, f"waveforms/{index}", alert.strain)
            _write_fit(file.create_group(f"fits/{index}"), alert)


def _write_fit(group: h5py.Group, alert: Alert) -> None:
    write_array(group, "curvature", alert.curvature)
    described = [vars(each) | {"summary": None} for each in alert.observations]
    write_json(group, "description", {"detector": alert.detector, "observations": described})
    for index, each in enumerate(alert.observations):
        each.summary.write(group.create_group(str(index)))


def _read_fit(group: h5py.Group, family: Family) -> dict[str, Any]:
    description = read_json(group, "description")
    observations = tuple(
        Observation(
            **each
            | {"summary": SummaryData.read(group[str(index)], family), "span": Span(*each["span"])}
        )
        for index, each in enumerate(description["observations"])
    )
    return description | {"observations": observations, "curvature": group["curvature"][()]}


def read_alerts(path: PathLike, family: Family) -> list[Alert]:
    """Read a file of alerts, which must have been made with that family."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        version = file.attrs["format_version"]
        (detectors,) = (name for name in names_in(file) if name not in _NOT_DETECTORS)
        group = file[detectors]
        columns = {name: group[column][()].tolist() for column, name in _FIELD_OF_COLUMN.items()}
        flagged = (
            read_json(file, "hardware_injections") if version > 1 else [[]] * len(columns["time"])
        )
        return [
            Alert(
                **{name: values[index] for name, values in columns.items()},
                **_read_fit(file[f"fits/{index}"], family)
                if version > 2
                else {"detector": detectors},
                make_strain=partial(Strain, **vars(read_series(group[f"waveforms/{index}"]))),
                style=SeriesStyle(),
                hardware_injections=injections_from_json(own),
            )
            for index, own in enumerate(flagged)
        ]
