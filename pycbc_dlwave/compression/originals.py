"""The waveforms that go into a set: their envelopes, and their mismatch with what is decoded."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft

from pycbc_dlwave.compression.representation import Waveform, band_of, knots_of
from pycbc_dlwave.extraction.export import normalised_template
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.templates.template import late_share
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.strain import Strain

START_STEPS_PER_HZ = 10
"""A waveform's lowest frequency is given to a tenth of a hertz."""
LEAST_KNOT_POWER = 1e-3
"""Of the power in one Fourier bin. It keeps the envelope finite where the carrier is silent."""


def noise_weight(psd: Psd, frequencies: np.ndarray, low: float = 0.0) -> np.ndarray:
    """Return 1 over the PSD from ``low`` to the PSD's end, and 0 elsewhere, up to a factor."""
    inside = (frequencies >= max(low, psd.frequencies[0])) & (frequencies <= psd.frequencies[-1])
    # The PSD is interpolated in log frequency, so it cannot be asked for at 0 Hz.
    return np.where(inside, psd.values.min() / psd.at(np.maximum(frequencies, 1)), 0)


def _mismatch(true: np.ndarray, decoded: np.ndarray, weight: np.ndarray) -> float:
    """Return half the squared error over the power: 1 less the overlap, and any error of size."""
    error = np.einsum("i,i", weight, abs(true - decoded) ** 2)
    power = np.einsum("i,i", weight, abs(true) ** 2)
    return float(error / power / 2)


@dataclass(frozen=True)
class Original(ABC):
    """A waveform that is to be compressed."""

    family: Family
    carrier: np.ndarray
    low: float
    """Its lowest frequency, in Hz."""
    silent_below: float
    """As for a `Waveform`."""

    @abstractmethod
    def envelope(self, carrier: np.ndarray) -> np.ndarray:
        """Return the envelope on a carrier that is near its own."""

    @abstractmethod
    def mismatch(self, carrier: np.ndarray, envelope: np.ndarray) -> float:
        """Compare another waveform with this one, maximising over nothing."""

    def _waveform(self, carrier: np.ndarray, envelope: np.ndarray | None = None) -> Waveform:
        """Return a carrier times an envelope, or by itself."""
        envelope = np.ones(len(knots_of(self.family))) if envelope is None else envelope
        return Waveform(self.family, carrier, envelope, self.low, self.silent_below)

    def _flat_below_start(self, envelope: np.ndarray) -> np.ndarray:
        """Return an envelope that keeps its first value below `low`, which costs least to store."""
        first = np.searchsorted(knots_of(self.family), max(self.low, self.silent_below))
        flat = envelope.astype(np.complex64)
        flat[:first] = flat[first]
        return flat


@dataclass(frozen=True)
class ModelWaveform(Original):
    """A waveform model, known at its family's `checked_frequencies`."""

    values: np.ndarray
    weight: np.ndarray
    """Of each frequency in the mismatch."""

    def envelope(self, carrier: np.ndarray) -> np.ndarray:
        """Divide by the carrier."""
        ratio = self.values / self._waveform(carrier).checked_spectrum()
        return self._flat_below_start(ratio[::2])

    def mismatch(self, carrier: np.ndarray, envelope: np.ndarray) -> float:
        """Compare from the lowest frequency up."""
        decoded = self._waveform(carrier, envelope).checked_spectrum()
        return _mismatch(self.values, decoded, self.weight)


class _Part(NamedTuple):
    """A series that answers for a waveform's high frequencies, its low ones, or all."""

    strain: Strain
    is_late: bool | None
    """None if it is the only one."""

    @property
    def _fft_size(self) -> int:
        return fft.next_fast_len(len(self.strain.samples), real=True)

    @property
    def frequencies(self) -> np.ndarray:
        return fft.rfftfreq(self._fft_size, 1 / self.strain.sample_rate)

    @property
    def widths(self) -> np.ndarray:
        """The bandwidth that each frequency answers for."""
        frequencies = self.frequencies
        if self.is_late is None:
            return np.full(len(frequencies), frequencies[1])
        share = late_share(frequencies)
        return frequencies[1] * (share if self.is_late else 1 - share)

    def transform(self, waveform: Waveform | None = None) -> np.ndarray:
        """Return its continuous Fourier transform, or that of a waveform that is cut as it is."""
        own = self.strain
        strain = own
        if waveform:
            kept = waveform.since(own.start_time) if self.is_late else waveform
            strain = kept.synthesise(len(own.samples), own.sample_rate, own.start_time)
        return fft.rfft(strain.samples, self._fft_size) / own.sample_rate


