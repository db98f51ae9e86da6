import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycbc_dlwave.finder.ranking import cluster
from pycbc_dlwave.search.rates import SCAN_NOISE, Background, log_bayes_at, ranking_of

DAY = 86_400


def gaussian_background(days, level=1.0, seed=0):
    rng = np.random.default_rng(seed)
    count = rng.poisson(level * days * SCAN_NOISE.rate(6.5))
    return Background(np.sort(np.sqrt(6.5**2 + rng.exponential(2, count))), days * DAY)


def test_with_no_background_the_rate_is_the_gaussian_one():
    ranking = ranking_of(np.array([log_bayes_at(SCAN_NOISE, rate) for rate in (1, 100)]))
    assert Background(np.empty(0), 0).rate(ranking) == pytest.approx([1, 100])


def test_a_background_that_is_five_times_as_busy_gives_five_times_the_rate():
    ranking = np.array([7.0, 8.0, 12.0])
    rates = gaussian_background(1, level=5).rate(ranking)
    assert rates == pytest.approx(5 * SCAN_NOISE.rate(ranking), rel=0.2)


def test_glitches_in_the_background_set_the_rate_up_to_the_loudest_of_them():
    quiet = gaussian_background(0.5)
    glitchy = Background(np.append(quiet.ranking, np.linspace(11, 13, 50)), quiet.seconds)
    assert 75 < glitchy.rate(np.array([10.0])) < 100
    assert glitchy.rate(np.array([14.0])) < 1e-20


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(5, 30), max_size=30), st.floats(1, 1e6))
def test_a_higher_ranking_never_has_a_higher_rate(rankings, seconds):
    rates = Background(np.sort(rankings), seconds).rate(np.linspace(4, 31, 500))
    assert (np.diff(rates) <= 0).all()


def test_a_cluster_keeps_its_best_and_spares_another_chirp_at_the_same_time():
    times = np.array([10.01, 10.0, 10.02, 5.0])
    assert list(cluster(times, np.array([2, 2.001, 3, 2]), np.array([9, 8, 7, 6]))) == [3, 0, 2]
