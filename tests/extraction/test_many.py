import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave import Failure, InputError, extract, extract_many, read, scan
from pycbc_dlwave.extraction.many import read_triggers


def test_a_batch_gives_what_single_calls_give_and_survives_a_bad_event(event):
    times = [event.time, 5.0, event.time - 20, event.time + 0.3]
    results = extract_many(event.series(), times, progress=False, fit=True)
    assert [result.detected for result in results] == [True, False, False, True]
    assert isinstance(results[1], Failure)
    assert "outside the data" in str(results[1])
    single = extract(event.series(), times[0], fit=True)
    assert (results[0].snr, results[0].fitted) == (single.snr, single.fitted)
    for name, part in single.series.items():
        np.testing.assert_array_equal(results[0].series[name].samples, part.samples)


def test_a_list_of_series_needs_no_triggers(make_event):
    events = [
        make_event(30, seed, duration=32, merger=20 + seed, sample_rate=2048) for seed in range(2)
    ]
    results = extract_many(
        [events[0].series(), ["not", "strain"], events[1].series()], progress=False
    )
    assert isinstance(results.pop(1), Failure)
    assert [r.merger_time for r in results] == pytest.approx([e.time for e in events], abs=0.01)
    with pytest.raises(InputError, match="give trigger times"):
        extract_many(events[0].series())


def test_results_hold_little_memory(event):
    series = event.series()
    extract_many(series, [event.time], progress=False)
    tracemalloc.start()
    results = extract_many(series, [event.time] * 10, progress=False)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(results) < 400_000


def test_a_rerun_skips_only_what_the_same_settings_made(program, event, frame_file, tmp_path):
    common = "extract", "--frame-files", frame_file, "--output-dir", tmp_path, "--trigger-times"
    status, output, errors = program(*common, event.time, 1400000050, 7)
    assert (status, "1 of 3 events failed" in errors) == (1, True)
    assert "1 detected, 0 done earlier" in output
    path = tmp_path / "E1-DLWAVE-1400000116.300.hdf"
    written = path.stat().st_mtime_ns

    status, output, _ = program(*common, event.time, 1400000050, 1400000070)
    assert (status, "1 detected, 2 done earlier" in output) == (0, True)
    assert path.stat().st_mtime_ns == written

    assert program(*common, event.time, "--fit")[0] == 0
    assert read(path).fitted.snr > 35
    assert "0 done earlier" in program(*common, event.time, "--low-frequency-cutoff", 30)[1]
    assert read(path).provenance.frequency_band.low == 30


@pytest.mark.parametrize("in_folder", [False, True])
def test_a_result_does_not_change_with_its_input_and_pickles(event, result, tmp_path, in_folder):
    series = event.series()
    folder = tmp_path / "out" if in_folder else None
    (found,) = extract_many(series, [event.time], output_dir=folder, progress=False)
    first = round((found.span.start - series.start_time) * 4096)
    series.data[first : first + len(found.waveform)] -= found.waveform.numpy()
    pickled = pickle.dumps(found)
    found.write(tmp_path / "copy.hdf")
    for copy in (found, pickle.loads(pickled), read(tmp_path / "copy.hdf")):
        assert np.linalg.norm(copy.whitened.numpy()) == pytest.approx(result.snr, rel=0.03)
        np.testing.assert_allclose(copy.residual.numpy(), series.numpy(), atol=1e-36)


def test_a_result_whose_file_was_replaced_says_so(event, nothing, tmp_path):
    (found,) = extract_many(event.series(), [event.time], output_dir=tmp_path, progress=False)
    nothing.write(found.path)
    with pytest.raises(InputError, match="has been replaced"):
        found.waveform  # noqa: B018


def test_events_within_a_millisecond_each_keep_a_file(event, tmp_path):
    def run(strain, times):
        return extract_many(strain, times, output_dir=tmp_path, progress=False)

    first, second, repeat = run(event.series(), [event.time, event.time + 2e-4, event.time])
    assert first.path == repeat.path != second.path
    (later,) = run(event.series(), [event.time + 4e-4])
    assert later.path not in (first.path, second.path)
    assert run(event.series(), [event.time + 2e-4])[0].path == second.path

    signal, noise = run([event.series(), event.series(event.noise)], [event.time - 0.5] * 2)
    assert (read(signal.path).detected, read(noise.path).detected) == (True, False)
    assert len(list(tmp_path.iterdir())) == 5


def test_a_rerun_remakes_a_damaged_result_and_keeps_its_permissions(event, result, tmp_path):
    (first,) = extract_many(event.series(), [event.time + 0.4], output_dir=tmp_path, progress=False)
    first.path.chmod(0o640)
    with first.path.open("r+b") as file:
        file.seek(2**21)
        file.write(bytes(512))
    (again,) = extract_many(event.series(), [event.time + 0.4], output_dir=tmp_path, progress=False)
    assert again.path == first.path
    np.testing.assert_array_equal(read(again.path).waveform.numpy(), result.waveform.numpy())
    assert again.path.stat().st_mode & 0o777 == 0o640


def test_a_pycbc_trigger_file_is_clustered(program, event, frame_file, tmp_path):
    with h5py.File(tmp_path / "triggers.hdf", "w") as file:
        file["E1/end_time"] = event.time + np.array([-0.5, 0, 0.3, -30, -60])
        file["E1/snr"] = [9, 40, 12, 8, 5]
        file["E2/end_time"] = [1.0]
    arguments = "--trigger-file", tmp_path / "triggers.hdf", "--trigger-snr-threshold", 6
    assert (
        program(
            "extract", "--frame-files", frame_file, *arguments, "--output-dir", tmp_path / "out"
        )[0]
        == 0
    )
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["E1-DLWAVE-1400000086.300.hdf", "E1-DLWAVE-1400000116.300.hdf"]


def test_a_network_takes_each_trigger_from_its_loudest_detector(make_event):
    short = {"duration": 32, "merger": 28, "sample_rate": 2048}
    strain = {
        name: make_event(snr, snr, **short).series() for name, snr in [("H1", 20), ("L1", 30)]
    }
    triggers = scan(strain, progress=False)
    (hint,) = read_triggers(triggers, ["H1", "L1", "V1"])
    assert hint.candidate["snr"] == triggers.detectors["L1"]["snr"]
    assert read_triggers(triggers, ["H1", "L1"], least_snr=50) == []


def test_no_progress_bar_goes_to_a_redirected_error_output(event, capsys):
    results = extract_many(event.series(), [event.time], progress=True)
    pycbc_dlwave.compress(results, progress=True)
    assert capsys.readouterr().err == ""
