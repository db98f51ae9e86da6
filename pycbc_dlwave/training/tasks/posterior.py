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
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.features import fit_reference, node_basis
from pycbc_dlwave.inference.parameters import Shape
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.targets import to_targets
from pycbc_dlwave.networks.estimators import N_TARGETS
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.simulation.population import PARAMETERS, SNR_SECONDS, log_uniform
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.loop import Task
from pycbc_dlwave.training.random_psds import dataset_psd_power, random_psd_power

SNR_RANGE = (8.0, 500.0)
COMMON_SNR_RANGE = (10.0, 90.0)
COMMON_SNR_SHARE = 0.8
DETECTORS = 1024
OWN_DETECTOR_SHARE = 0.25
"""Of the examples, which have the dataset's own PSD."""
SHORT_DATA_SECONDS = (6, SNR_SECONDS)
SHORT_DATA_SHARE = 0.25
"""Of the examples, whose data start that long before the merger."""
STRAY = 1.5
"""The fit starts up to this many of its own errors from the source, as the finder's may."""
CUBE_EDGE = 1e-5
"""Points keep this far inside the cube, whose faces the stretch sends to infinity."""
LOSS_KNEE = 20.0
"""Above this the flow's loss grows only as its log, so that the rare example whose reference is
far astray cannot swamp a step."""
QUICK_EFFORT = 0.12
"""The point and Bayesian networks need this share of the flow's steps."""
TRAINING_RANGE = {"snr": SNR_RANGE, "noise": "the dataset's curve, and random smooth curves"}


@dataclass(frozen=True)
class _Examples:
    features: np.ndarray
    points: np.ndarray
    """The cube's axes, stretched so that a uniform distribution becomes a unit Gaussian."""
    targets: np.ndarray


@dataclass(frozen=True)
class _Generator:
    """Makes summary data of a dataset's sources directly at the nodes."""

    dataset: Dataset
    prior: Prior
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
        in_cube = Cube(self.prior, reference.chirp_mass).points(_shape(sources.parameters[chosen]))
        points = ndtri(in_cube.clip(CUBE_EDGE, 1 - CUBE_EDGE))
        targets = to_targets(reference, points, chirp_mass)
        return _Examples(reference.features, points.astype(np.float32), targets)

    def _draw_power(self, rng: np.random.Generator, chirp_mass: np.ndarray) -> np.ndarray:
        """Draw a detector for each source, and cut its power where the data start."""
        n = len(chirp_mass)
        others = rng.integers(1, len(self.detectors), n)
        chosen = np.where(rng.random(n) > OWN_DETECTOR_SHARE, others, 0)
        is_short = rng.random(n) < SHORT_DATA_SHARE
        short_seconds = log_uniform(rng, *SHORT_DATA_SECONDS, n)
        seconds = np.where(is_short, short_seconds, self.dataset.family.duration)
        start = frequency_before_merger(chirp_mass, seconds)[:, None]
        nodes = nodes_of(self.dataset.family.grid)
        nodes_past_start = np.log(nodes / start) / np.log(nodes[1] / nodes[0])
        return self.detectors[chosen] * np.clip(nodes_past_start + 0.5, 0, 1)


def _shape(parameters: np.ndarray) -> Shape:
    stars = dict(zip(PARAMETERS, parameters.astype(float).T, strict=True))
    q = stars.pop("mass1") / stars.pop("mass2")
    return Shape(q=q, **stars)


def _draw_snr(rng: np.random.Generator, n: int) -> np.ndarray:
    common = log_uniform(rng, *COMMON_SNR_RANGE, n)
    rare = log_uniform(rng, *SNR_RANGE, n)
    return np.where(rng.random(n) < COMMON_SNR_SHARE, common, rare)


def _draw_stray(
    family: Family, rng: np.random.Generator, coefficients: np.ndarray, power: np.ndarray
) -> np.ndarray:
    """Draw a step from each source, of about the size of a fit's error."""
    basis = node_basis(family)
    products = (basis[:, None] * basis).reshape(-1, N_NODES).astype(float)
    fisher_matrix = (power @ products.T).reshape(-1, len(basis), len(basis))
    # The constant phase is free, which takes each basis vector's weighted mean out.
    moment = power @ basis.T.astype(float)
    fisher_matrix -= moment[:, None] * moment[..., None] / power.sum(axis=1)[:, None, None]
    precision = family.prior_precision[family.mass_bin(coefficients), WIDEST_PRIOR]
    root = np.linalg.cholesky(fisher_matrix + precision)
    noise = rng.standard_normal((*coefficients.shape, 1)) * rng.uniform(0, STRAY, (len(root), 1, 1))
    return np.linalg.solve(root.swapaxes(1, 2), noise)[..., 0]


def _flow_loss(_: Tensor, log_density: Tensor) -> Tensor:
    return ops.minimum(-log_density, LOSS_KNEE) + ops.log1p(ops.relu(-log_density - LOSS_KNEE))


def _log_density(_: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    return log_density


def _squared_error(targets: Tensor, outputs: Tensor) -> Tensor:
    return ops.mean((targets - outputs[:, :N_TARGETS]) ** 2, axis=1)


def _negative_log_likelihood(targets: Tensor, outputs: Tensor) -> Tensor:
    mean = outputs[:, :N_TARGETS]
    log_spread = outputs[:, N_TARGETS:]
    return ops.sum(((targets - mean) * ops.exp(-log_spread)) ** 2 / 2 + log_spread, axis=1)


def _error(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((targets - outputs[:, :N_TARGETS]) ** 2, axis=1))


def posterior_tasks(model: Model, dataset: Dataset) -> dict[str, Task]:
    """Return a task for each method. The dataset's ranges become the prior."""
    prior = Prior.from_card(dataset.card)
    if any(low == high for low, high in asdict(prior).values()):
        raise InputError("the dataset is the prior, so its masses, spins and tides must all vary")
    grid = dataset.family.grid
    rng = np.random.default_rng(0)
    powers = [dataset_psd_power(dataset), *(random_psd_power(grid, rng) for _ in range(DETECTORS))]
    detectors = to_nodes(nodes_of(grid), grid.frequencies, np.array(powers))
    generator = _Generator(dataset, prior, detectors)
    noise_size = model.networks["bayesian"].inputs[1].shape[1]

    def flow_batch(split: str, rng: np.random.Generator, n: int) -> tuple[Tensor, Tensor]:
        examples = generator.draw(split, rng, n)
        return (examples.features, examples.points), examples.targets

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
        "flow": task_of(flow_batch)(_flow_loss, _log_density, "log density"),
        "point": task_of(point_batch)(_squared_error, _error, "error", QUICK_EFFORT),
        "bayesian": task_of(bayesian_batch)(
            _negative_log_likelihood, _error, "error", QUICK_EFFORT
        ),
    }
