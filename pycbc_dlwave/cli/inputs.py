"""The options that name strain, noise curves and the analysis, under PyCBC's names."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.cli.program import MAX_SEED, random_seed, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.settings import DEFAULT_BAND, NARROWEST_BAND, STRAIN_SCALE_RANGE
from pycbc_dlwave.family.file import DEFAULT_FAMILY
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io import strain_options
from pycbc_dlwave.io.choices import check_channel_name
from pycbc_dlwave.io.detectors import as_network, open_event_network
from pycbc_dlwave.io.injections import Injections
from pycbc_dlwave.io.noise_curves import model_curve, read_psd
from pycbc_dlwave.io.open_data import fetch_event_time
from pycbc_dlwave.io.series import MAX_GPS_TIME, MAX_SAMPLE_RATE, seconds_from
from pycbc_dlwave.io.strain_files import by_prefix, open_event, open_strain, split_prefix
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

ZERO_NOISE = "zeroNoise"
DEFAULT_FAKE_OUTPUT_RATE = 4096
FAKE_SECONDS_AFTER = 16
"""Fake strain runs on this long after the last merger time, as far as any analysis looks."""
MAX_PAD_SECONDS = 86_400.0
LOWEST_CUTOFF_HZ = 3.0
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
    origin(
        "--frame-cache",
        nargs="+",
        metavar="FILE",
        dest="frame_files",
        help="another name for --frame-files",
    )
    origin("--event", metavar="NAME", help="fetch the open data of an event, such as GW170817")
    origin("--fake-strain", metavar="MODEL", help=f"Gaussian noise of a PSD model, or {ZERO_NOISE}")
    origin(
        "--fake-strain-from-file", type=Path, metavar="FILE", help="Gaussian noise of an ASD file"
    )

    add = group.add_argument
    add(
        "--channel-name",
        nargs="+" if several else None,
        action="extend" if several else "store",  # A workflow's job may repeat the option.
        help="a channel, or a detector such as H1; default: each file's only strain channel",
    )
    add("--gps-start-time", type=gps_time, help="the first merger time, in GPS seconds or UTC")
    add(
        "--gps-end-time",
        type=gps_time,
        help="the last merger time; default: all that the files cover",
    )
    add(
        "--pad-data",
        type=within(0.0, MAX_PAD_SECONDS),
        default=8,
        help="seconds of fake strain to add before and after the GPS times; files need no pad",
    )
    add(
        "--sample-rate",
        type=within(1, MAX_SAMPLE_RATE),
        help=f"Hz to resample to; default: the files' rate, or {DEFAULT_FAKE_OUTPUT_RATE} if fake",
    )
    add(
        "--strain-high-pass",
        type=within(0.0, NARROWEST_BAND.low),
        default=0,
        help="start the band no lower than this, in Hz",
    )
    add_cleaning_options(add)
    _add_simulation_options(add)


def add_cleaning_options(add: Callable[..., argparse.Action]) -> None:
    """Add the options that give the strain's scale and its gates."""
    add(
        "--strain-scale",
        type=within(*STRAIN_SCALE_RANGE),
        help="the factor by which the strain was multiplied; scaled strain needs it for a distance",
    )
    add(
        "--gating-file",
        nargs="+",
        metavar="[IFO:]FILE",
        help="rows of GPS time, half-width and taper to take out",
    )


def _add_simulation_options(add: Callable[..., argparse.Action]) -> None:
    add(
        "--fake-strain-seed", type=random_seed, default=0, help="of the noise; default: %(default)s"
    )
    add(
        "--fake-strain-flow",
        type=within(0.1, NARROWEST_BAND.low),
        default=1.0,
        help="where the noise starts; default: %(default)s Hz",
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
        help="multiplies the injections' distances",
    )


