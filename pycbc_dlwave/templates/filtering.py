"""Filter strain with a template, under the conditioning that an extraction uses."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.detection.segments import MIN_SECONDS, chunks, cleaned, condition, searched_span
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.templates.template import TimeDomainTemplate
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

MAX_SECONDS = 8192
MIN_VARIANCE = 0.05
"""The SNR is 0 where less than this share of the template lies on data."""
EARLY_TAPER_SECONDS = 4
_PIECES = 256
_VARIANCE_RATE = 32
SAME_NOISE_CORRELATION = 0.2


@dataclass(frozen=True)
class _Match:
    snr: np.ndarray
    """Complex, for a merger at each sample of the stretch."""
    template: TimeDomainTemplate
    spectrum: np.ndarray
    """The template in strain, scaled to fit the data at the peak, with its merger at zero."""
    peak_time: float


def _match(template: TimeDomainTemplate, data: Conditioned) -> _Match:
    whitener, strain = data.whitened.whitener, data.whitened.strain
    template = template.since(-strain.duration)
    spectrum = template.spectrum(1 / whitener.duration, whitener.bins.stop)[whitener.bins]
    energy = np.cumsum(abs(spectrum * whitener.gain) ** 2)
    spectrum /= np.sqrt(2 * energy[-1] / whitener.size)

    # Correlating in time, and not round the transform's circle, keeps the data's ends apart.
    analytic = fft.ifft(
        np.pad(2 * spectrum * whitener.gain, (whitener.bins.start, 0)), whitener.size
    )
    after = 4 * strain.sample_rate
    before = min(
        round((4 - template.strain.start_time) * strain.sample_rate), whitener.size - after
    )
    kernel = np.concatenate([analytic[-before:], analytic[:after]])[::-1].conj()
    whitened = whitener.to_samples(data.whitened.spectrum)[: len(strain.samples)]
    output = signal.fftconvolve(whitened, kernel)[after - 1 :][: len(whitened)]

    pieces = np.searchsorted(energy, (np.arange(_PIECES) + 0.5) / _PIECES * energy[-1])
    frequencies = whitener.frequencies[pieces]
    mergers = np.arange(strain.duration * _VARIANCE_RATE + 1) / _VARIANCE_RATE
    times = mergers[:, None] + template.time_at(frequencies)
    presence = data.presence(times)
    variance = np.mean(presence * data.level(times, frequencies), axis=1)
    variance = np.interp(np.arange(len(whitened)) / strain.sample_rate, mergers, variance)
    snr = output * (variance > MIN_VARIANCE) / np.sqrt(np.maximum(variance, MIN_VARIANCE))
    peak = int(np.argmax(abs(snr)))
    share = presence[peak * _VARIANCE_RATE // strain.sample_rate].mean()
    scale = output[peak] / max(share, MIN_VARIANCE)
    return _Match(snr, template, scale * spectrum, peak / strain.sample_rate)


def _loudest(match: _Match, data: Conditioned) -> np.ndarray:
    """Return the whitened signal at the peak, so that it is not taken for a glitch or for drift."""
    frequencies, spectrum = data.whitened.whitener.frequencies, match.spectrum.copy()
    # The signal began long before the template does; leading order is enough for that part.
    start_time, start_hz = match.template.track[0]
    start = int(np.searchsorted(frequencies, start_hz))
    early = frequencies[:start] / start_hz
    times = start_time * early ** (-8 / 3)
    size = abs(spectrum[start : int(1.2 * start) + 2]).max() * early ** (-7 / 6)
    size *= ramp((times + match.peak_time + EARLY_TAPER_SECONDS) / EARLY_TAPER_SECONDS)
    spectrum[:start] += size * np.exp(2j * np.pi * 0.6 * times * frequencies[:start])
    return data.whitened.whiten_like(spectrum * np.exp(-2j * np.pi * frequencies * match.peak_time))


def snr_series(template: TimeDomainTemplate, source: StrainSource, settings: Settings) -> Strain:
    """Return the complex SNR for a merger at each of the source's samples."""
    if source.span.duration > MAX_SECONDS:
        raise InputError(
            f"the strain lasts {source.span.duration:.0f} s, and matched_filter is limited to "
            f"{MAX_SECONDS} s; crop it, or export a bank for pycbc_inspiral"
        )
    series = Strain(np.zeros(source.size, complex), source.sample_rate, source.start_time)
    parts, failures = list(chunks(source, searched_span(source, None))), []
    for span, mergers in parts:
        strain = source.read(span)
        try:
            _, match = cleaned(strain, mergers, settings, partial(_match, template), _loudest)
        except MissingDataError as error:
            failures.append(error)
            continue
        kept = series.indices(mergers)
        first = strain.indices(mergers).start
        series.samples[kept] = match.snr[first : first + kept.stop - kept.start]
    if len(failures) == len(parts):
        raise failures[0]
    return series


def shares_noise(whitened_noise: Strain, source: StrainSource, settings: Settings) -> bool:
    """Say whether a source holds this very noise at the same GPS times, at whatever rate."""
    spans = whitened_noise.span, source.span
    common = Span(max(span.start for span in spans), min(span.end for span in spans))
    seconds = int(common.duration)
    if seconds < MIN_SECONDS:
        return False
    strain = source.read(common)
    try:
        data = condition(strain, common, settings).whitened
    except MissingDataError:
        return False
    # Clipping keeps a glitch, which only one of the two has had gated, from deciding.
    other = strain.starting_at(0, data.whitener.to_samples(data.spectrum).clip(-4, 4))
    first, second = (
        fft.rfft(x.samples[x.indices(common)], seconds * x.sample_rate)[: 250 * seconds]
        for x in (whitened_noise, other)
    )
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(abs(np.vdot(first, second)) > SAME_NOISE_CORRELATION * norms)
