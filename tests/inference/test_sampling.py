"""Each part of the flow, against a plain sum or a known answer."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.inference.cube import Cube, TrainedRanges
from pycbc_dlwave.inference.distances import distance_at
from pycbc_dlwave.inference.importance import Rounds, Weighted
from pycbc_dlwave.inference.parameters import Orientations
from pycbc_dlwave.inference.polarisations import (
    OrientationSum,
    Polarised,
    amplitudes_of,
    shifted_uniforms,
)
from pycbc_dlwave.inference.prior import NAMED_PRIORS, Prior
from pycbc_dlwave.inference.spins import SpinRays


@given(st.lists(st.floats(0.01, 0.99), min_size=5, max_size=5), st.floats(0.8, 12))
def test_the_cube_maps_back_onto_itself(point, chirp_mass):
    cube = Cube(TrainedRanges((0.8, 15), (-0.998, 0.998), (0, 5000)), chirp_mass)
    binaries = cube.binaries(np.array([point]), np.array([chirp_mass]))
    assert cube.points(binaries)[0] == pytest.approx(point, abs=1e-6)


@given(st.floats(1, 6), st.floats(1, 14), st.floats(1, 14), st.floats(0.05, 0.3))
def test_the_spins_rays_cover_their_ranges_evenly(q, first, second, speed):
    rng = np.random.default_rng(0)
    count = 40_000
    ranges = (-0.5, 0.9), (-0.9, 0.9)
    quadrupoles = np.repeat([[first], [second]], count, axis=1)
    rays = SpinRays.of(rng.random(count), np.full(count, q), quadrupoles, speed, ranges)
    spins = rays.spins(rng.uniform(*rays.limits.T))
    weights = np.exp(rays.log_density) * np.ptp(rays.limits, axis=1) / count
    assert weights.sum() == pytest.approx(1, abs=0.02)
    assert spins @ weights == pytest.approx([0.2, 0], abs=0.02)
    assert spins[1] ** 2 @ weights == pytest.approx(0.27, abs=0.01)


def test_one_lucky_draw_does_not_take_over_the_weights():
    log_weights = np.append(np.zeros(9999), np.log(1e5))
    rounds = Rounds.from_prior(1)
    density = rounds.proposal.log_density
    rest = iter(log_weights)

    def complete(points):
        luck = np.fromiter(rest, float, len(points))
        return Orientations(*points.T.repeat(4, axis=0)), density(points) + luck

    rounds.draw(complete, len(log_weights), np.random.default_rng(0))
    assert rounds.effective_samples < 2
    assert Weighted.of([rounds]).effective_samples > 4000


def test_the_prior_is_uniform_in_each_mass_and_in_comoving_volume():
    from astropy.cosmology import Planck18

    narrow, wide = (Prior(mass1=(2, x), mass2=(1, 2), redshift=(0, 1)) for x in (3, 5))
    assert wide.normalisation / narrow.normalisation == pytest.approx(3, rel=0.01)
    redshifts = np.linspace(0, 2, 201)
    rates = Planck18.differential_comoving_volume(redshifts).value / (1 + redshifts)
    share = np.trapezoid(rates[:101]) / np.trapezoid(rates)
    near, far = wide.distances.between(distance_at(np.array([[0, 0], [1, 2]])))
    assert near / far == pytest.approx(share, rel=0.01)


@pytest.mark.parametrize(("inclination", "cross"), [(0.3, 0.2), (1.4, 0.5j), (2.4, 0.97)])
def test_the_sum_over_orientations_is_the_plain_integral(inclination, cross):
    rng = np.random.default_rng(0)
    power = 150.0
    matrix = power * np.array([[1, cross], [np.conj(cross), 1]])
    d_h = matrix @ amplitudes_of(Orientations(*np.array([[1.0, inclination, 0.4, 0]]).T))[0]
    distances = NAMED_PRIORS["high-spin"].distances

    count = 400_000
    angles = np.arccos(rng.uniform(-1, 1, count)), rng.uniform(0, np.pi, count), np.zeros(count)
    plain = Orientations(np.exp(rng.uniform(np.log(10), np.log(1000), count)), *angles)
    amplitudes = 100 * amplitudes_of(plain)
    product = abs(amplitudes.conj() @ d_h)
    h_h = np.einsum("ni,ij,nj->n", amplitudes.conj(), matrix, amplitudes).real
    log_terms = (
        np.log(special.i0e(product)) + product - h_h / 2 + distances.log_density(plain.distance)
    )
    wanted = special.logsumexp(log_terms) + np.log(np.log(100) / count)

    rows = 500
    polarised = Polarised(
        np.tile(d_h, (rows, 1)), np.full(rows, power), np.full(rows, power * cross)
    )
    integral = OrientationSum(distances, (0, np.pi), 100)
    limits = np.array([[10.0], [1000.0]])
    candidates = integral.candidates(polarised, limits, shifted_uniforms(32, rows, rng))
    drawn, _, log_evidence = integral.draw(polarised, candidates, rng)
    assert special.logsumexp(log_evidence) - np.log(rows) == pytest.approx(wanted, abs=0.08)
    mean = special.softmax(log_terms) @ plain.distance
    assert special.softmax(log_evidence) @ drawn.distance == pytest.approx(mean, rel=0.04)


class Points(NamedTuple):
    values: np.ndarray


def sample(log_density, dimensions, wanted, rng):
    rounds = Rounds.from_prior(dimensions)
    for _ in range(25):
        rounds.draw(lambda points: (Points(points), log_density(points)), 500, rng)
        rounds.refit(rng)
        found = Weighted.of([rounds])
        if found.suffices(wanted):
            return found
    return None


def test_a_poor_proposal_is_refined_until_the_evidence_and_moments_are_right():
    target = stats.multivariate_normal([2, -1, 0], np.diag([0.1, 0.005, 1]) ** 2)
    found = sample(lambda x: target.logpdf(x) + 7, 3, 2000, np.random.default_rng(0))
    assert found.efficiency > 0.2
    assert found.log_evidence == pytest.approx(7, abs=0.06)
    chosen = found.draws.values[resample(found.weights, 2000, offset=0.5)]
    assert chosen.std(axis=0) == pytest.approx([0.1, 0.005, 1], rel=0.07)


def test_weights_that_never_settle_give_no_posterior():
    rng = np.random.default_rng(0)
    assert sample(lambda x: rng.normal(0, 6, len(x)), 2, 500, rng) is None
