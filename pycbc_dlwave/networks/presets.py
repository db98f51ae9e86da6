"""The frozen configurations that the builder turns into networks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PACKAGE_DATA, PathLike


@dataclass(frozen=True)
class Transformer:
    """The Transformer at the bottom of a denoiser, and its two bridges (Eqs. 9-15)."""

    width: int
    blocks: int
    heads: int
    hidden: int
    bridge_kernel: int
    dropout: float = 0.0
    positional_encoding: bool = False


@dataclass(frozen=True)
class UNet:
    """Filters and kernel of each ResNet block (Eqs. 6-8), from the input down and back up."""

    encoder: tuple[tuple[int, int], ...]
    """The last block is the bottom, which is not pooled."""
    decoder: tuple[tuple[int, int], ...]
    pool: int
    activation: str
    transformer: Transformer | None = None

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "UNet":
        """Invert `dataclasses.asdict` after a trip through JSON."""
        blocks = {key: tuple(map(tuple, values[key])) for key in ("encoder", "decoder")}
        transformer = values["transformer"] and Transformer(**values["transformer"])
        return cls(**{**values, **blocks, "transformer": transformer})


@dataclass(frozen=True)
class Preset:
    """A front end, and the denoiser and amplitude model behind it."""

    name: str
    preprocessing_version: int
    """Raised when the networks' input changes meaning, so that stale weights are refused."""
    denoiser: UNet
    amplitude: UNet

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Preset":
        """Invert `dataclasses.asdict` after a trip through JSON."""
        networks = {key: UNet.from_dict(values[key]) for key in ("denoiser", "amplitude")}
        return cls(**{**values, **networks})


PRESETS = {
    "aligned": Preset(
        name="aligned",
        preprocessing_version=1,
        denoiser=UNet(
            encoder=((16, 3), (24, 3), (32, 3), (48, 3)),
            decoder=((32, 3), (24, 3), (16, 3)),
            pool=2,
            activation="relu",
            transformer=Transformer(width=32, blocks=1, heads=4, hidden=64, bridge_kernel=1),
        ),
        amplitude=UNet(
            encoder=((8, 3), (16, 3), (24, 3)), decoder=((16, 3), (8, 3)), pool=4, activation="relu"
        ),
    ),
}


def model_path(name: PathLike) -> Path:
    """Return the file of a shipped model, given its preset's name, or of the user's own."""
    path = PACKAGE_DATA / f"{name}.hdf" if name in PRESETS else Path(name)
    if not path.is_file():
        raise InputError(f"the model {name} is neither a file nor one of: {', '.join(PRESETS)}")
    return path
