import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pycbc import conversions
from pycbc.filter import overlap_cplx, sigmasq
from pycbc.psd import EinsteinTelescopeP1600143
from pycbc.waveform import get_fd_waveform
from scipy.special import i0e

import pycbc_dlwave
from pycbc_dlwave import InputError, estimate
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Source


@pytest.fixture(scope="module")
def posterior(result):
    return estimate(result)


def truth(event):
    source = event.source
    return {
        "mchirp": source.chirp_mass,
        "q": source.mass1 / source.mass2,
        "chi_eff": conversions.chi_eff(source.mass1, source.mass2, source.spin1z, source.spin2z),
        "tc": event.time,
        "distance": event.simulator.signal_and_horizon(source, event.merger, 0)[1] / 40,
    }


@pytest.mark.keras
def test_the_flow_covers_the_source_efficiently(event, posterior):
    assert posterior.efficiency > 0.3
    assert posterior.effective_samples >= len(posterior.samples["mchirp"]) == 2000
    for name, value in truth(event).items():
        low, high = posterior.interval(name, 0.99)
        assert low < value < high, name
    assert np.ptp(posterior.interval("mchirp")) < 5e-4
    samples = posterior.samples
    tides = conversions.lambda_tilde(
        *(samples[k] for k in ("mass1", "mass2", "lambda1", "lambda2"))
    )
    assert samples["lambda_tilde"] == pytest.approx(tides)
    assert conversions.mchirp_from_mass1_mass2(samples["mass1"], samples["mass2"]) == pytest.approx(
        samples["mchirp"]
    )


def test_the_likelihood_of_each_sample_is_pycbcs(event):
    options = {"psd": EINSTEIN_TELESCOPE, "low_frequency_cutoff": 30, "samples": 12}
    samples = estimate(event.series(), event.time, **options).samples
    data = event.series().to_frequencyseries()
    psd, band = EinsteinTelescopeP1600143(len(data), data.delta_f, 10), (30.625, 1680)
    exact = []
    for index in range(12):
        row = {name: samples[name][index] for name in (*PARAMETERS, "distance")}
        wave = get_fd_waveform(approximant=APPROXIMANT, delta_f=data.delta_f, f_lower=29, **row)[0]
        wave.resize(len(data))
        wave *= np.exp(
            -2j
            * np.pi
            * wave.sample_frequencies.numpy()
            * (samples["tc"][index] - float(data.start_time))
        )
        product = abs(overlap_cplx(wave, data, psd, *band, normalized=False))
        exact.append(np.log(i0e(product)) + product - sigmasq(wave, psd, *band) / 2)
    assert np.ptp(exact) > 2
    # The two cut the band's first hertz differently, which shifts every sample alike.
    assert np.std(samples["loglr"] - exact) < 0.25
    assert np.mean(samples["loglr"] - exact) == pytest.approx(0, abs=4)


@pytest.mark.keras
def test_the_quick_methods_land_near_the_source(event, result):
    point, bayesian = (estimate(result, method=method) for method in ("point", "bayesian"))
    for name, tolerance in {"mchirp": 5e-4, "chi_eff": 0.1, "tc": 3e-3, "distance": 60}.items():
        assert point.median[name] == pytest.approx(truth(event)[name], abs=tolerance)
        low, high = bayesian.interval(name, 0.99)
        assert low < truth(event)[name] < high < low + 12 * tolerance
    with pytest.raises(InputError, match="no errors"):
        point.interval("mchirp")


def test_the_band_holds_the_true_waveform_most_of_the_time(event, posterior):
    band = posterior.waveform_band(0.9, 2)
    lower, median, upper = (series.numpy() for series in band)
    first = round((float(band.lower.start_time) - event.simulator.start_time) * 4096)
    signal = event.signal[first : first + 2 * 4096 - 40]
    assert np.mean((lower[: len(signal)] <= signal) & (signal <= upper[: len(signal)])) > 0.6
    assert np.linalg.norm((upper - lower)[: len(signal)]) < 0.3 * np.linalg.norm(median)


def test_the_executable_writes_a_file_that_pycbc_plots(
    program, frame_file, event, posterior, tmp_path, monkeypatch
):
    monkeypatch.setattr("pycbc_dlwave.inference.result.BAND_DRAWS", 10)
    output, words = (
        tmp_path / "posterior.hdf",
        ("--frame-files", frame_file, "--trigger-time", event.time + 0.4),
    )
    status, printed, _ = program(
        "estimate", *words, "--output-file", output, "--plot-file", tmp_path / "ours.png"
    )
    stored = pycbc_dlwave.read(output)
    assert (status, printed.startswith(str(stored))) == (0, True)
    assert stored.interval("mchirp") == pytest.approx(posterior.interval("mchirp"), abs=3e-5)
    plotter = Path(sys.executable).with_name("pycbc_inference_plot_posterior")
    words = (
        "--input-file",
        output,
        "--output-file",
        tmp_path / "theirs.png",
        "--plot-marginal",
        "--plot-scatter",
    )
    subprocess.run([plotter, *words, "--parameters", "mchirp", "chi_eff"], check=True)
    assert all((tmp_path / name).stat().st_size > 10_000 for name in ("ours.png", "theirs.png"))


def test_no_posterior_is_given_for_noise_or_for_a_source_outside_the_prior(nothing, make_event):
    with pytest.raises(InputError, match="no signal detected"):
        estimate(nothing)
    with pytest.raises(InputError, match="the seed is -1"):
        estimate(nothing, seed=-1)
    spinning = make_event(source=Source(1.5, 1.4, 0.8, 0.7)).extract()
    for method in ("flow", "bayesian", "point"):
        with pytest.raises(InputError, match=r"do not fit this signal .* try the prior high-spin"):
            estimate(spinning, prior="low-spin", method=method)


@pytest.mark.parametrize("seconds", [12, 20])
def test_short_data_are_sampled_about_as_well_as_long(make_event, seconds):
    event = make_event(30, source=Source(1.4, 1.3, 0, 0, 400, 500))
    found = estimate(event.series()[(120 - seconds) * 4096 : 120 * 4096], event.time, samples=500)
    low, high = found.interval("mchirp", 0.99)
    assert low < event.source.chirp_mass < high
    assert found.efficiency > 0.2


def test_a_prior_of_ones_own_trains_and_still_gives_the_true_posterior(
    program, dataset_file, make_event, tmp_path
):
    model, event = (
        tmp_path / "paper.hdf",
        make_event(20, source=Source(1.5, 1.3, 0.3, 0.4, 300, 400)),
    )
    words = [
        "--preset",
        "posterior",
        "--width",
        "0.25",
        "--steps",
        "150",
        "--batch-size",
        "64",
        "--learning-rate",
        "0.01",
    ]
    assert program("train", *words, "--dataset-file", dataset_file, "--output-file", model)[0] == 0
    found = estimate(event.extract(), prior=model, samples=300)
    assert found.prior["spin"] == [0, 0.998]
    assert found.samples["spin2z"].min() >= 0
    assert found.median["chi_eff"] == pytest.approx(0.35, abs=0.06)
    with pytest.raises(InputError, match="is of the preset posterior"):
        event.extract(model=model)


@pytest.mark.parametrize("detector", ["H1", "L1"])
def test_gw170817_has_its_published_chirp_mass(real_data, detector):
    (path,) = real_data.glob(f"strain/*{detector}*-1187008867-32.hdf5")
    low, high = estimate(path, 1187008882.4, prior="low-spin").interval("mchirp")
    assert low - 0.001 < 1.1975 < high + 0.001 < low + 0.004