def add_psd_options(parser: argparse.ArgumentParser, default: str) -> None:
    """Add the options that name a noise curve."""
    group = parser.add_argument_group(f"noise curve (default: {default})")
    origin = group.add_mutually_exclusive_group().add_argument
    origin("--psd-model", metavar="MODEL", help="a PyCBC model, such as EinsteinTelescopeP1600143")
    origin(
        "--psd-file",
        nargs="+",
        metavar="[IFO:]FILE",
        help="a PSD, as text, .npy, HDF5 or LIGO_LW XML",
    )
    origin("--asd-file", nargs="+", metavar="[IFO:]FILE", help="an ASD, in the same formats")
    origin("--psd-estimation", choices=["median"], help=argparse.SUPPRESS)
    group.add_argument(
        "--psd-column",
        type=within(1, MAX_PSD_COLUMN),
        help="the curve's column in a wide table, where the frequency is column 1",
    )
    group.add_argument(
        "--psd-detector",
        "--psd-file-xml-ifo-string",
        metavar="IFO",
        help="whose curve to take from a file of several; default: the channel's",
    )


def add_model_option(parser: argparse.ArgumentParser) -> None:
    """Add the option that names the networks. Workflows stage it under its second name."""
    parser.add_argument(
        "--model",
        "--model-file",
        default="aligned",
        help="a preset's name or a model file; default: %(default)s",
    )


