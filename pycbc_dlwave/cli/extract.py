"""Extract the waveform of a binary-neutron-star merger from strain."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import (
    at_least,
    check_outputs,
    new_parser,
    run,
    share_cores_among_jobs,
)
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.options import check_fit_option
from pycbc_dlwave.detection.segments import is_one_stretch, searched_span
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.search.file import read_trigger_times
from pycbc_dlwave.types.strain import StrainSource

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.result import Extraction


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("extract", __doc__)
    gps = at_least(-1e10)
    add = parser.add_argument_group("one event").add_argument
    add(
        "--trigger-time",
        type=gps,
        help="GPS merger time, good to 1 s; default: search all the data",
    )
    add("--output-file", type=Path, help="the result, as .hdf")
    add("--output-frame-file", type=Path, help="the waveform and the residual, as .gwf")
    add("--plot-file", type=Path, help="a one-page plot, as .png, .pdf or .svg")
    many = parser.add_argument_group("many events")
    add = many.add_mutually_exclusive_group().add_argument
    add("--trigger-times", type=gps, nargs="+", metavar="GPS", help="merger times, good to 1 s")
    add(
        "--trigger-file",
        type=Path,
        help="of pycbc_dlwave_scan, or PyCBC's, whose loudest in each second is taken",
    )
    add = many.add_argument
    add("--trigger-snr-threshold", type=at_least(0.0), default=0, help="skip its quieter triggers")
    add("--output-dir", type=Path, help="gets a result for each; a rerun skips those done")
    inputs.add_model_option(parser)
    parser.add_argument(
        "--fit",
        nargs="?",
        const=True,
        default=False,
        metavar="APPROXIMANT",
        help="also store the best-fit physical waveform, by default of IMRPhenomD_NRTidal",
    )
    inputs.add_strain_options(parser)
    inputs.add_psd_options(parser, "estimated from the data")
    inputs.add_analysis_options(parser)
    return parser


def _extract(options: argparse.Namespace) -> None:
    many = bool(options.trigger_times or options.trigger_file)
    single = options.trigger_time, options.output_file, options.output_frame_file, options.plot_file
    if many and (not options.output_dir or any(value is not None for value in single)):
        raise InputError("many events take --output-dir, and none of the options for one event")
    if not many and (not options.output_file or options.output_dir):
        raise InputError("give --output-file; or, for many events, trigger times and --output-dir")
    source = inputs.source_from_options(options)
    settings = inputs.settings_from_options(options, source)
    model_path(options.model)
    check_fit_option(options.fit)
    (_extract_many if many else _extract_one)(options, source, settings)


def _extract_one(options: argparse.Namespace, source: StrainSource, settings: Settings) -> None:
    # Refuse what can be refused before Keras takes its seconds to load.
    searched_span(source, options.trigger_time)
    files = [*inputs.input_files(options, source), model_path(options.model)]
    check_outputs(
        [options.output_file, options.output_frame_file, options.plot_file],
        files,
        [options.plot_file],
    )
    if options.output_file.suffix == ".gwf":
        raise InputError("--output-file is HDF5; name a frame with --output-frame-file")
    if options.output_frame_file and options.output_frame_file.suffix != ".gwf":
        raise InputError(f"end the name of the frame {options.output_frame_file} in .gwf")

    from pycbc_dlwave.common.backend import untraced
    from pycbc_dlwave.extraction.api import extract_from

    with untraced(wanted=is_one_stretch(source, options.trigger_time)):
        result = extract_from(source, options.trigger_time, settings, options.model)
        _deliver(options, result.with_fit(options.fit))


def _deliver(options: argparse.Namespace, result: "Extraction") -> None:
    result.write(options.output_file)
    print(result)
    for note in result.notes:
        print(f"note: {note}")
    if result.fitted:
        print(f"fit: {result.fitted}")
    print(f"result: {options.output_file} (waveform over GPS {result.span})")
    if options.output_frame_file:
        result.write(options.output_frame_file)
        print(f"frame: {options.output_frame_file}")
    if options.plot_file:
        result.plot(options.plot_file)
        print(f"plot: {options.plot_file}")


def _extract_many(options: argparse.Namespace, source: StrainSource, settings: Settings) -> None:
    times = options.trigger_times or read_trigger_times(
        options.trigger_file, source.detector, options.trigger_snr_threshold
    )
    share_cores_among_jobs()

    from tqdm import tqdm

    from pycbc_dlwave.extraction.many import run_events
    from pycbc_dlwave.extraction.stores import Event, Failure
    from pycbc_dlwave.networks.model import load_model

    events = [Event.at(source, time, settings, SeriesStyle()) for time in dict.fromkeys(times)]
    model = load_model(options.model)
    outcomes = run_events(events, model, options.fit, options.output_dir, progress=True)
    failed = detected = earlier = 0
    for (outcome, is_new), event in zip(outcomes, events, strict=True):
        tqdm.write(f"{event.file_name}{'' if is_new else ' (done earlier)'}: {outcome}")
        failed += isinstance(outcome, Failure)
        detected += outcome.detected
        earlier += not is_new
    every = counted(len(events), "event")
    print(f"{every} in {options.output_dir}: {detected} detected, {earlier} done earlier")
    if failed:
        raise InputError(f"{failed} of {every} failed; the others' results are whole")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_extract``."""
    return run(_parser(), _extract, arguments)
