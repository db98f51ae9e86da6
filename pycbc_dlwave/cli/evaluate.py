"""Measure models on fresh injections: overlaps by stage and by band, or the scan's ROC curves."""

import argparse
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.evaluate_network import (
    add_network_options,
    check_network_options,
    network_trials,
)
from pycbc_dlwave.cli.evaluate_search import add_search_options, evaluate_search
from pycbc_dlwave.cli.program import check_outputs, new_parser, random_seed, run, snr_range, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import replacing
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.detection.selection import CHUNK_SECONDS, SAMPLE_RATES
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.evaluation.trials import GOOD_OVERLAP, Trial, summarise
from pycbc_dlwave.family.file import WHOLE_SIGNAL_FAMILY, family_of, load_family
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.networks.presets import PRESETS, model_path
from pycbc_dlwave.simulation.events import EVENT_POPULATIONS
from pycbc_dlwave.simulation.population import PARAMETERS, POPULATIONS, Source
from pycbc_dlwave.training.dataset import Dataset, read_dataset
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.strain import StrainSource

if TYPE_CHECKING:
    from pycbc_dlwave.evaluation.extraction import Bench, Injection
    from pycbc_dlwave.networks.model import Model
    from pycbc_dlwave.simulation.injection import Simulator

FORMAT = "pycbc_dlwave evaluation"
FORMAT_VERSION = 2
MAX_SOURCES = 100_000
"""Several hours' work for each table, and a file of about 100 MB."""

Draw = Callable[[np.random.Generator], Source]
Tables = Mapping[str, Sequence[Trial]]
"""The trials at each SNR or range of SNRs, under a name such as ``20`` or ``20-80``."""


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("evaluate", __doc__)
    add = parser.add_argument
    add(
        "--model",
        "--model-file",
        nargs="+",
        default=["aligned"],
        help="presets' names or model files, scored on the same events; default: aligned",
    )
    inputs.add_family_option(parser, "the dataset's, or else the models' own")
    add("--fit", action="store_true", help="also score the best-fit physical template")
    add("--by-band", action="store_true", help="also score each band before stitching")
    add("--output-file", type=Path, help="every trial and the table, as JSON")
    add("--plot-dir", type=Path, help="gets histograms and example waveforms; implies --by-band")

    add = parser.add_argument_group("events").add_argument
    add(
        "--population",
        choices=EVENT_POPULATIONS,
        default="paper",
        help="those that start with et need --detectors; default: %(default)s",
    )
    add("--dataset-file", type=Path, help="take its test sources and its noise curve instead")
    add(
        "--snr",
        type=snr_range,
        nargs="+",
        default=[(12, 12), (20, 20), (20, 80)],
        metavar="SNR",
        help="a table for each; LOW:HIGH is uniform, 0 is noise alone; default: 12 20 20:80",
    )
    add(
        "--sources",
        type=within(1, MAX_SOURCES),
        default=100,
        help=f"in each table, at most {MAX_SOURCES:,}; default: %(default)s",
    )
    add("--seed", type=random_seed, default=0, help="below 2^32; default: %(default)s")
    add("--no-trigger-time", action="store_true", help="search each whole segment")
    add("--frame-files", nargs="+", metavar="[IFO:]FILE", help="real noise to inject into")
    add("--channel-name", help="default: the only strain channel")
    add_network_options(parser)
    add_search_options(parser)
    inputs.add_psd_options(
        parser,
        "the Einstein Telescope's, or each detector's design; extractions estimate their own",
    )
    inputs.add_analysis_options(parser, whole_signal=True)
    return parser


def _evaluate(options: argparse.Namespace) -> None:
    check_network_options(options)
    noise = open_strain(options.frame_files, options.channel_name) if options.frame_files else None
    detectors = options.detectors or [noise.detector if noise else ""]
    psds = {detector: inputs.psd_from_options(options, detector) for detector in detectors}
    names = options.classifier if options.search else options.model
    shipped = ["classifier"] if options.search else list(PRESETS)
    paths = [model_path(name, shipped) for name in names]
    files = [*paths, *inputs.input_files(options, noise), options.dataset_file, options.family]
    check_outputs([options.output_file], files)

    from pycbc_dlwave.networks.model import load_model, load_with_family

    if options.dataset_file:
        family = family_of(options.dataset_file, options.family)
    elif not names:
        family = load_family(options.family or WHOLE_SIGNAL_FAMILY)
    else:  # `aligned` is shipped for every family, so any other model decides.
        leader = next((name for name in names if name != "aligned"), names[0])
        _, family = load_with_family(leader, options.family, shipped)
    dataset = read_dataset(options.dataset_file, family) if options.dataset_file else None
    settings = Settings(
        family,
        low_frequency_cutoff=options.low_frequency_cutoff,
        high_frequency_cutoff=options.high_frequency_cutoff,
        false_alarm_probability=options.false_alarm_probability,
    )
    models = {name: load_model(name, shipped, family) for name in names}
    if options.plot_dir:
        options.plot_dir.mkdir(parents=True, exist_ok=True)
    if options.detectors:
        tables = network_trials(options, _name_ranges(options), psds, models, family)
        figures = {"detectors": options.detectors, "snr": _report(options, tables)}
    else:
        figures = _evaluate_one_detector(
            options, settings, models, psds[detectors[0]], noise, dataset
        )
    if options.output_file:
        stamps = {"format": FORMAT, "format_version": FORMAT_VERSION, "family": family.stamp}
        hashes = {name: model.sha256 for name, model in models.items()}
        record = stamps | provenance(command=options.command, model_sha256=hashes) | figures
        with replacing(options.output_file) as scratch:
            scratch.write_text(json.dumps(record, indent=1))


