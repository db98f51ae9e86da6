from dataclasses import replace

import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from pycbc.detector import Detector
from pycbc.types import TimeSeries
from pycbc.waveform import get_fd_waveform
from scipy import signal

from pycbc_dlwave import InputError
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.events import Event
from pycbc_dlwave.simulation.network import NetworkSimulator
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.strain import Strain

RATE = 512
SOURCES = {
    "aligned": Source(4.4, 3.6, 0.04, -0.03, 300, 600, inclination=1.0),
    "xas": Source(9.0, 2.0, 0.6, -0.3, 0, 600, inclination=2, approximant="IMRPhenomXAS_NRTidalv3"),
    "precessing": Source(
        4.4, 3.6, 0.2, 0.1, 300, 600, 0, 0.7, inclination=1.4, approximant="IMRPhenomPv2_NRTidal"
    ),
    "eccentric": Source(4.4, 3.6, eccentricity=0.008, inclination=1, approximant="TaylorF2Ecc"),
}
EVENT = Event(SOURCES["aligned"], 1.0, -0.4, 0.7, coa_phase=2.0, distance=900, f_ref=10)


def simulator(detectors, duration):
    curves = dict.fromkeys(detectors, model_curve(EINSTEIN_TELESCOPE))
    return NetworkSimulator(curves, RATE, duration)


def made_by_pycbc(event, detector, network, merger):
    """Every frequency is computed, and the Earth turns by the leading-order chirp time."""
    plus, cross = get_fd_waveform(
        delta_f=1 / network.duration,
        f_lower=5,
        # This model's time zero is at its last frequency, unless that is past the merger.
        f_final=1024 if "XAS" in event.source.approximant else RATE / 2,
        f_ref=event.f_ref,
        coa_phase=event.coa_phase,
        distance=event.distance,
        **event.source.parameters(),
    )
    size = network.duration * RATE // 2 + 1
    frequencies = np.arange(size) / network.duration
    knots = np.geomspace(5, RATE / 2, 500)
    lead = (
        5 / 256 * (event.source.chirp_mass * 4.925491e-6) ** (-5 / 3) / (np.pi * knots) ** (8 / 3)
    )
    times = network.start_time + merger - lead
    site = Detector(detector, reference_time=network.start_time)
    patterns = site.antenna_pattern(event.ra, event.dec, event.polarization, times)
    delays = [site.time_delay_from_earth_center(event.ra, event.dec, time) for time in times]
    f_plus, f_cross, delay = (np.interp(frequencies, knots, each) for each in (*patterns, delays))
    wave = f_plus * plus.numpy()[:size] + f_cross * cross.numpy()[:size]
    return np.fft.irfft(wave * np.exp(-2j * np.pi * frequencies * (merger + delay))) * RATE


@pytest.mark.parametrize("kind", SOURCES)
def test_a_signal_is_pycbcs_waveform_in_pycbcs_turning_detectors(kind):
    network = simulator(["E2", "L1"], 1280)
    event = replace(EVENT, source=SOURCES[kind])
    expected = {name: made_by_pycbc(event, name, network, 1270.3) for name in network.psds}
    score = network.overlap(network.strains(network.signal(event, 1270.3)), expected)
    # PyCBC's starts suddenly, and ours over 0.02 Hz.
    assert score.overlap == pytest.approx(1, abs=5e-5)
    assert score.amplitude == pytest.approx(1, abs=1e-3)


def test_a_signal_longer_than_the_data_is_cut_and_does_not_wrap_round():
    whole = simulator(["E1"], 1280).signal(EVENT, 1200.0)["E1"]
    short = replace(simulator(["E1"], 128), start_time=1_400_001_100)
    expected = whole[1100 * RATE : 1228 * RATE]
    assert abs(short.signal(EVENT, 100.0)["E1"] - expected).max() < 2e-3 * abs(expected).max()


def test_a_signal_can_start_late():
    samples = simulator(["E1"], 128).signal(EVENT, 120.0, start_frequency=20)["E1"]
    power = samples**2 / (samples**2).sum()
    # At a chirp mass of 3.46, 20 Hz sounds 28 s before the merger.
    assert power[: 86 * RATE].sum() < 1e-3  # A sudden start rings.
    assert power[: 98 * RATE].sum() > 0.05


def test_snr_and_overlap_are_pycbcs_inner_products_summed_over_detectors():
    network = simulator(["E1", "V1"], 128)
    signals = network.signal(EVENT, 120.0, start_frequency=15)
    psd = pycbc.psd.from_string(EINSTEIN_TELESCOPE, 64 * RATE + 1, 1 / 128, 5)
    sigmas = [pycbc.filter.sigma(TimeSeries(each, 1 / RATE), psd, 6) for each in signals.values()]
    assert network.snr(signals) == pytest.approx(np.hypot(*sigmas), rel=1e-3)

    spectra = network.signal_spectra(EVENT, 120.0, start_frequency=15)
    tail = Strain(2 * signals["E1"][20 * RATE :], RATE, network.start_time + 20)
    share = sigmas[0] / np.hypot(*sigmas)
    assert network.overlap({"E1": tail}, spectra) == pytest.approx((share, 2 * share**2), rel=1e-3)
    assert network.overlap({}, spectra) == (0, 0)


def test_noise_has_its_psd_runs_on_below_the_cutoff_and_is_independent():
    noise = simulator(["E1", "E2"], 1024).noise(np.random.default_rng(0))
    frequencies, measured = signal.welch(noise["E1"], RATE, nperseg=8 * RATE)
    ratio = measured[1:] / pycbc.psd.from_string(EINSTEIN_TELESCOPE, 2049, 1 / 8, 1)[
        1:
    ].numpy().clip(1e-60)
    frequencies = frequencies[1:]
    assert ratio[(frequencies > 5) & (frequencies < 250)].mean() == pytest.approx(1, abs=0.01)
    assert ratio[(frequencies > 2.2) & (frequencies < 5)].min() > 0.5
    assert signal.coherence(*noise.values(), nperseg=RATE)[1][5:].mean() < 2e-3


@pytest.mark.parametrize(("name", "words"), [("E0", "null stream"), ("Q7", "choose from .*E1")])
def test_what_is_no_detector_is_refused(name, words):
    with pytest.raises(InputError, match=words):
        simulator([name], 128)
