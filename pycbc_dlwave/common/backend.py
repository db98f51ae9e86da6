"""Run ``keras.ops`` functions as graphs on whichever backend Keras uses."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from pycbc_dlwave.common.errors import InputError

Tensor = Any
"""A tensor of the Keras backend, or a NumPy array."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Trace ``function`` once for each input shape; it takes and returns NumPy arrays.

    Matrix products keep full float32 precision: a GPU's default of 10 bits would
    scramble phases of thousands of radians.
    """
    backend = keras.backend.backend()
    if backend == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)
        graph = tf.function(function, autograph=False)
    elif backend == "jax":
        import jax

        graph = jax.jit(jax.default_matmul_precision("highest")(function))
    else:
        raise InputError(f"the Keras backend is {backend}; set KERAS_BACKEND to tensorflow or jax")

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        return keras.tree.map_structure(ops.convert_to_numpy, graph(*arguments))

    return run


def rotate(real: Tensor, imag: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Multiply a complex tensor, given as its two parts, by ``exp(1j * angle)``."""
    return multiply(real, imag, ops.cos(angle), ops.sin(angle))


def multiply(
    a_real: Tensor, a_imag: Tensor, b_real: Tensor, b_imag: Tensor
) -> tuple[Tensor, Tensor]:
    """Multiply two complex tensors, each given as its two parts."""
    return a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real


def gpu_is_visible() -> bool:
    """Say whether the backend will compute on a GPU."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return bool(tf.config.get_visible_devices("GPU"))
    import jax

    return bool(jax.default_backend() == "gpu")
