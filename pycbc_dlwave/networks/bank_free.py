"""The bank-free networks, which see one band's window and no fiducial waveform.

`paper` takes the samples as they are. `blind` takes their short-time spectrum.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.bands.layout import BANDS, WINDOW_SAMPLES
from pycbc_dlwave.common.backend import Tensor, precise_matmul
from pycbc_dlwave.networks.blocks import Blocks
from pycbc_dlwave.networks.building import BuildOptions, connect, new_input, register
from pycbc_dlwave.networks.presets import Preset, UNet

HOP = 256
"""Samples between the frames of the short-time spectrum, which are twice as long."""
SPECTRUM_BINS = ((16, 64), (6, 54), (3, 115))
"""The bins that a chirp can reach in each band: 16-63, 24-212 and 48-1824 Hz."""
HEAD_SCALE = 0.002
"""Of the last kernel, so that an untrained network is nearly silent."""


def _atoms(bins: Sequence[int]) -> np.ndarray:
    """Return sine-windowed cosines and then sines of unit norm: (2 * HOP, channels)."""
    place = (np.arange(2 * HOP)[:, None] + 0.5) / (2 * HOP)
    waves = np.exp(2j * np.pi * place * np.arange(*bins)) * np.sin(np.pi * place)
    return (np.hstack([waves.real, waves.imag]) * np.sqrt(2 / HOP)).astype("float32")


@register
class ShortTimeSpectrum(layers.Layer):
    """The short-time spectrum in a range of bins, or its inverse by overlap-add."""

    def __init__(self, bins: Sequence[int], *, inverse: bool = False, **options: Any) -> None:
        super().__init__(**options)
        self.first_bin, self.end_bin = bins
        self.inverse = inverse
        self.first_half, self.second_half = np.split(_atoms(bins), 2)

    def get_config(self) -> dict[str, Any]:
        """Return the arguments that make this layer again."""
        own = {"bins": [self.first_bin, self.end_bin], "inverse": self.inverse}
        return super().get_config() | own

    def call(self, x: Tensor) -> Tensor:
        """Map (batch, samples) to (batch, frames, channels), or back."""
        return self._synthesise(x) if self.inverse else self._analyse(x)

    def _analyse(self, samples: Tensor) -> Tensor:
        padded = ops.pad(samples, [(0, 0), (HOP // 2, HOP // 2)])
        hops = ops.reshape(padded, (-1, WINDOW_SAMPLES // HOP + 1, HOP))
        earlier = precise_matmul(hops[:, :-1], self.first_half)
        later = precise_matmul(hops[:, 1:], self.second_half)
        return earlier + later

    def _synthesise(self, spectrum: Tensor) -> Tensor:
        # The frames overlap by half, so they hold each sample twice.
        padded = ops.pad(spectrum, [(0, 0), (1, 1), (0, 0)]) / 2
        starting = precise_matmul(padded[:, 1:], self.first_half.T)
        ending = precise_matmul(padded[:, :-1], self.second_half.T)
        samples = ops.reshape(starting + ending, (-1, WINDOW_SAMPLES + HOP))
        return samples[:, HOP // 2 : -HOP // 2]


def _build_stage(
    shape: tuple[int, ...], config: UNet, name: str, options: BuildOptions
) -> keras.Model:
    """Build a U-Net and its feed-forward network, from a shape to the same shape."""
    blocks = Blocks(options, config.activation)
    inputs = new_input(shape, "features")
    x = blocks.unet(inputs, config)
    for index, (filters, kernel) in enumerate(config.feed_forward):
        x = blocks.convolution(x, filters, kernel, f"feed_forward{index}")
    small = keras.initializers.RandomNormal(stddev=HEAD_SCALE, seed=options.seed("head"))
    x = blocks.linear(x, shape[-1], config.head_kernel, "head", initializer=small)
    return connect(inputs, ops.cast(x, "float32"), name)


def build_band(preset: Preset, index: int, options: BuildOptions) -> keras.Model:
    """Build the map from a band's window to its signal, without and with the amplitude model.

    The shapes are (batch, samples) and (batch, samples, 2).
    """
    window = new_input((WINDOW_SAMPLES,), "window")
    bins = SPECTRUM_BINS[index]
    if preset.front_end == "spectrum":
        x = ShortTimeSpectrum(bins, dtype="float32", name="spectrum")(window)
    else:
        x = ops.expand_dims(window, -1)
    denoised = _build_stage(x.shape[1:], preset.denoiser, "denoiser", options)(x)
    frozen = ops.stop_gradient(denoised)  # Eqs. 4 and 5 train the two models apart.
    regularised = _build_stage(x.shape[1:], preset.amplitude, "amplitude", options)(frozen)
    if preset.front_end == "spectrum":
        to_samples = ShortTimeSpectrum(bins, inverse=True, dtype="float32", name="samples")
        outputs = ops.stack([to_samples(denoised), to_samples(frozen + regularised)], axis=-1)
    else:
        outputs = ops.concatenate([denoised, regularised], axis=-1)
    return connect(window, outputs, BANDS[index].name)
