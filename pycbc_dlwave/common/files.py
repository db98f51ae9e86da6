"""Write files whole or not at all, and stamp and check the format of our own."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from pycbc_dlwave.common.errors import InputError

PathLike = str | os.PathLike[str]
PACKAGE_DATA = Path(__file__).parent.parent / "data"
_OTHER_FORMATS = (".csv", ".dat", ".gwf", ".gz", ".json", ".npz", ".png", ".txt", ".xml")


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse an output that cannot be written, or that is one of ``inputs``."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    if not target.exists():
        return
    if not target.is_file():
        raise InputError(f"cannot write {target}: it is a folder or a device; name a file")
    if any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{target} is an input and would be overwritten; choose another name")


def check_hdf_name(path: PathLike) -> None:
    """Refuse to put HDF5 under a name that promises another format."""
    if Path(path).suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{path} would hold HDF5; end its name in .hdf")


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch path of the same name that replaces ``path`` if the block succeeds."""
    check_output(path, inputs)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".dlwave-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(target)


@contextmanager
def create_hdf(
    path: PathLike, kind: str, version: int, inputs: Iterable[PathLike] = ()
) -> Iterator[h5py.File]:
    """Yield a new HDF5 file, stamped with its kind and format version."""
    # Built in memory: HDF5 can crash the process when the disk fills under it.
    with replacing(path, inputs) as scratch, h5py.File.in_memory() as file:
        file.attrs["format"] = f"pycbc_dlwave {kind}"
        file.attrs["format_version"] = version
        yield file
        file.flush()
        scratch.write_bytes(file.id.get_file_image())


@contextmanager
def reading_hdf(path: PathLike) -> Iterator[h5py.File]:
    """Yield an HDF5 file, and name it in the error if it cannot be read."""
    try:
        with h5py.File(path) as file:
            yield file
    except (OSError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None


def hdf_datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """Return a file's one-dimensional datasets by path."""
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name] for name in names if getattr(file[name], "ndim", 0) == 1}


def is_kind(path: PathLike, kind: str) -> bool:
    """Say whether ``path`` is one of our HDF5 files of that kind."""
    if not h5py.is_hdf5(path):
        return False
    with reading_hdf(path) as file:
        return str(file.attrs.get("format")) == f"pycbc_dlwave {kind}"


@contextmanager
def open_hdf(path: PathLike, kind: str, version: int) -> Iterator[h5py.File]:
    """Yield one of our HDF5 files, if it is of that kind and no newer than ``version``."""
    require_file(path)
    if not is_kind(path, kind):
        raise InputError(f"{path} is not a pycbc_dlwave {kind} file")
    with reading_hdf(path) as file:
        if (found := file.attrs["format_version"]) > version:
            raise InputError(
                f"{path} has format version {found}, and this release reads up to {version}; "
                "upgrade pycbc_dlwave"
            )
        yield file


def require_file(
    path: PathLike, max_bytes: int | None = None, *, may_be_empty: bool = False
) -> None:
    """Refuse a path that is not a file, or is empty, or is too large."""
    if not Path(path).is_file():
        problem = "is not a file" if Path(path).exists() else "does not exist"
        raise InputError(f"{path} {problem}")
    size = Path(path).stat().st_size
    if size == 0 and not may_be_empty:
        raise InputError(f"{path} is empty")
    if max_bytes and size > max_bytes:
        raise InputError(f"{path} has {size >> 20} MiB, and the limit is {max_bytes >> 20} MiB")
