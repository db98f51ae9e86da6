import numpy as np
import pycbc.filter
import pycbc.psd
import pytest
from pycbc.pnutils import get_inspiral_tf
from pycbc.waveform import get_fd_waveform
from scipy import signal

from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.glitches import GLITCH_KINDS, glitch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import Source


def test_noise_has_its_psd(event):
    frequencies, measured = signal.welch(event.noise, 4096, nperseg=4096)
    ratio = measured[20:2000] / event.simulator.psd.at(frequencies[20:2000])
    assert ratio.mean() == pytest.approx(1, abs=0.01)
    assert np.quantile(abs(ratio - 1), 0.99) < 0.2


def test_a_signal_is_pycbcs_waveform_at_its_snr_time_and_distance(event):
    template, _ = get_fd_waveform(
        delta_f=1 / 128, f_lower=20, f_final=2048, f_ref=20, **event.source.parameters()
    )
    psd = pycbc.psd.EinsteinTelescopeP1600143(len(template), 1 / 128, 10)
    # The SNR is that of the last 96 s.
    low = np.interp(-96, *get_inspiral_tf(0, 1.5, 1.25, 0, 0, 20, 1000))
    options = {"psd": psd, "low_frequency_cutoff": low}
    snrs = pycbc.filter.matched_filter(template, event.series(event.signal), **options)
    snr, index = snrs.abs_max_loc()
    assert snr == pytest.approx(40, rel=0.01)
    assert index / 4096 == pytest.approx(event.merger, abs=3e-4)
    _, horizon = event.simulator.signal_and_horizon(event.source, event.merger, 0)
    assert horizon == pytest.approx(pycbc.filter.sigma(template, **options), rel=0.01)


def test_a_seed_gives_the_samples_that_it_did_in_release_0_2():
    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, 16)
    noise = simulator.noise(np.random.default_rng(0))
    chirp = simulator.signal(Source(1.4, 1.3), 12.0, 20)
    found = np.concatenate([noise[[1000, 20000]], chirp[[1000, 20000]]]) * 1e24
    assert found == pytest.approx([0.4679846, -10.6774311, -0.2285691, -2.3573364], rel=1e-5)


@pytest.mark.parametrize("kind", GLITCH_KINDS)
def test_a_glitch_has_its_snr_and_its_time(event, kind):
    samples = glitch(event.simulator, kind, 50, 12, np.random.default_rng(1))
    psd = pycbc.psd.EinsteinTelescopeP1600143(128 * 2048 + 1, 1 / 128, 10)
    assert pycbc.filter.sigma(event.series(samples), psd, 18.5) == pytest.approx(12, rel=0.01)
    assert np.average(np.arange(len(samples)) / 4096, weights=samples**2) == pytest.approx(50, 2e-3)
