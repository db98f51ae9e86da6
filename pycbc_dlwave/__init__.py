"""Extract binary-neutron-star waveforms from gravitational-wave strain.

Importing the package loads neither Keras nor PyCBC; each public name loads what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pycbc_dlwave.batch import extract_many
    from pycbc_dlwave.common.errors import InputError
    from pycbc_dlwave.compressing import compress
    from pycbc_dlwave.early_warning import EarlyWarning
    from pycbc_dlwave.estimation import estimate
    from pycbc_dlwave.exporting import export
    from pycbc_dlwave.extraction import extract
    from pycbc_dlwave.io.alerts import Alert
    from pycbc_dlwave.keepers import Failure
    from pycbc_dlwave.posterior import Posterior
    from pycbc_dlwave.reading import read
    from pycbc_dlwave.result import Extraction, Extractions
    from pycbc_dlwave.searching import scan
    from pycbc_dlwave.triggers import Triggers
    from pycbc_dlwave.waveform_set import WaveformSet, decompress

__version__ = "0.2.0"
__all__ = [
    "Alert",
    "EarlyWarning",
    "Extraction",
    "Extractions",
    "Failure",
    "InputError",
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
]

_HOMES = {
    "Alert": "io.alerts",
    "EarlyWarning": "early_warning",
    "Extraction": "result",
    "Extractions": "result",
    "Failure": "keepers",
    "InputError": "common.errors",
    "Posterior": "posterior",
    "Triggers": "triggers",
    "WaveformSet": "waveform_set",
    "compress": "compressing",
    "decompress": "waveform_set",
    "estimate": "estimation",
    "export": "exporting",
    "extract": "extraction",
    "extract_many": "batch",
    "read": "reading",
    "scan": "searching",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
