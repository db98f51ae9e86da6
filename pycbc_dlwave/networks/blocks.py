"""The blocks of Section III, and the builder that makes a U-Net of them."""

import math
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.networks.building import BuildOptions, register
from pycbc_dlwave.networks.presets import Transformer, UNet

NORM_MOMENTUM = 0.95
"""Below Keras's 0.99, so that the running statistics keep up with a short training."""
MAX_TAPS = 5
"""A kernel this short runs as one matrix product."""
FOLDED_CHANNELS = 128
"""Folding stops at this many channels, which fill a GPU's matrix units."""
SLOWEST_POSITION_SCALE = 100
"""The positional encoding turns by one radian in 1 to this many positions."""


@register
class Convolution(layers.Conv1D):
    """`Conv1D` with "same" padding, arranged as the large matrix products that hardware likes.

    A long kernel over few channels folds neighbouring samples into channels first.
    """

    def __init__(self, filters: int, kernel_size: int, **options: object) -> None:
        fixed = {"padding": "same", "data_format": "channels_last"}
        super().__init__(filters, kernel_size, **(options | fixed))

    def call(self, inputs: Tensor) -> Tensor:
        """Convolve (batch, length, channels)."""
        _, channels, filters = self.kernel.shape
        length = inputs.shape[1]
        kernel = ops.cast(self.kernel, inputs.dtype)
        fold = _choose_fold(self.kernel.shape, length)
        if fold == 1:
            outputs = _convolve(inputs, kernel)
        else:
            folded = ops.reshape(inputs, (-1, length // fold, fold * channels))
            outputs = _convolve(folded, _fold_kernel(kernel, fold))
            outputs = ops.reshape(outputs, (-1, length, filters))
        return outputs + self.bias if self.use_bias else outputs


def _choose_fold(kernel_shape: tuple[int, int, int], length: int) -> int:
    """Return how many samples to fold into channels: a power of two that divides the length."""
    taps, channels, filters = kernel_shape
    if taps <= MAX_TAPS:
        return 1
    room = min(taps // 2, FOLDED_CHANNELS // min(channels, filters))
    power_of_two = 2 ** int(math.log2(max(room, 1)))
    return math.gcd(power_of_two, length)


def _fold_kernel(kernel: Tensor, fold: int) -> Tensor:
    """Return the kernel that does the same on rows of ``fold`` samples.

    Sample ``i`` of the row that lies ``r`` rows away reaches the output's sample ``j`` through the
    tap that is ``fold * r + i - j`` from the kernel's centre.
    """
    taps, channels, filters = kernel.shape
    reach = math.ceil(taps // 2 / fold)
    r, i, j = np.ogrid[-reach : reach + 1, :fold, :fold]
    tap = fold * r + i - j + (taps - 1) // 2
    # A tap beyond the kernel's ends reads a row of zeros that is put after the last.
    tap = np.where((tap >= 0) & (tap < taps), tap, taps).astype("int32")
    folded = ops.take(ops.pad(kernel, [(0, 1), (0, 0), (0, 0)]), tap, axis=0)
    folded = ops.transpose(folded, (0, 1, 3, 2, 4))  # To (r, i, channels, j, filters).
    return ops.reshape(folded, (-1, fold * channels, fold * filters))


def _convolve(inputs: Tensor, kernel: Tensor) -> Tensor:
    taps, _, filters = kernel.shape
    length = inputs.shape[1]
    if taps > MAX_TAPS:
        return ops.conv(inputs, kernel, padding="same", data_format="channels_last")
    if taps > 1:
        padded = ops.pad(inputs, [(0, 0), ((taps - 1) // 2, taps // 2), (0, 0)])
        inputs = ops.concatenate([padded[:, i : i + length] for i in range(taps)], axis=-1)
    return ops.matmul(inputs, ops.reshape(kernel, (-1, filters)))


@dataclass(frozen=True)
class Blocks:
    """Adds layers to a network that is being built. Tensors are (batch, length, channels)."""

    options: BuildOptions
    activation: str

    def linear(
        self,
        x: Tensor,
        filters: int,
        kernel: int,
        name: str,
        *,
        initializer: keras.Initializer | str | None = None,
        use_bias: bool = True,
    ) -> Tensor:
        """Convolve, with no normalisation or activation."""
        layer = Convolution(
            filters,
            kernel,
            use_bias=use_bias,
            kernel_initializer=initializer or self.options.initializer(name),
            **self._named(name),
        )
        return layer(x)

    def convolution(self, x: Tensor, filters: int, kernel: int, name: str) -> Tensor:
        """Convolve, normalise and activate (Eq. 6)."""
        x = self.linear(x, filters, kernel, name, use_bias=False)
        x = layers.BatchNormalization(momentum=NORM_MOMENTUM, **self._named(f"{name}_norm"))(x)
        return layers.Activation(self.activation, **self._named(f"{name}_activation"))(x)

    def resnet(self, x: Tensor, filters: int, kernel: int, name: str) -> Tensor:
        """Add two convolutions to a shortcut (Eqs. 6-8, before the pooling)."""
        y = self.convolution(x, filters, kernel, f"{name}_a")
        y = self.convolution(y, filters, kernel, f"{name}_b")
        return y + self.linear(x, filters, 1, f"{name}_shortcut")

    def transformer_block(self, x: Tensor, config: Transformer, name: str) -> Tensor:
        """Apply self-attention and a two-layer perceptron, each with a shortcut (Eqs. 12-15)."""
        attention = layers.MultiHeadAttention(
            config.heads,
            config.width // config.heads,
            kernel_initializer=self.options.initializer(name),
            **self._named(f"{name}_attention"),
        )
        y = layers.LayerNormalization(**self._named(f"{name}_norm_a"))(x)
        x = x + self._dropout(attention(y, y), config.dropout, f"{name}_dropout_a")
        y = layers.LayerNormalization(**self._named(f"{name}_norm_b"))(x)
        y = self._dense(y, config.hidden, "relu", f"{name}_up")
        y = self._dense(y, config.width, None, f"{name}_down")
        return x + self._dropout(y, config.dropout, f"{name}_dropout_b")

    def bridged_transformer(self, x: Tensor, config: Transformer) -> Tensor:
        """Narrow the features, run the Transformer, and merge it back in (Eqs. 9-11)."""
        y = self.convolution(x, config.width, 1, "bridge1")
        if config.positional_encoding:
            y = y + _encode_positions(y.shape[1], config.width)
        for index in range(config.blocks):
            y = self.transformer_block(y, config, f"block{index}")
        joined = layers.Concatenate(**self._named("bridge_join"))([x, y])
        return self.convolution(joined, x.shape[-1], config.bridge_kernel, "bridge2")

    def unet(self, x: Tensor, config: UNet) -> Tensor:
        """Encode, pass the bottom through any Transformer, and decode."""
        skips = []
        for level, (filters, kernel) in enumerate(config.encoder[:-1]):
            x = self.resnet(x, filters, kernel, f"encoder{level}")
            skips.append(x)
            # Pooling as a reshape and a maximum has a much cheaper gradient than MaxPooling1D.
            pools = layers.Reshape((-1, config.pool, filters), **self._named(f"pool{level}"))(x)
            x = ops.max(pools, axis=2)
        x = self.resnet(x, *config.encoder[-1], "bottom")
        if config.transformer:
            x = self.bridged_transformer(x, config.transformer)
        for filters, kernel in config.decoder:
            skip = skips.pop()
            level = len(skips)
            x = layers.UpSampling1D(config.pool, **self._named(f"unpool{level}"))(x)
            x = layers.Concatenate(**self._named(f"join{level}"))([x, skip])
            x = self.resnet(x, filters, kernel, f"decoder{level}")
        return x

    def _dense(self, x: Tensor, units: int, activation: str | None, name: str) -> Tensor:
        initializer = self.options.initializer(name)
        layer = layers.Dense(units, activation, kernel_initializer=initializer, **self._named(name))
        return layer(x)

    def _dropout(self, x: Tensor, rate: float, name: str) -> Tensor:
        return layers.Dropout(rate, seed=self.options.seed(name), **self._named(name))(x)

    def _named(self, name: str) -> dict[str, str]:
        return {"name": name, "dtype": self.options.dtype}


def _encode_positions(length: int, width: int) -> np.ndarray:
    """Return sines and cosines of each position, of amplitude one half: (1, length, width)."""
    scales = SLOWEST_POSITION_SCALE ** np.linspace(0, 1, width // 2)
    angle = np.arange(length)[:, None] / scales
    waves = np.hstack([np.sin(angle), np.cos(angle)]) / 2
    return waves[None].astype("float32")
