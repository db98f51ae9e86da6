import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycbc.detector import Detector

from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import DEFAULT_FAMILY, load_family
from pycbc_dlwave.finder.ranking import candidate_dtype, cluster
from pycbc_dlwave.search.coincidence import coincide, light_travel_time, shared_seconds
from pycbc_dlwave.types.span import Span

FAMILY = load_family(DEFAULT_FAMILY)


def candidates(times, members, snr=7.0):
    table = np.zeros(len(times), candidate_dtype(FAMILY))
    table["end_time"] = times
    table["snr"] = snr
    table["signal_probability"] = 1
    table["coordinates"] = FAMILY.members[members]
    table["chirp_mass"] = chirp_mass_of(FAMILY.member_derived[members])
    return table


@pytest.mark.parametrize(("lag", "member", "count"), [(0.009, 0, 1), (0.03, 0, 0), (0.0, 1, 0)])
def test_a_coincidence_needs_the_same_chirp_within_the_light_travel_time(lag, member, count):
    tables = {"H1": candidates([50], [0]), "L1": candidates([50 + lag], [member])}
    assert len(coincide(FAMILY, tables, [[Span(0, 100)]] * 2, lambda *_: 0.01).ranking) == count


@pytest.mark.parametrize("detectors", [2, 3])
def test_slides_predict_the_chance_coincidences_at_zero_lag(detectors):
    rng = np.random.default_rng(detectors)
    seconds = 40_000
    tables = {
        f"E{i}": candidates(np.sort(rng.uniform(0, seconds, 4000)), np.zeros(4000, int))
        for i in range(detectors)
    }
    found = coincide(FAMILY, tables, [[Span(0, seconds)]] * detectors, lambda *_: 0.02)
    expected = len(found.background) * seconds / found.background_seconds
    assert expected > 15
    assert len(found.ranking) == pytest.approx(expected, abs=3 * np.sqrt(expected))
    assert np.median(found.false_alarm_rate) == pytest.approx(expected * 86_400 / seconds, rel=0.01)


def test_light_travels_as_pycbc_says_and_across_the_earth_to_an_unknown_site():
    expected = Detector("H1").light_travel_time_to_detector(Detector("V1"))
    assert light_travel_time("H1", "V1") == pytest.approx(expected, abs=1e-8)
    assert light_travel_time("H1", "Q7") == pytest.approx(12_756e3 / 3e8, rel=1e-3)
    assert light_travel_time("Q7", "Q7") == 0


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
    assert list(cluster(table)) == [1, 2, 3]
