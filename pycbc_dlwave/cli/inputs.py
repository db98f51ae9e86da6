"""The options that name strain and noise curves, under PyCBC's names."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pycbc_dlwave.cli.program import at_least
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.settings import DEFAULT_BAND, Settings
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io import strain_options as strain_edits
from pycbc_dlwave.io.detectors import as_network
from pycbc_dlwave.io.noise_curves import model_curve, read_psd
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

ZERO_NOISE = "zeroNoise"
DEFAULT_FAKE_OUTPUT_RATE = 4096


def add_strain_options(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """Add the options that say where the strain of one detector, or of ``several``, comes from."""
    group = parser.add_argument_group("strain")
    origin = group.add_mutually_exclusive_group(required=True).add_argument
    origin(
        "--frame-files",
        nargs="+",
        metavar="[IFO:]" * several + "FILE",
        help="GWF, HDF5, GWOSC text or LAL caches",
    )
    origin("--frame-cache", nargs="+", metavar="FILE", dest="frame_files", help="the same")
    origin("--fake-strain", metavar="MODEL", help=f"Gaussian noise of a PSD model, or {ZERO_NOISE}")
    origin("--fake-strain-from-file", type=Path, metavar="FILE", help="the same, from an ASD file")
    add = group.add_argument
    add("--channel-name", nargs="+" if several else None, help="default: the only strain channel")
    add("--gps-start-time", type=at_least(-1e10), help="default: the start of the files")
    add("--gps-end-time", type=at_least(-1e10), help="default: the end of the files")
    add("--pad-data", type=at_least(0.0), default=8, help="seconds read either side, if present")
    add(
        "--sample-rate",
        type=at_least(1),
        help="resample to this; default: the files' rate, or 4096 if fake",
    )
    add(
        "--strain-high-pass",
        type=at_least(0.0),
        default=0,
        help="start the band no lower than this",
    )
    add("--fake-strain-seed", type=at_least(0), default=0, help="default: %(default)s")
    add("--fake-strain-flow", type=at_least(0.1), default=1.0, help="default: %(default)s Hz")
    add("--fake-strain-sample-rate", type=at_least(1), default=16384, help="before resampling")
    add("--injection-file", type=Path, help="PyCBC injections to add")
    add("--injection-scale-factor", type=at_least(1e-9), default=1.0, help="scales their distance")
    add("--gating-file", type=Path, help="rows of GPS time, half-width and taper to take out")


def add_psd_options(parser: argparse.ArgumentParser, default: str) -> None:
    """Add the options that name a noise curve."""
    group = parser.add_argument_group(f"noise curve (default: {default})")
    origin = group.add_mutually_exclusive_group().add_argument
    origin("--psd-model", metavar="MODEL", help="a PyCBC model, such as EinsteinTelescopeP1600143")
    origin("--psd-file", type=Path, metavar="FILE", help="text, HDF5 or LIGO_LW XML")
    origin("--asd-file", type=Path, metavar="FILE", help="the same, of amplitudes")
    origin("--psd-estimation", choices=["median"], help=argparse.SUPPRESS)
    group.add_argument("--psd-column", type=int, help="in a wide table; the frequency is column 1")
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


def add_band_options(
    parser: argparse.ArgumentParser, high: str = "1800 Hz, or 0.83 of Nyquist if less"
) -> Callable[..., argparse.Action]:
    """Add the options of the analysis band, and return the means to add to their group."""
    parser.set_defaults(false_alarm_probability=DEFAULT_FALSE_ALARM_PROBABILITY)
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


def psd_from_options(options: argparse.Namespace, detector: str = "") -> Psd | None:
    """Return the noise curve that the options name, if any."""
    if options.psd_model:
        return model_curve(options.psd_model)
    if path := options.psd_file or options.asd_file:
        detector = options.psd_detector or detector
        return read_psd(
            path, asd=not options.psd_file, column=options.psd_column, detector=detector
        )
    return None


def input_files(options: argparse.Namespace, source: StrainSource | None) -> list[PathLike | None]:
    """Return the strain and noise files, which must not be written."""
    strain = source.files if source else ()
    return [*strain, options.psd_file, options.asd_file]


def source_from_options(options: argparse.Namespace) -> StrainSource:
    """Return the strain that the options describe, without yet reading it."""
    if options.frame_files:
        return _edited(options, open_strain(options.frame_files, options.channel_name))
    return _edited(options, _fake_source(options, options.channel_name or "", 0))


def sources_from_options(options: argparse.Namespace) -> dict[str, StrainSource]:
    """Return each detector's strain. Fake noise takes the next seed for each."""
    channels = options.channel_name or []
    strain = options.frame_files or {
        name: _fake_source(options, name, i) for i, name in enumerate(channels)
    }
    sources = as_network(strain or _fake_source(options, "", 0), channels)
    return {name: _edited(options, source) for name, source in sources.items()}


def _edited(options: argparse.Namespace, source: StrainSource) -> StrainSource:
    start, end, rate = options.gps_start_time, options.gps_end_time, options.sample_rate
    if not options.frame_files:
        rate = rate or min(DEFAULT_FAKE_OUTPUT_RATE, source.sample_rate)
    if start is not None or end is not None:
        held = source.span
        wanted = Span(held.start if start is None else start, held.end if end is None else end)
        source = strain_edits.restricted(source, wanted, options.pad_data)
    if rate:
        source = strain_edits.resampled(source, rate)
    if options.injection_file:
        source = strain_edits.injected(
            source,
            options.injection_file,
            options.injection_scale_factor,
            noise_free=options.fake_strain == ZERO_NOISE,
        )
    extra = [options.gating_file, options.fake_strain_from_file]
    return replace(source, files=(*source.files, *(str(path) for path in extra if path)))


def _fake_source(options: argparse.Namespace, channel: str, index: int) -> StrainSource:
    if options.gps_start_time is None or options.gps_end_time is None:
        raise InputError("fake strain needs --gps-start-time and --gps-end-time")
    span = Span(options.gps_start_time, options.gps_end_time).widened(options.pad_data)
    psd = None
    if options.fake_strain_from_file:
        psd = read_psd(options.fake_strain_from_file, asd=True, column=options.psd_column)
    elif options.fake_strain != ZERO_NOISE:
        psd = model_curve(options.fake_strain)
    source = strain_edits.fake_source(
        psd,
        span,
        options.fake_strain_sample_rate,
        options.fake_strain_seed + index,
        options.fake_strain_flow,
    )
    return replace(source, channel=channel)


def settings_from_options(options: argparse.Namespace, source: StrainSource) -> Settings:
    """Return the settings that the options describe."""
    return Settings(
        psd_from_options(options, source.detector),
        max(options.low_frequency_cutoff, options.strain_high_pass),
        options.high_frequency_cutoff,
        options.false_alarm_probability,
        strain_edits.read_gating_file(options.gating_file) if options.gating_file else (),
        noise_free=options.fake_strain == ZERO_NOISE,
    )
