"""The blocks of Section III, and the builder that makes a U-Net of them."""

import math

import numpy as np
from keras import layers, ops

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.networks.presets import Transformer, UNet

NORM_MOMENTUM = 0.95
MAX_TAPS = 5
"""A kernel this short runs as one matrix product."""
FOLDED_CHANNELS = 128


class Convolution(layers.Conv1D):
    """`Conv1D` with "same" padding, arranged as the large matrix products that hardware likes.

    A long kernel over few channels folds neighbouring samples into channels first.
    """

    def call(self, inputs: Tensor) -> Tensor:
        """Convolve (batch, length, channels)."""
        size, channels, filters = self.kernel.shape
        length, kernel = inputs.shape[1], ops.cast(self.kernel, inputs.dtype)
        room = min(size // 2, FOLDED_CHANNELS // min(channels, filters))
        fold = math.gcd(2 ** int(math.log2(max(room, 1))), length) if size > MAX_TAPS else 1
        if fold > 1:
            reach = math.ceil(size // 2 / fold)
            offsets = fold * np.arange(-reach, reach + 1)[:, None, None] + np.arange(fold)[:, None]
            taps = offsets - np.arange(fold) + (size - 1) // 2
            taps = np.where((taps >= 0) & (taps < size), taps, size).astype("int32")
            kernel = ops.take(ops.pad(kernel, [(0, 1), (0, 0), (0, 0)]), taps, axis=0)
            kernel = ops.transpose(kernel, (0, 1, 3, 2, 4))
            kernel = ops.reshape(kernel, (-1, fold * channels, fold * filters))
            inputs = ops.reshape(inputs, (-1, length // fold, fold * channels))
        outputs = _convolve(inputs, kernel)
        outputs = ops.reshape(outputs, (-1, length, filters)) if fold > 1 else outputs
        return outputs + self.bias if self.use_bias else outputs


def _convolve(inputs: Tensor, kernel: Tensor) -> Tensor:
    size, length = kernel.shape[0], inputs.shape[1]
    if size > MAX_TAPS:
        return ops.conv(inputs, kernel, padding="same")
    if size > 1:
        padded = ops.pad(inputs, [(0, 0), ((size - 1) // 2, size // 2), (0, 0)])
        inputs = ops.concatenate([padded[:, i : i + length] for i in range(size)], axis=-1)
    return ops.matmul(inputs, ops.reshape(kernel, (-1, kernel.shape[2])))


def linear(x: Tensor, filters: int, kernel: int, name: str, **options: object) -> Tensor:
    """Convolve, with no normalisation or activation."""
    return Convolution(filters, kernel, padding="same", name=name, **options)(x)


def convolution(x: Tensor, filters: int, kernel: int, activation: str, name: str) -> Tensor:
    """Convolve, normalise and activate (Eq. 6)."""
    x = linear(x, filters, kernel, name, use_bias=False)
    x = layers.BatchNormalization(momentum=NORM_MOMENTUM, name=f"{name}_norm")(x)
    return layers.Activation(activation)(x)


def resnet(x: Tensor, filters: int, kernel: int, activation: str, name: str) -> Tensor:
    """Add two convolutions to a shortcut (Eqs. 6-8, before the pooling)."""
    y = convolution(x, filters, kernel, activation, f"{name}_a")
    y = convolution(y, filters, kernel, activation, f"{name}_b")
    return y + linear(x, filters, 1, f"{name}_shortcut")


def transformer_block(x: Tensor, config: Transformer, name: str) -> Tensor:
    """Apply self-attention and a two-layer perceptron, each with a shortcut (Eqs. 12-15)."""
    y = layers.LayerNormalization(name=f"{name}_norm_a")(x)
    size = config.width // config.heads
    y = layers.MultiHeadAttention(config.heads, size, name=f"{name}_attention")(y, y)
    x = x + layers.Dropout(config.dropout)(y)
    y = layers.LayerNormalization(name=f"{name}_norm_b")(x)
    y = layers.Dense(config.hidden, "relu", name=f"{name}_up")(y)
    y = layers.Dense(config.width, name=f"{name}_down")(y)
    return x + layers.Dropout(config.dropout)(y)


def bridged_transformer(x: Tensor, config: Transformer, activation: str) -> Tensor:
    """Narrow the features, run the Transformer, and merge it back in (Eqs. 9-11)."""
    y = convolution(x, config.width, 1, activation, "bridge1")
    if config.positional_encoding:
        angle = np.arange(y.shape[1])[:, None] / 100 ** np.linspace(0, 1, config.width // 2)
        y = y + (np.hstack([np.sin(angle), np.cos(angle)])[None] / 2).astype("float32")
    for index in range(config.blocks):
        y = transformer_block(y, config, f"block{index}")
    joined = layers.Concatenate()([x, y])
    return convolution(joined, x.shape[-1], config.bridge_kernel, activation, "bridge2")


def unet(x: Tensor, config: UNet) -> Tensor:
    """Encode (batch, length, channels), pass the bottom through any Transformer, and decode."""
    skips = []
    for level, (filters, kernel) in enumerate(config.encoder[:-1]):
        skips.append(resnet(x, filters, kernel, config.activation, f"encoder{level}"))
        # Pooling as a reshape and a maximum has a much cheaper gradient than MaxPooling1D.
        x = ops.max(layers.Reshape((-1, config.pool, filters))(skips[-1]), axis=2)
    x = resnet(x, *config.encoder[-1], config.activation, "bottom")
    if config.transformer:
        x = bridged_transformer(x, config.transformer, config.activation)
    for filters, kernel in config.decoder:
        x = layers.Concatenate()([layers.UpSampling1D(config.pool)(x), skips.pop()])
        x = resnet(x, filters, kernel, config.activation, f"decoder{len(skips)}")
    return x
