"""Keep what LAL and TensorFlow print out of the way of our own messages."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any


@contextmanager
def quiet_lal() -> Iterator[None]:
    """Stop LAL from printing; its errors still raise."""
    import lal

    level = lal.GetDebugLevel()
    lal.ClobberDebugLevel(0)
    try:
        yield
    finally:
        lal.ClobberDebugLevel(level)


@contextmanager
def _muted() -> Iterator[None]:
    with open(os.dup(2), "wb") as errors, open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(errors.fileno(), 2)


class _MutedTensorFlow:
    @staticmethod
    def find_spec(name: str, *where: Any) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, *where) if name == "tensorflow" else None
        if spec and spec.loader:
            spec.loader.exec_module = _muted()(spec.loader.exec_module)
        return spec


def hide_tensorflow_banner() -> None:
    """Mute TensorFlow's import, whenever that comes. Its oneDNN banner ignores the log level.

    Turning oneDNN off would hide the banner too, but would round differently from scripts and
    from Dask's workers.
    """
    if _MutedTensorFlow not in sys.meta_path:
        sys.meta_path.insert(0, _MutedTensorFlow)
