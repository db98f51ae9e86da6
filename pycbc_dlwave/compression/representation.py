"""A waveform as numbers: a carrier, which is a template of the family, and an envelope on it.

The waveform is ``size * envelope(f) * f ** (-7 / 6) * exp(-1j * phase(f))``. A carrier is one row:
the family's coefficients, a constant phase, and the log of the size. The envelope is complex, and
linear between `KNOTS`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.family.basis import Family, combine
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.strain import Strain

BAND = FrequencyBand(12.0, 2048.0)
KNOTS = np.geomspace(*BAND, 1025)
"""In Hz, 0.5% apart. Stored envelopes lie on them, so they are a part of the file's format."""
CHECKED_HZ = np.geomspace(*BAND, 2 * len(KNOTS) - 1)
"""A model's waveform is checked at the knots and half-way between them."""
START_RANGE = FrequencyBand(BAND.low, 300.0)
"""Where a bank's template may start. Every chirp is still sounding at the top of it."""

# The columns of a carrier.
SHAPE = slice(0, -3)
"""The coefficients without the time shift. A codec guesses these."""
COEFFICIENTS = slice(0, -2)
PHASE = -2
LOG_SIZE = -1

LEAD_IN_SHARE = 0.03
"""A series is synthesised from this share of its lowest frequency below it, and then cut."""
PADDING_FACTOR = 1.1
PADDING_SECONDS = 24
"""Room for the lead-in, which would wrap round. 3% lower in frequency is 8% longer in time."""
LEAST_FIT_WEIGHT = 1e-10
"""Of the total. It keeps a carrier near its waveform where the noise gives no weight."""
FIT_RIDGE = 1e-7
"""Keeps small those higher coefficients that a short template leaves free."""
_FREE_VECTORS = 2
"""The leading coefficients reach thousands of radians, so the ridge spares them."""


@lru_cache(maxsize=4)
def _checked_basis(family: Family) -> np.ndarray:
    """Return the basis at `CHECKED_HZ`, which every template of a bank asks for several times."""
    return family.basis(CHECKED_HZ)


def phase_design(basis: np.ndarray) -> np.ndarray:
    """Return what a unit of each coefficient, and then of the constant, adds to the phase."""
    return np.vstack([basis[1:], np.ones(basis.shape[1])])


def fit_carrier(family: Family, phase: np.ndarray, weight: np.ndarray, size: float) -> np.ndarray:
    """Return the carrier nearest an unwrapped phase at `CHECKED_HZ`, by weighted least squares."""
    basis = _checked_basis(family)
    design = phase_design(basis)
    weighted = design * (weight / weight.sum() + LEAST_FIT_WEIGHT)
    ridge = np.zeros(len(design))
    ridge[_FREE_VECTORS : family.n_vectors] = FIT_RIDGE
    values = np.linalg.solve(weighted @ design.T + np.diag(ridge), weighted @ (phase - basis[0]))
    return np.append(values, np.log(size))


@dataclass(frozen=True)
class Waveform:
    """A carrier times an envelope. It merges at time zero."""

    family: Family
    carrier: np.ndarray
    envelope: np.ndarray
    """At `KNOTS`."""
    low: float
    """Its lowest frequency, in Hz."""

    @property
    def duration(self) -> float:
        """Seconds from its lowest frequency to the merger."""
        delays = self.family.delays(np.array([self.low]))
        return -combine(self.carrier[COEFFICIENTS], delays).item()

    def carrier_size(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the carrier's amplitude."""
        return np.exp(self.carrier[LOG_SIZE]) * frequencies ** (-7 / 6)

    def carrier_phase(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the carrier's unwrapped phase."""
        return self.family.phase(self.carrier[COEFFICIENTS], frequencies) + self.carrier[PHASE]

    def envelope_at(self, frequencies: np.ndarray) -> np.ndarray:
        """Interpolate the envelope."""
        return np.interp(frequencies, KNOTS, self.envelope)

    def _with_phase(self, frequencies: np.ndarray, phase: np.ndarray) -> np.ndarray:
        return self.carrier_size(frequencies) * self.envelope_at(frequencies) * phasor(-phase)

    def spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the continuous Fourier transform, at frequencies in `BAND`."""
        return self._with_phase(frequencies, self.carrier_phase(frequencies))

    def checked_spectrum(self) -> np.ndarray:
        """Return `spectrum` at `CHECKED_HZ`, faster."""
        phase = combine(self.carrier[COEFFICIENTS], _checked_basis(self.family))
        return self._with_phase(CHECKED_HZ, phase + self.carrier[PHASE])

    def synthesise(self, size: int, sample_rate: int, start_time: float) -> Strain:
        """Return that many samples, from ``start_time`` in seconds from the merger."""
        padded = int(size / sample_rate * PADDING_FACTOR) + PADDING_SECONDS
        seconds = fft.next_fast_len(padded, real=True)
        lowest = self.low * (1 - LEAD_IN_SHARE)
        highest = min(BAND.high, sample_rate / 2)
        bins = np.arange(int(lowest * seconds), int(highest * seconds))
        frequencies = bins / seconds

        spectrum = np.zeros(seconds * sample_rate // 2 + 1, complex)
        spectrum[bins] = self.spectrum(frequencies) * phasor(2 * np.pi * frequencies * start_time)
        # It rises over the first half of the lead-in, and is whole in the second.
        spectrum[bins] *= ramp(2 * (frequencies - lowest) / (self.low - lowest))
        samples = sample_rate * fft.irfft(spectrum, seconds * sample_rate)[:size]
        return soft_start(Strain(samples, sample_rate, start_time))
