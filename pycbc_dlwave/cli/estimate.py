"""Estimate the parameters of a binary neutron star from one detector's strain."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import check_outputs, new_parser, random_seed, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.detection.selection import single_span
from pycbc_dlwave.detection.settings import DEFAULT_BAND
from pycbc_dlwave.inference.options import DEFAULT_METHOD, DEFAULT_SAMPLES, MAX_SAMPLES, METHODS
from pycbc_dlwave.networks.presets import PRIORS, model_path


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("estimate", __doc__)
    add = parser.add_argument
    add(
        "--trigger-time",
        type=inputs.gps_time,
        help="GPS or UTC merger time, good to 1 s; default: search all the data",
    )
    add("--output-file", type=Path, required=True, help="the posterior, as .hdf")
    add("--plot-file", type=Path, help="a corner plot with the waveform's 90%% band")
    add(
        "--prior",
        "--model-file",
        default=PRIORS[0],
        help=f"{', '.join(PRIORS)}, or a model of the posterior preset; default: %(default)s",
    )
    add(
        "--trust-prior",
        action="store_true",
        help="the source is known to lie within the prior, so a posterior at its edge is given",
    )
    add("--method", choices=METHODS, default=DEFAULT_METHOD, help="default: %(default)s")
    add(
        "--samples",
        type=within(1, MAX_SAMPLES),
        default=DEFAULT_SAMPLES,
        help=f"at most {MAX_SAMPLES}; default: %(default)s",
    )
    add("--seed", type=random_seed, default=0, help="default: %(default)s")
    inputs.add_family_option(parser)
    inputs.add_strain_options(parser)
    inputs.add_psd_options(parser, "estimated from the data")
    inputs.add_analysis_options(parser)
    return parser


def _estimate(options: argparse.Namespace) -> None:
    # Refuse what can be refused before Keras takes its seconds to load.
    check_hdf_name(options.output_file)
    if options.plot_file and options.method == "point":
        raise InputError("the point method gives no errors to plot; drop --plot-file")
    source = inputs.source_from_options(options)
    keywords = inputs.analysis_keywords(options, DEFAULT_BAND.low)
    settings = make_settings(source.detector, **keywords)
    time = inputs.trigger_time(options)
    span = single_span(source, time, settings.family)
    files = [*inputs.input_files(options, source), model_path(options.prior, PRIORS)]
    check_outputs([options.output_file, options.plot_file], files, figures=[options.plot_file])

    from pycbc_dlwave.common.backend import untraced
    from pycbc_dlwave.inference.api import estimate

    # One segment is done sooner than its graphs could be traced.
    with untraced(wanted=span is not None):
        posterior = estimate(
            source,
            time,
            prior=options.prior,
            method=options.method,
            samples=options.samples,
            seed=options.seed,
            trust_prior=options.trust_prior,
            **keywords,
        )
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
