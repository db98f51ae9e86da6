"""What made a file: versions and the command."""

import platform
import shlex
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

_LIBRARIES = ("pycbc_dlwave", "keras", "numpy", "scipy", "h5py", "pycbc", "gwpy", "lalsuite")


@cache
def _version_of(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def versions() -> dict[str, str]:
    """Return the versions of this package, of those that shape its results, and of the backend."""
    found = {"python": platform.python_version()}
    for name in _LIBRARIES:
        version = _version_of(name)
        if version:
            found[name] = version
    if "keras" in sys.modules:  # Asking for the backend must not be what loads it.
        backend = sys.modules["keras"].backend.backend()
        found["backend"] = backend
        found[backend] = sys.modules[backend].__version__
    return found


def command_line() -> str:
    """Return the command that started this process, without the program's folder."""
    program = [Path(word).name for word in sys.argv[:1]]  # An embedded Python has none.
    return shlex.join(program + sys.argv[1:])


def provenance(**choices: Any) -> dict[str, Any]:
    """Return what a file records of its making: the versions, the command and those choices."""
    return {"versions": versions(), "command": command_line(), **choices}
