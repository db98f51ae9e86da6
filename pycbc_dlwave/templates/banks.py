"""PyCBC template banks: compressed waveforms that need no plugin, or plain parameters."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import create_hdf, open_hdf, read_json, write_array, write_json
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.post_newtonian import equal_mass
from pycbc_dlwave.templates.template import CROSSOVER, TimeDomainTemplate
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR, FrequencyBand, Psd

KIND = "bank"
FORMAT_VERSION = 2
MAX_TEMPLATES = 100_000
"""Of one bank or waveform set. Each template takes about 50 kB while it is compressed."""
STORED_APPROXIMANT = "DLWAVE_COMPRESSED"
"""No model has this name, so PyCBC fails loudly if it is not told to read the stored waveforms."""
LONGEST_SECONDS = 230
"""By default a template starts no earlier, so that it fits segments of 512 s."""
START_RANGE = FrequencyBand(3.0, 300.0)
"""Where a template may be made to start."""
POINT_TOLERANCE = 5e-3
"""Greatest error of the interpolated spectrum, relative to the chirp's amplitude there."""
PSD_INVERSE_SECONDS = 16
"""The length of ``pycbc_inspiral``'s whitening filter, which corrupts each end of a segment."""
HIGH_PASS_FRACTION = 0.7
"""The corner of ``pycbc_inspiral``'s high-pass over its cutoff, which leaves the band whole."""
INSPIRAL_RATES = (2048, 4096)
"""In Hz. The faster holds every merger."""

Row = dict[str, float | str]
"""One template's entries in a bank's table, by column."""


@dataclass(frozen=True)
class StoredWaveform:
    """A spectrum at 1 Mpc times PyCBC's dynamic-range factor, for linear interpolation."""

    sample_points: np.ndarray
    amplitude: np.ndarray
    phase: np.ndarray
    mismatch: float


@dataclass(frozen=True)
class Entry:
    """One template of a bank."""

    parameters: Row
    waveform: StoredWaveform | None
    origin: dict[str, Any]
    """Where it came from, for the bank's provenance."""
    sample_rate: int

    @property
    def hash(self) -> int:
        """A positive 63-bit number that only an equal template shares."""
        digest = hashlib.sha256(json.dumps(self.parameters).encode())
        if self.waveform:
            digest.update(self.waveform.phase.tobytes())
        return int.from_bytes(digest.digest()[:8]) >> 1


def equal_masses(chirp_mass: float) -> Row:
    """Return the columns that PyCBC's tools expect, for a waveform known only by its chirp mass."""
    mass = equal_mass(chirp_mass)
    return {"mass1": mass, "mass2": mass, "spin1z": 0.0, "spin2z": 0.0}


def check_bank_name(path: Path) -> None:
    """Refuse a name that PyCBC would not take for an HDF5 bank."""
    if path.suffix not in (".hdf", ".h5", ".hdf5"):
        raise InputError(f"PyCBC will not read a bank named {path}; end the name in .hdf")


def check_start(low_frequency_cutoff: float | None) -> None:
    """Refuse a frequency that a bank's templates cannot start from."""
    least, most = START_RANGE
    low = least if low_frequency_cutoff is None else low_frequency_cutoff
    if not isinstance(low, Real) or not least <= low <= most:
        raise InputError(f"the low frequency cutoff is {low!r}; it must lie from {START_RANGE}")


def bank_start(
    own: float, seconds_from: Callable[[float], float], low_frequency_cutoff: float | None
) -> float:
    """Return a template's ``f_lower``, given its ``own`` lowest frequency and its length from any.

    With no cutoff, it is the first whole hertz from which it lasts no more than `LONGEST_SECONDS`.
    """
    if low_frequency_cutoff is not None:
        return max(own, float(low_frequency_cutoff))
    low = own
    while seconds_from(low) > LONGEST_SECONDS:
        low = math.floor(low) + 1.0
    return low


