import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from pycbc.inject import InjectionSet
from pycbc.io import FieldArray
from pycbc.waveform import get_fd_waveform, get_td_waveform

from pycbc_dlwave import InputError, extract, read
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.glitches import glitch
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.templates.fitting import fitted_waveform

PSD = pycbc.psd.EinsteinTelescopeP1600143(128 * 2048 + 1, 1 / 128, 10)


def pycbc_snr(template, series):
    return pycbc.filter.matched_filter(template, series, PSD, 18, 1700)


def peak(snr):
    index = np.argmax(abs(snr.numpy()))
    return abs(snr[int(index)]), float(snr.sample_times[int(index)])


@pytest.mark.parametrize("kind", ["stitched", "fitted"])
def test_a_template_filters_other_noise_in_pycbc(result, make_event, kind):
    other = make_event(seed=1, merger=110.123)
    snr, time = peak(pycbc_snr(result.template(1 / 128, len(PSD), kind), other.series()))
    best = pycbc_snr(other.series(np.roll(other.signal, -round(110.123 * 4096))), other.series())
    assert snr == pytest.approx(peak(best)[0], rel=0.015)
    assert time == pytest.approx(other.time, abs=2e-3)


def test_a_template_is_the_same_on_any_grid(result):
    fine, odd = result.template(1 / 256, 300_001), result.template(1 / 100.00001, 50_001)
    assert odd[10_000] == pytest.approx(fine[25_600], rel=0.01, abs=0)
    short = result.template(1 / 16, 32_769)
    assert short[1600] == pytest.approx(fine[25_600], rel=0.01, abs=0)
    assert abs(short[30 * 16]) < 0.01 * abs(fine[30 * 256])


@pytest.mark.parametrize("snr", [15, 120])
@pytest.mark.parametrize(
    "source",
    [Source(1.9, 1.1, 0.7, 0.3, 100, 900), Source(1.0, 1.0, 0.9, 0.9), Source(2.8, 2.2, -0.6)],
)
def test_the_fit_is_a_physical_waveform_that_matches_the_truth(make_event, source, snr):
    event = make_event(snr, source=source)
    result = event.extract()
    fit = result.fit()
    waveform = fitted_waveform(fit, result.series["waveform"])
    assert (
        event.simulator.scores([waveform], event.signal, event.merger)[0].overlap > 1 - 10 / snr**2
    )
    assert fit.snr == pytest.approx(result.snr, abs=0.4)
    waves = (
        get_fd_waveform(delta_f=1 / 128, f_lower=30, **p)[0]
        for p in (fit.parameters, source.parameters())
    )
    waves = [np.pad(wave.numpy(), (0, len(PSD)))[: len(PSD)] for wave in waves]
    series = [pycbc.types.FrequencySeries(wave, 1 / 128) for wave in waves]
    assert pycbc.filter.match(*series, PSD, 30, 1700)[0] > 0.99 - 10 / snr**2


def test_the_effective_distance_is_that_of_pycbc(event, result):
    wave = get_fd_waveform(
        delta_f=1 / 128, f_lower=24.3, f_final=2048, **event.source.parameters()
    )[0]
    wave.resize(len(PSD))
    expected = pycbc.filter.sigma(wave, PSD, 24.3, 1700) / result.snr
    assert result.effective_distance == pytest.approx(expected, rel=0.03)
    assert result.fit().effective_distance == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("approximant", ["TaylorF2", "IMRPhenomD", "IMRPhenomD_NRTidalv2"])
def test_a_stored_result_fits_other_approximants(result, result_file, approximant):
    stored = read(result_file)
    assert stored.fit(approximant).snr > 0.98 * result.snr
    assert overlap(stored.fitted_waveform(approximant).numpy(), result.waveform.numpy()) > 0.98
    assert (stored.fit(approximant).lambda1 == 0) == (approximant == "IMRPhenomD")


def test_no_detection_gives_no_template(nothing, event):
    for call in (
        nothing.fit,
        lambda: nothing.template(1 / 128, 9),
        lambda: nothing.matched_filter(event.series()),
    ):
        with pytest.raises(InputError, match="no signal was detected"):
            call()


def test_matched_filter_agrees_with_pycbc_and_is_normalised_from_end_to_end(result, make_event):
    other = make_event(seed=2)
    ours = result.matched_filter(other.series(), psd=PSD)
    theirs = pycbc_snr(result.template(1 / 128, len(PSD)), other.series())
    valid = slice(119 * 4096, 124 * 4096)
    np.testing.assert_allclose(ours.numpy()[valid], theirs.numpy()[valid], atol=0.1)
    power = abs(result.matched_filter(other.series(other.noise)).numpy()) ** 2
    assert power.reshape(8, -1).mean(axis=1) == pytest.approx(2, rel=0.1)


