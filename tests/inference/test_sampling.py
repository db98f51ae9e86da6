import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.inference.importance import LEAST_SPREAD, sample
from pycbc_dlwave.inference.likelihood import Draws
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.networks.flow import Flow

PRIOR = Prior((1, 3), (-0.998, 0.998), (0, 5000))


@given(st.lists(st.floats(0.01, 0.99), min_size=5, max_size=5), st.floats(0.9, 2.5))
def test_the_cube_maps_back_onto_itself(point, chirp_mass):
    shape, _ = PRIOR.from_cube(np.array([point]), chirp_mass)
    assert PRIOR.to_cube(shape, np.array([chirp_mass]))[0] == pytest.approx(point, abs=1e-6)


def test_the_cubes_density_gives_a_normalised_prior_that_is_uniform_in_each_star():
    rng, total, moments = np.random.default_rng(0), 0, 0
    edges = np.linspace(np.log(0.87), np.log(2.62), 201)
    for chirp_mass in np.exp((edges[1:] + edges[:-1]) / 2):
        shape, log_density = PRIOR.from_cube(rng.random((2000, 5)), chirp_mass)
        weight = (
            np.exp(log_density + PRIOR.log_mass_density(chirp_mass, shape.q))
            * np.diff(edges)[0]
            / 2000
        )
        total += weight.sum()
        moments += np.array([shape.spin2z**2, shape.lambda1**2]) @ weight
    assert total == pytest.approx(1, rel=0.01)
    assert moments == pytest.approx([0.998**2 / 3, 5000**2 / 3], rel=0.015)


@pytest.mark.keras
def test_the_flow_inverts_and_its_jacobian_is_that_of_its_map():
    rng = np.random.default_rng(0)
    flow = Flow(3, 2, 8, [("affine", (0,)), ("spline", (1,)), ("spline", (0,))])
    flow.set_weights([rng.normal(0, 0.15, weight.shape) for weight in flow.weights])
    features, noise = np.ones((1, 3), "f4"), rng.normal(0, 2, (200, 2)).astype("f4")
    forward = compiled(lambda x: flow.from_noise(features, x))
    points, log_jacobian = forward(noise)
    density = keras.ops.convert_to_numpy(flow((features.repeat(200, 0), points)))
    assert density == pytest.approx(stats.norm.logpdf(noise).sum(1) - log_jacobian, abs=2e-3)
    slopes = [
        (forward(noise + h)[0] - forward(noise - h)[0]) / 0.004
        for h in 0.002 * np.eye(2, dtype="f4")
    ]
    assert np.std(log_jacobian) > 0.1
    assert np.median(abs(np.log(np.linalg.det(np.stack(slopes, -1))) - log_jacobian)) < 2e-3


def weighted(log_density):
    return lambda points: Draws(points, *[log_density(points)] * 3)


def test_a_poor_proposal_is_refined_until_the_evidence_and_moments_are_right():
    target = stats.multivariate_normal([2, -1, 0], np.diag([0.1, 0.05, 1]) ** 2)
    found = sample(weighted(lambda x: target.logpdf(x) + 7), 3, 2000, np.random.default_rng(0))
    assert found.effective_samples > 0.2 * len(found.weights)
    assert found.log_evidence == pytest.approx(7, abs=0.06)
    chosen = found.draws.parameters[found.resampled(2000, np.random.default_rng(1))]
    assert chosen.std(axis=0) == pytest.approx([0.1, 0.05, 1], rel=0.07)


def test_weights_that_never_settle_give_no_posterior():
    rng = np.random.default_rng(0)
    assert sample(weighted(lambda x: rng.normal(0, 6, len(x))), 2, 500, rng) is None


@pytest.mark.parametrize("width", [1e-2, 1e-5, 1e-8])
def test_a_proposal_that_misses_by_far_never_gives_a_wrong_posterior(width):
    def log_density(points):
        return -np.sum((points - 1) ** 2, axis=1) / (2 * width**2)

    found = sample(weighted(log_density), 2, 500, np.random.default_rng(0))
    if found or width > LEAST_SPREAD:
        assert found.log_evidence == pytest.approx(np.log(2 * np.pi * width**2), abs=0.15)
