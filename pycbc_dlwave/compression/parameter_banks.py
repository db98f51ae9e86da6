"""PyCBC's parameter banks as input: their columns, from a file or a dictionary."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.common.hdf import kind_of, reading_hdf
from pycbc_dlwave.io.formats import HDF5, LIGO_LW, identify_format
from pycbc_dlwave.io.limits import check_hdf_size, check_rows, check_unpacked_size
from pycbc_dlwave.templates.banks import KIND, MAX_TEMPLATES

Columns = dict[str, np.ndarray]
"""A table: arrays of one length, by name. Text is in bytes of a fixed length."""
MAX_TABLE_BYTES = 2**28
"""Of a bank's table, unpacked. It leaves 2.6 kB for each template."""
_WHAT = "a bank to compress"
_XML_HEADER_LINES = 10_000
"""Allowed besides a line for each template, for column names and the process tables."""


def as_columns(bank: Mapping[str, ArrayLike]) -> Columns:
    """Return a copy of a bank's columns, checked. A single value serves every template."""
    count = np.size(bank["mass1"])
    if not 0 < count <= MAX_TEMPLATES:
        raise InputError(f"the bank has {count} templates; give from 1 to {MAX_TEMPLATES}")
    if "mass2" not in bank:
        raise InputError("the bank has mass1 and no mass2; give both")
    columns = {}
    for name, given in bank.items():
        if not isinstance(name, str) or name in ("", ".") or "/" in name or "\0" in name:
            raise InputError(f"the bank has a column {name!r}, which HDF5 cannot name; rename it")
        values = np.asarray(given)
        if values.shape not in ((), (count,)):
            raise InputError(f"the bank has {count} of mass1, and {values.size} of {name}")
        columns[name] = np.resize(_with_text_as_bytes(values), count)
    return columns


def _with_text_as_bytes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "biufS":
        return values
    texts = [x if isinstance(x, bytes) else str(x).encode(errors="replace") for x in values.flat]
    return np.array(texts)


def read_bank(path: PathLike) -> Columns:
    """Return the columns of a PyCBC parameter bank, in HDF5 or LIGO_LW XML."""
    require_file(path)
    path = Path(path)
    found = identify_format(path)
    columns = {}
    if found == LIGO_LW:
        columns = _read_xml(path)
    elif found == HDF5 or kind_of(path) == KIND:
        columns = _read_hdf(path)
    if not {"mass1", "mass2"} <= columns.keys():
        appearance = f"; it appears to be {found}" if found else ""
        raise InputError(
            f"{path} is neither a result nor a PyCBC bank with mass1 and mass2{appearance}"
        )
    return as_columns(columns)


def _read_hdf(path: Path) -> Columns:
    with reading_hdf(path) as file:
        if "compressed_waveforms" in file and kind_of(path) == KIND:
            raise InputError(
                f"{path} is a bank of stored waveforms; compress the results or the parameter "
                "bank that it was made from"
            )
        # By name, because `items` gives None for a dataset whose header is damaged.
        items = {name: file[name] for name in file}
        vectors = {name: item for name, item in items.items() if getattr(item, "ndim", 0) == 1}
        count = len(vectors.get("mass1", ()))
        table = {name: item for name, item in vectors.items() if len(item) == count}
        check_rows(count, path, _WHAT, MAX_TEMPLATES)
        check_hdf_size(list(table.values()), path, MAX_TABLE_BYTES)
        return {name: item[()] for name, item in table.items()}


def _read_xml(path: Path) -> Columns:
    check_unpacked_size(path, _WHAT, MAX_TABLE_BYTES, MAX_TEMPLATES + _XML_HEADER_LINES)

    from pycbc.waveform import TemplateBank

    try:
        table = TemplateBank(str(path)).table
    except Exception as error:  # Its parsers raise errors of many kinds.
        raise InputError(f"PyCBC cannot read the bank {path}: {error}") from error
    check_rows(len(table), path, _WHAT, MAX_TEMPLATES)
    # The table has a column for all that a trigger might hold, and most are left at zero.
    columns = {name: np.array(table[name]) for name in table.fieldnames}
    return {name: x for name, x in columns.items() if x.dtype.kind in "fiu" and x.any()}
