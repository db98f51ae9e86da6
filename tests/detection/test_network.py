"""One fit to several detectors, and to the whole of a long signal."""

from dataclasses import replace

import numpy as np
import pytest

from pycbc_dlwave import extract, extract_many
from pycbc_dlwave.evaluation.network import waveforms_of
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import NetworkInjector, design_curves
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

TRIANGLE = ["E1", "E2", "E3"]
REDSHIFTED = Source(7.2, 6.1, 0.03, -0.02, 300, 500, inclination=0.5)
"""It takes 480 s from 5 Hz."""
NEARBY = Source(1.6, 1.4, 0.02, 0.0, 300, 500, inclination=0.6)


def inject(detectors, source, snr, seconds, seed=0, start=None):
    injector = NetworkInjector(design_curves(detectors), 2048, start, seconds)
    event = Event(source, ra=1.0, dec=0.7, polarization=0.4, coa_phase=2.0, distance=1000)
    return injector.inject(event, snr, np.random.default_rng([14, seed]))


def sources(injection, **changed):
    strains = injection.strains | changed
    return {name: StrainSource.holding(each, f"{name}:STRAIN") for name, each in strains.items()}


def fit(injection, **changed):
    return extract(sources(injection, **changed), injection.merger_time + 0.6)


def overlap(injection, results):
    return injection.simulator.overlap(waveforms_of(results), injection.signals).overlap


def with_added(strain, time, samples):
    added = strain.samples.copy()
    first = round((time - strain.start_time) * strain.sample_rate)
    added[first : first + len(samples)] += samples
    return replace(strain, samples=added)


@pytest.fixture(scope="module")
def quiet():
    return inject(TRIANGLE, REDSHIFTED, 11, 512)


@pytest.fixture(scope="module")
def loud():
    return inject(TRIANGLE, REDSHIFTED, 60, 512)


@pytest.fixture(scope="module")
def three_sites():
    return inject(["H1", "L1", "V1"], NEARBY, 14, 128, start=20)


@pytest.mark.keras
def test_the_triangle_finds_from_5_hz_what_no_detector_finds_alone(quiet):
    results = fit(quiet)
    assert overlap(quiet, results) > 0.93
    assert results.snr == pytest.approx(11, abs=2)
    assert {each.chirp_mass for each in results.values()} == {results.chirp_mass}
    assert results.chirp_mass == pytest.approx(REDSHIFTED.chirp_mass, rel=2e-3)
    assert results.loudest.provenance.frequency_band.low == 5
    assert results.loudest.span.duration > 470
    assert "network E1, E2, E3" in min(results.values(), key=lambda x: x.snr).significance_source


def test_a_loud_signal_is_whole_across_its_seam_and_has_no_null_stream(loud):
    results = fit(loud)
    assert overlap(loud, results) > 0.997
    assert results.notes == ()
    waveforms = [each.samples for each in waveforms_of(results).values()]
    assert np.linalg.norm(sum(waveforms)) < 0.02 * np.linalg.norm(waveforms[0])
    seam = results["E1"].provenance.analysed_span.start
    truth = loud.simulator.strains(loud.simulator.samples(loud.signals))["E1"]
    found = results["E1"].whole("waveform")
    near = Span(seam - 10, seam + 10)
    error = found.samples[found.indices(near)] - truth.samples[truth.indices(near)]
    assert abs(error).max() < 0.1 * abs(truth.samples[truth.indices(near)]).max()


def test_glitches_and_gaps_in_the_early_hours_are_worked_round(loud):
    time = loud.merger_time - 300
    burst = 1e-20 * np.hanning(4096) * np.sin(2 * np.pi * 9 * np.arange(4096) / 2048)
    spoilt = with_added(loud.strains["E1"], time, burst)
    missing = with_added(loud.strains["E2"], time + 80, np.full(20 * 2048, np.nan))
    results = fit(loud, E1=spoilt, E2=missing)
    assert overlap(loud, results) > 0.996
    assert any(gate.start < time + 1 < gate.end for gate in results["E1"].provenance.gates)
    (gap,) = results["E2"].provenance.gaps
    assert gap == pytest.approx((time + 80, time + 100), abs=0.2)


