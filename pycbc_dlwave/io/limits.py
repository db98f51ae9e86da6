"""Refuse a small file that would unpack to more than its limit, before it fills the memory."""

from collections.abc import Sequence
from pathlib import Path

import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.io.formats import open_bytes

MAX_EXPANSION = 100
"""Measured numbers hardly compress, so a large dataset is at most this many times its file."""
MAX_CHUNK_BYTES = 2**29
"""HDF5 unpacks a chunk whole. This is 4096 s of float64 at 16384 Hz."""
_BLOCK_BYTES = 2**22


def check_unpacked_size(
    path: Path, what: str, max_bytes: int, max_lines: int | None = None
) -> None:
    """Read through a file, gzipped or not, and stop as soon as it passes a limit."""
    size = 0
    line_feeds = 0
    carriage_returns = 0
    with open_bytes(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            line_feeds += block.count(b"\n")
            carriage_returns += block.count(b"\r")
            if size > max_bytes:
                raise InputError(
                    f"{path} unpacks to more than {max_bytes >> 20} MiB, the limit for {what}; "
                    "give a smaller file"
                )
            if max_lines and max(line_feeds, carriage_returns) > max_lines:
                raise InputError(
                    f"{path} has more than {max_lines} lines, the limit for {what}; give a "
                    "smaller file"
                )


def read_unpacked(path: Path, what: str, max_bytes: int, max_lines: int | None = None) -> bytes:
    """Return the content of a file, gzipped or not, that is within the limits."""
    check_unpacked_size(path, what, max_bytes, max_lines)
    with open_bytes(path) as stream:
        return stream.read()


def check_rows(rows: int, path: Path, what: str, max_rows: int) -> None:
    """Refuse a file that says that it has too many rows."""
    if rows > max_rows:
        raise InputError(
            f"{path} claims {rows} rows, and the limit for {what} is {max_rows}; give a smaller "
            "file"
        )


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
    claimed = sum(dataset.nbytes for dataset in datasets)
    if claimed > max(allowance, MAX_EXPANSION * stored):
        raise InputError(
            f"{path} claims {max(dataset.size for dataset in datasets)} rows in only {stored} "
            f"bytes, so it is unfinished or damaged; the limit is {allowance >> 20} MiB, or "
            f"{MAX_EXPANSION} times the file's size"
        )
