"""Extract binary-neutron-star waveforms from gravitational-wave strain.

Importing the package loads neither Keras nor PyCBC; each public name loads what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pycbc_dlwave.batch import Failure, extract_many
    from pycbc_dlwave.common.errors import InputError
    from pycbc_dlwave.exporting import export
    from pycbc_dlwave.extraction import extract
    from pycbc_dlwave.result import Extraction, Extractions, read

__version__ = "0.1.0"
__all__ = [
    "Extraction",
    "Extractions",
    "Failure",
    "InputError",
    "__version__",
    "export",
    "extract",
    "extract_many",
    "read",
]

_HOMES = {
    "Extraction": "result",
    "Extractions": "result",
    "Failure": "batch",
    "InputError": "common.errors",
    "export": "exporting",
    "extract": "extraction",
    "extract_many": "batch",
    "read": "result",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
