"""Training examples for the bank-free presets, made on the device.

Each has a random source, slide, phase and SNR, in fresh Gaussian noise or a random slice of
the dataset's real noise.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import WINDOW_SAMPLES, Band
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.bands.windows import TRANSFORM_SAMPLES, band_frequencies
from pycbc_dlwave.common.backend import Tensor, on_device
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.family.amplitude import (
    AMPLITUDE_TERMS,
    CUT_OFF_WIDTH,
    LOG_AMPLITUDE_RANGE,
    LOG_CUT_OFF,
    amplitude_terms,
)
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.simulation.population import SNR_SECONDS
from pycbc_dlwave.training.dataset import Dataset, Split
from pycbc_dlwave.training.loop import Task

_NORM_POINTS = 1024


class _Grid(NamedTuple):
    """The family and the noise curve at some frequencies."""

    frequencies: Tensor
    phases: Tensor
    delays: Tensor
    amplitude_terms: Tensor
    whitened: Tensor
    """A chirp's whitened amplitude, before its own traits and up to a constant."""

    @classmethod
    def at(cls, frequencies: np.ndarray, whitener: Whitener, factor: np.ndarray) -> "_Grid":
        family, inside = load_family(), np.clip(frequencies, *whitener.band)
        shape = whitener.frequencies ** (-7 / 6) * whitener.gain
        whitened = np.interp(frequencies, whitener.frequencies, shape / shape.max(), 0, 0) * factor
        tables = (
            inside,
            family.basis(inside),
            family.delays(inside),
            amplitude_terms(inside),
            whitened,
        )
        return cls(*(ops.convert_to_tensor(table.astype("float32")) for table in tables))

    def chirps(self, coefficients: Tensor, derived: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the whitened amplitude, the phase and the time from the merger."""
        smooth = ops.matmul(derived[:, AMPLITUDE_TERMS], self.amplitude_terms)
        past = (ops.log(self.frequencies) - derived[:, LOG_CUT_OFF, None]) / CUT_OFF_WIDTH
        size = self.whitened * ops.exp(ops.clip(smooth, *LOG_AMPLITUDE_RANGE)) * ops.sigmoid(-past)
        phase, times = (x[0] + ops.matmul(coefficients, x[1:]) for x in (self.phases, self.delays))
        return size, phase, times


class _Tables(NamedTuple):
    coefficients: Tensor
    derived: Tensor
    noise: Tensor
    """Real noise, or the gain that turns white noise into the band's."""
    grid: _Grid
    """The lower frequencies of the band's transform, as far as a chirp in its window reaches."""
    norm_grid: _Grid


def _tables(dataset: Dataset, split: Split, band: Band) -> _Tables:
    frequencies = band_frequencies(band)
    whitener = Whitener(dataset.psd, dataset.band, 2 * math.ceil(dataset.band.high), 128)
    low_pass = band.low_pass(frequencies)
    reached = frequencies <= min(band.highest_chirp_hz, dataset.band.high)
    gain = low_pass * np.interp(frequencies, whitener.frequencies, whitener.roll_off, 0, 0)
    wide = np.geomspace(*dataset.band, _NORM_POINTS)
    # These factors make the squares of a window's samples sum to its squared SNR.
    scale = np.sqrt(frequencies[1] * TRANSFORM_SAMPLES / 2) * low_pass[reached]
    scale *= np.clip(
        (frequencies[reached][-1] - frequencies[reached]) / frequencies[reached][-1] * 20, 0, 1
    )
    return _Tables(
        ops.convert_to_tensor(split.coefficients),
        ops.convert_to_tensor(split.derived),
        ops.convert_to_tensor(split.noise.get(band.name, gain).astype("float32")),
        _Grid.at(frequencies[reached], whitener, scale),
        _Grid.at(wide, whitener, np.sqrt(np.gradient(wide))),
    )


def _draw(
    band: Band,
    snr_range: tuple[float, float],
    real_noise: bool,
    tables: _Tables,
    seeds: keras.random.SeedGenerator,
    count: int,
) -> tuple[Tensor, Tensor]:
    """Return noisy windows and their signals, ``count`` of each."""
    chosen = keras.random.randint((count,), 0, tables.derived.shape[0], seed=seeds)
    source = ops.take(tables.coefficients, chosen, axis=0), ops.take(tables.derived, chosen, axis=0)
    loudness, slide, turn = ops.unstack(keras.random.uniform((3, count, 1), seed=seeds))

    size, _, times = tables.norm_grid.chirps(*source)
    norm = ops.sqrt(ops.sum(ops.where(times > -SNR_SECONDS, size * size, 0.0), 1, keepdims=True))
    snr = snr_range[0] + (snr_range[1] - snr_range[0]) * loudness

    size, phase, times = tables.grid.chirps(*source)
    merger = (2 * slide - 1) * band.slide - band.span.start
    # The chirp fades in during the part of the transform that the window leaves out.
    spare = TRANSFORM_SAMPLES / band.sample_rate - band.span.duration
    size = size * snr / norm * ops.clip(((times + merger) / spare + 0.45) * 4, 0, 1)
    phase = phase + 2 * math.pi * (ops.mod(tables.grid.frequencies * merger, 1.0) + turn)
    higher = [(0, 0), (0, TRANSFORM_SAMPLES // 2 + 1 - size.shape[1])]
    spectrum = ops.pad(size * ops.cos(phase), higher), ops.pad(-size * ops.sin(phase), higher)
    signal = ops.irfft(spectrum)[:, :WINDOW_SAMPLES]

    if real_noise:
        room = tables.noise.shape[0] - WINDOW_SAMPLES + 1
        starts = keras.random.randint((count, 1), 0, room, seed=seeds)
        return signal + ops.take(tables.noise, starts + ops.arange(WINDOW_SAMPLES)), signal
    white = keras.random.normal((2, count, TRANSFORM_SAMPLES // 2 + 1), seed=seeds)
    noise = ops.irfft(tuple(ops.unstack(white * tables.noise * math.sqrt(TRANSFORM_SAMPLES / 2))))
    return signal + noise[:, :WINDOW_SAMPLES], signal


def mean_squared_error(signal: Tensor, outputs: Tensor) -> Tensor:
    """Return Eqs. 4 and 5, averaged."""
    return ops.mean((outputs - signal[..., None]) ** 2, axis=(1, 2))


def relative_error(signal: Tensor, outputs: Tensor) -> Tensor:
    """Return the root of the squared error over the signal's, which weighs all SNRs alike."""
    error = ops.sum((outputs - signal[..., None]) ** 2, axis=1) + 1
    return ops.mean(ops.sqrt(error / (ops.sum(signal * signal, 1, keepdims=True) + 50)), axis=1)


def window_task(
    dataset: Dataset, band: Band, snr_range: tuple[float, float], front_end: str
) -> Task:
    """Return what one band's networks learn from."""
    real_noise = bool(dataset.splits["training"].noise)
    seeds = keras.random.SeedGenerator()

    @cache
    def drawer(size: int) -> Callable[[_Tables, Tensor], tuple[Tensor, Tensor]]:
        def draw(tables: _Tables, state: Tensor) -> tuple[Tensor, Tensor]:
            with keras.StatelessScope([(seeds.state, state)]):
                return _draw(band, snr_range, real_noise, tables, seeds, size)

        return on_device(draw)

    def batch(tables: _Tables, rng: np.random.Generator, size: int) -> tuple[Tensor, Tensor]:
        return drawer(size)(tables, rng.integers(2**30, size=2).astype(seeds.state.dtype))

    training, validation = (
        partial(batch, _tables(dataset, dataset.splits[name], band))
        for name in ("training", "validation")
    )
    loss = relative_error if front_end == "spectrum" else mean_squared_error
    return Task(
        training, validation, loss, lambda signal, outputs: overlap(signal, outputs[..., -1])
    )
