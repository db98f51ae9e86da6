"""The training loop, which serves every preset."""

import json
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
from pycbc_dlwave.common.files import create_hdf, open_hdf
from pycbc_dlwave.networks.model import FORMAT_VERSION, Model, read_model

WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.7
VALIDATION_BATCHES = 8
VALIDATIONS = 20
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Task:
    """What a preset learns from."""

    draw_batch: Callable[[np.random.Generator, int], tuple[Tensor, Tensor]]
    loss: Callable[[Tensor, Tensor], Tensor]
    overlap: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Each example's overlap, given the targets and the networks' output."""
    training_range: dict[str, Any]
    validation_batch: Callable[[np.random.Generator, int], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train. It ends at ``steps`` or ``minutes``, whichever is first."""

    steps: int
    minutes: float | None
    batch_size: int
    learning_rate: float
    seed: int


@dataclass
class Progress:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    history: list[tuple[int, float, float, float]] = field(default_factory=list)
    """Step, training loss, validation loss and median validation overlap."""

    def share(self, schedule: Schedule) -> float:
        """Return the share of the schedule that is done."""
        by_time = self.seconds / 60 / schedule.minutes if schedule.minutes else 0
        return max(self.step / schedule.steps, by_time)


def train(model: Model, task: Task, schedule: Schedule, checkpoint: Path, command: str) -> Model:
    """Train ``model``, or carry on from ``checkpoint`` if an interrupted run left one."""
    if checkpoint.exists():
        model = read_model(checkpoint)
    network = model.network
    optimizer = keras.optimizers.Adam(schedule.learning_rate, beta_2=0.98, global_clipnorm=1.0)
    optimizer.build(network.trainable_variables)
    network.compile(optimizer, task.loss, jit_compile=True)
    progress = _resume(checkpoint, optimizer, schedule) if checkpoint.exists() else Progress()

    losses: list[float] = []
    saved = progress.seconds
    with tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}") as bar:
        while (share := progress.share(schedule)) < 1:
            began = time.monotonic()
            pace = min(share / WARM_UP_SHARE + 0.02, 1, (1 - share) / DECAY_SHARE)
            optimizer.learning_rate = schedule.learning_rate * pace
            # A generator for each step gives a resumed run the batches it would have had.
            rng = np.random.default_rng([schedule.seed, 0, progress.step])
            network.reset_metrics()
            losses.append(float(network.train_on_batch(*task.draw_batch(rng, schedule.batch_size))))
            if not np.isfinite(losses[-1]):
                raise InputError(f"training diverged at step {progress.step}; lower the rate")
            progress.step += 1
            progress.seconds += time.monotonic() - began

            if int(progress.share(schedule) * VALIDATIONS) > int(share * VALIDATIONS):
                loss, overlap = _validate(network, task, schedule)
                progress.history.append((progress.step, float(np.mean(losses)), loss, overlap))
                bar.set_postfix_str(f"loss {loss:.4f}, validation overlap {overlap:.4f}", False)
                losses = []
            if not losses or progress.seconds - saved > CHECKPOINT_SECONDS:
                _save(checkpoint, model, optimizer, schedule, progress)
                saved = progress.seconds
            bar.update(min(int(100 * progress.share(schedule)), 100) - bar.n)

    card = {
        "command": command,
        "seed": schedule.seed,
        "training_range": task.training_range,
        "backend": keras.backend.backend(),
        "examples": progress.step * schedule.batch_size,
        **asdict(progress),
    }
    return replace(model, card=card | ({"started_from": model.card} if model.card else {}))


def _validate(network: keras.Model, task: Task, schedule: Schedule) -> tuple[float, float]:
    rng = np.random.default_rng([schedule.seed, 1])
    losses, overlaps = [], []
    for _ in range(VALIDATION_BATCHES):
        inputs, targets = task.validation_batch(rng, schedule.batch_size)
        outputs = network.predict_on_batch(inputs)
        losses.append(ops.convert_to_numpy(task.loss(targets, outputs)))
        overlaps.append(task.overlap(ops.convert_to_numpy(targets), outputs))
    return float(np.mean(losses)), float(np.median(overlaps))


def _save(
    path: Path, model: Model, optimizer: keras.Optimizer, schedule: Schedule, progress: Progress
) -> None:
    """Write a checkpoint: a model file that also holds the state of the run."""
    with create_hdf(path, "model", FORMAT_VERSION) as file:
        model.store(file)
        file["run"] = json.dumps({"schedule": asdict(schedule), "progress": asdict(progress)})
        state = [ops.convert_to_numpy(variable).ravel() for variable in optimizer.variables]
        file["optimizer"] = np.concatenate(state, dtype=np.float32, casting="unsafe")


def _resume(path: Path, optimizer: keras.Optimizer, schedule: Schedule) -> Progress:
    with open_hdf(path, "model", FORMAT_VERSION) as file:
        run, state = json.loads(file["run"][()]), file["optimizer"][()]
    if run["schedule"] != asdict(schedule):
        raise InputError(
            f"{path} is the checkpoint of a run with other settings, {run['schedule']}; "
            "repeat those to resume it, or delete it to start afresh"
        )
    ends = np.cumsum([np.prod(variable.shape, dtype=int) for variable in optimizer.variables])
    for variable, values in zip(optimizer.variables, np.split(state, ends[:-1]), strict=True):
        variable.assign(values.reshape(variable.shape).astype(variable.dtype))
    return Progress(**run["progress"])
