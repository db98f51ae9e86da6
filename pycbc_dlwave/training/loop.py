"""The training loop, which serves every preset."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from tqdm import tqdm

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.common.hdf import create_hdf, open_hdf, read_json, write_array, write_json
from pycbc_dlwave.networks.model import FORMAT_VERSION, KIND, Model
from pycbc_dlwave.networks.weights import assign_joined, join_values, read_weights

WARM_UP_SHARE = 0.02
"""Of a run, over which the learning rate rises to its peak."""
STARTING_PACE = 0.02
"""Of the peak, so that the first step is not wasted."""
DECAY_SHARE = 0.7
"""Of a run, over which the rate falls to zero."""
SECOND_MOMENT_DECAY = 0.98
"""Adam's beta_2. Below its usual 0.999, it soon forgets the gradient of a rare, loud example."""
MAX_GRADIENT_NORM = 1.0
VALIDATION_BATCHES = 8
VALIDATIONS = 20
CHECKPOINT_SECONDS = 60
FIRST_STEP_SECONDS = 1e-3
"""What the first step counts as. It is mostly compilation, which would use up the warm-up."""
_TRAINING_STREAM = 0
_VALIDATION_STREAM = 1
"""These keep the two sets of random numbers apart."""

Batches = Callable[[np.random.Generator, int], tuple[Tensor, Tensor]]
"""Draws that many inputs and their targets."""


@dataclass(frozen=True)
class Task:
    """What a preset learns from."""

    draw_batch: Batches
    validation_batch: Batches
    loss: Callable[[Tensor, Tensor], Tensor]
    score: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Each example's figure, given the targets and the networks' output."""
    figure: str = "overlap"


@dataclass(frozen=True)
class Schedule:
    """How to train: ``steps`` for each network, or ``minutes`` for all, whichever ends first."""

    steps: int
    minutes: float | None
    batch_size: int
    learning_rate: float
    seed: int

    def part(self, networks: int) -> "Schedule":
        """Return the schedule of one of that many networks, which share the minutes."""
        return replace(self, minutes=self.minutes / networks if self.minutes else None)

    def learning_rate_at(self, share: float) -> float:
        """Return the learning rate when that share of the schedule is done."""
        rising = STARTING_PACE + share / WARM_UP_SHARE
        falling = (1 - share) / DECAY_SHARE
        return self.learning_rate * min(rising, 1, falling)


@dataclass
class Progress:
    """How far one network's training has come."""

    step: int = 0
    seconds: float = 0.0
    history: list[tuple[int, float, float, float]] = field(default_factory=list)
    """Step, training loss, validation loss and median validation figure."""

    def share(self, schedule: Schedule) -> float:
        """Return the share of the schedule that is done."""
        by_time = self.seconds / 60 / schedule.minutes if schedule.minutes else 0
        return max(self.step / schedule.steps, by_time)


def _moments_of(optimizer: keras.Optimizer) -> list[keras.Variable]:
    """Return an optimiser's state, less its two scalars: the step count and the learning rate."""
    return [variable for variable in optimizer.variables if variable.shape]


@dataclass
class _Run:
    """A run over several networks in turn, and its checkpoint."""

    model: Model
    checkpoint: Path
    identity: list[Any]
    """What must be the same for a checkpoint to be this run's, as JSON gives it back."""
    progress: dict[str, Progress]
    moments: np.ndarray | None = None
    """Of the optimiser that was interrupted."""

    def save(self, optimizer: keras.Optimizer) -> None:
        """Write the checkpoint: a model file that also holds the state of the run."""
        with create_hdf(self.checkpoint, KIND, FORMAT_VERSION, self.model.family_stamp) as file:
            self.model.store(file)
            write_json(file, "identity", self.identity)
            write_json(file, "legs", {name: asdict(each) for name, each in self.progress.items()})
            write_array(file, "optimizer", join_values(_moments_of(optimizer)))

    def resume(self) -> None:
        """Take up the weights and the state of the checkpoint."""
        with open_hdf(self.checkpoint, KIND, FORMAT_VERSION, self.model.family_stamp) as file:
            if read_json(file, "identity") != self.identity:
                raise InputError(
                    f"{self.checkpoint} is the checkpoint of a run with other settings; repeat "
                    "that command to resume it, or delete the file to start afresh"
                )
            read_weights(file, self.model.variables())
            stored = read_json(file, "legs")
            self.progress = {name: Progress(**values) for name, values in stored.items()}
            self.moments = file["optimizer"][()]

    def make_optimizer(self, name: str, schedule: Schedule) -> keras.Optimizer:
        """Return a network's optimiser, as it was when the run was interrupted."""
        optimizer = keras.optimizers.Adam(
            schedule.learning_rate, beta_2=SECOND_MOMENT_DECAY, global_clipnorm=MAX_GRADIENT_NORM
        )
        optimizer.build(self.model.networks[name].trainable_variables)
        step = self.progress[name].step
        if step and self.moments is not None:
            moments = _moments_of(optimizer)
            count = sum(math.prod(variable.shape) for variable in moments)
            assign_joined(moments, self.moments[-count:])  # Format version 1 has the scalars first.
            optimizer.iterations.assign(step)
        return optimizer


