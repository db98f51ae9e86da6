import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from pycbc_dlwave import InputError
from pycbc_dlwave.conditioning.glitches import inspect
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span, merge_spans

BAND = FrequencyBand(18, 1700)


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
    clean, gated = (
        whitened_samples(whiten(event.simulator.strain(x), BAND, event.simulator.psd, (gate,)))
        for x in (event.noise, spoilt)
    )
    assert np.linalg.norm(clean - gated) < 1


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_noise_has_no_faults(make_event, seed):
    event = make_event(seed=seed)
    data = Conditioned.from_whitened(whiten(event.simulator.strain(event.noise), BAND))
    faults = inspect(data, lambda: pytest.fail("clean data need no allowance for a chirp"))
    assert (faults.transients, faults.levels) == ([], {})


@pytest.mark.parametrize(("kind", "corner"), [("highpass", 35), ("lowpass", 500)])
def test_an_earlier_filter_narrows_the_band_and_keeps_the_signal(event, kind, corner):
    filtered = signal.sosfiltfilt(
        signal.butter(8, corner, kind, fs=4096, output="sos"), event.samples
    )
    result = event.extract(filtered)
    low, high = result.provenance.frequency_band
    assert (corner <= low < 50) if kind == "highpass" else (350 < high <= corner)
    assert "has been filtered" in result.notes[0]
    assert result.snr > 33


@pytest.mark.parametrize("band_pass", [False, True])
@pytest.mark.parametrize("library", ["gwpy", "pycbc"])
def test_whitened_data_are_refused_by_name(event, library, band_pass):
    from gwpy.timeseries import TimeSeries

    series = event.series()
    white = (
        series.whiten(4, 4) if library == "pycbc" else TimeSeries.from_pycbc(series).whiten(4, 2)
    )
    samples = np.asarray(white)
    if band_pass:
        samples = signal.sosfiltfilt(
            signal.butter(8, (35, 350), "band", fs=4096, output="sos"), samples
        )
    with pytest.raises(InputError, match="already whitened"):
        event.extract(samples)


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 9))))
def test_merged_spans_cover_the_same_times_and_never_touch(pairs):
    spans = [Span(start, start + length) for start, length in pairs]
    merged = merge_spans(spans)
    assert {t for s in merged for t in range(*s)} == {t for s in spans for t in range(*s)}
    assert all(merged[i].end < merged[i + 1].start for i in range(len(merged) - 1))
