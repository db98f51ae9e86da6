"""Extract binary-neutron-star waveforms from gravitational-wave strain.

Importing the package loads neither Keras nor PyCBC; each public name loads what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pycbc_dlwave.common.errors import InputError
    from pycbc_dlwave.compression.api import compress
    from pycbc_dlwave.compression.result import WaveformSet, decompress
    from pycbc_dlwave.early_warning.alerts import Alert
    from pycbc_dlwave.early_warning.api import EarlyWarning
    from pycbc_dlwave.extraction.api import extract
    from pycbc_dlwave.extraction.export import export
    from pycbc_dlwave.extraction.many import Failure, extract_many
    from pycbc_dlwave.extraction.network_result import Extractions
    from pycbc_dlwave.extraction.result import Extraction
    from pycbc_dlwave.inference.api import estimate
    from pycbc_dlwave.inference.likelihood import Likelihood
    from pycbc_dlwave.inference.result import Posterior
    from pycbc_dlwave.reading import read
    from pycbc_dlwave.search.api import scan
    from pycbc_dlwave.search.result import Triggers
    from pycbc_dlwave.subtraction.api import subtract
    from pycbc_dlwave.subtraction.result import Catalogue

__version__ = "0.3.0"
__all__ = [
    "Alert",
    "Catalogue",
    "EarlyWarning",
    "Extraction",
    "Extractions",
    "Failure",
    "InputError",
    "Likelihood",
    "Posterior",
    "Triggers",
    "WaveformSet",
    "__version__",
    "compress",
    "decompress",
    "estimate",
    "export",
    "extract",
    "extract_many",
    "read",
    "scan",
    "subtract",
]

_HOMES = {
    "Alert": "early_warning.alerts",
    "Catalogue": "subtraction.result",
    "EarlyWarning": "early_warning.api",
    "Extraction": "extraction.result",
    "Extractions": "extraction.network_result",
    "Failure": "extraction.many",
    "InputError": "common.errors",
    "Likelihood": "inference.likelihood",
    "Posterior": "inference.result",
    "Triggers": "search.result",
    "WaveformSet": "compression.result",
    "compress": "compression.api",
    "decompress": "compression.result",
    "estimate": "inference.api",
    "export": "extraction.export",
    "extract": "extraction.api",
    "extract_many": "extraction.many",
    "read": "reading",
    "scan": "search.api",
    "subtract": "subtraction.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
