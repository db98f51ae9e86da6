"""Turn a set of waveforms into a small file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, check_output, require_file
from pycbc_dlwave.common.hdf import check_family, check_hdf_name, kind_of
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.compression.codecs import AUTOENCODERS, CODECS, SVD, Autoencoder, Codec, Linear
from pycbc_dlwave.compression.originals import Original, SampledWaveform, noise_weight
from pycbc_dlwave.compression.packing import pack, with_progress
from pycbc_dlwave.compression.parameter_banks import Columns, as_columns, read_bank
from pycbc_dlwave.compression.representation import HIGHEST_HZ, knots_of
from pycbc_dlwave.compression.result import WaveformSet
from pycbc_dlwave.extraction.export import ResultLike, ResultsLike, Selection, list_results
from pycbc_dlwave.extraction.file import KIND as RESULT_KIND
from pycbc_dlwave.extraction.network_result import Extractions, members_of
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import FamilyLike, load_family
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, PsdLike, read_psd
from pycbc_dlwave.types.psd import FrequencyBand, Psd

if TYPE_CHECKING:
    from pycbc_dlwave.networks.model import Model

BankLike: TypeAlias = PathLike | Mapping[str, ArrayLike]

DEFAULT_MISMATCH = 1e-3
MISMATCH_RANGE = (1e-6, 0.1)
DEFAULT_MODEL = "autoencoder"
MAX_RESULTS = 1000
"""Each is held in memory as a series."""
RESULT_COLUMNS = ("merger_time", "chirp_mass", "snr", "effective_distance")
KNOT_REACH = 1.01
"""Two knots' steps. A waveform that starts within this factor above a knot still leans on it."""


@dataclass(frozen=True)
class _Input:
    """Waveforms that are ready to be packed."""

    originals: Sequence[Original]
    parameters: Columns
    layout: Columns
    typical_psd: Psd


def compress(
    waveforms: "BankLike | ResultsLike",
    output: PathLike | None = None,
    max_mismatch: float = DEFAULT_MISMATCH,
    codec: str = SVD,
    *,
    psd: "PsdLike | None" = None,
    approximant: str | None = None,
    low_frequency_cutoff: float | None = None,
    model: "PathLike | Model" = DEFAULT_MODEL,
    family: FamilyLike | None = None,
    progress: bool = True,
) -> WaveformSet:
    """Compress a PyCBC parameter bank, or the waveforms of results.

    Parameters
    ----------
    waveforms : str, Path, dict, Extraction, Extractions or list
        A bank's file, in HDF5 or XML, or a dictionary of its columns: up to 100,000 templates. Or
        results of one family, or their files: up to 1,000 waveforms, of which a network gives one
        for each detector. A result with no detection, or with only that of a scan's trigger, is
        skipped.
    output : str or Path, optional
        A file to write the set to.
    max_mismatch : float
        From 1e-6 to 0.1. Every waveform is decoded and checked against this. Its mismatch is half
        its squared error over its power, so nothing is maximised over, and amplitude counts.
    codec : {"svd", "denoising", "variational"}
        ``svd`` gives the smallest files. The two autoencoders are baselines, and a
        ``variational`` set can also `WaveformSet.sample`.
    psd : str, Path or FrequencySeries, optional
        The PSD of the mismatch, as `extract` takes it. By default it is each result's own, or for
        a bank the Einstein Telescope's.
    approximant : str, optional
        For a bank. It defaults to the bank's column, or else to IMRPhenomD_NRTidal.
    low_frequency_cutoff : float, optional
        For a bank, from 3 to 300 Hz. It defaults to the bank's ``f_lower``, or else to the
        frequency 100 s before each merger.
    model : str, Path or Model
        For an autoencoder: one from ``pycbc_dlwave_train --preset autoencoder``.
    family : Family, str or Path, optional
        The waveform family on whose basis the set is stored. It defaults to that of the results.
        For a bank it is ``bns-v1``, or ``bns-v2`` for a mass over 10 or a start below 12 Hz.
    progress : bool
        Show progress bars, if the error output is a terminal.

    Returns
    -------
    WaveformSet
        The waveforms, which are decoded when they are asked for.

    Raises
    ------
    InputError
        If the input is out of range or holds no waveform, or one cannot be brought within
        ``max_mismatch``. Nothing is then written.

    See Also
    --------
    decompress : Open the file again.

    Examples
    --------
    >>> bank = {"mass1": [1.4, 1.6], "mass2": [1.3, 1.2]}
    >>> waveforms = pycbc_dlwave.compress(bank, "set.hdf", max_mismatch=1e-3)
    >>> len(waveforms)
    2
    """
    _check_options(max_mismatch, codec, model)
    bank, results, files = _sort_input(waveforms)
    if not bank and (approximant or low_frequency_cutoff is not None):
        raise InputError("an approximant and a low frequency cutoff are for banks, not results")
    if psd is None and bank:
        psd = EINSTEIN_TELESCOPE
    noise = None if psd is None else read_psd(psd)
    family = None if family is None else load_family(family)
    detections = [] if bank else _select(results, family)
    family = family or _own_family(bank, detections, low_frequency_cutoff)
    predictor, model_path = _load_codec(codec, model, family)
    if noise and Path(noise.origin).is_file():
        files.append(noise.origin)
    if model_path:
        files.append(model_path)
    if output is not None:
        check_hdf_name(output)
        check_output(output, files)

    if bank and noise:
        given = _make_templates(bank, family, noise, approximant, low_frequency_cutoff, progress)
    else:
        given = _take_results(detections, noise)
    power = _typical_knot_power(given.typical_psd, given.layout["f_lower"], knots_of(family))
    carriers, envelopes, mismatches = pack(
        given.originals, power, predictor, max_mismatch, progress=progress
    )
    compressed = WaveformSet(
        family=family,
        parameters=given.parameters,
        layout=given.layout,
        mismatches=mismatches,
        max_mismatch=float(max_mismatch),
        codec=predictor,
        packed_carriers=carriers,
        packed_envelopes=envelopes,
        provenance=provenance(
            input_files=[str(Path(name).absolute()) for name in files],
            psd=noise.origin if noise else "each result's own",
            approximant=approximant,
        ),
    )
    if output is not None:
        compressed.write(output)
    return compressed


