"""Open any file that the public calls write."""

from typing import Any

from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.common.hdf import kind_of


def read(path: PathLike) -> Any:
    """Read an `Extraction`, `Triggers`, a list of `Alert`, a `Posterior` or a `WaveformSet`."""
    require_file(path)
    if kind_of(path) == "triggers":
        from pycbc_dlwave.search.file import read_triggers
        from pycbc_dlwave.search.result import Triggers

        return Triggers(**vars(read_triggers(path)))
    if kind_of(path) == "alerts":
        from pycbc_dlwave.search.early_warning.alerts import read_alerts

        return read_alerts(path)
    if kind_of(path) == "posterior":
        from pycbc_dlwave.inference.file import read_posterior
        from pycbc_dlwave.inference.result import Posterior

        return Posterior(**vars(read_posterior(path)))
    if kind_of(path) == "waveform set":
        from pycbc_dlwave.compression.result import decompress

        return decompress(path)
    from pycbc_dlwave.extraction.result import read as read_extraction

    return read_extraction(path)
