"""Model files of each released format, and what the shipped weights gave in release 0.2.0."""

import json
from pathlib import Path

import numpy as np
import pytest

from pycbc_dlwave import estimate
from pycbc_dlwave.common.backend import compiled, untraced
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.networks.presets import MODEL_NAMES

pytestmark = pytest.mark.keras
HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "model-outputs.json").read_text())
"""For each network: its inputs' shapes, and 16 evenly spaced outputs from release 0.2.0."""


def assert_gives_released_outputs(model, name):
    assert list(model.networks) == list(RELEASED[name])
    for key, network in model.networks.items():
        expected = RELEASED[name][key]
        rng = np.random.default_rng(1)
        inputs = [abs(rng.standard_normal(shape)).astype("f4") for shape in expected["shapes"]]
        with untraced():
            graph = compiled(lambda x, network=network: network(x, training=False))
            outputs = graph(inputs if len(inputs) > 1 else inputs[0]).ravel()
        found = outputs[np.linspace(0, len(outputs) - 1, 16).astype(int)]
        tolerance = 1e-3 * np.max(np.abs(expected["outputs"]))
        np.testing.assert_allclose(found, expected["outputs"], atol=tolerance)


@pytest.mark.parametrize("name", ["aligned", "blind", "classifier", "autoencoder"])
def test_a_shipped_model_gives_the_outputs_of_the_release(name):
    assert_gives_released_outputs(load_model(name, MODEL_NAMES, load_family()), name)


@pytest.mark.parametrize(
    ("file_name", "name", "examples"),
    [("model-1.hdf", "autoencoder", 5_120_000), ("model-2.hdf", "classifier", 192_000)],
)
def test_a_model_of_each_format_opens_whole(file_name, name, examples):
    model = load_model(HERE / file_name, [name], load_family())
    assert model.card["examples"] == examples
    assert_gives_released_outputs(model, name)


def test_a_posterior_model_of_version_1_keeps_its_networks_and_its_prior(make_event):
    path = HERE / "posterior-model-1.hdf"
    assert_gives_released_outputs(load_model(path, ["low-spin"], load_family()), "posterior")
    event = make_event(20)
    result = event.extract()
    for method in ("flow", "bayesian"):
        found = estimate(result, prior=path, method=method, samples=200)
        assert (found.prior["mass1"], found.prior["spin1z"]) == ([1, 2], [-0.05, 0.05])
        assert found.median["mchirp"] == pytest.approx(event.source.chirp_mass, abs=1e-3)
