"""Our own HDF5 files: their stamps, and arrays and text under HDF5's checksums.

HDF5 checksums its headers from library version 1.10 on, and the chunks of a dataset on request. It
never checksums a string of variable length, which is how h5py stores a ``str``; damage to one
shortens it in silence, or hangs the library. So whatever we read back is stored by the functions
here. A ``str`` attribute is only ever a copy for other programs.
"""

import io
import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, replacing, require_file

FIRST_FAMILY_STAMP = "bns-v1:9fc767c61ae013e3"
"""Files of format version 1 carry no stamp. They were all made with this family."""
MAX_COMPACT_BYTES = 60_000
"""An array this small is stored in its own header, which holds at most 64 KiB."""
CHUNK_BYTES = 2**20
_FORMAT_PREFIX = "pycbc_dlwave "
_OTHER_FORMATS = (".csv", ".dat", ".gwf", ".gz", ".json", ".npz", ".png", ".txt", ".xml")


def check_hdf_name(path: PathLike) -> None:
    """Refuse to put HDF5 under a name that promises another format."""
    if Path(path).suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} would hold HDF5; end its name in .hdf")


@contextmanager
def create_hdf(
    path: PathLike, kind: str, version: int, family_stamp: str, inputs: Iterable[PathLike] = ()
) -> Iterator[h5py.File]:
    """Yield a new file, stamped with its kind, its format version and its waveform family."""
    # Built in memory, because HDF5 can crash the process when the disk fills under it.
    with replacing(path, inputs) as scratch, io.BytesIO() as image:
        with h5py.File(image, "w", libver="v110") as file:
            file.attrs["format"] = _FORMAT_PREFIX + kind
            file.attrs["format_version"] = version
            write_label(file, "kind", kind)
            write_label(file, "family", family_stamp)
            yield file
        scratch.write_bytes(image.getvalue())


@contextmanager
def reading_hdf(path: PathLike) -> Iterator[h5py.File]:
    """Yield anyone's HDF5 file, and name it in the error if it cannot be read."""
    try:
        with h5py.File(path) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None


def kind_of(path: PathLike) -> str:
    """Return the kind of one of our files, such as ``result``; any other file gives ``""``."""
    if not h5py.is_hdf5(path):
        return ""
    with reading_hdf(path) as file:
        if "format_version" not in file.attrs:
            return ""
        if "kind" in file.attrs and "family" in file.attrs:
            return read_label(file, "kind")
        name = str(file.attrs.get("format"))
    return name.removeprefix(_FORMAT_PREFIX) if name.startswith(_FORMAT_PREFIX) else ""


@contextmanager
def open_hdf(
    path: PathLike, kind: str, version: int, family_stamp: str | None
) -> Iterator[h5py.File]:
    """Yield one of our files, if it is of that kind and family, and no newer than ``version``.

    A caller that reads no number which depends on the family gives None for ``family_stamp``.
    """
    require_file(path)
    found_kind = kind_of(path)
    if found_kind != kind:
        cause = f"but a {found_kind} file" if found_kind else "or its start is damaged"
        raise InputError(f"{path} is not a pycbc_dlwave {kind} file, {cause}")
    with reading_hdf(path) as file:
        found = file.attrs["format_version"]
        if found > version:
            raise InputError(
                f"{path} has format version {found}, and this release reads up to {version}; "
                "upgrade pycbc_dlwave"
            )
        if family_stamp is not None:
            check_family(family_stamp_of(file), family_stamp, str(path))
        yield file


def family_stamp_of(file: h5py.File) -> str:
    """Return the stamp of the waveform family that one of our files was made with."""
    return read_label(file, "family") if "family" in file.attrs else FIRST_FAMILY_STAMP


def check_family(found: str, wanted: str, what: str) -> None:
    """Refuse numbers that lie on another family's basis, where they would mean something else."""
    if found != wanted:
        raise InputError(
            f"{what} was made with the waveform family {found}, and the family in use is "
            f"{wanted}; give the family that it was made with, or make it again"
        )


def names_in(group: h5py.Group) -> list[str]:
    """List a group. HDF5 itself crashes the process when it sorts the names of a damaged one."""
    names: list[bytes] = []
    group.id.links.iterate(names.append, order=h5py.h5.ITER_NATIVE)
    return sorted(name.decode() for name in names)


def all_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Return a file's datasets by path. They are found unsorted, as in `names_in`."""
    names: list[bytes] = []
    h5py.h5o.visit(file.id, names.append, order=h5py.h5.ITER_NATIVE)
    stored = {name.decode(): file[name] for name in sorted(names)}
    return {name: each for name, each in stored.items() if isinstance(each, h5py.Dataset)}


def hdf_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Return a file's one-dimensional datasets by path."""
    return {name: each for name, each in all_datasets(file).items() if each.ndim == 1}


def write_array(group: h5py.Group, name: str, values: Any, *, gzip: bool = False) -> h5py.Dataset:
    """Store an array under a checksum. Text in it must be bytes of a fixed length."""
    values = np.asarray(values)
    if values.nbytes <= MAX_COMPACT_BYTES and not gzip:
        # A tiny chunk could be zeroed whole, with its checksum, and zeros have the checksum zero.
        group[name] = _compact_dataset(group, values)
        return group[name]
    values = np.atleast_1d(values)
    chunks = math.ceil(values.nbytes / CHUNK_BYTES)
    rows = math.ceil(len(values) / chunks)
    return group.create_dataset(
        name,
        values.shape,
        values.dtype,
        # Zeros, as in a result with no detection, are left to HDF5's fill value.
        data=values if np.count_nonzero(values) else None,
        chunks=(rows, *values.shape[1:]),
        fletcher32=True,
        shuffle=gzip,
        compression=9 if gzip else None,
    )


def _compact_dataset(group: h5py.Group, values: np.ndarray) -> h5py.Dataset:
    # h5py's own `create_dataset` ignores the layout of a scalar.
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_layout(h5py.h5d.COMPACT)
    properties.set_obj_track_times(False)
    dtype = h5py.h5t.py_create(values.dtype, logical=True)
    space = h5py.h5s.create_simple(values.shape)
    dataset = h5py.Dataset(h5py.h5d.create(group.id, None, dtype, space, dcpl=properties))
    dataset[...] = values
    return dataset


def write_arrays(group: h5py.Group, arrays: Mapping[str, Any]) -> None:
    """Store each array under its name."""
    for name, values in arrays.items():
        write_array(group, name, values)


def read_arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    """Invert `write_arrays`."""
    return {name: group[name][()] for name in names_in(group)}


def write_json(group: h5py.Group, name: str, value: Any) -> None:
    """Store a value as JSON text."""
    write_array(group, name, np.bytes_(json.dumps(value, indent=1)))


def read_json(group: h5py.Group, name: str) -> Any:
    """Invert `write_json`."""
    return json.loads(np.asarray(group[name][()]).item())


def write_label(item: h5py.HLObject, name: str, text: str) -> None:
    """Store a few words as an attribute. Long text goes to `write_json`."""
    item.attrs[name] = np.bytes_(text.encode())


def read_label(item: h5py.HLObject, name: str) -> str:
    """Invert `write_label`, or read the ``str`` attribute of a file of format version 1."""
    text = item.attrs[name]
    return text.decode() if isinstance(text, bytes) else str(text)