def add_family_option(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    """Add the option that names the waveform family.

    ``default`` says in words where the family comes from, if leaving the option out gives None.
    """
    parser.add_argument(
        "--family",
        default=None if default else DEFAULT_FAMILY,
        help=f"a waveform family's name or file; default: {default or DEFAULT_FAMILY}",
    )


def add_band_options(
    parser: argparse.ArgumentParser,
    high: str = "1800 Hz, or 0.83 of Nyquist if less",
    *,
    whole_signal: bool = False,
) -> Callable[..., argparse.Action]:
    """Add the options of the analysis band, and return the means to add to their group.

    For an analysis of the ``whole_signal``, the band's start is None by default.
    """
    add = parser.add_argument_group("analysis").add_argument
    chosen = f"from {LOWEST_CUTOFF_HZ:g} Hz up; default: as low as the signal can be heard"
    add(
        "--low-frequency-cutoff",
        type=float,
        default=None if whole_signal else DEFAULT_BAND.low,
        help="where the band starts, " + (chosen if whole_signal else "by default %(default)g Hz"),
    )
    add("--high-frequency-cutoff", type=float, help=f"where the band ends; default: {high}")
    return add


def add_analysis_options(parser: argparse.ArgumentParser, *, whole_signal: bool = False) -> None:
    """Add the options of the analysis band and the threshold."""
    add = add_band_options(parser, whole_signal=whole_signal)
    add(
        "--false-alarm-probability",
        type=float,
        default=DEFAULT_FALSE_ALARM_PROBABILITY,
        help="the detection threshold, for the span searched; default: %(default)g",
    )


def analysis_keywords(
    options: argparse.Namespace, lowest_default: float = LOWEST_CUTOFF_HZ
) -> dict[str, Any]:
    """Return the keywords of the public calls, for those options that the parser has.

    With no cutoff given, the call starts its band at ``lowest_default`` Hz or above.
    """
    given = vars(options)
    keywords = {
        "psd": model_curve(options.psd_model) if options.psd_model else None,
        "psd_column": options.psd_column,
        "psd_detector": options.psd_detector,
        "high_frequency_cutoff": options.high_frequency_cutoff,
    }
    cutoff = _find_low_cutoff(options, lowest_default)
    if cutoff is not None:
        keywords["low_frequency_cutoff"] = cutoff
    if options.psd_file:
        keywords["psd"] = _sort_curves(options.psd_file)
    if options.asd_file:
        keywords["asd"] = _sort_curves(options.asd_file)
    if given.get("gating_file"):
        keywords["gates"] = _sort_files(options.gating_file, "gating files")
    if given.get("fake_strain") == ZERO_NOISE:
        keywords["noise_free"] = True
    for name in ("false_alarm_probability", "strain_scale", "family"):
        if given.get(name) is not None:
            keywords[name] = given[name]
    return keywords


def _find_low_cutoff(options: argparse.Namespace, lowest_default: float) -> float | None:
    """Return the start of the band, which lies above any high-pass and within any fake noise."""
    given = vars(options)
    least: float = given.get("strain_high_pass", 0)
    if given.get("fake_strain_from_file") or given.get("fake_strain") not in (None, ZERO_NOISE):
        # Below its noise, an injection would be loud enough to be gated as a glitch.
        least = max(least, options.fake_strain_flow)
    if options.low_frequency_cutoff is None:
        return least if least > lowest_default else None
    return max(options.low_frequency_cutoff, least)


def _sort_curves(names: Sequence[str]) -> Path | dict[str, Path]:
    return _sort_files(names, "noise curves")


def _sort_files(names: Sequence[str], what: str) -> Path | dict[str, Path]:
    """Return the one file for all detectors, or each detector's own."""
    by_detector, shared = by_prefix(names)
    if len(names) == 1 and shared:
        return Path(shared[0])
    if len(by_detector) < len(names):
        raise InputError(
            f"the {what} are {' '.join(names)}; give one file, or one for each detector, as "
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
    """Return the strain of the one detector that the options describe, without yet reading it."""
    source = _open_one(options, options.channel_name)
    _check_gated_detectors(options, [source])
    return _apply_options(options, source)


def sources_from_options(options: argparse.Namespace) -> dict[str, StrainSource]:
    """Return each detector's strain. Fake noise takes the next seed for each."""
    channels = list(dict.fromkeys(options.channel_name or ()))
    seed = options.fake_strain_seed
    if len(channels) == 1:
        sources = as_network(_open_one(options, channels[0]))
    elif options.event:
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
        sources = as_network(_open_one(options, None))
    _check_gated_detectors(options, sources.values())
    return {detector: _apply_options(options, source) for detector, source in sources.items()}


def _open_one(options: argparse.Namespace, channel: str | None) -> StrainSource:
    if options.event:
        return open_event(options.event, channel)
    if options.frame_files:
        return open_strain(options.frame_files, channel)
    return _make_fake_source(options, channel or "", options.fake_strain_seed)


def _check_gated_detectors(options: argparse.Namespace, sources: Iterable[StrainSource]) -> None:
    """Refuse gating files that are all named for other detectors than the strain's."""
    gated, _ = by_prefix(options.gating_file or ())
    detectors = [source.detector for source in sources]
    if gated and all(detectors) and not gated.keys() & set(detectors):
        raise InputError(
            f"the gates are for {', '.join(gated)}, which the strain is not of; give one file "
            f"with no such prefix if they also apply to {', '.join(detectors)}"
        )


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
    files = [*source.files, *(split_prefix(name)[1] for name in options.gating_file or ())]
    if options.fake_strain_from_file:
        files.append(str(options.fake_strain_from_file))
    return replace(source, files=tuple(files))


def _make_fake_source(options: argparse.Namespace, channel: str, seed: int) -> StrainSource:
    """Return noise that starts early enough to hold all of each injection that merges in it."""
    start = options.gps_start_time
    end = options.gps_end_time
    if start is None or end is None or start >= end:
        raise InputError("fake strain needs --gps-start-time and a later --gps-end-time")
    first = start - max(options.pad_data, SEGMENT_SECONDS)
    if options.injection_file:
        inspirals = Injections(options.injection_file).first_time(Span(start, end))
        first = min(first, inspirals - options.pad_data)
    after = max(options.pad_data, FAKE_SECONDS_AFTER)
    psd = None
    if options.fake_strain_from_file:
        psd = read_psd(options.fake_strain_from_file, asd=True, column=options.psd_column)
    elif options.fake_strain != ZERO_NOISE:
        psd = model_curve(options.fake_strain)
    check_channel_name(channel)
    source = strain_options.fake_source(
        psd,
        Span(first, end + after),
        options.fake_strain_sample_rate,
        seed,
        options.fake_strain_flow,
    )
    return replace(source, channel=channel)