def _interpolation_error(
    values: np.ndarray, frequencies: np.ndarray, kept: np.ndarray
) -> np.ndarray:
    return np.interp(frequencies, frequencies[kept], values[kept]) - values


def needed_points(
    frequencies: np.ndarray, amplitude: np.ndarray, phase: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """Return the indices that keep a linearly interpolated spectrum's error within ``allowed``.

    From the two ends, every interval that errs by too much is halved, until none does.
    """
    kept = np.array([0, len(frequencies) - 1])
    while True:
        amplitude_error = abs(_interpolation_error(amplitude, frequencies, kept))
        phase_error = abs(_interpolation_error(phase, frequencies, kept))
        # No turn moves a complex number by more than twice its size.
        error = amplitude_error + amplitude * np.minimum(phase_error, 2)
        too_wide = np.maximum.reduceat(error / allowed, kept[:-1]) > 1
        if not too_wide.any():
            return kept
        middles = (kept[:-1] + kept[1:]) // 2
        kept = np.union1d(kept, middles[too_wide])


def _dense_spectrum(template: TimeDomainTemplate) -> tuple[np.ndarray, np.ndarray]:
    """Return frequencies so close that the phase turns by under half a cycle a step, and values."""

    def up_to(high: float, part: TimeDomainTemplate) -> tuple[np.ndarray, np.ndarray]:
        seconds = 2 ** math.ceil(math.log2(2 * part.span.duration))
        count = int(high * seconds) + 1
        return np.arange(count) / seconds, part.spectrum(1 / seconds, count)

    frequencies, spectrum = up_to(template.strain.sample_rate / 2, template.late_part)
    if template.slow is None:
        return frequencies, spectrum
    low_frequencies, low = up_to(CROSSOVER.low, template.slow_part)
    above = frequencies > CROSSOVER.low
    return np.append(low_frequencies, frequencies[above]), np.append(low, spectrum[above])


def thin_spectrum(template: TimeDomainTemplate, psd: Psd) -> StoredWaveform:
    """Return a template's spectrum at just the points that linear interpolation needs."""
    frequencies, spectrum = _dense_spectrum(template)
    spectrum *= template.to_one_megaparsec * DYNAMIC_RANGE_FACTOR
    amplitude = abs(spectrum)
    phase = np.unwrap(np.angle(spectrum))

    newtonian = np.maximum(frequencies, template.start_frequency) ** (-7 / 6)
    allowed = POINT_TOLERANCE * newtonian * np.max(amplitude / newtonian)
    kept = needed_points(frequencies, amplitude, phase, allowed)

    known = (frequencies >= psd.frequencies[0]) & (frequencies <= psd.frequencies[-1])
    noise = np.sqrt(psd.at(frequencies[known]) / np.gradient(frequencies)[known])
    true = amplitude[known] / noise
    rebuilt = true + _interpolation_error(amplitude, frequencies, kept)[known] / noise
    phase_error = _interpolation_error(phase, frequencies, kept)[known]
    product = np.sum(true * rebuilt * np.cos(phase_error))
    overlap = product / np.linalg.norm(true) / np.linalg.norm(rebuilt)
    return StoredWaveform(frequencies[kept], amplitude[kept], phase[kept], float(1 - overlap))


def write_banks(
    banks: Mapping[Path, Sequence[Entry]],
    family: Family,
    made_by: dict[str, Any],
    inputs: Iterable[PathLike],
) -> None:
    """Write each bank. None replaces an earlier file until all have been built."""
    inputs = list(inputs)
    with ExitStack() as files:
        for path, entries in banks.items():
            file = files.enter_context(create_hdf(path, KIND, FORMAT_VERSION, family.stamp, inputs))
            _write_table(file, entries)
            for entry in entries:
                if entry.waveform:
                    group = file.create_group(f"compressed_waveforms/{entry.hash}")
                    _write_waveform(group, entry.waveform)
            origins = [entry.origin for entry in entries]
            write_json(file, "provenance", {**made_by, "templates": origins})


def upgrade_bank(path: PathLike, output: Path, family: Family) -> list[Entry]:
    """Write a bank of an earlier release again, as today's PyCBC needs it; return its templates."""
    entries = _read_bank(path)
    write_banks({output: entries}, family, provenance(upgraded_from=str(path)), [path])
    return entries


def _read_bank(path: PathLike) -> list[Entry]:
    entries = []
    with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
        names = np.asarray(file.attrs["parameters"], "S").astype(str).tolist()
        columns = {name: np.asarray(file[name][()]).tolist() for name in names}
        for index, origin in enumerate(read_json(file, "provenance")["templates"]):
            row = {name: column[index] for name, column in columns.items()}
            row["approximant"] = row["approximant"].decode()
            stored = file.get(f"compressed_waveforms/{row.pop('template_hash')}")
            waveform = _read_waveform(stored) if stored else None
            entries.append(Entry(row, waveform, origin, max(INSPIRAL_RATES)))
    return entries


def _read_waveform(group: h5py.Group) -> StoredWaveform:
    return StoredWaveform(
        sample_points=group["sample_points"][()],
        amplitude=group["amplitude"][()],
        phase=group["phase"][()],
        mismatch=float(group.attrs["mismatch"]),
    )


def _write_table(file: h5py.File, entries: Sequence[Entry]) -> None:
    rows = [{**entry.parameters, "template_hash": entry.hash} for entry in entries]
    names = list(rows[0])
    file.attrs["parameters"] = np.char.encode(names)
    for name in names:
        column = np.array([row[name] for row in rows])
        write_array(file, name, np.char.encode(column) if column.dtype.kind == "U" else column)


def _write_waveform(group: h5py.Group, waveform: StoredWaveform) -> None:
    write_array(group, "sample_points", waveform.sample_points)
    write_array(group, "amplitude", waveform.amplitude)
    write_array(group, "phase", waveform.phase)
    # PyCBC takes these two only as `str`, which HDF5 does not checksum. Its own `inline_linear`
    # breaks on points closer than 1 / segment length.
    group.attrs["interpolation"] = "linear"
    group.attrs["precision"] = "double"
    group.attrs["tolerance"] = POINT_TOLERANCE**2 / 2
    group.attrs["mismatch"] = waveform.mismatch
    # PyCBC asks for this from 2.12 on: the points of a whole spectrum over those that are stored.
    points = waveform.sample_points
    group.attrs["compression_factor"] = (points[-1] / np.diff(points).min() + 1) / len(points)


def inspiral_options(entries: Sequence[Entry]) -> list[str]:
    """Return the ``pycbc_inspiral`` options that suit these templates."""
    low = min(float(entry.parameters["f_lower"]) for entry in entries)
    longest = max(float(entry.parameters["template_duration"]) for entry in entries)
    fastest = max(entry.sample_rate for entry in entries)
    slow_rate, fast_rate = INSPIRAL_RATES
    start_pad = math.ceil(longest) + PSD_INVERSE_SECONDS
    # A segment analyses at least as much time as its start pad throws away.
    least_length = 2 * start_pad + PSD_INVERSE_SECONDS
    options = {
        "--low-frequency-cutoff": low,
        "--strain-high-pass": math.floor(HIGH_PASS_FRACTION * low),
        "--sample-rate": fast_rate if fastest > slow_rate else slow_rate,
        "--segment-length": 2 ** math.ceil(math.log2(least_length)),
        "--segment-start-pad": start_pad,
        "--segment-end-pad": PSD_INVERSE_SECONDS,
        "--psd-inverse-length": PSD_INVERSE_SECONDS,
    }
    # From the lowest of their cutoffs, a light binary's model would outlast the start pad.
    words = [
        "--use-compressed-waveforms" if entries[0].waveform else "--enable-bank-start-frequency"
    ]
    for name, value in options.items():
        words += [name, f"{value:g}"]
    return words
