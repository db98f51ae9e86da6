"""Training examples for the `autoencoder` preset: sources' coefficients, without the time shift."""

from functools import partial

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.networks.autoencoders import LATENT_SIZE
from pycbc_dlwave.training.dataset import Dataset, divide
from pycbc_dlwave.training.loop import Task

PHASE_NOISE = 0.015
"""Radians: the noise that one network learns to remove, and the error that the other accepts."""
CORRUPTIONS = {"denoising": PHASE_NOISE, "variational": 0.0}
"""The noise that is added to each network's input."""


def _draw_batch(
    sources: np.ndarray, corruption: float, rng: np.random.Generator, size: int
) -> tuple[Tensor, Tensor]:
    clean = sources[rng.integers(len(sources), size=size)]
    noise = corruption * rng.standard_normal(clean.shape, np.float32)
    noise[:, 0] = 0  # The decoder is told the first coefficient.
    latent_noise = rng.standard_normal((size, LATENT_SIZE), np.float32)
    return [(clean + noise).astype(np.float32), latent_noise], clean


def _loss(n_vectors: int, clean: Tensor, outputs: Tensor) -> Tensor:
    """Return the negative evidence lower bound.

    The error's term is half its chi-squared while that is small, and grows as a log beyond.
    """
    errors = outputs[:, 1:n_vectors] - clean[:, 1:]
    chi_squared = ops.sum(errors**2, axis=1) / PHASE_NOISE**2
    divergence = outputs[:, n_vectors]
    return n_vectors * ops.log1p(chi_squared / (2 * n_vectors)) + divergence


def _overlap(clean: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return the overlap that the error leaves, since the basis is orthonormal in phase."""
    errors = outputs[:, : clean.shape[1]] - clean
    return np.exp(-np.sum(errors**2, axis=1) / 2)


def _sources(family: Family, dataset: Dataset | None, split: str) -> np.ndarray:
    if dataset:
        coefficients = dataset.splits[split].coefficients
    else:
        coefficients = family.members[divide(len(family.members))[split]]
    return coefficients[:, : family.n_vectors]


def autoencoder_tasks(family: Family, dataset: Dataset | None) -> dict[str, Task]:
    """Return each network's task, on a dataset's sources or else on the family's own."""
    training = _sources(family, dataset, "training")
    validation = _sources(family, dataset, "validation")
    return {
        name: Task(
            draw_batch=partial(_draw_batch, training, corruption),
            validation_batch=partial(_draw_batch, validation, corruption),
            loss=partial(_loss, family.n_vectors),
            score=_overlap,
        )
        for name, corruption in CORRUPTIONS.items()
    }
