"""The frozen configurations that the builder turns into networks."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PACKAGE_DATA, PathLike

BlockSizes = tuple[tuple[int, int], ...]
"""The filters and the kernel's length of each block."""


def _scale(size: int, width: float, multiple: int) -> int:
    """Return ``size * width``, rounded to a multiple."""
    return max(round(size * width / multiple), 1) * multiple


def _scale_blocks(blocks: BlockSizes, width: float) -> BlockSizes:
    return tuple((_scale(filters, width, 2), kernel) for filters, kernel in blocks)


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

    def resized(self, width: float) -> "Transformer":
        """Scale the layers. Each head keeps an even width, for the positional encoding's pairs."""
        return replace(
            self,
            width=_scale(self.width, width, 2 * self.heads),
            hidden=_scale(self.hidden, width, 2),
        )


@dataclass(frozen=True)
class UNet:
    """Filters and kernel of each ResNet block (Eqs. 6-8), from the input down and back up."""

    encoder: BlockSizes
    """The last block is the bottom, which is not pooled."""
    decoder: BlockSizes
    pool: int
    activation: str
    transformer: Transformer | None = None
    feed_forward: BlockSizes = ()
    """Convolutions between the decoder and the head."""
    head_kernel: int = 1

    @property
    def least_weights(self) -> int:
        """A lower bound on the number of weights, from the largest matrices of each block."""
        blocks = self.encoder + self.decoder
        count = sum(filters**2 * kernel for filters, kernel in blocks)
        count += sum(filters * kernel for filters, kernel in self.feed_forward)
        if self.transformer:
            middle = self.transformer
            count += middle.blocks * middle.width * (middle.width + middle.hidden)
        return count

    def resized(self, width: float, *, transformer: bool) -> "UNet":
        """Scale every layer's filters, and keep the Transformer or leave it out."""
        middle = self.transformer if transformer else None
        return replace(
            self,
            encoder=_scale_blocks(self.encoder, width),
            decoder=_scale_blocks(self.decoder, width),
            feed_forward=_scale_blocks(self.feed_forward, width),
            transformer=middle.resized(width) if middle else None,
        )

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "UNet":
        """Invert `dataclasses.asdict` after a trip through JSON."""
        arguments = dict(values)
        for key in ("encoder", "decoder", "feed_forward"):
            arguments[key] = tuple(tuple(block) for block in values.get(key, ()))
        if values["transformer"]:
            arguments["transformer"] = Transformer(**values["transformer"])
        return cls(**arguments)


@dataclass(frozen=True)
class Preset:
    """A front end, and the denoiser and amplitude model behind it."""

    name: str
    preprocessing_version: int
    """Raised when the networks' input changes meaning, so that stale weights are refused."""
    denoiser: UNet
    amplitude: UNet
    front_end: str = "envelope"
    """What the networks see: each band's ``envelope``, short-time ``spectrum`` or ``samples``."""

    @property
    def is_bank_free(self) -> bool:
        """Whether each band has its own networks, which are shown no template."""
        return self.front_end != "envelope"

    @property
    def least_weights(self) -> int:
        """A lower bound on the number of weights."""
        return self.denoiser.least_weights + self.amplitude.least_weights

    def resized(self, width: float = 1.0, *, transformer: bool = True) -> "Preset":
        """Scale every layer's filters, and keep the Transformer or leave it out."""
        denoiser = self.denoiser.resized(width, transformer=transformer)
        amplitude = self.amplitude.resized(width, transformer=False)
        return replace(self, denoiser=denoiser, amplitude=amplitude)


@dataclass(frozen=True)
class SmallPreset:
    """Networks that judge, estimate or compress, on the few hundred numbers left by dechirping."""

    name: str
    preprocessing_version: int
    width: int
    variant: str = ""
    is_bank_free: ClassVar[bool] = False

    @property
    def least_weights(self) -> int:
        """A lower bound on the number of weights: each such network has a square layer."""
        return self.width**2

    def resized(self, width: float = 1.0) -> "SmallPreset":
        """Scale every layer."""
        return replace(self, width=_scale(self.width, width, 2))


