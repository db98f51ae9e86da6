"""PyCBC's strain options, as changes to a source: spans, rates, fake noise, injections, gates."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.io.tables import open_table
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

FAKE_FILTER_SECONDS = 128
"""PyCBC's default, so that a seed gives the noise that it gives there."""
RESAMPLING_REACH = 32
"""Half the length of the anti-aliasing filter, in samples of the output."""
MAX_GATING_FILE_BYTES = 2**26


def restricted(source: StrainSource, wanted: Span, padding: float) -> StrainSource:
    """Keep a span of GPS times, and as much of ``padding`` either side as there is."""
    if wanted.duration <= 0:
        raise InputError(f"the GPS span {wanted} is empty; the data cover GPS {source.span}")
    if wanted.start < source.span.start or wanted.end > source.span.end:
        raise InputError(f"the GPS span {wanted} reaches outside the data, GPS {source.span}")
    rate = source.sample_rate
    offset, end = (round((time - source.start_time) * rate) for time in wanted.widened(padding))
    offset, end = max(offset, 0), min(end, source.size)
    return replace(
        source,
        fetch=lambda first, stop: source.fetch(first + offset, stop + offset),
        size=end - offset,
        start_time=source.start_time + offset / rate,
        core=wanted,
    )


def resampled(source: StrainSource, sample_rate: int) -> StrainSource:
    """Lower the sample rate by a whole factor, with a flat gain over the analysis band."""
    from scipy import ndimage, signal

    factor, remainder = divmod(source.sample_rate, sample_rate)
    if remainder:
        raise InputError(
            f"--sample-rate {sample_rate} is not a whole fraction of the strain's "
            f"{source.sample_rate} Hz; leave it out to keep the strain's rate"
        )
    if factor == 1:
        return source
    taps = signal.firwin(2 * RESAMPLING_REACH * factor + 1, 0.96 / factor, window=("kaiser", 10))
    size = source.size // factor

    def fetch(first: int, stop: int) -> np.ndarray:
        low, high = max(first - RESAMPLING_REACH, 0), min(stop + RESAMPLING_REACH, size)
        samples = np.asarray(source.fetch(low * factor, high * factor), dtype=float)
        padded = np.pad(samples, RESAMPLING_REACH * factor, "reflect", reflect_type="odd")
        # Phase by phase, NumPy's dot products are three times as fast as SciPy's resampler.
        slow = np.zeros(high - low)
        for phase in range(factor):
            slow += np.correlate(padded[phase::factor], taps[phase::factor])[: len(slow)]
        # The filter smears the edges of zero fill; keep them sharp, so that they are cut away.
        fill = ndimage.maximum_filter1d(slow == 0, 4 * RESAMPLING_REACH + 1)
        return np.where(fill, 0, slow)[first - low : stop - low]

    return replace(source, fetch=fetch, size=size, sample_rate=sample_rate)


def fake_source(
    psd: Psd | None, span: Span, sample_rate: int, seed: int, low_frequency: float
) -> StrainSource:
    """Return PyCBC's reproducible noise for a curve, or zeros for none."""
    import pycbc.types
    from pycbc.noise.reproduceable import colored_noise

    start = int(np.floor(span.start))

    def fetch(first: int, stop: int) -> np.ndarray:
        if psd is None:
            return np.zeros(stop - first)
        frequencies = np.arange(sample_rate * FAKE_FILTER_SECONDS // 2 + 1) / FAKE_FILTER_SECONDS
        lowest = max(low_frequency, psd.frequencies[(psd.values > 0) & (psd.frequencies > 0)][0])
        values = psd.at(np.maximum(frequencies, lowest)) * (frequencies >= lowest)
        seconds = first // sample_rate
        noise = colored_noise(
            pycbc.types.FrequencySeries(values, 1 / FAKE_FILTER_SECONDS),
            start + seconds,
            start - (-stop // sample_rate),
            seed=seed,
            sample_rate=sample_rate,
            low_frequency_cutoff=lowest,
            filter_duration=FAKE_FILTER_SECONDS,
        )
        return noise.numpy()[first - seconds * sample_rate :][: stop - first]

    return StrainSource(fetch, int(np.ceil(span.end) - start) * sample_rate, sample_rate, start)


def injected(
    source: StrainSource, path: Path, distance_scale: float, *, noise_free: bool
) -> StrainSource:
    """Add the signals of a PyCBC injection file, as the source's detector sees them."""
    import pycbc.types
    from astropy.utils import iers
    from pycbc.inject import InjectionSet

    require_file(path)
    if not source.detector:
        raise InputError("an injection needs a detector; give --channel-name, such as E1:STRAIN")
    try:
        injections = InjectionSet(str(path))
    except Exception as error:
        raise InputError(f"{path} is not a PyCBC injection file: {error}") from error

    def fetch(first: int, stop: int) -> np.ndarray:
        samples = np.asarray(source.fetch(first, stop), dtype=float)
        epoch = source.start_time + first / source.sample_rate
        signals = pycbc.types.TimeSeries(
            np.zeros(len(samples)), 1 / source.sample_rate, epoch=epoch
        )
        try:
            with iers.conf.set_temp("auto_download", False):
                injections.apply(signals, source.detector, distance_scale=distance_scale)
        except Exception as error:
            raise InputError(f"PyCBC cannot make the injections of {path}: {error}") from error
        # Zero fill stays as it is, so that it is still seen to be a gap.
        return samples + signals.numpy() * (noise_free | (samples != 0))

    return replace(source, fetch=fetch, files=(*source.files, str(path)))


def read_gating_file(path: Path) -> tuple[Span, ...]:
    """Read PyCBC's rows of centre, half-width and taper. A gate takes in half of each taper."""
    require_file(path, MAX_GATING_FILE_BYTES, may_be_empty=True)
    if all(
        line.lstrip().startswith(b"#") for line in path.read_bytes().splitlines() if line.strip()
    ):
        return ()
    with open_table(path, one_column=False) as table:
        rows = np.concatenate(list(table.chunks))
    if rows.shape[1] != 3:
        raise InputError(
            f"{path} has {rows.shape[1]} columns; a gating file has the GPS time, half-width and "
            "taper of each gate"
        )
    return tuple(Span(time, time).widened(half + taper / 2) for time, half, taper in rows.tolist())
