import pickle
import shutil
from dataclasses import replace

import h5py
import keras
import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.common.hdf import read_json, write_json
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.networks.blocks import Convolution
from pycbc_dlwave.networks.model import Model, load_model, read_model
from pycbc_dlwave.networks.presets import MODEL_NAMES, SMALL_PRESETS, model_path

pytestmark = pytest.mark.keras
SHIPPED = [name for name in MODEL_NAMES if name != "paper"]


@pytest.mark.parametrize("kernel", [1, 3, 4, 5, 16, 64])
def test_our_convolution_is_the_function_that_keras_computes(kernel):
    x = np.random.default_rng(0).standard_normal((2, 256, 3)).astype("f4")
    ours = Convolution(4, kernel, bias_initializer="ones")
    found = keras.ops.convert_to_numpy(ours(x))
    plain = keras.layers.Conv1D(4, kernel, padding="same")
    plain.build(x.shape)
    plain.set_weights(ours.get_weights())
    np.testing.assert_allclose(found, keras.ops.convert_to_numpy(plain(x)), atol=1e-4)


def test_the_aligned_networks_find_a_departure_and_leave_noise_alone():
    rng = np.random.default_rng(5)
    shape = (16, 3, 128)
    piece_snr = np.full(shape, 5.0)
    drift = 0.25 * np.sin(np.linspace(0, 2 * np.pi, 128) + rng.uniform(0, 6, (16, 3, 1)))
    departure = np.exp(1j * drift) - 1
    noise = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)

    def correct(residual):
        channels = [residual.real, residual.imag, piece_snr, piece_snr, np.ones(shape)]
        corrections = load_model("aligned").predict(np.stack(channels, axis=-1).astype("f4"))
        return corrections[..., -1, 0] + 1j * corrections[..., -1, 1]

    left = correct(piece_snr * departure + noise) - departure
    assert np.mean(abs(left) ** 2) < 0.2 * np.mean(abs(departure) ** 2)
    assert np.mean(abs(correct(noise)) ** 2) < 0.02 * np.mean(abs(noise / piece_snr) ** 2)


@pytest.fixture(scope="module")
def other_family():
    """The shipped family with one basis vector's sign flipped, as a rebuilt SVD may have it."""
    phases = load_family().phases.copy()
    phases[3] *= -1
    return replace(load_family(), phases=phases)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_serves_its_own_family_and_no_other(name, other_family):
    load_model(name, SHIPPED, load_family("bns-v2" if name.endswith("spin") else "bns-v1"))
    with pytest.raises(InputError, match=f"family in use is {other_family.stamp}"):
        load_model(name, SHIPPED, other_family)


def test_aligned_is_shipped_for_both_families_and_is_that_of_whole_signals_by_default():
    old, new = (load_model("aligned", family=load_family(name)) for name in ("bns-v1", "bns-v2"))
    assert load_model("aligned") is new
    assert new.card["started_from"] == old.card
    assert not np.array_equal(*(each.networks["aligned"].get_weights()[0] for each in (old, new)))


@pytest.mark.parametrize("file_name", ["model.hdf", "model.keras"])
def test_a_new_model_carries_its_familys_stamp_through_its_file(other_family, tmp_path, file_name):
    path = tmp_path / file_name
    Model.untrained(SMALL_PRESETS["classifier"], other_family).write(path)
    load_model(path, ["classifier"], other_family)
    with pytest.raises(InputError, match=f"made with the waveform family {other_family.stamp}"):
        load_model(path, ["classifier"], load_family())


def test_a_model_that_has_run_can_be_pickled():
    model = load_model("classifier", SHIPPED)
    envelopes = np.random.default_rng(0).random((2, 3, 128, 5), dtype="f4")
    expected = model.predict(envelopes)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(envelopes), expected)


@pytest.mark.parametrize("width", [8, 80], ids=["weights in the header", "weights in chunks"])
def test_a_damaged_model_is_whole_or_refused(survives_damage, tmp_path, width):
    def read(path):
        model = read_model(path)
        return {**model.describe(), "weights": model.networks["classifier"].get_weights()}

    preset = replace(SMALL_PRESETS["classifier"], width=width)
    Model.untrained(preset, load_family()).write(tmp_path / "model.hdf")
    survives_damage(tmp_path / "model.hdf", read)


def change_preset(file, **changes):
    description = read_json(file, "description")
    description["preset"] |= changes
    del file["description"]
    write_json(file, "description", description)


def spoil_version(file):
    file.attrs["format_version"] = 99


def spoil_preprocessing(file):
    change_preset(file, preprocessing_version=99)


def spoil_weights(file):
    file["weights"][0] = np.nan


def claim_huge_layers(file):
    change_preset(file, width=10**6)


def claim_huge_weights(file):
    del file["weights"]
    file.create_dataset("weights", (10**11,), "f4", chunks=(1024,))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (spoil_version, "upgrade"),
        (spoil_preprocessing, "upgrade"),
        (spoil_weights, "damaged"),
        (claim_huge_layers, "weights in only"),
        (claim_huge_weights, "do not fit"),
    ],
)
def test_a_model_that_cannot_be_trusted_is_refused(tmp_path, spoil, message):
    path = shutil.copy(model_path("classifier", SHIPPED), tmp_path)
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(InputError, match=message):
        read_model(path)


def test_another_kind_of_file_or_of_model_is_refused():
    with pytest.raises(InputError, match="not a pycbc_dlwave model"):
        load_model(model_path("bns-v1", ["bns-v1"]))
    with pytest.raises(InputError, match="neither a model file nor one of: aligned"):
        load_model("alined")
    with pytest.raises(InputError, match="of the preset classifier; give one of"):
        load_model(model_path("classifier", SHIPPED))
