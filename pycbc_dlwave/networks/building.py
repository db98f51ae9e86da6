"""What the builders share, so that no network depends on the user's Keras settings.

Each layer is given its dtype, its data format and its name, where Keras would take them from
keras.json or from a global policy. Each class is registered, so that `keras.saving` can load it.
"""

import zlib
from dataclasses import dataclass

import keras

from pycbc_dlwave.common.backend import Tensor

register = keras.saving.register_keras_serializable("pycbc_dlwave")


@dataclass(frozen=True)
class BuildOptions:
    """How to build a preset's layers."""

    mixed: bool = False
    """Whether U-Nets compute in bfloat16. Weights, and all other layers, stay in float32."""
    seeded: bool = False
    """Whether each layer has a fixed seed. If not, Keras draws one from Python's own generator."""

    @property
    def dtype(self) -> str:
        """The dtype policy of a U-Net's layers."""
        return "mixed_bfloat16" if self.mixed else "float32"

    def seed(self, layer_name: str) -> int | None:
        """Return a layer's seed. Keras wants it to fit in an int32."""
        return zlib.crc32(layer_name.encode()) % 2**31 if self.seeded else None

    def initializer(self, layer_name: str) -> keras.Initializer:
        """Return Keras's usual initializer, for a layer's kernel."""
        return keras.initializers.GlorotUniform(self.seed(layer_name))


def new_input(shape: tuple[int, ...], name: str) -> Tensor:
    """Return a network's float32 input. The shape is without the batch."""
    return keras.Input(shape, dtype="float32", name=name)


def connect(inputs: Tensor | list[Tensor], outputs: Tensor, name: str) -> keras.Model:
    """Return the network from some inputs to an output."""
    network = keras.Model(inputs, outputs, name=name)
    network.dtype_policy = "float32"  # A functional model takes no dtype as an argument.
    return network
