"""Find the binary neutron stars in long strain, from one detector or several."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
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
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import versions
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.options import DEFAULT_ALERT_RATE, DEFAULT_SCAN_RATE
from pycbc_dlwave.io.detectors import by_prefix
from pycbc_dlwave.io.segments import read_segments
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

if TYPE_CHECKING:
    from pycbc_dlwave.search.jobs import Detector

REPLAY_READ_SECONDS = 256


def _parser() -> argparse.ArgumentParser:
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
        type=at_least(0.0),
        metavar="PER_DAY",
        help=f"keep what is rarer; default: {DEFAULT_SCAN_RATE:g}, or {DEFAULT_ALERT_RATE:g} for "
        "alerts",
    )
    add(
        "--segment-files",
        nargs="+",
        default=[],
        metavar="[IFO:]FILE",
        help="the GPS times that are fit to use",
    )
    add(
        "--classifier",
        "--model-file",
        default="classifier",
        help="a model of the classifier preset",
    )
    add = parser.add_argument_group("how to run").add_mutually_exclusive_group().add_argument
    add("--processes", type=at_least(1), default=1, help="default: threads of this process")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://host:8786")
    add(
        "--early-warning",
        action="store_true",
        help="replay one detector a second at a time, and write its alerts",
    )
    inputs.add_strain_options(parser, several=True)
    inputs.add_psd_options(parser, "estimated from the data every few minutes")
    inputs.add_band_options(parser, "800 Hz, which is also the most")
    return parser


def _segments(names: Sequence[str], sources: Mapping[str, StrainSource]) -> dict[str, list[str]]:
    files, shared = by_prefix(names)
    if unknown := files.keys() - sources.keys():
        raise InputError(
            f"there are segments for {', '.join(unknown)}, and strain only for {', '.join(sources)}"
        )
    return {name: [*files.get(name, ()), *shared] for name in sources}


def _scan(options: argparse.Namespace) -> None:
    from pycbc_dlwave.search.api import scan_detectors
    from pycbc_dlwave.search.jobs import Detector

    check_hdf_name(options.output_file)
    sources = inputs.sources_from_options(options)
    detectors = {}
    for name, files in _segments(options.segment_files, sources).items():
        segments = (
            read_segments([span for file in files for span in read_segments(file)])
            if files
            else None
        )
        source = replace(sources[name], files=(*sources[name].files, *files))
        check_outputs([options.output_file], inputs.input_files(options, source))
        detectors[name] = Detector(source, inputs.settings_from_options(options, source), segments)
    rate = options.false_alarm_rate
    if options.early_warning:
        _replay(options, detectors, DEFAULT_ALERT_RATE if rate is None else rate)
        return
    share_cores_among_jobs()
    how = options.output_file, options.classifier, options.processes, options.scheduler
    print(
        scan_detectors(detectors, DEFAULT_SCAN_RATE if rate is None else rate, *how, progress=True)
    )
    print(f"triggers: {options.output_file}")


def _replay(options: argparse.Namespace, detectors: Mapping[str, "Detector"], rate: float) -> None:
    from pycbc_dlwave.detection.segments import check_source
    from pycbc_dlwave.search.chunks import usable_parts

    if options.classifier != "classifier":
        raise InputError("early warning uses no classifier; drop --classifier")
    if len(detectors) > 1:
        raise InputError(f"early warning watches one detector; choose from {', '.join(detectors)}")
    ((name, detector),) = detectors.items()
    check_source(detector.source)
    if not (parts := list(usable_parts(detector.source, detector.segments))):
        raise InputError(
            f"no segment holds enough of the strain, which covers GPS {detector.source.span}"
        )

    from tqdm import tqdm

    from pycbc_dlwave.search.early_warning.alerts import write_alerts
    from pycbc_dlwave.search.early_warning.api import EarlyWarning

    watch, alerts = EarlyWarning.with_settings(detector.settings, rate), []
    total = sum(int((part.core or part.span).duration) for part in parts)
    for second in tqdm(chain.from_iterable(map(_seconds, parts)), total=total, unit="s"):
        for alert in watch.feed(second):
            tqdm.write(f"alert at {alert}")
            alerts.append(alert)
    write_alerts(
        options.output_file, name, alerts, {"versions": versions(), "command": options.command}
    )
    print(f"{counted(len(alerts), 'alert')} in {total} s")
    print(f"alerts: {options.output_file}")


def _seconds(source: StrainSource) -> Iterator[StrainSource]:
    """Yield each whole second of the times that were asked for, read in longer blocks."""
    span = source.core or source.span
    for second in range(int(span.duration)):
        start = span.start + second
        if second % REPLAY_READ_SECONDS == 0:
            block = StrainSource.holding(source.read(Span(start, start + REPLAY_READ_SECONDS)))
        yield StrainSource.holding(block.read(Span(start, start + 1)))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_scan``."""
    return run(_parser(), _scan, arguments)
