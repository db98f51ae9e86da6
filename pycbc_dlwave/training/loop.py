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
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, create_hdf, open_hdf
from pycbc_dlwave.networks.model import FORMAT_VERSION, Model

WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.7
VALIDATION_BATCHES = 8
VALIDATIONS = 20
CHECKPOINT_SECONDS = 60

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
    effort: float = 1.0
    """The share of the schedule's steps that this network needs."""


@dataclass(frozen=True)
class Schedule:
    """How to train: ``steps`` for each network, or ``minutes`` for all, whichever ends first."""

    steps: int
    minutes: float | None
    batch_size: int
    learning_rate: float
    seed: int

    def part(self, effort: float, total: float) -> "Schedule":
        """Return the schedule of one network, whose effort is that much of the run's total."""
        minutes = self.minutes and self.minutes * effort / total
        return replace(self, steps=math.ceil(self.steps * effort), minutes=minutes)


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    history: list[tuple[int, float, float, float]] = field(default_factory=list)
    """Step, training loss, validation loss and median validation figure."""

    def share(self, schedule: Schedule) -> float:
        """Return the share of the schedule that is done."""
        by_time = self.seconds / 60 / schedule.minutes if schedule.minutes else 0
        return max(self.step / schedule.steps, by_time)


@dataclass
class _Run:
    """A run over several networks in turn, and its checkpoint."""

    model: Model
    schedule: Schedule
    checkpoint: Path
    identity: str
    """What must be the same for a checkpoint to be this run's."""
    legs: dict[str, Progress]
    optimizer_state: np.ndarray | None = None
    """Of the leg that was interrupted."""

    def save(self, optimizer: keras.Optimizer) -> None:
        """Write the checkpoint: a model file that also holds the state of the run."""
        with create_hdf(self.checkpoint, "model", FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
            self.model.store(file)
            file["identity"] = self.identity
            file["legs"] = json.dumps({name: asdict(leg) for name, leg in self.legs.items()})
            state = [ops.convert_to_numpy(variable).ravel() for variable in optimizer.variables]
            file["optimizer"] = np.concatenate(state, dtype=np.float32, casting="unsafe")

    def resume(self) -> None:
        """Take up the weights and the state of the checkpoint."""
        with open_hdf(self.checkpoint, "model", FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
            if file["identity"].asstr()[()] != self.identity:
                raise InputError(
                    f"{self.checkpoint} is the checkpoint of a run with other settings; repeat "
                    "that command to resume it, or delete the file to start afresh"
                )
            self.model.assign(file)
            self.legs = {
                name: Progress(**leg) for name, leg in json.loads(file["legs"][()]).items()
            }
            self.optimizer_state = file["optimizer"][()]


def train(
    model: Model, tasks: dict[str, Task], schedule: Schedule, checkpoint: Path, card: dict[str, Any]
) -> Model:
    """Train each named network in turn, resuming from ``checkpoint`` if there is one."""
    settings = (
        asdict(schedule),
        asdict(model.preset),
        model.sha256,
        list(tasks),
        card["training_range"],
    )
    run = _Run(
        model, schedule, checkpoint, json.dumps(settings), {name: Progress() for name in tasks}
    )
    if checkpoint.exists():
        run.resume()
    for name, task in tasks.items():
        part = schedule.part(task.effort, sum(task.effort for task in tasks.values()))
        if run.legs[name].share(part) < 1:
            _train_leg(run, name, task, part)
    card = card | {
        "seed": schedule.seed,
        "backend": keras.backend.backend(),
        "examples": sum(leg.step for leg in run.legs.values()) * schedule.batch_size,
        "runs": {
            name: asdict(leg) | {"figure": tasks[name].figure} for name, leg in run.legs.items()
        },
    }
    return replace(model, card=card | ({"started_from": model.card} if model.card else {}))


def _train_leg(run: _Run, name: str, task: Task, schedule: Schedule) -> None:
    network, progress = run.model.networks[name], run.legs[name]
    optimizer = keras.optimizers.Adam(schedule.learning_rate, beta_2=0.98, global_clipnorm=1.0)
    optimizer.build(network.trainable_variables)
    if progress.step and run.optimizer_state is not None:
        ends = np.cumsum([math.prod(variable.shape) for variable in optimizer.variables])
        parts = np.split(run.optimizer_state, ends[:-1])
        for variable, values in zip(optimizer.variables, parts, strict=True):
            variable.assign(values.reshape(variable.shape).astype(variable.dtype))
    network.compile(optimizer, task.loss, jit_compile="auto")

    losses: list[float] = []
    saved, compiling = progress.seconds, True
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    with tqdm(desc=name, total=100, bar_format=layout) as bar:
        while (share := progress.share(schedule)) < 1:
            began = time.monotonic()
            pace = min(share / WARM_UP_SHARE + 0.02, 1, (1 - share) / DECAY_SHARE)
            optimizer.learning_rate = schedule.learning_rate * pace
            # A generator for each step gives a resumed run the batches it would have had.
            rng = np.random.default_rng([schedule.seed, 0, progress.step])
            network.reset_metrics()
            losses.append(float(network.train_on_batch(*task.draw_batch(rng, schedule.batch_size))))
            if not np.isfinite(losses[-1]):
                raise InputError(
                    f"training diverged at step {progress.step}; lower the learning rate"
                )
            progress.step += 1
            # The first step is mostly compilation, which would use up the warm-up.
            progress.seconds += 1e-3 if compiling else time.monotonic() - began
            compiling = False

            if int(progress.share(schedule) * VALIDATIONS) > int(share * VALIDATIONS):
                loss, score = _validate(network, task, schedule)
                progress.history.append((progress.step, float(np.mean(losses)), loss, score))
                bar.set_postfix_str(f"loss {loss:.4f}, validation {task.figure} {score:.4f}", False)
                losses = []
            if not losses or progress.seconds - saved > CHECKPOINT_SECONDS:
                run.save(optimizer)
                saved = progress.seconds
            bar.update(min(int(100 * progress.share(schedule)), 100) - bar.n)


def _validate(network: keras.Model, task: Task, schedule: Schedule) -> tuple[float, float]:
    rng = np.random.default_rng([schedule.seed, 1])
    losses, scores = [], []
    for _ in range(VALIDATION_BATCHES):
        inputs, targets = task.validation_batch(rng, schedule.batch_size)
        outputs = network.predict_on_batch(inputs)
        losses.append(ops.convert_to_numpy(task.loss(targets, outputs)))
        scores.append(task.score(ops.convert_to_numpy(targets), outputs))
    return float(np.mean(losses)), float(np.median(scores))
