"""Refuse small files that unpack to far more than they store, before they fill the memory."""

from collections.abc import Sequence
from pathlib import Path

import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.io.tables import open_bytes

MAX_EXPANSION = 100
"""Measured numbers hardly compress, so a large dataset is at most this many times its file."""
MAX_CHUNK_BYTES = 2**29
"""HDF5 unpacks a chunk whole. This is 4096 s of float64 at 16384 Hz."""


def check_hdf_size(datasets: Sequence[h5py.Dataset], path: Path, allowance: int) -> None:
    """Refuse datasets that claim over ``allowance`` bytes, unless the file could hold them."""
    files = {path}
    for dataset in datasets:
        if dataset.is_virtual:
            files.update(path.parent / source.file_name for source in dataset.virtual_sources())
        if dataset.chunks and dataset.chunks[0] * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
            raise InputError(
                f"{path} stores {dataset.name} in chunks of {dataset.chunks[0]} rows, and the "
                f"limit for a chunk is {MAX_CHUNK_BYTES >> 20} MiB; write it in smaller chunks"
            )
    stored = sum(file.stat().st_size for file in files if file.is_file())
    claimed = sum(len(dataset) * dataset.dtype.itemsize for dataset in datasets)
    if claimed > max(allowance, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} claims {max(map(len, datasets))} rows in only {stored} bytes, so it is "
            f"unfinished or damaged; the limit is {allowance >> 20} MiB, or {MAX_EXPANSION} "
            "times the file's size"
        )


def read_unpacked(path: Path, max_bytes: int) -> bytes:
    """Return a file's content, through gzip if it is compressed, or refuse it as too large."""
    with open_bytes(path) as stream:
        content = stream.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise InputError(f"{path} holds more than the limit of {max_bytes >> 20} MiB; split it")
    return content
