"""A waveform with its merger at time zero."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

MIN_TEMPLATE_SECONDS = 4


@dataclass(frozen=True)
class TimeDomainTemplate:
    """Strain as it was extracted, with times counted from the merger."""

    strain: Strain
    to_one_megaparsec: float
    """Times this, the strain is that of a face-on source overhead at 1 Mpc."""
    track: np.ndarray
    """Frequency in Hz against seconds from the merger: (points, 2)."""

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
        if not 0 < delta_f <= 1 / MIN_TEMPLATE_SECONDS or length < 2:
            raise InputError(
                f"delta_f is {delta_f} Hz and the length {length}; a template needs a delta_f of "
                f"at most {1 / MIN_TEMPLATE_SECONDS} Hz and at least 2 frequencies"
            )
        strain = self.since(self.strain.span.end - 1 / delta_f).strain
        size = strain.sample_rate / delta_f
        count = min(length, int(size / 2) + 1)
        if abs(size - round(size)) < 1e-6:
            values = fft.rfft(strain.samples, round(size))[:count]
        else:
            values = signal.zoom_fft(
                strain.samples, [0, count * delta_f], count, fs=strain.sample_rate
            )
        values *= np.exp(-2j * np.pi * delta_f * strain.start_time * np.arange(count))
        return np.pad(values / strain.sample_rate, (0, length - count))
