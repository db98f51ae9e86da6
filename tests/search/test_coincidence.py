import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.ranking import CANDIDATE, distinct
from pycbc_dlwave.search.coincidence import coincide, shared_seconds
from pycbc_dlwave.types.span import Span


def candidates(times, members, snr=7.0):
    table = np.zeros(len(times), CANDIDATE)
    table["end_time"], table["snr"], table["signal_probability"] = times, snr, 1
    table["coordinates"] = load_family().members[members]
    table["chirp_mass"] = chirp_mass_of(load_family().member_derived[members])
    return table


@pytest.mark.parametrize(("lag", "member", "count"), [(0.009, 0, 1), (0.03, 0, 0), (0.0, 1, 0)])
def test_a_coincidence_needs_the_same_chirp_within_the_time_of_flight(lag, member, count):
    tables = {"H1": candidates([50], [0]), "L1": candidates([50 + lag], [member])}
    assert len(coincide(tables, [[Span(0, 100)]] * 2, lambda *_: 0.01).ranking) == count


@pytest.mark.parametrize("detectors", [2, 3])
def test_slides_predict_the_chance_coincidences_at_zero_lag(detectors):
    rng, seconds = np.random.default_rng(detectors), 40_000
    tables = {
        f"E{i}": candidates(np.sort(rng.uniform(0, seconds, 4000)), np.zeros(4000, int))
        for i in range(detectors)
    }
    found = coincide(tables, [[Span(0, seconds)]] * detectors, lambda *_: 0.02)
    expected = len(found.background) * seconds / found.background_seconds
    assert expected > 15
    assert len(found.ranking) == pytest.approx(expected, abs=3 * np.sqrt(expected))
    assert np.median(found.false_alarm_rate) == pytest.approx(expected * 86_400 / seconds, rel=0.01)


spans = st.lists(st.integers(0, 60), unique=True, max_size=6).map(
    lambda edges: list(map(Span, sorted(edges)[::2], sorted(edges)[1::2]))
)


@given(st.lists(spans, min_size=2, max_size=3), st.integers(-9, 9))
def test_shared_time_is_what_counting_seconds_gives(live, step):
    def on(second):
        return sum(s.start <= second + i * step < s.end for i, own in enumerate(live) for s in own)

    assert shared_seconds(live, step) == sum(on(second) >= 2 for second in range(-30, 90))


def test_copies_of_a_candidate_merge_and_other_chirps_at_that_time_stay():
    table = candidates([10.0, 10.01, 10.02, 11], [0, 0, 1, 0], [8, 9, 7, 7])
    assert list(distinct(table)) == [1, 2, 3]
