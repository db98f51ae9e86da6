"""A training set: sources as coordinates of the reduced basis, a noise curve and any real noise."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, create_hdf, open_hdf
from pycbc_dlwave.types.psd import FrequencyBand, Psd

KIND = "dataset"
FORMAT_VERSION = 1
SPLITS = {"training": 0.8, "validation": 0.1, "test": 0.1}


def divide(size: int) -> dict[str, slice]:
    """Divide that many things among `SPLITS`."""
    edges = np.round(np.cumsum([0, *SPLITS.values()]) * size).astype(int).tolist()
    return {name: slice(edges[i], edges[i + 1]) for i, name in enumerate(SPLITS)}


@dataclass(frozen=True)
class Split:
    """Sources and noise that no other split shares."""

    parameters: np.ndarray
    """(sources, `PARAMETERS`)."""
    coefficients: np.ndarray
    """Of the chirp family, with the merger at zero."""
    derived: np.ndarray
    noise: dict[str, np.ndarray]
    """Whitened real noise at each band's rate, by the band's name; empty for Gaussian noise."""


@dataclass(frozen=True)
class Dataset:
    """All that training needs."""

    splits: dict[str, Split]
    psd: Psd
    band: FrequencyBand
    card: dict[str, Any]
    """How it was made: command, seed, approximant and ranges."""

    def write(self, path: PathLike) -> None:
        """Write the dataset file."""
        with create_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
            file.attrs.update(card=json.dumps(self.card), band=self.band)
            file["psd"] = np.column_stack([self.psd.frequencies, self.psd.values])
            file["psd"].attrs["origin"] = json.dumps(self.psd.origin)
            for name, split in self.splits.items():
                group = file.create_group(name)
                group["parameters"] = split.parameters
                group["coordinates"] = split.coefficients
                group["traits"] = split.derived
                group.create_group("noise").update(split.noise)


def read_dataset(path: PathLike) -> Dataset:
    """Read a dataset file."""
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        splits = {
            name: Split(
                file[name]["parameters"][()],
                file[name]["coordinates"][()],
                file[name]["traits"][()],
                {band: noise[()] for band, noise in file[name]["noise"].items()},
            )
            for name in SPLITS
        }
        frequencies, values = file["psd"][()].T
        psd = Psd(frequencies, values, json.loads(file["psd"].attrs["origin"]))
        band = FrequencyBand(*file.attrs["band"].tolist())
        return Dataset(splits, psd, band, json.loads(file.attrs["card"]))
