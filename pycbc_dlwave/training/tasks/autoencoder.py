"""Training examples for the `autoencoder` preset: the shapes of chirps, as family coordinates."""

from functools import partial

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.family.constants import N_VECTORS
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.networks.autoencoders import LATENT_SIZE
from pycbc_dlwave.training.dataset import Dataset, divide
from pycbc_dlwave.training.loop import Task

PHASE_NOISE = 0.015
"""Radians: the noise that one network learns to remove, and the error that the other accepts."""


def _batch(
    sources: np.ndarray, corruption: float, rng: np.random.Generator, n: int
) -> tuple[Tensor, Tensor]:
    clean = sources[rng.integers(len(sources), size=n), :N_VECTORS]
    noisy = clean + corruption * rng.standard_normal(clean.shape, np.float32) * (
        np.arange(N_VECTORS) > 0
    )
    return [noisy.astype(np.float32), rng.standard_normal((n, LATENT_SIZE), np.float32)], clean


def _loss(clean: Tensor, outputs: Tensor) -> Tensor:
    """Return the negative evidence lower bound, under a heavy-tailed error."""
    error = ops.sum((outputs[:, 1:N_VECTORS] - clean[:, 1:]) ** 2, axis=1) / PHASE_NOISE**2
    return N_VECTORS * ops.log1p(error / (2 * N_VECTORS)) + outputs[:, N_VECTORS]


def _overlap(clean: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.exp(-np.sum((outputs[:, :N_VECTORS] - clean) ** 2, axis=1) / 2)


def autoencoder_tasks(dataset: Dataset | None) -> dict[str, Task]:
    """Learn a dataset's sources, or the family's own."""
    members = load_family().members
    training, validation = (
        dataset.splits[name].coefficients if dataset else members[divide(len(members))[name]]
        for name in ("training", "validation")
    )
    return {
        name: Task(
            partial(_batch, training, noise), partial(_batch, validation, noise), _loss, _overlap
        )
        for name, noise in (("denoising", PHASE_NOISE), ("variational", 0.0))
    }
