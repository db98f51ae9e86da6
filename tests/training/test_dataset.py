from dataclasses import asdict, replace

import h5py
import numpy as np
import pytest
from pycbc.conversions import mchirp_from_mass1_mass2

from pycbc_dlwave import InputError
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.family.basis import WIDEST_PRIOR, chirp_mass_of
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.io.noise_curves import model_curve
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.training.dataset import read_dataset
from pycbc_dlwave.training.tasks.bank_free import window_task


def draw(dataset, band, size=8):
    task = window_task(dataset, band, (40, 40), "spectrum")
    return map(np.array, task.draw_batch(np.random.default_rng(0), size))


def content_of(path):
    dataset = read_dataset(path)
    splits = {name: asdict(split) for name, split in dataset.splits.items()}
    return [splits, asdict(dataset.psd), dataset.band, dataset.card]


def test_the_default_is_the_papers_population_in_disjoint_splits(dataset_file):
    splits = read_dataset(dataset_file).splits
    assert [len(split.parameters) for split in splits.values()] == [240, 30, 30]
    parameters = np.concatenate([split.parameters for split in splits.values()])
    assert len(np.unique(parameters, axis=0)) == 300
    least = np.array([1, 1, 0, 0, 0, 0])
    most = np.array([2, 2, 0.998, 0.998, 1000, 1000])
    shares = (parameters - least) / (most - least)
    assert shares.min(axis=0) == pytest.approx(0.06, abs=0.06)
    assert shares.max(axis=0) == pytest.approx(0.94, abs=0.06)
    assert shares.mean(axis=0) == pytest.approx([2 / 3, 1 / 3, 0.5, 0.5, 0.5, 0.5], abs=0.05)
    per_source = sum(x[0].nbytes for x in vars(splits["test"]).values() if len(x))
    assert 300_000 * per_source < 200e6


@pytest.mark.keras
def test_batches_are_what_the_shipped_networks_know(dataset_file):
    dataset = read_dataset(dataset_file)
    networks = load_model("blind").networks
    energy = 0
    for band in BANDS:
        noisy, signal = draw(dataset, band)
        assert np.median(overlap(signal, np.array(networks[band.name](noisy))[..., 1])) > 0.975
        # The noise has the level of unit-variance white noise, inside the band.
        noise_spectrum = np.fft.rfft(noisy - signal)[:, 4000:8000]
        assert np.mean(abs(noise_spectrum) ** 2) == pytest.approx(40960, rel=0.03)
        energy += np.mean(np.sum(signal**2, axis=1))
    assert 40**2 < energy < 1.25 * 40**2


@pytest.mark.keras
def test_real_noise_and_another_approximant(program, tmp_path, survives_damage):
    simulator = Simulator(model_curve("aLIGOZeroDetHighPower"), 2048, 820)
    noise = simulator.strain(simulator.noise(np.random.default_rng(0)))
    write_frame(tmp_path / "noise.gwf", {"H1:STRAIN": noise})
    arguments = "--sources", 20, "--approximant", "TaylorF2", "--spin-range", -0.05, 0.05
    arguments += "--frame-files", tmp_path / "noise.gwf", "--output-file", tmp_path / "real.hdf"
    assert program("make_dataset", *arguments)[0] == 0
    dataset = read_dataset(tmp_path / "real.hdf")
    assert dataset.psd.at(100.0) == pytest.approx(simulator.psd.at(100.0), rel=0.1, abs=0)
    noisy, signal = draw(dataset, BANDS[0], 1)
    stored = dataset.splits["training"].noise[BANDS[0].name].astype("f4")
    first = np.argmin(sum(abs(stored[i : i - 8] - (noisy - signal)[0, i]) for i in range(8)))
    np.testing.assert_allclose((noisy - signal)[0], stored[first : first + 40960], atol=1e-5)
    assert stored.std() == pytest.approx(0.93, abs=0.03)
    survives_damage(tmp_path / "real.hdf", content_of)


def test_the_triangles_population_is_redshifted_and_heard_from_a_few_hertz(program, tmp_path):
    path = tmp_path / "et.hdf"
    arguments = "--population", "et", "--detectors", "E1", "E2", "E3", "--sources", 40
    assert program("make_dataset", *arguments, "--output-file", path)[0] == 0
    dataset = read_dataset(path, "bns-v2")
    assert 3 <= dataset.band.low <= 5
    frequencies = np.array([6.0, 100.0])
    alone = model_curve("EinsteinTelescopeP1600143").at(frequencies)
    np.testing.assert_allclose(dataset.psd.at(frequencies), alone / 3, rtol=1e-3)
    mass1, mass2, spin1z, *_ = dataset.splits["training"].parameters.T
    assert mass2.min() > 1.1
    assert 2.5 < np.median(mass1) < 5
    assert abs(spin1z).max() < 0.05
    # The family reads the chirp masses back from the coefficients alone.
    derived = dataset.family.derived(dataset.splits["training"].coefficients, WIDEST_PRIOR)
    np.testing.assert_allclose(chirp_mass_of(derived), mchirp_from_mass1_mass2(mass1, mass2), 2e-3)

    arguments = "--preset", "blind", "--steps", 1, "--dataset-file", path
    assert "is of whole signals" in program("train", *arguments, "--output-file", tmp_path / "m")[2]


