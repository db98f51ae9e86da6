"""A compressed set of waveforms, and the ways to get them back."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.provenance import command_line, versions
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.compression.codecs import Linear
from pycbc_dlwave.compression.file import MAX_WAVEFORMS, Record, read_set, write_set
from pycbc_dlwave.compression.representation import KNOTS, LOG_SIZE, PHASE, spectrum, synthesised
from pycbc_dlwave.compression.sampling import drawn_like
from pycbc_dlwave.detection.options import check_seed
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.io.series import Series, SeriesStyle
from pycbc_dlwave.templates.banks import (
    STORED_APPROXIMANT,
    Compressed,
    Entry,
    check_bank_name,
    equal_masses,
    inspiral_options,
    needed_points,
    write_banks,
)
from pycbc_dlwave.types.psd import DYNAMIC_RANGE_FACTOR
from pycbc_dlwave.types.strain import Strain

SAMPLE_RATE = 4096
SECONDS_AFTER_MERGER = 1.0
BANK_HZ = np.geomspace(KNOTS[0], KNOTS[-1], 32 * (len(KNOTS) - 1) + 1)
"""The frequencies from which a bank's points are chosen."""
BANK_ERROR_SHARE = 0.3
"""A bank's interpolation errs by at most this share of the phase error that the mismatch allows."""


