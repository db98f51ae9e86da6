"""What early warning gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.search.coherent.waveform import Waveform
from pycbc_dlwave.simulation.pieces import strain_of
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain

if TYPE_CHECKING:
    from pycbc_dlwave.inference.sky_map import SkyMap


def inspiral_of(waveform: Waveform, detector: int, span: Span, sample_rate: int) -> Strain:
    """Return a part of one detector's waveform, with a soft start."""
    size = round(span.duration * sample_rate)
    (samples,) = strain_of([waveform.sweep()], [detector], span.start, size, sample_rate)
    return soft_start(Strain(samples, sample_rate, span.start))


@dataclass(frozen=True, eq=False, repr=False)
class Alert:
    """A merger that is on its way. Times are GPS seconds.

    Attributes
    ----------
    time : float
        The end of the data that it was raised on.
    merger_time : float
        The predicted time of the merger.
    chirp_mass : float
        In solar masses, in the detector's frame.
    snr : float
        Of the inspiral so far, in the whole network.
    false_alarm_rate : float
        Per day, in Gaussian noise.
    detector : str
        The one in which it is loudest, whose `merger_time` and `waveform` these are.
    make_strain, style
        What makes the samples of `waveform`, and its type and labels.
    hardware_injections : tuple
        Those that the observatory flags from `time` to the merger.
    observations, curvature
        Each detector's data along the template, and how well those fix it, for `sky_map`.

    Examples
    --------
    >>> watch = pycbc_dlwave.EarlyWarning()
    >>> alert, *others = watch.feed(strain.crop(1400000000, 1400000090))
    >>> round(alert.merger_time - alert.time)
    26
    """

    time: float
    merger_time: float
    chirp_mass: float
    snr: float
    false_alarm_rate: float
    detector: str
    make_strain: Callable[[], Strain]
    style: SeriesStyle
    hardware_injections: tuple[HardwareInjection, ...] = ()
    observations: tuple[Observation, ...] = ()
    curvature: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def strain(self) -> Strain:
        """The samples of `waveform`."""
        return self.make_strain()

    @property
    def waveform(self) -> Series:
        """The inspiral's last 96 s up to `time`, with the type, units and rate that came in."""
        return self.style.series(self.strain)

    @cached_property
    def sky_map(self) -> "SkyMap":
        """Where the source lies, from the inspiral so far. It is made when first asked for.

        Raises
        ------
        InputError
            If the detectors or the strain's scale are unknown.
        """
        from pycbc_dlwave.early_warning.sky import map_sky

        return map_sky(self.observations, self.curvature, self.chirp_mass)

    def sky_area(self, probability: float = 0.9) -> float:
        """Return the least area of the sky that holds a probability.

        Parameters
        ----------
        probability : float, optional
            Between 0 and 1.

        Returns
        -------
        float
            In square degrees.

        Examples
        --------
        >>> area = alert.sky_area(0.9)
        """
        return self.sky_map.area(probability)

    def write_sky_map(self, path: PathLike) -> None:
        """Write a multi-order FITS sky map with distances, which ``ligo.skymap`` reads.

        Parameters
        ----------
        path : str or Path
            Its name ends in ``.fits`` or ``.fits.gz``.

        Raises
        ------
        InputError
            If the detectors or the strain's scale are unknown.

        Examples
        --------
        >>> alert.write_sky_map("alert.multiorder.fits")
        """
        detectors = [each.detector for each in self.observations]
        self.sky_map.write_for(path, detectors, self.merger_time, ())

    def __repr__(self) -> str:
        return f"<Alert: {self}>"

    def __str__(self) -> str:
        text = (
            f"GPS {self.time:.0f}: merger in {self.merger_time - self.time:.1f} s, at GPS "
            f"{self.merger_time:.2f}; chirp mass {self.chirp_mass:.4f}, SNR so far {self.snr:.1f}, "
            f"{self.false_alarm_rate:.2g} false alerts a day"
        )
        for kind in dict.fromkeys(each.kind for each in self.hardware_injections):
            text += f"; a {kind} hardware injection is flagged here"
        return text
