"""Train a preset's networks, and write a model file."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pycbc_dlwave.cli.inputs import add_family_option
from pycbc_dlwave.cli.program import check_outputs, new_parser, random_seed, run, snr_range, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.words import counted
from pycbc_dlwave.family.file import DEFAULT_FAMILY, WHOLE_SIGNAL_FAMILY, family_of, load_family
from pycbc_dlwave.networks.presets import (
    CLASSIFIER_VARIANTS,
    MODEL_NAMES,
    PRESETS,
    SMALL_PRESETS,
    Preset,
    SmallPreset,
    model_path,
)
from pycbc_dlwave.training.dataset import Dataset, read_dataset

if TYPE_CHECKING:
    from pycbc_dlwave.family.basis import Family
    from pycbc_dlwave.networks.model import Model
    from pycbc_dlwave.training.loop import Schedule


@dataclass(frozen=True)
class Defaults:
    """A preset's schedule, and the limits beyond which its training fits on no one device."""

    steps: int
    batch_size: int
    learning_rate: float
    max_batch_size: int = 4096
    max_width: float = 16.0


DEFAULTS = {
    "aligned": Defaults(16_000, 32, 4e-3),
    "blind": Defaults(100_000, 64, 1.5e-3, max_batch_size=1024, max_width=4.0),
    "paper": Defaults(100_000, 8, 1e-3, max_batch_size=256, max_width=2.0),
    "classifier": Defaults(3000, 64, 3e-3),
    "posterior": Defaults(6_000, 384, 2e-3),
    "autoencoder": Defaults(10_000, 256, 1e-2),
}
MAX_STEPS = 10**8
MAX_MINUTES = 30 * 24 * 60.0
FINE_TUNING_SHARE = 0.2
"""Of the default learning rate, for weights that are trained already."""


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("train", __doc__)
    add = parser.add_argument
    add(
        "--output-file",
        type=Path,
        required=True,
        help="the model, as .hdf or .keras; a rerun resumes a stopped run",
    )
    add("--plot-file", type=Path, help="the losses and the validation figure")
    add(
        "--dataset-file",
        type=Path,
        help="from pycbc_dlwave_make_dataset; blind, paper and posterior need one",
    )
    add_family_option(
        parser,
        f"the dataset's, or the initial model's, or {WHOLE_SIGNAL_FAMILY} for aligned and "
        f"{DEFAULT_FAMILY} for the rest",
    )

    add = parser.add_argument_group("networks").add_argument
    add("--preset", choices=DEFAULTS, help="default: aligned, or that of --initial-model")
    add(
        "--width",
        type=within(0.01, Defaults.max_width),
        default=1.0,
        help="scales every layer's filters; at most 2 for paper, 4 for blind and 16 for the rest",
    )
    add("--no-transformer", action="store_true", help="leave it and its bridges out")
    add("--variant", choices=CLASSIFIER_VARIANTS, help="of the classifier; default: recurrent")
    add(
        "--initial-model",
        "--initial-model-file",
        help="a preset's name or a model to train on from",
    )

    add = parser.add_argument_group("schedule (the defaults depend on the preset)").add_argument
    add("--steps", type=within(1, MAX_STEPS), help=f"for each network; at most {MAX_STEPS:,}")
    add(
        "--minutes",
        type=within(0.01, MAX_MINUTES),
        help="fit the whole run into this time, if it is shorter; at most 30 days",
    )
    add(
        "--batch-size",
        type=within(1, Defaults.max_batch_size),
        help="at most 256 for paper, 1024 for blind and 4096 for the rest",
    )
    add("--learning-rate", type=within(0.0, 1.0), help="at its peak; at most 1")
    add("--seed", type=random_seed, default=0, help="below 2^32; default: %(default)s")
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


def _check_limits(options: argparse.Namespace, name: str) -> None:
    limits = DEFAULTS[name]
    if options.width > limits.max_width:
        raise InputError(
            f"--width is {options.width:g}, and {name} takes at most {limits.max_width:g}"
        )
    if options.batch_size and options.batch_size > limits.max_batch_size:
        raise InputError(
            f"--batch-size is {options.batch_size}, and {name} takes at most "
            f"{limits.max_batch_size}"
        )


def _choose_preset(options: argparse.Namespace) -> Preset | SmallPreset:
    name = options.preset or "aligned"
    _check_limits(options, name)
    if options.variant and name != "classifier":
        raise InputError("--variant is for --preset classifier")
    if name in PRESETS:
        return PRESETS[name].resized(options.width, transformer=not options.no_transformer)
    if options.no_transformer:
        raise InputError(f"{name} has no Transformer; drop --no-transformer")
    preset = SMALL_PRESETS[name].resized(options.width)
    return replace(preset, variant=options.variant or preset.variant)


