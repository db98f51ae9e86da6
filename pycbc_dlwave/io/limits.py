"""Refuse a small file that would unpack to more than its limit, before it fills the memory."""

import math
from pathlib import Path

import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.io.tables import open_bytes

_BLOCK_BYTES = 2**22


def check_unpacked_size(path: Path, what: str, max_bytes: int, max_lines: int | None) -> None:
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


def check_rows(rows: int, path: Path, what: str, max_rows: int) -> None:
    """Refuse a file that says that it has too many rows."""
    if rows > max_rows:
        raise InputError(
            f"{path} has {rows} rows, and the limit for {what} is {max_rows}; give a smaller file"
        )


def check_dataset(
    dataset: h5py.Dataset, path: Path, what: str, max_rows: int, max_bytes: int
) -> None:
    """Refuse an HDF5 dataset by the size that it claims, which may far exceed its file's."""
    check_rows(dataset.size or 0, path, what, max_rows)
    # HDF5 unpacks a whole chunk to read any part of it.
    items = max(dataset.size or 0, math.prod(dataset.chunks or ()))
    size = items * dataset.dtype.itemsize
    if size > max_bytes:
        raise InputError(
            f"{path} unpacks to {size >> 20} MiB, and the limit for {what} is "
            f"{max_bytes >> 20} MiB; give a smaller file"
        )
