"""Early warning's alerts, and their file, which is in the layout of PyCBC's triggers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, create_hdf, open_hdf
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.search.file import read_series, write_series
from pycbc_dlwave.types.strain import Strain

KIND = "alerts"
FORMAT_VERSION = 1
_COLUMNS = {"end_time": "merger_time", "alert_time": "time"}
_COLUMNS |= {name: name for name in ("chirp_mass", "snr", "false_alarm_rate")}


@dataclass(frozen=True)
class Alert:
    """A merger that is on its way. Times are GPS seconds."""

    time: float
    """The end of the data that it was raised on."""
    merger_time: float
    chirp_mass: float
    snr: float
    """Of the inspiral so far."""
    false_alarm_rate: float
    """Per day, in Gaussian noise."""
    strain: Strain
    style: SeriesStyle

    @property
    def waveform(self) -> Series:
        """The early inspiral up to `time`, in strain, of the type and at the rate that came in."""
        return self.style.series(self.strain)

    def __str__(self) -> str:
        return (
            f"GPS {self.time:.0f}: merger in {self.merger_time - self.time:.1f} s, at GPS "
            f"{self.merger_time:.2f}; chirp mass {self.chirp_mass:.4f}, SNR so far {self.snr:.1f}, "
            f"{self.false_alarm_rate:.2g} false alerts a day"
        )


def write_alerts(
    path: PathLike, detector: str, alerts: Sequence[Alert], provenance: dict[str, Any]
) -> None:
    """Write each alert's numbers and its waveform."""
    with create_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        file["provenance"], group = json.dumps(provenance, indent=1), file.create_group(detector)
        for column, name in _COLUMNS.items():
            group[column] = np.array([getattr(alert, name) for alert in alerts], float)
        for index, alert in enumerate(alerts):
            write_series(group, f"waveforms/{index}", alert.strain)


def read_alerts(path: PathLike) -> list[Alert]:
    """Invert `write_alerts`."""
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        (group,) = (item for name, item in file.items() if name != "provenance")
        return [
            Alert(
                **{name: group[column][index].item() for column, name in _COLUMNS.items()},
                strain=read_series(group[f"waveforms/{index}"]),
                style=SeriesStyle(),
            )
            for index in range(len(group["end_time"]))
        ]
