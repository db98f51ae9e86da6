"""A training set: sources as coefficients on a family's basis, a PSD and any real noise."""

import json
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.bands.layout import BANDS, WINDOW_SAMPLES
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    create_hdf,
    open_hdf,
    read_json,
    write_array,
    write_arrays,
    write_json,
)
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import DEFAULT_FAMILY, FamilyLike, load_family
from pycbc_dlwave.simulation.population import PARAMETERS
from pycbc_dlwave.types.psd import FrequencyBand, Psd

KIND = "dataset"
FORMAT_VERSION = 2
SPLITS = {"training": 0.8, "validation": 0.1, "test": 0.1}
"""Each split's share of the sources, and of the real noise."""
MIN_SOURCES = round(1 / min(SPLITS.values()))
"""This leaves one source in the smallest split."""
MAX_SOURCES = 3_000_000
"""Ten times the paper's. They take 300 MB."""
MAX_NOISE_SECONDS = 8192
"""Two of GWOSC's long files. The noise is whitened in one piece."""
MAX_PSD_POINTS = 2**24
"""The widest band, in steps of one over `MAX_NOISE_SECONDS`."""
_VERSION_1_NAMES = {"coefficients": "coordinates", "derived": "traits"}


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
    """On the family's basis, with the merger at time zero."""
    derived: np.ndarray
    """The true derived parameters, in the columns that `family.amplitude` names."""
    noise: dict[str, np.ndarray]
    """Whitened real noise at each band's rate, by the band's name; empty for Gaussian noise."""


@dataclass(frozen=True)
class Dataset:
    """All that training needs."""

    family: Family
    splits: dict[str, Split]
    psd: Psd
    band: FrequencyBand
    card: dict[str, Any]
    """How it was made: command, seed, approximant and ranges."""

    def write(self, path: PathLike) -> None:
        """Write the dataset file."""
        description = {"card": self.card, "band": self.band, "psd_origin": self.psd.origin}
        with create_hdf(path, KIND, FORMAT_VERSION, self.family.stamp) as file:
            write_json(file, "description", description)
            write_array(file, "psd", np.column_stack([self.psd.frequencies, self.psd.values]))
            for name, split in self.splits.items():
                group = file.create_group(name)
                write_array(group, "parameters", split.parameters)
                write_array(group, "coefficients", split.coefficients)
                write_array(group, "derived", split.derived)
                write_arrays(group.create_group("noise"), split.noise)


def read_dataset(path: PathLike, family: FamilyLike = DEFAULT_FAMILY) -> Dataset:
    """Read a dataset file.

    Parameters
    ----------
    path
        A file that ``pycbc_dlwave_make_dataset`` wrote.
    family
        The waveform family that it was made with.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If the file is damaged, is of another family, or is larger than any that we write.

    """
    family = load_family(family)
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        is_version_1 = file.attrs["format_version"] == 1
        description = _version_1_description(file) if is_version_1 else _description(file)
        names = _VERSION_1_NAMES if is_version_1 else {}
        splits = {name: _read_split(file[name], family, names) for name in SPLITS}
        frequencies, values = _read_rows(file["psd"], 2, MAX_PSD_POINTS, (2,)).T
    psd = Psd(frequencies, values, description["psd_origin"])
    return Dataset(family, splits, psd, FrequencyBand(*description["band"]), description["card"])


def _description(file: h5py.File) -> dict[str, Any]:
    if file["description"].shape not in ((), (1,)):
        raise _not_ours(file["description"], f"has the shape {file['description'].shape}")
    return read_json(file, "description")


def _version_1_description(file: h5py.File) -> dict[str, Any]:
    return {
        "card": json.loads(file.attrs["card"]),
        "band": file.attrs["band"].tolist(),
        "psd_origin": json.loads(file["psd"].attrs["origin"]),
    }


def _read_split(group: h5py.Group, family: Family, stored_as: dict[str, str]) -> Split:
    parameters = _read_rows(group["parameters"], 1, MAX_SOURCES, (len(PARAMETERS),))
    if not (parameters[:, PARAMETERS.index("mass1")] > 0).all():
        raise _not_ours(group["parameters"], "has rows that were never written")

    def for_each_source(name: str, columns: int) -> np.ndarray:
        stored = group[stored_as.get(name, name)]
        return _read_rows(stored, len(parameters), len(parameters), (columns,))

    noise = {}
    if len(group["noise"]):
        for band in BANDS:
            most = MAX_NOISE_SECONDS * band.sample_rate
            noise[band.name] = _read_rows(group["noise"][band.name], WINDOW_SAMPLES, most, ())
    return Split(
        parameters=parameters,
        coefficients=for_each_source("coefficients", family.n_coefficients),
        derived=for_each_source("derived", family.member_derived.shape[1]),
        noise=noise,
    )


def _read_rows(stored: h5py.Dataset, least: int, most: int, row: tuple[int, ...]) -> np.ndarray:
    """Read an array, after checking its size: a tiny file can claim any number of rows."""
    if stored.dtype.kind != "f" or stored.ndim != 1 + len(row) or stored.shape[1:] != row:
        raise _not_ours(stored, f"has the shape {stored.shape} and the type {stored.dtype}")
    if not least <= len(stored) <= most:
        raise _not_ours(stored, f"has {len(stored):,} rows, and must have {least:,} to {most:,}")
    values = stored[()]
    if not np.isfinite(values).all():
        raise _not_ours(stored, "holds numbers that are not finite")
    return values


def _not_ours(stored: h5py.Dataset, problem: str) -> InputError:
    return InputError(
        f"{stored.file.filename} is damaged: {stored.name} {problem}; make it again with "
        "pycbc_dlwave_make_dataset"
    )
