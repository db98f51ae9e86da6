"""Results of a long signal that are made from a formula, so that their true series are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import pycbc_dlwave
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

MERGER = 1_400_010_000.25
CHIRP_MASS = 1.1743
EARLY_RATE = 128
_CHIRP_SECONDS = CHIRP_MASS * 4.925491e-6


def frequency(before):
    return (5 / 256 / before) ** (3 / 8) * _CHIRP_SECONDS ** (-5 / 8) / np.pi


def chirp(start, count, rate, seconds, power=2 / 3):
    """Return a Newtonian chirp of that length, from ``start`` seconds after its merger."""
    before = np.maximum(-(start + np.arange(count) / rate), 0.01)
    window = np.sin(
        np.pi / 2 * np.clip(np.minimum((seconds - before) / 4, 30 * before - 0.3), 0, 1)
    )
    phase = 2 * (before / 5 / _CHIRP_SECONDS) ** (5 / 8)
    return window**4 * frequency(before) ** power * np.cos(phase)


def whole_result(channel="E1:STRAIN", snr=30.0, seconds=300, rate=2048, late=32, seed=0):
    """Return the result of a signal of that length, whose last segment starts ``late`` s early."""
    rng = np.random.default_rng(seed)
    base = pycbc_dlwave.read(Path(__file__).parents[1] / "released" / "result-2.hdf")
    series = {name: strain for name, strain in base.series.items() if name.startswith("bands/")}
    slow = chirp(-seconds, (seconds - late) * EARLY_RATE, EARLY_RATE, seconds)
    fast = chirp(-late, (late + 2) * rate, rate, seconds)
    per_root_second = snr / np.sqrt(slow @ slow / EARLY_RATE + fast @ fast / rate)
    parts = [("early/", seconds, seconds - late + 8, EARLY_RATE), ("", late, late + 2, rate)]
    for prefix, start, duration, part_rate in parts:
        samples = chirp(-start, duration * part_rate, part_rate, seconds)
        whitened = samples * per_root_second / np.sqrt(part_rate)
        waveform = Strain(1e-25 * snr * samples, part_rate, MERGER - start)
        series[prefix + "waveform"] = waveform
        series[prefix + "whitened"] = waveform.starting_at(0, whitened)
        noise = rng.standard_normal(len(samples))
        series[prefix + "whitened_strain"] = waveform.starting_at(0, whitened + noise)

    psd = model_curve(EINSTEIN_TELESCOPE)
    band = FrequencyBand(max(3.0, round(frequency(seconds)) - 1), min(1800.0, 0.4 * rate))
    frequencies = np.fft.rfftfreq(len(noise), 1 / rate)
    colour = np.sqrt(psd.at(np.maximum(frequencies, 2)) * rate / 2)
    series["residual"] = waveform.starting_at(0, np.fft.irfft(np.fft.rfft(noise) * colour))
    before = np.geomspace(seconds, 0.01, 200)
    return replace(
        base,
        snr=snr,
        merger_time=MERGER,
        channel=channel,
        notes=(),
        span=Span(MERGER - seconds, MERGER + 2),
        sample_rate=rate,
        track=np.column_stack([-before, frequency(before)]),
        provenance=replace(base.provenance, frequency_band=band, psd=psd.usable_in(band)),
        series=series,
        path=None,
    )
