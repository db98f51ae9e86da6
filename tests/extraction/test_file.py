import errno
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pycbc.frame
import pycbc.types
import pytest
from gwpy.timeseries import TimeSeries, TimeSeriesDict

from pycbc_dlwave import InputError, extract, read


@pytest.mark.parametrize("found", ["result", "nothing"])
def test_a_result_comes_back_whole(request, found, tmp_path):
    original = request.getfixturevalue(found).with_fit()
    original.write(tmp_path / "event.hdf")
    copy = read(tmp_path / "event.hdf")
    (tmp_path / "event.hdf").unlink()
    assert (str(copy), copy.notes, copy.fitted) == (str(original), original.notes, original.fitted)
    assert copy.provenance.plain() == original.provenance.plain()
    np.testing.assert_array_equal(copy.provenance.psd.values, original.provenance.psd.values)
    assert copy.series.keys() == original.series.keys()
    for name, part in original.series.items():
        assert copy.series[name].span == part.span
        np.testing.assert_allclose(copy.series[name].samples, part.samples, rtol=1e-7)


def test_both_libraries_read_the_waveform_with_no_plugin(result, result_file):
    by_pycbc = pycbc.types.load_timeseries(str(result_file))
    by_gwpy = TimeSeries.read(result_file, path="waveform", format="hdf5")
    assert by_pycbc == result.waveform
    np.testing.assert_array_equal(by_gwpy.value, by_pycbc.numpy())
    assert (by_gwpy.t0.value, by_gwpy.name) == (result.span.start, "E1:STRAIN")
    with h5py.File(result_file) as file:
        assert {"detected", "snr", "merger_time", "chirp_mass", "format_version"} <= set(file.attrs)


def test_the_dlwave_format_reads_any_series(result, result_file):
    import pycbc_dlwave.gwpy  # noqa: F401

    for waveform in (TimeSeries.read(result_file), TimeSeries.read(result_file, path="waveform")):
        np.testing.assert_array_equal(waveform.value, result.waveform.numpy())
    part = TimeSeries.read(
        result_file, "residual", format="dlwave", start=1400000010, end=1400000012
    )
    np.testing.assert_array_equal(part.value, result.residual.numpy()[10 * 4096 : 12 * 4096])
    assert (part.t0.value, str(part.channel), part.unit) == (1400000010, "E1:STRAIN", "strain")
    assert list(TimeSeriesDict.read(result_file)) == ["waveform", "residual"]


def test_waveform_and_residual_write_as_a_frame(event, result, tmp_path):
    result.write(path := tmp_path / "E-E1_DLWAVE-1400000000-128.gwf")
    waveform = pycbc.frame.read_frame(str(path), "E1:DLWAVE_WAVEFORM").numpy()
    residual = TimeSeries.read(path, "E1:DLWAVE_RESIDUAL").value
    np.testing.assert_array_equal(np.trim_zeros(waveform), np.trim_zeros(result.waveform.numpy()))
    np.testing.assert_allclose(waveform + residual, event.samples, atol=1e-36)


def test_an_input_is_never_overwritten(event, frame_file, tmp_path):
    before = frame_file.read_bytes()
    (tmp_path / "link.hdf").symlink_to(frame_file)
    result = extract(frame_file, event.time)
    for path in (frame_file, tmp_path / "link.hdf"):
        with pytest.raises(InputError, match="is an input"):
            result.write(path)
    assert frame_file.read_bytes() == before


def test_a_full_disk_leaves_the_earlier_file_whole(result, tmp_path):
    (path := tmp_path / "event.hdf").write_text("earlier")
    limits, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as raised:
            result.write(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert raised.value.errno == errno.EFBIG
    assert [(found, found.read_text()) for found in tmp_path.iterdir()] == [(path, "earlier")]


def test_a_kill_leaves_the_earlier_file_whole(result_file, tmp_path):
    (path := tmp_path / "event.hdf").write_text("earlier")
    code = (
        "import os, sys, pycbc_dlwave; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "pycbc_dlwave.read(sys.argv[1]).write(sys.argv[2])"
    )
    assert subprocess.run([sys.executable, "-c", code, result_file, path]).returncode == -9
    assert path.read_text() == "earlier"


def test_a_damaged_or_newer_result_is_named(result_file, tmp_path):
    path = Path(shutil.copy(result_file, tmp_path))
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match="format version 99"):
        read(path)
    path.write_bytes(result_file.read_bytes()[:100_000])
    with pytest.raises(InputError, match="truncated or damaged"):
        read(path)


def test_a_zeroed_sector_gives_the_same_result_or_a_clear_error(
    make_event, survives_damage, tmp_path
):
    short = make_event(duration=16, merger=14, sample_rate=2048).extract(fit=True)
    short.write(tmp_path / "event.hdf")

    def content(path):
        found = read(path)
        summary = vars(found.heterodyne) | {"family": None}
        return {
            **{name: vars(strain) for name, strain in found.series.items()},
            "values": [str(found), found.effective_distance, found.notes, found.channel],
            "fit": vars(found.fitted),
            "provenance": [found.provenance.plain(), vars(found.provenance.psd)],
            "arrays": [found.track, summary],
        }

    survives_damage(tmp_path / "event.hdf", content)
