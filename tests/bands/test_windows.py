import numpy as np
import pytest
from scipy import signal
from scipy.interpolate import CubicSpline

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.bands.windows import join, split, upsample
from pycbc_dlwave.common.backend import compiled

pytestmark = pytest.mark.keras
TIMES = np.arange(128 * 8192) / 8192 - 112


def test_bands_are_the_butterworth_filtered_and_resampled_data():
    samples = np.sin(2 * np.pi * 40 * TIMES) + np.sin(2 * np.pi * 230 * TIMES + 1)
    windows = compiled(split)(samples[None].astype("f4"))[0]
    for band, window in zip(BANDS[:2], windows, strict=False):
        step = 8192 // band.sample_rate
        filtered = signal.sosfiltfilt(signal.butter(8, 1 / step, output="sos"), samples)
        expected = filtered[round((112 + band.span.start) * 8192) :: step][:40960] * np.sqrt(step)
        np.testing.assert_allclose(window, expected, atol=0.02)


def test_upsampling_is_a_cubic_spline():
    samples = np.random.default_rng(0).standard_normal(200).astype("f4")
    fine = compiled(lambda x: upsample(x, 4))(samples[None])[0]
    expected = CubicSpline(np.arange(200), samples)(np.arange(800) / 4) / 2
    np.testing.assert_allclose(fine[60:-60], expected[60:-60], atol=1e-3)


def test_joining_undoes_splitting():
    samples = np.sin(2 * np.pi * (40 * TIMES + 0.1 * TIMES**2)).astype("f4")
    joined = compiled(lambda x: join(split(x)))(samples[None])[0]
    np.testing.assert_allclose(
        joined[200:], samples[round(15.5 * 8192) :][200 : 98 * 8192], atol=2e-3
    )