def test_unlike_detectors_add_their_inverse_psds_and_keep_the_default_family(program, tmp_path):
    arguments = "--population", "low-spin", "--detectors", "H1", "V1", "--mass-range", 2, 3
    assert (
        program("make_dataset", *arguments, "--sources", 10, "--output-file", tmp_path / "d")[0]
        == 0
    )
    dataset = read_dataset(tmp_path / "d", "bns-v1")
    ligo = model_curve("aLIGOZeroDetHighPower").at(60.0)
    virgo = model_curve("AdVDesignSensitivityP1200087").at(60.0)
    assert 1 / dataset.psd.at(60.0) == pytest.approx(1 / ligo + 1 / virgo, rel=1e-3)
    assert (dataset.band.low, dataset.card["mass"], dataset.card["spin"]) == (
        18,
        [2, 3],
        [-0.05, 0.05],
    )


def test_a_damaged_dataset_is_the_same_or_refused(dataset_file, survives_damage):
    survives_damage(dataset_file, content_of)


@pytest.mark.parametrize(
    ("name", "shape", "dtype"),
    [
        ("training/parameters", (10**11, 6), "f4"),
        ("training/parameters", (240, 6), "f4"),
        ("test/coefficients", (10**11, 13), "f4"),
        ("test/derived", (30, 10**11), "f4"),
        ("test/derived", (30, 7), "S100000000"),
        ("test/noise/early_inspiral", (10**11,), "f2"),
        ("psd", (10**11, 2), "f8"),
        ("description", (10**11,), "S8"),
    ],
)
def test_a_small_file_that_claims_rows_is_refused(dataset_file, tmp_path, name, shape, dtype):
    path = tmp_path / "claims.hdf"
    path.write_bytes(dataset_file.read_bytes())
    with h5py.File(path, "a") as file:
        file.pop(name, None)
        file.create_dataset(name, shape, dtype, chunks=(1,) * len(shape))
    with pytest.raises(InputError, match=f"claims.hdf is damaged: /{name}"):
        read_dataset(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--mass-range 1 5", "within the finder's, 1 to 3"),
        ("--spin-range 0.5 0.1", "must rise"),
        ("--approximant SpinTaylorT4", "cannot be used"),
        ("--tidal-deformability-range 0 nan", "must rise"),
        ("--approximant Taylor\0F2", "cannot be used"),
        ("--low-frequency-cutoff 1e30", "must lie from 12 to 80"),
        ("--high-frequency-cutoff inf", "must lie from 250 to 2048"),
        ("--family absent", "neither a family's file"),
        ("--population et", "needs a network"),
        ("--population precessing", "only circular binaries with aligned spins"),
        ("--population family --family bns-v1", "needs a family of whole signals"),
        ("--population family --approximant TaylorF2", "drop --approximant"),
        ("--detectors H1 H1", "name each once"),
        ("--detectors E0 --psd-model aLIGOZeroDetHighPower", "is a null stream"),
    ],
)
def test_a_dataset_that_cannot_be_made_says_why(program, tmp_path, arguments, message):
    status, _, errors = program("make_dataset", *arguments.split(), "--output-file", tmp_path / "d")
    assert (status, message in errors, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize("arguments", ["--sources 99000000", "--sources 9", f"--seed {10**30}"])
def test_counts_and_seeds_have_limits(program, capsys, tmp_path, arguments):
    with pytest.raises(SystemExit):
        program("make_dataset", *arguments.split(), "--output-file", tmp_path / "d")
    assert "is not a number from" in capsys.readouterr().err


def test_noise_that_is_too_short_or_too_long_is_refused(program, event, frame_file, tmp_path):
    later = replace(event.simulator.strain(event.noise[:4096]), start_time=1_500_000_000)
    write_frame(tmp_path / "later.gwf", {"E1:STRAIN": later})
    arguments = "make_dataset", "--output-file", tmp_path / "d", "--frame-files", frame_file
    assert "give 808 s or more" in program(*arguments)[2]
    assert "the limit is 8192 s" in program(*arguments, tmp_path / "later.gwf")[2]
