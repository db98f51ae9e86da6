"""The Einstein Telescope's three detectors, and their null stream."""

from dataclasses import replace

import numpy as np
import pytest

import pycbc_dlwave
from pycbc_dlwave.conditioning.early import read_slowly
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.search.chunks import Recording
from pycbc_dlwave.search.coherent.conditioning import condition_network
from pycbc_dlwave.search.detectors import open_detectors
from pycbc_dlwave.simulation.glitches import glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.network import true_psd
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

QUIET = Source(6.0, 5.2, 0.02, 0, 200, 300, inclination=0.4)
SPINNING = Source(7.0, 1.6, 0.8, 0, 0, 400, inclination=2.6)
ALIKE = Source(1.5, 1.3, 0, 0, 300, 400)
SECONDS = 640


@pytest.fixture(scope="module")
def triangle(make_triangle):
    return make_triangle(SECONDS, (QUIET, 600.3, 10.5), (SPINNING, 575.5, 35))


@pytest.fixture(scope="module")
def found(triangle):
    """With one waveform put into all three alike, and a glitch in one."""
    simulator = Simulator(triangle.mock.psds["E1"], 2048, SECONDS)
    samples = triangle.noise + triangle.signals() + simulator.signal(ALIKE, 620.2, 14)
    samples[1] += glitch(simulator, "blip", 590, 60, np.random.default_rng(0))
    detectors = open_detectors(triangle.series(samples))
    last = Span(560, SECONDS).shifted(triangle.mock.span.start)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pycbc_dlwave.search.chunks.CHUNK_SECONDS", 320)
        strain = {name: replace(each.source, core=last) for name, each in detectors.items()}
        return pycbc_dlwave.scan(strain, progress=False)


def test_each_signal_is_one_event_and_the_glitch_is_none(triangle, found):
    events = found.events
    assert events["time"] - triangle.mock.span.start == pytest.approx(
        [575.5, 600.3, 620.2], abs=0.06
    )
    masses = [each.chirp_mass for each in (SPINNING, QUIET, ALIKE)]
    assert events["chirp_mass"] == pytest.approx(masses, rel=3e-3)


def test_a_signal_that_no_detector_finds_alone_is_found_by_all(found):
    assert (found.events["detectors"][1], found.events["unphysical"][1]) == (0, False)
    assert found.events["snr"][1] == pytest.approx(10.5, abs=1.5)
    assert found.events["null_snr"][1] < 3.5
    assert found.events["template_duration"][1] > 500


def test_a_waveform_that_is_alike_in_all_three_is_reported_with_that_said(found):
    assert list(found.events["unphysical"]) == [False, False, True]
    assert found.events["null_snr"][2] == pytest.approx(14 * np.sqrt(3), abs=3)
    assert str(found).endswith("it is in the null stream too, where no real signal can be")


def test_the_null_streams_background_holds_none_of_the_signals(found):
    assert found.background_seconds == 80
    assert found.background.max(initial=0) < 7.8 < found.events["ranking"].min()


def early_psd(samples):
    settings = Settings(load_family("bns-v2")).for_survey(2048)
    recordings = {}
    for name, own in zip(("E1", "E2", "E3"), samples, strict=True):
        source = StrainSource.holding(Strain(own, 2048, 0.0))
        slow = read_slowly(source, source.span, noise_free=False)
        recordings[name] = Recording(source.read(Span(SECONDS - 32, SECONDS)), slow, settings)
    return condition_network(recordings, Span(SECONDS - 4, SECONDS)).data["E1"].early.whitener.psd


def test_unfound_signals_do_not_raise_the_psd(triangle):
    # Noise of E1 and E2, mixed so that it cancels in the sum, stands for a haze of signals.
    haze = np.roll(triangle.noise[:2], 100 * 2048, axis=1) * 0.5
    samples = triangle.noise + np.array([[1, 0], [-0.5, 0.866], [-0.5, -0.866]]) @ haze
    frequencies = np.arange(6, 40.0)
    truth = true_psd(triangle.mock.psds["E1"], np.append(frequencies, 1000))[:-1]
    assert np.mean(early_psd(samples).at(frequencies) / truth) == pytest.approx(1, abs=0.05)


def test_the_null_stream_is_not_trusted_where_the_noises_are_unlike(triangle):
    assert early_psd(triangle.noise * [[1], [1], [2]]).origin == "estimated from the data"
