from dataclasses import replace

import h5py
import numpy as np
import pytest
from pycbc.io.hdf import SingleDetTriggers

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.io.strain_files import as_source, open_strain
from pycbc_dlwave.search import one_chunk
from pycbc_dlwave.types.span import Span


@pytest.mark.keras
def test_every_signal_is_found_once_and_no_glitch_is(recording, triggers):
    events = triggers.events[triggers.events["false_alarm_rate"] <= 1]
    sources, times, snrs = zip(*recording.signals.values(), strict=True)
    assert events["time"] - recording.start == pytest.approx(times, abs=0.05)
    assert events["chirp_mass"] == pytest.approx([s.chirp_mass for s in sources], rel=2e-3)
    assert events["snr"] == pytest.approx(snrs, rel=0.08, abs=2.5)
    assert np.ravel(triggers.searched["E1"]) - recording.start == pytest.approx([0, 600, 640, 768])


def test_noise_gives_no_more_triggers_than_its_rate_promises(triggers):
    for rate in (100, 1000, 10_000):
        assert np.sum(triggers.events["false_alarm_rate"] < rate) - 5 <= 2 + rate * 728 / 86_400


@pytest.mark.usefixtures("short_chunks")
def test_a_stopped_run_resumes_and_its_triggers_feed_an_extraction(
    recording, recording_file, triggers, program, tmp_path, monkeypatch
):
    output = tmp_path / "triggers.hdf"
    searched = []
    search = one_chunk.search_chunk

    def stop_at_the_last(strain, mergers, *rest):
        searched.append(mergers.start - recording.start)
        if searched.count(512) == 1 and searched[-1] == 512:
            raise KeyboardInterrupt
        return search(strain, mergers, *rest)

    monkeypatch.setattr(one_chunk, "search_chunk", stop_at_the_last)
    monkeypatch.setattr("pycbc_dlwave.common.threads.MAX_THREADS", 1)
    arguments = "scan", "--frame-files", recording_file, "--output-file", output
    assert (program(*arguments)[0], output.exists()) == (130, False)
    status, printed, _ = program(*arguments)
    assert (status, searched) == (0, [0, 256, 512, 512])
    assert printed.startswith("5 triggers in 728 s of E1")
    assert list(tmp_path.iterdir()) == [output]

    rare = triggers.events[triggers.events["false_alarm_rate"] <= 1]
    np.testing.assert_equal(pycbc_dlwave.read(output).events.tolist(), rare.tolist())
    with h5py.File(output) as file:
        assert list(file["E1/end_time"]) == list(rare["time"])
        assert np.median(file["E1/chisq"][()] / (2 * file["E1/chisq_dof"][()] - 2)) < 2

    folder = tmp_path / "events"
    words = "--frame-files", recording_file, "--trigger-file", output, "--output-dir", folder
    assert program("extract", *words)[0] == 0
    results = [pycbc_dlwave.read(path) for path in sorted(folder.iterdir())]
    masses = [result.chirp_mass for result in results]
    assert masses == pytest.approx(rare["chirp_mass"].tolist(), rel=2e-3)
    hidden = recording.signals["overlapped"]
    signal = recording.simulator.signal(*hidden)
    assert (
        recording.simulator.scores([results[3].series["waveform"]], signal, hidden[1])[0][0] > 0.9
    )


def test_a_loud_inspiral_is_not_taken_for_a_drift_of_the_noise(make_event):
    event = make_event(400, merger=200.3, sample_rate=2048, duration=208)
    source, _ = as_source(event.series())
    last = replace(source, core=Span(190, 208).shifted(source.start_time))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pycbc_dlwave.search.chunks.CHUNK_SECONDS", 190)
        found = pycbc_dlwave.scan(last, progress=False)
    assert found.events["snr"] == pytest.approx([400], rel=0.05)


def test_fast_strain_gives_the_signals_time_and_snr(make_event):
    event = make_event(30, sample_rate=16384, duration=32, merger=25.3)
    found = pycbc_dlwave.scan(event.series(), high_frequency_cutoff=1800, progress=False).events
    alone = event.extract(high_frequency_cutoff=800)
    assert found["time"] == pytest.approx([alone.merger_time], abs=2e-3)
    assert found["snr"] == pytest.approx([alone.snr], rel=0.01)


def test_only_the_segments_are_searched(recording, tmp_path):
    (tmp_path / "segments.txt").write_text(
        "# start end\n1400000150 1400000300\n1400000700 1400000703\n"
    )
    found = pycbc_dlwave.scan(recording.series, segments=tmp_path / "segments.txt", progress=False)
    assert found.events["time"] - recording.start == pytest.approx([256], abs=0.02)
    assert found.searched == {"X1": ((1400000150, 1400000300),)}


@pytest.mark.usefixtures("short_chunks")
def test_tiles_that_abut_on_a_merger_give_the_whole_scans_trigger_once(
    recording, recording_file, triggers
):
    (whole,) = triggers.events[abs(triggers.events["time"] - recording.start - 400.1) < 0.02]
    source = open_strain([recording_file])
    found = []
    for seconds in (Span(-5, 0), Span(0, 0.3)):
        core = seconds.shifted(whole["time"])
        tile = pycbc_dlwave.scan(replace(source, core=core), progress=False)
        assert tile.searched == {"E1": (core,)}
        found += tile.events.tolist()
    np.testing.assert_equal(found, [whole.item()])


