"""The `point` and `bayesian` methods, in which a network gives the mass ratio, spins and tides."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from pycbc_dlwave.common.backend import Tensor, compiled
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.inference.cube import Cube, TrainedRanges
from pycbc_dlwave.inference.distances import redshift_at
from pycbc_dlwave.inference.features import Reference, fit_reference
from pycbc_dlwave.inference.importance import BATCH
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.parameters import Binaries, Sources
from pycbc_dlwave.inference.peaks import LEVEL, LOG_MASS, Inspiral
from pycbc_dlwave.inference.ridge import LEVEL_STEP, MAX_LOG_MASS, basis_at, slope_between
from pycbc_dlwave.networks.estimators import N_AXES
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.simulation.population import HEAVIEST_STAR

ALIGNING_STEPS = 2
LONGEST_SPIN_STEP = 0.3
CALIBRATION = np.array([1.25, 1.1, 1.0, 1.25, 1.0])
"""Factors on the Bayesian network's spreads, along the cube's axes. Without them, its 90% intervals
held the mass ratio in 82% of injections, the effective spin in 87% and the tides in 81%."""


@lru_cache(maxsize=8)
def _graph(network: Callable[..., Tensor]) -> Callable[..., np.ndarray]:
    """Return a network compiled. The cache holds the two of each model that is kept loaded."""
    return compiled(lambda *arguments: network(*arguments))


def _reference(likelihood: Likelihood, family: Family) -> Reference:
    """Describe the detectors as one. The finder has put each in phase with the template."""
    summaries = [each.summary.within(family) for each in likelihood.observations]
    nodes = [summary.on_nodes() for summary in summaries]
    d_h = np.sum([each.d_h for each in nodes], axis=0)
    h_h = np.sum([each.h_h for each in nodes], axis=0)
    return fit_reference(family, d_h[None], h_h[None], summaries[0].coefficients[None])


def _draw_points(
    model: Model, features: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return points of the cube, each from its own draw of the Bayesian network's weights."""
    network = model.networks["bayesian"]
    features = np.repeat(features, BATCH, axis=0)
    noise_shape = math.ceil(count / BATCH), BATCH, network.inputs[1].shape[1]
    noises = rng.standard_normal(noise_shape, np.float32)
    outputs = np.concatenate([_graph(network)([features, noise]) for noise in noises])
    mean, log_spread = (half[:, :N_AXES] for half in np.split(outputs[:count], 2, axis=1))
    return ndtr(rng.normal(mean, np.exp(log_spread) * CALIBRATION))


def network_sources(
    model: Model,
    family: Family,
    likelihood: Likelihood,
    places: Sources,
    rng: np.random.Generator | None,
) -> Sources:
    """Give each place a binary from the Bayesian network, or with no ``rng`` the point one."""
    reference = _reference(likelihood, family)
    if rng is None:
        outputs = _graph(model.networks["point"])(reference.features)
        points = ndtr(outputs[:, :N_AXES].astype(float))
    else:
        points = _draw_points(model, reference.features, len(places.ra), rng)
    ranges = TrainedRanges.from_card(model.card["training_range"])
    cube = Cube(ranges, reference.chirp_mass.item())
    binaries = cube.binaries(points, np.full(len(points), likelihood.chirp_mass))

    heaviest = HEAVIEST_STAR * (1 + redshift_at(places.orientations.distance))
    heaviest *= likelihood.approximant.has_tides
    binaries = binaries._replace(
        lambda1=binaries.lambda1 * (binaries.mass1 <= heaviest),
        lambda2=binaries.lambda2 * (binaries.mass2 <= heaviest),
    )
    for step in range(1, ALIGNING_STEPS + 1):
        binaries, delay = _align(
            likelihood, binaries, ranges, rng if step == ALIGNING_STEPS else None
        )
    return places._replace(binaries=binaries, delay=delay)


def _align(
    likelihood: Likelihood,
    binaries: Binaries,
    ranges: TrainedRanges,
    rng: np.random.Generator | None,
) -> tuple[Binaries, np.ndarray]:
    """Move the chirp mass, both spins together and the time to where the inspiral puts them.

    Given the rest, the data fix those far better than a network can say. With ``rng``, they are
    drawn from the inspiral's Gaussian.
    """
    data = likelihood.data
    waveforms = likelihood.waveforms(binaries)
    slower = binaries._replace(
        spin1z=binaries.spin1z - LEVEL_STEP, spin2z=binaries.spin2z - LEVEL_STEP
    )
    slope = slope_between(waveforms, likelihood.waveforms(slower))
    inspiral = Inspiral.of(data, data.as_found[1], waveforms, basis_at(data, waveforms, slope))
    steps = inspiral.best
    if rng is not None:
        steps = steps + np.einsum("nij,nj->ni", inspiral.root, rng.standard_normal(steps.shape))

    wanted = steps[:, LEVEL].clip(-LONGEST_SPIN_STEP, LONGEST_SPIN_STEP)
    spins = np.array([binaries.spin1z, binaries.spin2z])
    shift = wanted.clip(ranges.spin[0] - spins.min(axis=0), ranges.spin[1] - spins.max(axis=0))
    steps = steps + inspiral.steps_per_level * (shift - steps[:, LEVEL])[:, None]
    chirp_mass = binaries.mchirp * np.exp(steps[:, LOG_MASS].clip(-MAX_LOG_MASS, MAX_LOG_MASS))
    spin1z, spin2z = spins + shift
    return binaries._replace(mchirp=chirp_mass, spin1z=spin1z, spin2z=spin2z), steps[:, -1]
