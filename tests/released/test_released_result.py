from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave.family.file import load_family

HERE = Path(__file__).parent


@pytest.mark.parametrize(("version", "release"), [(1, "0.1.0"), (2, "0.3.0")])
def test_a_result_opens_whole_and_serves_later_features(version, release, tmp_path):
    result = pycbc_dlwave.read(HERE / f"result-{version}.hdf")
    assert (result.detected, result.provenance.versions["pycbc_dlwave"]) == (True, release)
    assert result.chirp_mass == pytest.approx(1.1743, abs=2e-3)
    assert [len(band) for band in result.bands] == [40960] * 3
    assert len(result.residual) == len(result.whitened_strain) == 8 * 2048
    assert pycbc_dlwave.export(result, tmp_path / "bank.hdf").files == {tmp_path / "bank.hdf": 1}
    point = pycbc_dlwave.estimate(result, method="point")
    assert point.median["mchirp"] == pytest.approx(1.1743, abs=3e-3)


@pytest.mark.parametrize("version", [1, 2])
def test_another_family_is_refused(version):
    family = load_family("bns-v1")
    with pytest.raises(pycbc_dlwave.InputError, match="was made with the waveform family"):
        pycbc_dlwave.read(HERE / f"result-{version}.hdf", replace(family, phases=-family.phases))


def test_a_network_of_whole_signals_opens():
    results = pycbc_dlwave.read(HERE / "network-result-2.hdf")
    assert list(results) == ["E1:STRAIN", "E2"]
    assert results.snr == pytest.approx(50)
    for key, snr in zip(results, (30, 40), strict=True):
        assert len(results.waveform[key]) == 62 * 2048
        assert np.linalg.norm(results.whitened[key].numpy()) == pytest.approx(snr, rel=1e-3)
