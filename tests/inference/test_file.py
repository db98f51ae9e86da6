"""A posterior as plain data, in a file, and at another scale."""

import pickle
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import h5py
import numpy as np
import pytest
from pycbc.inference.io import loadfile

from pycbc_dlwave import InputError, estimate, read
from pycbc_dlwave.inference.sky_map import SkyMap
from pycbc_dlwave.io.frames import write_frame

SCALE = 1e21


def content(posterior):
    observations = [
        vars(each) | {"summary": vars(each.summary) | {"family": None}}
        for each in posterior.observations
    ]
    sky_map = {each.name: getattr(posterior.sky_map, each.name) for each in fields(SkyMap)}
    return vars(posterior) | {"observations": observations, "sky_map": sky_map}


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


def test_the_executable_writes_a_map_three_plots_and_a_file_for_pycbcs_tools(
    program, merger, posterior, tmp_path, monkeypatch
):
    monkeypatch.setattr("pycbc_dlwave.inference.band.DRAWS", 5)
    monkeypatch.chdir(tmp_path)
    write_frame("data.gwf", {f"{x}:STRAIN": y for x, y in merger.injection.strains.items()})
    words = "--frame-files", "data.gwf", "--trigger-time", merger.truth["tc"], "--prior", "low-spin"
    words += "--channel-name", "H1:STRAIN", "L1:STRAIN", "V1:STRAIN"
    words += "--range", "q", 1, 2, "--samples", 500, "--sky-map-file", "map.fits"
    plots = "--plot-file", "a.png", "--sky-plot-file", "b.png", "--waveform-plot-file", "c.png"
    status, printed, _ = program("estimate", *words, *plots, "--output-file", "posterior.hdf")
    stored = read("posterior.hdf")
    assert (status, printed.startswith(str(stored)), stored.prior["q"]) == (0, True, [1, 2])
    # Like the Python call, it takes the whole family, and starts where the band is worth it.
    assert stored.heterodyne.family.name == "bns-v2"
    assert stored.provenance["frequency_band"][0] < 18
    assert stored.interval("mchirp") == pytest.approx(posterior.interval("mchirp"), abs=1.5e-4)

    def run(name, *words):
        path = Path(sys.executable).with_name(f"pycbc_inference_{name}")
        subprocess.run([path, "--input-file", "posterior.hdf", *words], check=True)

    with loadfile("posterior.hdf", "r") as file:  # As PESummary does.
        assert file.read_config_file().get("static_params", "approximant") == stored.approximant
    run("table_summary", "--output-file", "table.html")
    scatter = "--plot-scatter", "--z-arg", "snr", "--parameters", "mchirp", "distance"
    run("plot_posterior", "--output-file", "d.png", *scatter)
    assert f"{stored.median['distance']:.0f}" in Path("table.html").read_text()
    assert all(
        Path(x).stat().st_size > 10_000 for x in ("a.png", "b.png", "c.png", "d.png", "map.fits")
    )


def test_scaled_strain_gives_no_distance_until_its_scale_is_stated(event, tmp_path):
    series = event.series(event.samples * SCALE)
    options = {"channel": "E1:STRAIN", "prior": "low-spin", "samples": 500}
    estimate(series, event.time, **options).write(tmp_path / "scaled.hdf")
    unknown = read(tmp_path / "scaled.hdf")
    assert not {"distance", "effective_distance", "ra"} & unknown.samples.keys()
    assert "distance" not in str(unknown)
    with pytest.raises(InputError, match="--strain-scale"):
        unknown.interval("distance")

    stated = estimate(series, event.time, strain_scale=SCALE, **options)
    assert unknown.interval("mchirp") == pytest.approx(stated.interval("mchirp"), abs=5e-5)
    distances = np.multiply(unknown.interval("distance_over_scale"), SCALE)
    assert distances == pytest.approx(stated.interval("effective_distance"), rel=0.015)
    assert stated.median["distance"] < stated.median["effective_distance"]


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
