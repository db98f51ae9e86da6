"""A waveform as numbers: a carrier, which is a template of the family, and an envelope on it.

The waveform is ``size * envelope(f) * f ** (-7 / 6) * exp(-1j * phase(f))``. A carrier is one row:
the family's coefficients, a constant phase, and the log of the size. The envelope is complex, and
linear between the frequencies of `knots_of`.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.early import EARLY_RATE
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.extraction.template_series import EARLY_WAVEFORM, LATE_WAVEFORM
from pycbc_dlwave.extraction.whole import whole_series
from pycbc_dlwave.family.basis import Family, combine
from pycbc_dlwave.templates.template import slow_roll_off
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.strain import Strain

HIGHEST_HZ = 2048.0
KNOT_LOG_STEP = math.log(HIGHEST_HZ / 12) / 1024
"""Knots are 0.5% apart, and from 12 Hz there are 1,025. They are a part of the file's format."""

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
LATE_SECONDS = 128
"""Of a series over twice this long, all but this much of its end is made at a low rate."""
SEAM_SECONDS = 2
"""The slow part of such a series runs on this long, which its interpolation needs."""
LEAST_FIT_WEIGHT = 1e-10
"""Of the total. It keeps a carrier near its waveform where the noise gives no weight."""
FIT_RIDGE = 1e-7
"""Keeps small those higher coefficients that a short template leaves free."""
_FREE_VECTORS = 2
"""The leading coefficients reach thousands of radians, so the ridge spares them."""


def band_of(family: Family) -> FrequencyBand:
    """Return the frequencies that a set on a family holds."""
    return FrequencyBand(family.lowest_frequency, HIGHEST_HZ)


@lru_cache(maxsize=4)
def knots_of(family: Family) -> np.ndarray:
    """Return the frequencies, in Hz, on which envelopes are stored."""
    low, high = band_of(family)
    return np.geomspace(low, high, round(math.log(high / low) / KNOT_LOG_STEP) + 1)


@lru_cache(maxsize=4)
def checked_frequencies(family: Family) -> np.ndarray:
    """Return where a model's waveform is checked: at the knots and half-way between them."""
    return np.geomspace(*band_of(family), 2 * len(knots_of(family)) - 1)


@lru_cache(maxsize=4)
def _checked_basis(family: Family) -> np.ndarray:
    """Return the basis there, which every template of a bank asks for several times."""
    return family.basis(checked_frequencies(family))


def phase_design(basis: np.ndarray) -> np.ndarray:
    """Return what a unit of each coefficient, and then of the constant, adds to the phase."""
    return np.vstack([basis[1:], np.ones(basis.shape[1])])


def fit_carrier(family: Family, phase: np.ndarray, weight: np.ndarray, size: float) -> np.ndarray:
    """Return the carrier nearest an unwrapped phase at `checked_frequencies`, by least squares."""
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
    """At the family's knots."""
    low: float
    """Its lowest frequency, in Hz."""
    silent_below: float = 0.0
    """Where it begins abruptly, if it does, which no envelope could follow."""

    @property
    def duration(self) -> float:
        """Seconds from its lowest frequency to the merger."""
        return self.seconds_from(self.low)

    def seconds_from(self, frequency: float) -> float:
        """Return how long before the merger the carrier crosses a frequency."""
        delays = self.family.delays(np.array([frequency]))
        return -combine(self.carrier[COEFFICIENTS], delays).item()

    def since(self, seconds: float) -> "Waveform":
        """Return the waveform from the last knot that it crosses before that time."""
        knots = knots_of(self.family)
        knots = knots[knots > self.low]
        is_later = combine(self.carrier[COEFFICIENTS], self.family.delays(knots)) > seconds
        first = int(np.argmax(is_later))
        return replace(self, low=float(knots[first - 1])) if first else self

    def carrier_size(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the carrier's amplitude."""
        return np.exp(self.carrier[LOG_SIZE]) * frequencies ** (-7 / 6)

    def carrier_phase(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the carrier's unwrapped phase."""
        return self.family.phase(self.carrier[COEFFICIENTS], frequencies) + self.carrier[PHASE]

    def envelope_at(self, frequencies: np.ndarray) -> np.ndarray:
        """Interpolate the envelope."""
        return np.interp(frequencies, knots_of(self.family), self.envelope)

    def _with_phase(self, frequencies: np.ndarray, phase: np.ndarray) -> np.ndarray:
        return self.carrier_size(frequencies) * self.envelope_at(frequencies) * phasor(-phase)

    def spectrum(self, frequencies: np.ndarray) -> np.ndarray:
        """Return the continuous Fourier transform, at frequencies in the family's band."""
        values = self._with_phase(frequencies, self.carrier_phase(frequencies))
        return values * (frequencies >= self.silent_below)

    def checked_spectrum(self) -> np.ndarray:
        """Return `spectrum` at `checked_frequencies`, faster."""
        phase = combine(self.carrier[COEFFICIENTS], _checked_basis(self.family))
        return self._with_phase(checked_frequencies(self.family), phase + self.carrier[PHASE])

    def synthesise(self, size: int, sample_rate: int, start_time: float) -> Strain:
        """Return that many samples, from ``start_time`` in seconds from the merger."""
        slow_seconds = size // sample_rate - LATE_SECONDS
        if slow_seconds <= LATE_SECONDS or sample_rate == EARLY_RATE:
            return soft_start(self._transform(size, sample_rate, start_time))
        early = self._transform((slow_seconds + SEAM_SECONDS) * EARLY_RATE, EARLY_RATE, start_time)
        late_start = start_time + slow_seconds
        late_size = size - slow_seconds * sample_rate
        late = self.since(late_start)._transform(late_size, sample_rate, late_start)
        return whole_series({EARLY_WAVEFORM: soft_start(early), LATE_WAVEFORM: late}, LATE_WAVEFORM)

    def _transform(self, size: int, sample_rate: int, start_time: float) -> Strain:
        lowest = self.low * (1 - LEAD_IN_SHARE)
        # An abrupt start rings round the transform, so every rate must have one of this length.
        needed = max(-start_time * PADDING_FACTOR, self.seconds_from(lowest))
        seconds = fft.next_fast_len(int(needed) + PADDING_SECONDS, real=True)
        highest = min(HIGHEST_HZ, sample_rate / 2)
        bins = np.arange(int(lowest * seconds), int(highest * seconds))
        frequencies = bins / seconds

        spectrum = np.zeros(seconds * sample_rate // 2 + 1, complex)
        spectrum[bins] = self.spectrum(frequencies) * phasor(2 * np.pi * frequencies * start_time)
        # It rises over the first half of the lead-in, and is whole in the second.
        spectrum[bins] *= ramp(2 * (frequencies - lowest) / (self.low - lowest))
        if sample_rate == EARLY_RATE:
            spectrum[bins] *= slow_roll_off(frequencies)
        samples = sample_rate * fft.irfft(spectrum, seconds * sample_rate)[:size]
        return Strain(samples, sample_rate, start_time)
