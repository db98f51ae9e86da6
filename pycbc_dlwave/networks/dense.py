"""Perceptrons: plain, and with a distribution over each weight."""

from typing import Any

import keras
from keras import layers, ops

from pycbc_dlwave.common.backend import Tensor, precise_matmul
from pycbc_dlwave.networks.building import BuildOptions, connect, new_input, register

WEIGHT_PRIOR = 0.3
"""Standard deviation of each weight before any data."""
EXAMPLES_SEEN = 200_000
"""The prior's pull on the weights is shared among this many examples, a dataset's worth."""
STARTING_LOG_SPREAD = -5
"""The weights start nearly certain, so that their noise does not hide the first gradients."""


@register
class PreciseDense(layers.Dense):
    """`Dense` at float32's full precision. Parameters and phases need more than a GPU's 10 bits."""

    def call(self, inputs: Tensor) -> Tensor:
        """Apply the layer to (batch, features)."""
        return self.activation(precise_matmul(inputs, self.kernel) + self.bias)


def new_dense(
    units: int, name: str, options: BuildOptions, activation: str | None = None
) -> PreciseDense:
    """Return a dense layer with random weights."""
    initializer = options.initializer(name)
    return PreciseDense(
        units, activation, kernel_initializer=initializer, dtype="float32", name=name
    )


def build_perceptron(
    inputs: int, width: int, depth: int, outputs: int, name: str, options: BuildOptions
) -> keras.Model:
    """Build ``depth`` hidden layers, all but the first with a shortcut. The output starts at 0."""
    features = new_input((inputs,), "features")
    x = new_dense(width, f"{name}_0", options, "silu")(features)
    for index in range(1, depth):
        x = x + new_dense(width, f"{name}_{index}", options, "silu")(x)
    last = PreciseDense(outputs, kernel_initializer="zeros", dtype="float32", name=f"{name}_out")
    return connect(features, last(x), name)


@register
class UncertainDense(layers.Layer):
    """A dense layer whose weights are independent Gaussians, learnt by variational inference.

    Each row of unit ``noise`` gives the output of one draw of the weights.
    """

    def __init__(self, seed: int | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.seed = seed

    def get_config(self) -> dict[str, Any]:
        """Return the arguments that make this layer again."""
        return super().get_config() | {"seed": self.seed}

    def build(self, inputs_shape: tuple[int, ...], noise_shape: tuple[int, ...]) -> None:
        """Make each weight's mean and the log of its spread."""
        shape = (inputs_shape[-1], noise_shape[-1])
        mean = keras.initializers.GlorotUniform(self.seed)
        log_spread = keras.initializers.Constant(STARTING_LOG_SPREAD)
        self.mean = self.add_weight(shape=shape, initializer=mean, name="mean")
        self.log_spread = self.add_weight(shape=shape, initializer=log_spread, name="log_spread")
        self.bias = self.add_weight(shape=shape[1:], initializer="zeros", name="bias")

    def call(self, inputs: Tensor, noise: Tensor) -> Tensor:
        """Apply the layer, and add the weights' divergence from their prior to the loss."""
        variance = ops.exp(2 * self.log_spread)
        # The Kullback-Leibler divergence of two Gaussians, less its constant terms.
        divergence = (variance + self.mean**2) / (2 * WEIGHT_PRIOR**2) - self.log_spread
        self.add_loss(ops.sum(divergence) / EXAMPLES_SEEN)
        # A sum of Gaussian weights is Gaussian. The floor keeps the root's gradient finite.
        spread = ops.sqrt(precise_matmul(inputs * inputs, variance) + 1e-12)
        return precise_matmul(inputs, self.mean) + self.bias + spread * noise


def build_bayesian_perceptron(
    inputs: int, width: int, depth: int, outputs: int, options: BuildOptions
) -> keras.Model:
    """Build the map from features and unit noise to each output's mean and log spread."""
    features = new_input((inputs,), "features")
    noise = new_input((depth * width + 2 * outputs,), "noise")

    def add_layer(x: Tensor, index: int, units: int) -> Tensor:
        name = f"uncertain_{index}"
        first = index * width
        layer = UncertainDense(options.seed(name), dtype="float32", name=name)
        return layer(x, noise[:, first : first + units])

    x = ops.silu(add_layer(features, 0, width))
    for index in range(1, depth):
        x = ops.silu(add_layer(x, index, width)) + x
    return connect([features, noise], add_layer(x, depth, 2 * outputs), "bayesian")
