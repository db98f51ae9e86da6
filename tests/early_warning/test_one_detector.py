import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest
from pycbc.types import load_timeseries

from pycbc_dlwave import EarlyWarning, InputError, read
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.strain import StrainSource


def part(series, start, end):
    return series[start * 2048 : end * 2048]


@pytest.mark.keras
def test_an_alert_comes_once_and_early_with_the_time_mass_and_inspiral(make_event):
    event = make_event(20, sample_rate=2048)
    watch = EarlyWarning()
    series = event.series()
    assert watch.feed(part(series, 0, 30)) == []
    alerts = watch.feed(part(series, 30, 95))
    alerts += [alert for t in range(95, 101) for alert in watch.feed(part(series, t, t + 1))]
    (alert,) = alerts
    (latest,) = pickle.loads(pickle.dumps(watch.latest))
    assert alert.merger_time == pytest.approx(event.time, abs=1)
    assert latest.merger_time == pytest.approx(event.time, abs=0.3)
    assert latest.chirp_mass == pytest.approx(event.source.chirp_mass, rel=0.01)
    assert float(latest.waveform.end_time) == latest.time == event.simulator.start_time + 101
    assert overlap(latest.waveform.numpy()[-60 * 2048 :], part(event.signal, 41, 101)) > 0.9


def test_a_second_signal_is_alerted_under_a_loud_one_and_through_a_gap(make_event):
    event = make_event(150, sample_rate=2048)
    watch = EarlyWarning()
    series = event.series(event.samples + event.simulator.signal(Source(1.7, 1.6), 122, 40))
    alerts = watch.feed(part(series, 0, 60)) + watch.feed(part(series, 64, 105))
    times = [alert.merger_time - event.simulator.start_time for alert in alerts]
    assert times == pytest.approx([116.3, 122], abs=0.5)
    with pytest.raises(InputError, match="must follow what was fed"):
        watch.feed(part(series, 104, 105))


def test_the_executable_replays_a_file_without_seeing_its_future(short_event, program, tmp_path):
    event = short_event
    alerts = []
    for name, length in (("whole", 20), ("cut", 17)):
        part(event.series(), 0, length).save(str(tmp_path / f"{name}.hdf"))
        words = "--frame-files", tmp_path / f"{name}.hdf", "--output-file", tmp_path / "alerts.hdf"
        assert program("scan", "--early-warning", *words)[0] == 0
        with h5py.File(tmp_path / "alerts.hdf") as file:
            alerts.append([file[f"X1/{key}"][()] for key in ("alert_time", "end_time", "snr")])
    np.testing.assert_array_equal(*alerts)
    assert alerts[0][1] == pytest.approx([event.time], abs=0.5)
    (stored,) = read(tmp_path / "alerts.hdf")
    assert load_timeseries(str(tmp_path / "alerts.hdf"), "X1/waveforms/0") == stored.waveform
    assert (stored.waveform.duration, stored.merger_time) == (16, alerts[0][1])


def test_the_gps_options_bound_the_mergers_that_a_replay_alerts_on(short_event, program, tmp_path):
    part(short_event.series(), 0, 18).save(str(tmp_path / "strain.hdf"))
    words = "--frame-files", tmp_path / "strain.hdf", "--output-file", tmp_path / "alerts.hdf"
    start = short_event.simulator.start_time
    words += "--early-warning", "--gps-start-time", start + 16
    assert "1 alert in 18 s" in program("scan", *words)[1]
    assert "0 alerts" in program("scan", *words, "--gps-end-time", start + 17.5)[1]
    assert "needs the strain's detector" in program("scan", *words, "--sky-map-dir", tmp_path)[2]


def test_files_years_apart_are_replayed_alone_and_an_injection_is_flagged(
    short_event, write_gwosc, program, tmp_path
):
    files = write_gwosc(short_event, 1200000000), write_gwosc(short_event, 1300000000, [29, 30])
    output = tmp_path / "alerts.hdf"
    _, printed, _ = program(
        "scan", "--early-warning", "--frame-files", *files, "--output-file", output
    )
    assert "2 alerts in 64 s" in printed
    clean, flagged = read(output)
    assert flagged.time - clean.time == 100_000_000
    assert "injection" not in str(clean)
    assert str(flagged).endswith("a compact-binary hardware injection is flagged here")
    assert str(flagged) in printed
    with h5py.File(output) as file:
        assert list(file["H1/hardware_injection"]) == [False, True]


def test_a_watch_takes_its_own_detectors_psd_and_strain(short_event):
    watch = EarlyWarning({"H1": "no_such_model", "E1": short_event.simulator.psd}, detector="E1")
    strain = short_event.simulator.strain(short_event.samples[:2048])
    with pytest.raises(InputError, match="this watches E1, and was fed H1:STRAIN"):
        watch.feed(StrainSource.holding(strain, "H1:STRAIN"))


def test_a_family_with_no_early_bank_is_refused():
    family = load_family()
    with pytest.raises(InputError, match="no bank for early warning"):
        EarlyWarning(family=replace(family, early_templates=family.early_templates[:0]))