def _named_family(options: argparse.Namespace) -> "Family | None":
    """Return the family that was given, or else that of any dataset."""
    if options.dataset_file:
        return family_of(options.dataset_file, options.family)
    return load_family(options.family) if options.family else None


def _make_model(
    options: argparse.Namespace, start: Preset | SmallPreset | Path, family: "Family | None"
) -> tuple["Model", "Family"]:
    """Build a preset's networks, or read those of the initial model's file; and their family."""
    import keras

    from pycbc_dlwave.common.backend import gpu_is_visible
    from pycbc_dlwave.networks.model import Model, load_with_family, read_model

    keras.utils.set_random_seed(options.seed)
    mixed = options.precision == "mixed" if options.precision else gpu_is_visible()
    if not isinstance(start, Path):
        default = WHOLE_SIGNAL_FAMILY if start.name == "aligned" else DEFAULT_FAMILY
        family = family or load_family(default)
        return Model.untrained(start, family, mixed=mixed), family
    model = read_model(start, mixed=mixed)
    if options.preset not in (None, model.preset.name):
        raise InputError(f"{start} is of the preset {model.preset.name}, not {options.preset}")
    _check_limits(options, model.preset.name)
    if family is None:
        return load_with_family(model, None, MODEL_NAMES)
    if model.preset.name == "aligned":  # Its networks see only envelopes, which any family gives.
        return replace(model, family_stamp=family.stamp, n_vectors=family.n_vectors), family
    model.check_family(family, str(start))
    return model, family


def _make_schedule(options: argparse.Namespace, defaults: Defaults) -> "Schedule":
    from pycbc_dlwave.training.loop import Schedule

    if options.learning_rate is not None:
        learning_rate = options.learning_rate
    elif options.initial_model:
        learning_rate = defaults.learning_rate * FINE_TUNING_SHARE
    else:
        learning_rate = defaults.learning_rate
    return Schedule(
        steps=options.steps or defaults.steps,
        minutes=options.minutes,
        batch_size=options.batch_size or defaults.batch_size,
        learning_rate=learning_rate,
        seed=options.seed,
    )


def _train(options: argparse.Namespace) -> None:
    family = _named_family(options)
    initial = None
    if options.initial_model:
        initial = model_path(options.initial_model, MODEL_NAMES, family.name if family else "")
    check_outputs(
        [options.output_file, options.plot_file],
        [initial, options.dataset_file, options.family],
        [options.plot_file],
    )
    check_hdf_name(options.output_file)
    if initial and (options.width != 1 or options.no_transformer or options.variant):
        raise InputError(
            "--initial-model fixes the networks; drop --width, --no-transformer and --variant"
        )
    preset = _choose_preset(options)
    dataset = None
    if options.dataset_file and family:
        dataset = read_dataset(options.dataset_file, family)

    from pycbc_dlwave.common.backend import explaining_lack_of_memory

    with explaining_lack_of_memory("try a smaller --batch-size or --width"):
        model, family = _make_model(options, initial or preset, family)
        _fit_and_write(options, model, family, dataset)


def _fit_and_write(
    options: argparse.Namespace, model: "Model", family: "Family", dataset: Dataset | None
) -> None:
    from pycbc_dlwave.training.loop import train
    from pycbc_dlwave.training.plans import plan

    name = model.preset.name
    if not model.preset.is_bank_free and (options.bands or options.snr):
        raise InputError(f"{name} trains on every band and SNR at once; drop --bands and --snr")
    schedule = _make_schedule(options, DEFAULTS[name])
    bands = list(dict.fromkeys(options.bands or [3, 2, 1]))
    examples = schedule.steps * schedule.batch_size
    tasks, card = plan(model, family, dataset, bands, options.snr, examples)

    checkpoint = Path(f"{options.output_file}.checkpoint")
    model = train(model, tasks, schedule, checkpoint, card | {"command": options.command})
    model.write(options.output_file)
    checkpoint.unlink()
    _report(options, model.card["runs"], schedule.batch_size)


def _report(options: argparse.Namespace, runs: dict[str, dict[str, Any]], batch_size: int) -> None:
    for network, record in runs.items():
        step, _, loss, score = record["history"][-1]
        rate = step * batch_size / record["seconds"]
        print(
            f"{network}: {counted(step, 'step')} at {rate:.1f} examples a second; "
            f"validation loss {loss:.4f}, median {record['figure']} {score:.4f}"
        )
    print(f"model: {options.output_file}")
    if options.plot_file:
        from pycbc_dlwave.common.plotting import save_figure
        from pycbc_dlwave.training.plot import plot_training

        save_figure(plot_training(runs), options.plot_file)
        print(f"plot: {options.plot_file}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_train``."""
    return run(make_parser(), _train, arguments)
