"""A fitted signal in each detector, in few enough numbers to keep for every event."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.basis import Family, combine
from pycbc_dlwave.simulation.pieces import RISE_SHARE, Sweep
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

NODES = np.geomspace(3, 2048, 192)
"""The frequencies at which an envelope is given. It is linear between them, in their log."""
FADE_SHARE = 0.02
"""A waveform fades out over this share of its highest frequency."""
SWEEP_POINTS = 2**15
"""A straight line between two of them follows a chirp mass of 1.2 to 0.001 rad at 5 Hz."""
SPAN_POINTS = 32


@dataclass(frozen=True, eq=False)
class Waveform:
    """A template of a family, times a slowly changing complex envelope for each detector."""

    family: Family
    epoch: float
    """A whole GPS second, from which the template's time counts."""
    coefficients: np.ndarray
    delays: np.ndarray
    """Each detector's, in seconds from the template."""
    envelopes: np.ndarray
    """The spectrum over ``f ** (-7 / 6)``, less the template's phase: (detectors, `NODES`)."""
    band: FrequencyBand
    """Outside this it is silent."""

    def _envelopes_at(self, frequencies: np.ndarray) -> np.ndarray:
        logs = np.log(frequencies)
        gain = ramp((frequencies / self.band.low - 1) / RISE_SHARE + 1 / 2)
        gain *= ramp((1 - frequencies / self.band.high) / FADE_SHARE)
        return gain * np.array([np.interp(logs, np.log(NODES), each) for each in self.envelopes])

    def over_chirp(self, frequencies: np.ndarray, origin: float) -> np.ndarray:
        """Return each detector's spectrum over ``f ** (-7 / 6)``, timed from a GPS time."""
        known = frequencies.clip(*self.family.knots[[0, -1]])
        delays = self.epoch - origin + self.delays[:, None]
        phases = self.family.phase(self.coefficients, known) + 2 * np.pi * frequencies * delays
        return self._envelopes_at(known) * phasor(-phases)

    @cached_property
    def span(self) -> Span:
        """The GPS times outside which it is silent."""
        return self.sweep(SPAN_POINTS).span

    def sweep(self, points: int = SWEEP_POINTS) -> Sweep:
        """Return it as strain is made from it."""
        low = max(self.band.low * (1 - RISE_SHARE), self.family.knots[0])
        frequencies = np.geomspace(low, self.band.high, points)
        envelopes = self._envelopes_at(frequencies) * frequencies ** (-7 / 6)
        envelopes *= np.exp(-2j * np.pi * frequencies * self.delays[:, None])
        return Sweep(
            self.epoch,
            frequencies,
            self.family.phase(self.coefficients, frequencies),
            combine(self.coefficients, self.family.delays(frequencies)),
            envelopes,
        )
