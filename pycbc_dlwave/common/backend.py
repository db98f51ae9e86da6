"""Run ``keras.ops`` functions as graphs on whichever backend Keras uses."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import numpy as np
from keras import ops

from pycbc_dlwave.common.errors import InputError

Tensor = Any
"""A tensor of the Keras backend, or a NumPy array."""
_JAX_CPU_TURN = threading.RLock()
"""JAX's batched linear algebra deadlocks on a CPU when two graphs share its threads."""


def on_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Trace ``function`` once for each input shape; its results stay on the device.

    Matrix products keep full float32 precision: a GPU's default of 10 bits would
    scramble phases of thousands of radians.
    """
    backend = keras.backend.backend()
    if backend not in ("tensorflow", "jax"):
        raise InputError(f"the Keras backend is {backend}; set KERAS_BACKEND to tensorflow or jax")
    return _on_jax(function) if backend == "jax" else _on_tensorflow(function)


def _on_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    import jax

    graph = jax.jit(jax.default_matmul_precision("highest")(function))

    def run(*arguments: Any) -> Any:
        if jax.default_backend() != "cpu":
            return graph(*arguments)
        with _JAX_CPU_TURN:
            return jax.block_until_ready(graph(*arguments))

    return run


def _on_tensorflow(function: Callable[..., Any]) -> Callable[..., Any]:
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    tracer, graphs = tf.function(function, autograph=False), {}

    def run(*arguments: Any) -> Any:
        if tf.config.functions_run_eagerly() or not tf.executing_eagerly():
            return tracer(*arguments)
        # Calling the tracer would check every type again, for a tenth of an extraction's time.
        tensors = [tf.convert_to_tensor(each) for each in tf.nest.flatten(arguments)]
        key = tuple((each.dtype, *each.shape) for each in tensors)
        if key not in graphs:
            graphs[key] = tracer.get_concrete_function(
                *tf.nest.pack_sequence_as(arguments, tensors)
            )
        graph = graphs[key]
        outputs = tf.raw_ops.StatefulPartitionedCall(
            args=tensors + graph.captured_inputs, Tout=[x.dtype for x in graph.outputs], f=graph
        )
        return tf.nest.pack_sequence_as(graph.structured_outputs, outputs)

    return run


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return `on_device` of ``function``, with its results as NumPy arrays."""
    graph = on_device(function)

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        return to_host(graph(*arguments))

    return run


def to_host(tensors: Any) -> Any:
    """Return tensors, in any nest of tuples and lists, as NumPy arrays."""
    return keras.tree.map_structure(np.asarray, tensors)


@contextmanager
def untraced(*, wanted: bool = True) -> Iterator[None]:
    """Skip TensorFlow's tracing, which takes a second that a single event never earns back."""
    if not wanted or keras.backend.backend() != "tensorflow":
        yield
        return
    import tensorflow as tf

    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(before)


@contextmanager
def precision(*, mixed: bool) -> Iterator[None]:
    """Build layers in float32, or to compute in bfloat16, whatever the caller's own policy."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_bfloat16" if mixed else "float32")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(policy)


def rotate(real: Tensor, imag: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Multiply a complex tensor, given as its two parts, by ``exp(1j * angle)``."""
    return multiply(real, imag, ops.cos(angle), ops.sin(angle))


def multiply(
    a_real: Tensor, a_imag: Tensor, b_real: Tensor, b_imag: Tensor
) -> tuple[Tensor, Tensor]:
    """Multiply two complex tensors, each given as its two parts."""
    return a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Return ``values[i, j, index[i, j, k]]``. It traces far faster than `ops.take_along_axis`."""
    rows, columns, size, *rest = values.shape
    firsts = np.arange(rows * columns, dtype="int32").reshape(rows, columns, 1) * size
    return ops.take(ops.reshape(values, (-1, *rest)), ops.clip(index, 0, size - 1) + firsts, axis=0)


def gpu_is_visible() -> bool:
    """Say whether the backend will compute on a GPU."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return bool(tf.config.get_visible_devices("GPU"))
    import jax

    return bool(jax.default_backend() == "gpu")
