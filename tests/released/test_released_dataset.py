from pathlib import Path

import numpy as np
import pytest
from pycbc.conversions import mchirp_from_mass1_mass2

from pycbc_dlwave.family.basis import WIDEST_PRIOR, chirp_mass_of
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.training.dataset import read_dataset

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2])
def test_a_dataset_opens_whole_and_its_coefficients_keep_their_meaning(version):
    dataset = read_dataset(HERE / f"dataset-{version}.hdf")
    assert [len(split.coefficients) for split in dataset.splits.values()] == [8, 1, 1]
    assert (dataset.card["mass"], dataset.band.low) == ([1, 2], 18)
    assert dataset.psd.origin == EINSTEIN_TELESCOPE
    at_100_hz = model_curve(EINSTEIN_TELESCOPE).at(np.array(100.0))
    assert dataset.psd.at(np.array(100.0)) == pytest.approx(at_100_hz, rel=1e-3, abs=0)
    for split in dataset.splits.values():
        chirp_masses = mchirp_from_mass1_mass2(*split.parameters[:, :2].T)
        regressed = dataset.family.derived(split.coefficients, WIDEST_PRIOR)
        assert chirp_mass_of(split.derived) == pytest.approx(chirp_masses, rel=1e-5)
        assert chirp_mass_of(regressed) == pytest.approx(chirp_masses, rel=1e-3)
