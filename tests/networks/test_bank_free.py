import numpy as np
import pytest

from pycbc_dlwave import InputError, extract_many
from pycbc_dlwave.networks.bank_free import build_band
from pycbc_dlwave.networks.building import BuildOptions
from pycbc_dlwave.networks.presets import PRESETS
from pycbc_dlwave.simulation.population import Source


def shape(network, name):
    return network.get_layer(name).output.shape[1:]


def test_the_paper_preset_has_the_shapes_of_section_three():
    network = build_band(PRESETS["paper"], 0, BuildOptions())
    denoiser = network.get_layer("denoiser")
    amplitude = network.get_layer("amplitude")
    assert network.output.shape == (None, 40960, 2)
    assert denoiser.count_params() == pytest.approx(20.6e6, rel=0.005)
    expected = {
        "encoder0_b": (64, 40960, 32),
        "encoder1_b": (64, 20480, 64),
        "encoder2_b": (32, 10240, 128),
        "encoder3_b": (32, 5120, 256),
        "bottom_b": (16, 2560, 512),
        "bridge1": (1, 2560, 64),
        "bridge2": (16, 2560, 512),
        "decoder3_b": (32, 5120, 128),
        "decoder2_b": (32, 10240, 64),
        "decoder1_b": (64, 20480, 32),
        "decoder0_b": (64, 40960, 16),
        "feed_forward0": (32, 40960, 32),
        "feed_forward1": (32, 40960, 16),
        "feed_forward2": (16, 40960, 8),
        "head": (16, 40960, 1),
    }
    found = {
        name: (*denoiser.get_layer(name).kernel_size, *shape(denoiser, name)) for name in expected
    }
    assert found == expected
    assert [denoiser.get_layer(f"block{i}_attention").num_heads for i in range(3)] == [4, 4, 4]
    assert [layer.rate for layer in denoiser.layers if hasattr(layer, "rate")] == [0.1] * 6
    assert shape(denoiser, "block2_up") == (2560, 128)
    assert shape(amplitude, "bottom_b") == (160, 512)
    assert not any(layer.name.startswith(("bridge", "block")) for layer in amplitude.layers)


def test_width_and_the_transformer_are_options():
    preset = PRESETS["paper"].resized(0.125, transformer=False)
    narrow = build_band(preset, 0, BuildOptions()).get_layer("denoiser")
    assert shape(narrow, "bottom_b") == (2560, 64)
    assert not any(layer.name.startswith(("bridge", "block")) for layer in narrow.layers)


def test_asking_for_the_paper_preset_says_how_to_train_it(event):
    with pytest.raises(InputError, match="pycbc_dlwave_train --preset paper"):
        event.extract(model="paper")


@pytest.mark.keras
def test_blind_extracts_a_waveform_in_strain_units(event):
    result = event.extract(model="blind")
    assert event.score(result).overlap > 0.985
    assert event.score(result).amplitude == pytest.approx(1, abs=0.08)
    assert [len(band) for band in result.bands] == [40960] * 3
    assert not event.extract(event.noise, model="blind").detected


def test_blind_serves_a_loud_signal_an_odd_rate_and_a_batch(make_event):
    event = make_event(400, sample_rate=4000)
    (result,) = extract_many(event.series(), [event.time], model="blind", progress=False)
    assert event.score(result).overlap > 0.98
    assert np.linalg.norm(result.whitened.numpy()) == pytest.approx(result.snr, rel=0.08)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"psd": "CosmicExplorerP1600143"}, "noise like EinsteinTelescope"),
        ({"source": Source(2.6, 2.4)}, "chirp masses from 0.86"),
        ({"snr": 12}, "SNRs from"),
        ({"duration": 32, "merger": 20}, "whole signals"),
    ],
)
def test_blind_refuses_by_name_where_it_does_not_hold(make_event, options, message):
    with pytest.raises(InputError, match=message):
        make_event(**options).extract(model="blind")
