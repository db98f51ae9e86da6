"""Write results as a template bank that an unmodified pycbc_inspiral reads."""

import argparse
import shlex
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli.inputs import add_family_option
from pycbc_dlwave.cli.program import check_outputs, new_parser, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.extraction.export import BANK_KINDS, export
from pycbc_dlwave.family.file import family_of
from pycbc_dlwave.templates.banks import (
    LONGEST_SECONDS,
    MAX_TEMPLATES,
    START_RANGE,
    check_bank_name,
    upgrade_bank,
)


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("export", __doc__, networks=False)
    add = parser.add_argument
    add(
        "--input-files",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="result files; with --upgrade, a bank",
    )
    add(
        "--output-file",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="the bank, as .hdf; several names share the templates among them",
    )
    add(
        "--template",
        choices=BANK_KINDS,
        default=BANK_KINDS[0],
        help="the networks' waveform, the best-fit physical one, or an ordinary bank of that "
        "fit's parameters; default: %(default)s",
    )
    add("--approximant", help="to fit; default: that of a stored fit, or the best of the family's")
    add(
        "--low-frequency-cutoff",
        type=within(*START_RANGE),
        metavar="HZ",
        help=f"where templates start, from {START_RANGE}; default: each is cut to its last "
        f"{LONGEST_SECONDS} s or less",
    )
    add(
        "--templates-per-bank",
        type=within(1, MAX_TEMPLATES),
        metavar="N",
        help=f"split into numbered banks; at most {MAX_TEMPLATES:,}",
    )
    add(
        "--upgrade",
        action="store_true",
        help="write a bank of an earlier release again, as PyCBC needs it from 2.12 on",
    )
    add_family_option(parser, "each result's own")
    return parser


def _export(options: argparse.Namespace) -> None:
    check_outputs(options.output_file, options.input_files)
    if options.upgrade:
        _upgrade(options)
        return
    written = export(
        options.input_files,
        options.output_file,
        options.template,
        approximant=options.approximant,
        templates_per_bank=options.templates_per_bank,
        low_frequency_cutoff=options.low_frequency_cutoff,
        family=options.family,
    )
    for path, count in written.files.items():
        print(f"bank: {path} ({counted(count, 'template')})")
    for note in written.notes:
        print(f"note: {note}")
    print("options for pycbc_inspiral, beside those for its strain, PSD and thresholds:")
    for path in written.files:
        print(" ", shlex.join(["--bank-file", str(path), *written.inspiral_options]))


def _upgrade(options: argparse.Namespace) -> None:
    if len(options.input_files) > 1 or len(options.output_file) > 1:
        raise InputError("--upgrade takes one bank, and one name for the new one")
    (path,) = options.input_files
    (output,) = options.output_file
    check_bank_name(output)
    entries = upgrade_bank(path, output, family_of(path, options.family))
    print(f"bank: {output} ({counted(len(entries), 'template')})")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_export``."""
    return run(make_parser(), _export, arguments)