_PAPER_DENOISER = UNet(
    encoder=((32, 64), (64, 64), (128, 32), (256, 32), (512, 16)),
    decoder=((128, 32), (64, 32), (32, 64), (16, 64)),
    pool=2,
    activation="elu",
    transformer=Transformer(width=64, blocks=3, heads=4, hidden=128, bridge_kernel=16, dropout=0.1),
    feed_forward=((32, 32), (16, 32), (8, 16)),
    head_kernel=16,
)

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
    "blind": Preset(
        name="blind",
        preprocessing_version=1,
        front_end="spectrum",
        denoiser=UNet(
            encoder=((192, 5), (224, 3), (256, 3)),
            decoder=((224, 3), (192, 3)),
            pool=2,
            activation="gelu",
            transformer=Transformer(
                width=192, blocks=3, heads=4, hidden=384, bridge_kernel=3, positional_encoding=True
            ),
            head_kernel=3,
        ),
        amplitude=UNet(
            encoder=((96, 5), (128, 3), (128, 3)),
            decoder=((128, 3), (96, 3)),
            pool=4,
            activation="gelu",
            head_kernel=3,
        ),
    ),
    "paper": Preset(
        name="paper",
        preprocessing_version=1,
        front_end="samples",
        denoiser=_PAPER_DENOISER,
        amplitude=replace(_PAPER_DENOISER, pool=4, transformer=None),
    ),
}
CLASSIFIER_VARIANTS = ("recurrent", "convolutional")
SMALL_PRESETS = {
    "classifier": SmallPreset("classifier", preprocessing_version=1, width=24, variant="recurrent"),
    "posterior": SmallPreset("posterior", preprocessing_version=1, width=128, variant="axes"),
    "autoencoder": SmallPreset("autoencoder", preprocessing_version=1, width=32),
}
PRIORS = ("high-spin", "low-spin")
"""Each has a shipped model of the `posterior` preset."""


def preset_from_dict(values: dict[str, Any]) -> Preset | SmallPreset:
    """Invert `dataclasses.asdict` after a trip through JSON, if this release has the preset."""
    name = values["name"]
    version = values["preprocessing_version"]
    current = PRESETS.get(name) or SMALL_PRESETS.get(name)
    if current is None or current.preprocessing_version != version:
        raise InputError(
            f"the model needs version {version} of the preset {name!r}, which this release lacks; "
            "upgrade pycbc_dlwave"
        )
    if "denoiser" not in values:
        return SmallPreset(**values)
    networks: dict[str, Any] = {
        key: UNet.from_dict(values[key]) for key in ("denoiser", "amplitude")
    }
    return Preset(**(values | networks))


MODEL_NAMES = {name: name for name in (*PRESETS, "classifier", "autoencoder")}
MODEL_NAMES |= dict.fromkeys(PRIORS, "posterior")
"""The preset of each model that can be asked for by name."""


def model_path(name: PathLike, names: Collection[str] = tuple(PRESETS), family: str = "") -> Path:
    """Return the file of a shipped model, given one of ``names``, or of the user's own.

    A model that is shipped for several families gives the weights of the one that is named.
    """
    path = PACKAGE_DATA / f"{name}.hdf" if name in names else Path(name)
    if name in names and path.with_stem(f"{name}-{family}").is_file():
        path = path.with_stem(f"{name}-{family}")
    if name == "paper" and name in names:
        raise InputError(
            "the paper preset ships without weights. Train it with `pycbc_dlwave_make_dataset "
            "--output-file dataset.hdf` and `pycbc_dlwave_train --preset paper --dataset-file "
            "dataset.hdf --output-file paper.hdf`, and then give paper.hdf as the model"
        )
    if not path.is_file():
        raise InputError(f"{name} is neither a model file nor one of: {', '.join(names)}")
    return path
