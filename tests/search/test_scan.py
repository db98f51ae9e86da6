import h5py
import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.io.segments import read_segments
from pycbc_dlwave.search import jobs


@pytest.mark.keras
def test_every_signal_is_found_once_and_no_glitch_is(recording, triggers):
    events = triggers.events[triggers.events["false_alarm_rate"] <= 1]
    sources, times, snrs = zip(*recording.signals.values(), strict=True)
    assert events["time"] - recording.start == pytest.approx(times, abs=0.02)
    assert events["chirp_mass"] == pytest.approx([s.chirp_mass for s in sources], rel=2e-3)
    assert events["snr"] == pytest.approx(snrs, rel=0.08, abs=2.5)
    assert np.ravel(triggers.searched["E1"]) - recording.start == pytest.approx([0, 600, 640, 768])


def test_noise_gives_no_more_triggers_than_its_rate_promises(triggers):
    for rate in (100, 1000, 10_000):
        assert np.sum(triggers.events["false_alarm_rate"] < rate) - 5 <= 2 + rate * 728 / 86_400


def test_a_stopped_run_resumes_and_its_triggers_feed_an_extraction(
    recording, recording_file, triggers, program, tmp_path, monkeypatch
):
    output, searched = tmp_path / "triggers.hdf", []
    search = jobs.search_chunk

    def stop_at_the_last(strain, mergers, *rest):
        searched.append(mergers.start - recording.start)
        if searched.count(512) == 1 and searched[-1] == 512:
            raise KeyboardInterrupt
        return search(strain, mergers, *rest)

    monkeypatch.setattr(jobs, "search_chunk", stop_at_the_last)
    monkeypatch.setattr("pycbc_dlwave.common.threads.MAX_THREADS", 1)
    arguments = "scan", "--frame-files", recording_file, "--output-file", output
    assert (program(*arguments)[0], output.exists()) == (130, False)
    status, printed, _ = program(*arguments)
    assert (status, searched) == (0, [0, 256, 512, 512])
    assert printed.startswith("5 triggers in 728 s of E1")
    assert list(tmp_path.iterdir()) == [output]

    rare = triggers.events[triggers.events["false_alarm_rate"] <= 1]
    np.testing.assert_array_equal(pycbc_dlwave.read(output).events, rare)
    with h5py.File(output) as file:
        assert list(file["E1/end_time"]) == list(rare["time"])
        assert np.median(file["E1/chisq"][()] / (2 * file["E1/chisq_dof"][()] - 2)) < 2

    folder = tmp_path / "events"
    words = "--frame-files", recording_file, "--trigger-file", output, "--output-dir", folder
    assert program("extract", *words)[0] == 0
    results = [pycbc_dlwave.read(path) for path in sorted(folder.iterdir())]
    assert [result.chirp_mass for result in results] == pytest.approx(rare["chirp_mass"], rel=1e-3)
    hidden = recording.signals["overlapped"]
    signal = recording.simulator.signal(*hidden)
    assert (
        recording.simulator.scores([results[3].parts["waveform"]()], signal, hidden[1])[0][0] > 0.9
    )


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


@pytest.mark.parametrize("row", ["10 20", "10,20,10", "0\t10\t20\t10"])
def test_segment_lists_of_each_layout_are_read(tmp_path, row):
    (tmp_path / "list.txt").write_text(f"{row}\n")
    assert read_segments(tmp_path / "list.txt") == ((10, 20),)


@pytest.mark.parametrize("text", ["10\n20\n", "10 20 3\n", "#DIV/0!,20\n30,40\n", "1,2\n#N/A,4\n"])
def test_a_damaged_segment_list_is_refused(tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    with pytest.raises(InputError, match=r"list\.txt"):
        read_segments(tmp_path / "list.txt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segments": [(0, 100)]}, "nothing could be searched"),
        ({"segments": [(100, 0)]}, "not a start and a later end"),
        ({"segments": {"H1": [(0, 1)]}}, "the segments are for H1"),
        ({"false_alarm_rate": 0}, "positive number"),
        ({"output": "triggers.xml"}, "would hold HDF5"),
        ({"processes": 0}, "whole number"),
        ({"classifier": "aligned"}, "neither a model file nor one of: classifier"),
        ({"psd": "aLIGOZeroDetHighPower"}, "does not fit the data"),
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
