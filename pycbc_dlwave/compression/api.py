"""Turn a set of waveforms into a small file."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike, check_output, require_file
from pycbc_dlwave.common.hdf import check_hdf_name, kind_of
from pycbc_dlwave.common.provenance import command_line, versions
from pycbc_dlwave.compression.codecs import CODECS, Autoencoder, Codec, Linear
from pycbc_dlwave.compression.file import MAX_WAVEFORMS, read_bank
from pycbc_dlwave.compression.packing import pack
from pycbc_dlwave.compression.representation import KNOTS, Original, noise_weight
from pycbc_dlwave.compression.result import WaveformSet
from pycbc_dlwave.extraction.result import Extraction, read_lazily
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, read_psd
from pycbc_dlwave.types.psd import FrequencyBand, Psd

logger = logging.getLogger(__name__)

DEFAULT_MISMATCH = 1e-3
MISMATCH_RANGE = (1e-6, 0.1)
MAX_RESULTS = 1000
"""Each is held in memory as a series."""
RESULT_COLUMNS = ("merger_time", "chirp_mass", "snr", "effective_distance")
_Columns = dict[str, np.ndarray]


def compress(
    waveforms: Any,
    output: PathLike | None = None,
    max_mismatch: float = DEFAULT_MISMATCH,
    codec: str = CODECS[0],
    *,
    psd: Any = None,
    approximant: str | None = None,
    low_frequency_cutoff: float | None = None,
    model: PathLike = "autoencoder",
    progress: bool = True,
) -> WaveformSet:
    """Compress a PyCBC parameter bank, or the waveforms of results.

    Parameters
    ----------
    waveforms
        A bank's file, or a dictionary of its columns; or results, or their files. Results with no
        detection are skipped.
    output
        A file to write the set to.
    max_mismatch
        Every waveform is decoded and checked against this. Nothing is maximised over, and an
        error of amplitude counts.
    codec
        ``svd``, or ``denoising`` or ``variational`` for an autoencoder.
    psd
        The noise curve of the mismatch, as `extract` takes it. By default it is each result's
        own, or for a bank the Einstein Telescope's.
    approximant, low_frequency_cutoff
        For a bank. They default to its columns, or else to IMRPhenomD_NRTidal for 100 s.
    model
        A file from ``pycbc_dlwave_train --preset autoencoder``.
    progress
        Show progress bars.

    """
    if codec not in CODECS:
        raise InputError(f"the codec is {codec!r}; choose from {', '.join(CODECS)}")
    if (
        not isinstance(max_mismatch, Real)
        or not MISMATCH_RANGE[0] <= max_mismatch <= MISMATCH_RANGE[1]
    ):
        raise InputError(
            f"the largest mismatch is {max_mismatch!r}; it must lie from {MISMATCH_RANGE[0]:g} to "
            f"{MISMATCH_RANGE[1]:g}"
        )
    psd = None if psd is None else read_psd(psd)
    bank, results, files = _gather(waveforms)
    files += [psd.origin] if psd and Path(psd.origin).is_file() else []
    predictor = _codec(codec, model, files)
    if output is not None:
        check_hdf_name(output)
        check_output(output, files)

    def shown(items: Iterable[Any], step: str) -> Iterable[Any]:
        return tqdm(items, step, unit="waveform", disable=not progress, leave=False)

    if bank:
        psd = psd or read_psd(EINSTEIN_TELESCOPE)
        originals, layout = _from_bank(bank, approximant, low_frequency_cutoff, psd, shown)
    elif approximant or low_frequency_cutoff:
        raise InputError("an approximant and a low frequency cutoff are for banks, not results")
    else:
        originals, bank, layout = _from_results(results, psd)
    lows = np.sort(layout["f_lower"])
    typical = (psd or results[0].provenance.psd).usable_in(FrequencyBand(lows[0], KNOTS[-1]))
    weight = (
        noise_weight(typical, KNOTS, 0)
        * KNOTS ** (-4 / 3)
        * np.searchsorted(lows, KNOTS * 1.01)
        / len(lows)
    )
    packed, mismatches = pack(originals, weight, predictor, max_mismatch, shown)
    provenance = {
        "versions": versions(),
        "command": command_line(),
        "input_files": [str(Path(name).absolute()) for name in files],
        "psd": psd.origin if psd else "each result's own",
        "approximant": approximant,
    }
    compressed = WaveformSet(bank, layout, mismatches, max_mismatch, predictor, packed, provenance)
    if output is not None:
        compressed.write(output)
    return compressed


def _codec(name: str, model: PathLike, files: list[PathLike]) -> Codec:
    if name == CODECS[0]:
        if model != "autoencoder":
            raise InputError(
                f"the {name} codec uses no model; choose the codec {' or '.join(CODECS[1:])}"
            )
        return Linear()
    from pycbc_dlwave.networks.model import load_model

    networks = load_model(model, ["autoencoder"])
    files.append(networks.path)
    return Autoencoder(networks, name)


def _columns(bank: Mapping[str, Any]) -> _Columns:
    """Return a dictionary's columns as arrays. A single value serves every template."""
    columns, count = {}, np.size(bank["mass1"])
    for name in ("mass2", *bank):
        values = np.asarray(bank.get(name, []))
        if values.shape not in ((), (count,)):
            raise InputError(f"the bank has {count} of mass1, and {values.size} of {name}")
        columns[str(name)] = np.resize(
            values.astype("S") if values.dtype.kind in "OU" else values, count
        )
    return columns


