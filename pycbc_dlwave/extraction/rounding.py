"""How finely a result's series are stored, so that its file stays small.

They are stored as they are if they fit. Otherwise each is rounded to a power of two, which leaves
bytes of zeros that compress to nothing. Strain stays in float64, where its square cannot underflow.
"""

import math
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.extraction.whole import EARLY, is_whitened
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.strain import Strain

SERIES_BYTES = 13_900_000
"""For one detector. With the PSD and the rest, its share of a file is then under 15 MB."""
BITS = (24, 20, 16, 14, 12, 11, 10, 9, 8)
"""The precisions that are tried, as bits below a series' level. The last adds 1e-6 of its power."""
EXTRA_BITS = {"waveform": 2, EARLY + "waveform": 2, "whitened_strain": -4}
"""Whitening raises a waveform's rounding errors, and those of whitened data drown in its noise."""
PLOT_BITS = 2
"""The early data are kept only for the plot, to whose noise this adds under 1% of power."""
DEFLATE_LEVEL = 1
"""The highest takes ten times as long on such bytes, to save little."""
TRIAL_PIECES = 16
TRIAL_SAMPLES = 4096
"""A series' compressed size is estimated from that many pieces of this length."""
MAX_PSD_POINTS = 36_000
"""Enough for the widest band at 1/16 Hz."""


class StoredForm(NamedTuple):
    """A detector's series as they go into a file."""

    series: dict[str, Strain]
    is_rounded: bool


def stored_form(series: Mapping[str, Strain], psd: Psd) -> StoredForm:
    """Return the series at the finest precision at which they fit `SERIES_BYTES`."""
    exact = {
        name: replace(strain, samples=strain.samples.astype(_dtype_of(name), copy=False))
        for name, strain in series.items()
    }
    # Zeros, as in a result with no detection, take no room.
    held = {name: strain.samples for name, strain in exact.items() if strain.samples.any()}
    if sum(samples.nbytes for samples in held.values()) <= SERIES_BYTES:
        return StoredForm(exact, is_rounded=False)

    levels = {name: _level_of(name, exact[name], psd) for name in held}
    for bits in BITS:
        steps = {name: _step_of(name, level, bits) for name, level in levels.items()}
        if sum(_compressed_bytes(held[name], steps[name]) for name in held) <= SERIES_BYTES:
            break
    rounded = {name: replace(exact[name], samples=_round(held[name], steps[name])) for name in held}
    return StoredForm(exact | rounded, is_rounded=True)


def stored_psd(psd: Psd) -> np.ndarray:
    """Return frequencies and values, thinned if they came at the resolution of hours of data."""
    count = len(psd.frequencies)
    kept = np.linspace(0, count - 1, min(count, MAX_PSD_POINTS)).round().astype(int)
    return np.column_stack([psd.frequencies[kept], psd.values[kept]])


def _dtype_of(name: str) -> type[np.floating]:
    return np.float32 if is_whitened(name) else np.float64


def _level_of(name: str, strain: Strain, psd: Psd) -> float:
    """Return the amplitude beside which a series' rounding errors must be small."""
    finite = strain.samples[np.isfinite(strain.samples)].astype(float, copy=False)
    level = math.sqrt(finite @ finite / max(len(finite), 1))
    if name != "residual":
        return level
    # Most of the noise lies at low frequencies, and the errors are white.
    least_psd = psd.values[psd.values > 0].min()
    return min(level, math.sqrt(least_psd * strain.sample_rate / 2))


def _step_of(name: str, level: float, bits: int) -> float:
    bits = PLOT_BITS if name == EARLY + "whitened_strain" else bits + EXTRA_BITS.get(name, 0)
    _, exponent = math.frexp(level)
    return math.ldexp(1, exponent - 1 - bits)


def _round(samples: np.ndarray, step: float) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, which has no bit set.
    return np.rint(samples / step) * step + 0.0


def _compressed_bytes(samples: np.ndarray, step: float) -> float:
    """Estimate what HDF5's shuffle and deflate filters leave of the rounded samples."""
    pieces = [piece[:TRIAL_SAMPLES] for piece in np.array_split(samples, TRIAL_PIECES)]
    trial = _round(np.concatenate(pieces), step)
    shuffled = trial.view(np.uint8).reshape(len(trial), -1).T
    return len(zlib.compress(shuffled.tobytes(), DEFLATE_LEVEL)) * len(samples) / len(trial)
