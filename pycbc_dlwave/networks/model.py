"""A preset's networks with their weights, and the files that store them.

Our own file is HDF5 that holds only JSON and arrays. A ``.keras`` file is read in Keras's safe
mode. So loading either runs no code.
"""

import hashlib
import json
import zipfile
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import h5py
import keras
import numpy as np
from keras import ops

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor, on_device, to_host
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, replacing, require_file
from pycbc_dlwave.common.hdf import (
    FIRST_FAMILY_STAMP,
    check_family,
    create_hdf,
    open_hdf,
    read_json,
    write_json,
)
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import SHIPPED_FAMILIES, FamilyLike, load_family
from pycbc_dlwave.networks.aligned import build_aligned
from pycbc_dlwave.networks.autoencoders import build_autoencoders
from pycbc_dlwave.networks.bank_free import build_band
from pycbc_dlwave.networks.building import BuildOptions, register
from pycbc_dlwave.networks.classifier import build_classifier
from pycbc_dlwave.networks.domain import Domain
from pycbc_dlwave.networks.estimators import build_estimators
from pycbc_dlwave.networks.presets import (
    MODEL_NAMES,
    PRESETS,
    Preset,
    SmallPreset,
    model_path,
    preset_from_dict,
)
from pycbc_dlwave.networks.weights import name_weights, read_weights, write_weights

KIND = "model"
FORMAT_VERSION = 2
FIRST_FAMILY_VECTORS = 12
"""The size of the family that every model of format version 1 belongs to."""
AnyPreset = TypeVar("AnyPreset", bound=Preset | SmallPreset)


def _build_networks(
    preset: Preset | SmallPreset, n_vectors: int, options: BuildOptions
) -> dict[str, keras.Model]:
    if isinstance(preset, Preset):
        if preset.is_bank_free:
            return {band.name: build_band(preset, i, options) for i, band in enumerate(BANDS)}
        return {preset.name: build_aligned(preset, options)}
    options = replace(options, mixed=False)  # Parameters need more than bfloat16's 8 bits.
    if preset.name == "classifier":
        return {preset.name: build_classifier(preset, options)}
    if preset.name == "posterior":
        return build_estimators(preset, options)
    return build_autoencoders(preset, n_vectors, options)


