"""Training examples for the bank-free presets, made on the device.

Each has a random source, slide, phase and SNR, in fresh Gaussian noise or a random slice of
the dataset's real noise. A signal is made in the frequency domain, on a transform that starts with
its band's window and runs on past it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS, WINDOW_SAMPLES, Band
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.bands.windows import TRANSFORM_SAMPLES, band_frequencies
from pycbc_dlwave.common.backend import Tensor, on_device, precise_matmul
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.chirps import Chirps, evaluate_chirps
from pycbc_dlwave.simulation.population import SNR_SECONDS
from pycbc_dlwave.training.dataset import Dataset, Split
from pycbc_dlwave.training.loop import Task

SNR_POINTS = 1024
"""A signal's SNR is summed over this many frequencies, evenly spaced in their log."""
TOP_FADE_SHARE = 0.05
"""A spectrum fades out over this share of its highest frequency, so that its end does not ring."""
FADE_IN_START = 0.45
FADE_IN_LENGTH = 0.25
"""A chirp fades in before its window, over these shares of the transform's spare time."""
ERROR_FLOOR = 1.0
"""Squared error, in noise units, that keeps the slope of the loss's root finite."""
SIGNAL_FLOOR = 50.0
"""A band with a squared SNR below this holds nothing to be found, and so counts for no more."""
_BINS = TRANSFORM_SAMPLES // 2 + 1


@dataclass(frozen=True)
class _Spectra:
    """Makes whitened chirps at some frequencies."""

    family: Family
    frequencies: np.ndarray
    """Held inside the analysis band, outside which `gain` is zero."""
    gain: np.ndarray
    """A Newtonian chirp's whitened amplitude, times the caller's factor and a constant."""

    @classmethod
    def at(
        cls, family: Family, frequencies: np.ndarray, whitener: Whitener, factor: np.ndarray
    ) -> "_Spectra":
        newtonian = whitener.frequencies ** (-7 / 6) * whitener.gain
        gain = np.interp(frequencies, whitener.frequencies, newtonian / newtonian.max(), 0, 0)
        return cls(family, np.clip(frequencies, *whitener.band), (gain * factor).astype("float32"))

    def chirps(self, coefficients: Tensor, derived: Tensor) -> Chirps:
        chirps = evaluate_chirps(
            self.family, coefficients, derived, self.frequencies, ops, precise_matmul
        )
        return chirps._replace(size=chirps.size * self.gain)


class _Sources(NamedTuple):
    """A split on the device. It is an argument of the graph, being too large for a constant."""

    coefficients: Tensor
    derived: Tensor
    noise: Tensor
    """The band's real noise, which may be empty."""

    @classmethod
    def of(cls, split: Split, band: Band) -> "_Sources":
        arrays = split.coefficients, split.derived, split.noise.get(band.name, np.empty(0))
        return cls(*(ops.convert_to_tensor(array.astype("float32")) for array in arrays))


