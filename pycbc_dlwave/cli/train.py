"""Train a preset's networks, and write a model file."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run, snr_range
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.networks.presets import (
    CLASSIFIER_VARIANTS,
    MODEL_NAMES,
    PRESETS,
    SMALL_PRESETS,
    Preset,
    SmallPreset,
    model_path,
)
from pycbc_dlwave.training.dataset import read_dataset

DEFAULTS = {
    "aligned": {"steps": 16_000, "batch_size": 32, "learning_rate": 4e-3},
    "blind": {"steps": 100_000, "batch_size": 64, "learning_rate": 1.5e-3},
    "paper": {"steps": 100_000, "batch_size": 8, "learning_rate": 1e-3},
    "classifier": {"steps": 3000, "batch_size": 64, "learning_rate": 3e-3},
    "posterior": {"steps": 30_000, "batch_size": 384, "learning_rate": 2e-3},
    "autoencoder": {"steps": 10_000, "batch_size": 256, "learning_rate": 1e-2},
}
FINE_TUNING_SHARE = 0.2
"""Of the default learning rate, for weights that are trained already."""


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("train", __doc__)
    add = parser.add_argument
    add("--output-file", type=Path, required=True, help="the model; a rerun resumes a stopped run")
    add("--plot-file", type=Path, help="the losses and the validation figure")
    add(
        "--dataset-file",
        type=Path,
        help="from pycbc_dlwave_make_dataset; blind, paper and posterior need one",
    )

    add = parser.add_argument_group("networks").add_argument
    add("--preset", choices=DEFAULTS, help="default: aligned, or that of --initial-model")
    add("--width", type=at_least(0.01), default=1.0, help="scales every layer's filters")
    add("--no-transformer", action="store_true", help="leave it and its bridges out")
    add("--variant", choices=CLASSIFIER_VARIANTS, help="of the classifier; default: recurrent")
    add(
        "--initial-model",
        "--initial-model-file",
        help="a preset's name or a model to train on from",
    )

    add = parser.add_argument_group("schedule (the defaults depend on the preset)").add_argument
    add("--steps", type=at_least(1), help="for each network")
    add("--minutes", type=at_least(0.01), help="fit the whole run into this time, if it is shorter")
    add("--batch-size", type=at_least(1))
    add("--learning-rate", type=at_least(0.0), help="at its peak")
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    add(
        "--precision",
        choices=["float32", "mixed"],
        help="default: mixed on a GPU; for aligned, blind and paper",
    )

    add = parser.add_argument_group("for blind and paper").add_argument
    add("--bands", type=int, nargs="+", choices=[1, 2, 3], help="in turn; default: 3 2 1")
    add(
        "--snr",
        type=snr_range,
        metavar="LOW:HIGH",
        help="default: 14:80 for blind, 20:40 for paper",
    )
    return parser


def _preset(options: argparse.Namespace) -> Preset | SmallPreset:
    name = options.preset or "aligned"
    if options.variant and name != "classifier":
        raise InputError("--variant is for --preset classifier")
    if name in PRESETS:
        return PRESETS[name].resized(options.width, transformer=not options.no_transformer)
    if options.no_transformer:
        raise InputError(f"{name} has no Transformer; drop --no-transformer")
    preset = SMALL_PRESETS[name].resized(options.width)
    return replace(preset, variant=options.variant or preset.variant)


def _train(options: argparse.Namespace) -> None:
    initial = model_path(options.initial_model, MODEL_NAMES) if options.initial_model else None
    check_outputs(
        [options.output_file, options.plot_file],
        [initial, options.dataset_file],
        [options.plot_file],
    )
    if initial and (options.width != 1 or options.no_transformer or options.variant):
        raise InputError(
            "--initial-model fixes the networks; drop --width, --no-transformer and --variant"
        )
    preset = _preset(options)
    dataset = read_dataset(options.dataset_file) if options.dataset_file else None

    import keras

    from pycbc_dlwave.common.backend import gpu_is_visible, precision
    from pycbc_dlwave.family.file import load_family
    from pycbc_dlwave.networks.model import Model, read_model
    from pycbc_dlwave.training.loop import Schedule, train
    from pycbc_dlwave.training.plans import plan

    keras.utils.set_random_seed(options.seed)
    checkpoint = Path(f"{options.output_file}.checkpoint")
    mixed = options.precision == "mixed" if options.precision else gpu_is_visible()
    with precision(mixed=mixed):
        model = read_model(initial) if initial else Model.untrained(preset, load_family())
    name = model.preset.name
    if options.preset not in (None, name):
        raise InputError(f"{initial} is of the preset {name}, not {options.preset}")
    if name not in ("blind", "paper") and (options.bands or options.snr):
        raise InputError(f"{name} trains on every band and SNR at once; drop --bands and --snr")

    defaults = DEFAULTS[name]
    rate = defaults["learning_rate"] * (FINE_TUNING_SHARE if initial else 1)
    schedule = Schedule(
        options.steps or int(defaults["steps"]),
        options.minutes,
        options.batch_size or int(defaults["batch_size"]),
        rate if options.learning_rate is None else options.learning_rate,
        options.seed,
    )
    bands = list(dict.fromkeys(options.bands or [3, 2, 1]))
    tasks, card = plan(model, dataset, bands, options.snr, schedule.steps * schedule.batch_size)
    model = train(model, tasks, schedule, checkpoint, card | {"command": options.command})
    model.write(options.output_file)
    checkpoint.unlink()
    for network, leg in model.card["runs"].items():
        step, _, loss, score = leg["history"][-1]
        rate = step * schedule.batch_size / leg["seconds"]
        print(
            f"{network}: {counted(step, 'step')} at {rate:.1f} examples a second; "
            f"validation loss {loss:.4f}, median {leg['figure']} {score:.4f}"
        )
    print(f"model: {options.output_file}")
    if options.plot_file:
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.training.plot import plot_training

        save_figure(plot_training(model.card["runs"]), options.plot_file)
        print(f"plot: {options.plot_file}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_train``."""
    return run(_parser(), _train, arguments)
