"""Filter strain with a template, under the conditioning that an extraction uses."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.early import EARLY_RATE, read_slowly, whiten_early
from pycbc_dlwave.conditioning.glitches import find_excess
from pycbc_dlwave.conditioning.low_frequency import DEFAULT_LOWS
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.detection.event import choose_band
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import (
    MIN_SECONDS,
    RINGING_SECONDS,
    Chunk,
    chunks,
    searched_spans,
    signal_margins,
)
from pycbc_dlwave.detection.settings import DEFAULT_BAND, NARROWEST_BAND, Settings
from pycbc_dlwave.detection.signals import GATING_ROUNDS, Signal, find_one_signal
from pycbc_dlwave.templates.template import CROSSOVER, TimeDomainTemplate, late_share
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

MAX_SAMPLES = 2**27
"""Of the strain, whose SNR then takes 2 GiB. They last 18 hours at 2048 Hz."""
MIN_VARIANCE = 0.05
"""The SNR is 0 where less than this share of the template lies on data."""
EARLY_TAPER_SECONDS = 4
"""The inspiral that is added before a template's start rises over this long, before the data."""
START_BANDWIDTH = 1.2
"""A template's soft start is over by this many times its first frequency."""
VARIANCE_PIECES = 256
VARIANCE_RATE = 32
"""The SNR's variance is summed over that many pieces of equal power, this many times a second."""
SLOW_VARIANCE_RATE = 1
"""The same for the hours below the crossover, where each piece lasts many seconds."""
UPSAMPLING_WINDOW = ("kaiser", 9.0)
"""It keeps the gain of SciPy's polyphase filter within 1e-4 of 1 below the crossover."""
SAME_NOISE_CORRELATION = 0.2
"""The shortest stretch has 3,000 independent samples, so other noise correlates by about 0.02."""
CLIPPED_SIGMAS = 4


class _Products(NamedTuple):
    """A template's inner products over some frequencies, which add to those over the rest."""

    d_h: Strain
    """Complex, for a merger at each sample."""
    variance: Strain
    """Of each part of `d_h`, in the noise that the template lies on."""
    h_h: float
    """What that would be in whole, steady data."""

    def variance_at(self, times: np.ndarray) -> np.ndarray:
        """Interpolate, at seconds from the start of the data."""
        samples = self.variance.samples
        return np.interp(times * self.variance.sample_rate, np.arange(len(samples)), samples)


def _normalise(d_h: np.ndarray, variance: np.ndarray, h_h: float) -> np.ndarray:
    least = MIN_VARIANCE * h_h
    return np.where(variance > least, d_h / np.sqrt(variance.clip(least)), 0)


@dataclass(frozen=True, eq=False)
class _FilteredSignal(Signal):
    """A template's products with some data, and the signal at the peak of its SNR."""

    products: _Products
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
        start = min(int(np.searchsorted(frequencies, start_hz)), len(frequencies) - 1)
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
    """Return the complex product of the data with a template that merges at each sample.

    It runs on for `RINGING_SECONDS` after the data.
    """
    whitener = data.whitener
    rate = data.strain.sample_rate
    one_sided = np.pad(2 * spectrum * whitener.gain, (whitener.bins.start, 0))
    analytic = fft.ifft(one_sided, whitener.size)
    after = RINGING_SECONDS * rate
    before = min(round((RINGING_SECONDS - template_start) * rate), whitener.size - after)
    # Correlating in time, and not round the transform's circle, keeps the data's ends apart.
    kernel = np.concatenate([analytic[-before:], analytic[:after]])[::-1].conj()
    whitened = whitener.to_samples(data.whitened.spectrum)[: len(data.strain.samples)]
    return signal.fftconvolve(whitened, kernel)[after - 1 :][: len(whitened) + after]