class _WindowDrawer:
    """Draws one band's windows, inside a graph."""

    def __init__(self, dataset: Dataset, band: Band, snr_range: tuple[float, float]) -> None:
        self.seeds = keras.random.SeedGenerator()
        self._band = band
        self._snr_range = snr_range
        sample_rate = 2 * math.ceil(dataset.band.high)
        whitener = Whitener(dataset.psd, dataset.band, sample_rate, SEGMENT_SECONDS)

        frequencies = band_frequencies(band)
        roll_off = np.interp(frequencies, whitener.frequencies, whitener.roll_off, 0, 0)
        noise_gain = band.low_pass(frequencies) * roll_off * math.sqrt(TRANSFORM_SAMPLES / 2)
        self._noise_gain = noise_gain.astype("float32")

        reached = frequencies[frequencies <= min(band.highest_chirp_hz, dataset.band.high)]
        fade_out = np.clip((1 - reached / reached[-1]) / TOP_FADE_SHARE, 0, 1)
        # By Parseval's theorem, this makes a window's squared samples sum to its squared SNR.
        to_samples = np.sqrt(frequencies[1] * TRANSFORM_SAMPLES / 2)
        factor = to_samples * band.low_pass(reached) * fade_out
        self._in_band = _Spectra.at(dataset.family, reached, whitener, factor)
        whole = np.geomspace(*dataset.band, SNR_POINTS)
        self._whole = _Spectra.at(dataset.family, whole, whitener, np.sqrt(np.gradient(whole)))

    def draw(self, sources: _Sources, count: int) -> tuple[Tensor, Tensor]:
        """Return noisy windows and their signals, ``count`` of each."""
        signals = self._draw_signals(sources, count)
        return signals + self._draw_noise(sources, count), signals

    def _draw_signals(self, sources: _Sources, count: int) -> Tensor:
        band = self._band
        chosen = keras.random.randint((count,), 0, sources.derived.shape[0], seed=self.seeds)
        coefficients = ops.take(sources.coefficients, chosen, axis=0)
        derived = ops.take(sources.derived, chosen, axis=0)
        loudness, slide, turn = ops.unstack(keras.random.uniform((3, count, 1), seed=self.seeds))

        whole = self._whole.chirps(coefficients, derived)
        counted = ops.where(whole.times > -SNR_SECONDS, whole.size * whole.size, 0.0)
        least, most = self._snr_range
        snr = least + (most - least) * loudness
        scale = snr / ops.sqrt(ops.sum(counted, axis=1, keepdims=True))

        chirps = self._in_band.chirps(coefficients, derived)
        merger = (2 * slide - 1) * band.slide - band.span.start  # From the window's start.
        spare_seconds = TRANSFORM_SAMPLES / band.sample_rate - band.span.duration
        since_silence = (chirps.times + merger) / spare_seconds + FADE_IN_START
        size = chirps.size * scale * ops.clip(since_silence / FADE_IN_LENGTH, 0, 1)
        delay = ops.mod(merger * self._in_band.frequencies.astype("float32"), 1.0)
        phase = chirps.phase + 2 * math.pi * (delay + turn)
        higher = [(0, 0), (0, _BINS - size.shape[1])]
        spectrum = ops.pad(size * ops.cos(phase), higher), ops.pad(-size * ops.sin(phase), higher)
        return ops.irfft(spectrum)[:, :WINDOW_SAMPLES]

    def _draw_noise(self, sources: _Sources, count: int) -> Tensor:
        real_samples = sources.noise.shape[0]
        if real_samples:
            room = real_samples - WINDOW_SAMPLES + 1
            starts = keras.random.randint((count, 1), 0, room, seed=self.seeds)
            return ops.take(sources.noise, starts + ops.arange(WINDOW_SAMPLES))
        white = keras.random.normal((2, count, _BINS), seed=self.seeds)
        return ops.irfft(tuple(ops.unstack(white * self._noise_gain)))[:, :WINDOW_SAMPLES]


def mean_squared_error(signal: Tensor, outputs: Tensor) -> Tensor:
    """Return Eqs. 4 and 5, averaged."""
    return ops.mean((outputs - signal[..., None]) ** 2, axis=(1, 2))


def relative_error(signal: Tensor, outputs: Tensor) -> Tensor:
    """Return the root of the squared error over the signal's, which weighs all SNRs alike."""
    error = ops.sum((outputs - signal[..., None]) ** 2, axis=1) + ERROR_FLOOR
    snr_squared = ops.sum(signal * signal, axis=1, keepdims=True) + SIGNAL_FLOOR
    return ops.mean(ops.sqrt(error / snr_squared), axis=1)


def _last_stage_overlap(signal: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return overlap(signal, outputs[..., -1])


def window_task(
    dataset: Dataset, band: Band, snr_range: tuple[float, float], front_end: str
) -> Task:
    """Return what one band's networks learn from."""
    drawer = _WindowDrawer(dataset, band, snr_range)
    seed_state = drawer.seeds.state

    @cache
    def graph_for(size: int) -> Callable[[_Sources, Tensor], tuple[Tensor, Tensor]]:
        def draw(sources: _Sources, seed: Tensor) -> tuple[Tensor, Tensor]:
            with keras.StatelessScope([(seed_state, seed)]):
                return drawer.draw(sources, size)

        return on_device(draw)

    def draw_batch(sources: _Sources, rng: np.random.Generator, size: int) -> tuple[Tensor, Tensor]:
        # Keras counts on from a seed in 32 bits, which may be signed.
        seed = rng.integers(2**30, size=2).astype(seed_state.dtype)
        return graph_for(size)(sources, seed)

    training = partial(draw_batch, _Sources.of(dataset.splits["training"], band))
    validation = partial(draw_batch, _Sources.of(dataset.splits["validation"], band))
    loss = relative_error if front_end == "spectrum" else mean_squared_error
    return Task(training, validation, loss, _last_stage_overlap)