def train(
    model: Model, tasks: dict[str, Task], schedule: Schedule, checkpoint: Path, card: dict[str, Any]
) -> Model:
    """Train each named network in turn, resuming from ``checkpoint`` if there is one."""
    settings = [
        asdict(schedule),
        asdict(model.preset),
        model.sha256,
        list(tasks),
        card["training_range"],
    ]
    identity = json.loads(json.dumps(settings))
    run = _Run(model, checkpoint, identity, {name: Progress() for name in tasks})
    if checkpoint.exists():
        run.resume()
    for name, task in tasks.items():
        part = schedule.part(len(tasks))
        if run.progress[name].share(part) < 1:
            _train_network(run, name, task, part)

    steps = sum(progress.step for progress in run.progress.values())
    card = card | {
        "seed": schedule.seed,
        "backend": keras.backend.backend(),
        "examples": steps * schedule.batch_size,
        "runs": {
            name: asdict(progress) | {"figure": tasks[name].figure}
            for name, progress in run.progress.items()
        },
    }
    if model.card:
        card["started_from"] = model.card
    return replace(model, card=card)


def _train_network(run: _Run, name: str, task: Task, schedule: Schedule) -> None:
    network = run.model.networks[name]
    progress = run.progress[name]
    optimizer = run.make_optimizer(name, schedule)
    network.compile(optimizer, task.loss, jit_compile="auto")

    losses: list[float] = []
    saved_at = progress.seconds
    first_step = progress.step
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(desc=name, total=100, bar_format=layout, disable=None) as bar:
        while progress.share(schedule) < 1:
            share_before = progress.share(schedule)
            began = time.monotonic()
            optimizer.learning_rate = schedule.learning_rate_at(share_before)
            losses.append(_take_step(network, task, schedule, progress.step))
            is_first = progress.step == first_step
            progress.seconds += FIRST_STEP_SECONDS if is_first else time.monotonic() - began
            progress.step += 1
            share = progress.share(schedule)

            if int(share * VALIDATIONS) > int(share_before * VALIDATIONS):
                loss, score = _validate(network, task, schedule)
                _check_loss(loss, progress.step)
                progress.history.append((progress.step, float(np.mean(losses)), loss, score))
                figures = f"loss {loss:.4f}, validation {task.figure} {score:.4f}"
                bar.set_postfix_str(figures, refresh=False)
                losses = []
            if share >= 1 or progress.seconds - saved_at > CHECKPOINT_SECONDS:
                run.save(optimizer)
                saved_at = progress.seconds
            bar.update(min(int(100 * share), 100) - bar.n)


def _take_step(network: keras.Model, task: Task, schedule: Schedule, step: int) -> float:
    """Train on one batch, and return its loss."""
    # A generator for each step gives a resumed run the batches it would have had.
    rng = np.random.default_rng([schedule.seed, _TRAINING_STREAM, step])
    inputs, targets = task.draw_batch(rng, schedule.batch_size)
    network.reset_metrics()
    loss = float(network.train_on_batch(inputs, targets))
    _check_loss(loss, step)
    return loss


def _check_loss(loss: float, step: int) -> None:
    if not math.isfinite(loss):
        raise RunError(
            f"training diverged at step {step}; delete any checkpoint, and try again with a lower "
            "learning rate or another seed"
        )


def _validate(network: keras.Model, task: Task, schedule: Schedule) -> tuple[float, float]:
    """Return the mean loss and the median figure, on the same examples each time."""
    rng = np.random.default_rng([schedule.seed, _VALIDATION_STREAM])
    losses = []
    scores = []
    for _ in range(VALIDATION_BATCHES):
        inputs, targets = task.validation_batch(rng, schedule.batch_size)
        outputs = network.predict_on_batch(inputs)
        losses.append(ops.convert_to_numpy(task.loss(targets, outputs)))
        scores.append(task.score(ops.convert_to_numpy(targets), outputs))
    return float(np.mean(losses)), float(np.median(scores))
