"""Write frames of noise with the Einstein Telescope's neutron stars in it, and list those."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import at_least, new_parser, random_seed, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.types.span import Span

if TYPE_CHECKING:
    from pycbc_dlwave.simulation.mock_data import MockData

FRAME_SECONDS = 2048
SAMPLE_RATES = (2048, 4096, 8192, 16384)
MAX_SECONDS = 31 * 86_400
LEAST_INTERVAL_SECONDS = 5.0
"""Signals last for hours, so at this interval hundreds are held at once."""
INJECTION_FILE = "injections.hdf"
LISTED_SNR = 8


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("mock_data", __doc__, networks=False)
    add = parser.add_argument
    add("--output-dir", type=Path, required=True, help=f"for the frames and {INJECTION_FILE}")
    add(
        "--duration",
        type=within(1, MAX_SECONDS),
        default=FRAME_SECONDS,
        help="in seconds; default: %(default)s",
    )
    add(
        "--gps-start-time",
        type=inputs.gps_time,
        default=1_400_000_000,
        help="of the first frame; default: %(default)s",
    )
    add(
        "--detectors",
        nargs="+",
        default=["E1", "E2", "E3"],
        metavar="IFO",
        help="any that PyCBC knows; default: E1 E2 E3",
    )
    add(
        "--sample-rate",
        type=int,
        choices=SAMPLE_RATES,
        default=8192,
        help="in Hz; default: %(default)s",
    )
    add(
        "--seed",
        type=random_seed,
        default=0,
        help="of the noise and the sources; default: %(default)s",
    )
    rate = parser.add_mutually_exclusive_group().add_argument
    rate(
        "--mean-interval",
        type=at_least(LEAST_INTERVAL_SECONDS),
        default=45.0,
        metavar="SECONDS",
        help="between mergers; default: %(default)g",
    )
    rate("--noise-only", action="store_true", help="add no signals")
    inputs.add_psd_options(parser, EINSTEIN_TELESCOPE)
    return parser


def _mock_data(options: argparse.Namespace) -> "MockData":
    from pycbc_dlwave.simulation.mock_data import MockData
    from pycbc_dlwave.simulation.response import site

    if options.gps_start_time < 0 or options.gps_start_time % 1:
        raise InputError(f"--gps-start-time is {options.gps_start_time}; give a whole GPS second")
    psds = {}
    for name in options.detectors:
        site(name)
        psds[name] = inputs.psd_from_options(options, name) or model_curve(EINSTEIN_TELESCOPE)
    span = Span(0, options.duration).shifted(options.gps_start_time)
    interval = math.inf if options.noise_only else options.mean_interval
    return MockData(psds, span, options.sample_rate, options.seed, interval)


def _write(options: argparse.Namespace) -> None:
    from tqdm import tqdm

    from pycbc_dlwave.common.provenance import provenance
    from pycbc_dlwave.io.frames import frame_name, write_frame
    from pycbc_dlwave.simulation.injection_list import write_injections

    mock = _mock_data(options)
    folder = options.output_dir
    if folder.is_dir() and (any(folder.glob("*.gwf")) or (folder / INJECTION_FILE).exists()):
        raise InputError(f"{folder} already holds frames or injections; name an empty folder")
    folder.mkdir(parents=True, exist_ok=True)
    injections = []
    count = math.ceil(options.duration / FRAME_SECONDS)
    for strains, own in tqdm(mock.frames(FRAME_SECONDS), total=count, unit="frame", disable=None):
        injections += own
        for name, strain in strains.items():
            write_frame(
                folder / frame_name(name, "STRAIN", strain.span), {f"{name}:STRAIN": strain}
            )
    made_by = provenance(command=options.command, seed=options.seed)
    write_injections(folder / INJECTION_FILE, injections, list(mock.psds), made_by)

    snrs = np.array([each.snr for each in injections if each.tc < mock.span.end])
    print(f"{options.duration} s of {', '.join(mock.psds)} hold {counted(len(snrs), 'merger')}")
    if len(snrs):
        loud = np.sum(snrs > LISTED_SNR)
        print(f"{loud} pass a network SNR of {LISTED_SNR}; the loudest has {snrs.max():.1f}")
    print(f"frames: {folder / '*.gwf'}")
    later = len(injections) - len(snrs)
    print(f"injections: {folder / INJECTION_FILE}, with {later} more that merge after the data end")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_mock_data``."""
    return run(make_parser(), _write, arguments)
