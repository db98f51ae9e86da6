"""The options that name strain, noise curves and the analysis, under PyCBC's names."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pycbc_dlwave.bands.layout import segment_seconds
from pycbc_dlwave.cli.program import MAX_SEED, random_seed, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.settings import DEFAULT_BAND, NARROWEST_BAND, STRAIN_SCALE_RANGE
from pycbc_dlwave.family.file import DEFAULT_FAMILY, load_family
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io import strain_options
from pycbc_dlwave.io.choices import check_channel_name
from pycbc_dlwave.io.detectors import as_network, open_event_network
from pycbc_dlwave.io.noise_curves import model_curve, read_psd
from pycbc_dlwave.io.open_data import fetch_event_time
from pycbc_dlwave.io.series import MAX_GPS_TIME, MAX_SAMPLE_RATE, seconds_from
from pycbc_dlwave.io.strain_files import by_prefix, open_event, open_strain, split_prefix
from pycbc_dlwave.io.trigger_times import list_trigger_detectors
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

ZERO_NOISE = "zeroNoise"
DEFAULT_FAKE_OUTPUT_RATE = 4096
FAKE_SECONDS_AFTER = 16
"""Fake strain runs on this long after the last merger time, as far as any analysis looks."""
MAX_PAD_SECONDS = 4096.0
DISTANCE_SCALE_RANGE = (1e-9, 1e9)
MAX_PSD_COLUMN = 1000


def gps_time(text: str) -> float:
    """Read GPS seconds or a UTC time. This is the type of every option that is a time."""
    try:
        time = seconds_from(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if not abs(time) <= MAX_GPS_TIME:
        raise argparse.ArgumentTypeError(f"{text} is not a GPS time, up to {MAX_GPS_TIME:.0f} s")
    return time


def add_strain_options(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """Add the options that say where the strain of one detector, or of ``several``, comes from."""
    group = parser.add_argument_group("strain")
    origin = group.add_mutually_exclusive_group(required=True).add_argument
    origin(
        "--frame-files",
        nargs="+",
        metavar="[IFO:]FILE",
        help="GWF, HDF5, text, .npy, WAV, or lists of frames",
    )
    origin("--frame-cache", nargs="+", metavar="FILE", dest="frame_files", help="the same")
    origin("--event", metavar="NAME", help="fetch the open data of an event, such as GW170817")
    origin("--fake-strain", metavar="MODEL", help=f"Gaussian noise of a PSD model, or {ZERO_NOISE}")
    origin("--fake-strain-from-file", type=Path, metavar="FILE", help="the same, from an ASD file")

    add = group.add_argument
    add(
        "--channel-name",
        nargs="+" if several else None,
        help="a channel, or a detector such as H1; default: the only strain channel",
    )
    add("--gps-start-time", type=gps_time, help="the first merger time, in GPS seconds or UTC")
    add("--gps-end-time", type=gps_time, help="the last; default: all that the files cover")
    add(
        "--pad-data",
        type=within(0.0, MAX_PAD_SECONDS),
        default=8,
        help="the least seconds of fake strain either side; files are read as far as needed",
    )
    add(
        "--sample-rate",
        type=within(1, MAX_SAMPLE_RATE),
        help=f"resample to this; default: the files' rate, or {DEFAULT_FAKE_OUTPUT_RATE} if fake",
    )
    add(
        "--strain-high-pass",
        type=within(0.0, NARROWEST_BAND.low),
        default=0,
        help="start the band no lower than this",
    )
    add(
        "--strain-scale",
        type=within(*STRAIN_SCALE_RANGE),
        help="the factor by which the strain was multiplied; scaled strain needs it for a distance",
    )
    add(
        "--gating-file",
        metavar="[IFO:]FILE",
        help="rows of GPS time, half-width and taper to take out",
    )
    _add_simulation_options(add)


def _add_simulation_options(add: Callable[..., argparse.Action]) -> None:
    add("--fake-strain-seed", type=random_seed, default=0, help="default: %(default)s")
    add(
        "--fake-strain-flow",
        type=within(0.1, NARROWEST_BAND.low),
        default=1.0,
        help="default: %(default)s Hz",
    )
    add(
        "--fake-strain-sample-rate",
        type=within(1, strain_options.MAX_FAKE_SAMPLE_RATE),
        default=16384,
        help="before resampling; default: %(default)s Hz",
    )
    add("--injection-file", type=Path, help="PyCBC injections to add")
    add(
        "--injection-scale-factor",
        type=within(*DISTANCE_SCALE_RANGE),
        default=1.0,
        help="scales their distance",
    )


def add_psd_options(parser: argparse.ArgumentParser, default: str) -> None:
    """Add the options that name a noise curve."""
    group = parser.add_argument_group(f"noise curve (default: {default})")
    origin = group.add_mutually_exclusive_group().add_argument
    origin("--psd-model", metavar="MODEL", help="a PyCBC model, such as EinsteinTelescopeP1600143")
    origin("--psd-file", nargs="+", metavar="[IFO:]FILE", help="text, .npy, HDF5 or LIGO_LW XML")
    origin("--asd-file", nargs="+", metavar="[IFO:]FILE", help="the same, of amplitudes")
    origin("--psd-estimation", choices=["median"], help=argparse.SUPPRESS)
    group.add_argument(
        "--psd-column",
        type=within(1, MAX_PSD_COLUMN),
        help="in a wide table; the frequency is column 1",
    )
    group.add_argument(
        "--psd-detector",
        "--psd-file-xml-ifo-string",
        metavar="IFO",
        help="in a file of several; default: the channel's",
    )


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that names the networks. Workflows stage it under its second name."""
    parser.add_argument(
        "--model",
        "--model-file",
        default="aligned",
        help="a preset's name or a model file; default: %(default)s",
    )


