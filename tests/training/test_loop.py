from dataclasses import replace

import keras
import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.cli import train
from pycbc_dlwave.common.errors import RunError
from pycbc_dlwave.common.files import PACKAGE_DATA
from pycbc_dlwave.family.file import load_family, write_family
from pycbc_dlwave.networks.building import BuildOptions
from pycbc_dlwave.networks.dense import build_perceptron
from pycbc_dlwave.networks.model import Model, load_model
from pycbc_dlwave.networks.presets import SMALL_PRESETS
from pycbc_dlwave.training import loop

pytestmark = pytest.mark.keras
NARROW = {
    "aligned": "--width 0.5 --steps 120 --batch-size 8 --learning-rate 0.01",
    "blind": "--width 0.1 --steps 40 --batch-size 4 --snr 200:400 --bands 2 --learning-rate 0.01 "
    "--precision mixed",
    "paper": "--width 0.06 --no-transformer --steps 20 --batch-size 1 --snr 300:600 --bands 2 "
    "--learning-rate 0.01",
}


def narrow_arguments(preset, dataset_file, output):
    options = *NARROW[preset].split(), "--seed", 3, "--dataset-file", dataset_file
    return "train", "--preset", preset, *options, "--output-file", output


def losses_of(output):
    """The training and the validation losses of a run with four validations."""
    card = load_model(output).card
    assert (card["seed"], card["command"].split()[0]) == (3, "pycbc_dlwave_train")
    (run,) = card["runs"].values()
    steps, training, validation, _ = np.array(run["history"]).T
    assert list(steps) == [run["step"] * quarter / 4 for quarter in (1, 2, 3, 4)]
    return training, validation


def test_a_narrow_copy_of_aligned_trains_stops_resumes_and_learns(
    program, event, dataset_file, tmp_path, monkeypatch
):
    output = tmp_path / "model.hdf"
    arguments = narrow_arguments("aligned", dataset_file, output)
    save = loop._Run.save

    def save_and_stop(run, optimizer):
        if any(len(each.history) == 2 for each in run.progress.values()):
            save(run, optimizer)
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "VALIDATIONS", 4)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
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

    # Its examples differ too much for the training loss to show so short a fall.
    _, validation = losses_of(output)
    assert validation[-1] < validation[0]
    assert event.score(event.extract(model=output)).overlap > 0.98


@pytest.mark.parametrize("preset", ["blind", "paper"])
def test_a_narrow_bank_free_copy_learns_one_band(
    program, event, dataset_file, tmp_path, monkeypatch, preset
):
    output = tmp_path / "model.hdf"
    monkeypatch.setattr(loop, "VALIDATIONS", 4)
    assert program(*narrow_arguments(preset, dataset_file, output))[0] == 0
    training, _ = losses_of(output)
    assert training[-1] < training[0]
    with pytest.raises(InputError, match="not been trained on early_inspiral, merger"):
        event.extract(model=output)


def make_toy_model():
    network = build_perceptron(3, 8, 2, 1, "toy", BuildOptions(seeded=True))
    return Model(SMALL_PRESETS["classifier"], {"toy": network}, load_family().stamp, 12)


def make_toy_task(stop_after=None, scale=1.0):
    drawn = []

    def draw_examples(rng, count):
        inputs = rng.standard_normal((count, 3), dtype="f4")
        return inputs, scale * inputs.prod(axis=1, keepdims=True)

    def draw_batch(rng, count):
        if len(drawn) == stop_after:
            raise KeyboardInterrupt
        drawn.append(count)
        return draw_examples(rng, count)

    loss = keras.losses.mean_squared_error
    return {"toy": loop.Task(draw_batch, draw_examples, loss, np.subtract)}


SCHEDULE = loop.Schedule(steps=20, minutes=None, batch_size=8, learning_rate=0.02, seed=1)
CARD = {"training_range": {}}


def test_a_resumed_run_ends_with_the_weights_of_one_that_never_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    whole = loop.train(make_toy_model(), make_toy_task(), SCHEDULE, tmp_path / "whole", CARD)
    checkpoint = tmp_path / "stopped"
    with pytest.raises(KeyboardInterrupt):
        loop.train(make_toy_model(), make_toy_task(stop_after=9), SCHEDULE, checkpoint, CARD)
    # It would be stopped again, if it started afresh.
    resumed = loop.train(make_toy_model(), make_toy_task(stop_after=12), SCHEDULE, checkpoint, CARD)
    for name, weight in whole.variables().items():
        assert weight.numpy().any()
        np.testing.assert_array_equal(resumed.variables()[name].numpy(), weight.numpy())


