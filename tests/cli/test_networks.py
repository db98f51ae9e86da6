import h5py
import numpy as np
import pycbc.types
import pytest
from pycbc.inject import InjectionSet
from pycbc.io import FieldArray

from pycbc_dlwave import Extractions, extract_many, read
from pycbc_dlwave.cli import extract, inputs
from pycbc_dlwave.io import injections
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.trigger_times import read_trigger_times
from pycbc_dlwave.types.span import Span

ET = "EinsteinTelescopeP1600143"


@pytest.fixture(scope="module")
def events(make_event):
    short = {"duration": 32, "merger": 28, "sample_rate": 2048}
    return {"H1": make_event(30, 1, **short), "L1": make_event(40, 2, **short)}


@pytest.fixture(scope="module")
def frames(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for name, event in events.items():
        strain = event.simulator.strain(event.samples)
        write_frame(folder / f"{name}.gwf", {f"{name}:STRAIN": strain})
    return sorted(folder.iterdir())


def test_one_event_gives_one_file_with_each_detectors_own_gates(program, events, frames, tmp_path):
    time = events["H1"].time
    (tmp_path / "gates").write_text(f"{time - 20} 0.25 0.5\n")
    options = "--gating-file", f"L1:{tmp_path}/gates", "--output-file", tmp_path / "event.hdf"
    status, output, _ = program("extract", "--frame-files", *frames, *options)
    assert (status, "network SNR" in output) == (0, True)
    results = read(tmp_path / "event.hdf")
    assert results.merger_time == pytest.approx(time, abs=0.01)
    assert results["H1"].provenance.gates == ()
    assert results["L1"].provenance.gates == ((time - 20.5, time - 19.5),)


def test_a_batch_of_a_network_resumes_until_one_detector_changes(events, tmp_path):
    def run(**changed):
        strain = {name: event.series() for name, event in events.items()} | changed
        options = {"output_dir": tmp_path, "progress": False, "psd": ET}
        (results,) = extract_many(strain, [events["H1"].time], **options)
        return results, results.path.stat().st_mtime_ns

    results, written = run()
    assert (type(results), list(results), results.detected) == (Extractions, ["H1", "L1"], True)
    assert [path.name for path in tmp_path.iterdir()] == ["H1L1-DLWAVE-1400000028.000.hdf"]
    assert run()[1] == written
    louder = events["H1"].series(events["H1"].samples + events["H1"].signal)
    assert run(H1=louder)[0]["H1"].snr == pytest.approx(2 * results["H1"].snr, rel=0.15)


def test_a_network_takes_the_triggers_of_all_its_detectors(tmp_path):
    with h5py.File(tmp_path / "triggers.hdf", "w") as file:
        for name, times, snrs in [("H1", [10, 50], [8, 9]), ("L1", [10.1, 90], [12, 7])]:
            file[f"{name}/end_time"] = times
            file[f"{name}/snr"] = snrs
    assert read_trigger_times(tmp_path / "triggers.hdf", ["H1", "L1", "V1"]) == [10.1, 50, 90]


def test_fake_strain_holds_all_of_a_long_injection_which_is_made_once(tmp_path, monkeypatch):
    merger = 1_200_000_000
    sky = {"ra": 1.0, "dec": 0.4, "polarization": 0.0}
    table = FieldArray.from_kwargs(mass1=15.0, mass2=15.0, tc=merger + 0.3, distance=300.0, **sky)
    path = tmp_path / "injections.hdf"
    InjectionSet.write(str(path), table, static_args={"approximant": "TaylorT4", "f_lower": 4})
    words = f"--fake-strain zeroNoise --fake-strain-sample-rate 512 --injection-file {path} "
    words += f"--gps-start-time {merger} --gps-end-time {merger + 1} --channel-name H1"
    monkeypatch.setattr(injections, "LONG_SECONDS", 100)
    (source,) = inputs.sources_from_options(
        extract.make_parser().parse_args(words.split())
    ).values()

    expected = pycbc.types.TimeSeries(np.zeros(source.size), 1 / 512, epoch=source.start_time)
    InjectionSet(str(path)).apply(expected, "H1")
    assert not expected.numpy()[:512].any()
    assert expected.time_slice(merger - 200, merger - 199).numpy().any()

    made = []
    make = injections.Spool
    monkeypatch.setattr(injections, "Spool", lambda: made.append(1) or make())
    starts = np.arange(source.span.start, source.span.end, 64)
    blocks = [source.read(Span(start, start + 64)).samples for start in starts]
    np.testing.assert_allclose(np.concatenate(blocks), expected, atol=1e-4 * abs(expected).max())
    assert len(made) == 1
