"""A waveform as numbers: a carrier of the chirp family, and a complex envelope on it.

The waveform is ``size * envelope(f) * f ** (-7 / 6) * exp(-1j * phase(f))``. Its carrier is the
family's coordinates, a constant phase and the log of the size; the envelope is linear between
`KNOTS`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.family.constants import N_COEFFICIENTS
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.strain import Strain

KNOTS = np.geomspace(12, 2048, 1025)
CHECKED_HZ = np.geomspace(12, 2048, 2 * len(KNOTS) - 1)
"""A model's waveform is checked at the knots and half-way between them."""
CARRIER_SIZE = N_COEFFICIENTS + 2
PHASE, LOG_SIZE = N_COEFFICIENTS, N_COEFFICIENTS + 1
LEAD_IN_SHARE = 0.03
"""A series is synthesised from this share of its lowest frequency below it, and then cut."""
PADDING_SECONDS = 24


@cache
def _checked_basis() -> np.ndarray:
    return load_family().basis(CHECKED_HZ)


def spectrum(carrier: np.ndarray, envelope: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Return the waveform, which merges at time zero, at frequencies among the knots."""
    if frequencies is CHECKED_HZ:
        phase = _checked_basis()[0] + np.einsum("i,ij->j", carrier[:PHASE], _checked_basis()[1:])
    else:
        phase = load_family().phase(carrier[:PHASE], frequencies)
    size = np.exp(carrier[LOG_SIZE]) * frequencies ** (-7 / 6)
    return size * np.interp(frequencies, KNOTS, envelope) * phasor(-phase - carrier[PHASE])


def fit_carrier(
    frequencies: np.ndarray, phase: np.ndarray, weight: np.ndarray, size: float
) -> np.ndarray:
    """Return the carrier nearest an unwrapped phase. What the weights leave free stays small."""
    basis = _checked_basis() if frequencies is CHECKED_HZ else load_family().basis(frequencies)
    design = np.vstack([basis[1:], np.ones(len(frequencies))])
    weighted = design * (weight / weight.sum() + 1e-10)
    ridge = 1e-7 * np.diag([0, 0, *np.ones(N_COEFFICIENTS - 3), 0, 0])
    values = np.linalg.solve(weighted @ design.T + ridge, weighted @ (phase - basis[0]))
    return np.append(values, np.log(size))


def synthesised(carrier: np.ndarray, envelope: np.ndarray, low: float, like: Strain) -> Strain:
    """Return the waveform on the samples of ``like``, whose times count from the merger."""
    rate, seconds = (
        like.sample_rate,
        fft.next_fast_len(int(like.duration * 1.1) + PADDING_SECONDS, True),
    )
    lowest, whole = low * (1 - LEAD_IN_SHARE), np.zeros(seconds * rate // 2 + 1, complex)
    bins = np.arange(int(lowest * seconds), int(min(KNOTS[-1], rate / 2) * seconds))
    frequencies = bins / seconds
    whole[bins] = spectrum(carrier, envelope, frequencies) * phasor(
        2 * np.pi * frequencies * like.start_time
    )
    whole[bins] *= ramp(2 * (frequencies - lowest) / (low - lowest))
    return soft_start(
        like.starting_at(0, rate * fft.irfft(whole, seconds * rate)[: len(like.samples)])
    )


def _mismatch(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> float:
    """Return half the squared error over the power: 1 less the overlap, and any error of size."""
    return float(
        np.einsum("i,i", weight, abs(first - second) ** 2)
        / np.einsum("i,i", weight, abs(first) ** 2)
        / 2
    )


def noise_weight(psd: Psd, frequencies: np.ndarray, low: float) -> np.ndarray:
    """Return 1 over the PSD from ``low`` to the curve's end, and 0 elsewhere, up to a factor."""
    inside = (frequencies >= max(low, psd.frequencies[0])) & (frequencies <= psd.frequencies[-1])
    return inside * psd.values.min() / psd.at(np.maximum(frequencies, 1))


@dataclass(frozen=True)
class Original(ABC):
    """A waveform that is to be compressed."""

    carrier: np.ndarray
    low: float
    """Its lowest frequency."""

    @abstractmethod
    def envelope(self, carrier: np.ndarray) -> np.ndarray:
        """Return the envelope on a carrier that is near its own."""

    @abstractmethod
    def mismatch(self, carrier: np.ndarray, envelope: np.ndarray) -> float:
        """Compare another waveform with this one, maximising over nothing."""


def _held_below(envelope: np.ndarray, low: float) -> np.ndarray:
    first = int(np.searchsorted(KNOTS, low))
    return np.concatenate([np.full(first, envelope[first]), envelope[first:]]).astype(np.complex64)


@dataclass(frozen=True)
class ModelWaveform(Original):
    """A waveform model, known at `CHECKED_HZ`."""

    values: np.ndarray
    weight: np.ndarray

    def envelope(self, carrier: np.ndarray) -> np.ndarray:
        """Divide by the carrier."""
        return _held_below(
            (self.values / spectrum(carrier, np.ones(len(KNOTS)), CHECKED_HZ))[::2], self.low
        )

    def mismatch(self, carrier: np.ndarray, envelope: np.ndarray) -> float:
        """Compare from the lowest frequency up."""
        return _mismatch(self.values, spectrum(carrier, envelope, CHECKED_HZ), self.weight)


@dataclass(frozen=True)
class SampledWaveform(Original):
    """A time series, whose times count from its merger."""

    strain: Strain
    psd: Psd

    @cached_property
    def _frequencies(self) -> np.ndarray:
        return fft.rfftfreq(self._size, 1 / self.strain.sample_rate)

    @property
    def _size(self) -> int:
        return fft.next_fast_len(len(self.strain.samples), True)

    def _transform(self, carrier: np.ndarray, envelope: np.ndarray) -> np.ndarray:
        return fft.rfft(synthesised(carrier, envelope, self.low, self.strain).samples, self._size)

    def envelope(self, carrier: np.ndarray) -> np.ndarray:
        """Project on the carrier, cut as this is, so that the cut's ripples are not stored."""
        share, knot = np.modf(np.interp(self._frequencies, KNOTS, np.arange(len(KNOTS))))
        knot, inside = (
            knot.astype(int),
            (self._frequencies > KNOTS[0]) & (self._frequencies < KNOTS[-1]),
        )

        def gathered(values: np.ndarray) -> np.ndarray:
            sums = np.zeros(len(KNOTS) + 1, complex)
            np.add.at(sums, knot, values * inside * (1 - share))
            np.add.at(sums, knot + 1, values * inside * share)
            return sums[:-1]

        own, plain = (
            fft.rfft(self.strain.samples, self._size),
            self._transform(carrier, np.ones(len(KNOTS))),
        )
        power = np.maximum(
            gathered(abs(plain) ** 2).real,
            1e-3 * np.exp(2 * carrier[LOG_SIZE]) * KNOTS ** (-7 / 3) * self.strain.sample_rate**2,
        )
        first = _held_below(gathered(own * plain.conj()) / power, self.low)
        # Averaging over a knot's reach smooths the envelope; a second pass takes that back.
        left = own - self._transform(carrier, first)
        return _held_below(first + gathered(left * plain.conj()) / power, self.low)

    def mismatch(self, carrier: np.ndarray, envelope: np.ndarray) -> float:
        """Compare the two series."""
        own, weight = (
            fft.rfft(self.strain.samples, self._size),
            noise_weight(self.psd, self._frequencies, 0),
        )
        return _mismatch(own, self._transform(carrier, envelope), weight)