def test_gps_options_bound_the_merger_time_and_not_the_inspiral(frame_file, program, tmp_path):
    output = tmp_path / "triggers.hdf"
    times = "--gps-start-time", 1400000114, "--gps-end-time", 1400000128
    status, printed, _ = program(
        "scan", "--frame-files", frame_file, *times, "--output-file", output
    )
    assert (status, printed.splitlines()[0]) == (0, "1 trigger in 14 s of E1")
    assert pycbc_dlwave.read(output).events["snr"] == pytest.approx([40], abs=2)


def test_files_years_apart_are_searched_alone_and_an_injection_is_flagged(
    short_event, write_gwosc, program, tmp_path
):
    files = write_gwosc(short_event, 1200000000), write_gwosc(short_event, 1300000000, [29, 30])
    output = tmp_path / "triggers.hdf"
    status, printed, progress = program("scan", "--frame-files", *files, "--output-file", output)
    title, clean, flagged, _ = printed.splitlines()
    assert (status, title) == (0, "2 triggers in 64 s of H1")
    assert progress == ""  # It is no terminal.
    assert "injection" not in clean
    assert flagged.endswith("H1 flags a compact-binary hardware injection here")
    assert str(pycbc_dlwave.read(output)) in printed
    with h5py.File(output) as file:
        assert list(file["H1/hardware_injection"]) == [False, True]
        assert list(file["events/hardware_injection"]) == [False, True]


def test_gates_that_touch_no_strain_are_reported(short_event, caplog):
    pycbc_dlwave.scan(short_event.series(), gates=[(10, 11)], progress=False)
    assert "no gate that was given touches the strain" in caplog.text


def test_triggers_hold_physical_templates_that_pycbc_reads(recording, triggers, tmp_path):
    path = str(tmp_path / "triggers.hdf")
    # With two triggers, PyCBC would take the two datasets of `search` for a column.
    loud = triggers.select(triggers.events["snr"] > 50)
    loud.write(path)
    theirs = SingleDetTriggers(path, "E1", bank_file=path)
    sources = [recording.signals[name][0] for name in ("loud", "overlapping")]
    assert theirs.mchirp == pytest.approx([each.chirp_mass for each in sources], rel=1e-3)
    assert theirs.mass1[0] == pytest.approx(sources[0].mass1, abs=0.15)
    assert theirs.effective_spin[0] == pytest.approx(0.154, abs=0.03)
    assert theirs.template_duration == pytest.approx([105, 105], abs=5)
    assert theirs.trig_dict()["snr"] == pytest.approx(loud.events["snr"])
    assert theirs.newsnr_sgveto_psdvar[1] == pytest.approx(70, rel=0.2)
    _, horizon = recording.simulator.signal_and_horizon(sources[0], 130.2, 0)
    assert np.sqrt(theirs["sigmasq"][0]) == pytest.approx(horizon, rel=0.04)


def test_the_plot_shows_each_event_and_what_noise_would_give(triggers, tmp_path):
    over_time, counts, _ = triggers.plot(tmp_path / "triggers.png").axes
    assert list(over_time.collections[0].get_offsets()[:, 1]) == list(triggers.events["chirp_mass"])
    assert [line.get_label() for line in counts.lines] == ["Events", "Expected from noise"]
    assert triggers.select([]).plot(tmp_path / "none.png").get_suptitle() == "0 events in E1"


def test_a_classifier_brings_its_own_family_and_its_doubt(short_event):
    found = pycbc_dlwave.scan(short_event.series(), classifier="classifier", progress=False)
    assert found.family.name == "bns-v1"
    assert 0.9 < found.detectors["X1"]["signal_probability"].item() < 1


def test_an_unknown_keyword_is_named(recording_file):
    with pytest.raises(TypeError, match="no option 'f_lower'"):
        pycbc_dlwave.scan(recording_file, f_lower=20)


@pytest.mark.parametrize("option", ["--processes", "--false-alarm-rate"])
def test_a_huge_number_is_refused_at_once(program, recording_file, option, capsys):
    with pytest.raises(SystemExit):
        program("scan", "--frame-files", recording_file, "--output-file", "x.hdf", option, 10**11)
    assert "is not a number from" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segments": [(0, 100)]}, "the segments lie at GPS 0.00 to 100.00, and the strain at 14"),
        ({"segments": []}, "its list of segments is empty, so it is off"),
        ({"segments": [(100, 0)]}, "not a start and a later end"),
        ({"segments": {"H1": [(0, 1)]}}, "the segments are for H1"),
        ({"false_alarm_rate": 0}, "positive number"),
        ({"false_alarm_rate": 1e300}, "at most 1e"),
        ({"false_alarm_probability": 0.1}, "threshold is false_alarm_rate"),
        ({"output": "triggers.xml"}, "would hold HDF5"),
        ({"processes": 0}, "whole number"),
        ({"classifier": "aligned"}, "neither a model file nor one of: classifier"),
        ({"psd": "EinsteinTelescopeP1600143"}, "does not fit the data"),
    ],
)
def test_a_scan_that_cannot_be_trusted_says_why(recording_file, options, message):
    with pytest.raises(InputError, match=message):
        pycbc_dlwave.scan(recording_file, progress=False, **options)


def test_a_scan_never_overwrites_its_strain(program, recording_file):
    status, _, errors = program(
        "scan", "--frame-files", recording_file, "--output-file", recording_file
    )
    assert (status, "is an input" in errors) == (1, True)
