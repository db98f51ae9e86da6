"""Filter strain with a template, under the conditioning that an extraction uses."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import (
    MIN_SECONDS,
    RINGING_SECONDS,
    chunks,
    searched_spans,
    signal_margins,
)
from pycbc_dlwave.detection.settings import NARROWEST_BAND, Settings
from pycbc_dlwave.detection.signals import Signal, find_one_signal
from pycbc_dlwave.templates.template import TimeDomainTemplate
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

MAX_SECONDS = 8192
MIN_VARIANCE = 0.05
"""The SNR is 0 where less than this share of the template lies on data."""
EARLY_TAPER_SECONDS = 4
"""The inspiral that is added before a template's start rises over this long, before the data."""
START_BANDWIDTH = 1.2
"""A template's soft start is over by this many times its first frequency."""
VARIANCE_PIECES = 256
VARIANCE_RATE = 32
"""The SNR's variance is summed over that many pieces of equal power, this many times a second."""
SAME_NOISE_CORRELATION = 0.2
"""The shortest stretch has 3,000 independent samples, so other noise correlates by about 0.02."""
CLIPPED_SIGMAS = 4


@dataclass(frozen=True, eq=False)
class _FilteredSignal(Signal):
    """A template's SNR over a segment, and the signal at its peak."""

    snr: np.ndarray
    """Complex, for a merger at each sample of the segment."""
    template: TimeDomainTemplate
    fitted_spectrum: np.ndarray
    """The template, scaled to fit the data at the peak, with its merger at time zero."""
    peak_time: float

    @property
    def spectrum(self) -> np.ndarray:
        """The fitted template, with the inspiral before its start added to leading order.

        That part is in the data too, where it must not be taken for a glitch or for drift.
        """
        frequencies = self.data.whitener.frequencies
        start_time, start_hz = self.template.track[0]
        start = int(np.searchsorted(frequencies, start_hz))
        early = frequencies[:start]
        # The time to the merger goes as f ** (-8 / 3), which makes the phase (3 / 5) 2 pi f t.
        times = start_time * (early / start_hz) ** (-8 / 3)
        phase = 3 / 5 * 2 * np.pi * early * times
        just_after = self.fitted_spectrum[start : int(START_BANDWIDTH * start) + 2]
        amplitude = abs(just_after).max() * (early / start_hz) ** (-7 / 6)
        amplitude *= ramp((times + self.peak_time + EARLY_TAPER_SECONDS) / EARLY_TAPER_SECONDS)
        spectrum = self.fitted_spectrum.copy()
        spectrum[:start] += amplitude * np.exp(1j * phase)
        return spectrum * np.exp(-2j * np.pi * frequencies * self.peak_time)


def _correlate(data: Conditioned, spectrum: np.ndarray, template_start: float) -> np.ndarray:
    """Return the complex product of the data with a template that merges at each sample."""
    whitener = data.whitener
    rate = data.strain.sample_rate
    one_sided = np.pad(2 * spectrum * whitener.gain, (whitener.bins.start, 0))
    analytic = fft.ifft(one_sided, whitener.size)
    after = RINGING_SECONDS * rate
    before = min(round((RINGING_SECONDS - template_start) * rate), whitener.size - after)
    # Correlating in time, and not round the transform's circle, keeps the data's ends apart.
    kernel = np.concatenate([analytic[-before:], analytic[:after]])[::-1].conj()
    whitened = whitener.to_samples(data.whitened.spectrum)[: len(data.strain.samples)]
    return signal.fftconvolve(whitened, kernel)[after - 1 :][: len(whitened)]


def _filter(template: TimeDomainTemplate, detector: str, segment: Segment) -> _FilteredSignal:
    data = segment.data
    whitener = data.whitener
    strain = data.strain
    template = template.since(-strain.duration)
    spectrum = template.spectrum(1 / whitener.duration, whitener.bins.stop)[whitener.bins]
    energy = np.cumsum(abs(spectrum * whitener.gain) ** 2)
    spectrum /= np.sqrt(2 * energy[-1] / whitener.size)
    product = _correlate(data, spectrum, template.strain.start_time)

    middles = (np.arange(VARIANCE_PIECES) + 0.5) / VARIANCE_PIECES
    frequencies = whitener.frequencies[np.searchsorted(energy, middles * energy[-1])]
    mergers = np.arange(strain.duration * VARIANCE_RATE + 1) / VARIANCE_RATE
    times = mergers[:, None] + template.time_at(frequencies)
    mask = data.mask_at(times)
    variance = np.mean(mask * data.variation_at(times, frequencies), axis=1)
    variance = np.interp(np.arange(len(product)) / strain.sample_rate, mergers, variance)
    snr = np.where(variance > MIN_VARIANCE, product / np.sqrt(variance.clip(MIN_VARIANCE)), 0)

    peak = int(np.argmax(abs(snr)))
    share_on_data = mask[peak * VARIANCE_RATE // strain.sample_rate].mean()
    scale = product[peak] / max(share_on_data, MIN_VARIANCE)
    peak_time = peak / strain.sample_rate
    return _FilteredSignal(detector, data, snr, template, scale * spectrum, peak_time)


def snr_series(template: TimeDomainTemplate, source: StrainSource, settings: Settings) -> Strain:
    """Return the complex SNR for a merger at each of the source's samples."""
    if source.span.duration > MAX_SECONDS:
        raise InputError(
            f"the strain lasts {source.span.duration:.0f} s, and matched_filter is limited to "
            f"{MAX_SECONDS} s; crop it, or export a bank for pycbc_inspiral"
        )
    family = settings.family
    parts = list(chunks(source, searched_spans(source, None, family), signal_margins(family)))
    series = Strain(np.zeros(source.size, complex), source.sample_rate, source.start_time)
    failures = []
    for chunk in parts:
        strain = source.read(chunk.span)
        try:
            segment = condition(strain, chunk.mergers, settings)
            filtered = find_one_signal(source.detector, segment, partial(_filter, template))
        except MissingDataError as error:
            failures.append(error)
            continue
        kept = series.indices(chunk.mergers)
        first = strain.indices(chunk.mergers).start
        series.samples[kept] = filtered.snr[first : first + kept.stop - kept.start]
    if len(failures) == len(parts):
        raise failures[0]
    return series


def shares_noise(whitened_noise: Strain, source: StrainSource, settings: Settings) -> bool:
    """Say whether a source holds this very noise at the same GPS times, at whatever rate."""
    start = max(whitened_noise.span.start, source.span.start)
    end = min(whitened_noise.span.end, source.span.end)
    common = Span(start, end)
    seconds = int(common.duration)
    if seconds < MIN_SECONDS:
        return False
    strain = source.read(common)
    try:
        data = condition(strain, common, settings).data
    except MissingDataError:
        return False
    # Clipping keeps a glitch, which only one of the two has had gated, from deciding.
    samples = data.whitener.to_samples(data.whitened.spectrum).clip(-CLIPPED_SIGMAS, CLIPPED_SIGMAS)

    def spectrum_of(noise: Strain) -> np.ndarray:
        """Transform the common times, up to a frequency that every analysis reaches."""
        spectrum = fft.rfft(noise.samples[noise.indices(common)], seconds * noise.sample_rate)
        return spectrum[: round(NARROWEST_BAND.high * seconds)]

    theirs = spectrum_of(whitened_noise)
    ours = spectrum_of(strain.starting_at(0, samples))
    norms = np.linalg.norm(theirs) * np.linalg.norm(ours)
    return bool(abs(np.vdot(theirs, ours)) > SAME_NOISE_CORRELATION * norms)
