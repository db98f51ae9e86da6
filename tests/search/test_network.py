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
    assert result.detected and "the scan's" in result.notes[-1]  # noqa: PT018
    assert simulator.scores([result.parts["waveform"]()], signals["V1"], 116.285)[0].overlap > 0.85


def test_detectors_must_be_told_apart(network):
    series = network[0]["H1"]
    with pytest.raises(InputError, match="the same strain"):
        pycbc_dlwave.scan({"H1": series, "L1": series})
    with pytest.raises(InputError, match="give one strain for each"):
        pycbc_dlwave.scan({"left": series, "right": network[0]["L1"]})


def test_gw170817_is_the_top_coincidence(real_data, program, tmp_path):
    files, output = sorted(real_data.glob("strain/*-1187008867-32.hdf5")), tmp_path / "found.hdf"
    assert (
        program(
            "scan", "--frame-files", *files, "--false-alarm-rate", 1e5, "--output-file", output
        )[0]
        == 0
    )
    top = np.sort(pycbc_dlwave.read(output).events, order="ranking")[-1]
    assert top["detectors"] == 2
    assert top["time"] == pytest.approx(1187008882.44, abs=0.02)
    assert top["chirp_mass"] == pytest.approx(1.1975, abs=1e-3)
