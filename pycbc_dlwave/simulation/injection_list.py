"""The list of the signals in mock data, as a PyCBC injection file."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import create_hdf, write_arrays, write_label
from pycbc_dlwave.family.file import NO_FAMILY
from pycbc_dlwave.simulation.mock_data import START_HZ, Injection
from pycbc_dlwave.simulation.population import PARAMETERS

KIND = "injections"
FORMAT_VERSION = 1
_OF_SOURCE = (*PARAMETERS, "inclination", "chirp_mass")
_OF_EVENT = ("ra", "dec", "polarization", "coa_phase", "distance", "redshift", "f_ref")


def write_injections(
    path: PathLike,
    injections: Sequence[Injection],
    detectors: Sequence[str],
    provenance: dict[str, Any],
) -> None:
    """Write a dataset for each parameter, in order of merger time."""
    injections = sorted(injections, key=lambda each: each.tc)
    events = [each.event for each in injections]
    snrs = np.reshape([each.snrs for each in injections], (-1, len(detectors)))
    columns = {
        "tc": [each.tc for each in injections],
        **{name: [getattr(event.source, name) for event in events] for name in _OF_SOURCE},
        **{name: [getattr(event, name) for event in events] for name in _OF_EVENT},
        "f_lower": np.full(len(events), START_HZ),
        "approximant": np.array([event.source.approximant for event in events], "S"),
        "optimal_snr": np.linalg.norm(snrs, axis=1),
        **{f"optimal_snr_{name}": own for name, own in zip(detectors, snrs.T, strict=True)},
    }
    # PyCBC takes every dataset for a parameter.
    with create_hdf(path, KIND, FORMAT_VERSION, NO_FAMILY) as file:
        write_arrays(file, columns)
        write_label(file, "provenance", json.dumps(provenance))
        file.attrs["injtype"] = "cbc"
        file.attrs["static_args"] = []
