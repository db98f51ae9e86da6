"""Files in the released formats. The model format is that of the shipped weights."""

from pathlib import Path

import numpy as np
import pytest
from pycbc.waveform import get_fd_waveform

import pycbc_dlwave
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.finder.candidates import places_of
from pycbc_dlwave.training.dataset import read_dataset

HERE = Path(__file__).parent
MERGER, CHIRP_MASS = 1400000028, 1.1747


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
    assert [len(split.coefficients) for split in dataset.splits.values()] == [8, 1, 1]
    assert dataset.card["mass"] == [1, 2]


def test_triggers_of_format_1_open_whole_and_their_coordinates_keep_their_meaning():
    triggers = pycbc_dlwave.read(HERE / "triggers-1.hdf")
    assert triggers.events["time"] == pytest.approx([MERGER], abs=0.01)
    assert list(triggers.snr_series(0)) == ["E1", "E2"]
    derived = places_of(triggers.detectors["E2"], MERGER - 28).derived
    assert chirp_mass_of(derived) == pytest.approx([CHIRP_MASS], abs=1e-3)


def test_alerts_of_format_1_open_whole():
    (alert,) = pycbc_dlwave.read(HERE / "alerts-1.hdf")
    assert alert.merger_time == pytest.approx(MERGER, abs=0.5)
    assert float(alert.waveform.end_time) == alert.time == MERGER - 12


def test_a_posterior_of_format_1_opens_whole():
    posterior = pycbc_dlwave.read(HERE / "posterior-1.hdf")
    assert posterior.median["mchirp"] == pytest.approx(CHIRP_MASS, abs=1e-3)
    low, _, high = (side.numpy()[:1024] for side in posterior.waveform_band(seconds=1))
    assert 0 < np.mean(high - low) < np.std(high) / 2


def test_a_waveform_set_of_format_1_still_decodes_to_its_templates():
    decoded = pycbc_dlwave.read(HERE / "waveform-set-1.hdf").template(1, 1 / 8, 4097).numpy()
    stars = {"mass1": 1.9, "mass2": 1.1, "spin1z": 0.4, "f_lower": 20, "f_ref": 20}
    true = get_fd_waveform(approximant="IMRPhenomD_NRTidal", delta_f=1 / 8, **stars)[0].numpy()
    band = slice(30 * 8, 300 * 8)
    assert np.linalg.norm((decoded[band] - true[band]) / np.linalg.norm(true[band])) < 0.05
