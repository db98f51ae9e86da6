import pickle
from dataclasses import replace

import numpy as np
import pycbc.frame
import pycbc.types
import pytest
from gwpy.timeseries import TimeSeries, TimeSeriesDict

from pycbc_dlwave import Extractions, InputError, read
from pycbc_dlwave.extraction import rounding
from pycbc_dlwave.extraction.file import open_result
from tests.extraction.whole_results import whole_result


@pytest.fixture(scope="module")
def network():
    hanford = replace(whole_result("H1:STRAIN", 30, 60, late=10), notes=("shared", "own"))
    livingston = replace(whole_result("L1:STRAIN", 40, 50, 4096, late=8), notes=("shared",))
    return Extractions({"H1:STRAIN": hanford, "L1": livingston})


@pytest.fixture(scope="module")
def network_file(network, tmp_path_factory):
    network.write(path := tmp_path_factory.mktemp("network") / "event.hdf")
    return path


def test_a_network_sums_its_members_that_hold_the_signal(network):
    assert (network.detected, network.snr, network.loudest) == (True, 50, network["L1"])
    assert network.notes == ("shared", "H1:STRAIN: own")
    assert "network SNR 50.0 (H1:STRAIN 30.0, L1 40.0)" in str(network)
    glitch = replace(network["L1"], detected=False)
    apart = Extractions(network | {"L1": glitch})
    assert (apart.detected, apart.snr, apart.loudest_key) == (True, 30, "H1:STRAIN")
    assert str(Extractions(L1=glitch)).startswith("no signal detected")


def test_a_network_comes_back_whole_and_pickles(network, network_file):
    for copy in (read(network_file), pickle.loads(pickle.dumps(network))):
        assert (type(copy), str(copy), copy.notes) == (Extractions, str(network), network.notes)
        for key, member in network.items():
            assert copy[key].span == member.span
            assert copy.waveform[key] == member.waveform


def test_one_detector_of_the_file_is_the_loudest_unless_another_is_named(network_file):
    assert open_result(network_file).channel == "L1:STRAIN"
    assert open_result(network_file, detector="H1").channel == "H1:STRAIN"
    with pytest.raises(InputError, match="no one detector V1; it holds H1:STRAIN, L1:STRAIN"):
        open_result(network_file, detector="V1")


def test_both_libraries_read_every_series_with_no_plugin(network, network_file):
    for name, strain in network["H1:STRAIN"].series.items():
        group = "H1/data" if name == "waveform" else f"H1/{name}"
        by_pycbc = pycbc.types.load_timeseries(str(network_file), group=group)
        by_gwpy = TimeSeries.read(network_file, path=f"H1/gwpy/{name}", format="hdf5")
        np.testing.assert_allclose(by_pycbc.numpy(), strain.samples, rtol=1e-7, atol=1e-40)
        np.testing.assert_array_equal(by_gwpy.value, by_pycbc.numpy())
        assert by_gwpy.t0.value == pytest.approx(strain.start_time, abs=1e-6, rel=0)
    assert pycbc.types.load_timeseries(str(network_file)).sample_rate == 4096


def test_the_dlwave_format_reads_whole_waveforms_by_detector(network, network_file):
    import pycbc_dlwave.gwpy  # noqa: F401

    waveforms = TimeSeriesDict.read(network_file)
    assert list(waveforms) == list(network)
    np.testing.assert_array_equal(waveforms["L1"].value, network["L1"].waveform.numpy())
    assert list(TimeSeriesDict.read(network_file, ["H1", "L1:STRAIN"])) == ["H1", "L1:STRAIN"]
    assert TimeSeries.read(network_file).name == "L1:STRAIN"
    for words in ({"name": "H1/residual"}, {"name": "residual", "detector": "H1"}):
        residual = TimeSeries.read(network_file, **words)
        np.testing.assert_array_equal(residual.value, network["H1:STRAIN"].residual.numpy())
    with pytest.raises(InputError, match="no series 'V1'; choose from H1:STRAIN, L1, "):
        TimeSeries.read(network_file, "V1")


def test_keys_that_name_no_detector_each_get_a_group_and_channels(network, tmp_path):
    unnamed = replace(network["L1"], channel="")
    odd = Extractions({"a/b": unnamed, "data": unnamed, 7: unnamed})
    odd.write(tmp_path / "odd.hdf")
    assert list(read(tmp_path / "odd.hdf")) == ["a/b", "data", "7"]
    odd.write(tmp_path / "odd.gwf")
    assert len(TimeSeries.read(tmp_path / "odd.gwf", "X1:DLWAVE_3_WAVEFORM")) == 10 * 4096


def test_one_frame_holds_detectors_of_different_rates_and_spans(network, tmp_path):
    network.write(path := tmp_path / "event.gwf")
    for member in network.values():
        prefix = member.channel.removesuffix("STRAIN")
        residual = TimeSeries.read(path, f"{prefix}DLWAVE_RESIDUAL")
        assert residual.duration.value == pytest.approx(12)
        missing, held = np.split(residual.value, [len(residual) - len(member.residual)])
        assert np.isnan(missing).all()
        np.testing.assert_array_equal(held, member.residual.numpy())
    # From 2.12 on, PyCBC must be told the times of a frame that starts within a second.
    span = network["H1:STRAIN"].series["waveform"].span
    waveform = pycbc.frame.read_frame(str(path), "H1:DLWAVE_WAVEFORM", *span).numpy()
    np.testing.assert_array_equal(waveform, network["H1:STRAIN"].series["waveform"].samples)


def test_the_page_has_a_panel_for_each_detector(network, tmp_path):
    titles = [axes.get_title() for axes in network.plot(tmp_path / "event.png").axes]
    assert titles[:2] == ["H1:STRAIN: whitened data, SNR 30.0", "L1: whitened data, SNR 40.0"]
    assert "SNR gathered so far" in titles


def test_a_zeroed_sector_gives_the_same_network_or_a_clear_error(
    network, survives_damage, tmp_path, monkeypatch
):
    def short(member):
        kept = {name: member.series[name] for name in ("waveform", "early/waveform")}
        return replace(member, series=kept)

    monkeypatch.setattr(rounding, "SERIES_BYTES", 100_000)
    Extractions({key: short(member) for key, member in network.items()}).write(tmp_path / "a.hdf")

    def content(path):
        found = read(path)
        series = {key: [vars(each) for each in found[key].series.values()] for key in found}
        return [str(found), found.notes, [member.span for member in found.values()], series]

    survives_damage(tmp_path / "a.hdf", content)
