"""Compress a PyCBC parameter bank or our results into a small file, or expand one into a bank."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import check_outputs, new_parser, random_seed, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.compression.api import DEFAULT_MISMATCH, DEFAULT_MODEL, MISMATCH_RANGE, compress
from pycbc_dlwave.compression.codecs import CODECS, SVD
from pycbc_dlwave.compression.result import KIND, decompress
from pycbc_dlwave.templates.banks import LONGEST_SECONDS, MAX_TEMPLATES, START_RANGE


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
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
    least, most = MISMATCH_RANGE
    add(
        "--max-mismatch",
        type=within(least, most),
        default=DEFAULT_MISMATCH,
        help=f"of any waveform, from {least:g} to {most:g}; default: %(default)g",
    )
    add(
        "--codec",
        choices=CODECS,
        default=SVD,
        help="svd gives the smallest files; default: %(default)s",
    )
    add("--model", "--model-file", default=DEFAULT_MODEL, help="a model of the autoencoder preset")
    inputs.add_family_option(parser, "the input's own; for a bank, the first that holds it")

    add = parser.add_argument_group("for a bank (the defaults are its own columns)").add_argument
    add("--approximant", help="aligned-spin; or else IMRPhenomD_NRTidal")
    add(
        "--low-frequency-cutoff",
        type=within(*START_RANGE),
        help=f"from {START_RANGE}; or else that 100 s before each merger. With --decompress, it "
        f"replaces the cut of results to their last {LONGEST_SECONDS} s",
    )

    add = parser.add_argument_group("and back").add_argument
    add("--decompress", action="store_true", help="write a set as a bank that pycbc_inspiral reads")
    add(
        "--sample",
        type=within(1, MAX_TEMPLATES),
        metavar="COUNT",
        help=f"write that many new waveforms like a variational set's; at most {MAX_TEMPLATES:,}",
    )
    add("--seed", type=random_seed, default=0, help="below 2^32; default: %(default)s")
    inputs.add_psd_options(parser, "each result's own, or the Einstein Telescope's")
    return parser


def _run(options: argparse.Namespace) -> None:
    check_outputs([options.output_file], [*options.input_files, *inputs.input_files(options, None)])
    require_file(options.input_files[0])
    if options.decompress or options.sample:
        _decompress(options)
    else:
        _compress(options)


def _compress(options: argparse.Namespace) -> None:
    first = options.input_files[0]
    if kind_of(first) == KIND:
        raise InputError(f"{first} is compressed already; add --decompress to make a bank of it")
    waveforms = compress(
        options.input_files,
        options.output_file,
        options.max_mismatch,
        options.codec,
        psd=inputs.psd_from_options(options),
        approximant=options.approximant,
        low_frequency_cutoff=options.low_frequency_cutoff,
        model=options.model,
        family=options.family,
    )
    size = options.output_file.stat().st_size
    print(waveforms)
    print(f"set: {options.output_file} ({size} bytes, {size / len(waveforms):.0f} a waveform)")


def _decompress(options: argparse.Namespace) -> None:
    unused = options.approximant, inputs.psd_from_options(options)
    if len(options.input_files) > 1 or any(unused):
        raise InputError("give one set to decompress, and no approximant or noise curve")
    waveforms = decompress(options.input_files[0], options.family)
    if options.sample:
        waveforms = waveforms.sample(options.sample, options.seed)
    words = waveforms.write_bank(options.output_file, options.low_frequency_cutoff)
    print(waveforms)
    print(f"bank: {options.output_file}")
    print("pycbc_inspiral options:")
    print(shlex.join(["--bank-file", str(options.output_file), *words]))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_compress``."""
    return run(make_parser(), _run, arguments)
