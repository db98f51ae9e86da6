"""The catalogue of the signals that were subtracted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.selection import check_sample_rate
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.search.coherent.waveform import Waveform
from pycbc_dlwave.simulation.pieces import strain_of
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

DEFAULT_SAMPLE_RATE = 4096
MAX_SAMPLES = 2**28
"""Of one series: 2 GiB, or 18 hours at 4096 Hz."""


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue:
    """The signals that `pycbc_dlwave.subtract` took out, from which each waveform can be made.

    Attributes
    ----------
    events : numpy.ndarray
        A record array with the scan's row for each signal, in order of time.
    detectors : tuple of str
        The detectors' names.
    fits : list
        Each signal's template and envelopes.
    provenance : dict
        The versions, command and input files of the subtraction.
    family : Family
        The waveform family of the templates.

    Examples
    --------
    >>> catalogue = pycbc_dlwave.subtract("data.gwf", triggers, output_dir="cleaned")
    >>> print(catalogue.events["time"], catalogue.events["snr"])
    """

    events: np.ndarray
    detectors: tuple[str, ...]
    fits: Sequence[Waveform]
    provenance: dict[str, Any]
    family: Family

    def __len__(self) -> int:
        return len(self.events)

    def waveform(
        self,
        event: int,
        detector: str | None = None,
        sample_rate: int = DEFAULT_SAMPLE_RATE,
        span: tuple[float, float] | None = None,
    ) -> Series:
        """Return one signal as it was subtracted from one detector.

        Parameters
        ----------
        event : int
            A row of `events`.
        detector : str, optional
            Such as ``"E1"``. It may be left out if there is only one.
        sample_rate : int, optional
            In Hz, from 2048 to 16384.
        span : pair of float, optional
            The GPS start and end. By default they hold the whole signal, which can last for hours.

        Returns
        -------
        pycbc.types.TimeSeries
            In the units of the strain.

        Raises
        ------
        InputError
            If there is no such event or detector, or the rate or span is out of range.

        Examples
        --------
        >>> loudest = catalogue.events["snr"].argmax()
        >>> waveform = catalogue.waveform(loudest, "E1")
        """
        if not -len(self) <= event < len(self):
            held = counted(len(self), "event")
            raise InputError(f"there is no event {event}: the catalogue has {held}")
        if detector not in self.detectors and (detector or len(self.detectors) > 1):
            raise InputError(f"the detector is {detector}; choose from {', '.join(self.detectors)}")
        check_sample_rate(sample_rate)
        fit = self.fits[event]
        start, end = span or (math.floor(fit.span.start), math.ceil(fit.span.end))
        if not 0 < (end - start) * sample_rate <= MAX_SAMPLES:
            raise InputError(
                f"the span is GPS {Span(start, end)}; give a start and a later end, at most "
                f"{MAX_SAMPLES // sample_rate} s apart"
            )
        index = self.detectors.index(detector) if detector else 0
        size = round((end - start) * sample_rate)
        (samples,) = strain_of([fit.sweep()], [index], start, size, sample_rate)
        return SeriesStyle().series(Strain(samples, sample_rate, start), copy=False)

    def take_from(self, detector: str, strain: Strain, *, noise_free: bool = False) -> None:
        """Subtract every signal from a detector's samples, in place. Zero fill stays as it is."""
        sweeps = [fit.sweep() for fit in self.fits if fit.span.overlaps(strain.span)]
        index = self.detectors.index(detector)
        samples = strain.samples
        (signals,) = strain_of(sweeps, [index], strain.start_time, len(samples), strain.sample_rate)
        np.subtract(
            samples, signals, out=samples, where=noise_free | (samples != 0), casting="same_kind"
        )

    def write(self, path: PathLike) -> None:
        """Write the catalogue as HDF5, which `pycbc_dlwave.read` opens.

        Parameters
        ----------
        path : str or Path
            The file to write.

        Raises
        ------
        InputError
            If the file cannot be written, or is one of the subtraction's inputs.

        Examples
        --------
        >>> catalogue.write("copy.hdf")
        """
        from pycbc_dlwave.subtraction.file import write_catalogue

        write_catalogue(path, self)

    def __str__(self) -> str:
        return f"{counted(len(self), 'signal')} subtracted from {', '.join(self.detectors)}"

    def __repr__(self) -> str:
        return f"<Catalogue: {self}>"