@dataclass(frozen=True, eq=False, repr=False)
class WaveformSet(Record):
    """Waveforms that are decoded when they are asked for. It is a sequence of PyCBC series.

    A result's waveform comes back in strain, on its own samples and GPS times. A template comes
    back as the plus polarisation at 1 Mpc, with its merger at time zero, at 4096 Hz.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __len__(self) -> int:
        return len(self.mismatches)

    def __iter__(self) -> Iterator[Series]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def _carriers(self) -> np.ndarray:
        return self.packed.carriers(self.codec)

    def _parts(self, index: int) -> tuple[np.ndarray, np.ndarray, float]:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no waveform {index!r}; the set has {len(self)}")
        return (
            self._carriers[index],
            self.packed.envelope(index),
            float(self.layout["f_lower"][index]),
        )

    def _duration(self, index: int) -> float:
        carrier, _, low = self._parts(index)
        delays = load_family().delays(np.array([low]))[:, 0]
        return -float(delays[0] + carrier[:PHASE] @ delays[1:])

    def __getitem__(self, index: int) -> Series:
        parts = self._parts(index)
        if "samples" in self.layout:
            rate, size, start = (
                self.layout[name][index].item() for name in ("sample_rate", "samples", "start_time")
            )
            merger = self.parameters["merger_time"][index]
            strain = synthesised(*parts, Strain(np.empty(size), rate, start - merger))
            return SeriesStyle().series(replace(strain, start_time=start))
        seconds = int(np.ceil(self._duration(index))) + 1
        like = Strain(
            np.empty(round((seconds + SECONDS_AFTER_MERGER) * SAMPLE_RATE)), SAMPLE_RATE, -seconds
        )
        return SeriesStyle().series(synthesised(*parts, like))

    def template(self, index: int, delta_f: float, length: int) -> Any:
        """Return a waveform as a PyCBC ``FrequencySeries``, with its merger at time zero."""
        from pycbc.types import FrequencySeries

        if not delta_f > 0 or length < 2:
            raise InputError(f"delta_f is {delta_f} and the length {length}; give positive numbers")
        carrier, envelope, low = self._parts(index)
        frequencies, values = np.arange(length) * float(delta_f), np.zeros(length, complex)
        # PyCBC starts a template at the frequency on or below its cutoff.
        inside = slice(max(int(low / delta_f), 1), int(KNOTS[-1] / delta_f) + 1)
        values[inside] = spectrum(carrier, envelope, frequencies[inside])
        return FrequencySeries(values, delta_f, epoch=0, copy=False)

    def sample(self, count: int, seed: int = 0) -> "WaveformSet":
        """Return new templates like these, which the variational autoencoder draws."""
        if self.codec_name != "variational":
            raise InputError(f'the codec is {self.codec_name}; only codec="variational" can sample')
        if not isinstance(count, Integral) or not 1 <= count <= MAX_WAVEFORMS:
            raise InputError(
                f"the count is {count!r}; give a whole number from 1 to {MAX_WAVEFORMS}"
            )
        check_seed(seed)
        parents, packed, masses = drawn_like(
            self.codec, self.packed.latent, count, np.random.default_rng(seed)
        )
        layout, provenance = (
            {"f_lower": self.layout["f_lower"][parents]},
            self.provenance | {"sampled_with_seed": seed},
        )
        return WaveformSet(
            {"chirp_mass": masses},
            layout,
            np.zeros(count),
            self.max_mismatch,
            Linear(),
            packed,
            provenance,
        )

    def write(self, path: PathLike) -> None:
        """Write the set, which `decompress` opens."""
        write_set(path, self)
        self._copies.append(Path(path).absolute())

    @cached_property
    def _copies(self) -> list[Path]:
        """The files that hold this set, which a bank must not replace."""
        return []

    def _points(self, index: int) -> Compressed:
        """Return a waveform at 1 Mpc, at the points that linear interpolation needs."""
        carrier, envelope, low = self._parts(index)
        frequencies = np.union1d(BANK_HZ[low < BANK_HZ], [low])
        slow = np.interp(frequencies, KNOTS, envelope)
        size = np.exp(carrier[LOG_SIZE]) * DYNAMIC_RANGE_FACTOR * frequencies ** (-7 / 6)
        if "to_one_megaparsec" in self.layout:
            size *= self.layout["to_one_megaparsec"][index]
        phase = np.unwrap(np.angle(slow)) - carrier[PHASE]
        phase -= load_family().phase(carrier[:PHASE], frequencies)
        allowed = BANK_ERROR_SHARE * np.sqrt(2 * self.max_mismatch) * size
        kept, _ = needed_points(size * abs(slow), phase, allowed, frequencies)
        # PyCBC wants points from its own cutoff, which may lie below the template's start.
        return Compressed(
            np.append([1, low * (1 - 1e-9)], frequencies[kept]),
            np.append([0, 0], (size * abs(slow))[kept]),
            np.append(phase[[0, 0]], phase[kept]),
            self.mismatches[index],
        )

    def _entry(self, index: int) -> Entry:
        row = {name: column[index].item() for name, column in self.parameters.items()}
        if "mass1" not in row:
            row = equal_masses(row["chirp_mass"])
        row = {name: x.decode() if isinstance(x, bytes) else x for name, x in row.items()}
        row.pop("template_hash", None)
        row["approximant"], row["template_duration"] = STORED_APPROXIMANT, self._duration(index)
        row["f_lower"] = self.layout["f_lower"][index].item()
        return Entry(row, self._points(index), {}, SAMPLE_RATE)

    def write_bank(self, path: PathLike) -> list[str]:
        """Write the set in PyCBC's compressed format; return ``pycbc_inspiral``'s options."""
        check_bank_name(Path(path))
        entries = {entry.hash: entry for entry in map(self._entry, range(len(self)))}
        provenance = {"versions": versions(), "command": command_line(), "set": self.provenance}
        write_banks(
            [(path, list(entries.values()))],
            provenance,
            [*self.provenance["input_files"], *self._copies],
        )
        return inspiral_options(list(entries.values()))

    def __str__(self) -> str:
        return (
            f"{counted(len(self), 'waveform')} by the {self.codec_name} "
            f"codec; mismatch at most {self.mismatches.max():.2g}, median "
            f"{np.median(self.mismatches):.2g}"
        )

    def __repr__(self) -> str:
        return f"<WaveformSet: {self}>"


def decompress(path: PathLike) -> WaveformSet:
    """Open a file that `compress` or ``pycbc_dlwave_compress`` wrote."""
    waveforms = WaveformSet(**vars(read_set(path)))
    waveforms._copies.append(Path(path).absolute())
    return waveforms