@dataclass(frozen=True, eq=False)
class Model(Generic[AnyPreset]):
    """The networks of one preset, for one waveform family.

    Attributes
    ----------
    preset : Preset or SmallPreset
        The networks' configuration.
    networks : dict of keras.Model
        One for each band or method, by its name; or just one, by the preset's.
    family_stamp : str
        The stamp of the waveform family that the weights were trained with.
    n_vectors : int
        That family's number of basis vectors.
    card : dict
        How the weights were made: command, seed, training range and length.
    path, sha256 : str
        The file that the model came from, and its hash.

    Examples
    --------
    >>> from pycbc_dlwave.networks.model import load_model
    >>> model = load_model("aligned")
    >>> list(model.networks)
    ['aligned']
    """

    preset: AnyPreset
    networks: dict[str, keras.Model]
    family_stamp: str
    n_vectors: int
    card: dict[str, Any] = field(default_factory=dict)
    path: str = ""
    sha256: str = ""

    @classmethod
    def untrained(
        cls, preset: AnyPreset, family: Family, *, mixed: bool = False
    ) -> "Model[AnyPreset]":
        """Build a preset's networks with fresh weights, which `keras.utils.set_random_seed` fixes.

        With ``mixed``, U-Nets compute in bfloat16.
        """
        networks = _build_networks(preset, family.n_vectors, BuildOptions(mixed=mixed))
        return cls(preset, networks, family.stamp, family.n_vectors)

    @property
    def domain(self) -> Domain | None:
        """The events that a bank-free model holds for; None for a model that holds for all."""
        return Domain.from_dict(self.card["domain"]) if "domain" in self.card else None

    @property
    def untrained_bands(self) -> tuple[str, ...]:
        """The bands of a bank-free model whose networks have never been trained."""
        if not self.preset.is_bank_free:
            return ()
        trained = self.card.get("trained_bands", ())
        return tuple(sorted(band for band in self.networks if band not in trained))

    def check_family(self, family: Family, label: str) -> None:
        """Refuse a family that the weights were not trained with."""
        check_family(self.family_stamp, family.stamp, label)

    def check_trained(self) -> None:
        """Refuse a bank-free model that has a band which was never trained."""
        if self.untrained_bands:
            raise InputError(
                f"{self.path or 'the model'} has not been trained on "
                f"{', '.join(self.untrained_bands)}; train on from it with pycbc_dlwave_train "
                "--initial-model"
            )

    def __call__(self, inputs: Tensor) -> Tensor:
        """Run the networks on (batch, bands, ...), on the device."""
        if self.preset.name in self.networks:
            return self.networks[self.preset.name](inputs, training=False)
        if not self.preset.is_bank_free:
            raise InputError(
                f"the {self.preset.name} preset's networks are alternatives; call one of its "
                f"`networks`: {', '.join(self.networks)}"
            )
        bands = [
            network(inputs[:, index], training=False)
            for index, network in enumerate(self.networks.values())
        ]
        return ops.stack(bands, axis=1)

    @cached_property
    def graph(self) -> Callable[[Tensor], Tensor]:
        """The networks, compiled."""
        return on_device(self)

    def predict(self, inputs: Tensor) -> np.ndarray:
        """Run the networks, and return an array."""
        return to_host(self.graph(inputs))

    def __getstate__(self) -> dict[str, Any]:
        # A compiled graph cannot be pickled.
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def variables(self) -> dict[str, keras.Variable]:
        """Return every weight under its name in the file."""
        return name_weights(self.networks)

    def describe(self) -> dict[str, Any]:
        """Return everything that a file holds besides the weights."""
        return {
            "preset": asdict(self.preset),
            "family": self.family_stamp,
            "n_vectors": self.n_vectors,
            "card": self.card,
        }

    @classmethod
    def from_description(cls, description: dict[str, Any], *, mixed: bool = False) -> "Model":
        """Invert `describe`. The weights have yet to be assigned."""
        preset = preset_from_dict(description["preset"])
        n_vectors = description["n_vectors"]
        networks = _build_networks(preset, n_vectors, BuildOptions(mixed=mixed, seeded=True))
        return Model(preset, networks, description["family"], n_vectors, description["card"])

    def store(self, group: h5py.Group, *, half: bool = False) -> None:
        """Put the model in an open file, in float32 or, if it fits, float16."""
        write_json(group, "description", self.describe())
        write_weights(group, self.variables(), half=half)

    @classmethod
    def stored_in(cls, group: h5py.Group, *, mixed: bool = False) -> "Model":
        """Invert `store`."""
        description = _read_description(group)
        _check_size(description, group.file.filename, group.file.id.get_filesize())
        model = cls.from_description(description, mixed=mixed)
        read_weights(group, model.variables())
        return model

    def write(self, path: PathLike) -> None:
        """Write a model file, which `load_model` reads.

        Parameters
        ----------
        path : str or Path
            A name that ends in ``.keras`` gives Keras's format, and any other our HDF5. There the
            `blind` preset's weights are stored in float16.

        Examples
        --------
        >>> model.write("aligned.keras")
        """
        if _is_keras_file(path):
            with replacing(path) as scratch:
                KerasModel(self).save(scratch)
            return
        with create_hdf(path, KIND, FORMAT_VERSION, self.family_stamp) as file:
            self.store(file, half=self.preset.name == "blind")


def _read_description(group: h5py.Group) -> dict[str, Any]:
    if "description" in group:
        return read_json(group, "description")
    return {  # Format version 1.
        "preset": json.loads(group.attrs["preset"]),
        "family": FIRST_FAMILY_STAMP,
        "n_vectors": FIRST_FAMILY_VECTORS,
        "card": json.loads(group.attrs["card"]),
    }


def _check_size(description: dict[str, Any], path: PathLike, file_bytes: int) -> None:
    """Refuse networks that their file is too small to hold, before they fill the memory."""
    weights = preset_from_dict(description["preset"]).least_weights + description["n_vectors"]
    if weights * np.dtype(np.float16).itemsize > file_bytes:
        raise InputError(
            f"{path} is damaged: it describes over {weights} weights in only {file_bytes} bytes"
        )