def _filter(template: TimeDomainTemplate, data: Conditioned, *, is_split: bool) -> _FilteredSignal:
    """Filter all frequencies, or if the template ``is_split``, the data's side of the crossover."""
    whitener = data.whitener
    strain = data.strain
    rate = strain.sample_rate
    is_slow = rate == EARLY_RATE
    template = template.since(-strain.duration)
    spectrum = rate * template.spectrum(1 / whitener.duration, whitener.bins.stop)[whitener.bins]
    share = late_share(whitener.frequencies) if is_split else np.ones(1)
    if is_slow:
        share = 1 - share
    energy = np.cumsum(abs(spectrum * whitener.gain) ** 2 * share)
    h_h = 2 * energy[-1] / whitener.size
    d_h = _correlate(data, spectrum * share, template.span.start)

    middles = (np.arange(VARIANCE_PIECES) + 0.5) / VARIANCE_PIECES
    frequencies = whitener.frequencies[np.searchsorted(energy, middles * energy[-1])]
    variance_rate = SLOW_VARIANCE_RATE if is_slow else VARIANCE_RATE
    mergers = np.arange(len(d_h) * variance_rate // rate + 1) / variance_rate
    times = mergers[:, None] + template.time_at(frequencies)
    mask = data.mask_at(times)
    variance = h_h * np.mean(mask * data.variation_at(times, frequencies), axis=1)
    products = _Products(
        strain.starting_at(0, d_h), Strain(variance, variance_rate, strain.start_time), h_h
    )

    held = np.arange(len(strain.samples))
    peak = int(np.argmax(abs(_normalise(d_h[held], products.variance_at(held / rate), h_h))))
    share_on_data = mask[peak * variance_rate // rate].mean()
    scale = d_h[peak] / (h_h * max(share_on_data, MIN_VARIANCE)) if h_h else 0
    return _FilteredSignal("", data, products, template, scale * spectrum, peak / rate)


def _filter_segment(
    template: TimeDomainTemplate, detector: str, segment: Segment, *, is_split: bool
) -> _FilteredSignal:
    return replace(_filter(template, segment.data, is_split=is_split), detector=detector)


def _filter_slowly(
    template: TimeDomainTemplate, source: StrainSource, settings: Settings
) -> _Products:
    """Filter the whole source below the crossover, and gate what the template does not explain."""
    span = Span(0, math.floor(source.span.duration)).shifted(source.start_time)
    strain = read_slowly(source, span, noise_free=settings.noise_free)
    psd, band = settings.psd_and_band(source.sample_rate)
    grid = settings.family.grid

    def filter_under(gates: tuple[Span, ...]) -> _FilteredSignal:
        data = Conditioned.from_whitened(whiten_early(strain, band.low, psd, gates), grid)
        return _filter(template, data, is_split=True)

    filtered = filter_under(settings.gates)
    if settings.noise_free:
        return filtered.products
    for share in GATING_ROUNDS:
        data = filtered.data
        excess = find_excess(data, filtered.whitened, grid.covering(0, CROSSOVER.low))
        gates = excess.gates(data.whitened.gates, share)
        if gates == data.whitened.gates:
            break
        filtered = filter_under(gates)
    if excess.psd_variation:
        data = replace(filtered.data, psd_variation=excess.psd_variation)
        filtered = _filter(template, data, is_split=True)
    return filtered.products


def _upsample(slow: Strain, rate: int, kept: slice) -> np.ndarray:
    """Return those samples of a slow series at a higher rate, counted from the same start."""
    # A second either side lets the filter settle.
    first = max(kept.start // rate - 1, 0)
    stop = kept.stop // rate + 2
    part = slow.samples[first * EARLY_RATE : stop * EARLY_RATE]
    fast = signal.resample_poly(part, rate, EARLY_RATE, window=UPSAMPLING_WINDOW)
    return fast[kept.start - first * rate : kept.stop - first * rate]


def _with_band(
    settings: Settings, template: TimeDomainTemplate, source: StrainSource, chunk: Chunk
) -> Settings:
    """Choose the default band from a chunk of the strain, as an extraction would."""
    settings = choose_band(settings, source.read(chunk.span), source.span.duration)
    if settings.default_low > DEFAULT_LOWS.low:
        return settings
    # The data are good as far down as a default goes, so they serve a template from lower still.
    start = max(math.floor(template.start_frequency), settings.family.lowest_frequency)
    return replace(settings, default_low=min(settings.default_low, start))


def snr_series(template: TimeDomainTemplate, source: StrainSource, settings: Settings) -> Strain:
    """Return the complex SNR for a merger at each of the source's samples.

    The strain is filtered a chunk at a time. For a template that outlasts the chunks' overlap,
    they answer only for the high frequencies, and one slow series of all the strain for the low.
    """
    rate = source.sample_rate
    if source.size > MAX_SAMPLES:
        raise InputError(
            f"the strain lasts {source.span.duration:.0f} s, and at {rate} Hz matched_filter is "
            f"limited to {MAX_SAMPLES // rate} s; crop it, or export a bank for pycbc_inspiral"
        )
    family = settings.family
    parts = list(chunks(source, searched_spans(source, None, family), signal_margins(family)))
    settings = _with_band(settings, template, source, parts[-1])
    _, band = settings.psd_and_band(rate)
    is_split = template.slow is not None and len(parts) > 1 and band.low < CROSSOVER.low
    late = template
    late_settings = settings
    if is_split:
        late = template.since(max(template.strain.start_time, -family.duration))
        late_settings = replace(settings, low_frequency_cutoff=max(band.low, DEFAULT_BAND.low))

    series = Strain(np.zeros(source.size, complex), rate, source.start_time)
    search = partial(_filter_segment, late, is_split=is_split)
    done = []
    failures = []
    for chunk in parts:
        strain = source.read(chunk.span)
        try:
            segment = condition(strain, chunk.mergers, late_settings)
            filtered = find_one_signal(source.detector, segment, search)
        except MissingDataError as error:
            failures.append(error)
            continue
        kept = series.indices(chunk.mergers)
        first = strain.indices(chunk.mergers).start
        series.samples[kept] = filtered.products.d_h.samples[first : first + kept.stop - kept.start]
        # Only the variance is wanted from here on, and the rest is large.
        done.append((kept, filtered.products._replace(d_h=series)))
    if not done:
        raise failures[0]

    slow = _filter_slowly(template.slow_part, source, settings) if is_split else None
    for kept, products in done:
        times = np.arange(kept.start, kept.stop) / rate
        d_h = series.samples[kept]
        variance = products.variance_at(times - (products.variance.start_time - source.start_time))
        h_h = products.h_h
        if slow:
            d_h = d_h + _upsample(slow.d_h, rate, kept)
            variance += slow.variance_at(times)
            h_h += slow.h_h
        series.samples[kept] = _normalise(d_h, variance, h_h)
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