def test_matched_filter_gates_a_glitch_but_not_a_loud_merger(result, make_event):
    other = make_event(500, seed=3, duration=700, merger=350.001, sample_rate=2048)
    fault = glitch(other.simulator, "blip", 600, 3000, np.random.default_rng(0))
    snr = result.matched_filter(other.series(other.samples + fault))
    height, time = peak(snr)
    assert height == pytest.approx(500, rel=0.04)
    assert time == pytest.approx(other.time, abs=2e-3)
    assert abs(snr.numpy()[400 * 2048 :]).max() < 6


def test_filtering_its_own_data_does_not_count_the_noise_that_was_fitted(make_event):
    event = make_event(20, source=Source(1.4, 1.3, eccentricity=0.05, approximant="TaylorF2Ecc"))
    result = event.extract()
    default, stitched = (
        peak(result.matched_filter(event.series(), kind=k))[0] for k in (None, "stitched")
    )
    assert default == pytest.approx(result.fit().snr, abs=0.3)
    assert stitched > default + 0.5
    other = make_event(20, seed=1, source=event.source).series()
    assert result.matched_filter(other) == result.matched_filter(other, kind="stitched")


def test_the_residual_of_a_loud_signal_holds_no_signal(make_event):
    event = make_event(100)
    result = event.extract()
    truth = event.simulator.strain(event.signal)
    kept = np.zeros(len(event.signal))
    kept[truth.indices(result.span)] = 1
    template = event.series(np.roll(event.signal * kept, -round(event.merger * 4096)))
    assert peak(pycbc_snr(template, event.series()))[0] > 95
    assert peak(pycbc_snr(template, result.residual))[0] < 8


def test_pycbc_waveform_functions_return_the_stored_extraction(result, result_file):
    stored = {"approximant": "DLWAVE", "dlwave_file": result_file, "f_lower": 18}
    stored["distance"] = result.effective_distance
    plus, cross = get_fd_waveform(delta_f=1 / 128, **stored)
    expected = result.template(1 / 128, len(plus)).numpy()
    np.testing.assert_allclose(plus.numpy()[2400:], expected[2400:], rtol=1e-9)
    np.testing.assert_allclose(cross.numpy(), -1j * plus.numpy())

    for rate in (4096, 16384):
        plus = get_td_waveform(delta_t=1 / rate, **stored)[0]
        assert float(plus.start_time) == pytest.approx(
            result.span.start - result.merger_time, abs=1e-3
        )
        plus.resize(128 * rate)
        spectrum = plus.to_frequencyseries().cyclic_time_shift(plus.start_time)
        np.testing.assert_allclose(spectrum.numpy()[5000:99_000], expected[5000:99_000], rtol=1e-3)
    assert get_td_waveform(delta_t=1 / 4096, **stored | {"f_lower": 50})[0].duration < 17


def test_a_stored_extraction_can_be_injected_and_extracted_again(
    event, result, result_file, tmp_path
):
    place = {"tc": 1400000110.0, "ra": 1.0, "dec": 0.4, "polarization": 0.0, "distance": 300.0}
    static = {"approximant": "DLWAVE", "dlwave_file": str(result_file), "f_lower": 20}
    table = FieldArray.from_kwargs(mass1=1.4, mass2=1.4, **place)
    InjectionSet.write(str(tmp_path / "injections.hdf"), table, static_args=static)
    series = SeriesStyle().series(event.simulator.strain(event.noise))
    InjectionSet(str(tmp_path / "injections.hdf")).apply(series, "E1")
    again = extract(series, place["tc"])
    assert again.merger_time == pytest.approx(place["tc"], abs=0.025)
    assert again.chirp_mass == pytest.approx(result.chirp_mass, abs=1e-3)


@pytest.mark.parametrize("strain_scale", [None, pycbc.DYN_RANGE_FAC])
def test_scaled_strain_scales_the_fit_and_gives_a_distance_only_with_its_scale(
    event, result, strain_scale
):
    scaled = event.extract(event.samples * pycbc.DYN_RANGE_FAC, strain_scale=strain_scale)
    distance = result.effective_distance if strain_scale else np.nan
    assert scaled.effective_distance == pytest.approx(distance, rel=1e-3, nan_ok=True)
    assert scaled.fit().effective_distance == pytest.approx(distance, rel=0.02, nan_ok=True)
    sizes = [np.linalg.norm(x.numpy()) for x in (scaled.fitted_waveform(), scaled.waveform)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.05)
