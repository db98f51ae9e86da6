import json

import pytest

import pycbc_dlwave
from pycbc_dlwave.evaluation.trials import Trial, summarise

NETWORK = ["--detectors", "H1", "L1", "--signal-start-frequency", 30, "--duration", 128]


def test_evaluate_scores_a_network_and_keeps_each_false_alarm_probability(program, tmp_path):
    path = tmp_path / "scores.json"
    arguments = ["--population", "low-spin", "--sources", 1, "--snr", 0, 60]
    outputs = ["--output-file", path, "--plot-dir", tmp_path]
    status, output, _ = program("evaluate", *NETWORK, *arguments, *outputs)
    assert status == 0
    assert "SNR 0: 0 of 1 detected" in output
    assert (tmp_path / "overlaps-snr-60.png").exists()

    tables = json.loads(path.read_text())["snr"]
    (noise,) = tables["0"]["trials"]
    assert noise["event"] is None
    assert 1e-3 < noise["false_alarm_probability"] <= 1
    (signal,) = tables["60"]["trials"]
    assert signal["found_snr"] == pytest.approx(60, abs=4)
    assert 0.99 < signal["overlaps"]["aligned both"]["stitched"] < 1
    assert abs(signal["time_error"]) < 0.01
    assert abs(signal["chirp_mass_error"]) < 0.002


def test_a_model_that_refused_an_event_misses_it_alone():
    trials = [
        Trial(10, True, 11, {"first": {"stitched": 0.95}}, {"first": 1.0}),
        Trial(10, True, 11, {"second": {"stitched": 0.92}}, {"second": 0.8}),
    ]
    summary = summarise(trials)["second"]
    assert (summary.overlaps["stitched"], summary.amplitude) == ([0, 0.92], 0.8)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--population", "et"], "--population et needs a network"),
        (["--duration", 3600], "--duration needs a network"),
        (["--detectors", "E1", "--fit"], "--fit does not go with --detectors"),
        (["--detectors", "E1", "E1"], "names E1 2 times"),
        (["--detectors", "E1", "E0"], "E0 is a null stream"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(program, arguments, words):
    status, _, errors = program("evaluate", *arguments)
    assert status == 1
    assert words in errors


def test_the_demo_shows_a_network(program, tmp_path):
    status, output, _ = program("demo", "--detectors", "H1", "L1", "--output-dir", tmp_path)
    assert status == 0
    assert float(output.partition("overlap with the injection: ")[2].split()[0]) > 0.97
    assert list(pycbc_dlwave.read(tmp_path / "event.hdf")) == ["H1", "L1"]
    assert (tmp_path / "event.png").exists()
