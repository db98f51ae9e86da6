import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycbc.conversions import mchirp_from_mass1_mass2

from pycbc_dlwave.detection.segments import condition
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.finder import find_match
from pycbc_dlwave.finder.significance import chi_squared, false_alarm_probability, log_bayes_factor
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.span import Span

pytestmark = pytest.mark.keras
FAMILY = load_family()
masses = st.floats(1, 3)
spins = st.floats(-0.998, 0.998)
tides = st.floats(0, 5000)


@settings(max_examples=15)
@given(masses, masses, spins, spins, tides, tides, st.floats(-1, 1))
def test_any_source_of_the_family_is_recovered_whole(make_event, m1, m2, s1, s2, l1, l2, offset):
    event = make_event(100, source=Source(m1, m2, s1, s2, l1, l2), merger=116 + offset)
    strain = event.simulator.strain(event.signal)
    settings = Settings(FAMILY, event.simulator.psd, noise_free=True)
    match = find_match(
        FAMILY, condition(strain, strain.span, settings).data, Span(114.875, 117.125)
    )
    assert match.snr == pytest.approx(100, rel=0.01)
    assert match.chirp_mass == pytest.approx(mchirp_from_mass1_mass2(m1, m2), rel=1e-3)
    assert match.merger_time == pytest.approx(event.merger, abs=0.02)


@pytest.mark.parametrize("curve", ["EinsteinTelescopeP1600143", "aLIGOZeroDetHighPower"])
def test_noise_is_as_loud_as_the_calibration_says(make_event, curve):
    family = load_family("bns-v2")
    evidence = []
    for seed in range(4):
        event = make_event(seed=seed, psd=curve, sample_rate=2048)
        strain = event.simulator.strain(event.noise)
        data = condition(strain, strain.span, Settings(family)).data
        matches = [find_match(family, data, Span(t, t + 2.25)) for t in 100 + 2.5 * np.arange(10)]
        evidence += [log_bayes_factor(match.snr, match.log_odds) for match in matches]
    probabilities = np.array([false_alarm_probability(family, x, 2.25) for x in evidence])
    assert 1 <= np.sum(probabilities < 0.3) <= 20
    # A true calibration breaks this bound for one set of seeds in 200.
    assert probabilities.min() > 1 / 200 / len(probabilities)


def test_chi_squared_has_its_degrees_of_freedom_whatever_the_signal():
    rng = np.random.default_rng(0)
    power = rng.uniform(0, 1, 2000)
    noise = rng.standard_normal((300, 4000)).view(complex) * np.sqrt(power)
    values = [chi_squared((3 + 4j) * power + terms, power) for terms in noise]
    assert np.mean(values) == pytest.approx(30, abs=1.5)
