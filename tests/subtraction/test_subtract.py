import gwpy.timeseries
import lal
import lalframe
import numpy as np
import pytest
from pycbc.frame import read_frame

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.subtraction import frames, joint_fit
from pycbc_dlwave.types.strain import Strain

START = 1_400_000_000
CHANNELS = ("E1:STRAIN", "E2:STRAIN", "E3:STRAIN")
SIGNALS = (
    (Source(6.5, 5.0, 0.03, 0, 100, 300, inclination=1.0), 230.4, 250),
    (Source(7.5, 7.0, 0, 0, 200, 200, inclination=0.2), 233.1, 25),
)


@pytest.fixture(scope="module")
def triangle(make_triangle):
    return make_triangle(256, *SIGNALS, seed=2)


@pytest.fixture(scope="module")
def strain(triangle):
    return triangle.series(triangle.noise + triangle.signals())


@pytest.fixture(scope="module")
def triggers(strain):
    return pycbc_dlwave.scan(strain, progress=False)


@pytest.fixture(scope="module")
def catalogue_file(tmp_path_factory):
    return tmp_path_factory.mktemp("catalogue") / "catalogue.hdf"


@pytest.fixture(scope="module")
def cleaned(strain, triggers, catalogue_file):
    return pycbc_dlwave.subtract(strain, triggers, catalogue_file=catalogue_file, progress=False)


@pytest.fixture
def frame_files(strain, tmp_path):
    """Two files, each with all three detectors and a channel that is not strain."""
    paths = []
    for first in (0, 128):
        part = slice(first * 2048, (first + 128) * 2048)
        channels = {
            f"{name}:STRAIN": Strain(series.numpy()[part], 2048, START + first)
            for name, series in strain.items()
        }
        channels["E1:SEISMOMETER"] = Strain(np.arange(128.0 * 16), 16, START + first)
        paths.append(tmp_path / f"E-ET_MOCK-{START + first}-128.gwf")
        write_frame(paths[-1], channels)
    return paths


def samples_of(series):
    return np.array([each.numpy() for each in series.values()])


def test_overlapping_signals_leave_little_and_the_input_is_as_it_was(triangle, strain, cleaned):
    assert triangle.snr(triangle.signals()) > 200
    assert triangle.snr(samples_of(cleaned) - triangle.noise) < 7
    np.testing.assert_array_equal(samples_of(strain), triangle.noise + triangle.signals())
    assert [float(each.start_time) for each in cleaned.values()] == [START] * 3


def test_the_catalogue_is_small_and_gives_back_what_was_subtracted(strain, cleaned, catalogue_file):
    catalogue = pycbc_dlwave.read(catalogue_file)
    assert str(catalogue) == "2 signals subtracted from E1, E2, E3"
    assert catalogue_file.stat().st_size < 2 * 20_000
    waveforms = [catalogue.waveform(row, "E2", 2048, (START, START + 256)) for row in (0, 1)]
    taken = (strain["E2"] - cleaned["E2"]).numpy()
    np.testing.assert_allclose(sum(waveforms).numpy(), taken, atol=1e-5 * abs(taken).max())
    assert catalogue.waveform(0, "E1").duration > 500
    with pytest.raises(InputError, match="choose from E1, E2, E3"):
        catalogue.waveform(0)


