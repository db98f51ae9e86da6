"""The names of a model's weights, and their place in an HDF5 group."""

import math
from collections.abc import Iterator, Mapping, Sequence

import h5py
import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import read_json, write_array, write_json

_STAGES = ("denoiser", "amplitude")
_RETIRED = "flow/"
"""Version 1 of a posterior model has a trained flow. The flow is now fitted to each event."""


def name_weights(networks: Mapping[str, keras.Model]) -> dict[str, keras.Variable]:
    """Return every weight under its name in a file, as in ``merger/denoiser/head/kernel``.

    The names are made of those that we gave to the layers. A variable's own path would also hold
    the name of whatever layer of the user's was being built when the model was loaded.
    """
    found: dict[str, keras.Variable] = {}
    for name, network in networks.items():
        prefix = f"{name}/" if len(networks) > 1 else ""
        found.update(_walk(network, prefix))
    return found


def _walk(layer: keras.Layer, prefix: str) -> Iterator[tuple[str, keras.Variable]]:
    if isinstance(layer, keras.Model):
        parts = layer.layers
    elif isinstance(layer, layers.MultiHeadAttention):
        parts = [layer.query_dense, layer.key_dense, layer.value_dense, layer.output_dense]
    elif isinstance(layer, layers.RNN):
        parts = [layer.cell]
    else:
        for variable in layer.weights:
            yield f"{prefix}{layer.name}/{variable.name}", variable
        return
    # Only these hold layers whose names are also used elsewhere in the network.
    if layer.name in _STAGES or isinstance(layer, layers.MultiHeadAttention):
        prefix += f"{layer.name}/"
    for part in parts:
        yield from _walk(part, prefix)


def join_values(variables: Sequence[keras.Variable]) -> np.ndarray:
    """Return variables' values end to end. HDF5 spends more on a small dataset than on its data."""
    return np.concatenate([ops.convert_to_numpy(variable).ravel() for variable in variables])


def assign_joined(variables: Sequence[keras.Variable], values: np.ndarray) -> None:
    """Invert `join_values`."""
    ends = np.cumsum([math.prod(variable.shape) for variable in variables])
    for variable, part in zip(variables, np.split(values, ends[:-1]), strict=True):
        variable.assign(part.reshape(variable.shape).astype(variable.dtype))


def write_weights(group: h5py.Group, weights: Mapping[str, keras.Variable], *, half: bool) -> None:
    """Store weights in float32, or in float16 if that is asked for and they fit."""
    values = join_values(list(weights.values()))
    if half and abs(values).max() < np.finfo(np.float16).max:
        values = values.astype(np.float16)
    shapes = {name: list(variable.shape) for name, variable in weights.items()}
    write_json(group, "weight_shapes", shapes)
    write_array(group, "weights", values)


def read_weights(group: h5py.Group, weights: Mapping[str, keras.Variable]) -> None:
    """Give weights the values that `write_weights` stored."""
    damaged = f"{group.file.filename} is damaged: its weights do not fit its configuration"
    shapes = read_json(group, "weight_shapes")
    expected = {name: list(variable.shape) for name, variable in weights.items()}
    sizes = [math.prod(shape) for shape in shapes.values()]
    wanted = {name: shape for name, shape in shapes.items() if not name.startswith(_RETIRED)}
    if wanted != expected or group["weights"].shape != (sum(sizes),):
        raise InputError(damaged)
    values = group["weights"][()]
    if not np.isfinite(values).all():
        raise InputError(damaged)
    is_wanted = np.repeat([name in wanted for name in shapes], sizes)
    assign_joined([weights[name] for name in wanted], values[is_wanted])
