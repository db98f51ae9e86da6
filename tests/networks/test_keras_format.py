"""Networks and models as Keras users save, load and configure them."""

import random
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.networks.model import Model, load_model, read_model
from pycbc_dlwave.networks.presets import MODEL_NAMES, PRESETS, SMALL_PRESETS, model_path

pytestmark = pytest.mark.keras
UNSHIPPED = {
    "convolutional": replace(SMALL_PRESETS["classifier"], variant="convolutional"),
    "blind": PRESETS["blind"].resized(0.03),
    "paper": PRESETS["paper"].resized(0.03, transformer=False),
}


def make_model(name):
    if name in UNSHIPPED:
        return Model.untrained(UNSHIPPED[name], load_family())
    return load_model(name, MODEL_NAMES)


@pytest.mark.parametrize("name", ["aligned", "classifier", "low-spin", "autoencoder", *UNSHIPPED])
def test_every_network_saves_and_loads_through_keras_alone(name, run_network, tmp_path):
    model = make_model(name)
    networks = list(model.networks.values())
    for network in networks[-1:] if model.preset.is_bank_free else networks:
        network.save(tmp_path / "network.keras")
        loaded = keras.saving.load_model(tmp_path / "network.keras")
        expected = run_network(network)
        assert expected.std() > 0
        np.testing.assert_array_equal(run_network(loaded), expected)


@pytest.mark.parametrize("name", ["aligned", "low-spin"])
def test_a_whole_model_keeps_its_card_and_its_stamp_as_keras(name, run_network, tmp_path):
    model = make_model(name)
    model.write(tmp_path / "model.keras")
    family = load_family("bns-v2")
    loaded = load_model(tmp_path / "model.keras", [name], family)
    assert loaded.describe() == model.describe()
    for key, network in model.networks.items():
        np.testing.assert_array_equal(run_network(loaded.networks[key]), run_network(network))


def test_a_keras_file_that_is_damaged_or_has_no_card_is_refused(tmp_path):
    path = tmp_path / "model.keras"
    model = make_model("classifier")
    model.networks["classifier"].save(path)
    with pytest.raises(InputError, match="no preset or model card"):
        read_model(path)

    model.write(path)
    with zipfile.ZipFile(path) as archive:
        weights = archive.getinfo("model.weights.h5")
    with path.open("r+b") as file:
        file.seek(weights.header_offset + weights.file_size // 2)
        file.write(b"\xff" * 8)
    with pytest.raises(InputError, match="checksum"):
        read_model(path)


@pytest.fixture
def unusual_keras():
    keras.config.set_image_data_format("channels_first")
    keras.config.set_dtype_policy("mixed_float16")
    yield
    keras.config.set_image_data_format("channels_last")
    keras.config.set_dtype_policy("float32")


@pytest.mark.parametrize("name", ["aligned", "classifier", "low-spin", "autoencoder", "paper"])
def test_the_users_image_format_and_dtype_policy_change_nothing(
    name, run_network, request, tmp_path
):
    model = make_model(name)
    model.write(tmp_path / "model.hdf")
    key = next(iter(model.networks))
    expected = run_network(model.networks[key])

    request.getfixturevalue("unusual_keras")
    found = run_network(read_model(tmp_path / "model.hdf").networks[key])
    np.testing.assert_array_equal(found, expected)
    assert keras.config.image_data_format() == "channels_first"
    assert keras.config.dtype_policy().name == "mixed_float16"


@pytest.mark.parametrize("name", ["aligned", "classifier", "low-spin"])
def test_loading_a_model_draws_none_of_the_users_random_numbers(name):
    state = random.getstate()
    read_model(model_path(name, MODEL_NAMES))
    assert random.getstate() == state
