"""A preset's networks with their weights, and the file that stores them.

The file is HDF5 that holds only JSON and arrays, so loading it runs no code.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, create_hdf, open_hdf
from pycbc_dlwave.networks.aligned import build_aligned
from pycbc_dlwave.networks.presets import PRESETS, Preset, model_path

FORMAT_VERSION = 1
_BUILDERS = {"aligned": build_aligned}


@dataclass(frozen=True)
class Model:
    """The denoiser and amplitude model of one preset."""

    preset: Preset
    network: keras.Model
    card: dict[str, Any] = field(default_factory=dict)
    """How the weights were made: command, seed, training range and length."""
    path: str = ""
    """The file that the model came from."""
    sha256: str = ""

    @classmethod
    def untrained(cls, preset: Preset) -> "Model":
        """Build a preset's networks with fresh weights."""
        return cls(preset, _BUILDERS[preset.name](preset))

    @cached_property
    def predict(self) -> Callable[[np.ndarray], np.ndarray]:
        """Run the networks on a batch."""
        return compiled(lambda inputs: self.network(inputs, training=False))

    def variables(self) -> dict[str, keras.Variable]:
        """Return every weight under its name in the file."""
        parts = [layer for layer in self.network.layers if isinstance(layer, keras.Model)]
        return {f"{part.name}/{weight.path}": weight for part in parts for weight in part.weights}

    def store(self, file: h5py.File) -> None:
        """Put the model in an open file."""
        file.attrs["preset"] = json.dumps(asdict(self.preset))
        file.attrs["card"] = json.dumps(self.card)
        weights = {name: ops.convert_to_numpy(value) for name, value in self.variables().items()}
        # One array, because HDF5 spends more space and time on a small dataset than on its data.
        file["weight_shapes"] = json.dumps({name: value.shape for name, value in weights.items()})
        file["weights"] = np.concatenate([value.ravel() for value in weights.values()])

    def write(self, path: PathLike) -> None:
        """Write a model file."""
        with create_hdf(path, "model", FORMAT_VERSION) as file:
            self.store(file)


def read_model(path: PathLike) -> Model:
    """Read a model file."""
    with open_hdf(path, "model", FORMAT_VERSION) as file:
        preset = Preset.from_dict(json.loads(file.attrs["preset"]))
        card = json.loads(file.attrs["card"])
        shapes, weights = json.loads(file["weight_shapes"][()]), file["weights"][()]
    current = PRESETS.get(preset.name)
    if current is None or current.preprocessing_version != preset.preprocessing_version:
        raise InputError(
            f"{path} needs version {preset.preprocessing_version} of the preset {preset.name!r}, "
            "which this release lacks; upgrade pycbc_dlwave"
        )
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    model = Model(preset, Model.untrained(preset).network, card, str(path), digest)
    variables = model.variables()
    expected = {name: list(variable.shape) for name, variable in variables.items()}
    sizes = [np.prod(shape, dtype=int) for shape in shapes.values()]
    if shapes != expected or sum(sizes) != len(weights) or not np.isfinite(weights).all():
        raise InputError(f"{path} is damaged: its weights do not fit its own configuration")
    for name, values in zip(shapes, np.split(weights, np.cumsum(sizes)[:-1]), strict=True):
        variables[name].assign(values.reshape(shapes[name]).astype(np.float32))
    return model


@lru_cache(maxsize=4)
def _read_once(path: Path, _modified: int) -> Model:
    return read_model(path)


def load_model(name: PathLike) -> Model:
    """Return a shipped model by its preset's name, or a model file; each is read once."""
    path = model_path(name)
    return _read_once(path.resolve(), path.stat().st_mtime_ns)
