"""A compressed set of waveforms, and the ways to get them back."""

import math
import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.compression.codecs import VARIATIONAL, Codec, Linear
from pycbc_dlwave.compression.packing import PackedCarriers, PackedEnvelopes
from pycbc_dlwave.compression.parameter_banks import Columns
from pycbc_dlwave.compression.representation import HIGHEST_HZ, Waveform
from pycbc_dlwave.compression.sampling import draw_templates
from pycbc_dlwave.compression.waveform_banks import bank_entry, thin_waveform
from pycbc_dlwave.detection.options import check_seed
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import FamilyLike, family_of
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.templates.banks import (
    MAX_TEMPLATES,
    Entry,
    bank_start,
    check_bank_name,
    check_start,
    inspiral_options,
    write_banks,
)
from pycbc_dlwave.templates.template import check_frequency_series
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:
    from pycbc.types import FrequencySeries, TimeSeries

KIND = "waveform set"
SAMPLE_RATE = 4096
"""Of a template as a time series. It holds the whole band."""
MARGIN_SECONDS = 1
"""A template's series runs on this long before its lowest frequency, and after its merger."""


@dataclass(frozen=True, eq=False, repr=False)
class WaveformSet(PlainData):
    """Compressed waveforms, as a sequence of PyCBC series that are decoded when asked for.

    A result's waveform comes back in the units of its data, on its own samples and GPS times. A
    template comes back as the plus polarisation at 1 Mpc, with its merger at time zero, at 4096 Hz.
    `compress` and `decompress` make a set. It is plain data, and can be pickled.

    Attributes
    ----------
    family : Family
        The waveform family on whose basis the set is stored.
    parameters : dict of numpy.ndarray
        The bank's columns, exactly as they came. For results they are ``merger_time``,
        ``chirp_mass``, ``snr``, ``channel`` and ``effective_distance``, which is NaN for strain
        of unknown scale.
    layout : dict of numpy.ndarray
        Each waveform's ``f_lower`` in Hz and, if it came as a series, where its samples lie, and
        the frequency that it is ``silent_below``.
    mismatches : numpy.ndarray
        Each waveform's mismatch with its original. A file rounds them up.
    max_mismatch : float
        The limit that the set was made with.
    provenance : dict
        The versions, the command, the input files and the choices that made the set.

    Examples
    --------
    >>> waveforms = pycbc_dlwave.compress({"mass1": [1.4, 1.6], "mass2": [1.3, 1.2]})
    >>> series = waveforms[0]
    """

    family: Family
    parameters: Columns
    layout: Columns
    mismatches: np.ndarray
    max_mismatch: float
    codec: Codec
    packed_carriers: PackedCarriers
    packed_envelopes: PackedEnvelopes
    provenance: dict[str, Any]

    @property
    def codec_name(self) -> str:
        """``svd``, ``denoising`` or ``variational``."""
        return self.codec.name

    def __len__(self) -> int:
        return len(self.mismatches)

    def __iter__(self) -> Iterator["TimeSeries"]:
        return (self[index] for index in range(len(self)))

    @cached_property
    def _carriers(self) -> np.ndarray:
        return self.packed_carriers.decode(self.codec)

    def _decode(self, index: int) -> Waveform:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no waveform {index!r}; the set has {len(self)}")
        envelope = self.packed_envelopes.decode(index)
        low = float(self.layout["f_lower"][index])
        silent_below = (
            float(self.layout["silent_below"][index]) if "silent_below" in self.layout else 0
        )
        return Waveform(self.family, self._carriers[index], envelope, low, silent_below)

    def __getitem__(self, index: int) -> "TimeSeries":
        is_series = "samples" in self.layout
        strain = self._on_own_samples(index) if is_series else self._round_merger(index)
        return SeriesStyle().series(strain)

    def _on_own_samples(self, index: int) -> Strain:
        waveform = self._decode(index)
        start_time = self.layout["start_time"][index].item()
        strain = waveform.synthesise(
            size=self.layout["samples"][index].item(),
            sample_rate=self.layout["sample_rate"][index].item(),
            start_time=start_time - self.parameters["merger_time"][index],
        )
        return replace(strain, start_time=start_time)

    def _round_merger(self, index: int) -> Strain:
        waveform = self._decode(index)
        lead = math.ceil(waveform.duration) + MARGIN_SECONDS
        return waveform.synthesise((lead + MARGIN_SECONDS) * SAMPLE_RATE, SAMPLE_RATE, -lead)

    def template(self, index: int, delta_f: float, length: int) -> "FrequencySeries":
        """Return one waveform in the frequency domain, with its merger at time zero.

        Parameters
        ----------
        index : int
            Its place in the set.
        delta_f : float
            The spacing of the frequencies, in Hz.
        length : int
            Their number, from 0 Hz; at most 2**27 + 1.

        Returns
        -------
        pycbc.types.FrequencySeries
            The continuous Fourier transform. It is zero below the waveform's ``f_lower``, and
            above 2048 Hz.

        Raises
        ------
        IndexError
            If the set has no such waveform.
        InputError
            If the spacing or the length is out of range.

        Examples
        --------
        >>> template = waveforms.template(0, delta_f=1 / 128, length=262145)
        """
        from pycbc.types import FrequencySeries

        check_frequency_series(delta_f, length)
        waveform = self._decode(index)
        # PyCBC starts a template at the frequency on or below its cutoff.
        first = max(int(waveform.low / delta_f), 1)
        stop = min(int(HIGHEST_HZ / delta_f) + 1, length)
        values = np.zeros(length, complex)
        values[first:stop] = waveform.spectrum(np.arange(first, stop) * float(delta_f))
        return FrequencySeries(values, delta_f, epoch=0, copy=False)

    def sample(self, count: int, seed: int = 0) -> "WaveformSet":
        """Return new templates like these, which the variational autoencoder draws.

        Parameters
        ----------
        count : int
            How many, from 1 to 100,000.
        seed : int
            The same seed gives the same templates.

        Returns
        -------
        WaveformSet
            Templates of the family at 1 Mpc, whose only parameter is ``chirp_mass``.

        Raises
        ------
        InputError
            If the set's codec is not ``variational``, or a number is out of range.

        Examples
        --------
        >>> bank = {"mass1": [1.4, 1.6], "mass2": [1.3, 1.2]}
        >>> new = pycbc_dlwave.compress(bank, codec="variational").sample(100, seed=1)
        """
        if self.codec_name != VARIATIONAL:
            raise InputError(f'the codec is {self.codec_name}; only codec="variational" can sample')
        if not isinstance(count, Integral) or not 1 <= count <= MAX_TEMPLATES:
            raise InputError(
                f"the count is {count!r}; give a whole number from 1 to {MAX_TEMPLATES}"
            )
        check_seed(seed)
        rng = np.random.default_rng(seed)
        draws = draw_templates(self.family, self.codec, self.packed_carriers.latent, count, rng)
        return replace(
            self,
            parameters={"chirp_mass": draws.chirp_masses},
            layout={"f_lower": self.layout["f_lower"][draws.parents]},
            mismatches=np.zeros(count),
            codec=Linear(self.family.n_vectors),
            packed_carriers=draws.carriers,
            packed_envelopes=draws.envelopes,
            provenance=self.provenance | {"sampled_with_seed": int(seed)},
        )

    def write(self, path: PathLike) -> None:
        """Write the set, replacing any earlier file only once the new one is whole.

        Parameters
        ----------
        path : str or Path
            The HDF5 file, which `decompress` opens.

        Raises
        ------
        InputError
            If the file cannot be written, or is one of the set's inputs.

        Examples
        --------
        >>> waveforms.write("set.hdf")
        """
        from pycbc_dlwave.compression.file import write_set  # That module imports this one.

        write_set(path, self)

    def write_bank(self, path: PathLike, low_frequency_cutoff: float | None = None) -> list[str]:
        """Write the set as a bank in PyCBC's own compressed format, with each waveform at 1 Mpc.

        Parameters
        ----------
        path : str or Path
            The bank, whose name ends in ``.hdf``. Equal templates are written once.
        low_frequency_cutoff : float, optional
            From 3 to 300 Hz. Templates start here, or where they do in the set if that is higher.
            By default a result's waveform is cut to its last 230 s or less, as `export` cuts it.

        Returns
        -------
        list of str
            The words to give ``pycbc_inspiral``, beside ``--bank-file``.

        Raises
        ------
        InputError
            If the file cannot be written, or holds a waveform set, or is one of this set's inputs.

        Examples
        --------
        >>> options = waveforms.write_bank("waveform-bank.hdf")
        """
        path = Path(path)
        check_bank_name(path)
        check_start(low_frequency_cutoff)
        if _holds_set(path):
            raise InputError(
                f"{path} holds a waveform set, which would be overwritten; choose another name"
            )
        made = (self._bank_entry(index, low_frequency_cutoff) for index in range(len(self)))
        by_hash = {entry.hash: entry for entry in made}
        entries = list(by_hash.values())
        inputs = self.provenance["input_files"]
        write_banks({path: entries}, self.family, provenance(set=self.provenance), inputs)
        return inspiral_options(entries)

    def _bank_entry(self, index: int, cutoff: float | None) -> Entry:
        waveform = self._decode(index)
        if cutoff is not None or "samples" in self.layout:
            waveform = replace(
                waveform, low=bank_start(waveform.low, waveform.seconds_from, cutoff)
            )
        factors = self.layout.get("to_one_megaparsec")
        factor = 1.0 if factors is None else factors[index]
        stored = thin_waveform(waveform, factor, self.mismatches[index], self.max_mismatch)
        row = {name: column[index].item() for name, column in self.parameters.items()}
        return bank_entry(waveform, stored, row)

    def __str__(self) -> str:
        return (
            f"{counted(len(self), 'waveform')} by the {self.codec_name} codec; mismatch at most "
            f"{self.mismatches.max():.2g}, median {np.median(self.mismatches):.2g}"
        )

    def __repr__(self) -> str:
        return f"<WaveformSet: {self}>"


def _holds_set(path: Path) -> bool:
    with suppress(InputError):  # A damaged file may be replaced.
        return kind_of(path) == KIND
    return False


def decompress(path: PathLike, family: FamilyLike | None = None) -> WaveformSet:
    """Open a file that `compress` or ``pycbc_dlwave_compress`` wrote.

    Parameters
    ----------
    path : str or Path
        The set's file.
    family : Family, str or Path, optional
        The waveform family that it was made with: a value, a shipped one's name, or a file. By
        default it is the shipped one that the file names.

    Returns
    -------
    WaveformSet
        The set, which no longer needs the file.

    Raises
    ------
    InputError
        If the file is missing, damaged or not a set, or was made with another family.

    Examples
    --------
    >>> pycbc_dlwave.compress(result).write("set.hdf")
    >>> waveform = pycbc_dlwave.decompress("set.hdf")[0]
    """
    from pycbc_dlwave.compression.file import read_set  # That module imports this one.

    return read_set(path, family_of(path, family))
