import numpy as np
import pytest

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.training.dataset import read_dataset
from pycbc_dlwave.training.tasks.bank_free import window_task


def draw(dataset, band, size=8):
    task = window_task(dataset, band, (40, 40), "spectrum")
    return map(np.array, task.draw_batch(np.random.default_rng(0), size))


def test_the_default_is_the_papers_population_in_disjoint_splits(dataset_file):
    splits = read_dataset(dataset_file).splits
    assert [len(split.parameters) for split in splits.values()] == [240, 30, 30]
    parameters = np.concatenate([split.parameters for split in splits.values()])
    assert len(np.unique(parameters, axis=0)) == 300
    assert parameters.min(axis=0) == pytest.approx([1, 1, 0, 0, 0, 0], rel=0.1, abs=20)
    assert parameters.max(axis=0) == pytest.approx([2, 2, 1, 1, 1000, 1000], rel=0.1)
    per_source = sum(x[0].nbytes for x in vars(splits["test"]).values() if len(x))
    assert 300_000 * per_source < 200e6


@pytest.mark.keras
def test_batches_are_what_the_shipped_networks_know(dataset_file):
    dataset, networks, energy = read_dataset(dataset_file), load_model("blind").networks, 0
    for band in BANDS:
        noisy, signal = draw(dataset, band)
        assert np.median(overlap(signal, np.array(networks[band.name](noisy))[..., 1])) > 0.975
        # The noise has the level of unit-variance white noise, inside the band.
        assert np.mean(abs(np.fft.rfft(noisy - signal)[:, 4000:8000]) ** 2) == pytest.approx(
            40960, rel=0.03
        )
        energy += np.mean(np.sum(signal**2, axis=1))
    assert 40**2 < energy < 1.25 * 40**2


@pytest.mark.keras
def test_real_noise_and_another_approximant(program, make_event, tmp_path):
    noise = make_event(duration=820, sample_rate=2048, psd="aLIGOZeroDetHighPower")
    write_frame(tmp_path / "noise.gwf", {"H1:STRAIN": noise.simulator.strain(noise.noise)})
    arguments = "--sources", 20, "--approximant", "TaylorF2", "--spin-range", -0.05, 0.05
    arguments += "--frame-files", tmp_path / "noise.gwf", "--output-file", tmp_path / "real.hdf"
    assert program("make_dataset", *arguments)[0] == 0
    dataset = read_dataset(tmp_path / "real.hdf")
    assert dataset.psd.at(100.0) == pytest.approx(noise.simulator.psd.at(100.0), rel=0.1, abs=0)
    noisy, signal = draw(dataset, BANDS[0], 1)
    stored = dataset.splits["training"].noise[BANDS[0].name].astype("f4")
    first = np.argmin(sum(abs(stored[i : i - 8] - (noisy - signal)[0, i]) for i in range(8)))
    np.testing.assert_allclose((noisy - signal)[0], stored[first : first + 40960], atol=1e-5)
    assert stored.std() == pytest.approx(0.93, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--mass-range 1 5", "within the finder's, 1 to 3"),
        ("--spin-range 0.5 0.1", "must rise"),
        ("--approximant SpinTaylorT4", "cannot be used"),
        ("--sources 99000000", "the limit is"),
    ],
)
def test_a_dataset_that_cannot_be_made_says_why(program, tmp_path, arguments, message):
    status, _, errors = program("make_dataset", *arguments.split(), "--output-file", tmp_path / "d")
    assert (status, message in errors, list(tmp_path.iterdir())) == (1, True, [])
