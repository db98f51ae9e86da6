from dataclasses import replace

import numpy as np
import pytest
from astropy.cosmology import Planck18
from pycbc.detector import Detector
from scipy import stats

from pycbc_dlwave import InputError
from pycbc_dlwave.simulation.events import EVENT_POPULATIONS, Event, merger_history
from pycbc_dlwave.simulation.injector import NetworkInjector, design_curves
from pycbc_dlwave.simulation.population import POPULATIONS, Source

RATE = 512


@pytest.fixture(scope="module")
def triangle():
    return NetworkInjector(design_curves(["E1", "E2", "E3"]), RATE)


@pytest.fixture(scope="module")
def universe(triangle):
    """Mergers drawn with no regard to their SNR, which PyCBC's antenna patterns then give."""
    rng = np.random.default_rng(0)
    count = 100_000
    history = merger_history()
    shares = np.cumsum(history.density * np.gradient(history.redshift))
    redshift = np.interp(rng.random(count), shares / shares[-1], history.redshift)
    mass2, mass1 = np.sort(rng.uniform(1.1, 2.5, (2, count)), axis=0) * (1 + redshift)
    cosine, sin_dec = rng.uniform(-1, 1, (2, count))
    ra, polarization = rng.uniform(0, 2 * np.pi, (2, count))
    power = 0
    for name, horizon in triangle.reach.horizons.items():
        plus, cross = Detector(name).antenna_pattern(ra, np.arcsin(sin_dec), polarization, 1.4e9)
        power += horizon**2 * ((plus * (1 + cosine**2) / 2) ** 2 + (cross * cosine) ** 2)
    strength = np.sqrt(mass1 * mass2) / (mass1 + mass2) ** (1 / 6)
    distance = np.interp(redshift, history.redshift, history.distance)
    return {"snr": np.sqrt(power) * strength / distance, "redshift": redshift, "mass1": mass1}


def test_the_einstein_telescope_sees_a_quarter_of_all_mergers_at_a_redshift_near_1(universe):
    seen = universe["snr"] > 8
    assert seen.mean() == pytest.approx(0.25, abs=0.03)
    assert 0.9 < np.median(universe["redshift"][seen]) < 1.12
    heavier = np.quantile(universe["mass1"][seen], [0.5, 0.95, 0.995])
    assert heavier == pytest.approx([4.4, 7.7, 10.6], rel=0.04)


def test_events_of_one_snr_are_those_of_the_universe_that_have_it(triangle, universe):
    rng = np.random.default_rng(1)
    events = [EVENT_POPULATIONS["et"].draw(rng, triangle.reach, 12) for _ in range(200)]
    alike = abs(np.log(universe["snr"] / 12)) < 0.05
    redshifts = [event.redshift for event in events]
    masses = [event.source.mass1 for event in events]
    assert stats.ks_2samp(redshifts, universe["redshift"][alike]).pvalue > 0.01
    assert stats.ks_2samp(masses, universe["mass1"][alike]).pvalue > 0.01
    distances = Planck18.luminosity_distance(redshifts[:5]).value
    assert [event.distance for event in events[:5]] == pytest.approx(distances, rel=1e-3)
    assert 80 < sum(event.source.approximant == "IMRPhenomD_NRTidal" for event in events) < 120


@pytest.mark.parametrize(
    ("population", "snr"), [("et", 12), ("et-eccentric", 20), ("et-precessing", 15), ("family", 20)]
)
def test_an_event_is_drawn_near_its_snr_and_injected_at_it(triangle, population, snr):
    rng = np.random.default_rng(2)
    event = EVENT_POPULATIONS[population].draw(rng, triangle.reach, snr)
    injection = triangle.inject(event, snr, rng)
    assert injection.event.distance == pytest.approx(event.distance, rel=0.12)

    simulator = injection.simulator
    assert simulator.duration >= 2048
    signals = simulator.signal(injection.event, injection.merger_time - simulator.start_time)
    assert simulator.snr(signals) == pytest.approx(snr, rel=1e-4)
    # A matched filter's output is the SNR, give or take a unit Gaussian.
    assert simulator.overlap(injection.strains, signals).amplitude == pytest.approx(1, abs=4 / snr)


def test_the_data_hold_the_whole_signal_unless_their_length_is_given():
    network = NetworkInjector(design_curves(["H1", "L1", "V1"]), RATE)
    event = Event(Source(1.2, 1.2), ra=1, dec=1)
    rng = np.random.default_rng(0)
    # A chirp mass of 1.045 lasts 1,300 s from 10 Hz.
    assert network.low_frequency_cutoff == 10
    injection = network.inject(event, 20, rng)
    assert injection.simulator.duration == 1536
    assert replace(network, duration=64).inject(event, 20, rng).strains["V1"].duration == 64
    assert network.inject(None, 0, rng).strains["V1"].duration == 256

    delay = Detector("L1").time_delay_from_earth_center(1, 1, injection.merger_time)
    assert injection.arrival_time("L1") - injection.merger_time == pytest.approx(delay, abs=5e-6)


def test_the_family_keeps_within_its_mass_ratio():
    rng = np.random.default_rng(0)
    sources = [POPULATIONS["family"].draw(rng) for _ in range(300)]
    assert 5.5 < max(source.mass1 / source.mass2 for source in sources) <= 6


def test_a_detector_with_no_design_curve_needs_one():
    with pytest.raises(InputError, match="T1 has no default noise curve"):
        design_curves(["T1"])
