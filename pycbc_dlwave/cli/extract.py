"""Extract the waveform of a neutron-star merger from the strain of one or several detectors."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.one_event import as_strain, checked_keywords, find_searched_spans, is_brief
from pycbc_dlwave.cli.program import (
    MAX_SNR,
    check_outputs,
    load_keras,
    new_parser,
    run,
    share_cores_among_jobs,
    within,
)
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import kind_of
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.options import check_fit_option
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import WHOLE_SIGNAL_FAMILY, family_of
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.types.strain import StrainSource

if TYPE_CHECKING:
    from pycbc_dlwave.extraction.network_result import Extractions
    from pycbc_dlwave.extraction.result import Extraction


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("extract", __doc__)
    add = parser.add_argument_group("one event").add_argument
    add(
        "--trigger-time",
        type=inputs.gps_time,
        help="GPS or UTC merger time, good to 1 s; default: search all the data",
    )
    add("--output-file", type=Path, help="the result, as .hdf")
    add("--output-frame-file", type=Path, help="the waveform and the residual, as .gwf")
    add("--plot-file", type=Path, help="a one-page plot, as .png, .pdf or .svg")
    many = parser.add_argument_group("many events")
    add = many.add_mutually_exclusive_group().add_argument
    add(
        "--trigger-times",
        type=inputs.gps_time,
        nargs="+",
        metavar="GPS",
        help="merger times, good to 1 s",
    )
    add(
        "--trigger-file",
        type=Path,
        help="from pycbc_dlwave_scan; or PyCBC's triggers or a coinc.xml, one in each second",
    )
    add = many.add_argument
    add(
        "--trigger-snr-threshold",
        type=within(0.0, MAX_SNR),
        default=0,
        help="skip the trigger file's triggers under this SNR",
    )
    add("--output-dir", type=Path, help="gets a result for each; a rerun skips those done")
    inputs.add_model_option(parser)
    inputs.add_family_option(parser, "the model's own")
    parser.add_argument(
        "--fit",
        nargs="?",
        const=True,
        default=False,
        metavar="APPROXIMANT",
        help="also store the best-fit physical waveform, by default of IMRPhenomD_NRTidal",
    )
    inputs.add_strain_options(parser, several=True)
    inputs.add_psd_options(parser, "estimated from the data")
    inputs.add_analysis_options(parser, whole_signal=True)
    return parser


def _extract(options: argparse.Namespace) -> None:
    is_many = bool(options.trigger_times or options.trigger_file)
    for_one = ("trigger_time", "output_file", "output_frame_file", "plot_file")
    if is_many and (not options.output_dir or any(vars(options)[x] is not None for x in for_one)):
        raise InputError("many events take --output-dir, and none of the options for one event")
    if not is_many and (not options.output_file or options.output_dir):
        raise InputError("give --output-file; or, for many events, trigger times and --output-dir")
    # Refuse what can be refused before Keras takes its seconds to load.
    sources = inputs.sources_from_options(options)
    family = _expected_family(options)
    keywords = checked_keywords(options, sources, family)
    check_fit_option(options.fit)
    if is_many:
        _extract_many(options, sources, keywords)
    else:
        _extract_one(options, sources, keywords)


def _expected_family(options: argparse.Namespace) -> Family:
    """Return the family that the extraction will use, as far as it can be told without Keras."""
    path = model_path(options.model)
    return family_of(path, options.family or (None if kind_of(path) else WHOLE_SIGNAL_FAMILY))


def _extract_one(
    options: argparse.Namespace, sources: Mapping[str, StrainSource], keywords: dict[str, Any]
) -> None:
    time = inputs.trigger_time(options)
    searched = find_searched_spans(sources, time, _expected_family(options))
    files = [name for source in sources.values() for name in inputs.input_files(options, source)]
    check_outputs(
        [options.output_file, options.output_frame_file, options.plot_file],
        [*files, model_path(options.model)],
        [options.plot_file],
    )
    if options.output_file.suffix == ".gwf":
        raise InputError("--output-file is HDF5; name a frame with --output-frame-file")
    if options.output_frame_file and options.output_frame_file.suffix != ".gwf":
        raise InputError(f"end the name of the frame {options.output_frame_file} in .gwf")
    load_keras()

    from pycbc_dlwave.common.backend import untraced
    from pycbc_dlwave.extraction.api import extract

    with untraced(wanted=is_brief(searched)):
        strain = as_strain(sources)
        _deliver(options, extract(strain, time, model=options.model, fit=options.fit, **keywords))


def _deliver(options: argparse.Namespace, result: "Extraction | Extractions") -> None:
    result.write(options.output_file)
    print(result)
    for note in result.notes:
        print(f"note: {note}")
    if result.fitted:
        print(f"fit: {result.fitted}")
    loudest = result.loudest if isinstance(result, Mapping) else result
    print(f"result: {options.output_file} (waveform over GPS {loudest.span})")
    if options.output_frame_file:
        result.write(options.output_frame_file)
        print(f"frame: {options.output_frame_file}")
    if options.plot_file:
        result.plot(options.plot_file)
        print(f"plot: {options.plot_file}")


def _extract_many(
    options: argparse.Namespace, sources: Mapping[str, StrainSource], keywords: dict[str, Any]
) -> None:
    share_cores_among_jobs()
    load_keras()

    from tqdm import tqdm

    from pycbc_dlwave.extraction import many

    triggers = many.read_triggers(
        options.trigger_file or dict.fromkeys(options.trigger_times),
        [source.detector for source in sources.values()],
        options.family,
        options.trigger_snr_threshold,
    )
    requests = many.plan(as_strain(sources), triggers, model=options.model, **keywords)
    failed = 0
    detected = 0
    earlier = 0
    for outcome in many.run(
        requests, options.model, options.fit, options.output_dir, progress=True
    ):
        name = outcome.path.name if outcome.path else "an event"
        remark = " (done earlier)" if outcome.done_earlier else ""
        tqdm.write(f"{name}{remark}: {outcome.result}")
        if isinstance(outcome.result, many.Failure):
            failed += 1
            continue
        for note in outcome.result.notes:
            tqdm.write(f"  note: {note}")
        detected += outcome.result.detected
        earlier += outcome.done_earlier
    every = counted(len(requests), "event")
    print(f"{every} in {options.output_dir}: {detected} detected, {earlier} done earlier")
    if failed:
        raise InputError(f"{failed} of {every} failed; the others' results are whole")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_extract``."""
    return run(make_parser(), _extract, arguments)
