"""Run ``keras.ops`` functions as graphs on whichever backend Keras uses.

Nothing here changes a setting of Keras, TensorFlow or JAX: those belong to the user's process.
"""

import functools
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import keras
import numpy as np
from keras import ops

from pycbc_dlwave.common.errors import InputError, RunError

Tensor = Any
"""A tensor of the Keras backend, or a NumPy array."""
_JAX_CPU_TURN = threading.RLock()
"""JAX's batched linear algebra deadlocks on a CPU when two graphs share its threads."""
_JAX_CPU_OPTIONS = {"xla_cpu_multi_thread_eigen": False}
"""From JAX 0.11, a graph's Fourier transforms deadlock if each is split among those threads."""
_UNTRACED = ContextVar("untraced", default=False)


def on_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return ``function`` as a graph whose results stay on the device.

    The arguments are arrays, tensors and numbers, in any nest of tuples and lists. The function is
    traced when it first meets each set of shapes, and nothing happens before its first call.
    """
    graph: Callable[..., Any] | None = None
    first_call = threading.Lock()

    def run(*arguments: Any) -> Any:
        nonlocal graph
        with first_call:
            if graph is None:
                graph = _make_graph(function)
        return graph(*arguments)

    return run


def _make_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    backend = keras.backend.backend()
    if backend == "jax":
        return _make_jax_graph(function)
    if backend == "tensorflow":
        return _make_tensorflow_graph(function)
    raise InputError(f"the Keras backend is {backend}; set KERAS_BACKEND to tensorflow or jax")


def _make_jax_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    import jax

    def at_full_precision(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # This holds only for the calling thread.
            return function(*arguments)

    on_cpu = jax.default_backend() == "cpu"
    graph = jax.jit(at_full_precision, compiler_options=_JAX_CPU_OPTIONS if on_cpu else None)

    def run(*arguments: Any) -> Any:
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments)):
            return at_full_precision(*arguments)  # Only the outermost graph may have options.
        if not on_cpu:
            return graph(*arguments)
        with _JAX_CPU_TURN:
            return jax.block_until_ready(graph(*arguments))

    return run


def _make_tensorflow_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    import tensorflow as tf

    # A `tf.function` works out its arguments' types anew on each call, which takes three times as
    # long as calling the concrete function that it then picks. So we keep those ourselves.
    concrete_functions: dict[Hashable, Callable[..., Any]] = {}
    tracing = threading.Lock()

    def trace(layout: Any, tensors: list[Tensor]) -> Callable[..., Any]:
        def on_flat_arguments(*flat: Tensor) -> Any:
            return function(*tf.nest.pack_sequence_as(layout, flat))

        return tf.function(on_flat_arguments, autograph=False).get_concrete_function(*tensors)

    def run(*arguments: Any) -> Any:
        tensors = [tf.convert_to_tensor(leaf) for leaf in tf.nest.flatten(arguments)]
        if _UNTRACED.get() or not tf.executing_eagerly():
            return function(*tf.nest.pack_sequence_as(arguments, tensors))
        layout = keras.tree.map_structure(lambda _: 0, arguments)
        signature = repr(layout), *((tensor.dtype, *tensor.shape) for tensor in tensors)
        if signature not in concrete_functions:
            with tracing:
                if signature not in concrete_functions:
                    concrete_functions[signature] = trace(layout, tensors)
        return concrete_functions[signature](*tensors)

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
    """Run our graphs on TensorFlow one operation at a time, in this thread alone.

    Tracing takes a second, which a single event never earns back.
    """
    token = _UNTRACED.set(wanted)
    try:
        yield
    finally:
        _UNTRACED.reset(token)


@contextmanager
def explaining_lack_of_memory(advice: str) -> Iterator[None]:
    """Turn a backend's failure to allocate, which runs to pages, into a `RunError` of one line."""
    try:
        yield
    except Exception as error:
        if not _is_lack_of_memory(error):
            raise
        raise RunError(f"the networks ran out of memory; {advice}") from error


def _is_lack_of_memory(error: Exception) -> bool:
    if isinstance(error, MemoryError):
        return True
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return isinstance(error, tf.errors.ResourceExhaustedError)
    # JAX has one class for all of XLA's errors.
    return "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)


def precise_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Return `ops.matmul` of float32 tensors to float32's full precision, on any device.

    Recent GPUs round the factors of a float32 product to 10 bits ("TF32"), which is an error of
    several radians in a phase of 1e4. TensorFlow's only switch for that holds for the whole
    process, so on a GPU the product is taken in float64. On a CPU this is `ops.matmul` itself.
    """
    if keras.backend.backend() == "jax":
        import jax

        with jax.default_matmul_precision("highest"):
            return ops.matmul(a, b)
    if not gpu_is_visible():
        return ops.matmul(a, b)
    return ops.cast(ops.matmul(ops.cast(a, "float64"), ops.cast(b, "float64")), "float32")


def rotate(real: Tensor, imag: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    """Multiply a complex tensor, given as its two parts, by ``exp(1j * angle)``."""
    return multiply(real, imag, ops.cos(angle), ops.sin(angle))


def multiply(
    a_real: Tensor, a_imag: Tensor, b_real: Tensor, b_imag: Tensor
) -> tuple[Tensor, Tensor]:
    """Multiply two complex tensors, each given as its two parts."""
    return a_real * b_real - a_imag * b_imag, a_real * b_imag + a_imag * b_real


def to_index(values: Tensor) -> Tensor:
    """Cast whole numbers to the type in which a GPU does arithmetic on indices.

    TensorFlow keeps int32 on the host, and JAX has no int64. Both take NumPy's int64 as this type.
    """
    return ops.cast(values, "int64" if keras.backend.backend() == "tensorflow" else "int32")


def argmax(values: Tensor) -> Tensor:
    """Return `ops.argmax` of the last axis, without its int32 arithmetic on every value."""
    places = np.arange(values.shape[-1], dtype="float32")
    is_largest = values == ops.max(values, axis=-1, keepdims=True)
    return to_index(ops.min(ops.where(is_largest, places, places[-1]), axis=-1))


def pick(values: Tensor, index: Tensor) -> Tensor:
    """Return ``values[i, j, index[i, j, k]]``. It traces far faster than `ops.take_along_axis`."""
    rows, columns, size, *rest = values.shape
    firsts = np.arange(rows * columns).reshape(rows, columns, 1) * size
    inside = ops.clip(to_index(index), 0, size - 1)
    return ops.take(ops.reshape(values, (-1, *rest)), inside + firsts, axis=0)


def gpu_is_visible() -> bool:
    """Say whether the backend will compute on a GPU."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        return bool(tf.config.get_visible_devices("GPU"))
    import jax

    return bool(jax.default_backend() == "gpu")
