import numpy as np
import pytest

from pycbc_dlwave.conditioning.early import read_slowly
from pycbc_dlwave.conditioning.low_frequency import rough_psd, worthwhile_low
from pycbc_dlwave.io.noise_curves import model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.simulation.injector import NetworkInjector
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource


@pytest.mark.parametrize("rate", [2048, 3000, 4095, 16384])
def test_slow_strain_keeps_its_low_tones_and_folds_no_high_ones(rate):
    def low_tones(times):
        return np.sin(2 * np.pi * 5.3 * times) + np.cos(2 * np.pi * 43 * times)

    times = np.arange(40 * rate) / rate
    samples = low_tones(times) + np.sin(2 * np.pi * 85 * times) + np.sin(2 * np.pi * 500 * times)
    source = StrainSource.holding(Strain(samples, rate, 100.0))
    slow = read_slowly(source, Span(102, 139), noise_free=False)
    assert abs(slow.samples - low_tones(2 + np.arange(37 * 128) / 128)).max() < 5e-4


def test_fill_is_missing_from_slow_strain():
    samples = np.random.default_rng(0).standard_normal(20 * 2048)
    samples[8 * 2048 : 10 * 2048] = 0
    source = StrainSource.holding(Strain(samples, 2048, 0.0))
    missing = np.isnan(read_slowly(source, source.span, noise_free=False).samples)
    assert np.flatnonzero(missing)[[0, -1]] / 128 == pytest.approx([8, 10], abs=0.1)


@pytest.mark.parametrize(
    ("curve", "least", "most"),
    [("EinsteinTelescopeP1600143", 5, 5), ("CosmicExplorerP1600143", 5, 8)],
)
def test_the_band_starts_where_the_noise_allows(curve, least, most):
    injector = NetworkInjector({"E1": model_curve(curve)}, duration=128)
    noise = injector.inject(None, 0, np.random.default_rng(0)).strains["E1"]
    assert least <= worthwhile_low(rough_psd(noise), None, 3) <= most
    assert worthwhile_low(rough_psd(noise), None, 11.2) == 12


def test_the_band_starts_above_the_end_of_simulated_noise(event):
    noise = event.simulator.strain(event.noise)
    assert 10 < worthwhile_low(rough_psd(noise), event.simulator.psd, 3) <= 14


def test_the_band_of_ligo_today_starts_at_about_20_hz(real_data):
    source = open_strain([real_data / "strain/real_noise.hdf"])
    strain = source.read(Span(0, 128).shifted(source.start_time))
    assert 16 <= worthwhile_low(rough_psd(strain), None, 3) <= 25
