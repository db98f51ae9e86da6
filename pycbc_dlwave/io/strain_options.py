"""PyCBC's strain options, as changes to a source: spans, rates, fake noise and injections."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.io.injections import Injections
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span, common_spans
from pycbc_dlwave.types.strain import Strain, StrainSource

FAKE_FILTER_SECONDS = 128
"""PyCBC's default, so that a seed gives the noise that it gives there."""
MAX_FAKE_SECONDS = 366 * 86_400
MAX_FAKE_SAMPLE_RATE = 32768
"""PyCBC makes 256 s more than it is asked for, in several copies."""
MAX_RESAMPLING_FACTOR = 512
RESAMPLING_CUTOFF = 0.96
"""Where the anti-aliasing filter's gain is a half, as a share of the new Nyquist frequency."""
RESAMPLING_WINDOW = ("kaiser", 10)
"""It suppresses aliases by 100 dB."""
RESAMPLING_REACH = 32
"""Half the length of the anti-aliasing filter, in samples of the output."""


def restricted(source: StrainSource, merger_times: Span) -> StrainSource:
    """Bound the merger times. No strain is cut, since an inspiral starts long before its merger."""
    held = source.span
    if merger_times.duration <= 0:
        raise InputError(f"the GPS span {merger_times} is empty; the data cover GPS {held}")
    if merger_times.start < held.start or merger_times.end > held.end:
        raise InputError(f"the GPS span {merger_times} reaches outside the data, GPS {held}")
    return replace(source, core=merger_times)


def resampled(source: StrainSource, sample_rate: int) -> StrainSource:
    """Lower the sample rate by a whole factor, with a flat gain over the analysis band."""
    from scipy import ndimage, signal

    if sample_rate < 1 or source.sample_rate % sample_rate:
        raise InputError(
            f"--sample-rate {sample_rate} is not a whole fraction of the strain's "
            f"{source.sample_rate} Hz; leave it out to keep the strain's rate"
        )
    factor = source.sample_rate // sample_rate
    if factor == 1:
        return source
    if factor > MAX_RESAMPLING_FACTOR:
        raise InputError(
            f"--sample-rate {sample_rate} is {factor} times below the strain's "
            f"{source.sample_rate} Hz, and the limit is {MAX_RESAMPLING_FACTOR} times"
        )
    tap_count = 2 * RESAMPLING_REACH * factor + 1
    taps = signal.firwin(tap_count, RESAMPLING_CUTOFF / factor, window=RESAMPLING_WINDOW)
    size = source.size // factor

    def fetch(first: int, stop: int) -> np.ndarray:
        low = max(first - RESAMPLING_REACH, 0)
        high = min(stop + RESAMPLING_REACH, size)
        samples = np.asarray(source.fetch(low * factor, high * factor), dtype=float)
        padded = np.pad(samples, RESAMPLING_REACH * factor, "reflect", reflect_type="odd")
        # Phase by phase, NumPy's dot products are three times as fast as SciPy's resampler.
        slow = np.zeros(high - low)
        for phase in range(factor):
            slow += np.correlate(padded[phase::factor], taps[phase::factor])[: len(slow)]
        # The filter smears the edges of zero fill; keep them sharp, so that they are cut away.
        fill = ndimage.maximum_filter1d(slow == 0, 4 * RESAMPLING_REACH + 1)
        return np.where(fill, 0, slow)[first - low : stop - low]

    slower = replace(source, fetch=fetch, size=size, sample_rate=sample_rate)
    if source.available is None:
        return slower
    # The last few samples may not make a whole slow one.
    return replace(slower, available=tuple(common_spans(source.available, [slower.span])))


def fake_source(
    psd: Psd | None, span: Span, sample_rate: int, seed: int, low_frequency: float
) -> StrainSource:
    """Return PyCBC's reproducible noise for a PSD, or zeros for none.

    The noise at a GPS time depends on the seed and the rate, and not on the span.
    """
    if span.duration > MAX_FAKE_SECONDS:
        raise InputError(
            f"fake strain was asked for at GPS {span}, and the limit is {MAX_FAKE_SECONDS} s"
        )
    start = math.floor(span.start)
    size = (math.ceil(span.end) - start) * sample_rate
    if psd is None:
        return StrainSource(lambda first, stop: np.zeros(stop - first), size, sample_rate, start)

    nyquist = sample_rate / 2
    psd = psd.usable_in(FrequencyBand(low_frequency, nyquist))
    lowest = max(low_frequency, psd.frequencies[0])
    if lowest >= nyquist:
        raise InputError(
            f"the fake noise starts at {lowest:g} Hz, above its Nyquist frequency of "
            f"{nyquist:g} Hz; raise --fake-strain-sample-rate"
        )

    def fetch(first: int, stop: int) -> np.ndarray:
        import pycbc.types
        from pycbc.noise.reproduceable import colored_noise

        frequencies = np.arange(sample_rate * FAKE_FILTER_SECONDS // 2 + 1) / FAKE_FILTER_SECONDS
        values = np.where(frequencies >= lowest, psd.at(np.maximum(frequencies, lowest)), 0)
        # PyCBC makes whole seconds.
        first_second, skipped = divmod(first, sample_rate)
        last_second = math.ceil(stop / sample_rate)
        noise = colored_noise(
            pycbc.types.FrequencySeries(values, 1 / FAKE_FILTER_SECONDS),
            start + first_second,
            start + last_second,
            seed=seed,
            sample_rate=sample_rate,
            low_frequency_cutoff=lowest,
            filter_duration=FAKE_FILTER_SECONDS,
        )
        return noise.numpy()[skipped : skipped + stop - first]

    return StrainSource(fetch, size, sample_rate, start)


def injected(
    source: StrainSource, path: Path, distance_scale: float, *, noise_free: bool
) -> StrainSource:
    """Add the signals of a PyCBC injection file, as the source's detector sees them."""
    injections = Injections(path)
    if not source.detector:
        raise InputError("an injection needs a detector; give --channel-name, such as E1:STRAIN")

    def fetch(first: int, stop: int) -> np.ndarray:
        samples = np.asarray(source.fetch(first, stop), dtype=float)
        block = Strain(samples, source.sample_rate, source.start_time + first / source.sample_rate)
        signals = injections.signals_in(block, source.detector, distance_scale)
        # Zero fill stays as it is, so that it is still seen to be a gap.
        has_data = noise_free | (samples != 0)
        return np.where(has_data, samples + signals, samples)

    return replace(source, fetch=fetch, files=(*source.files, str(path)))
