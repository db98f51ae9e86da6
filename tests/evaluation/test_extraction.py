import json
from dataclasses import replace

import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave import InputError
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.evaluation.extraction import TRIGGER_TIME, Bench, Injection, real_noise_simulator
from pycbc_dlwave.evaluation.trials import Trial, summarise
from pycbc_dlwave.family.file import load_family, write_family
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

PARTS = ("stitched", "early_inspiral", "late_inspiral", "merger")


@pytest.mark.keras
def test_a_trial_scores_the_waveform_that_extract_gives(event):
    simulator = event.simulator
    injection = Injection(simulator, event.source, event.merger, event.signal / 40, event.noise)
    bench = Bench(simulator, Settings(load_family("bns-v2")), {"shipped": load_model("aligned")})
    trial = bench.run_trial(injection, 40)

    result = pycbc_dlwave.extract(event.series(), simulator.start_time + TRIGGER_TIME)
    score = event.score(result)
    assert trial.found_snr == pytest.approx(result.snr, rel=1e-6)
    assert trial.overlaps["shipped both"]["stitched"] == pytest.approx(score.overlap, abs=1e-7)
    assert trial.amplitudes["shipped both"] == pytest.approx(score.amplitude, abs=1e-6)
    assert trial.time_error == pytest.approx(result.merger_time - event.time, abs=1e-5)


def test_a_miss_counts_as_no_overlap_and_has_no_amplitude():
    trials = [
        Trial(10, detected=False, found_snr=6),
        Trial(10, True, 11, {"method": {"stitched": 0.95}}, {"method": 1.1}),
        Trial(10, True, 9, {"method": {"stitched": 0.85}}, {"method": 0.7}),
    ]
    expected = {"stitched median": 0.85, "stitched above 0.9": 1 / 3, "amplitude": 0.9}
    assert summarise(trials)["method"].describe() == pytest.approx(expected)
    assert summarise(trials[:1]) == {}


def test_real_noise_is_drawn_only_where_it_has_no_gap(event):
    rate = 2048
    times = np.arange(500 * rate) / rate
    held = (Span(0, 129), Span(150, 200), Span(300, 430))
    noise = replace(StrainSource.holding(Strain(times, rate, 0.0)), available=held)
    bench = Bench(event.simulator, Settings(load_family()), {}, real_noise=noise)
    rng = np.random.default_rng(0)
    drawn = [bench.inject(lambda _: event.source, rng, silent=True).noise for _ in range(60)]
    starts = np.array([samples[0] for samples in drawn])
    assert np.all((starts <= 1) | ((starts >= 300) & (starts <= 302)))
    assert np.mean(starts <= 1) == pytest.approx(1 / 3, abs=0.2)

    with pytest.raises(InputError, match="lasts 50 s with no gap; give 128 s"):
        real_noise_simulator(replace(noise, available=held[1:2]), None, bench.settings)


def test_evaluate_scores_every_method_and_counts_noise_as_misses(program, dataset_file, tmp_path):
    path = tmp_path / "scores.json"
    arguments = ["--sources", 2, "--snr", 0, "30:50", "--model", "aligned", "blind", "--fit"]
    arguments += ["--dataset-file", dataset_file, "--output-file", path, "--plot-dir", tmp_path]
    status, output, _ = program("evaluate", *arguments)
    assert status == 0
    assert "SNR 0: 0 of 2 detected" in output

    record = json.loads(path.read_text())
    assert (record["format_version"], record["family"]) == (2, load_family().stamp)
    assert record["command"].startswith("pycbc_dlwave_evaluate --sources 2")
    summary = record["snr"]["30-50"]["summary"]
    for method in ("reference", "fitted", "aligned both"):
        assert 0.99 < summary[method]["stitched median"] < 1
    for part in PARTS:
        aligned = summary["aligned both"][f"{part} median"]
        assert 0.95 < summary["blind both"][f"{part} median"] < aligned + 0.002
    plots = {path.name for path in tmp_path.glob("*.png")}
    assert plots == {"examples.png", "overlaps-snr-30-50.png"}


def test_a_model_of_another_family_is_refused_before_anything_is_written(program, tmp_path):
    path = tmp_path / "family.hdf"
    write_family(path, replace(load_family(), name="other"))
    status, _, errors = program("evaluate", "--family", path, "--plot-dir", tmp_path / "plots")
    assert (status, list(tmp_path.iterdir())) == (1, [path])
    assert "the family in use is other" in errors


@pytest.mark.parametrize("option", ["--seed", "--sources", "--snr"])
def test_a_huge_number_is_refused_with_its_limit(program, capsys, option):
    with pytest.raises(SystemExit):
        program("evaluate", option, 10**20)
    assert f"{option}: {10**20} is not a number from" in capsys.readouterr().err
