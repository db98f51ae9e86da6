import math
import pickle
from dataclasses import replace

import gwpy.timeseries
import numpy as np
import pycbc.psd
import pycbc.types
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

import pycbc_dlwave
from pycbc_dlwave import InputError, extract
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.overlap import overlap
from pycbc_dlwave.extraction.api import extract_stages
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, StrainSource

ECCENTRIC = Source(1.4, 1.3, eccentricity=0.05, approximant="TaylorF2Ecc")


@pytest.mark.keras
def test_a_signal_comes_out_at_its_size_and_time(event, result):
    assert result.detected
    assert result.snr == pytest.approx(40, abs=3)
    assert result.merger_time == pytest.approx(event.time, abs=2e-3)
    assert result.chirp_mass == pytest.approx(event.source.chirp_mass, abs=3e-4)
    # The injection rises from 107 s to 101 s before its merger.
    assert result.span.start == pytest.approx(event.time - 110, abs=6.1)
    assert result.span.end == pytest.approx(event.time + 1.5, abs=3e-3)
    assert event.score(result).overlap > 0.996
    assert event.score(result).amplitude == pytest.approx(1, abs=0.07)
    assert result.notes == ()


def test_the_series_are_pycbc_and_agree_with_each_other(event, result):
    assert type(result.waveform) is pycbc.types.TimeSeries
    assert np.linalg.norm(result.whitened.numpy()) == pytest.approx(result.snr, rel=0.03)
    first = round((result.span.start - event.simulator.start_time) * 4096)
    rebuilt = result.residual.numpy().copy()
    rebuilt[first : first + len(result.waveform)] += result.waveform.numpy()
    np.testing.assert_allclose(rebuilt, event.samples, atol=1e-36)


def test_each_band_is_the_whitened_signal_in_its_window(event, result):
    whitened = event.simulator.whiten(event.signal)
    for band, series in zip(BANDS, result.bands, strict=True):
        assert (len(series), series.sample_rate) == (40960, band.sample_rate)
        first = round((series.start_time - event.simulator.start_time) * band.sample_rate)
        truth = signal.resample(whitened, 128 * band.sample_rate)[first : first + 40960]
        assert overlap(series.numpy(), truth) > 0.99


@pytest.mark.keras
def test_noise_gives_no_waveform_and_says_so(nothing):
    assert not nothing.detected
    assert nothing.snr < 7.7
    assert not any(np.any(x.numpy()) for x in (nothing.waveform, nothing.whitened, *nothing.bands))
    assert np.isnan([nothing.merger_time, nothing.chirp_mass]).all()
    assert "no signal" in str(nothing)


@pytest.mark.keras
def test_the_networks_recover_what_the_family_lacks(make_event):
    event = make_event(80, source=ECCENTRIC)
    stages = extract_stages(event.series(), event.time)
    waveforms = [results.loudest.whole("waveform") for results in stages.values()]
    reference, denoised, both = event.simulator.scores(waveforms, event.signal, event.merger)
    assert reference.overlap < 0.97
    assert min(denoised.overlap, both.overlap) > 0.99


@pytest.mark.parametrize(("duration", "merger"), [(128, 60.2), (800, 400.01), (16, 14.0)])
def test_with_no_trigger_all_the_data_are_searched(make_event, duration, merger):
    event = make_event(30, duration=duration, merger=merger, sample_rate=2048)
    result = extract(event.series())
    assert result.merger_time == pytest.approx(event.time, abs=0.01)
    assert result.provenance.searched_span.duration == duration
    assert event.time - min(merger, 125) <= result.span.start < event.time - min(merger, 96) + 0.01
    assert event.score(result).overlap > 0.97


@pytest.mark.parametrize("rate", [2048, 4000, 8192, 16384])
def test_any_whole_rate_comes_back_at_that_rate(make_event, rate):
    event = make_event(sample_rate=rate)
    result = event.extract()
    assert result.waveform.sample_rate == rate
    assert event.score(result).overlap > 0.99


