from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

from pycbc_dlwave import InputError
from pycbc_dlwave.batched import Batch, aligned_waveforms, bank_free_graph
from pycbc_dlwave.common.backend import untraced
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.simulation.population import Source

pytestmark = pytest.mark.keras


@pytest.mark.parametrize("options", [{}, {"family": "bns-v1"}])
def test_a_batch_gives_what_extracting_each_event_does(make_event, options):
    events = [
        make_event(20, 1),
        make_event(0, 2),
        make_event(60, 3, Source(2.1, 1.6, 0.5), 110.7, start_time=1.3e9),
    ]
    times = [event.time + 0.4 for event in events]
    batch = Batch.of([event.series() for event in events], times, **options)
    found = aligned_waveforms(batch, "aligned" if options else load_model("aligned"))
    strains = np.asarray(found.samples) * found.units[:, None]
    starts = [each.whitened.strain.start_time for each in batch.stretches]
    assert starts == [1.4e9, 1.4e9, 1.3e9]
    assert [each.detected for each in found.significance] == [True, False, True]
    assert not strains[1].any()
    for index in (0, 2):
        result = events[index].extract(**options)
        assert found.significance[index].snr == pytest.approx(result.snr, rel=1e-4)
        probability = found.significance[index].false_alarm_probability
        assert probability == pytest.approx(result.false_alarm_probability, rel=0.05, abs=0)
        alone = result.series["waveform"]
        row = events[index].simulator.strain(strains[index])
        error = row.samples[row.indices(alone.span)] - alone.samples
        after_soft_start = error[alone.sample_rate :]
        assert np.linalg.norm(after_soft_start) < 0.01 * np.linalg.norm(alone.samples)


def test_a_signal_that_merges_outside_the_window_gives_no_wrong_waveform(event):
    offsets = np.array([1.3, 1.4, 1.6])
    found = aligned_waveforms(Batch.of([event.series()] * 3, event.time + offsets))
    strains = np.asarray(found.samples) * found.units[:, None]
    for verdict, samples in zip(found.significance, strains, strict=True):
        waveform = event.simulator.strain(samples[: len(event.signal)])
        (score,) = event.simulator.scores([waveform], event.signal, event.merger)
        assert score.overlap > 0.98 or not verdict.detected


def test_a_batch_shares_the_highest_of_the_bands_that_its_noise_curves_call_for(make_event):
    series = [
        make_event(psd=name).series() for name in ("aLIGOZeroDetHighPower", EINSTEIN_TELESCOPE)
    ]
    ligo, einstein = (Batch.of([each], [1400000116]).stretches[0].whitener.band for each in series)
    assert einstein.low < ligo.low
    assert [each.whitener.band for each in Batch.of(series, [1400000116] * 2).stretches] == [
        ligo
    ] * 2


def test_a_batch_of_unlike_segments_is_refused(event, make_event):
    other = make_event(sample_rate=2048)
    with pytest.raises(InputError, match=r"one length, rate and band.*2048 Hz.*4096 Hz"):
        Batch.of([event.series(), other.series()], [event.time, other.time])


def test_a_batch_needs_a_time_for_each_series_and_a_model_of_its_kind_and_family(event):
    with pytest.raises(InputError, match="a trigger time for each"):
        Batch.of([event.series()] * 2, event.time)
    with pytest.raises(InputError, match="a trigger time for each"):
        Batch.of([], [])
    batch = Batch.of([event.series()], [event.time], family=replace(load_family(), name="other"))
    with pytest.raises(InputError, match="of the preset blind"):
        aligned_waveforms(batch, load_model("blind"))
    with pytest.raises(InputError, match="family in use is other"):
        aligned_waveforms(batch, load_model("aligned"))


def test_the_bank_free_graph_recovers_a_whitened_signal(make_event):
    event = make_event(merger=112.0)
    frames = np.array([event.simulator.whiten(event.samples)])
    with untraced():
        (waveform,) = np.asarray(bank_free_graph(load_model("blind"))(frames))

    # From 96.5 s before the merger to 1.5 s after it, at twice the rate and so half the power.
    truth = signal.resample_poly(event.simulator.whiten(event.signal), 2, 1) / np.sqrt(2)
    truth = truth[round(15.5 * 8192) : round(113.5 * 8192)]
    assert np.linalg.norm(waveform - truth) < 0.2 * np.linalg.norm(truth)


def test_the_bank_free_graph_refuses_other_models_and_other_frames():
    blind = load_model("blind")
    with pytest.raises(InputError, match="of the preset aligned"):
        bank_free_graph(load_model("aligned"))
    with pytest.raises(InputError, match="not been trained on early_inspiral, late_inspiral"):
        bank_free_graph(replace(blind, card={"trained_bands": ["merger"]}))
    with pytest.raises(InputError, match="one row of 128 s"):
        bank_free_graph(blind)(np.zeros(128 * 4096, "f4"))
    with pytest.raises(InputError, match="sample rate is 1024 Hz"):
        bank_free_graph(blind)(np.zeros((1, 128 * 1024), "f4"))