def test_a_signal_that_starts_at_20_hz_is_given_no_beginning():
    injection = inject(TRIANGLE, Source(3.2, 2.8, 0, 0, 200, 300), 30, 512, start=20)
    results = fit(injection)
    assert overlap(injection, results) > 0.985
    (note,) = results.notes
    assert float(note.split()[4]) == pytest.approx(20, abs=0.7)


def test_a_resumed_batch_notices_a_change_hours_before_the_merger(loud, tmp_path):
    def fingerprint(**changed):
        (result,) = extract_many(
            sources(loud, **changed), [loud.merger_time], output_dir=tmp_path, progress=False
        )
        return result["E1"].provenance.early_digest, result.path.stat().st_mtime_ns

    first = fingerprint()
    assert fingerprint() == first
    changed = with_added(loud.strains["E1"], loud.merger_time - 400, np.full(64, 1e-22))
    assert fingerprint(E1=changed)[0] != first[0]


def test_detectors_at_three_sites_each_get_their_waveform_and_arrival(three_sites):
    results = fit(three_sites)
    assert overlap(three_sites, results) > 0.94
    delay = results["H1"].merger_time - results["L1"].merger_time
    true_delay = three_sites.arrival_time("H1") - three_sites.arrival_time("L1")
    assert delay == pytest.approx(true_delay, abs=1.5e-3)
    assert all(each.detected and each.series["waveform"].samples.any() for each in results.values())


def test_detectors_keep_their_own_rates_and_spans(three_sites):
    hanford = three_sites.strains["H1"]
    fast = np.fft.irfft(np.fft.rfft(hanford.samples), 2 * len(hanford.samples)) * 2
    livingston = three_sites.strains["L1"]
    short = livingston.starting_at(40 * 2048 + 7, livingston.samples[40 * 2048 + 7 :])
    virgo = three_sites.strains["V1"]
    changed = {
        "H1": replace(hanford, samples=fast, sample_rate=4096),
        "L1": short,
        "V1": virgo.starting_at(0, virgo.samples[: 30 * 2048]),
    }
    results = fit(three_sites, **changed)
    assert {name: each.sample_rate for name, each in results.items()} == {"H1": 4096, "L1": 2048}
    assert results.detected
    assert results["L1"].span.start == short.start_time
    assert any(note.startswith("V1 is left out") for note in results.notes)


@pytest.mark.parametrize("size", [1e-22, 1e-21, 1e-19])
def test_a_glitch_in_one_detector_gives_no_waveform(size):
    noise = inject(["H1", "L1", "V1"], NEARBY, 0, 128, seed=1)
    blip = size * np.hanning(40) * np.sin(2 * np.pi * 100 * np.arange(40) / 2048)
    assert not fit(noise, L1=with_added(noise.strains["L1"], noise.merger_time, blip)).detected


def test_one_waveform_in_all_of_the_triangle_is_found_and_called_unphysical(make_event):
    events = {name: make_event(15, seed, sample_rate=2048) for seed, name in enumerate(TRIANGLE)}
    results = extract({name: each.series() for name, each in events.items()}, events["E1"].time)
    assert all(event.score(results[name]).overlap > 0.98 for name, event in events.items())
    assert "null stream" in results.notes[0]


@pytest.mark.parametrize(
    ("names", "other", "cause"),
    [
        (["H1", "L1"], {"source": Source(1.9, 1.7), "seed": 1}, "different signals"),
        (["H1", "L1"], {}, "the same strain"),
        (["first", "second"], {"seed": 1}, "not named"),
    ],
)
def test_detectors_that_cannot_share_a_fit_are_fitted_apart(make_event, names, other, cause):
    events = make_event(30, sample_rate=2048), make_event(30, sample_rate=2048, **other)
    strain = {name: event.series() for name, event in zip(names, events, strict=True)}
    results = extract(strain, events[0].time)
    for result, event in zip(results.values(), events, strict=True):
        assert event.score(result).overlap > 0.98
    assert cause in results.notes[0]


def test_gw170817_is_one_signal_in_three_detectors(real_data):
    results = extract(sorted(real_data.glob("strain/*-1187008867-32.hdf5")))
    assert list(results) == ["H1", "L1", "V1"]
    assert results.snr >= 28
    assert results.chirp_mass == pytest.approx(1.1976, abs=1e-3)
    assert results["V1"].detected
