"""Strain in the HDF5 files of GWOSC, PyCBC and gwpy, read only where it is asked for."""

import re
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import hdf_datasets, read_label, reading_hdf
from pycbc_dlwave.io.choices import choose_channel, label_channel
from pycbc_dlwave.io.formats import wrong_format
from pycbc_dlwave.io.limits import check_hdf_size
from pycbc_dlwave.io.masks import Mask, apply_masks, mask_channels
from pycbc_dlwave.io.series import check_real, check_start_time, rate_from_delta_t
from pycbc_dlwave.types.strain import StrainSource, detector_of

MAX_SPARSE_STRAIN_BYTES = 2**30
"""A GWOSC file that is nearly all NaN is tiny, and holds up to half of this."""
MAX_SPARSE_MASK_BYTES = 2**22
MAX_MASK_BITS = 32
_TIMING_ATTRIBUTES = (("Xstart", "Xspacing"), ("start_time", "delta_t"), ("x0", "dx"))
"""GWOSC's, PyCBC's and gwpy's."""
_GWOSC_STRAIN = "strain/Strain"
_GWOSC_MASKS = ("quality/simple/DQmask", "quality/injections/Injmask")
_PYCBC_STRAIN = "data"


def open_hdf_strain(path: Path, wanted: str | None) -> list[StrainSource]:
    """Return a source for each segment of one channel."""
    with reading_hdf(path) as file:
        channels = _find_channels(file)
        if not channels:
            raise wrong_format(
                path,
                _describe_content(file),
                "strain",
                "give a time series that GWOSC, PyCBC or gwpy wrote, with its start and spacing",
            )
        detectors = {name: _find_detector(datasets[0]) for name, datasets in channels.items()}
        if list(channels) in ([_GWOSC_STRAIN], [_PYCBC_STRAIN]):
            name = next(iter(channels))
        else:
            name = choose_channel(detectors, wanted, path)
        if ":" in name and (detector_of(name) or not detectors[name]):
            channel = name
        else:
            label = None if wanted == name else wanted
            channel = label_channel(detectors[name], label, path)
        if not channel and name not in (_GWOSC_STRAIN, _PYCBC_STRAIN):
            channel = name

        check_hdf_size(channels[name], path, MAX_SPARSE_STRAIN_BYTES)
        parts = [_open_dataset(dataset, channel, path) for dataset in channels[name]]
        mask_names = _GWOSC_MASKS if name == _GWOSC_STRAIN else mask_channels(name)
        if not mask_names:
            return parts
        quality = _read_mask(file, mask_names[0], path)
        injections = _read_mask(file, mask_names[1], path)
    return [apply_masks(part, quality, injections) for part in parts]


def _read_timing(dataset: h5py.Dataset) -> tuple[float, float] | None:
    """Return the start and the spacing of a time series in seconds, or None for other data."""
    if "xunit" in dataset.attrs and read_label(dataset, "xunit") != "s":
        return None
    for start, spacing in _TIMING_ATTRIBUTES:
        if start in dataset.attrs and spacing in dataset.attrs:
            try:
                return float(dataset.attrs[start]), float(dataset.attrs[spacing])
            except (TypeError, ValueError):
                raise InputError(
                    f"{dataset.file.filename}: the attributes {start} and {spacing} of "
                    f"{dataset.name} must each be a number of seconds"
                ) from None
    return None


def _find_channels(file: h5py.File) -> dict[str, list[h5py.Dataset]]:
    channels: dict[str, list[h5py.Dataset]] = {}
    for name, dataset in hdf_datasets(file).items():
        timing = _read_timing(dataset)
        if timing and not timing[1] > 1 and not name.startswith("quality/"):
            # PyCBC keeps the segments of a detector as H1/<GPS start>.
            channels.setdefault(re.sub(r"/\d+$", "", name), []).append(dataset)
    return channels


def _find_detector(dataset: h5py.Dataset) -> str:
    """Return the detector that a dataset's path, gwpy's attributes or GWOSC's metadata name."""
    labels = dataset.name.split("/")
    labels += [read_label(dataset, key) for key in ("channel", "name") if key in dataset.attrs]
    named = dataset.file.get("meta/Detector")
    if getattr(named, "shape", None) == () and h5py.check_string_dtype(named.dtype):
        labels.append(named.asstr()[()])
    return next(filter(None, map(detector_of, labels)), "")


def _describe_content(file: h5py.File) -> str:
    """Say what an HDF5 file with no time series appears to be."""
    datasets = hdf_datasets(file)
    leaves = {name.rpartition("/")[2] for name in datasets}
    for dataset in datasets.values():
        if "delta_f" in dataset.attrs or str(dataset.attrs.get("xunit")) == "Hz":
            return "a PSD or another frequency series"
        if "start_time" in (dataset.dtype.names or ()):
            return "a segment list"
    if leaves & {"end_time", "ifar"}:
        return "a trigger file"
    if "mass1" in leaves:
        return "a template bank, injections or posterior samples"
    return "an HDF5 file with no time series"


def _open_dataset(dataset: h5py.Dataset, channel: str, path: Path) -> StrainSource:
    timing = _read_timing(dataset)
    assert timing is not None  # `_find_channels` lists no other dataset.
    start, delta_t = timing
    check_real(dataset.dtype, str(path))
    check_start_time(start, str(path))
    fetch = partial(_fetch, path.absolute(), dataset.name)
    return StrainSource(fetch, len(dataset), rate_from_delta_t(delta_t), start, channel)


def _fetch(path: Path, name: str, first: int, stop: int) -> np.ndarray:
    with reading_hdf(path) as file:
        return file[name][first:stop]


def _read_mask(file: h5py.File, name: str, path: Path) -> Mask | None:
    if name not in file:
        return None
    dataset = file[name]
    # A mask with no times of its own starts with the strain, at one sample a second.
    timing = _read_timing(dataset) or (float(file[_GWOSC_STRAIN].attrs["Xstart"]), 1.0)
    if dataset.ndim != 1 or dataset.dtype.kind not in "iuf" or not np.isfinite(timing).all():
        raise InputError(f"{path} is truncated or damaged: {name} is not a bit mask over time")
    check_hdf_size([dataset], path, MAX_SPARSE_MASK_BYTES)
    flags = []
    if name in _GWOSC_MASKS:
        short_names = file.get(name.removesuffix("mask") + "Shortnames")
        if short_names is not None:
            flags = [flag.strip() for flag in short_names.asstr()[:MAX_MASK_BITS]]
    return Mask(dataset[()], *timing, flags)
