"""Train a preset's denoiser and amplitude model, and write a model file."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pycbc_dlwave.cli.program import at_least, new_parser, run
from pycbc_dlwave.common.files import check_output
from pycbc_dlwave.networks.presets import PRESETS, model_path


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("train", __doc__)
    add = parser.add_argument
    add("--output-file", type=Path, required=True, help="the model file to write")
    add("--preset", choices=PRESETS, default="aligned", help="default: %(default)s")
    add(
        "--initial-model",
        "--initial-model-file",
        help="a preset's name or a model file to train on from",
    )
    add("--steps", type=at_least(1), default=16000, help="default: %(default)s")
    add("--minutes", type=at_least(0.01), help="fit the schedule into this time, if it is shorter")
    add("--batch-size", type=at_least(1), default=32, help="default: %(default)s")
    add("--learning-rate", type=at_least(0.0), default=4e-3, help="peak; default: %(default)s")
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    return parser


def _train(options: argparse.Namespace) -> None:
    initial = [model_path(options.initial_model)] if options.initial_model else []
    check_output(options.output_file, initial)

    import keras

    from pycbc_dlwave.networks.model import Model, read_model
    from pycbc_dlwave.training.envelopes import TASK
    from pycbc_dlwave.training.loop import Schedule, train

    keras.utils.set_random_seed(options.seed)
    model = read_model(initial[0]) if initial else Model.untrained(PRESETS[options.preset])
    schedule = Schedule(
        options.steps, options.minutes, options.batch_size, options.learning_rate, options.seed
    )
    checkpoint = Path(f"{options.output_file}.checkpoint")
    model = train(model, TASK, schedule, checkpoint, options.command)
    model.write(options.output_file)
    checkpoint.unlink()
    step, _, loss, overlap = model.card["history"][-1]
    print(f"{step} steps: validation loss {loss:.4f}, median overlap {overlap:.4f}")
    print(f"model: {options.output_file}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_train``."""
    return run(_parser(), _train, arguments)