def test_frames_keep_their_names_and_channels_and_a_stopped_run_resumes(
    frame_files, triggers, cleaned, program, tmp_path, monkeypatch
):
    calls = []

    def counting(function):
        def counted(*arguments):
            calls.append(function.__name__)
            if len(calls) == 4:
                raise KeyboardInterrupt
            return function(*arguments)

        return counted

    monkeypatch.setattr(joint_fit, "fit_chunk", counting(joint_fit.fit_chunk))
    monkeypatch.setattr(frames, "rewrite_frames", counting(frames.rewrite_frames))
    monkeypatch.setattr("pycbc_dlwave.common.threads.MAX_THREADS", 1)
    triggers.write(tmp_path / "triggers.hdf")
    folder = tmp_path / "cleaned"
    words = "--trigger-file", tmp_path / "triggers.hdf", "--output-dir", folder
    words += "--channel-name", *CHANNELS
    assert program("subtract", "--frame-files", *frame_files, *words)[0] == 130
    status, printed, _ = program("subtract", "--frame-files", *frame_files, *words)
    assert (status, printed.splitlines()[0]) == (0, "2 signals subtracted from E1, E2, E3")
    assert calls == 2 * ["fit_chunk"] + 3 * ["rewrite_frames"]

    assert "exists already" in program("subtract", "--frame-files", *frame_files, *words)[2]
    outputs = [str(folder / path.name) for path in frame_files]
    assert sorted(map(str, folder.iterdir())) == [*outputs, str(folder / "catalogue.hdf")]
    written = read_frame(outputs, "E3:STRAIN", START, START + 256)
    np.testing.assert_allclose(written.numpy(), cleaned["E3"].numpy(), atol=1e-26)
    other = gwpy.timeseries.TimeSeries.read(outputs[1], "E1:SEISMOMETER")
    assert (other.t0.value, list(other.value)) == (START + 128, list(range(128 * 16)))


def test_compressed_single_precision_frames_stay_single(tmp_path):
    series = lal.CreateREAL4TimeSeries("E1:STRAIN", START, 0, 1 / 16, lal.StrainUnit, 64)
    series.data.data = np.arange(64, dtype=np.float32)
    frame = lalframe.FrameNew(series.epoch, 4, "test", 0, 0, 0)
    lalframe.FrameAddREAL4TimeSeriesProcData(frame, series)
    lalframe.FrameWrite(frame, str(tmp_path / "in.gwf"))

    def subtract_time(strain):
        strain.samples[:] -= strain.start_time - START + 1

    frames.rewrite_frames(tmp_path / "in.gwf", tmp_path / "out.gwf", {"E1:STRAIN": subtract_time})
    written = read_frame(str(tmp_path / "out.gwf"), "E1:STRAIN")
    assert (written.dtype, list(written)) == (np.float32, list(range(-1, 63)))


def test_the_input_frames_are_never_overwritten(frame_files, triggers, tmp_path):
    before = [path.read_bytes() for path in frame_files]
    with pytest.raises(InputError, match="is an input and would be overwritten"):
        pycbc_dlwave.subtract(frame_files, triggers, channel=CHANNELS, output_dir=tmp_path)
    assert [path.read_bytes() for path in frame_files] == before


def test_strain_that_does_not_hold_the_signals_is_refused(cleaned, triggers):
    with pytest.raises(InputError, match="holds too little of any trigger's signal"):
        pycbc_dlwave.subtract(cleaned, triggers, progress=False)
    with pytest.raises(InputError, match="holds too little of any trigger's signal"):
        pycbc_dlwave.subtract({"E1": cleaned["E1"][: 100 * 2048]}, triggers.select(1))
    with pytest.raises(InputError, match="triggers are of E1, E2, E3, and the strain is of H1"):
        pycbc_dlwave.subtract({"H1": cleaned["E1"]}, triggers)
    with pytest.raises(InputError, match="give what scan returned"):
        pycbc_dlwave.subtract(cleaned, [START + 230.4])


def test_one_gwpy_series_comes_back_as_one_or_as_frames(short_event, tmp_path):
    series = gwpy.timeseries.TimeSeries(short_event.samples, sample_rate=2048, t0=START, name="x")
    found = pycbc_dlwave.scan(series, progress=False)
    left = pycbc_dlwave.subtract(series, found, progress=False)
    assert (type(left), left.name, left.span) == (type(series), "x", series.span)
    assert len(found) - len(pycbc_dlwave.scan(left, progress=False)) == 1
    pycbc_dlwave.subtract(series, found, output_dir=tmp_path, progress=False)
    written = read_frame(str(tmp_path / f"X-X1_CLEANED-{START}-32.gwf"), "X1:STRAIN")
    np.testing.assert_array_equal(written.numpy(), left.value)
