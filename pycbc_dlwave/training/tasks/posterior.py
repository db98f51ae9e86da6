"""Training examples for the `posterior` preset: a dataset's sources, in made-up detectors."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
from keras import ops
from scipy.special import ndtri

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.relative_binning import N_NODES, nodes_of, to_nodes
from pycbc_dlwave.inference.cube import Cube, TrainedRanges
from pycbc_dlwave.inference.features import fit_reference, node_basis
from pycbc_dlwave.inference.parameters import Binaries
from pycbc_dlwave.networks.estimators import N_AXES
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.simulation.population import PARAMETERS, SNR_SECONDS, log_uniform
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.random_psds import (
    dataset_psd_power,
    random_psd_power,
    whole_signal_psd_power,
)

SNR_RANGE = (8.0, 500.0)
COMMON_SNR_RANGE = (10.0, 90.0)
COMMON_SNR_SHARE = 0.8
DETECTORS = 1024
OWN_DETECTOR_SHARE = 0.25
"""Of the examples, which have the dataset's own PSD."""
SHORT_DATA_SECONDS = (6, SNR_SECONDS)
SHORT_DATA_SHARE = 0.25
"""Of the examples, whose data start that long before the merger."""
LONG_DATA_SECONDS = (SNR_SECONDS, 30_000)
"""The rest, for a family of whole signals."""
STRAY = 1.5
"""The fit starts up to this many of its own errors from the source, as the finder's may."""
CUBE_EDGE = 1e-4
"""Points keep this far inside the cube, whose faces the stretch sends to infinity."""
TRAINING_RANGE = {"snr": SNR_RANGE, "noise": "the dataset's curve, and random smooth curves"}


@dataclass(frozen=True)
class _Examples:
    features: np.ndarray
    targets: np.ndarray
    """The cube's axes, stretched so that a uniform distribution becomes a unit Gaussian."""


@dataclass(frozen=True)
class _Generator:
    """Makes summary data of a dataset's sources directly at the nodes."""

    dataset: Dataset
    ranges: TrainedRanges
    detectors: np.ndarray
    """The power at the nodes of the dataset's PSD, and then of each random one."""

    def draw(self, split: str, rng: np.random.Generator, n: int) -> _Examples:
        family = self.dataset.family
        sources = self.dataset.splits[split]
        chosen = rng.integers(len(sources.derived), size=n)
        coefficients = sources.coefficients[chosen].astype(float)
        derived = sources.derived[chosen]
        chirp_mass = chirp_mass_of(derived)

        nodes = nodes_of(family.grid)
        size = amplitude(derived, nodes) * taper(derived, nodes)
        h_h = self._draw_power(rng, chirp_mass)
        h_h *= (_draw_snr(rng, n) ** 2 / (h_h * size**2).sum(axis=1))[:, None]
        step = _draw_stray(family, rng, coefficients, h_h * size**2)
        noise = rng.standard_normal((n, 2 * N_NODES), np.float32).view(np.complex64)
        d_h = h_h * size * phasor(step @ node_basis(family)) + noise * np.sqrt(h_h)

        reference = fit_reference(family, d_h, h_h, coefficients + step)
        binaries = _binaries(sources.parameters[chosen], chirp_mass)
        in_cube = Cube(self.ranges, reference.chirp_mass).points(binaries)
        points = ndtri(in_cube.clip(CUBE_EDGE, 1 - CUBE_EDGE))
        return _Examples(reference.features, points.astype(np.float32))

    def _draw_power(self, rng: np.random.Generator, chirp_mass: np.ndarray) -> np.ndarray:
        """Draw a detector for each source, and cut its power where the data start."""
        n = len(chirp_mass)
        others = rng.integers(1, len(self.detectors), n)
        chosen = np.where(rng.random(n) > OWN_DETECTOR_SHARE, others, 0)
        is_short = rng.random(n) < SHORT_DATA_SHARE
        short_seconds = log_uniform(rng, *SHORT_DATA_SECONDS, n)
        family = self.dataset.family
        longest = (
            log_uniform(rng, *LONG_DATA_SECONDS, n)
            if family.holds_whole_signals
            else family.duration
        )
        seconds = np.where(is_short, short_seconds, longest)
        start = frequency_before_merger(chirp_mass, seconds)[:, None]
        nodes = nodes_of(family.grid)
        nodes_past_start = np.log(nodes / start) / np.log(nodes[1] / nodes[0])
        return self.detectors[chosen] * np.clip(nodes_past_start + 0.5, 0, 1)


