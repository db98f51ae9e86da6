"""Open any file that the public calls write."""

from typing import TYPE_CHECKING

from pycbc_dlwave.common.files import PathLike, require_file
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.family.file import FamilyLike, family_of

if TYPE_CHECKING:
    from pycbc_dlwave import (
        Alert,
        Catalogue,
        Extraction,
        Extractions,
        Posterior,
        Triggers,
        WaveformSet,
    )


def read(
    path: PathLike, family: FamilyLike | None = None
) -> "Extraction | Extractions | Triggers | Catalogue | list[Alert] | Posterior | WaveformSet":
    """Read a file that one of the public calls or executables wrote.

    Parameters
    ----------
    path : str or Path
        A result, triggers, a catalogue, alerts, a posterior or a waveform set, of this or an
        earlier release.
    family : str or Path, optional
        The waveform family that it was made with. By default it is the shipped one that the file
        names.

    Returns
    -------
    Extraction, Extractions, Triggers, Catalogue, list of Alert, Posterior or WaveformSet
        All of the file's content. The result of a network gives `Extractions`.

    Raises
    ------
    InputError
        If the file is of another kind or family, or is damaged.

    Examples
    --------
    >>> result = pycbc_dlwave.read("event.hdf")
    >>> len(pycbc_dlwave.read("triggers.hdf").events)
    1
    """
    require_file(path)
    family = family_of(path, family)
    match kind_of(path):
        case "triggers":
            from pycbc_dlwave.search.file import read_triggers

            return read_triggers(path, family)
        case "alerts":
            from pycbc_dlwave.early_warning.file import read_alerts

            return read_alerts(path, family)
        case "catalogue":
            from pycbc_dlwave.subtraction.file import read_catalogue

            return read_catalogue(path, family)
        case "posterior":
            from pycbc_dlwave.inference.file import read_posterior

            return read_posterior(path, family)
        case "waveform set":
            from pycbc_dlwave.compression.result import decompress

            return decompress(path, family)
        case _:
            from pycbc_dlwave.extraction.file import read_result

            return read_result(path, family)
