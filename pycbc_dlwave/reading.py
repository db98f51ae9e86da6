"""Open any file that the public calls write."""

from typing import Any

from pycbc_dlwave.common.files import PathLike, is_kind, require_file


def read(path: PathLike) -> Any:
    """Read an `Extraction`, `Triggers`, a list of `Alert`, a `Posterior` or a `WaveformSet`."""
    require_file(path)
    if is_kind(path, "triggers"):
        from pycbc_dlwave.io.triggers import read_triggers
        from pycbc_dlwave.triggers import Triggers

        return Triggers(**vars(read_triggers(path)))
    if is_kind(path, "alerts"):
        from pycbc_dlwave.io.alerts import read_alerts

        return read_alerts(path)
    if is_kind(path, "posterior"):
        from pycbc_dlwave.io.posteriors import read_posterior
        from pycbc_dlwave.posterior import Posterior

        return Posterior(**vars(read_posterior(path)))
    if is_kind(path, "waveform set"):
        from pycbc_dlwave.waveform_set import decompress

        return decompress(path)
    from pycbc_dlwave.result import read as read_extraction

    return read_extraction(path)
