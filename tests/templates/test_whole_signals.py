"""Fits, templates, banks and sets of a signal that the triangle hears from 5 Hz."""

from dataclasses import replace

import h5py
import numpy as np
import pycbc.filter
import pytest
from pycbc.types import FrequencySeries
from pycbc.waveform import FilterBank, get_fd_waveform, get_td_waveform

from pycbc_dlwave import InputError, compress, decompress, export, extract
from pycbc_dlwave.io.series import SeriesStyle
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.injector import NetworkInjector, design_curves
from pycbc_dlwave.simulation.network import true_psd
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.strain import Strain

SECONDS = 512
RATE = 2048
SNR = 100
LENGTH = SECONDS * RATE // 2 + 1
CURVES = design_curves(["E1", "E2", "E3"])
PSD = FrequencySeries(true_psd(CURVES["E1"], np.arange(LENGTH) / SECONDS), 1 / SECONDS)
EVENT = Event(Source(8.0, 6.0, 0.03, -0.02, 100, 200, inclination=0.6), 1.0, 0.4, 0.3, 0.2)


def series_of(strain):
    return SeriesStyle().series(strain)


def strain_of(series):
    return Strain(series.numpy(), int(series.sample_rate), float(series.start_time))


def inject(seed, start_frequency=None):
    injector = NetworkInjector(CURVES, RATE, start_frequency, SECONDS)
    return injector.inject(EVENT, SNR, np.random.default_rng(seed))


def extract_from(injection):
    strain = {name: series_of(each) for name, each in injection.strains.items()}
    return extract(strain, injection.merger_time)


@pytest.fixture(scope="module")
def injection():
    return inject(3)


@pytest.fixture(scope="module")
def results(injection):
    return extract_from(injection).with_fit()


@pytest.fixture(scope="module")
def network_file(results, tmp_path_factory):
    results.write(path := tmp_path_factory.mktemp("network") / "network.hdf")
    return path


@pytest.fixture(scope="module")
def late_start():
    injection = inject(4, start_frequency=7)
    return injection, extract_from(injection)


def true_spectrum(injection, detector):
    samples = injection.simulator.samples({detector: injection.signals[detector]})[detector]
    return series_of(Strain(samples, RATE, 0.0)).to_frequencyseries()


def match(template, injection, low=4):
    """Return PyCBC's match with the signal in the loudest detector."""
    truth = true_spectrum(injection, "E3")
    return pycbc.filter.match(template, truth, PSD, low, 800, subsample_interpolation=True)[0]


def test_a_network_fit_is_one_source_on_all_the_samples_of_each_waveform(injection, results):
    assert len({tuple(each.fitted.parameters.values()) for each in results.values()}) == 1
    assert results.fit().source.chirp_mass == pytest.approx(EVENT.source.chirp_mass, rel=1e-3)
    waveforms = {name: strain_of(each.fitted_waveform()) for name, each in results.items()}
    assert waveforms["E2"].span == pytest.approx(results["E2"].span, abs=1e-5)
    score = injection.simulator.overlap(waveforms, injection.signals)
    assert score.overlap > 0.997
    assert score.amplitude == pytest.approx(1, abs=0.03)


def test_one_members_fit_invents_nothing_before_its_signal_begins(late_start):
    injection, results = late_start
    waveform = strain_of(results["E1"].fitted_waveform())
    truth = {"E1": injection.signals["E1"]}
    assert injection.simulator.overlap({"E1": waveform}, truth).overlap > 0.997


@pytest.mark.parametrize("kind", ["stitched", "fitted"])
def test_a_template_is_the_whole_signal(injection, results, kind):
    assert match(results["E3"].template(1 / SECONDS, LENGTH, kind), injection) > 0.997


def test_a_templates_two_parts_add_up_to_the_transform_of_the_waveform(results):
    result = results["E3"]
    whole = result.waveform
    turn = np.arange(LENGTH) / SECONDS * (float(whole.start_time) - result.merger_time)
    expected = np.fft.rfft(whole.numpy(), SECONDS * RATE) / RATE * np.exp(-2j * np.pi * turn)
    error = result.template(1 / SECONDS, LENGTH).numpy() - expected
    assert np.linalg.norm(error) < 1e-3 * np.linalg.norm(expected)


def test_filtering_another_detector_gives_its_whole_snr_as_pycbc_does(injection, results):
    other = series_of(injection.strains["E1"])
    ours = results["E3"].matched_filter(other, PSD)
    template = results["E3"].template(1 / SECONDS, LENGTH)
    theirs = pycbc.filter.matched_filter(template, other, PSD, 5, 850)
    valid = slice(490 * RATE, 505 * RATE)
    np.testing.assert_allclose(ours.numpy()[valid], theirs.numpy()[valid], atol=0.3)
    optimal = injection.simulator.snr({"E1": injection.signals["E1"]})
    assert abs(ours).max() == pytest.approx(optimal, abs=3)


