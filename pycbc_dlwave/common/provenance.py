"""What made a file: versions and the command."""

import shlex
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

_LIBRARIES = ("pycbc_dlwave", "keras", "numpy", "scipy", "h5py", "pycbc", "gwpy", "lalsuite")


@cache
def _installed(name: str) -> dict[str, str]:
    found = next(iter(metadata.distributions(name=name)), None)
    return {name: found.version} if found else {}


def versions() -> dict[str, str]:
    """Return the versions of this package, of those that shape its results, and of the backend."""
    found = {"python": sys.version.split()[0]}
    for name in _LIBRARIES:
        found |= _installed(name)
    if keras := sys.modules.get("keras"):
        backend = keras.backend.backend()
        found |= {"backend": backend, backend: sys.modules[backend].__version__}
    return found


def command_line() -> str:
    """Return the command that started this process."""
    return shlex.join([Path(word).name for word in sys.argv[:1]] + sys.argv[1:])
