"""Compress a PyCBC parameter bank or our results into a small file, or expand one into a bank."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.compression.api import DEFAULT_MISMATCH, compress
from pycbc_dlwave.compression.codecs import CODECS
from pycbc_dlwave.compression.file import KIND
from pycbc_dlwave.compression.result import decompress


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("compress", __doc__)
    add = parser.add_argument
    add(
        "--input-files",
        "--bank-file",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="a bank, or results; with --decompress, a set",
    )
    add(
        "--output-file",
        type=Path,
        required=True,
        help="the set, or with --decompress a bank, as .hdf",
    )
    add(
        "--max-mismatch",
        type=float,
        default=DEFAULT_MISMATCH,
        help="of any waveform; default: %(default)g",
    )
    add("--codec", choices=CODECS, default=CODECS[0], help="default: %(default)s")
    add("--model", "--model-file", default="autoencoder", help="a model of the autoencoder preset")
    add = parser.add_argument_group("for a bank (the defaults are its own columns)").add_argument
    add("--approximant", help="aligned-spin; or else IMRPhenomD_NRTidal")
    add("--low-frequency-cutoff", type=float, help="or else that 100 s before each merger")
    add = parser.add_argument_group("and back").add_argument
    add("--decompress", action="store_true", help="write a set as a bank that pycbc_inspiral reads")
    add(
        "--sample",
        type=at_least(1),
        metavar="COUNT",
        help="write that many new waveforms like a variational set's",
    )
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    inputs.add_psd_options(parser, "each result's own, or the Einstein Telescope's")
    return parser


def _compress(options: argparse.Namespace) -> None:
    first, output = options.input_files[0], options.output_file
    check_outputs([output], [*options.input_files, *inputs.input_files(options, None)])
    require_file(first)
    if options.decompress or options.sample:
        given = (
            options.approximant,
            options.low_frequency_cutoff,
            inputs.psd_from_options(options),
        )
        if len(options.input_files) > 1 or any(given):
            raise InputError(
                "give one set to decompress, and no approximant, cutoff or noise curve"
            )
        waveforms = decompress(first)
        waveforms = waveforms.sample(options.sample, options.seed) if options.sample else waveforms
        words = waveforms.write_bank(output)
        print(f"{waveforms}\nbank: {output}\npycbc_inspiral options:")
        print("--bank-file", output, *words)
        return
    if kind_of(first) == KIND:
        raise InputError(f"{first} is compressed already; add --decompress to make a bank of it")
    choices = {
        name: getattr(options, name) for name in ("approximant", "low_frequency_cutoff", "model")
    }
    psd = inputs.psd_from_options(options)
    waveforms = compress(
        options.input_files, output, options.max_mismatch, options.codec, psd=psd, **choices
    )
    size = output.stat().st_size
    print(f"{waveforms}\nset: {output} ({size} bytes, {size / len(waveforms):.0f} a waveform)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_compress``."""
    return run(_parser(), _compress, arguments)
