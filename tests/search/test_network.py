import pickle

import numpy as np
import pytest
from pycbc.types import load_timeseries

import pycbc_dlwave
from pycbc_dlwave import InputError

ARRIVALS = {"H1": (25, 116.300, 0.0), "L1": (12, 116.307, 1.0), "V1": (5, 116.285, 2.5)}
"""SNR, time and phase."""


@pytest.fixture(scope="module")
def network(make_event):
    events = {name: make_event(seed=20 + i, sample_rate=2048) for i, name in enumerate(ARRIVALS)}
    signals = {
        name: events[name].simulator.signal(events[name].source, time, snr, phase)
        for name, (snr, time, phase) in ARRIVALS.items()
    }
    strain = {name: event.series(event.noise + signals[name]) for name, event in events.items()}
    return strain, signals, events["H1"].simulator, pycbc_dlwave.scan(strain, progress=False)


def test_a_coincidence_stores_each_detectors_time_phase_and_snr(network, tmp_path):
    *_, simulator, found = network
    assert (len(found), found.events["detectors"][0]) == (1, 2)
    assert [table["followed_up"][0] for table in found.detectors.values()] == [False, False, True]
    found.write(tmp_path / "triggers.hdf")
    series = pycbc_dlwave.read(tmp_path / "triggers.hdf").snr_series(0)
    assert series["V1"] == load_timeseries(str(tmp_path / "triggers.hdf"), "V1/snr_series/0")
    offset = found.events["time"][0] - simulator.start_time - ARRIVALS["H1"][1]
    values = {}
    for name, (snr, time, _) in ARRIVALS.items():
        values[name] = series[name].at_time(
            simulator.start_time + time + offset, nearest_sample=True
        )
        assert abs(values[name]) == pytest.approx(snr, abs=3)
    assert np.angle(values["L1"] / values["H1"]) == pytest.approx(ARRIVALS["L1"][2], abs=0.35)


def test_a_detector_that_is_too_quiet_alone_is_extracted_with_the_networks_chirp(network):
    strain, signals, simulator, found = network
    assert not pycbc_dlwave.extract(strain["V1"], found.events["time"][0]).detected
    (result,) = pycbc_dlwave.extract_many(strain["V1"], found, channel="V1:X", progress=False)
    assert (result.detected, result.significance_source) == (True, "the scan's H1L1 trigger")
    assert simulator.scores([result.series["waveform"]], signals["V1"], 116.285)[0].overlap > 0.85


def test_detectors_must_be_told_apart(network):
    series = network[0]["H1"]
    with pytest.raises(InputError, match="the same strain"):
        pycbc_dlwave.scan({"H1": series, "L1": series})
    with pytest.raises(InputError, match="give one strain for each"):
        pycbc_dlwave.scan({"left": series, "right": network[0]["L1"]})


def test_an_empty_list_of_segments_turns_a_detector_off(network, caplog):
    strain = {name: network[0][name] for name in ("H1", "L1")}
    found = pycbc_dlwave.scan(strain, segments={"L1": []}, progress=False)
    assert "L1 is not searched" in caplog.text
    assert (found.searched["L1"], len(found.detectors["L1"])) == ((), 0)
    assert found.events["snr"] == pytest.approx([ARRIVALS["H1"][0]], abs=3)


def test_scaled_strain_gives_its_triggers_and_a_distance_only_if_the_scale_is_stated(
    network, tmp_path, caplog
):
    strain, *_, plain = network
    scaled = {name: strain[name] * 1e21 for name in ("H1", "L1")}
    pycbc_dlwave.scan(scaled, output=tmp_path / "triggers.hdf", progress=False)
    found = pycbc_dlwave.read(tmp_path / "triggers.hdf")
    assert found.events["detectors"] == [2]
    assert found.detectors["L1"]["snr"] == pytest.approx(plain.detectors["L1"]["snr"], rel=1e-3)
    assert np.isnan([*found.detectors["L1"]["sigmasq"], found.psds[0, "L1"][100]]).all()
    assert "no sigmasq or distance" in caplog.text
    stated = pycbc_dlwave.scan(scaled, strain_scale=1e21, progress=False).detectors["H1"]
    assert stated["sigmasq"] == pytest.approx(plain.detectors["H1"]["sigmasq"], rel=1e-2)


def test_triggers_are_plain_data_and_hint_with_the_loudest_detectors_template(network):
    found = pickle.loads(pickle.dumps(network[-1]))
    assert str(found) == str(network[-1])
    (hint,) = found.hints("V1")
    assert hint.source == "the scan's H1L1 trigger"
    assert hint.series_candidate["snr"] == found.detectors["H1"]["snr"]
    assert hint.snr_series.span.start + 0.1 == pytest.approx(hint.time, abs=1e-3)
    assert found.hints("V1", least_snr=40) == []
    with pytest.raises(InputError, match="triggers are of H1, L1, V1"):
        found.hints("K1")
