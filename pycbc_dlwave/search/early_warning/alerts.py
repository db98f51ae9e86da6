"""Early warning's alerts, and their file, which is in the layout of PyCBC's triggers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import create_hdf, open_hdf, read_json, write_array, write_json
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.search.file import (
    injections_from_json,
    injections_to_json,
    read_series,
    write_series,
)
from pycbc_dlwave.types.strain import HardwareInjection, Strain

KIND = "alerts"
FORMAT_VERSION = 2
_FIELD_OF_COLUMN = {
    "alert_time": "time",
    "end_time": "merger_time",
    "chirp_mass": "chirp_mass",
    "snr": "snr",
    "false_alarm_rate": "false_alarm_rate",
}
_NOT_DETECTORS = ("provenance", "hardware_injections")


@dataclass(frozen=True, eq=False)
class Alert:
    """A merger that is on its way. Times are GPS seconds.

    Attributes
    ----------
    time
        The end of the data that it was raised on.
    merger_time
        The predicted time of the merger.
    chirp_mass
        In solar masses, in the detector's frame.
    snr
        Of the inspiral so far.
    false_alarm_rate
        Per day, in Gaussian noise.
    strain, style
        The samples of `waveform`, and its type and labels.
    hardware_injections
        Those that the observatory flags from `time` to the merger.
    """

    time: float
    merger_time: float
    chirp_mass: float
    snr: float
    false_alarm_rate: float
    strain: Strain
    style: SeriesStyle
    hardware_injections: tuple[HardwareInjection, ...] = ()

    @property
    def waveform(self) -> Series:
        """The early inspiral up to `time`, with the type, units and rate that came in."""
        return self.style.series(self.strain)

    def __str__(self) -> str:
        text = (
            f"GPS {self.time:.0f}: merger in {self.merger_time - self.time:.1f} s, at GPS "
            f"{self.merger_time:.2f}; chirp mass {self.chirp_mass:.4f}, SNR so far {self.snr:.1f}, "
            f"{self.false_alarm_rate:.2g} false alerts a day"
        )
        for kind in dict.fromkeys(each.kind for each in self.hardware_injections):
            text += f"; a {kind} hardware injection is flagged here"
        return text


def write_alerts(
    path: PathLike,
    detector: str,
    alerts: Sequence[Alert],
    family: Family,
    provenance: dict[str, Any],
) -> None:
    """Write each alert's numbers and its waveform."""
    with create_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        write_json(file, "provenance", provenance)
        flagged = [injections_to_json(alert.hardware_injections) for alert in alerts]
        write_json(file, "hardware_injections", flagged)
        group = file.create_group(detector)
        for column, name in _FIELD_OF_COLUMN.items():
            write_array(group, column, np.array([getattr(alert, name) for alert in alerts], float))
        write_array(group, "hardware_injection", np.array([bool(own) for own in flagged], bool))
        for index, alert in enumerate(alerts):
            write_series(group, f"waveforms/{index}", alert.strain)


def read_alerts(path: PathLike, family: Family) -> list[Alert]:
    """Read a file of alerts, which must have been made with that family."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        (detector,) = (name for name in file if name not in _NOT_DETECTORS)
        group = file[detector]
        columns = {name: group[column][()].tolist() for column, name in _FIELD_OF_COLUMN.items()}
        flagged: list[list[Any]]
        if file.attrs["format_version"] == 1:
            flagged = [[] for _ in columns["time"]]
        else:
            flagged = read_json(file, "hardware_injections")
        return [
            Alert(
                **{name: values[index] for name, values in columns.items()},
                strain=read_series(group[f"waveforms/{index}"]),
                style=SeriesStyle(),
                hardware_injections=injections_from_json(own),
            )
            for index, own in enumerate(flagged)
        ]