def test_a_checkpoint_keeps_a_step_count_that_float32_would_round(tmp_path):
    step = 2**24 + 1
    stopped = loop._Run(make_toy_model(), tmp_path / "checkpoint", [], {"toy": loop.Progress(step)})
    before = stopped.make_optimizer("toy", SCHEDULE)
    stopped.save(before)

    resumed = loop._Run(make_toy_model(), tmp_path / "checkpoint", [], {})
    resumed.resume()
    after = resumed.make_optimizer("toy", SCHEDULE)
    assert int(after.iterations.numpy()) == step
    assert [each.dtype for each in after.variables] == [each.dtype for each in before.variables]


def test_training_that_diverges_is_a_failed_run(tmp_path):
    with pytest.raises(RunError, match="diverged at step 0"):
        loop.train(make_toy_model(), make_toy_task(scale=1e30), SCHEDULE, tmp_path / "m", CARD)


def test_a_model_is_trained_for_the_family_given_and_trains_on_with_no_other(program, tmp_path):
    family = replace(load_family(), name="renamed")
    write_family(tmp_path / "family.hdf", family)
    output = tmp_path / "model.keras"
    arguments = ["--preset", "autoencoder", "--width", 0.1, "--steps", 1, "--output-file", output]
    assert program("train", *arguments, "--family", tmp_path / "family.hdf")[0] == 0
    assert load_model(output, ["autoencoder"]).family_stamp == family.stamp

    status, _, errors = program("train", "--initial-model", output, "--output-file", tmp_path / "m")
    assert status == 1
    assert "trained with the waveform family renamed" in errors
    arguments = "--initial-model", output, "--family", "bns-v1", "--output-file", tmp_path / "m"
    assert f"made with the waveform family {family.stamp}" in program("train", *arguments)[2]


@pytest.mark.parametrize(
    ("arguments", "family", "parent"),
    [
        ("--preset aligned --width 0.1", "bns-v2", None),
        ("--initial-model aligned", "bns-v2", "aligned.hdf"),
        ("--initial-model aligned --dataset-file {dataset}", "bns-v1", "aligned-bns-v1.hdf"),
        ("--initial-model {data}/aligned-bns-v1.hdf", "bns-v1", "aligned-bns-v1.hdf"),
        ("--initial-model {data}/aligned.hdf --family bns-v1", "bns-v1", "aligned.hdf"),
    ],
)
def test_aligned_trains_for_the_family_that_its_inputs_imply(
    program, dataset_file, tmp_path, monkeypatch, arguments, family, parent
):
    started = []
    monkeypatch.setattr(train, "_fit_and_write", lambda _, *inputs: started.extend(inputs))
    words = [word.format(dataset=dataset_file, data=PACKAGE_DATA) for word in arguments.split()]
    assert program("train", *words, "--output-file", tmp_path / "m.hdf")[0] == 0
    model, trained_for, _ = started
    assert model.family_stamp == trained_for.stamp == load_family(family).stamp
    assert model.path == (str(PACKAGE_DATA / parent) if parent else "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--preset blind --width 0.05 --no-transformer", "trains on a dataset"),
        ("--initial-model paper", "ships without weights"),
        ("--initial-model aligned --width 2", "drop --width"),
        ("--initial-model classifier --preset blind", "is of the preset classifier"),
        ("--preset paper --width 3", "paper takes at most 2"),
        ("--preset blind --batch-size 2000", "blind takes at most 1024"),
    ],
)
def test_training_that_cannot_start_says_why(program, tmp_path, arguments, message):
    status, _, errors = program("train", *arguments.split(), "--output-file", tmp_path / "m.hdf")
    assert (status, errors.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert message in errors


@pytest.mark.parametrize(
    "option", ["--seed", "--batch-size", "--width", "--steps", "--minutes", "--learning-rate"]
)
def test_a_huge_number_is_refused_with_its_limit(program, capsys, tmp_path, option):
    with pytest.raises(SystemExit):
        program("train", option, 10**20, "--output-file", tmp_path / "m.hdf")
    assert f"{option}: {10**20} is not a number from" in capsys.readouterr().err
