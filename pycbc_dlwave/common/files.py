"""Check the files that users name, and write files whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pycbc_dlwave.common.errors import InputError

PathLike = str | os.PathLike[str]
PACKAGE_DATA = Path(__file__).parent.parent / "data"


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


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a scratch path of the same name, which replaces ``path`` if the block succeeds.

    A file that is replaced hands its permissions on.
    """
    check_output(path, inputs)
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".dlwave-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