def test_a_glitch_and_a_gap_early_in_the_other_strain_leave_the_snr_normalised(injection, results):
    simulator = injection.simulator
    samples = simulator.noise(np.random.default_rng(8))["E1"]
    times = np.arange(len(samples)) / RATE
    samples += 1e-19 * np.exp(-(((times - 100) / 0.3) ** 2)) * np.sin(2 * np.pi * 9 * times)
    samples[200 * RATE : 260 * RATE] = np.nan
    power = abs(results["E3"].matched_filter(series_of(Strain(samples, RATE, 0.0))).numpy()) ** 2
    assert power[128 * RATE :].reshape(3, -1).mean(axis=1) == pytest.approx(2, rel=0.1)
    assert power.max() < 36


@pytest.mark.parametrize(
    ("kind", "cutoff", "low", "segment"),
    [("stitched", None, 7, 512), ("parameters", None, 7, 512), ("fitted", 5, 5, 2048)],
)
def test_a_network_gives_one_template_that_fits_the_segments_printed(
    injection, results, network_file, tmp_path, kind, cutoff, low, segment
):
    path = tmp_path / "bank.hdf"
    written = export(network_file if cutoff else results, path, kind, low_frequency_cutoff=cutoff)
    assert written.files == {path: 1}
    options = dict(zip(written.inspiral_options[1::2], written.inspiral_options[2::2], strict=True))
    assert float(options["--low-frequency-cutoff"]) == low
    assert int(options["--segment-length"]) == segment

    template = FilterBank(str(path), LENGTH, 1 / SECONDS, np.complex128)[0]
    assert match(template, injection, low) > 0.997
    before = np.cumsum(np.roll(template.to_timeseries().numpy(), -RATE) ** 2)
    outside_pad = before[(SECONDS - int(options["--segment-start-pad"])) * RATE]
    assert outside_pad < 2e-3 * before[-1]

    truth = true_spectrum(injection, "E3")
    kept = pycbc.filter.sigma(truth, PSD, low) / pycbc.filter.sigma(truth, PSD, 4)
    shares = [float(note.split("keeps ")[1].split("%")[0]) / 100 for note in written.notes]
    assert shares == ([] if cutoff else [pytest.approx(kept, abs=0.015)])


def test_a_quiet_member_of_a_network_is_banked_and_results_fitted_apart_are_each_banked(
    results, tmp_path
):
    quiet = replace(results["E2"], significance_source="the network E1, E2, E3")
    assert not export(quiet, tmp_path / "bank.hdf").skipped
    apart = type(results)(
        {
            name: replace(each, provenance=replace(each.provenance, network=()))
            for name, each in (results | {"E2": quiet}).items()
        }
    )
    written = export(apart, tmp_path / "bank.hdf")
    assert written.files == {tmp_path / "bank.hdf": 2}
    assert [reason.split(":")[0] for reason in written.skipped] == ["result 0, E2"]
    with pytest.raises(InputError, match="must lie from 3 to 300 Hz"):
        export(results, tmp_path / "bank.hdf", low_frequency_cutoff=1)


@pytest.mark.parametrize("low", [5, 6.5])
def test_the_approximant_starts_wherever_the_result_does_or_later(
    injection, results, network_file, low
):
    stored = {"approximant": "DLWAVE", "dlwave_file": network_file, "f_lower": low}
    plus, _ = get_fd_waveform(delta_f=1 / SECONDS, dlwave_template="fitted", **stored)
    assert match(plus, injection, low) > 0.997

    result = results["E2"]
    stored |= {"dlwave_detector": "E2", "distance": result.effective_distance}
    plus, _ = get_td_waveform(delta_t=1 / RATE, **stored)
    chirp_time = 5 / 256 * (np.pi * low) ** (-8 / 3) * (result.chirp_mass * 4.9255e-6) ** (-5 / 3)
    assert -float(plus.start_time) == pytest.approx(chirp_time, rel=0.12)
    plus.resize(SECONDS * RATE)
    truth = true_spectrum(injection, "E2")
    assert pycbc.filter.match(plus, truth, PSD, low, 800, subsample_interpolation=True)[0] > 0.99
    size = pycbc.filter.sigma(plus, PSD, low)
    assert size == pytest.approx(pycbc.filter.sigma(truth, PSD, low), rel=0.08)


def test_a_set_keeps_its_mismatch_over_every_detectors_whole_waveform(
    injection, results, network_file, late_start, tmp_path
):
    most = 5e-5
    compress([network_file, late_start[1]], tmp_path / "set.hdf", most, progress=False)
    waveforms = decompress(tmp_path / "set.hdf")
    originals = [*results.values(), *late_start[1].values()]
    for original, decoded in zip(originals, waveforms, strict=True):
        true = original.waveform.copy()
        assert (decoded.start_time, len(decoded)) == (true.start_time, len(true))
        error = true - decoded
        for series in (true, error):
            series.resize(SECONDS * RATE)
        assert pycbc.filter.sigmasq(error, PSD, 3) / pycbc.filter.sigmasq(true, PSD, 3) / 2 < most

    waveforms.write_bank(tmp_path / "bank.hdf")
    with h5py.File(tmp_path / "bank.hdf") as file:
        assert file["template_duration"][()].max() <= 230
    waveforms.write_bank(tmp_path / "bank.hdf", low_frequency_cutoff=5)
    template = FilterBank(str(tmp_path / "bank.hdf"), LENGTH, 1 / SECONDS, np.complex128)[2]
    assert match(template, injection) > 0.996
