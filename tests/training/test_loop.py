import numpy as np
import pytest

from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.training import loop

pytestmark = pytest.mark.network


def test_training_stops_resumes_learns_and_gives_a_model_that_extracts(
    program, event, tmp_path, monkeypatch
):
    output = tmp_path / "model.hdf"
    arguments = "train", "--output-file", output, "--steps", 120, "--batch-size", 8, "--seed", 3
    save = loop._save

    def save_and_stop(*state):
        save(*state)
        if state[-1].step >= 60:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "VALIDATIONS", 4)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_save", save_and_stop)
        assert program(*arguments)[0] == 130
    assert not output.exists()

    status, _, errors = program(*arguments, "--learning-rate", 1)
    assert (status, "other settings" in errors) == (1, True)

    assert program(*arguments)[0] == 0
    card = load_model(output).card
    steps, _, losses, _ = np.array(card["history"]).T
    assert list(steps) == [30, 60, 90, 120]
    assert losses[-1] < losses[0]
    assert card["seed"] == 3
    assert not list(tmp_path.glob("*.checkpoint"))
    assert event.score(event.extract(model=output)).overlap > 0.98
