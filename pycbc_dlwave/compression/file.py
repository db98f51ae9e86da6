"""The file of a compressed set of waveforms. docs/compression.md gives its layout."""

from pathlib import Path

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    check_hdf_name,
    create_hdf,
    open_hdf,
    read_json,
    read_label,
    write_array,
    write_json,
    write_label,
)
from pycbc_dlwave.compression.codecs import SVD, Autoencoder, Codec, Linear
from pycbc_dlwave.compression.packing import PackedCarriers, PackedEnvelopes
from pycbc_dlwave.compression.representation import band_of, knots_of
from pycbc_dlwave.compression.result import KIND, WaveformSet
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.io.limits import check_hdf_size
from pycbc_dlwave.io.series import MAX_SAMPLE_RATE
from pycbc_dlwave.templates.banks import MAX_TEMPLATES

FORMAT_VERSION = 2
MAX_UNPACKED_BYTES = 2**28
"""A small file that claims to hold more than this is refused unread."""
MAX_SERIES_SAMPLES = 2**30
"""Of a result's waveform: the longest, of 18 hours, at 16384 Hz."""
LEAST_GZIP_BYTES = 2000
"""A smaller array is not worth the index that HDF5 gives a compressed one."""
MISMATCH_STEPS = 255
"""Each mismatch is stored in a byte, as a share of the largest that was allowed."""
_STEP_ROUNDING = 1e-9
"""Keeps a mismatch that was read from a file on its step when it is written again."""
_GROUPS = ("parameters", "layout", "codes")


def _fold(codes: np.ndarray) -> np.ndarray:
    """Map 0, -1, 1, -2... to 0, 1, 2, 3..., in the least type that holds them."""
    folded = np.where(codes < 0, -2 * codes - 1, 2 * codes)
    return folded.astype(np.min_scalar_type(folded.max(initial=0)))


def _unfold(folded: np.ndarray) -> np.ndarray:
    """Invert `_fold`."""
    halves = (folded // 2).astype(int)
    return np.where(folded % 2, -halves - 1, halves)


def _write_group(file: h5py.File, name: str, arrays: dict[str, np.ndarray]) -> None:
    group = file.create_group(name)
    for key, values in arrays.items():
        write_array(group, key, values, gzip=values.nbytes > LEAST_GZIP_BYTES)


def write_set(path: PathLike, waveforms: WaveformSet) -> None:
    """Write a set, with any network that decodes it, never over one of its own inputs."""
    carriers = waveforms.packed_carriers
    envelopes = waveforms.packed_envelopes
    shares = waveforms.mismatches / waveforms.max_mismatch
    # Codes have a column for each waveform here, since like numbers in a row compress best.
    codes = {
        "latent": _fold(carriers.latent).T,
        "carrier_mean": carriers.mean,
        "carrier_basis": carriers.basis.T,
        "carrier_codes": _fold(carriers.codes).T,
        "envelope_mean": envelopes.mean,
        "envelope_basis": envelopes.basis.astype(np.float16),
        "envelope_codes": _fold(envelopes.codes).T,
        "halvings": _fold(envelopes.halvings),
        "mismatches": np.ceil(shares * MISMATCH_STEPS - _STEP_ROUNDING).astype(np.uint8),
    }
    check_hdf_name(path)
    inputs = waveforms.provenance["input_files"]
    with create_hdf(path, KIND, FORMAT_VERSION, waveforms.family.stamp, inputs) as file:
        file.attrs["max_mismatch"] = waveforms.max_mismatch
        write_label(file, "codec", waveforms.codec.name)
        write_json(file, "provenance", waveforms.provenance)
        _write_group(file, "parameters", waveforms.parameters)
        _write_group(file, "layout", waveforms.layout)
        _write_group(file, "codes", codes)
        if isinstance(waveforms.codec, Autoencoder):
            waveforms.codec.model.store(file.create_group("model"))


def read_set(path: PathLike, family: Family) -> WaveformSet:
    """Read a set of either format version, which must have been made with this family."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        datasets = [file[group][name] for group in _GROUPS for name in file[group]]
        check_hdf_size([*datasets, file["provenance"]], Path(path), MAX_UNPACKED_BYTES)
        parameters, layout, codes = (
            {name: np.asarray(file[group][name][()]) for name in file[group]} for group in _GROUPS
        )
        max_mismatch = float(file.attrs["max_mismatch"])
        try:
            provenance = read_json(file, "provenance")
        except ValueError:  # Format version 1 has no checksum to catch this first.
            raise InputError(f"{path} is damaged: its provenance is not JSON") from None
        waveforms = WaveformSet(
            family=family,
            parameters=parameters,
            layout=layout,
            mismatches=codes["mismatches"] * (max_mismatch / MISMATCH_STEPS),
            max_mismatch=max_mismatch,
            codec=_read_codec(file, family),
            packed_carriers=PackedCarriers(
                latent=_unfold(codes["latent"].T),
                mean=codes["carrier_mean"],
                basis=codes["carrier_basis"].T,
                codes=_unfold(codes["carrier_codes"].T),
            ),
            packed_envelopes=PackedEnvelopes(
                mean=codes["envelope_mean"],
                basis=codes["envelope_basis"].astype(np.float32),
                codes=_unfold(codes["envelope_codes"].T),
                halvings=_unfold(codes["halvings"]),
            ),
            provenance=provenance,
        )
        if not _is_consistent(waveforms):
            raise InputError(f"{path} is damaged: its arrays do not fit each other; make it again")
    return waveforms


def _read_codec(file: h5py.File, family: Family) -> Codec:
    name = read_label(file, "codec")
    if name == SVD:
        return Linear(family.n_vectors)
    from pycbc_dlwave.networks.model import Model

    model = Model.stored_in(file["model"])
    if name not in model.networks:
        raise InputError(f"{file.filename} is damaged: it holds no network for its codec {name!r}")
    return Autoencoder.of(model, name)


def _is_consistent(waveforms: WaveformSet) -> bool:
    """Say whether every array has a row for each waveform, and the layout lies within limits."""
    carriers = waveforms.packed_carriers
    envelopes = waveforms.packed_envelopes
    layout = waveforms.layout
    count = waveforms.mismatches.size
    columns = [
        waveforms.mismatches,
        envelopes.halvings,
        *waveforms.parameters.values(),
        *layout.values(),
    ]
    limits = {
        "f_lower": band_of(waveforms.family),
        "silent_below": (0, band_of(waveforms.family).high),
        "samples": (1, MAX_SERIES_SAMPLES),
        "sample_rate": (1, MAX_SAMPLE_RATE),
    }
    return (
        0 < count <= MAX_TEMPLATES
        and all(column.shape == (count,) for column in columns)
        and carriers.latent.shape[:1] == (count,)
        and carriers.codes.shape == (count, len(carriers.basis))
        and envelopes.mean.shape == (2 * len(knots_of(waveforms.family)),)
        and envelopes.codes.shape == (count, len(envelopes.basis))
        and all(
            np.all((layout[name] >= least) & (layout[name] <= most))
            for name, (least, most) in limits.items()
            if name in layout
        )
    )
