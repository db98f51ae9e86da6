"""Measure models on fresh injections: overlaps by stage and by band, or the scan's ROC curves."""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.evaluate_search import add_search_options, evaluate_search
from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run, snr_range
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import replacing
from pycbc_dlwave.common.provenance import versions
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.segments import CHUNK_SECONDS, SAMPLE_RATES
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.networks.presets import PRESETS, model_path
from pycbc_dlwave.simulation.population import PARAMETERS, POPULATIONS, Source
from pycbc_dlwave.training.dataset import Dataset, read_dataset

if TYPE_CHECKING:
    from pycbc_dlwave.evaluation.extraction import Bench, Trial

FORMAT_VERSION = 1


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("evaluate", __doc__)
    add = parser.add_argument
    add(
        "--model",
        "--model-file",
        nargs="+",
        default=["aligned"],
        help="presets' names or model files, scored on the same events; default: aligned",
    )
    add("--fit", action="store_true", help="also score the best-fit physical template")
    add("--by-band", action="store_true", help="also score each band before stitching")
    add("--output-file", type=Path, help="every trial and the table, as JSON")
    add("--plot-dir", type=Path, help="gets histograms and example waveforms; implies --by-band")
    add = parser.add_argument_group("events").add_argument
    add("--population", choices=POPULATIONS, default="paper", help="default: %(default)s")
    add("--dataset-file", type=Path, help="take its test sources and its noise curve instead")
    add(
        "--snr",
        type=snr_range,
        nargs="+",
        default=[(12, 12), (20, 20), (20, 80)],
        metavar="SNR",
        help="a table for each; LOW:HIGH is uniform, 0 is noise alone; default: 12 20 20:80",
    )
    add("--sources", type=at_least(1), default=100, help="in each table; default: %(default)s")
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    add("--no-trigger-time", action="store_true", help="search each whole stretch")
    add("--frame-files", nargs="+", metavar="FILE", help="real noise to inject into")
    add("--channel-name", help="default: the only strain channel")
    add_search_options(parser)
    inputs.add_psd_options(parser, "the Einstein Telescope's; extractions estimate their own")
    inputs.add_analysis_options(parser)
    return parser


def _test_sources(dataset: Dataset) -> Callable[[np.random.Generator], Source]:
    rows, approximant = dataset.splits["test"].parameters, dataset.card["approximant"]
    return lambda rng: Source(
        **dict(zip(PARAMETERS, rng.choice(rows).tolist(), strict=True)), approximant=approximant
    )


def _evaluate(options: argparse.Namespace) -> None:
    noise = open_strain(options.frame_files, options.channel_name) if options.frame_files else None
    dataset = read_dataset(options.dataset_file) if options.dataset_file else None
    psd = inputs.psd_from_options(options, noise.detector if noise else "")
    names, shipped = (
        (options.classifier, ["classifier"]) if options.search else (options.model, list(PRESETS))
    )
    paths = [model_path(name, shipped) for name in names]
    check_outputs(
        [options.output_file], [*inputs.input_files(options, noise), *paths, options.dataset_file]
    )
    band = options.low_frequency_cutoff, options.high_frequency_cutoff
    settings = Settings(None, *band, options.false_alarm_probability)
    if options.plot_dir:
        options.plot_dir.mkdir(parents=True, exist_ok=True)

    from pycbc_dlwave.evaluation.extraction import Bench, real_noise_simulator
    from pycbc_dlwave.evaluation.search import SearchBench
    from pycbc_dlwave.networks.model import load_model
    from pycbc_dlwave.simulation.injection import Simulator

    if noise and options.search and noise.span.duration < CHUNK_SECONDS:
        raise InputError(
            f"the noise lasts {noise.span.duration:g} s; give {CHUNK_SECONDS} s or more"
        )
    if noise:
        simulator = real_noise_simulator(noise, psd, settings)
    else:
        psd = psd or (dataset.psd if dataset else model_curve(EINSTEIN_TELESCOPE))
        simulator = Simulator(psd, SAMPLE_RATES[0]) if options.search else Simulator(psd)
    models = {name: load_model(name, shipped) for name in names}
    draw = _test_sources(dataset) if dataset else POPULATIONS[options.population].draw
    if options.search:
        search = SearchBench(simulator, settings, names, options.glitch_rate, noise)
        figures = {"search": evaluate_search(options, search, draw)}
    else:
        by_band = options.by_band or bool(options.plot_dir)
        bench = Bench(
            simulator, settings, models, noise, not options.no_trigger_time, by_band, options.fit
        )
        figures = {"snr": _evaluate_extraction(options, bench, draw)}
    if options.output_file:
        record = {
            "format_version": FORMAT_VERSION,
            "command": options.command,
            "model_sha256": {name: model.sha256 for name, model in models.items()},
            "versions": versions(),
        }
        with replacing(options.output_file) as scratch:
            scratch.write_text(json.dumps(record | figures, indent=1))