def _check_options(max_mismatch: float, codec: str, model: "PathLike | Model") -> None:
    if codec not in CODECS:
        raise InputError(f"the codec is {codec!r}; choose from {', '.join(CODECS)}")
    if codec == SVD and model != DEFAULT_MODEL:
        raise InputError(
            f"the {codec} codec uses no model; choose the codec {' or '.join(AUTOENCODERS)}"
        )
    least, most = MISMATCH_RANGE
    if not isinstance(max_mismatch, Real) or not least <= max_mismatch <= most:
        raise InputError(
            f"the largest mismatch is {max_mismatch!r}; it must lie from {least:g} to {most:g}"
        )


def _sort_input(waveforms: Any) -> tuple[Columns, list[ResultLike], list[PathLike]]:
    """Return a bank's columns or else the results, and the files that either came from."""
    if isinstance(waveforms, Mapping) and "mass1" in waveforms:
        return as_columns(waveforms), [], []
    items = list_results(waveforms)
    _check_count(len(items))
    files: list[PathLike] = []
    for item in items:
        if isinstance(item, Extraction | Extractions):
            files += [member.path for member in members_of(item) if member.path]
        elif isinstance(item, str | os.PathLike):
            require_file(item)
            files.append(item)
            if kind_of(item) != RESULT_KIND:
                columns = read_bank(item)
                if len(items) > 1:
                    raise InputError(f"{item} is a bank; give one bank, or only results")
                return columns, [], files
    return {}, items, files


def _check_count(count: int) -> None:
    if count > MAX_RESULTS:
        raise InputError(
            f"there are {count} results; the limit is {MAX_RESULTS}, so make several sets"
        )


def _select(items: list[ResultLike], family: Family | None) -> list[Extraction]:
    """Return each detector's result that holds a waveform. They must share one family."""
    results: list[Extraction] = []
    for label, event in Selection(family).events(items):
        results += members_of(event)
        check_family(results[-1].family.stamp, results[0].family.stamp, label)
    _check_count(len(results))
    return results


def _own_family(bank: Columns, results: list[Extraction], cutoff: float | None) -> Family:
    if results:
        return results[0].family
    from pycbc_dlwave.compression.model_waveforms import family_for

    return family_for(bank, cutoff)


def _load_codec(name: str, model: "PathLike | Model", family: Family) -> tuple[Codec, str]:
    """Return a codec, and the path of its model if it has one."""
    if name == SVD:
        return Linear(family.n_vectors), ""
    from pycbc_dlwave.networks.model import load_model

    networks = load_model(model, [DEFAULT_MODEL], family)
    return Autoencoder.of(networks, name), networks.path


def _make_templates(
    bank: Columns,
    family: Family,
    psd: Psd,
    approximant: str | None,
    low_frequency_cutoff: float | None,
    progress: bool,
) -> _Input:
    from pycbc_dlwave.compression.model_waveforms import bank_templates

    templates = bank_templates(bank, family, approximant, low_frequency_cutoff)
    lows = np.array([template.low for template in templates])
    usable = psd.usable_in(FrequencyBand(lows.min(), HIGHEST_HZ))
    shown = with_progress(templates, "waveforms", shown=progress)
    originals = [template.make(family, usable) for template in shown]
    return _Input(originals, bank, {"f_lower": lows}, psd)


def _take_results(results: list[Extraction], psd: Psd | None) -> _Input:
    originals = [SampledWaveform.of(result, psd) for result in results]
    parameters = {
        name: np.array([getattr(result, name) for result in results]) for name in RESULT_COLUMNS
    }
    channels = [result.channel.encode(errors="replace") for result in results]
    parameters["channel"] = np.array(channels)
    layout = {
        "f_lower": np.array([original.low for original in originals]),
        "silent_below": np.array([original.silent_below for original in originals]),
        "sample_rate": np.array([result.sample_rate for result in results]),
        "samples": np.array([round(each.span.duration * each.sample_rate) for each in results]),
        "start_time": np.array([result.span.start for result in results]),
        "to_one_megaparsec": np.array([original.to_one_megaparsec for original in originals]),
    }
    return _Input(originals, parameters, layout, psd or results[0].provenance.psd)


def _typical_knot_power(psd: Psd, lows: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return the set's mean squared SNR at each knot, up to a factor, for Newtonian chirps."""
    usable = psd.usable_in(FrequencyBand(lows.min(), HIGHEST_HZ))
    share_begun = np.searchsorted(np.sort(lows), knots * KNOT_REACH) / len(lows)
    # A chirp's power falls as f ** (-7 / 3), and a knot's width grows as f.
    return noise_weight(usable, knots) * knots ** (-4 / 3) * share_begun
