"""PyCBC template banks: compressed waveforms that need no plugin, or plain parameters."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, create_hdf
from pycbc_dlwave.templates.template import TimeDomainTemplate
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR, Psd

FORMAT_VERSION = 1
STORED_APPROXIMANT = "DLWAVE_COMPRESSED"
"""No model has this name, so PyCBC fails loudly if it is not told to read the stored waveforms."""
GRID_SECONDS = 256
"""Over twice a template's length, so that its phase turns by under half a cycle a step."""
POINT_TOLERANCE = 5e-3
"""Greatest error of the interpolated spectrum, relative to the chirp's amplitude there."""
PSD_INVERSE_SECONDS = 16


@dataclass(frozen=True)
class Compressed:
    """A spectrum at 1 Mpc times PyCBC's dynamic-range factor, for linear interpolation."""

    sample_points: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray
    mismatch: float


@dataclass(frozen=True)
class Entry:
    """One template of a bank."""

    parameters: dict[str, float | str]
    """Its row in the bank's table."""
    waveform: Compressed | None
    origin: dict[str, Any]
    """Where it came from."""
    sample_rate: int

    @property
    def hash(self) -> int:
        """A positive 63-bit number that only an equal template shares."""
        digest = hashlib.sha256(json.dumps(self.parameters).encode())
        if self.waveform:
            digest.update(self.waveform.phase.tobytes())
        return int.from_bytes(digest.digest()[:8]) >> 1


def equal_masses(chirp_mass: float) -> dict[str, Any]:
    """Return the columns that PyCBC's tools expect, for a waveform known only by its chirp mass."""
    mass = chirp_mass * 2**0.2
    return {"mass1": mass, "mass2": mass, "spin1z": 0.0, "spin2z": 0.0}


def check_bank_name(path: Path) -> None:
    """Refuse a name that PyCBC would not take for an HDF5 bank."""
    if path.suffix not in (".hdf", ".h5", ".hdf5"):
        raise InputError(f"PyCBC will not read a bank named {path}; end the name in .hdf")


def needed_points(
    amplitude: np.ndarray, phase: np.ndarray, allowed: np.ndarray, frequencies: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the points that keep linear interpolation within ``allowed``, and its two errors."""
    kept = np.array([0, len(frequencies) - 1])
    while True:
        errors = [
            np.interp(frequencies, frequencies[kept], x[kept]) - x for x in (amplitude, phase)
        ]
        error = abs(errors[0]) + amplitude * np.minimum(abs(errors[1]), 2)
        coarse = np.maximum.reduceat(error / allowed, kept[:-1]) > 1
        if not coarse.any():
            return kept, errors
        kept = np.union1d(kept, (kept[:-1] + kept[1:])[coarse] // 2)


def compress(template: TimeDomainTemplate, psd: Psd) -> Compressed:
    """Thin a template's spectrum to the points that linear interpolation needs."""
    count = template.strain.sample_rate * GRID_SECONDS // 2 + 1
    frequencies = np.arange(count) / GRID_SECONDS
    spectrum = template.spectrum(1 / GRID_SECONDS, count)
    spectrum *= template.to_one_megaparsec * DYNAMIC_RANGE_FACTOR
    amplitude, phase = abs(spectrum), np.unwrap(np.angle(spectrum))

    first_hz = template.track[0, 1]
    envelope = np.maximum(frequencies, first_hz) ** (-7 / 6)
    kept, errors = needed_points(
        amplitude, phase, POINT_TOLERANCE * envelope * np.max(amplitude / envelope), frequencies
    )

    known = (frequencies >= psd.frequencies[0]) & (frequencies <= psd.frequencies[-1])
    weight = 1 / psd.at(frequencies[known])
    true, rebuilt = amplitude[known], (amplitude + errors[0])[known]
    product = np.sum(weight * true * rebuilt * np.cos(errors[1][known]))
    overlap = product / np.sqrt(np.sum(weight * true**2)) / np.sqrt(np.sum(weight * rebuilt**2))
    return Compressed(frequencies[kept], amplitude[kept], phase[kept], float(1 - overlap))


def write_banks(
    banks: Iterable[tuple[PathLike, Sequence[Entry]]],
    provenance: dict[str, Any],
    inputs: Sequence[PathLike],
) -> None:
    """Write each bank. None replaces an earlier file until all have been built."""
    with ExitStack() as files:
        for path, entries in banks:
            file = files.enter_context(
                create_hdf(path, "bank", FORMAT_VERSION, FIRST_FAMILY_STAMP, inputs)
            )
            _fill(file, entries)
            origins = [entry.origin for entry in entries]
            file["provenance"] = json.dumps({**provenance, "templates": origins}, indent=1)


def _fill(file: h5py.File, entries: Sequence[Entry]) -> None:
    rows = [{**entry.parameters, "template_hash": entry.hash} for entry in entries]
    file.attrs["parameters"] = list(rows[0])
    for name in rows[0]:
        column = np.array([row[name] for row in rows])
        file[name] = column.astype("S") if column.dtype.kind == "U" else column
    for entry in entries:
        if waveform := entry.waveform:
            group = file.create_group(f"compressed_waveforms/{entry.hash}")
            for name in ("sample_points", "amplitude", "phase"):
                group[name] = getattr(waveform, name)
            # PyCBC's own `inline_linear` breaks on points closer than 1 / segment length.
            group.attrs.update(
                interpolation="linear",
                precision="double",
                tolerance=POINT_TOLERANCE**2 / 2,
                mismatch=waveform.mismatch,
            )


def inspiral_options(entries: Sequence[Entry]) -> list[str]:
    """Return the ``pycbc_inspiral`` options that suit these templates."""
    low = min(float(entry.parameters["f_lower"]) for entry in entries)
    longest = max(float(entry.parameters["template_duration"]) for entry in entries)
    start_pad = math.ceil(longest) + PSD_INVERSE_SECONDS
    options = {
        "--low-frequency-cutoff": low,
        "--strain-high-pass": math.floor(0.7 * low),
        "--sample-rate": 4096 if max(entry.sample_rate for entry in entries) > 2048 else 2048,
        "--segment-length": 2 ** math.ceil(math.log2(2 * start_pad + PSD_INVERSE_SECONDS)),
        "--segment-start-pad": start_pad,
        "--segment-end-pad": PSD_INVERSE_SECONDS,
        "--psd-inverse-length": PSD_INVERSE_SECONDS,
    }
    stored = ["--use-compressed-waveforms"] if entries[0].waveform else []
    return stored + [word for name, value in options.items() for word in (name, f"{value:g}")]