def _evaluate_extraction(
    options: argparse.Namespace, bench: "Bench", draw: Callable[[np.random.Generator], Source]
) -> dict[str, Any]:
    from tqdm import tqdm

    from pycbc_dlwave.evaluation.extraction import summarise

    rng, silent = np.random.default_rng(options.seed), not np.any(options.snr)
    tables: dict[tuple[float, float], list[Trial]] = {limits: [] for limits in options.snr}
    for _ in tqdm(range(options.sources), unit="source", disable=None):
        injection = bench.inject(draw, rng, silent=silent)
        for limits, trials in tables.items():
            trials.append(bench.trial(injection, rng.uniform(*limits)))
    named = {
        f"{low:g}" if low == high else f"{low:g}-{high:g}": t for (low, high), t in tables.items()
    }
    summaries = {name: summarise(trials) for name, trials in named.items()}
    for name, trials in named.items():
        _print_table(name, trials, summaries[name])
    if options.plot_dir:
        _draw(options.plot_dir, named, bench, bench.inject(draw, rng))
    return {
        name: {"summary": summaries[name], "trials": list(map(asdict, t))}
        for name, t in named.items()
    }


def _print_table(snr: str, trials: list["Trial"], summary: dict[str, dict[str, float]]) -> None:
    print(f"\nSNR {snr}: {sum(trial.detected for trial in trials)} of {len(trials)} detected")
    for name, count in Counter(name for trial in trials for name in trial.refused).items():
        print(f"extract would refuse {name} on {count} of them; they are scored all the same")
    width = max(map(len, summary), default=0)
    for method, row in summary.items():
        parts = [key.removesuffix(" median") for key in row if key.endswith(" median")]
        cells = (f"{p} {row[f'{p} median']:.4f} ({row[f'{p} above 0.9']:.1%})" for p in parts)
        print(f"  {method:{width}}  amplitude {row['amplitude']:.3f}", *cells, sep="  ")
    if summary:
        print("  Overlaps are the median, and the share above 0.9; a miss counts as 0.")


def _draw(folder: Path, tables: dict[str, list["Trial"]], bench: "Bench", example: Any) -> None:
    from pycbc_dlwave.common.plotting import save_figure
    from pycbc_dlwave.evaluation.extraction import overlaps_by_method
    from pycbc_dlwave.evaluation.plot import plot_examples, plot_histograms

    for snr, trials in tables.items():
        by_part: dict[str, dict[str, list[float]]] = {}
        for method, parts in overlaps_by_method(trials).items():
            for part, values in parts.items():
                by_part.setdefault(part, {})[method] = values
        if by_part:
            figure = plot_histograms(by_part, f"{counted(len(trials), 'source')} at SNR {snr}")
            save_figure(figure, folder / f"overlaps-snr-{snr}.png")
    if examples := dict(bench.examples(example)):
        save_figure(plot_examples(examples), folder / "examples.png")
    print(f"plots: {folder}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_evaluate``."""
    return run(_parser(), _evaluate, arguments)
