"""Find the binary neutron stars in long strain, from one detector or several."""

import argparse
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import (
    check_outputs,
    load_keras,
    new_parser,
    run,
    share_cores_among_jobs,
    share_memory_among_jobs,
    within,
)
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.family.file import WHOLE_SIGNAL_FAMILY
from pycbc_dlwave.io.choices import CHANNEL_OPTION, list_names
from pycbc_dlwave.io.strain_files import by_prefix
from pycbc_dlwave.search.options import (
    DEFAULT_ALERT_RATE,
    DEFAULT_SCAN_RATE,
    MAX_FALSE_ALARM_RATE,
    MAX_PROCESSES,
    SHIPPED_CLASSIFIER,
)
from pycbc_dlwave.simulation.response import site
from pycbc_dlwave.types.strain import StrainSource


def add_segment_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that names segment lists."""
    parser.add_argument(
        "--segment-files",
        nargs="+",
        default=[],
        metavar="[IFO:]FILE",
        help="the GPS times that are fit to use; an empty list turns a detector off",
    )


def add_running_options(parser: argparse.ArgumentParser) -> Callable[..., argparse.Action]:
    """Add the options that say where chunks run, and return the means to add another way."""
    add = parser.add_argument_group("how to run").add_mutually_exclusive_group().add_argument
    add(
        "--processes",
        type=within(1, MAX_PROCESSES),
        default=1,
        help="start this many; default: use threads of this process",
    )
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, as HOST:PORT")
    return add


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("scan", __doc__)
    add = parser.add_argument
    add(
        "--output-file",
        type=Path,
        required=True,
        help="the triggers, as .hdf; a rerun resumes a stopped run",
    )
    add(
        "--false-alarm-rate",
        type=within(0.0, MAX_FALSE_ALARM_RATE),
        metavar="PER_DAY",
        help=f"keep what is rarer; default: {DEFAULT_SCAN_RATE:g}, or {DEFAULT_ALERT_RATE:g} for "
        "alerts",
    )
    add_segment_option(parser)
    add(
        "--classifier",
        "--model-file",
        help=f"{SHIPPED_CLASSIFIER}, or a model file of that preset; default: none",
    )
    add("--plot-file", type=Path, help="the events over time, and their count against noise's")
    inputs.add_family_option(parser, f"any classifier's, or else {WHOLE_SIGNAL_FAMILY}")
    add_running_options(parser)(
        "--early-warning",
        action="store_true",
        help="replay the strain a second at a time, and write its alerts",
    )
    add("--sky-map-dir", type=Path, help="with --early-warning: write each alert's sky map there")
    inputs.add_strain_options(parser, several=True)
    inputs.add_psd_options(parser, "estimated from the data every quarter of an hour")
    inputs.add_band_options(parser, "800 Hz, which is also the most", whole_signal=True)
    return parser


def sort_segment_files(names: Sequence[str], detectors: Collection[str]) -> dict[str, list[str]]:
    """Return the segment files of each detector that has any."""
    by_detector, shared = by_prefix(names)
    unknown = [name for name in by_detector if name not in detectors]
    if unknown:
        raise InputError(
            f"there are segments for {list_names(unknown)}, and strain only for "
            f"{list_names(list(detectors))}; name the strain's detector with {CHANNEL_OPTION}"
        )
    files = {name: [*by_detector.get(name, ()), *shared] for name in detectors}
    return {name: own for name, own in files.items() if own}


def _search(options: argparse.Namespace) -> None:
    check_hdf_name(options.output_file)
    sources = inputs.sources_from_options(options)
    segments = sort_segment_files(options.segment_files, sources)
    if options.sky_map_dir and not options.early_warning:
        raise InputError(
            "--sky-map-dir is for --early-warning; pycbc_dlwave_estimate maps an event"
        )
    if options.early_warning:
        _replay(options, sources, segments)
    else:
        _scan(options, sources, segments)


def _scan(
    options: argparse.Namespace,
    sources: Mapping[str, StrainSource],
    segments: Mapping[str, list[str]],
) -> None:
    files = [name for source in sources.values() for name in inputs.input_files(options, source)]
    check_outputs([options.output_file, options.plot_file], files, [options.plot_file])
    share_cores_among_jobs()
    share_memory_among_jobs()
    load_keras()

    from pycbc_dlwave.search.api import scan

    rate = options.false_alarm_rate
    triggers = scan(
        sources,
        segments=segments,
        false_alarm_rate=DEFAULT_SCAN_RATE if rate is None else rate,
        output=options.output_file,
        classifier=options.classifier,
        processes=options.processes,
        scheduler=options.scheduler,
        **inputs.analysis_keywords(options),
    )
    print(triggers)
    print(f"triggers: {options.output_file}")
    if options.plot_file:
        triggers.plot(options.plot_file)
        print(f"plot: {options.plot_file}")


def _replay(
    options: argparse.Namespace,
    sources: Mapping[str, StrainSource],
    segments: Mapping[str, list[str]],
) -> None:
    from tqdm import tqdm

    from pycbc_dlwave.search.detectors import input_files, open_detectors

    if options.classifier or options.plot_file:
        raise InputError("early warning takes neither --classifier nor --plot-file; drop that")
    keywords = inputs.analysis_keywords(options)
    detectors = open_detectors(sources, segments=segments, **keywords)
    files = input_files(detectors.values())
    check_outputs([options.output_file], files)
    if options.sky_map_dir:
        for source in sources.values():
            if not source.detector:
                raise InputError(f"a sky map needs the strain's detector; give {CHANNEL_OPTION}")
            site(source.detector)
        options.sky_map_dir.mkdir(parents=True, exist_ok=True)
    load_keras()

    from pycbc_dlwave.early_warning.api import EarlyWarning
    from pycbc_dlwave.early_warning.file import write_alerts
    from pycbc_dlwave.early_warning.replay import Replay

    rate = DEFAULT_ALERT_RATE if options.false_alarm_rate is None else options.false_alarm_rate
    watch = EarlyWarning(false_alarm_rate=rate, **keywords)
    replay = Replay(detectors)
    alerts = []
    for piece in tqdm(replay, total=replay.seconds, unit="s", disable=None):
        for alert in filter(replay.is_asked_for, watch.feed(piece)):
            tqdm.write(f"alert at {alert}")
            alerts.append(alert)
    made_by = provenance(command=options.command, input_files=files, false_alarm_rate=rate)
    family = next(iter(detectors.values())).settings.family
    write_alerts(options.output_file, list(detectors), alerts, family, made_by)
    print(f"{counted(len(alerts), 'alert')} in {replay.seconds} s")
    print(f"alerts: {options.output_file}")
    if options.sky_map_dir:
        for index, alert in enumerate(alerts):
            alert.write_sky_map(options.sky_map_dir / f"alert-{index}.multiorder.fits")
        print(f"sky maps: {options.sky_map_dir}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_scan``."""
    return run(make_parser(), _search, arguments)
