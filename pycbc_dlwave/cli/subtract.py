"""Take a scan's signals out of the strain, and write the cleaned frames and a catalogue."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import (
    load_keras,
    new_parser,
    run,
    share_cores_among_jobs,
    share_memory_among_jobs,
)
from pycbc_dlwave.cli.scan import add_running_options, add_segment_option, sort_segment_files
from pycbc_dlwave.io.detectors import as_network


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("subtract", __doc__)
    add = parser.add_argument
    add("--frame-files", nargs="+", required=True, metavar="[IFO:]FILE", help="what was scanned")
    add("--trigger-file", type=Path, required=True, help="from pycbc_dlwave_scan")
    add(
        "--output-dir",
        type=Path,
        required=True,
        help="for the frames and catalogue.hdf; a rerun resumes a stopped run",
    )
    add("--channel-name", nargs="+", action="extend", help="default: each file's strain channel")
    add_segment_option(parser)
    inputs.add_cleaning_options(add)
    inputs.add_family_option(parser, "the triggers' own")
    add_running_options(parser)
    inputs.add_psd_options(parser, "estimated from the data every quarter of an hour")
    inputs.add_band_options(parser, whole_signal=True)
    return parser


def _subtract(options: argparse.Namespace) -> None:
    sources = as_network(options.frame_files, options.channel_name)
    share_cores_among_jobs()
    share_memory_among_jobs()
    load_keras()

    from pycbc_dlwave.subtraction.api import CATALOGUE_FILE, subtract

    catalogue = subtract(
        sources,
        options.trigger_file,
        segments=sort_segment_files(options.segment_files, sources),
        output_dir=options.output_dir,
        processes=options.processes,
        scheduler=options.scheduler,
        **inputs.analysis_keywords(options),
    )
    print(catalogue)
    print(f"frames: {options.output_dir / '*.gwf'}")
    print(f"catalogue: {options.output_dir / CATALOGUE_FILE}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_subtract``."""
    return run(make_parser(), _subtract, arguments)
