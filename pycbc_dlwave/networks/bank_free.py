"""The bank-free networks, which see one band's window and no reference chirp.

`paper` takes the samples as they are. `blind` takes their short-time spectrum.
"""

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.bands.layout import BANDS, WINDOW_SAMPLES
from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.networks.blocks import convolution, linear, unet
from pycbc_dlwave.networks.presets import Preset, UNet

HOP = 256
"""Samples between the frames of the short-time spectrum, which are twice as long."""
SPECTRUM_BINS = ((16, 64), (6, 54), (3, 115))
"""The bins that a chirp can reach in each band: 16-63, 24-212 and 48-1824 Hz."""
HEAD_SCALE = 0.002
"""Of the last kernel, so that an untrained network is nearly silent."""


def _atoms(bins: tuple[int, int]) -> np.ndarray:
    """Return sine-windowed cosines and then sines of unit norm: (2 * HOP, channels)."""
    place = (np.arange(2 * HOP)[:, None] + 0.5) / (2 * HOP)
    waves = np.exp(2j * np.pi * place * np.arange(*bins)) * np.sin(np.pi * place)
    return (np.hstack([waves.real, waves.imag]) * np.sqrt(2 / HOP)).astype("float32")


class _ShortTime(layers.Layer):
    """The short-time spectrum, (batch, frames, channels), or its inverse by overlap-add."""

    def __init__(self, bins: tuple[int, int], *, inverse: bool) -> None:
        super().__init__(dtype="float32")
        self.atoms, self.inverse = _atoms(bins), inverse

    def call(self, x: Tensor) -> Tensor:
        frames = WINDOW_SAMPLES // HOP
        if not self.inverse:
            hops = ops.reshape(ops.pad(x, [(0, 0), (HOP // 2, HOP // 2)]), (-1, frames + 1, HOP))
            return ops.matmul(hops[:, :-1], self.atoms[:HOP]) + ops.matmul(
                hops[:, 1:], self.atoms[HOP:]
            )
        padded = ops.pad(x, [(0, 0), (1, 1), (0, 0)]) / 2
        hops = ops.matmul(padded[:, 1:], self.atoms[:HOP].T) + ops.matmul(
            padded[:, :-1], self.atoms[HOP:].T
        )
        return ops.reshape(hops, (-1, WINDOW_SAMPLES + HOP))[:, HOP // 2 : -HOP // 2]


def _network(shape: tuple[int, ...], config: UNet, name: str) -> keras.Model:
    """Build a U-Net and its feed-forward network, from a shape to the same shape."""
    inputs = keras.Input(shape)
    x = unet(inputs, config)
    for index, (filters, kernel) in enumerate(config.feed_forward):
        x = convolution(x, filters, kernel, config.activation, f"feed_forward{index}")
    small = keras.initializers.RandomNormal(stddev=HEAD_SCALE)
    x = linear(x, shape[-1], config.head_kernel, "head", kernel_initializer=small)
    return keras.Model(inputs, ops.cast(x, "float32"), name=name)


def build_band(preset: Preset, index: int) -> keras.Model:
    """Build the map from a band's window to its signal, without and with the amplitude model.

    The shapes are (batch, samples) and (batch, samples, 2).
    """
    window = keras.Input((WINDOW_SAMPLES,))
    spectral = preset.front_end == "spectrum"
    x = _ShortTime(SPECTRUM_BINS[index], inverse=False)(window) if spectral else window[..., None]
    denoised = _network(x.shape[1:], preset.denoiser, "denoiser")(x)
    # Eqs. 4 and 5 train the two models apart.
    frozen = ops.stop_gradient(denoised)
    regularised = _network(x.shape[1:], preset.amplitude, "amplitude")(frozen)
    if spectral:
        back = _ShortTime(SPECTRUM_BINS[index], inverse=True)
        outputs = ops.stack([back(denoised), back(frozen + regularised)], axis=-1)
    else:
        outputs = ops.concatenate([denoised, regularised], axis=-1)
    return keras.Model(window, outputs, name=BANDS[index].name)
