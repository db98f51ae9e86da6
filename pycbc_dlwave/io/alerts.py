"""The alerts of a replayed early warning, as a PyCBC trigger file."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.common.files import PathLike, create_hdf
from pycbc_dlwave.io.triggers import write_series

if TYPE_CHECKING:
    from pycbc_dlwave.early_warning import Alert

FORMAT_VERSION = 1
_COLUMNS = {"end_time": "merger_time", "alert_time": "time"}
_COLUMNS |= {name: name for name in ("chirp_mass", "snr", "false_alarm_rate")}


def write_alerts(
    path: PathLike, detector: str, alerts: Sequence["Alert"], provenance: dict[str, Any]
) -> None:
    """Write each alert's numbers and its waveform."""
    with create_hdf(path, "alerts", FORMAT_VERSION) as file:
        file["provenance"], group = json.dumps(provenance, indent=1), file.create_group(detector)
        for column, name in _COLUMNS.items():
            group[column] = np.array([getattr(alert, name) for alert in alerts], float)
        for index, alert in enumerate(alerts):
            write_series(group, f"waveforms/{index}", alert.strain)
