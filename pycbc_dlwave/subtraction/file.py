"""A catalogue's file. docs/subtracting.md describes it."""

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    check_hdf_name,
    create_hdf,
    open_hdf,
    read_json,
    write_arrays,
    write_json,
)
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.search.coherent.waveform import NODES, Waveform
from pycbc_dlwave.search.file import read_columns, write_columns
from pycbc_dlwave.search.result import EVENT_DTYPE
from pycbc_dlwave.subtraction.result import Catalogue
from pycbc_dlwave.types.psd import FrequencyBand

KIND = "catalogue"
FORMAT_VERSION = 1
_FIELDS = ("epoch", "coefficients", "delays", "envelopes", "band")


def write_catalogue(path: PathLike, catalogue: Catalogue) -> None:
    """Write a catalogue, never over one of its inputs."""
    check_hdf_name(path)
    inputs = catalogue.provenance["input_files"]
    with create_hdf(path, KIND, FORMAT_VERSION, catalogue.family.stamp, inputs) as file:
        write_json(file, "provenance", catalogue.provenance)
        write_json(file, "detectors", catalogue.detectors)
        write_columns(file.create_group("events"), catalogue.events)
        fits = {name: np.array([getattr(fit, name) for fit in catalogue.fits]) for name in _FIELDS}
        write_arrays(file.create_group("fits"), {**fits, "frequencies": NODES})


def read_catalogue(path: PathLike, family: Family) -> Catalogue:
    """Read a catalogue, which must have been made with that family."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        rows = zip(*(file["fits"][name][()] for name in _FIELDS), strict=True)
        fits = [
            Waveform(family, float(epoch), coefficients, delays, envelopes, FrequencyBand(*band))
            for epoch, coefficients, delays, envelopes, band in rows
        ]
        events = read_columns(file["events"], EVENT_DTYPE)
        detectors = tuple(read_json(file, "detectors"))
        return Catalogue(events, detectors, fits, read_json(file, "provenance"), family)
