import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from pycbc_dlwave import InputError
from pycbc_dlwave.conditioning.glitches import find_excess
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.screening import mark_missing, strain_scale
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.io.noise_curves import model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.simulation.glitches import glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span, merge_spans

BAND = FrequencyBand(18, 1700)


def condition(event, samples):
    whitened = whiten(event.simulator.strain(samples), BAND)
    return Conditioned.from_whitened(whitened, load_family().grid)


def whitened_samples(data):
    return data.whitener.to_samples(data.spectrum)[: len(data.strain.samples)]


@pytest.mark.parametrize("snr", [0, 300])
def test_the_estimated_psd_is_the_true_one_even_under_a_loud_chirp(event, snr):
    psd = whiten(event.simulator.strain(event.noise + event.signal * snr / 40), BAND).whitener.psd
    ratio = psd.values / event.simulator.psd.at(psd.frequencies)
    assert np.median(ratio) == pytest.approx(1, abs=0.03)
    assert ratio.std() < 0.05


def test_a_line_stays_in_the_estimate(event):
    line = 1e-22 * np.sin(2 * np.pi * 60.1 * np.arange(len(event.noise)) / 4096)
    data = whiten(event.simulator.strain(event.noise + line), BAND)
    assert whitened_samples(data).var() == pytest.approx((1700 - 18) / 2048, rel=0.03)


def test_whitening_gives_the_snr_that_pycbc_does(event):
    data = whiten(event.simulator.strain(event.signal), BAND, event.simulator.psd, noise_free=True)
    psd = pycbc.psd.EinsteinTelescopeP1600143(128 * 2048 + 1, 1 / 128, 10)
    expected = pycbc.filter.sigma(event.series(event.signal), psd, 18, 1700)
    assert np.linalg.norm(whitened_samples(data)) == pytest.approx(expected, rel=2e-3)


def test_inpainting_forgets_whatever_was_in_the_gate(event):
    gate = Span(50, 50.25).shifted(event.simulator.start_time)
    spoilt = event.noise.copy()
    spoilt[int(50.12 * 4096) :][:40] += 1e-20 * np.hanning(40) * np.sin(np.arange(40))
    clean = whiten(event.simulator.strain(event.noise), BAND, event.simulator.psd, (gate,))
    gated = whiten(event.simulator.strain(spoilt), BAND, event.simulator.psd, (gate,))
    assert np.linalg.norm(whitened_samples(clean) - whitened_samples(gated)) < 1


@pytest.mark.parametrize("band", [(18, 250), (80, 250), (12, 1700)])
@pytest.mark.parametrize("seconds", [0.1, 1, 2])
def test_inpainting_takes_out_the_power_of_its_gate_however_narrow_the_band(
    real_data, band, seconds
):
    source = open_strain([real_data / "strain/H-H1_LOSC_4_V1-1167559920-32.hdf5"])
    strain = source.read(Span(0, 24).shifted(source.start_time))
    band = FrequencyBand(*band)
    whole = whiten(strain, band)
    gate = Span(11, 11 + seconds).shifted(strain.start_time)
    gated = whiten(strain, whole.whitener.band, whole.whitener.psd, (gate,))
    # Inpainting is a projection. Each degree of freedom in the gate held one unit of power.
    removed = np.sum(whitened_samples(whole) ** 2) - np.sum(whitened_samples(gated) ** 2)
    degrees = 2 * seconds * (whole.whitener.band.high - whole.whitener.band.low)
    assert removed == pytest.approx(degrees, rel=0.15, abs=25)


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_noise_has_no_excess(make_event, seed):
    event = make_event(seed=seed)
    assert not find_excess(condition(event, event.noise))


@pytest.mark.parametrize("kind", ["blip", "burst"])
def test_a_glitch_is_found_where_it_is(event, kind):
    added = glitch(event.simulator, kind, 60, 100, np.random.default_rng(0))
    (gate,) = find_excess(condition(event, event.noise + added)).gates((), 0.01)
    start, end = gate.shifted(-event.simulator.start_time)
    assert 59 < start < 60 < end < 61


def test_a_loud_merger_is_excess_unless_its_signal_is_allowed_for(event):
    data = condition(event, event.noise + 10 * event.signal)
    assert find_excess(data).transients
    assert not find_excess(data, data.whitened.whiten_samples(10 * event.signal)).transients


