from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from pycbc.inference.io import loadfile

import pycbc_dlwave
from pycbc_dlwave.family.file import load_family

HERE = Path(__file__).parent
MERGER = 1400000028
CHIRP_MASS = 1.1747

pytestmark = pytest.mark.parametrize("version", [1, 2])


def test_a_posterior_opens_whole(version):
    path = HERE / f"posterior-{version}.hdf"
    posterior = pycbc_dlwave.read(path)
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == version
        stored = {name: column[()] for name, column in file["samples"].items()}
    if version == 1:
        stored["effective_distance"] = stored.pop("distance")
    stored.pop("loglikelihood", None)
    np.testing.assert_equal(posterior.samples, stored)
    assert {len(column) for column in posterior.samples.values()} == {100}
    assert posterior.median["mchirp"] == pytest.approx(CHIRP_MASS, abs=1e-3)
    assert posterior.median["tc"] == pytest.approx(MERGER, abs=0.03)
    assert (posterior.method, posterior.provenance["model"]) == ("flow", "low-spin")
    assert posterior.prior["spin" if version == 1 else "spin1z"] == [-0.05, 0.05]
    assert posterior.effective_samples > 100
    assert "before the merger" in posterior.notes[0]


def test_its_summary_data_still_put_the_waveforms_in_phase(version, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.inference.band.DRAWS", 20)
    band = pycbc_dlwave.read(HERE / f"posterior-{version}.hdf").waveform_band(seconds=1)
    low, _, high = (side.numpy()[:1024] for side in band)
    assert 0 < np.mean(high - low) < np.std(high) / 2


def test_pycbc_reads_its_samples(version):
    with loadfile(str(HERE / f"posterior-{version}.hdf"), "r") as file:
        chirp_masses = file.read_samples(["mchirp"])["mchirp"]
    assert np.median(chirp_masses) == pytest.approx(CHIRP_MASS, abs=1e-3)


def test_another_family_refuses_it(version):
    family = load_family()
    flipped = replace(family, phases=-family.phases)
    with pytest.raises(pycbc_dlwave.InputError, match="was made with the waveform family bns-v"):
        pycbc_dlwave.read(HERE / f"posterior-{version}.hdf", family=flipped)


def test_it_can_be_written_again(version, tmp_path):
    posterior = pycbc_dlwave.read(HERE / f"posterior-{version}.hdf")
    posterior.write(tmp_path / "again.hdf")
    np.testing.assert_equal(pycbc_dlwave.read(tmp_path / "again.hdf").samples, posterior.samples)