@register
class KerasModel(keras.Model):
    """A whole `Model` as one Keras model, which is what its ``.keras`` file holds."""

    def __init__(self, model: Model) -> None:
        super().__init__(dtype="float32", name=model.preset.name)
        self.model = model
        self.networks = dict(model.networks)  # Keras saves the weights of what it finds here.
        self.built = True

    def call(self, inputs: Tensor) -> Tensor:
        """Run the networks, as `Model` does."""
        return self.model(inputs)

    def get_config(self) -> dict[str, str]:
        """Return the description, as text, since Keras would look for objects in the card."""
        return {"description": json.dumps(self.model.describe())}

    @classmethod
    def from_config(cls, config: dict[str, str]) -> "KerasModel":
        """Invert `get_config`."""
        return cls(Model.from_description(json.loads(config["description"])))


def _is_keras_file(path: PathLike) -> bool:
    return Path(path).suffix == ".keras"


def _read_keras_file(path: PathLike, *, mixed: bool) -> Model:
    require_file(path)
    try:
        with zipfile.ZipFile(path) as archive:
            # Keras may read only parts of the weights, and then the checksum is not looked at.
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        loaded = keras.saving.load_model(path, compile=False, safe_mode=True)
    except (zipfile.BadZipFile, KeyError, OSError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{path} is damaged, or is no model of this release: {reason}") from None
    if not isinstance(loaded, KerasModel):
        raise InputError(
            f"{path} holds a Keras network with no preset or model card; give a file that "
            "`Model.write` or pycbc_dlwave_train wrote"
        )
    if not mixed:
        return loaded.model
    model = Model.from_description(loaded.model.describe(), mixed=True)
    for name, network in model.networks.items():
        network.set_weights(loaded.networks[name].get_weights())
    return model


def read_model(path: PathLike, *, mixed: bool = False) -> Model:
    """Read a model file afresh, as for training it further. See `Model.untrained` for ``mixed``."""
    if _is_keras_file(path):
        model = _read_keras_file(path, mixed=mixed)
    else:
        with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
            model = Model.stored_in(file, mixed=mixed)
    digest = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return replace(model, path=str(path), sha256=digest)


@lru_cache(maxsize=len(MODEL_NAMES))
def _read_once(path: Path, _modified: int) -> Model:
    return read_model(path)


def load_model(
    name: PathLike | Model, names: Collection[str] = tuple(PRESETS), family: Family | None = None
) -> Model:
    """Return a trained model. Each file is read once, and its callers share the networks.

    Parameters
    ----------
    name : str, Path or Model
        A shipped model, such as ``"aligned"``; a model file; or a model, which is only checked.
    names : collection of str
        The shipped models that would do. Any other must be of one of their presets. By default,
        they are those that extract waveforms.
    family : Family, optional
        The waveform family in use. A model of any other is refused.

    Returns
    -------
    Model
        The networks, with their preset, their family's stamp and their card.

    Raises
    ------
    InputError
        If the file is missing or damaged, or the model is of another preset or family.

    Examples
    --------
    >>> from pycbc_dlwave.networks.model import load_model
    >>> load_model("aligned").card["examples"]
    196640
    """
    if isinstance(name, Model):
        model = name
        label = f"the model {model.path}" if model.path else "the model"
    else:
        path = model_path(name, names, family.name if family else "")
        model = _read_once(path.resolve(), path.stat().st_mtime_ns)
        label = f"the model {name}"
    presets = sorted({MODEL_NAMES[known] for known in names})
    if model.preset.name not in presets:
        raise InputError(
            f"{label} is of the preset {model.preset.name}; give one of the preset "
            f"{' or '.join(presets)}"
        )
    if family is not None:
        model.check_family(family, label)
    return model


def load_with_family(
    name: PathLike | Model, family: FamilyLike | None, names: Collection[str] = tuple(PRESETS)
) -> tuple[Model, Family]:
    """Return `load_model`, and the family: as given, or else the model's own."""
    if family is None:
        family = load_model(name, names).family_stamp.rpartition(":")[0]
        if family not in SHIPPED_FAMILIES:
            raise InputError(
                f"the model was trained with the waveform family {family}, which is not shipped; "
                "give that family's file with --family (family in Python)"
            )
    loaded = load_family(family)
    return load_model(name, names, loaded), loaded
