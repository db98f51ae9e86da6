"""Extract the waveform of a binary-neutron-star merger from strain."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run
from pycbc_dlwave.networks.presets import model_path


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("extract", __doc__)
    add = parser.add_argument
    add("--output-file", type=Path, required=True, help="the result, as .hdf")
    add("--plot-file", type=Path, help="a one-page plot, as .png, .pdf or .svg")
    add(
        "--trigger-time",
        type=at_least(-1e10),
        help="GPS time of the merger, good to 1 s; default: search all the data",
    )
    add("--model", default="aligned", help="a preset's name or a model file; default: %(default)s")
    inputs.add_strain_options(parser)
    inputs.add_curve_options(parser, "estimated from the data")
    inputs.add_analysis_options(parser)
    return parser


def _extract(options: argparse.Namespace) -> None:
    source = inputs.source_from_options(options)
    settings = inputs.settings_from_options(options, source)
    files = [*source.files, model_path(options.model), options.psd_file, options.asd_file]
    check_outputs([options.output_file, options.plot_file], files)
    if options.plot_file:
        from pycbc_dlwave.plots import check_figure_name

        check_figure_name(options.plot_file)

    from pycbc_dlwave.stretches import searched_span

    # Refuse what can be refused before Keras takes its seconds to load.
    searched_span(source, options.trigger_time)

    from pycbc_dlwave.extraction import extract_from

    result = extract_from(source, options.trigger_time, settings, options.model)
    result.write(options.output_file)
    print(result)
    for note in result.notes:
        print(f"note: {note}")
    print(f"result: {options.output_file} (waveform over GPS {result.span})")
    if options.plot_file:
        result.plot(options.plot_file)
        print(f"plot: {options.plot_file}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_extract``."""
    return run(_parser(), _extract, arguments)
