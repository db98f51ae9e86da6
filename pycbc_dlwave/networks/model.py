"""A preset's networks with their weights, and the file that stores them.

The file is HDF5 that holds only JSON and arrays, so loading it runs no code.
"""

import hashlib
import json
import math
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import h5py
import keras
import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor, on_device, precision, to_host
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import check_family, create_hdf, family_stamp_of, open_hdf
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.networks.aligned import build_aligned
from pycbc_dlwave.networks.autoencoders import build_autoencoders
from pycbc_dlwave.networks.bank_free import build_band
from pycbc_dlwave.networks.classifier import build_classifier
from pycbc_dlwave.networks.domain import Domain
from pycbc_dlwave.networks.estimators import build_estimators
from pycbc_dlwave.networks.presets import (
    MODEL_NAMES,
    PRESETS,
    SMALL_PRESETS,
    Preset,
    SmallPreset,
    model_path,
    preset_from_dict,
)

FORMAT_VERSION = 1
AnyPreset = TypeVar("AnyPreset", bound=Preset | SmallPreset)
_SMALL_BUILDERS = {
    "classifier": build_classifier,
    "posterior": build_estimators,
    "autoencoder": build_autoencoders,
}


@dataclass(frozen=True)
class Model(Generic[AnyPreset]):
    """The networks of one preset."""

    preset: AnyPreset
    networks: dict[str, keras.Model]
    """One for each band or method, by its name; or just one, by the preset's."""
    family_stamp: str
    card: dict[str, Any] = field(default_factory=dict)
    """How the weights were made: command, seed, training range and length."""
    path: str = ""
    """The file that the model came from."""
    sha256: str = ""

    @classmethod
    def untrained(cls, preset: AnyPreset, family: Family) -> "Model[AnyPreset]":
        """Build a preset's networks with fresh weights."""
        return cls._built(preset, family.stamp)

    @property
    def domain(self) -> Domain | None:
        """The events that a bank-free model holds for; None for a model that holds for all."""
        return Domain(**self.card["domain"]) if "domain" in self.card else None

    @property
    def untrained_bands(self) -> tuple[str, ...]:
        """The bands of a bank-free model whose networks have never been trained."""
        if self.preset.name not in ("blind", "paper"):
            return ()
        return tuple(sorted(set(self.networks) - set(self.card.get("trained_bands", ()))))

    @classmethod
    def _built(cls, preset: AnyPreset, stamp: str) -> "Model[AnyPreset]":
        if not isinstance(preset, Preset):
            with precision(mixed=False):  # Parameters need more than bfloat16's 8 bits.
                return cls(preset, _SMALL_BUILDERS[preset.name](preset), stamp)
        if preset.front_end == "envelope":
            return cls(preset, {preset.name: build_aligned(preset)}, stamp)
        return cls(
            preset, {band.name: build_band(preset, i) for i, band in enumerate(BANDS)}, stamp
        )

    def __call__(self, inputs: Tensor) -> Tensor:
        """Run the networks on (batch, bands, ...), on the device."""
        if self.preset.name in self.networks:
            return self.networks[self.preset.name](inputs, training=False)
        networks = enumerate(self.networks.values())
        return ops.stack([network(inputs[:, i], training=False) for i, network in networks], axis=1)

    @cached_property
    def graph(self) -> Callable[[Tensor], Tensor]:
        """The networks, compiled."""
        return on_device(lambda inputs: self(inputs))

    def predict(self, inputs: Tensor) -> np.ndarray:
        """Run the networks, and return an array."""
        return to_host(self.graph(inputs))

    def variables(self) -> dict[str, keras.Variable]:
        """Return every weight under its name in the file."""
        found: dict[str, keras.Variable] = {}
        for name, network in self.networks.items():
            prefix = f"{name}/" if len(self.networks) > 1 else ""
            if isinstance(self.preset, SmallPreset):
                found |= {prefix + "/".join(v.path.split("/")[-2:]): v for v in network.weights}
                continue
            for part in ("denoiser", "amplitude"):
                found |= {f"{prefix}{part}/{v.path}": v for v in network.get_layer(part).weights}
        return found

    def store(self, file: h5py.Group, *, half: bool = False) -> None:
        """Put the model in an open file, in float32 or, if it fits, float16."""
        file.attrs["preset"] = json.dumps(asdict(self.preset))
        file.attrs["card"] = json.dumps(self.card)
        weights = {name: ops.convert_to_numpy(value) for name, value in self.variables().items()}
        # One array, because HDF5 spends more space and time on a small dataset than on its data.
        file["weight_shapes"] = json.dumps({name: value.shape for name, value in weights.items()})
        values = np.concatenate([value.ravel() for value in weights.values()])
        fits = half and abs(values).max() < np.finfo(np.float16).max
        file["weights"] = values.astype(np.float16 if fits else np.float32)

    def write(self, path: PathLike) -> None:
        """Write a model file. The `blind` preset's weights are stored in float16."""
        with create_hdf(path, "model", FORMAT_VERSION, self.family_stamp) as file:
            self.store(file, half=self.preset.name == "blind")

    @classmethod
    def stored_in(cls, file: h5py.Group) -> "Model":
        """Invert `store`."""
        preset = preset_from_dict(json.loads(file.attrs["preset"]))
        current = (PRESETS | SMALL_PRESETS).get(preset.name)
        if current is None or current.preprocessing_version != preset.preprocessing_version:
            raise InputError(
                f"{file.file.filename} needs version {preset.preprocessing_version} of the preset "
                f"{preset.name!r}, which this release lacks; upgrade pycbc_dlwave"
            )
        model = replace(
            Model._built(preset, family_stamp_of(file.file)), card=json.loads(file.attrs["card"])
        )
        model.assign(file)
        return model

    def assign(self, file: h5py.Group) -> None:
        """Take the weights of an open file."""
        shapes, weights = json.loads(file["weight_shapes"][()]), file["weights"][()]
        variables = self.variables()
        expected = {name: list(variable.shape) for name, variable in variables.items()}
        sizes = [math.prod(shape) for shape in shapes.values()]
        if shapes != expected or sum(sizes) != len(weights) or not np.isfinite(weights).all():
            raise InputError(
                f"{file.file.filename} is damaged: its weights do not fit its configuration"
            )
        for name, values in zip(shapes, np.split(weights, np.cumsum(sizes)[:-1]), strict=True):
            variables[name].assign(values.reshape(shapes[name]).astype(np.float32))


def read_model(path: PathLike) -> Model:
    """Read a model file."""
    with open_hdf(path, "model", FORMAT_VERSION, None) as file:
        digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
        return replace(Model.stored_in(file), path=str(path), sha256=digest)


@lru_cache(maxsize=4)
def _read_once(path: Path, _modified: int) -> Model:
    with precision(mixed=False):
        return read_model(path)


def load_model(
    name: PathLike | Model, names: Collection[str] = tuple(PRESETS), family: Family | None = None
) -> Model:
    """Return a shipped model by one of ``names``, or a file of their presets; each is read once."""
    if isinstance(name, Model):
        model = name
        label = f"the model {model.path}".strip()
    else:
        path = model_path(name, names)
        model = _read_once(path.resolve(), path.stat().st_mtime_ns)
        label = f"the model {name}"
    presets = sorted({MODEL_NAMES[known] for known in names})
    if model.preset.name not in presets:
        raise InputError(
            f"{label} is of the preset {model.preset.name}; give one of the preset "
            f"{' or '.join(presets)}"
        )
    if family is not None and model.preset.name not in ("blind", "paper"):
        check_family(model.family_stamp, family.stamp, label)
    return model