def add_family_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that names the waveform family."""
    parser.add_argument(
        "--family",
        default=DEFAULT_FAMILY,
        help="a waveform family's name or file; default: %(default)s",
    )


def add_band_options(
    parser: argparse.ArgumentParser, high: str = "1800 Hz, or 0.83 of Nyquist if less"
) -> Callable[..., argparse.Action]:
    """Add the options of the analysis band, and return the means to add to their group."""
    add = parser.add_argument_group("analysis").add_argument
    add(
        "--low-frequency-cutoff",
        type=float,
        default=DEFAULT_BAND.low,
        help="default: %(default)g Hz",
    )
    add("--high-frequency-cutoff", type=float, help=f"default: {high}")
    return add


def add_analysis_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of the analysis band and the threshold."""
    add = add_band_options(parser)
    add(
        "--false-alarm-probability",
        type=float,
        default=DEFAULT_FALSE_ALARM_PROBABILITY,
        help="the detection threshold, for the span searched; default: %(default)g",
    )


def analysis_keywords(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords of the public calls, for those options that the parser has."""
    given = vars(options)
    keywords = {
        "psd": model_curve(options.psd_model) if options.psd_model else None,
        "psd_column": options.psd_column,
        "psd_detector": options.psd_detector,
        "low_frequency_cutoff": _find_low_cutoff(options),
        "high_frequency_cutoff": options.high_frequency_cutoff,
    }
    if options.psd_file:
        keywords["psd"] = _sort_curves(options.psd_file)
    if options.asd_file:
        keywords["asd"] = _sort_curves(options.asd_file)
    if given.get("gating_file"):
        keywords["gates"] = Path(split_prefix(options.gating_file)[1])
    if given.get("fake_strain") == ZERO_NOISE:
        keywords["noise_free"] = True
    for name in ("false_alarm_probability", "strain_scale", "family"):
        if given.get(name) is not None:
            keywords[name] = given[name]
    return keywords


def _find_low_cutoff(options: argparse.Namespace) -> float:
    """Return the start of the band, which lies above any high-pass and within any fake noise."""
    given = vars(options)
    cutoff = max(options.low_frequency_cutoff, given.get("strain_high_pass", 0))
    if given.get("fake_strain_from_file") or given.get("fake_strain") not in (None, ZERO_NOISE):
        # Below its noise, an injection would be loud enough to be gated as a glitch.
        return max(cutoff, options.fake_strain_flow)
    return cutoff


def _sort_curves(names: Sequence[str]) -> Path | dict[str, Path]:
    """Return the one file for all detectors, or each detector's own."""
    by_detector, shared = by_prefix(names)
    if len(names) == 1 and shared:
        return Path(shared[0])
    if len(by_detector) < len(names):
        raise InputError(
            f"the noise curves are {' '.join(names)}; give one file, or one for each detector, as "
            "in H1:FILE L1:FILE"
        )
    return {detector: Path(files[0]) for detector, files in by_detector.items()}


def psd_from_options(options: argparse.Namespace, detector: str = "") -> Psd | None:
    """Return the noise curve that the options name, if any."""
    if options.psd_model:
        return model_curve(options.psd_model)
    names = options.psd_file or options.asd_file
    if not names:
        return None
    return read_psd(
        _sort_curves(names),
        asd=not options.psd_file,
        column=options.psd_column,
        detector=options.psd_detector or detector,
    )


def input_files(options: argparse.Namespace, source: StrainSource | None) -> list[PathLike | None]:
    """Return the strain and noise files, which must not be written."""
    curves = [split_prefix(name)[1] for name in options.psd_file or options.asd_file or ()]
    return [*(source.files if source else ()), *curves]


def trigger_time(options: argparse.Namespace) -> float | None:
    """Return the merger time that was given, or else that of the named event, if there is one."""
    if options.trigger_time is None and options.event:
        return fetch_event_time(options.event)
    return options.trigger_time


def source_from_options(options: argparse.Namespace) -> StrainSource:
    """Return the strain that the options describe, without yet reading it."""
    channel = options.channel_name or _find_trigger_detector(options)
    if options.event:
        source = open_event(options.event, channel)
    elif options.frame_files:
        source = open_strain(options.frame_files, channel)
    else:
        source = _make_fake_source(options, channel or "", options.fake_strain_seed)
    return _apply_options(options, source)


def _find_trigger_detector(options: argparse.Namespace) -> str | None:
    """Return the one detector on offer that a trigger file has, if there is a choice to make."""
    trigger_file = vars(options).get("trigger_file")
    by_detector, _ = by_prefix(options.frame_files or ())
    if not trigger_file or not (options.event or len(by_detector) > 1):
        return None
    detectors = list_trigger_detectors(trigger_file)
    if by_detector:
        detectors = [detector for detector in detectors if detector in by_detector]
    return detectors[0] if len(detectors) == 1 else None


def sources_from_options(options: argparse.Namespace) -> dict[str, StrainSource]:
    """Return each detector's strain. Fake noise takes the next seed for each."""
    channels = options.channel_name or []
    seed = options.fake_strain_seed
    if options.event:
        sources = open_event_network(options.event, channels)
    elif options.frame_files:
        sources = as_network(options.frame_files, channels)
    elif channels:
        fakes = {
            channel: _make_fake_source(options, channel, (seed + index) % (MAX_SEED + 1))
            for index, channel in enumerate(channels)
        }
        sources = as_network(fakes, channels)
    else:
        sources = as_network(_make_fake_source(options, "", seed))
    return {detector: _apply_options(options, source) for detector, source in sources.items()}


def _apply_options(options: argparse.Namespace, source: StrainSource) -> StrainSource:
    """Bound the merger times, resample, and add the injections."""
    sample_rate = options.sample_rate
    if not sample_rate and not (options.frame_files or options.event):
        sample_rate = min(DEFAULT_FAKE_OUTPUT_RATE, source.sample_rate)
    if sample_rate:
        source = strain_options.resampled(source, sample_rate)
    start = options.gps_start_time
    end = options.gps_end_time
    if start is not None or end is not None:
        held = source.span
        wanted = Span(held.start if start is None else start, held.end if end is None else end)
        source = strain_options.restricted(source, wanted)
    if options.injection_file:
        source = strain_options.injected(
            source,
            options.injection_file,
            options.injection_scale_factor,
            noise_free=options.fake_strain == ZERO_NOISE,
        )
    files = list(source.files)
    if options.gating_file:
        detector, gating_file = split_prefix(options.gating_file)
        if detector and source.detector not in ("", detector):
            raise InputError(
                f"the gates are for {detector}, but they would also apply to {source.detector}; "
                f"drop '{detector}:' to gate every detector"
            )
        files.append(gating_file)
    if options.fake_strain_from_file:
        files.append(str(options.fake_strain_from_file))
    return replace(source, files=tuple(files))


def _make_fake_source(options: argparse.Namespace, channel: str, seed: int) -> StrainSource:
    """Return noise that starts early enough to hold the whole inspiral of the first merger."""
    start = options.gps_start_time
    end = options.gps_end_time
    if start is None or end is None or start >= end:
        raise InputError("fake strain needs --gps-start-time and a later --gps-end-time")
    family = load_family(vars(options).get("family", DEFAULT_FAMILY))
    before = max(options.pad_data, segment_seconds(family.duration))
    after = max(options.pad_data, FAKE_SECONDS_AFTER)
    psd = None
    if options.fake_strain_from_file:
        psd = read_psd(options.fake_strain_from_file, asd=True, column=options.psd_column)
    elif options.fake_strain != ZERO_NOISE:
        psd = model_curve(options.fake_strain)
    check_channel_name(channel)
    source = strain_options.fake_source(
        psd,
        Span(start - before, end + after),
        options.fake_strain_sample_rate,
        seed,
        options.fake_strain_flow,
    )
    return replace(source, channel=channel)
