"""Compressed sets of waveforms, and the parameter banks that they are made from.

docs/compression.md gives the layout.
"""

import json
from dataclasses import dataclass, fields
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
from pycbc_dlwave.compression.codecs import CODECS, Autoencoder, Codec, Linear
from pycbc_dlwave.compression.packing import Packed

KIND = "waveform set"
FORMAT_VERSION = 1
MAX_WAVEFORMS = 100_000
LEAST_COMPRESSED_BYTES = 2000
"""HDF5's index of a compressed dataset takes about this much."""
MISMATCH_STEPS = 255


@dataclass(frozen=True)
class Record:
    """Everything that a compressed set holds."""

    parameters: dict[str, np.ndarray]
    """The bank's columns, or each result's numbers, exactly as they came."""
    layout: dict[str, np.ndarray]
    """Where each waveform lies in frequency and, if it came as a series, in time."""
    mismatches: np.ndarray
    """Each waveform's, rounded up."""
    max_mismatch: float
    codec: Codec
    packed: Packed
    provenance: dict[str, Any]

    @property
    def codec_name(self) -> str:
        """One of `CODECS`."""
        return self.codec.name if isinstance(self.codec, Autoencoder) else CODECS[0]


def _store(group: h5py.Group, arrays: dict[str, np.ndarray]) -> None:
    """Store arrays by columns, which compress best, and whole numbers as small as they will go."""
    for name, values in arrays.items():
        squeeze = {
            "compression": "gzip",
            "compression_opts": 9,
            "shuffle": True,
            "fletcher32": True,
            "chunks": values.T.shape,
        }
        group.create_dataset(
            name, data=values.T, **(squeeze if values.nbytes > LEAST_COMPRESSED_BYTES else {})
        )


def _folded(codes: np.ndarray) -> np.ndarray:
    """Map 0, -1, 1, -2... to 0, 1, 2, 3..., in the least type that holds them."""
    folded = 2 * abs(codes) - (codes < 0)
    return folded.astype(np.min_scalar_type(folded.max(initial=0)))


def _load(group: h5py.Group) -> dict[str, np.ndarray]:
    return {name: item[()].T for name, item in group.items()}


def write_set(path: PathLike, record: Record) -> None:
    """Write a set, with any network that decodes it, never over one of its own inputs."""
    arrays = {
        name: _folded(x) if x.dtype.kind == "i" else x for name, x in vars(record.packed).items()
    }
    arrays["envelope_basis"] = arrays["envelope_basis"].astype(np.float16).T
    arrays["mismatches"] = np.ceil(
        record.mismatches / record.max_mismatch * MISMATCH_STEPS - 1e-9
    ).astype("u1")
    check_hdf_name(path)
    with create_hdf(
        path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP, record.provenance["input_files"]
    ) as file:
        file.attrs.update(max_mismatch=record.max_mismatch, codec=record.codec_name)
        file["provenance"] = np.bytes_(json.dumps(record.provenance))
        for name, group in (
            ("parameters", record.parameters),
            ("layout", record.layout),
            ("codes", arrays),
        ):
            _store(file.create_group(name), group)
        if isinstance(record.codec, Autoencoder):
            record.codec.model.store(file.create_group("model"))


def read_set(path: PathLike) -> Record:
    """Read a set."""
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        codec: Codec = Linear()
        if "model" in file:
            from pycbc_dlwave.networks.model import Model

            codec = Autoencoder(Model.stored_in(file["model"]), file.attrs["codec"])
        arrays, max_mismatch = _load(file["codes"]), float(file.attrs["max_mismatch"])
        mismatches = arrays.pop("mismatches") * (max_mismatch / MISMATCH_STEPS)
        arrays |= {
            name: np.where(x % 2, -1, 1) * ((x.astype(int) + 1) // 2)
            for name, x in arrays.items()
            if x.dtype.kind == "u"
        }
        arrays["envelope_basis"] = arrays["envelope_basis"].T.astype(np.float32)
        packed = Packed(**{field.name: arrays[field.name] for field in fields(Packed)})
        provenance = json.loads(file["provenance"][()])
        return Record(
            _load(file["parameters"]),
            _load(file["layout"]),
            mismatches,
            max_mismatch,
            codec,
            packed,
            provenance,
        )


def read_bank(path: PathLike) -> dict[str, np.ndarray]:
    """Return the columns of a PyCBC parameter bank, in HDF5 or LIGO_LW XML."""
    require_file(path)
    if h5py.is_hdf5(path):
        with reading_hdf(path) as file:
            columns = _read_hdf_bank(file, path)
    elif ".xml" in Path(path).suffixes:
        columns = _read_xml_bank(path)
    else:
        columns = {}
    if not {"mass1", "mass2"} <= columns.keys():
        raise InputError(f"{path} is neither a result nor a PyCBC bank with mass1 and mass2")
    return {name: x.astype("S") if x.dtype.kind in "OU" else x for name, x in columns.items()}


def _read_hdf_bank(file: h5py.File, path: PathLike) -> dict[str, np.ndarray]:
    if "compressed_waveforms" in file and kind_of(path) == "bank":
        raise InputError(
            f"{path} is a bank of stored waveforms; compress the results or the parameter bank "
            "that it was made from"
        )
    datasets = {name: item for name, item in file.items() if getattr(item, "ndim", 0) == 1}
    count = len(datasets.get("mass1", ()))
    if count > MAX_WAVEFORMS:
        raise InputError(f"{path} has {count} templates; the limit is {MAX_WAVEFORMS}, so split it")
    return {name: item[()] for name, item in datasets.items() if len(item) == count}


def _read_xml_bank(path: PathLike) -> dict[str, np.ndarray]:
    from pycbc.waveform import TemplateBank

    try:
        table = TemplateBank(str(path)).table
    except Exception as error:
        raise InputError(f"PyCBC cannot read the bank {path}: {error}") from error
    return {
        name: np.array(table[name])
        for name in table.fieldnames
        if np.asarray(table[name]).dtype.kind in "fiu" and table[name].any()
    }
