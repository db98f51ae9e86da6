"""Measure a model on fresh injections: overlaps, misses and false alarms."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import replacing
from pycbc_dlwave.common.versions import versions
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.settings import Settings
from pycbc_dlwave.simulation.population import POPULATIONS

FORMAT_VERSION = 1
_COLUMNS = {
    "sources": ("sources", "d"),
    "detected": ("detected", "d"),
    "median_overlap_reference": ("reference", ".4f"),
    "median_overlap_denoiser": ("denoiser", ".4f"),
    "median_overlap_both": ("both", ".4f"),
    "share_above_0.9": ("above 0.9", ".1%"),
    "mean_amplitude": ("amplitude", ".4f"),
}


def _snr_range(text: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    least = at_least(0.0)(low)
    return least, at_least(least)(high or low)


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("evaluate", __doc__)
    add = parser.add_argument
    inputs.add_model_option(parser)
    add("--population", choices=POPULATIONS, default="paper", help="default: %(default)s")
    add(
        "--snr",
        type=_snr_range,
        nargs="+",
        default=[(12, 12), (20, 20), (20, 80)],
        metavar="SNR",
        help="a row for each; LOW:HIGH is uniform, 0 is noise alone; default: 12 20 20:80",
    )
    add("--sources", type=at_least(1), default=100, help="in each row; default: %(default)s")
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    add("--no-trigger-time", action="store_true", help="search each whole stretch")
    add("--frame-files", nargs="+", metavar="FILE", help="real noise to inject into")
    add("--channel-name", help="default: the only strain channel")
    add("--output-file", type=Path, help="every trial and the table, as JSON")
    inputs.add_curve_options(parser, "the Einstein Telescope's; extractions estimate their own")
    inputs.add_analysis_options(parser)
    return parser


def _evaluate(options: argparse.Namespace) -> None:
    noise = open_strain(options.frame_files, options.channel_name) if options.frame_files else None
    curve = inputs.curve_from_options(options, noise.detector if noise else "")
    check_outputs([options.output_file], inputs.input_files(options, noise))
    settings = Settings(
        low_frequency_cutoff=options.low_frequency_cutoff,
        high_frequency_cutoff=options.high_frequency_cutoff,
        false_alarm_probability=options.false_alarm_probability,
    )

    import numpy as np
    from tqdm import tqdm

    from pycbc_dlwave.evaluation import Bench, run_trials, summarise
    from pycbc_dlwave.io.noise_curves import model_curve
    from pycbc_dlwave.networks.model import load_model
    from pycbc_dlwave.simulation.injection import EINSTEIN_TELESCOPE, Simulator
    from pycbc_dlwave.stretches import STRETCH_SECONDS

    if noise is None:
        bench = Bench(Simulator(curve or model_curve(EINSTEIN_TELESCOPE)), settings)
    elif noise.span.duration < STRETCH_SECONDS:
        raise InputError(
            f"the noise lasts {noise.span.duration:g} s; give {STRETCH_SECONDS} s or more"
        )
    else:
        bench = Bench.of_real_noise(noise, curve, settings)
    model, rng = load_model(options.model), np.random.default_rng(options.seed)
    population, with_trigger = POPULATIONS[options.population], not options.no_trigger_time
    draws = run_trials(bench, model, population, options.snr, rng, with_trigger=with_trigger)
    progress = tqdm(islice(draws, options.sources), total=options.sources, disable=None)
    names = [f"{low:g}" if low == high else f"{low:g}-{high:g}" for low, high in options.snr]
    rows: list[dict[str, Any]] = [
        {"snr": name, "summary": summarise(list(trials)), "trials": [asdict(t) for t in trials]}
        for name, trials in zip(names, zip(*progress, strict=True), strict=True)
    ]

    print("Median overlap by stage, with a miss counted as 0")
    print(f"{'SNR':>7}", *(f"{title:>10}" for title, _ in _COLUMNS.values()))
    for row in rows:
        figures = row["summary"]
        cells = (format(figures[k], f) if k in figures else "-" for k, (_, f) in _COLUMNS.items())
        print(f"{row['snr']:>7}", *(f"{cell:>10}" for cell in cells))
    if options.output_file:
        record = {
            "format_version": FORMAT_VERSION,
            "command": options.command,
            "model_sha256": model.sha256,
            "versions": versions(),
            "rows": rows,
        }
        with replacing(options.output_file) as scratch:
            scratch.write_text(json.dumps(record, indent=1).replace(": NaN", ": null"))


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_evaluate``."""
    return run(_parser(), _evaluate, arguments)
