import json

import numpy as np
import pytest

from pycbc_dlwave.evaluation.search import INJECTION, SNR_RANGE, sensitive_distance


def test_a_sharp_threshold_has_the_sensitive_distance_at_which_sources_reach_it():
    injections = np.zeros(10_000, INJECTION)
    injections["snr"] = 1 / np.linspace(*1 / np.array(SNR_RANGE), 10_000)
    injections["horizon"] = 800
    assert sensitive_distance(injections, injections["snr"] > 8) == pytest.approx(100, rel=1e-3)


def test_a_classifier_of_either_variant_trains_and_is_scored(program, tmp_path):
    model = tmp_path / "convolutional.hdf"
    words = [
        "--preset",
        "classifier",
        "--variant",
        "convolutional",
        "--steps",
        "60",
        "--batch-size",
        "32",
    ]
    assert program("train", *words, "--output-file", model)[0] == 0
    words = ["--search", "--sources", "15", "--background-seconds", "300", "--glitch-rate", "1"]
    words += ["--classifier", "classifier", model, "--plot-dir", tmp_path]
    assert program("evaluate", *words, "--output-file", tmp_path / "scores.json")[0] == 0
    record = json.loads((tmp_path / "scores.json").read_text())["search"]
    assert len(record["curves"]) == 5
    loud = np.array(record["injections"]["snr"]) > 12
    for name, values in record["statistics"].items():
        assert np.array(values)[loud].min() > record["curves"][name]["threshold"][0]
    assert (tmp_path / "search.png").stat().st_size > 10_000