def _gather(waveforms: Any) -> tuple[_Columns, list[Extraction], list[PathLike]]:
    """Return a bank's columns or else the results, and the files that they came from."""
    if isinstance(waveforms, Mapping) and "mass1" in waveforms:
        return _columns(waveforms), [], []
    single = isinstance(waveforms, Extraction | str | os.PathLike) or not isinstance(
        waveforms, Iterable
    )
    items = (
        [waveforms]
        if single
        else list(waveforms.values() if isinstance(waveforms, Mapping) else waveforms)
    )
    if len(items) > MAX_RESULTS:
        raise InputError(
            f"there are {len(items)} results; the limit is {MAX_RESULTS}, so make several sets"
        )
    results, files = [], []
    for index, item in enumerate(items):
        label = f"result {index}"
        if isinstance(item, str | os.PathLike):
            require_file(label := os.fspath(item))
            if kind_of(item) != "result":
                columns = read_bank(item)
                if len(items) > 1:
                    raise InputError(f"{item} is a bank; give one bank, or only results")
                return columns, [], [item]
            item = read_lazily(item)
        if getattr(item, "detected", None) is False:
            logger.warning("skipped %s: no signal was detected", label)
        elif isinstance(item, Extraction):
            results.append(item)
        else:
            raise InputError(
                f"item {index} is a {type(item).__name__}; give a bank, or results of extract"
            )
        files += [item.path] if getattr(item, "path", None) else []
    if not results:
        raise InputError("no result holds a detection, so there is no waveform to compress")
    return {}, results, files


def _from_bank(
    columns: _Columns, approximant: str | None, low: float | None, psd: Psd, shown: Any
) -> tuple[Sequence[Original], _Columns]:
    from pycbc_dlwave.compression.originals import bank_sources, from_model, lowest_frequencies

    if not 0 < (count := len(columns["mass1"])) <= MAX_WAVEFORMS:
        raise InputError(f"the bank has {count} templates; give from 1 to {MAX_WAVEFORMS}")
    sources = bank_sources(columns, approximant)
    lows, highs = lowest_frequencies(sources, columns, low), columns.get("f_final", np.zeros(count))
    psd = psd.usable_in(FrequencyBand(lows.min(), KNOTS[-1]))
    rows = zip(shown(sources, "waveforms"), lows, np.where(highs > 0, highs, np.inf), strict=True)
    return [from_model(*row, psd) for row in rows], {"f_lower": lows}


def _from_results(
    results: Sequence[Extraction], psd: Psd | None
) -> tuple[Sequence[Original], _Columns, _Columns]:
    from pycbc_dlwave.compression.originals import from_result

    originals = [from_result(result, psd) for result in results]
    columns = {
        name: np.array([getattr(result, name) for result in results]) for name in RESULT_COLUMNS
    }
    columns["channel"] = np.array([result.channel.encode(errors="replace") for result in results])
    layout = {
        "f_lower": [original.low for original in originals],
        "sample_rate": [original.strain.sample_rate for original in originals],
        "samples": [len(original.strain.samples) for original in originals],
        "start_time": [result.span.start for result in results],
        "to_one_megaparsec": [each.effective_distance / each.strain_scale for each in results],
    }
    return originals, columns, {name: np.array(values) for name, values in layout.items()}
