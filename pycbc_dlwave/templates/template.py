"""A waveform with its merger at time zero."""

from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

MIN_TEMPLATE_SECONDS = 4
MAX_FREQUENCIES = 2**27 + 1
"""Of a spectrum, which then takes 2 GiB. It is that of 18 hours at 4096 Hz."""
CROSSOVER = FrequencyBand(38.0, 42.0)
"""Between these, a long signal passes from its slow series to its last segment. The slow one is
true up to 44 Hz, and the lightest binary of the families is above 38 Hz for only its last 70 s."""
SLOW_ROLL_OFF = FrequencyBand(50.0, 60.0)
"""At the early rate a chirp fades out between these, so that its end rings into nothing kept."""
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


def slow_roll_off(frequencies: np.ndarray) -> np.ndarray:
    """Return the gain that lets a whole chirp be synthesised at the early rate."""
    return ramp((SLOW_ROLL_OFF.high - frequencies) / (SLOW_ROLL_OFF.high - SLOW_ROLL_OFF.low))


def late_share(frequencies: np.ndarray) -> np.ndarray:
    """Return the share of each frequency of a long signal that its last segment answers for."""
    return ramp((frequencies - CROSSOVER.low) / (CROSSOVER.high - CROSSOVER.low))


@dataclass(frozen=True)
class TimeDomainTemplate:
    """Strain as it was extracted, with times counted from the merger."""

    strain: Strain
    """At the full rate. Of a template that has a `slow` series, it is only the last segment."""
    to_one_megaparsec: float
    """Times this, the samples are the strain of a face-on source overhead at 1 Mpc.

    For plain strain it is the effective distance. For strain of unknown scale it is NaN, until
    `extraction.export.normalised_template` supplies it.
    """
    track: np.ndarray
    """Frequency in Hz against seconds from the merger: (points, 2)."""
    slow: Strain | None = None
    """The whole of a longer signal, up to the `CROSSOVER`, at a low rate."""
    silent_below: float = 0.0
    """The frequency at which it begins, if that and not the start of the data is what cuts it."""

    @property
    def span(self) -> Span:
        """Of the whole template."""
        return Span((self.slow or self.strain).start_time, self.strain.span.end)

    @property
    def late_part(self) -> "TimeDomainTemplate":
        """The last segment, as a template by itself."""
        return self.since(self.strain.start_time) if self.slow else self

    @property
    def slow_part(self) -> "TimeDomainTemplate":
        """The slow series, as a template by itself; with none, this template."""
        return replace(self, strain=self.slow, slow=None) if self.slow else self

    @property
    def start_frequency(self) -> float:
        """The frequency, in Hz, at which the chirp starts."""
        return float(self.track[0, 1])

    def time_at(self, frequencies: np.ndarray | float) -> np.ndarray:
        """Return when the chirp crosses each frequency."""
        return np.interp(frequencies, self.track[:, 1], self.track[:, 0])

    def frequency_at(self, seconds: float) -> float:
        """Invert `time_at`."""
        # Near the merger the track's times need not rise.
        return float(np.interp(seconds, np.maximum.accumulate(self.track[:, 0]), self.track[:, 1]))

    def since(self, seconds: float) -> "TimeDomainTemplate":
        """Return the part from that time on."""
        if seconds <= self.span.start:
            return self
        track = self.track
        if seconds > track[0, 0]:
            first = [seconds, self.frequency_at(seconds)]
            track = np.vstack([first, track[track[:, 1] > first[1]]])
        if self.slow and seconds < self.strain.start_time:
            return replace(self, slow=_cut(self.slow, seconds), track=track)
        return replace(self, strain=_cut(self.strain, seconds), slow=None, track=track)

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
        kept = self.since(self.span.end - 1 / delta_f)
        values = _transform(kept.late_part.strain, delta_f, length)
        if kept.slow:
            count = min(int(CROSSOVER.high / delta_f) + 1, length)
            slow = _transform(kept.slow, delta_f, count)
            values[:count] = slow + (values[:count] - slow) * late_share(np.arange(count) * delta_f)
        return values


def _cut(strain: Strain, start: float) -> Strain:
    kept = strain.indices(Span(start, strain.span.end))
    return soft_start(strain.starting_at(kept.start, strain.samples[kept]))


def _transform(strain: Strain, delta_f: float, length: int) -> np.ndarray:
    rate = strain.sample_rate
    size = rate / delta_f
    count = min(length, int(size / 2) + 1)
    if abs(size - round(size)) < _WHOLE_SAMPLE_TOLERANCE:
        values = fft.rfft(strain.samples, round(size))[:count]
    else:
        values = signal.zoom_fft(strain.samples, [0, count * delta_f], count, fs=rate)
    # The transform counts time from the first sample, and the template from the merger.
    values *= np.exp(-2j * np.pi * delta_f * strain.start_time * np.arange(count))
    values /= rate
    return np.pad(values, (0, length - count))
