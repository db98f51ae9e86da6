"""A posterior as plain data, in a file, and at another scale."""

import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from pycbc_dlwave import InputError, estimate, read

SCALE = 1e21


def content(posterior):
    return vars(posterior) | {"heterodyne": vars(posterior.heterodyne) | {"family": None}}


@pytest.fixture
def posterior_file(posterior, tmp_path):
    posterior.write(path := tmp_path / "posterior.hdf")
    return path


def test_a_posterior_pickles_and_reads_back_whole(posterior, posterior_file):
    np.testing.assert_equal(content(pickle.loads(pickle.dumps(posterior))), content(posterior))
    stored = read(posterior_file)
    np.testing.assert_equal(stored.samples, posterior.samples)
    assert (str(stored), stored.prior) == (str(posterior), posterior.prior)


def test_a_zeroed_sector_gives_the_same_posterior_or_a_clear_error(posterior_file, survives_damage):
    survives_damage(posterior_file, lambda path: content(read(path)))


def test_a_tiny_file_that_claims_a_huge_column_is_refused(posterior_file):
    with h5py.File(posterior_file, "r+") as file:
        file["samples"].create_dataset("huge", (10**11,), float, chunks=(1024,))
    with pytest.raises(InputError, match="claims 100,000,000,000 values"):
        read(posterior_file)


def test_the_executable_writes_a_file_that_pycbc_plots(
    program, frame_file, event, posterior, tmp_path, monkeypatch
):
    monkeypatch.setattr("pycbc_dlwave.inference.result.BAND_DRAWS", 5)
    output = tmp_path / "posterior.hdf"
    ours = tmp_path / "ours.png"
    theirs = tmp_path / "theirs.png"
    words = "--frame-files", frame_file, "--trigger-time", event.time + 0.4
    status, printed, _ = program("estimate", *words, "--output-file", output, "--plot-file", ours)
    stored = read(output)
    assert (status, printed.startswith(str(stored))) == (0, True)
    assert stored.interval("mchirp") == pytest.approx(posterior.interval("mchirp"), abs=3e-5)

    plotter = Path(sys.executable).with_name("pycbc_inference_plot_posterior")
    words = "--input-file", output, "--output-file", theirs, "--plot-marginal", "--plot-scatter"
    subprocess.run([plotter, *words, "--parameters", "mchirp", "chi_eff"], check=True)
    assert all(path.stat().st_size > 10_000 for path in (ours, theirs))


def test_scaled_strain_gives_no_distance_until_its_scale_is_stated(event, posterior, tmp_path):
    series = event.series(event.samples * SCALE)
    estimate(series, event.time, samples=500).write(tmp_path / "scaled.hdf")
    unknown = read(tmp_path / "scaled.hdf")
    assert "distance" not in unknown.samples | unknown.prior
    assert "distance" not in str(unknown)
    with pytest.raises(InputError, match="--strain-scale"):
        unknown.interval("distance")
    assert unknown.interval("mchirp") == pytest.approx(posterior.interval("mchirp"), abs=5e-5)
    distances = pytest.approx(posterior.interval("distance"), rel=0.01)
    assert np.multiply(unknown.interval("distance_over_scale"), SCALE) == distances

    stated = estimate(series, event.time, samples=500, strain_scale=SCALE)
    assert stated.interval("distance") == distances
    assert stated.log_evidence == pytest.approx(unknown.log_evidence, abs=0.1)


@pytest.mark.parametrize("strain_scale", [None, SCALE])
def test_the_band_of_scaled_strain_has_its_scale(event, strain_scale):
    series = event.series(event.samples * SCALE)
    found = estimate(series, event.time, samples=3, strain_scale=strain_scale)
    median = found.waveform_band(seconds=1).median
    first = round((float(median.start_time) - event.simulator.start_time) * 4096)
    signal = SCALE * event.signal[first : first + 2048]
    assert median.numpy()[:2048] @ signal / (signal @ signal) == pytest.approx(1, abs=0.1)


def test_whitened_and_filtered_strain_is_refused(real_data):
    with pytest.raises(InputError, match="whitened"):
        estimate(real_data / "reports/whitened-highpassed.hdf5", 1187008882.4)
