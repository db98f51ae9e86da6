from dataclasses import replace

import numpy as np
import pycbc.types
import pytest
from gwpy.timeseries import TimeSeries

from pycbc_dlwave import InputError, read
from pycbc_dlwave.extraction.whole import whole_series
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.strain import Strain
from tests.extraction.whole_results import MERGER, chirp, whole_result


@pytest.mark.parametrize(
    ("rate", "head_start"), [(2048, 20), (16384, 20.5), (3000, 19.75), (2049, 20.3), (4096, 20.1)]
)
def test_tones_up_to_50_hz_are_joined_to_one_part_in_ten_thousand(rate, head_start):
    def tones(start, count, rate):
        times = start + np.arange(count) / rate
        return np.cos(2 * np.pi * 50 * times) + np.sin(2 * np.pi * 3.3 * times)

    early = Strain(tones(0, 29 * 128, 128), 128, 1000.0)
    late = Strain(tones(head_start, 8 * rate, rate), rate, 1000.0 + head_start)
    whole = whole_series({"early/waveform": early, "waveform": late}, "waveform")
    assert 0 <= whole.start_time - 1000 < 1 / rate
    assert whole.span.end == pytest.approx(late.span.end, abs=1e-9)
    error = whole.samples - tones(whole.start_time - 1000, len(whole.samples), rate)
    assert abs(error[rate:]).max() < 1e-4


def test_a_result_gives_its_whole_waveform_and_keeps_its_snr():
    result = whole_result(snr=30, seconds=300)
    true = 30e-25 * chirp(-300, 302 * 2048, 2048, 300)
    np.testing.assert_allclose(
        result.waveform.numpy(), true, rtol=0, atol=1e-4 * abs(true[: 268 * 2048]).max()
    )
    assert result.waveform.start_time == MERGER - 300
    assert np.linalg.norm(result.whitened.numpy()) == pytest.approx(30, rel=1e-4)
    assert result.as_template().span == (-300, 2)
    assert result.residual.duration == result.whitened_strain.duration == 34
    with pytest.raises(InputError, match="no whole series 'residual'"):
        result.whole("residual")


def test_two_hours_at_the_highest_rate_fit_in_15_megabytes(tmp_path, monkeypatch):
    result = whole_result(seconds=7200, rate=16384, late=126)
    coarse = result.provenance.psd
    frequencies = np.arange(4, 1800, 1 / 512)
    fine = Psd(frequencies, coarse.at(frequencies), "a finely sampled curve")
    result = replace(result, provenance=replace(result.provenance, psd=fine))
    monkeypatch.delattr("pycbc_dlwave.extraction.whole._interpolate")
    result.write(path := tmp_path / "event.hdf")
    assert path.stat().st_size < 15e6

    copy = read(path)
    assert (copy.span, copy.series.keys()) == (result.span, result.series.keys())
    assert copy.provenance.psd.at(7.0) == pytest.approx(coarse.at(7.0), rel=0.01, abs=0)
    tolerances = {"waveform": 5e-4, "early/waveform": 5e-4, "whitened": 2e-3, "residual": 1e-3}
    for name, tolerance in tolerances.items():
        true = result.series[name].samples
        assert np.std(copy.series[name].samples - true) < tolerance * np.std(true)
    by_pycbc = pycbc.types.load_timeseries(str(path))
    by_gwpy = TimeSeries.read(path, path="gwpy/early/waveform", format="hdf5")
    assert (by_pycbc.dtype, by_pycbc.duration, by_pycbc.sample_rate) == (np.float64, 128, 16384)
    np.testing.assert_array_equal(by_gwpy.value, copy.series["early/waveform"].samples)


def test_the_plot_shows_the_inspiral_from_its_start():
    result = whole_result(snr=600, seconds=2000)
    figure = result.plot()
    image, *_ = figure.axes[0].collections
    assert figure.axes[0].get_xlim() == pytest.approx((2000, 0.01))
    power = image.get_array()
    rows = np.geomspace(*figure.axes[0].get_ylim(), len(power))
    # Two stars of this chirp mass pass 10 Hz at 1,077 s before their merger.
    columns = np.geomspace(2000, 0.01, power.shape[1])
    row = np.argmin(abs(rows - 10))
    expected = 1077 * (rows[row] / 10) ** (-8 / 3)
    assert columns[power[row].argmax()] == pytest.approx(expected, rel=0.06)