def _binaries(parameters: np.ndarray, chirp_mass: np.ndarray) -> Binaries:
    stars = dict(zip(PARAMETERS, parameters.astype(float).T, strict=True))
    q = stars.pop("mass1") / stars.pop("mass2")
    return Binaries(mchirp=chirp_mass, q=q, eccentricity=np.zeros(len(q)), **stars)


def _draw_snr(rng: np.random.Generator, n: int) -> np.ndarray:
    common = log_uniform(rng, *COMMON_SNR_RANGE, n)
    rare = log_uniform(rng, *SNR_RANGE, n)
    return np.where(rng.random(n) < COMMON_SNR_SHARE, common, rare)


def _draw_stray(
    family: Family, rng: np.random.Generator, coefficients: np.ndarray, power: np.ndarray
) -> np.ndarray:
    """Draw a step from each source, of about the size of a fit's error."""
    basis = node_basis(family).astype(float)
    products = (basis[:, None] * basis).reshape(-1, N_NODES)
    fisher_matrix = (power @ products.T).reshape(-1, len(basis), len(basis))
    # The constant phase is free, which takes each basis vector's weighted mean out.
    moment = power @ basis.T
    fisher_matrix -= moment[:, None] * moment[..., None] / power.sum(axis=1)[:, None, None]
    precision = family.prior_precision[family.mass_bin(coefficients), WIDEST_PRIOR]
    root = np.linalg.cholesky(fisher_matrix + precision)
    noise = rng.standard_normal((*coefficients.shape, 1)) * rng.uniform(0, STRAY, (len(root), 1, 1))
    return np.linalg.solve(root.swapaxes(1, 2), noise)[..., 0]


def _squared_error(targets: Tensor, outputs: Tensor) -> Tensor:
    return ops.mean((targets - outputs[:, :N_AXES]) ** 2, axis=1)


def _negative_log_likelihood(targets: Tensor, outputs: Tensor) -> Tensor:
    mean, log_spread = (half[:, :N_AXES] for half in ops.split(outputs, 2, axis=1))
    terms = ((targets - mean) * ops.exp(-log_spread)) ** 2 / 2 + log_spread
    return ops.sum(terms, axis=1)


def _error(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((targets - outputs[:, :N_AXES]) ** 2, axis=1))


def posterior_tasks(model: Model, dataset: Dataset) -> dict[str, Task]:
    """Return a task for each method. The dataset's ranges become the prior."""
    ranges = TrainedRanges.from_card(dataset.card)
    if any(low == high for low, high in asdict(ranges).values()):
        raise InputError("the dataset is the prior, so its masses, spins and tides must all vary")
    grid = dataset.family.grid
    rng = np.random.default_rng(0)
    draw_power = whole_signal_psd_power if dataset.family.holds_whole_signals else random_psd_power
    powers = [dataset_psd_power(dataset), *(draw_power(grid, rng) for _ in range(DETECTORS))]
    detectors = to_nodes(nodes_of(grid), grid.frequencies, np.array(powers))
    generator = _Generator(dataset, ranges, detectors)
    noise_size = model.networks["bayesian"].inputs[1].shape[1]

    def point_batch(split: str, rng: np.random.Generator, n: int) -> tuple[Tensor, Tensor]:
        examples = generator.draw(split, rng, n)
        return examples.features, examples.targets

    def bayesian_batch(split: str, rng: np.random.Generator, n: int) -> tuple[Tensor, Tensor]:
        examples = generator.draw(split, rng, n)
        noise = rng.standard_normal((n, noise_size), np.float32)
        return [examples.features, noise], examples.targets

    def task_of(batch: Callable[..., tuple[Tensor, Tensor]]) -> Callable[..., Task]:
        return partial(Task, partial(batch, "training"), partial(batch, "validation"))

    return {
        "point": task_of(point_batch)(_squared_error, _error, "error"),
        "bayesian": task_of(bayesian_batch)(_negative_log_likelihood, _error, "error"),
    }
