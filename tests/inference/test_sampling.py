import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.importance import LEAST_SPREAD, draw_rounds, draw_unrefined
from pycbc_dlwave.inference.parameters import Sources
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.proposal import Draws
from pycbc_dlwave.networks.flow import Flow

PRIOR = Prior((1, 3), (-0.998, 0.998), (0, 5000))


@given(st.lists(st.floats(0.01, 0.99), min_size=5, max_size=5), st.floats(0.9, 2.5))
def test_the_cube_maps_back_onto_itself(point, chirp_mass):
    cube = Cube(PRIOR, chirp_mass)
    shape, _ = cube.shapes(np.array([point]))
    assert cube.points(shape)[0] == pytest.approx(point, abs=1e-6)


def test_the_cubes_density_gives_a_normalised_prior_that_is_uniform_in_each_star():
    rng = np.random.default_rng(0)
    total = moments = 0
    edges = np.linspace(np.log(0.87), np.log(2.62), 201)
    for chirp_mass in np.exp((edges[1:] + edges[:-1]) / 2):
        shape, log_jacobian = Cube(PRIOR, chirp_mass).shapes(rng.random((2000, 5)))
        density = np.exp(log_jacobian + PRIOR.log_mass_density(chirp_mass, shape.q))
        weight = density * np.diff(edges)[0] / 2000
        total += weight.sum()
        moments += np.array([shape.spin2z**2, shape.lambda1**2]) @ weight
    assert total == pytest.approx(1, rel=0.01)
    assert moments == pytest.approx([0.998**2 / 3, 5000**2 / 3], rel=0.015)


@pytest.mark.keras
def test_the_flow_inverts_and_its_jacobian_is_that_of_its_map():
    rng = np.random.default_rng(0)
    flow = Flow(3, 2, 8, [("affine", (0,)), ("spline", (1,)), ("spline", (0,))])
    flow.set_weights([rng.normal(0, 0.15, weight.shape) for weight in flow.weights])
    features = np.ones((1, 3), "f4")
    noise = rng.normal(0, 2, (200, 2)).astype("f4")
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
    """Return draws whose sources' first columns are the points themselves."""

    def complete(points):
        columns = np.resize(points.T, (len(Sources._fields), len(points)))
        return Draws(Sources(*columns), *[log_density(points)] * 3)

    return complete


def sample(complete, dimensions, wanted, rng):
    rounds = draw_rounds(complete, dimensions, wanted, rng)
    return next((found for found in rounds if found.suffices(wanted)), None)


def test_small_batches_from_the_flow_add_up_to_the_evidence():
    target = weighted(lambda x: stats.multivariate_normal([0.3, 0], 0.5).logpdf(x) + 7)
    *_, found = draw_unrefined(target, 2, 50, 20, np.random.default_rng(0))
    assert len(found.weights) == 1000
    assert found.log_evidence == pytest.approx(7, abs=3 * found.log_evidence_error)
    assert found.log_evidence_error < 0.03


def test_a_poor_proposal_is_refined_until_the_evidence_and_moments_are_right():
    target = stats.multivariate_normal([2, -1, 0], np.diag([0.1, 0.05, 1]) ** 2)
    found = sample(weighted(lambda x: target.logpdf(x) + 7), 3, 2000, np.random.default_rng(0))
    assert found.effective_samples > 0.2 * len(found.weights)
    assert found.log_evidence == pytest.approx(7, abs=0.06)
    chosen = found.draws.sources.take(resample(found.weights, 2000, offset=0.5))
    assert np.std(chosen[:3], axis=1) == pytest.approx([0.1, 0.05, 1], rel=0.07)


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
