import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.training import loop

pytestmark = pytest.mark.keras
NARROW = {
    "aligned": "--width 0.5 --steps 120 --batch-size 8 --learning-rate 0.01",
    "blind": "--width 0.1 --steps 40 --batch-size 4 --snr 200:400 --bands 2 --learning-rate 0.01 "
    "--precision mixed",
    "paper": "--width 0.06 --no-transformer --steps 20 --batch-size 1 --snr 300:600 --bands 2 "
    "--learning-rate 0.01",
}


@pytest.mark.parametrize("preset", NARROW)
def test_a_narrow_copy_trains_stops_resumes_and_learns(
    program, event, dataset_file, tmp_path, monkeypatch, preset
):
    output = tmp_path / "model.hdf"
    arguments = ["train", "--preset", preset, *NARROW[preset].split(), "--seed", 3]
    arguments += ["--dataset-file", dataset_file, "--output-file", output]
    save = loop._Run.save

    def save_and_stop(run, optimizer):
        save(run, optimizer)
        if any(len(leg.history) == 2 for leg in run.legs.values()):
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "VALIDATIONS", 4)
    with monkeypatch.context() as patch:
        patch.setattr(loop._Run, "save", save_and_stop)
        assert program(*arguments)[0] == 130
    assert not output.exists()

    status, _, errors = program(*arguments, "--seed", 4)
    assert (status, "other settings" in errors) == (1, True)

    validations = []
    validate = loop._validate
    monkeypatch.setattr(loop, "_validate", lambda *state: validations.append(1) or validate(*state))
    assert program(*arguments, "--plot-file", tmp_path / "loss.png")[0] == 0
    assert len(validations) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"model.hdf", "loss.png"}

    card = load_model(output).card
    (run,) = card["runs"].values()
    steps, training, validation, _ = np.array(run["history"]).T
    assert list(steps) == [run["step"] * quarter / 4 for quarter in (1, 2, 3, 4)]
    # The examples of `aligned` differ too much for its training loss to show so short a fall.
    losses = validation if preset == "aligned" else training
    assert losses[-1] < losses[0]
    assert (card["seed"], card["command"].split()[0]) == (3, "pycbc_dlwave_train")
    if preset == "aligned":
        assert event.score(event.extract(model=output)).overlap > 0.98
    else:
        with pytest.raises(InputError, match="not been trained on early_inspiral, merger"):
            event.extract(model=output)


def test_training_that_cannot_start_says_why(program, tmp_path):
    for arguments, message in (
        ("--preset blind --width 0.05 --no-transformer", "trains on a dataset"),
        ("--initial-model paper", "ships without weights"),
        ("--initial-model aligned --width 2", "drop --width"),
        ("--initial-model aligned --preset blind", "is of the preset aligned"),
    ):
        status, _, errors = program(
            "train", *arguments.split(), "--output-file", tmp_path / "m.hdf"
        )
        assert (status, message in errors) == (1, True)
