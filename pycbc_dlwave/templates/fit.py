"""The best-fit physical waveform, as a record."""

import math
from dataclasses import dataclass, fields

from pycbc_dlwave.simulation.population import Source


@dataclass(frozen=True)
class Fit:
    """The best-fit waveform of one approximant, under PyCBC's parameter names.

    One detector fixes the chirp mass tightly. Very different mass ratios, spins and tides fit
    almost equally well, so these describe a template and do not measure the source.

    Attributes
    ----------
    approximant : str
        The waveform model.
    mass1, mass2 : float
        In solar masses, in the detector's frame.
    spin1z, spin2z, lambda1, lambda2 : float
        The aligned spins and the tidal deformabilities, which have no units.
    merger_time : float
        GPS time of the approximant's time zero.
    effective_distance : float
        In Mpc.
    phase : float
        Radians by which the approximant's spectrum, at a reference frequency of 20 Hz, is turned.
    snr : float
        The matched-filter SNR.

    Examples
    --------
    >>> from pycbc.waveform import get_fd_waveform
    >>> plus, cross = get_fd_waveform(delta_f=1 / 256, f_lower=20, **result.fit().parameters)
    """

    approximant: str
    mass1: float
    mass2: float
    spin1z: float
    spin2z: float
    lambda1: float
    lambda2: float
    merger_time: float
    effective_distance: float
    phase: float
    snr: float

    @property
    def parameters(self) -> dict[str, float | str]:
        """The keywords that PyCBC's waveform functions take."""
        names = {field.name for field in fields(Source)}
        return {name: value for name, value in vars(self).items() if name in names}

    @property
    def source(self) -> Source:
        """The binary, face-on."""
        return Source(**self.parameters)  # type: ignore[arg-type]

    @property
    def factor(self) -> complex:
        """Turns the source's spectrum at 1 Mpc into the fitted one."""
        return complex(math.cos(self.phase), math.sin(self.phase)) / self.effective_distance

    def __str__(self) -> str:
        return (
            f"{self.approximant}: masses {self.mass1:.4f} and {self.mass2:.4f}, spins "
            f"{self.spin1z:.3f} and {self.spin2z:.3f}, tidal deformabilities {self.lambda1:.0f} "
            f"and {self.lambda2:.0f}, merger at GPS {self.merger_time:.4f}, SNR {self.snr:.1f} "
            "in one detector"
        )
