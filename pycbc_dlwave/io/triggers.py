"""Trigger times from PyCBC's HDF5 trigger files."""

from pathlib import Path

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import reading_hdf, require_file
from pycbc_dlwave.io.choices import choose

CLUSTER_SECONDS = 1.0


def read_trigger_times(path: Path, detector: str, least_snr: float = 0.0) -> list[float]:
    """Return the times of a detector's triggers, keeping only the loudest within any second."""
    require_file(path)
    if not h5py.is_hdf5(path):
        raise InputError(
            f"{path} is not a PyCBC HDF5 trigger file; list times with --trigger-times"
        )
    with reading_hdf(path) as file:
        # A run that found nothing records its search, but no columns.
        names = [name for name in file if f"{name}/end_time" in file or f"{name}/search" in file]
        group = file[choose(names, detector, path, "detector", "--channel-name")]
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