@pytest.mark.parametrize("curve", ["aLIGOZeroDetHighPower", "CosmicExplorerP1600143"])
@pytest.mark.parametrize("given_curve", [False, True])
def test_the_same_weights_serve_other_detectors(make_event, curve, given_curve):
    event = make_event(25, psd=curve)
    assert event.score(event.extract(psd=curve if given_curve else None)).overlap > 0.98


def test_gwpy_in_gives_plain_labelled_gwpy_out(event, result):
    series = gwpy.timeseries.TimeSeries(
        event.samples, t0=1_400_000_000, sample_rate=4096, name="h", channel="E1:H", unit="strain"
    )
    waveform = extract(series, event.time).waveform
    assert type(waveform) is gwpy.timeseries.TimeSeries
    assert (waveform.name, str(waveform.channel), waveform.unit) == ("h", "E1:H", series.unit)
    assert waveform.t0.value == result.span.start
    assert overlap(waveform.value, result.waveform.numpy()) > 0.9999

    both = gwpy.timeseries.TimeSeriesDict(
        {"E1:H": series, "E2:H": series - event.signal * series.unit}
    )
    results = extract(both, event.time)
    assert [found.detected for found in results.values()] == [True, False]
    assert type(results.waveform) is type(results.residual) is gwpy.timeseries.TimeSeriesDict
    assert extract(both, event.time, channel="E1:H").detected


def test_the_same_input_gives_the_same_result_and_is_left_alone(event, result):
    series = event.series()
    again = extract(series, event.time + 0.4)
    np.testing.assert_array_equal(series.numpy(), event.samples)
    series.data[:] = 0
    np.testing.assert_array_equal(again.waveform.numpy(), result.waveform.numpy())
    np.testing.assert_array_equal(again.residual.numpy(), result.residual.numpy())
    assert again.provenance.fingerprint == result.provenance.fingerprint


def test_a_fresh_result_pickles_whole(event):
    fresh = event.extract(fit=True)
    copy = pickle.loads(pickle.dumps(fresh))
    assert (str(copy), copy.fitted, copy.family) == (str(fresh), fresh.fitted, fresh.family)
    for name, strain in fresh.series.items():
        assert copy.series[name].span == strain.span
        np.testing.assert_array_equal(copy.series[name].samples, strain.samples)


def test_a_result_keeps_its_own_noise_curve(event):
    psd = pycbc.psd.EinsteinTelescopeP1600143(2048 * 4 + 1, 1 / 4, 10)
    found = event.extract(psd=psd)
    before = found.provenance.psd.values.copy()
    psd.data[:] *= 100
    np.testing.assert_array_equal(found.provenance.psd.values, before)
    assert np.linalg.norm(found.whitened.numpy()) == pytest.approx(found.snr, rel=0.03)


@pytest.mark.parametrize("scale", [1e21, pycbc.DYN_RANGE_FAC, 1e-6])
def test_scaled_strain_gives_a_distance_only_once_its_scale_is_stated(event, result, scale):
    unknown = event.extract(event.samples * scale, fit=True)
    assert unknown.snr == pytest.approx(result.snr, rel=1e-3)
    assert math.isnan(unknown.effective_distance)
    assert math.isnan(unknown.fitted.effective_distance)
    assert "strain_scale" in unknown.notes[0]
    ratio = np.linalg.norm(unknown.fitted_waveform() / scale) / np.linalg.norm(result.waveform)
    assert ratio == pytest.approx(1, abs=0.05)

    stated = event.extract(event.samples * scale, strain_scale=scale)
    assert stated.effective_distance == pytest.approx(result.effective_distance, rel=1e-3)
    assert stated.notes == ()


