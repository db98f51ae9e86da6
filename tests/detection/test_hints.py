"""A scan's trigger says where to look, and the data in hand decide."""

import numpy as np
import pytest

from pycbc_dlwave import InputError, estimate, export, extract_many, read, scan


@pytest.fixture(scope="module")
def network(make_event):
    """A signal that is loud in E1, and too quiet for E2 to find alone."""
    simulation = {"duration": 64, "merger": 56.3, "sample_rate": 2048}
    events = {"E1": make_event(25, 1, **simulation), "E2": make_event(4, 2, **simulation)}
    return events, scan({name: event.series() for name, event in events.items()}, progress=False)


def extract_at(triggers, event, samples, channel):
    (found,) = extract_many(event.series(samples), triggers, channel=channel, progress=False)
    return found


def test_a_quiet_detector_takes_the_networks_chirp_and_says_whose_it_is(network, tmp_path):
    events, triggers = network
    extract_at(triggers, events["E2"], None, "E2:STRAIN").write(tmp_path / "quiet.hdf")
    quiet = read(tmp_path / "quiet.hdf")
    assert quiet.detected
    assert quiet.merger_time == pytest.approx(events["E2"].time, abs=0.02)
    assert str(quiet).startswith("detected on the significance of the scan's E1")
    for method in ("flow", "bayesian", "point"):
        with pytest.raises(InputError, match="the scan's"):
            estimate(quiet, method=method)


def test_a_loud_detector_keeps_its_own_significance(network):
    events, triggers = network
    loud = extract_at(triggers, events["E1"], None, "E1:STRAIN")
    assert (loud.detected, loud.significance_source) == (True, "")


@pytest.mark.parametrize("detector", ["E1", "E2"])
def test_other_noise_at_a_scans_trigger_is_not_detected(network, detector, tmp_path):
    events, triggers = network
    event = events[detector]
    for seed in range(5):
        noise = event.simulator.noise(np.random.default_rng([5, seed]))
        found = extract_at(triggers, event, noise, f"{detector}:STRAIN")
        assert not found.detected
        assert found.false_alarm_probability > 1e-3
        assert "not taken over" in found.notes[-1]
    with pytest.raises(InputError, match="no signal"):
        export(found, tmp_path / "bank.hdf")


def test_the_trigger_of_one_detector_is_no_proof_in_other_noise(network):
    event = network[0]["E1"]
    triggers = scan(event.series(), progress=False)
    assert not extract_at(triggers, event, event.noise, None).detected
