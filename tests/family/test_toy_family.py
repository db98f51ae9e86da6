"""A second family, in the same process as the shipped one."""

import h5py
import pytest

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.family.file import load_family, write_family
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.networks.presets import PRESETS
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.training.dataset import read_dataset

pytestmark = pytest.mark.keras


@pytest.fixture(scope="module")
def heavy(make_event):
    return make_event(source=Source(1.95, 1.85, 0.1, -0.05, 200, 300))


@pytest.fixture(scope="module")
def toy_model(toy):
    return Model.untrained(PRESETS["aligned"].resized(0.25, transformer=False), toy)


@pytest.fixture(scope="module")
def toy_result(heavy, toy, toy_model):
    return heavy.extract(family=toy, model=toy_model)


def test_both_families_find_the_signal_side_by_side(heavy, toy, toy_model, toy_result):
    shipped = heavy.extract()
    assert (toy_result.family, shipped.family) == (toy, load_family("bns-v2"))
    assert toy.n_coefficients != load_family().n_coefficients
    for result in (toy_result, shipped):
        assert result.detected
        assert result.chirp_mass == pytest.approx(heavy.source.chirp_mass, rel=1e-3)
        assert result.merger_time == pytest.approx(heavy.time, abs=0.005)
        assert heavy.score(result).overlap > 0.98
    assert heavy.extract(family=toy, model=toy_model).snr == toy_result.snr


def test_a_result_carries_its_stamp_and_opens_only_with_its_family(toy, toy_result, tmp_path):
    toy_result.write(tmp_path / "result.hdf")
    write_family(tmp_path / "toy.hdf", toy)
    with h5py.File(tmp_path / "result.hdf") as file:
        assert file.attrs["family"].decode() == toy.stamp
    again = pycbc_dlwave.read(tmp_path / "result.hdf", family=tmp_path / "toy.hdf")
    assert (again.family, again.snr) == (toy, toy_result.snr)
    with pytest.raises(InputError, match=f"{toy.stamp}, which is not shipped"):
        pycbc_dlwave.read(tmp_path / "result.hdf")


def test_what_was_made_with_one_family_is_refused_by_the_other(heavy, toy, toy_model, result_file):
    with pytest.raises(InputError, match="made with the waveform family bns-v2"):
        pycbc_dlwave.read(result_file, family=toy)
    with pytest.raises(InputError, match="made with the waveform family bns-v2"):
        heavy.extract(family=toy)
    with pytest.raises(InputError, match="with the waveform family toy"):
        heavy.extract(model=toy_model)


def test_a_dataset_is_made_on_a_familys_own_basis(program, toy, tmp_path):
    write_family(tmp_path / "toy.hdf", toy)
    arguments = ["make_dataset", "--family", tmp_path / "toy.hdf", "--sources", 10]
    arguments += ["--spin-range", 0, 0.1, "--tidal-deformability-range", 0, 500]
    arguments += ["--output-file", tmp_path / "dataset.hdf"]
    assert "within the finder's, 1.8 to 2" in program(*arguments)[2]
    assert program(*arguments, "--mass-range", 1.8, 2)[0] == 0
    assert read_dataset(tmp_path / "dataset.hdf", toy).splits["test"].coefficients.shape == (1, 6)
    with pytest.raises(InputError, match="with the waveform family toy"):
        read_dataset(tmp_path / "dataset.hdf")
