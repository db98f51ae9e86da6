import json
import shutil

import h5py
import keras
import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.networks.blocks import Convolution
from pycbc_dlwave.networks.model import load_model, read_model
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.training.tasks.aligned import draw_batch

pytestmark = pytest.mark.keras


@pytest.mark.parametrize("kernel", [1, 3, 4, 5, 16, 64])
def test_our_convolution_is_the_function_that_keras_computes(kernel):
    x = np.random.default_rng(0).standard_normal((2, 256, 3)).astype("f4")
    ours, plain = (
        kind(4, kernel, padding="same", bias_initializer="ones")
        for kind in (Convolution, keras.layers.Conv1D)
    )
    found = keras.ops.convert_to_numpy(ours(x))
    plain.build(x.shape)
    plain.set_weights(ours.get_weights())
    np.testing.assert_allclose(found, keras.ops.convert_to_numpy(plain(x)), atol=1e-4)


def test_the_shipped_model_says_how_it_was_made():
    model = load_model("aligned")
    assert model.card["command"].startswith("pycbc_dlwave_train")
    assert model.card["training_range"]["mass"] == [1, 3]
    assert {"seed", "examples"} <= set(model.card)


def test_a_model_survives_its_file_and_mends_departures(tmp_path):
    noisy, clean = draw_batch(np.random.default_rng(5), 64)
    model = load_model("aligned")
    model.write(tmp_path / "copy.hdf")
    corrections = model.predict(noisy)
    np.testing.assert_array_equal(read_model(tmp_path / "copy.hdf").predict(noisy), corrections)
    before = np.sum(clean[..., :2] ** 2, axis=(1, 2, 3))
    after = np.sum((corrections[..., 1, :] * clean[..., 3:4] - clean[..., :2]) ** 2, axis=(1, 2, 3))
    assert np.median(after[before > 300] / before[before > 300]) < 0.2


def spoil_version(file):
    file.attrs["format_version"] = 99


def spoil_preprocessing(file):
    preset = json.loads(file.attrs["preset"]) | {"preprocessing_version": 99}
    file.attrs["preset"] = json.dumps(preset)


def spoil_weights(file):
    file["weights"][0] = np.nan


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(spoil_version, "upgrade"), (spoil_preprocessing, "upgrade"), (spoil_weights, "damaged")],
)
def test_a_model_that_cannot_be_trusted_is_refused(tmp_path, spoil, message):
    path = shutil.copy(model_path("aligned"), tmp_path)
    with h5py.File(path, "r+") as file:
        spoil(file)
    with pytest.raises(InputError, match=message):
        load_model(path)


def test_another_kind_of_file_is_not_a_model(result_file):
    with pytest.raises(InputError, match="not a pycbc_dlwave model"):
        load_model(result_file)
    with pytest.raises(InputError, match="neither a model file nor one of: aligned"):
        load_model("alined")
