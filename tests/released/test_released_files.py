"""Files that release 0.1.0 wrote. Its model format is that of the shipped `aligned` weights."""

from pathlib import Path

import pytest

import pycbc_dlwave
from pycbc_dlwave.training.dataset import read_dataset

HERE = Path(__file__).parent


def test_a_result_of_format_1_opens_whole_and_serves_later_features(tmp_path):
    result = pycbc_dlwave.read(HERE / "result-1.hdf")
    assert (result.detected, result.provenance.versions["pycbc_dlwave"]) == (True, "0.1.0")
    assert result.chirp_mass == pytest.approx(1.1743, abs=2e-3)
    assert [len(band) for band in result.bands] == [40960] * 3
    assert len(result.residual) == len(result.whitened_strain) == 8 * 2048
    assert pycbc_dlwave.export(result, tmp_path / "bank.hdf").files == {tmp_path / "bank.hdf": 1}
    assert pycbc_dlwave.estimate(result, method="point").median["mchirp"] == pytest.approx(
        1.1743, abs=3e-3
    )


def test_a_dataset_of_format_1_opens_whole():
    dataset = read_dataset(HERE / "dataset-1.hdf")
    assert [len(split.coordinates) for split in dataset.splits.values()] == [8, 1, 1]
    assert dataset.card["mass"] == [1, 2]