def _evaluate_one_detector(
    options: argparse.Namespace,
    settings: Settings,
    models: Mapping[str, "Model"],
    psd: Psd | None,
    noise: StrainSource | None,
    dataset: Dataset | None,
) -> dict[str, Any]:
    """Score the scan or the extraction in the paper's setting, and return the record."""
    from pycbc_dlwave.evaluation.extraction import Bench

    simulator = _make_simulator(options, settings, psd, noise, dataset)
    draw = _draw_from_test_split(dataset) if dataset else POPULATIONS[options.population].draw
    if options.search:
        from pycbc_dlwave.evaluation.search import SearchBench

        search = SearchBench(simulator, settings, options.classifier, options.glitch_rate, noise)
        return {"search": evaluate_search(options, search, draw)}
    bench = Bench(
        simulator,
        settings,
        models,
        real_noise=noise,
        with_trigger=not options.no_trigger_time,
        by_band=options.by_band or bool(options.plot_dir),
        fit=options.fit,
    )
    return {"snr": _evaluate_extraction(options, bench, draw)}


def _make_simulator(
    options: argparse.Namespace,
    settings: Settings,
    psd: Psd | None,
    noise: StrainSource | None,
    dataset: Dataset | None,
) -> "Simulator":
    from pycbc_dlwave.evaluation.extraction import real_noise_simulator
    from pycbc_dlwave.simulation.injection import Simulator

    if noise and options.search and noise.span.duration < CHUNK_SECONDS:
        raise InputError(
            f"the noise lasts {noise.span.duration:g} s; give {CHUNK_SECONDS} s or more"
        )
    if noise:
        return real_noise_simulator(noise, psd, settings)
    if psd is None:
        psd = dataset.psd if dataset else model_curve(EINSTEIN_TELESCOPE)
    # The scan looks at nothing that the lowest rate cannot hold.
    return Simulator(psd, min(SAMPLE_RATES)) if options.search else Simulator(psd)


def _draw_from_test_split(dataset: Dataset) -> Draw:
    def draw(rng: np.random.Generator) -> Source:
        row = rng.choice(dataset.splits["test"].parameters)
        stars = dict(zip(PARAMETERS, row.tolist(), strict=True))
        return Source(**stars, approximant=dataset.card["approximant"])

    return draw


def _evaluate_extraction(options: argparse.Namespace, bench: "Bench", draw: Draw) -> dict[str, Any]:
    """Run every source at every SNR, print and draw the tables, and return the record."""
    from tqdm import tqdm

    rng = np.random.default_rng(options.seed)
    ranges = _name_ranges(options)
    tables: dict[str, list[Trial]] = {name: [] for name in ranges}
    for _ in tqdm(range(options.sources), unit="source", disable=None):
        injection = bench.inject(draw, rng, silent=not np.any(options.snr))
        for name, limits in ranges.items():
            tables[name].append(bench.run_trial(injection, rng.uniform(*limits)))

    if options.plot_dir:
        _save_examples(options.plot_dir, bench, bench.inject(draw, rng))
    return _report(options, tables)


def _report(options: argparse.Namespace, tables: Tables) -> dict[str, Any]:
    """Print and draw the tables, and return their record."""
    for name, trials in tables.items():
        _print_table(name, trials)
    if options.plot_dir:
        _save_histograms(options.plot_dir, tables)
        print(f"plots: {options.plot_dir}")
    return {
        name: {
            "summary": {method: each.describe() for method, each in summarise(trials).items()},
            "trials": [asdict(trial) for trial in trials],
        }
        for name, trials in tables.items()
    }


def _name_ranges(options: argparse.Namespace) -> dict[str, tuple[float, float]]:
    return {
        f"{low:g}" if low == high else f"{low:g}-{high:g}": (low, high) for low, high in options.snr
    }


def _print_table(snr: str, trials: Sequence[Trial]) -> None:
    print(f"\nSNR {snr}: {sum(trial.detected for trial in trials)} of {len(trials)} detected")
    refusals = Counter(name for trial in trials for name in trial.refused)
    for name, count in refusals.items():
        print(f"extract would refuse {name} on {count} of them; they are scored all the same")
    summaries = summarise(trials)
    if not summaries:
        return
    width = max(len(method) for method in summaries)
    for method, summary in summaries.items():
        cells = [
            f"{part} {summary.median(part):.4f} ({summary.good_share(part):.1%})"
            for part in summary.overlaps
        ]
        print(f"  {method:{width}}  amplitude {summary.amplitude:.3f}", *cells, sep="  ")
    print(f"  Overlaps are the median, and the share above {GOOD_OVERLAP}; a miss counts as 0.")


def _save_histograms(folder: Path, tables: Tables) -> None:
    from pycbc_dlwave.common.plotting import save_figure
    from pycbc_dlwave.evaluation.plot import plot_histograms

    for snr, trials in tables.items():
        summaries = summarise(trials)
        if summaries:
            figure = plot_histograms(summaries, f"{counted(len(trials), 'source')} at SNR {snr}")
            save_figure(figure, folder / f"overlaps-snr-{snr}.png")


def _save_examples(folder: Path, bench: "Bench", example: "Injection") -> None:
    from pycbc_dlwave.common.plotting import save_figure
    from pycbc_dlwave.evaluation.plot import plot_examples

    examples = dict(bench.make_examples(example))
    if examples:
        save_figure(plot_examples(examples), folder / "examples.png")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_evaluate``."""
    return run(make_parser(), _evaluate, arguments)
