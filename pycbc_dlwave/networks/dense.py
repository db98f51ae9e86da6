"""Perceptrons: plain, and with a distribution over each weight."""

import keras
from keras import layers, ops

from pycbc_dlwave.common.backend import Tensor

WEIGHT_PRIOR = 0.3
"""Standard deviation of each weight before any data."""
EXAMPLES_SEEN = 200_000
"""The prior's pull on the weights is shared among this many examples, a dataset's worth."""


def perceptron(inputs: int, width: int, depth: int, outputs: int, name: str) -> keras.Model:
    """Build ``depth`` hidden layers, all but the first with a shortcut. The output starts at 0."""
    given = keras.Input((inputs,))
    x = layers.Dense(width, "silu", name=f"{name}_0")(given)
    for index in range(1, depth):
        x = x + layers.Dense(width, "silu", name=f"{name}_{index}")(x)
    output = layers.Dense(outputs, kernel_initializer="zeros", name=f"{name}_out")(x)
    return keras.Model(given, output, name=name)


class UncertainDense(layers.Layer):
    """A dense layer whose weights are independent Gaussians, learnt by variational inference.

    Each row of unit ``noise`` gives the output of one draw of the weights.
    """

    def build(self, inputs_shape: tuple[int, ...], noise_shape: tuple[int, ...]) -> None:
        """Make each weight's mean and the log of its spread."""
        shape = inputs_shape[-1], noise_shape[-1]
        self.mean = self.add_weight(shape, "glorot_uniform", name="mean")
        self.log_spread = self.add_weight(shape, keras.initializers.Constant(-5), name="log_spread")
        self.bias = self.add_weight(shape[1:], "zeros", name="bias")

    def call(self, inputs: Tensor, noise: Tensor) -> Tensor:
        """Apply the layer, and add the weights' divergence from their prior to the loss."""
        variance = ops.exp(2 * self.log_spread)
        divergence = (variance + self.mean**2) / (2 * WEIGHT_PRIOR**2) - self.log_spread
        self.add_loss(ops.sum(divergence) / EXAMPLES_SEEN)
        spread = ops.sqrt(ops.matmul(inputs * inputs, variance) + 1e-12)
        return ops.matmul(inputs, self.mean) + self.bias + spread * noise


def bayesian_perceptron(inputs: int, width: int, depth: int, outputs: int) -> keras.Model:
    """Build the map from features and unit noise to each output's mean and log spread."""
    sizes = [width] * depth + [2 * outputs]
    given, noise = keras.Input((inputs,)), keras.Input((sum(sizes),))
    x = given
    for index, size in enumerate(sizes):
        y = UncertainDense(name=f"uncertain_{index}")(x, noise[:, index * width :][:, :size])
        x = y if index == depth else ops.silu(y) + (x if index else 0)
    return keras.Model([given, noise], x, name="bayesian")
