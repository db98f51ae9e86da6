import numpy as np
import pytest
from pycbc import conversions
from pycbc.filter import overlap_cplx, sigmasq
from pycbc.psd import EinsteinTelescopeP1600143
from pycbc.waveform import get_fd_waveform
from scipy.special import i0e

from pycbc_dlwave import InputError, estimate, extract
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Source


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
    psd = EinsteinTelescopeP1600143(len(data), data.delta_f, 10)
    band = 30.625, 1680
    exact = []
    for index in range(12):
        row = {name: samples[name][index] for name in (*PARAMETERS, "distance")}
        wave = get_fd_waveform(approximant=APPROXIMANT, delta_f=data.delta_f, f_lower=29, **row)[0]
        wave.resize(len(data))
        merger = samples["tc"][index] - float(data.start_time)
        wave *= np.exp(-2j * np.pi * wave.sample_frequencies.numpy() * merger)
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


def test_the_band_holds_the_true_waveform_most_of_the_time(event, posterior, monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.inference.result.BAND_DRAWS", 40)
    band = posterior.waveform_band(0.9, 2)
    lower, median, upper = (series.numpy() for series in band)
    first = round((float(band.lower.start_time) - event.simulator.start_time) * 4096)
    signal = event.signal[first : first + 2 * 4096 - 40]
    assert np.mean((lower[: len(signal)] <= signal) & (signal <= upper[: len(signal)])) > 0.6
    assert np.linalg.norm((upper - lower)[: len(signal)]) < 0.3 * np.linalg.norm(median)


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
    model = tmp_path / "paper.hdf"
    event = make_event(20, source=Source(1.5, 1.3, 0.3, 0.4, 300, 400))
    network = "--preset", "posterior", "--width", 0.25
    schedule = "--steps", 150, "--batch-size", 64, "--learning-rate", 0.01
    files = "--dataset-file", dataset_file, "--output-file", model
    assert program("train", *network, *schedule, *files)[0] == 0
    found = estimate(event.extract(), prior=model, samples=300)
    assert found.prior["spin"] == [0, 0.998]
    assert found.samples["spin2z"].min() >= 0
    assert found.median["chi_eff"] == pytest.approx(0.35, abs=0.06)
    with pytest.raises(InputError, match="is of the preset posterior"):
        event.extract(model=model)


@pytest.mark.parametrize("detector", ["H1", "L1"])
def test_gw170817_has_its_published_chirp_mass(real_data, detector):
    (path,) = real_data.glob(f"strain/*{detector}*-1187008867-32.hdf5")
    event = extract(path, 1187008882.4)
    for prior in ("low-spin", "high-spin"):
        low, high = estimate(event, prior=prior).interval("mchirp", 0.99)
        assert low < 1.1975 < high < low + 0.005
