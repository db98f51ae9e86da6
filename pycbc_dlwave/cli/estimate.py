"""Estimate the parameters of a binary neutron star from one detector's strain."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.detection.options import DEFAULT_SAMPLES, METHODS, check_estimate_options
from pycbc_dlwave.detection.segments import is_one_stretch, searched_span
from pycbc_dlwave.networks.presets import PRIORS, model_path


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("estimate", __doc__)
    add = parser.add_argument
    add(
        "--trigger-time",
        type=at_least(-1e10),
        help="GPS merger time, good to 1 s; default: search all the data",
    )
    add("--output-file", type=Path, required=True, help="the posterior, as .hdf")
    add("--plot-file", type=Path, help="a corner plot with the waveform's 90%% band")
    add(
        "--prior",
        "--model-file",
        default=PRIORS[0],
        help=f"{', '.join(PRIORS)}, or a model of the posterior preset; default: %(default)s",
    )
    add("--method", choices=METHODS, default=METHODS[0], help="default: %(default)s")
    add("--samples", type=at_least(1), default=DEFAULT_SAMPLES, help="default: %(default)s")
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    inputs.add_strain_options(parser)
    inputs.add_psd_options(parser, "estimated from the data")
    inputs.add_analysis_options(parser)
    return parser


def _estimate(options: argparse.Namespace) -> None:
    check_hdf_name(options.output_file)
    check_estimate_options(options.method, options.samples, options.seed)
    source = inputs.source_from_options(options)
    settings = inputs.settings_from_options(options, source)
    searched_span(source, options.trigger_time)
    files = [*inputs.input_files(options, source), model_path(options.prior, PRIORS)]
    check_outputs([options.output_file, options.plot_file], files, figures=[options.plot_file])
    if options.plot_file and options.method == "point":
        raise InputError("the point method gives no errors to plot; drop --plot-file")

    from pycbc_dlwave.common.backend import untraced
    from pycbc_dlwave.extraction.api import extract_from
    from pycbc_dlwave.inference.api import estimate

    choices = {name: getattr(options, name) for name in ("prior", "method", "samples", "seed")}
    with untraced(wanted=is_one_stretch(source, options.trigger_time)):
        event = extract_from(source, options.trigger_time, settings, "aligned")
        posterior = estimate(event, **choices)
    posterior.write(options.output_file)
    print(posterior)
    for note in posterior.notes:
        print(f"note: {note}")
    print(f"posterior: {options.output_file}")
    if options.plot_file:
        posterior.plot(options.plot_file)
        print(f"plot: {options.plot_file}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_estimate``."""
    return run(_parser(), _estimate, arguments)
