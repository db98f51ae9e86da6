"""Training examples for the `posterior` preset: a dataset's sources, in made-up detectors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from keras import ops
from scipy.special import ndtri

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import POINTS
from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.relative_binning import NODES, to_nodes
from pycbc_dlwave.inference.features import node_basis, summarise
from pycbc_dlwave.inference.prior import Prior, Shape
from pycbc_dlwave.inference.targets import to_targets
from pycbc_dlwave.networks.estimators import N_TARGETS
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.training.dataset import Dataset, Split
from pycbc_dlwave.training.loop import Batches, Task
from pycbc_dlwave.training.random_psds import dataset_psd_power, log_uniform, random_psd_power

SNR_RANGE = (8.0, 500.0)
COMMON_SNR_RANGE = (10.0, 90.0)
DETECTORS = 1024
OWN_DETECTOR_SHARE = 0.25
SHORT_DATA_SHARE = 0.25
STRAY = 1.5
"""The fit starts this many of its own errors from the source, as the finder's chirp may."""
CUBE_EDGE = 1e-5
QUICK_EFFORT = 0.12
TRAINING_RANGE = {"snr": SNR_RANGE, "noise": "the dataset's curve, and random smooth curves"}


@dataclass(frozen=True)
class _Examples:
    features: np.ndarray
    points: np.ndarray
    """The cube's axes, stretched so that a uniform distribution becomes a unit Gaussian."""
    targets: np.ndarray


def _power(rng: np.random.Generator, detectors: np.ndarray, chirp_mass: np.ndarray) -> np.ndarray:
    n = len(chirp_mass)
    chosen = rng.integers(1, len(detectors), n) * (rng.random(n) > OWN_DETECTOR_SHARE)
    seconds = np.where(
        rng.random(n) < SHORT_DATA_SHARE, log_uniform(rng, 6, 96, n), -WAVEFORM_SPAN.start
    )
    start = frequency_before_merger(chirp_mass, seconds)[:, None]
    return detectors[chosen] * np.clip(
        np.log(NODES / start) / np.log(NODES[1] / NODES[0]) + 0.5, 0, 1
    )


def _stray(rng: np.random.Generator, coefficients: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Draw a step from each source, of about the size of a fit's error."""
    family, basis = load_family(), node_basis()
    products = (basis[:, None] * basis).reshape(-1, len(NODES)).astype(float)
    moment = weight @ basis.T.astype(float)
    information = (weight @ products.T).reshape(-1, len(basis), len(basis))
    information -= moment[:, None] * moment[..., None] / weight.sum(axis=1)[:, None, None]
    root = np.linalg.cholesky(
        information + family.prior_precision[family.mass_bin(coefficients), 0]
    )
    noise = rng.standard_normal((*coefficients.shape, 1)) * rng.uniform(0, STRAY, (len(root), 1, 1))
    return np.linalg.solve(root.swapaxes(1, 2), noise)[..., 0]


def _draw(
    rng: np.random.Generator, n: int, sources: Split, prior: Prior, detectors: np.ndarray
) -> _Examples:
    chosen = rng.integers(len(sources.derived), size=n)
    coefficients, derived = sources.coefficients[chosen].astype(float), sources.derived[chosen]
    mass1, mass2, *rest = sources.parameters[chosen].astype(float).T
    shape, chirp_mass = Shape(mass1 / mass2, *rest), chirp_mass_of(derived)

    size = amplitude(derived, NODES) * taper(derived, NODES)
    power = _power(rng, detectors, chirp_mass)
    common, rare = (log_uniform(rng, *limits, n) for limits in (COMMON_SNR_RANGE, SNR_RANGE))
    snr = np.where(rng.random(n) < 0.8, common, rare)
    power *= (snr**2 / (power * size**2).sum(axis=1))[:, None]
    step = _stray(rng, coefficients, power * size**2)
    noise = rng.standard_normal((n, 2 * len(NODES)), np.float32).view(np.complex64)
    terms = power * size * phasor(step @ node_basis()) + noise * np.sqrt(power)

    summary = summarise(terms, power, coefficients + step)
    points = ndtri(prior.to_cube(shape, summary.chirp_mass).clip(CUBE_EDGE, 1 - CUBE_EDGE))
    targets = to_targets(summary, points, chirp_mass)
    return _Examples(summary.features, points.astype(np.float32), targets)


def _surprise(_: Tensor, log_density: Tensor) -> Tensor:
    # The log keeps the rare example whose reference is far astray from swamping a step.
    return ops.minimum(-log_density, 20) + ops.log1p(ops.relu(-log_density - 20))


def _squared_error(targets: Tensor, outputs: Tensor) -> Tensor:
    return ops.mean((targets - outputs[:, :N_TARGETS]) ** 2, axis=1)


def _gaussian_surprise(targets: Tensor, outputs: Tensor) -> Tensor:
    mean, log_spread = outputs[:, :N_TARGETS], outputs[:, N_TARGETS:]
    return ops.sum(((targets - mean) * ops.exp(-log_spread)) ** 2 / 2 + log_spread, axis=1)


def _error(targets: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean((targets - outputs[:, :N_TARGETS]) ** 2, axis=1))


def posterior_tasks(model: Model, dataset: Dataset) -> dict[str, Task]:
    """Return a task for each method. The dataset's ranges become the prior."""
    prior = Prior.from_card(dataset.card)
    if any(low == high for low, high in vars(prior).values()):
        raise InputError("the dataset is the prior, so its masses, spins and tides must all vary")
    rng = np.random.default_rng(0)
    curves = [dataset_psd_power(dataset), *(random_psd_power(rng) for _ in range(DETECTORS))]
    detectors = to_nodes(POINTS, np.array(curves))
    draws = model.networks["bayesian"].inputs[1].shape[1]

    def batches(arrange: Callable[..., tuple[Tensor, Tensor]]) -> tuple[Batches, Batches]:
        def batch(split: str, rng: np.random.Generator, n: int) -> tuple[Tensor, Tensor]:
            return arrange(_draw(rng, n, dataset.splits[split], prior, detectors), rng)

        return partial(batch, "training"), partial(batch, "validation")

    def with_noise(batch: _Examples, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        noise = rng.standard_normal((len(batch.targets), draws), np.float32)
        return [batch.features, noise], batch.targets

    flow = batches(lambda batch, _: ((batch.features, batch.points), batch.targets))
    point = batches(lambda batch, _: (batch.features, batch.targets))
    return {
        "flow": Task(*flow, _surprise, lambda _, log_density: log_density, "log density"),
        "point": Task(*point, _squared_error, _error, "error", QUICK_EFFORT),
        "bayesian": Task(*batches(with_noise), _gaussian_surprise, _error, "error", QUICK_EFFORT),
    }