@dataclass(frozen=True)
class SampledWaveform(Original):
    """A time series, whose times count from its merger."""

    parts: tuple[_Part, ...]
    psd: Psd
    to_one_megaparsec: float

    @classmethod
    def of(cls, result: Extraction, psd: Psd | None) -> "SampledWaveform":
        """Take a result's stitched waveform, to be checked in its own noise or in ``psd``.

        Its carrier is the result's fiducial waveform.
        """
        template = normalised_template(result)
        fiducial = result.heterodyne
        assert fiducial is not None
        first_hz = fiducial.frequencies[:1]
        coefficients = fiducial.coefficients
        phase = fiducial.phase[0] - result.family.phase(coefficients, first_hz)
        size = fiducial.amplitude[0] * first_hz ** (7 / 6)
        if not np.isnan(result.strain_scale):
            size *= result.strain_scale  # The summary data are in strain, and the series are not.
        start = np.floor(START_STEPS_PER_HZ * template.start_frequency) / START_STEPS_PER_HZ
        parts: tuple[_Part, ...] = (_Part(template.strain, None),)
        if template.slow:
            parts = _Part(template.slow, False), _Part(template.late_part.strain, True)
        return cls(
            family=result.family,
            carrier=np.concatenate([coefficients, phase, np.log(size)]),
            low=max(start, band_of(result.family).low),
            silent_below=template.silent_below,
            parts=parts,
            psd=(psd or result.provenance.psd).usable_in(result.provenance.frequency_band),
            to_one_megaparsec=template.to_one_megaparsec,
        )

    def _transform(self, waveform: Waveform | None = None) -> np.ndarray:
        """Return each part's transform, end to end."""
        return np.concatenate([part.transform(waveform) for part in self.parts])

    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the frequencies of `_transform`, and the bandwidth that each answers for."""
        frequencies = np.concatenate([part.frequencies for part in self.parts])
        return frequencies, np.concatenate([part.widths for part in self.parts])

    def _sum_at_knots(self, values: np.ndarray) -> np.ndarray:
        """Integrate over frequency, sharing each bin between the two knots round it."""
        knots = knots_of(self.family)
        frequencies, widths = self._grid()
        inside = (frequencies >= knots[0]) & (frequencies < knots[-1])
        position = np.interp(frequencies[inside], knots, np.arange(len(knots)))
        below = position.astype(int)
        share_above = position - below
        terms = (values * widths)[inside]
        sums = np.zeros(len(knots), complex)
        np.add.at(sums, below, terms * (1 - share_above))
        np.add.at(sums, below + 1, terms * share_above)
        return sums

    def envelope(self, carrier: np.ndarray) -> np.ndarray:
        """Project on the carrier, cut as this is, so that the cut's ripples are not stored."""
        bare = self._waveform(carrier)
        own = self._transform()
        plain = self._transform(bare)
        bin_power = bare.carrier_size(knots_of(self.family)) ** 2 / self.parts[0].strain.duration
        power = np.maximum(self._sum_at_knots(abs(plain) ** 2).real, LEAST_KNOT_POWER * bin_power)
        first = self._flat_below_start(self._sum_at_knots(own * plain.conj()) / power)
        # Averaging over a knot's reach smooths the envelope; a second pass takes that back.
        left = own - self._transform(self._waveform(carrier, first))
        return self._flat_below_start(first + self._sum_at_knots(left * plain.conj()) / power)

    def mismatch(self, carrier: np.ndarray, envelope: np.ndarray) -> float:
        """Compare the two series."""
        frequencies, widths = self._grid()
        decoded = self._transform(self._waveform(carrier, envelope))
        return _mismatch(self._transform(), decoded, noise_weight(self.psd, frequencies) * widths)
