import pickle
from dataclasses import replace

import numpy as np
import pytest
from pycbc.types import Array
from pycbc.waveform import get_fd_waveform_sequence

from pycbc_dlwave import InputError
from pycbc_dlwave.family.basis import WIDEST_PRIOR, chirp_mass_of
from pycbc_dlwave.family.chirps import evaluate_chirps
from pycbc_dlwave.family.file import load_family, write_family
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.family import build_family
from pycbc_dlwave.simulation.family_designs import BNS_V1
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.training.make_dataset import Projector
from pycbc_dlwave.types.psd import FrequencyBand

PSD = model_curve(EINSTEIN_TELESCOPE)
FRESH = Source(1.95, 1.85, 0.1, -0.05, 200, 300)


@pytest.mark.parametrize("name", ["toy", "bns-v1"])
def test_a_fresh_source_lies_in_the_family(toy, name):
    family = toy if name == "toy" else load_family(name)
    coefficients, _, _ = Projector(family, PSD, FrequencyBand(18, 2048)).project(FRESH)
    derived = family.derived(coefficients, WIDEST_PRIOR)
    assert chirp_mass_of(derived) == pytest.approx(FRESH.chirp_mass, rel=2e-4)

    frequencies = np.geomspace(20, 2000, 2000)
    chirp = evaluate_chirps(family, coefficients, derived, frequencies)
    found = frequencies ** (-7 / 6) * chirp.size * np.exp(-1j * chirp.phase)
    true = get_fd_waveform_sequence(
        sample_points=Array(frequencies), f_ref=20, **FRESH.parameters()
    )[0].numpy()
    weight = frequencies / PSD.at(frequencies)
    norm = np.sqrt(weight @ abs(found) ** 2) * np.sqrt(weight @ abs(true) ** 2)
    assert abs(weight @ (found * true.conj())) / norm > 0.9995


def test_the_coarse_bank_lies_near_every_source(toy):
    frequencies = toy.grid.coarse_band.frequencies
    weight = frequencies ** (-7 / 3) / PSD.at(frequencies)
    basis = toy.basis(frequencies)[1:]
    bank = np.exp(1j * toy.coarse_templates.reshape(-1, toy.n_coefficients) @ basis)
    for member in toy.members[:10]:
        # The transform tries each time that the finder samples.
        matches = abs(np.fft.ifft(bank * np.exp(-1j * member @ basis) * weight, norm="forward"))
        assert matches.max() / weight.sum() > 0.8


def test_a_family_survives_its_file_and_a_pickle(toy, tmp_path):
    write_family(tmp_path / "toy.hdf", toy)
    assert load_family(tmp_path / "toy.hdf") == pickle.loads(pickle.dumps(toy)) == toy


def test_a_damaged_family_is_the_same_or_refused(toy, tmp_path, survives_damage):
    write_family(tmp_path / "toy.hdf", toy)
    survives_damage(tmp_path / "toy.hdf", lambda path: load_family(path).fingerprint)


def test_the_stamp_follows_the_basis_and_not_the_bank(toy):
    flipped = toy.phases.copy()
    flipped[2] *= -1
    assert replace(toy, phases=flipped).stamp != toy.stamp
    assert replace(toy, coarse_templates=toy.coarse_templates[:1]).stamp == toy.stamp


def test_the_shipped_family_is_of_its_design():
    family = load_family()
    for name in ("name", "duration", "grid", "stages", "calibration", "n_vectors"):
        assert getattr(family, name) == getattr(BNS_V1, name)
    assert family.prior_mean.shape[:2] == (BNS_V1.n_mass_bins, len(BNS_V1.populations))


@pytest.mark.parametrize(
    "change", [{"sources_per_population": 100}, {"n_mass_bins": 200}, {"n_members": 5000}]
)
def test_a_design_with_too_few_sources_is_refused(toy_design, change):
    with pytest.raises(InputError, match="sources_per_population"):
        build_family(replace(toy_design, **change), np.random.default_rng(0))