def test_drift_is_measured_as_psd_variation(event):
    gain = np.interp(np.arange(len(event.noise)) / 4096, [60, 68], [1, 1.5])
    variations = find_excess(condition(event, event.noise * gain)).psd_variation
    before, after = variations[load_family().grid.sub_bands[-1]].at(np.array([30, 100]))
    assert after / before == pytest.approx(1.5**2, rel=0.05)


@pytest.mark.parametrize(("kind", "corner"), [("highpass", 35), ("lowpass", 500)])
def test_an_earlier_filter_narrows_the_band_and_keeps_the_signal(event, kind, corner):
    filtered = signal.sosfiltfilt(
        signal.butter(8, corner, kind, fs=4096, output="sos"), event.samples
    )
    data = whiten(event.simulator.strain(filtered), BAND)
    low, high = data.whitener.band
    assert (corner <= low < 50) if kind == "highpass" else (350 < high <= corner)
    template = data.whitener.to_samples(data.whiten_samples(event.signal))[: len(filtered)]
    assert whitened_samples(data) @ template / np.linalg.norm(template) > 33


@pytest.mark.parametrize("passed", [None, (35, 350), (200, 1900), (5, 60)])
@pytest.mark.parametrize("library", ["gwpy", "pycbc"])
def test_whitened_data_are_refused_by_name(event, library, passed):
    from gwpy.timeseries import TimeSeries

    series = event.series()
    white = (
        series.whiten(4, 4) if library == "pycbc" else TimeSeries.from_pycbc(series).whiten(4, 2)
    )
    samples = np.asarray(white)
    if passed:
        sections = signal.butter(8, passed, "band", fs=4096, output="sos")
        samples = signal.sosfiltfilt(sections, samples)
    with pytest.raises(InputError, match="already whitened"):
        whiten(event.simulator.strain(samples), BAND)


@pytest.mark.parametrize("factor", [1e21, 2.0**69])
def test_scaled_strain_has_no_scale_until_one_is_stated(event, factor):
    psd = whiten(event.simulator.strain(event.noise * factor), BAND).whitener.psd
    assert np.isnan(strain_scale(psd, None))
    assert strain_scale(psd, factor) == factor
    with pytest.raises(InputError, match="does not fit the data"):
        strain_scale(psd, 1e9)


@pytest.mark.parametrize("band", [(18, 850), (80, 250)])
@pytest.mark.parametrize(
    "psd", ["EinsteinTelescopeP1600143", "CosmicExplorerWidebandP1600143", "aLIGOHighFrequency"]
)
def test_scaled_strain_is_not_taken_for_whitened_however_flat_its_band(psd, band):
    simulator = Simulator(model_curve(psd), 2048, 64)
    scaled = simulator.strain(simulator.noise(np.random.default_rng(0)) * 2.0**69)
    assert whiten(scaled, FrequencyBand(*band)).whitener.band == band


def test_scaled_strain_with_no_noise_is_refused_beside_a_plain_psd(event):
    scaled = event.simulator.strain(event.signal * 2.0**69)
    with pytest.raises(InputError, match=r"SNR of 2\.4e\+22.*strain_scale"):
        whiten(scaled, BAND, event.simulator.psd, noise_free=True)


def test_fill_and_corrupt_samples_are_missing_unless_the_strain_is_free_of_noise(event):
    strain = event.simulator.strain(event.noise.copy())
    strain.samples[100:300] = 0
    strain.samples[1000:1020] = 1e-21
    strain.samples[5000] = np.inf
    strain.samples[6000] = -3e38
    missing = np.flatnonzero(np.isnan(mark_missing(strain, noise_free=False).samples))
    assert missing.tolist() == [*range(100, 300), *range(1000, 1020), 5000, 6000]
    assert np.isnan(mark_missing(strain, noise_free=True).samples).sum() == 1


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 9))))
def test_merged_spans_cover_the_same_times_and_never_touch(pairs):
    spans = [Span(start, start + length) for start, length in pairs]
    merged = merge_spans(spans)
    assert {t for s in merged for t in range(*s)} == {t for s in spans for t in range(*s)}
    assert all(merged[i].end < merged[i + 1].start for i in range(len(merged) - 1))