def test_a_stated_scale_also_scales_a_plain_noise_curve_and_must_fit_the_data(event, result):
    options = {"psd": "EinsteinTelescopeP1600143", "strain_scale": 1e21}
    found = event.extract(event.samples * 1e21, **options)
    assert found.effective_distance == pytest.approx(result.effective_distance, rel=0.03)
    with pytest.raises(InputError, match=r"strain scale 1e\+21 does not fit the data"):
        event.extract(strain_scale=1e21)


def test_gates_that_miss_the_strain_are_pointed_out(event):
    (note,) = event.extract(gates=[(1.2e9, 1.2e9 + 1)]).notes
    assert note.startswith("no gate that was given touches the strain")


def test_a_flagged_hardware_injection_is_named_in_print_and_in_the_file(event, tmp_path):
    flag = HardwareInjection(Span(1_400_000_020, 1_400_000_117), "compact-binary")
    source = StrainSource.holding(event.simulator.strain(event.samples))
    extract(replace(source, hardware_injections=(flag,)), event.time).write(tmp_path / "event.hdf")
    flagged = pycbc_dlwave.read(tmp_path / "event.hdf")
    assert flagged.hardware_injections == (flag,)
    assert "hardware injection" in str(flagged)

    earlier = flag._replace(span=Span(1_400_000_020, 1_400_000_100))
    assert not extract(replace(source, hardware_injections=(earlier,)), event.time).notes


def test_the_time_between_distant_files_is_neither_searched_nor_counted(make_event):
    event = make_event(20)
    year = 4096 * 86400 * 365
    size = len(event.samples)

    def fetch(first, stop):
        samples = np.full(stop - first, np.nan)
        for start, held in ((0, event.noise), (year, event.samples)):
            indices = np.arange(max(first, start), min(stop, start + size))
            samples[indices - first] = held[indices - start]
        return samples

    available = (Span(0, 128), Span(year / 4096, year / 4096 + 128))
    found = extract(StrainSource(fetch, year + size, 4096, 0.0, available=available))
    assert found.merger_time == pytest.approx(available[1].start + event.merger, abs=0.01)
    assert found.provenance.gaps == ()
    trials = found.false_alarm_probability / event.extract().false_alarm_probability
    assert trials == pytest.approx(256 / 2.25, rel=0.2)


def test_float32_gives_the_float64_result(event, result):
    single = event.extract(event.samples.astype(np.float32))
    assert single.snr == pytest.approx(result.snr, rel=1e-4)
    assert overlap(single.waveform.numpy(), result.waveform.numpy()) > 0.99999


@settings(max_examples=8)
@given(st.floats(-1.5e9, 5e8))
def test_a_shift_in_gps_time_only_shifts_the_result(event, result, shift):
    series = event.series()
    series.start_time = event.simulator.start_time + shift
    moved = extract(series, event.time + shift + 0.4)
    assert moved.merger_time - shift == pytest.approx(result.merger_time, abs=1e-5)
    assert moved.span.start - shift == pytest.approx(result.span.start, abs=1e-6)
    assert overlap(moved.waveform.numpy(), result.waveform.numpy()) > 0.99999


@settings(max_examples=8)
@given(st.floats(-30, 69), st.sampled_from([-1, 1]))
def test_a_change_of_scale_only_scales_the_waveform(event, result, exponent, sign):
    scale = sign * 2.0**exponent
    scaled = event.extract(event.samples * scale)
    assert scaled.snr == pytest.approx(result.snr, rel=1e-4)
    difference = scaled.waveform.numpy() / scale - result.waveform.numpy()
    assert np.linalg.norm(difference) < 3e-3 * np.linalg.norm(result.waveform.numpy())


@settings(max_examples=5)
@given(st.integers(16, 128).map(lambda n: 128 * n))
def test_a_change_of_rate_only_resamples_the_waveform(event, rate):
    samples = signal.resample(event.samples, 128 * rate)
    series = pycbc.types.TimeSeries(samples, 1 / rate, epoch=event.simulator.start_time)
    first, second = (
        extract(x, event.time, high_frequency_cutoff=800) for x in (event.series(), series)
    )
    assert second.snr == pytest.approx(first.snr, rel=1e-3)
    assert second.merger_time == pytest.approx(first.merger_time, abs=1e-4)
    spectra = [found.template(1 / 128, 100_000).numpy() for found in (first, second)]
    shift = np.exp(2j * np.pi * np.arange(100_000) / 128 * (first.merger_time - second.merger_time))
    assert overlap(spectra[0].view(float), (spectra[1] * shift).view(float)) > 0.9995


