"""A waveform with its merger at time zero."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

MIN_TEMPLATE_SECONDS = 4
MAX_FREQUENCIES = 2**27 + 1
"""Of a spectrum, which then takes 2 GiB. It is that of 18 hours at 4096 Hz."""
_WHOLE_SAMPLE_TOLERANCE = 1e-6
"""A transform this near a whole number of samples is an FFT."""


def check_frequency_series(delta_f: float, length: int) -> None:
    """Refuse a spacing or a length that no template can be made on."""
    if not isinstance(delta_f, Real) or not 1 / MAX_FREQUENCIES <= delta_f < np.inf:
        raise InputError(
            f"delta_f is {delta_f!r}; give the spacing of the data's frequencies, which must be "
            f"at least {1 / MAX_FREQUENCIES:.2g} Hz"
        )
    if not isinstance(length, Integral) or not 2 <= length <= MAX_FREQUENCIES:
        raise InputError(
            f"the template would have {length!r} frequencies; it takes a whole number from 2 to "
            f"{MAX_FREQUENCIES}"
        )


@dataclass(frozen=True)
class TimeDomainTemplate:
    """Strain as it was extracted, with times counted from the merger."""

    strain: Strain
    to_one_megaparsec: float
    """Times this, the samples are the strain of a face-on source overhead at 1 Mpc.

    For plain strain it is the effective distance. For strain of unknown scale it is NaN, until
    `extraction.export.normalised_template` supplies it.
    """
    track: np.ndarray
    """Frequency in Hz against seconds from the merger: (points, 2)."""

    @property
    def start_frequency(self) -> float:
        """The frequency, in Hz, at which the chirp starts."""
        return float(self.track[0, 1])

    def time_at(self, frequencies: np.ndarray | float) -> np.ndarray:
        """Return when the chirp crosses each frequency."""
        return np.interp(frequencies, self.track[:, 1], self.track[:, 0])

    def since(self, seconds: float) -> "TimeDomainTemplate":
        """Return the part from that time on."""
        kept = self.strain.indices(Span(seconds, self.strain.span.end))
        if kept.start == 0:
            return self
        rest = self.strain.starting_at(kept.start, self.strain.samples[kept])
        return replace(self, strain=soft_start(rest))

    def spectrum(self, delta_f: float, length: int) -> np.ndarray:
        """Return the continuous Fourier transform, in strain per Hz, from 0 Hz.

        A template longer than ``1 / delta_f`` loses its start, which would wrap round.
        """
        check_frequency_series(delta_f, length)
        rate = self.strain.sample_rate
        finest = rate / 2 / (MAX_FREQUENCIES - 1)
        if not finest <= delta_f <= 1 / MIN_TEMPLATE_SECONDS:
            raise InputError(
                f"delta_f is {delta_f} Hz; a template needs a delta_f of at most "
                f"{1 / MIN_TEMPLATE_SECONDS} Hz, and this one at least {finest:.2g} Hz"
            )
        strain = self.since(self.strain.span.end - 1 / delta_f).strain
        size = rate / delta_f
        count = min(length, int(size / 2) + 1)
        if abs(size - round(size)) < _WHOLE_SAMPLE_TOLERANCE:
            values = fft.rfft(strain.samples, round(size))[:count]
        else:
            values = signal.zoom_fft(strain.samples, [0, count * delta_f], count, fs=rate)
        # The transform counts time from the first sample, and the template from the merger.
        values *= np.exp(-2j * np.pi * delta_f * strain.start_time * np.arange(count))
        return np.pad(values / rate, (0, length - count))
