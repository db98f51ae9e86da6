"""Estimate a merger's parameters and its place on the sky, from one detector or from several."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.one_event import as_strain, checked_keywords, find_searched_spans, is_brief
from pycbc_dlwave.cli.program import check_outputs, load_keras, new_parser, random_seed, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.family.file import WHOLE_SIGNAL_FAMILY, load_family
from pycbc_dlwave.inference.options import (
    DEFAULT_APPROXIMANT,
    DEFAULT_METHOD,
    DEFAULT_SAMPLES,
    MAX_SAMPLES,
    METHODS,
    WIDEST_PRIOR,
)
from pycbc_dlwave.inference.parameters import Range
from pycbc_dlwave.inference.sky_map import check_sky_map_name

if TYPE_CHECKING:
    from pycbc_dlwave.inference.result import Posterior


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("estimate", __doc__)
    add = parser.add_argument
    add(
        "--trigger-time",
        type=inputs.gps_time,
        help="GPS or UTC merger time, good to 1 s; default: search all the data",
    )
    add("--output-file", type=Path, required=True, help="the posterior, as .hdf")
    add("--sky-map-file", type=Path, help="a multi-order sky map with distances, as .fits")
    add("--plot-file", type=Path, help="a corner plot")
    add("--sky-plot-file", type=Path, help="a plot of the sky map")
    add(
        "--waveform-plot-file",
        type=Path,
        help="a plot of the waveform's 90%% band in each detector",
    )
    add(
        "--prior",
        "--model-file",
        default=WIDEST_PRIOR,
        help="high-spin, low-spin, et, or a model of the posterior preset; default: %(default)s",
    )
    add(
        "--range",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "LOW", "HIGH"),
        help="narrow a parameter's range, as in --range distance 30 50; repeat it for several",
    )
    add(
        "--sky-position",
        nargs=2,
        type=float,
        metavar=("RA", "DEC"),
        help="fix the source at a counterpart's position, in radians",
    )
    add(
        "--approximant",
        default=DEFAULT_APPROXIMANT,
        help="the waveform model, which must have aligned spins; default: %(default)s",
    )
    add(
        "--trust-prior",
        action="store_true",
        help="the source is known to lie within the prior, so a posterior at its edge is given",
    )
    add(
        "--method",
        choices=METHODS,
        default=DEFAULT_METHOD,
        help="flow samples the exact posterior; bayesian and point are the quick estimates of "
        "networks; default: %(default)s",
    )
    add(
        "--samples",
        type=within(1, MAX_SAMPLES),
        default=DEFAULT_SAMPLES,
        help=f"how many to give, at most {MAX_SAMPLES}; default: %(default)s",
    )
    add("--seed", type=random_seed, default=0, help="of the random draws; default: %(default)s")
    inputs.add_family_option(parser, WHOLE_SIGNAL_FAMILY)
    inputs.add_strain_options(parser, several=True)
    inputs.add_psd_options(parser, "estimated from the data")
    inputs.add_analysis_options(parser, whole_signal=True)
    return parser


def _ranges(options: argparse.Namespace) -> dict[str, Range]:
    ranges: dict[str, Range] = {}
    for name, low, high in options.range:
        if name in ranges:
            raise InputError(f"--range {name} is given twice; keep one")
        try:
            ranges[name] = float(low), float(high)
        except ValueError:
            raise InputError(f"--range {name} {low} {high} needs two numbers") from None
    return ranges


def _check_wishes(options: argparse.Namespace, is_named: bool) -> None:
    """Refuse outputs that this method, this position or this strain cannot give."""
    if options.plot_file and options.method == "point":
        raise InputError("the point method gives no errors to plot; drop --plot-file")
    if options.waveform_plot_file and options.method != "flow":
        raise InputError("only the flow method gives a waveform; drop --waveform-plot-file")
    if options.sky_map_file:
        check_sky_map_name(options.sky_map_file)
    if options.sky_map_file or options.sky_plot_file:
        if options.sky_position:
            raise InputError("a fixed --sky-position has no sky map; drop one of the two")
        if not is_named:
            raise InputError("a sky map needs strain that names its detector; name it, as H1:FILE")


def _estimate(options: argparse.Namespace) -> None:
    # Refuse what can be refused before Keras takes its seconds to load.
    check_hdf_name(options.output_file)
    ranges = _ranges(options)
    sources = inputs.sources_from_options(options)
    _check_wishes(options, all(source.detector for source in sources.values()))
    family = load_family(options.family or WHOLE_SIGNAL_FAMILY)
    keywords = checked_keywords(options, sources, family)
    time = inputs.trigger_time(options)
    searched = find_searched_spans(sources, time, family)
    files = [name for source in sources.values() for name in inputs.input_files(options, source)]
    figures = [options.plot_file, options.sky_plot_file, options.waveform_plot_file]
    outputs = [options.output_file, options.sky_map_file, *figures]
    check_outputs(outputs, [*files, options.prior], figures)

    from pycbc_dlwave.inference.choices import choose_prior

    choose_prior(options.prior, ranges, options.sky_position)
    load_keras()

    from pycbc_dlwave.common.backend import untraced
    from pycbc_dlwave.inference.api import estimate

    with untraced(wanted=is_brief(searched)):
        posterior = estimate(
            as_strain(sources),
            time,
            prior=options.prior,
            ranges=ranges,
            sky_position=options.sky_position,
            approximant=options.approximant,
            method=options.method,
            samples=options.samples,
            seed=options.seed,
            trust_prior=options.trust_prior,
            **keywords,
        )
    _deliver(options, posterior)


def _deliver(options: argparse.Namespace, posterior: "Posterior") -> None:
    if options.sky_map_file or options.sky_plot_file:
        posterior.require_sky_map()
    print(posterior)
    for note in posterior.notes:
        print(f"note: {note}")
    outputs = (
        ("posterior", options.output_file, posterior.write),
        ("sky map", options.sky_map_file, posterior.write_sky_map),
        ("plot", options.plot_file, posterior.plot),
        ("sky plot", options.sky_plot_file, posterior.plot_sky),
        ("waveform plot", options.waveform_plot_file, posterior.plot_waveform),
    )
    for kind, path, write in outputs:
        if path:
            write(path)
            print(f"{kind}: {path}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_estimate``."""
    return run(make_parser(), _estimate, arguments)