@pytest.mark.parametrize(
    ("strain", "options", "message"),
    [
        (np.zeros(10), {}, "give a PyCBC or gwpy TimeSeries"),
        (pycbc.types.TimeSeries(np.ones(4096), 1 / 4096), {}, "too short"),
        (pycbc.types.TimeSeries(np.ones(40960), 1 / 1024), {}, "1024 Hz; it must lie from 2048"),
        (pycbc.types.TimeSeries(np.ones(90000), 1 / 4000.5), {}, "4000.5 Hz; resample"),
        (pycbc.types.TimeSeries(np.ones(90000, complex), 1 / 4096), {}, "complex128"),
        (None, {"trigger_time": 116.3}, "outside the data"),
        (None, {"trigger_time": float("nan")}, "outside the data"),
        (None, {"trigger_time": "soon"}, "not a GPS time"),
        (None, {"low_frequency_cutoff": 2}, "low frequency cutoff"),
        (None, {"false_alarm_probability": 2}, "false-alarm probability"),
        (None, {"gates": [5]}, "list of .start, end."),
        (None, {"noise_free": True}, "needs a noise curve"),
        (None, {"psd": "aLIGOZeroDetHighPower"}, "does not fit the data"),
        (None, {"fit": "IMRPhenomNone"}, "cannot be used"),
    ],
)
def test_bad_input_is_named(event, strain, options, message):
    with pytest.raises(InputError, match=message):
        extract(event.series() if strain is None else strain, **options)


def test_the_dynamic_range_factor_is_named_when_only_one_side_has_it(event):
    with pytest.raises(InputError, match="only the strain is scaled by PyCBC's dynamic-range"):
        event.extract(event.samples * pycbc.DYN_RANGE_FAC, psd="EinsteinTelescopeP1600143")


def test_a_trigger_reads_one_signal_in_blocks_and_a_search_past_the_limit_reads_nothing(event):
    reads = []

    def fetch(first, stop):
        reads.append(stop - first)
        return event.samples[: stop - first]

    week = StrainSource(fetch, 4096 * 86400 * 7, 4096, 0.0)
    with pytest.raises(InputError, match="limited to 86400 s"):
        extract(week)
    assert extract(week, 300_116.3).detected
    assert max(reads) == 128 * 4096
    assert sum(reads) < 4 * 3600 * 4096


@pytest.mark.parametrize("found", ["result", "nothing"])
def test_the_plot_is_drawn(request, found, tmp_path):
    figure = request.getfixturevalue(found).plot(tmp_path / "event.png")
    assert (tmp_path / "event.png").read_bytes().startswith(b"\x89PNG")
    assert figure.get_suptitle().endswith(str(request.getfixturevalue(found)))
    if found == "result":
        (near,) = (axes for axes in figure.axes if axes.get_title() == "Near the merger")
        milliseconds, drawn = near.lines[-1].get_data()
        event = request.getfixturevalue("event")
        truth = event.simulator.strain(event.simulator.whiten(event.signal))
        assert overlap(drawn, truth.at(event.time + milliseconds / 1000 + 1e-4)) > 0.8


def test_a_channel_name_is_drawn_as_plain_text(event, tmp_path):
    event.extract(event.noise, channel="E1:$\\bad{$").write(tmp_path / "odd.hdf")
    figure = pycbc_dlwave.read(tmp_path / "odd.hdf").plot(tmp_path / "odd.svg")
    assert figure.get_suptitle().startswith("E1:$\\bad{$")
