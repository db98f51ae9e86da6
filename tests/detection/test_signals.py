import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave.detection.detections import detect
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.detection.segments import condition
from pycbc_dlwave.detection.selection import around
from pycbc_dlwave.detection.signals import SignalSet
from pycbc_dlwave.simulation.population import Source


@pytest.fixture(scope="module")
def pair(make_event):
    """Two signals in E1, found one after the other, and noise in E2."""
    event = make_event(200, duration=64, merger=50.0, sample_rate=2048)
    second = event.simulator.signal(Source(1.8, 1.6), 53.0, 20)
    settings = make_settings("", psd="EinsteinTelescopeP1600143")
    segments = {
        name: condition(event.simulator.strain(samples), around(event.time), settings)
        for name, samples in {"E1": event.samples + second, "E2": event.noise}.items()
    }
    signals = SignalSet(segments).add(detect("E1", segments["E1"]))
    rest = signals.residual_segment("E1").centred_on(around(event.time + 3))
    return signals.add(detect("E1", rest))


def squared_snr(spectrum, data):
    return 2 * np.vdot(spectrum, spectrum).real / data.whitener.size


def test_the_residual_is_the_noise_in_one_detector_and_the_data_in_another(pair):
    noise = pair.segments["E2"].data
    left = pair.residual("E1").whitened.spectrum - noise.whitened.spectrum
    in_data = noise.whitener.to_samples(left)[: len(noise.strain.samples)]
    assert in_data @ in_data < 0.002 * 200**2
    assert pair.residual("E2") is noise


def test_a_loud_merger_is_excess_until_it_is_a_member(pair):
    assert pair.remove(*pair.members).unexplained("E1").transients
    assert not pair.unexplained("E1").transients


def test_a_refit_sees_the_data_less_the_other_members_and_comes_last(pair):
    loud, quiet = pair.members
    refitted = pair.refit(loud, detect)
    assert refitted.members[0] is quiet
    again = refitted.members[1]
    assert again.merger_time == pytest.approx(loud.merger_time, abs=1e-3)
    removed = loud.data.whitened.spectrum - again.data.whitened.spectrum
    assert squared_snr(removed, loud.data) == pytest.approx(quiet.match.snr**2, rel=0.05)


def test_what_a_template_leaves_of_an_eccentric_signal_is_not_a_second_signal(make_event):
    source = Source(1.4, 1.21, eccentricity=0.054, approximant="TaylorF2Ecc")
    event = make_event(80, source=source)
    result = pycbc_dlwave.extract(event.series(), event.time - 0.3)
    assert event.score(result).overlap > 0.98
