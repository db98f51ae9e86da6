import argparse

import numpy as np
import pycbc.psd
import pycbc.types
import pytest
from pycbc.noise.reproduceable import colored_noise

from pycbc_dlwave import InputError
from pycbc_dlwave.cli import inputs
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.io.detectors import as_network
from pycbc_dlwave.io.strain_files import as_source
from pycbc_dlwave.types.span import Span

pytest_plugins = ["tests.io.gwosc_stand_in"]

START = 1_187_008_800
MERGER = START + 12.4
RATE = 2048
MODEL = "aLIGOZeroDetHighPower"
FAKE = ["--fake-strain", MODEL, "--gps-start-time", START, "--gps-end-time", START + 4]


def parse(*words, several=False):
    parser = argparse.ArgumentParser()
    parser.add_argument("--trigger-time", type=inputs.gps_time)
    inputs.add_strain_options(parser, several=several)
    inputs.add_psd_options(parser, "")
    inputs.add_family_option(parser)
    if several:
        inputs.add_band_options(parser)
    else:
        inputs.add_analysis_options(parser, whole_signal=True)
    return parser.parse_args(map(str, words))


def source(*words):
    return inputs.source_from_options(parse(*words))


def samples_of(detector):
    return 1e-21 * np.random.default_rng(ord(detector[0])).standard_normal(16 * RATE)


@pytest.fixture
def files(tmp_path):
    """Write each detector's strain, with nothing in the file to name the detector."""
    paths = {}
    for detector in ("G1", "H1", "L1"):
        paths[detector] = tmp_path / f"{detector[0]}-{detector}_GWOSC_4KHZ_R1-{START}-16.hdf5"
        series = pycbc.types.TimeSeries(samples_of(detector), 1 / RATE, epoch=START)
        series.save(str(tmp_path / "strain.hdf"))
        (tmp_path / "strain.hdf").rename(paths[detector])
    return paths


def assert_holds(strain, detector):
    assert strain.detector == detector
    np.testing.assert_array_equal(strain.read(strain.span).samples, samples_of(detector))


@pytest.mark.parametrize("padding", [0, 8])
def test_gps_options_bound_the_merger_times_and_cut_no_strain(files, padding):
    times = ["--gps-start-time", START + 12, "--gps-end-time", "2017-08-17T12:39:56"]
    strain = source("--frame-files", f"H1:{files['H1']}", *times, "--pad-data", padding)
    assert strain.core == (START + 12, START + 14)
    assert_holds(strain, "H1")


def test_merger_times_outside_the_files_are_refused(files):
    with pytest.raises(InputError, match="reaches outside the data"):
        source("--frame-files", files["H1"], "--gps-end-time", START + 17)


def test_fake_strain_holds_a_whole_inspiral_and_is_pycbcs_noise_of_that_seed():
    noise = ["--fake-strain-seed", 5, "--fake-strain-flow", 10, "--fake-strain-sample-rate", RATE]
    strain = source(*FAKE, *noise)
    assert strain.core == (START, START + 4)
    assert strain.span.start <= START - 114
    psd = pycbc.psd.from_string(MODEL, RATE * 64 + 1, 1 / 128, 10)
    expected = colored_noise(psd, START, START + 4, 5, RATE, low_frequency_cutoff=10).numpy()
    found = strain.read(Span(START - 100, START + 4)).samples[100 * RATE :]
    assert np.std(found - expected) < 0.02 * np.std(expected)
    assert source(*FAKE, "--pad-data", 300).span == (START - 300, START + 304)


@pytest.mark.parametrize(
    "words",
    [
        ("--fake-strain-flow", 5000),
        ("--fake-strain-seed", 2**32),
        ("--fake-strain-sample-rate", 10**9),
        ("--sample-rate", 10**30),
        ("--pad-data", 1e12),
        ("--strain-high-pass", "inf"),
        ("--strain-scale", 0),
        ("--injection-scale-factor", "nan"),
        ("--psd-column", 10**30),
        ("--gps-end-time", 1e30),
        ("--trigger-time", "nan"),
        ("--trigger-time", "01/02/2017"),
    ],
    ids=str,
)
def test_an_option_past_its_limit_is_refused_as_it_is_parsed(capsys, words):
    with pytest.raises(SystemExit):
        parse(*FAKE, *words)
    assert f"argument {words[0]}: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--gps-end-time", START - 1), "a later --gps-end-time"),
        (("--gps-start-time", 0), "the limit is 31622400 s"),
        (("--fake-strain-sample-rate", 4), "above its Nyquist frequency"),
        (("--sample-rate", 1), "the limit is 512 times"),
        (("--channel-name", "H1:A\0B"), "printable"),
        (("--channel-name", "H1", "--gating-file", "L1:gates.txt"), "also apply to H1"),
    ],
)
def test_options_that_do_not_go_together_are_refused_before_strain_is_made(words, message):
    with pytest.raises(InputError, match=message):
        source(*FAKE, *words)


def test_fake_noise_needs_a_curve_that_is_not_all_zero(tmp_path):
    (tmp_path / "asd.txt").write_text("10 0\n100 0\n1000 0\n")
    with pytest.raises(InputError, match="zero everywhere"):
        source("--fake-strain-from-file", tmp_path / "asd.txt", *FAKE[2:])


def test_channels_choose_among_named_files(files):
    both = ["--frame-files", f"H1:{files['H1']}", f"L1:{files['L1']}"]
    assert_holds(source(*both, "--channel-name", "H1"), "H1")
    repeated = f"G1:{files['G1']}", "--channel-name", "L1", "--channel-name", "G1"
    assert list(inputs.sources_from_options(parse(*both, *repeated, several=True))) == ["G1", "L1"]
    with pytest.raises(InputError, match=r"of H1, L1; .* --channel-name"):
        source(*both)
    network = inputs.sources_from_options(parse(*both, several=True))
    assert list(network) == ["H1", "L1"]
    assert_holds(network["L1"], "L1")


def test_the_keywords_give_each_detector_its_curve_and_the_gates(tmp_path):
    for detector, level in {"H1": 1e-23, "L1": 2e-23}.items():
        (tmp_path / detector).write_text(f"10 {level}\n2000 {level}\n")
    (tmp_path / "gates").write_text(f"{START} 0.5 1\n")
    options = parse(
        *["--fake-strain", "zeroNoise", "--gating-file", f"L1:{tmp_path}/gates"],
        *["--asd-file", f"H1:{tmp_path}/H1", f"L1:{tmp_path}/L1"],
        *["--strain-high-pass", 25, "--strain-scale", 1e21, "--false-alarm-probability", 0.01],
    )
    settings = make_settings("L1", **inputs.analysis_keywords(options))
    assert settings.psd.at(100.0) == pytest.approx(4e-46, rel=1e-9, abs=0)
    assert inputs.psd_from_options(options, "H1").at(100.0) == pytest.approx(1e-46, rel=1e-9, abs=0)
    assert settings.gates == ((START - 1, START + 1),)
    assert (settings.low_frequency_cutoff, settings.false_alarm_probability) == (25, 0.01)
    assert (settings.strain_scale, settings.noise_free) == (1e21, True)
    assert inputs.input_files(options, None) == [f"{tmp_path}/H1", f"{tmp_path}/L1"]


def test_the_band_starts_no_lower_than_fake_noise():
    keywords = inputs.analysis_keywords(parse(*FAKE, "--fake-strain-flow", 30))
    assert keywords["low_frequency_cutoff"] == 30
    assert "low_frequency_cutoff" not in inputs.analysis_keywords(parse(*FAKE))


def test_a_parser_with_no_threshold_gives_no_keyword_for_it():
    assert "false_alarm_probability" not in inputs.analysis_keywords(parse(*FAKE, several=True))


def test_two_curves_need_their_detectors():
    with pytest.raises(InputError, match="one for each detector"):
        inputs.analysis_keywords(parse(*FAKE, "--psd-file", "a.txt", "H1:b.txt"))


def test_an_event_gives_its_strain_and_its_time(gwosc, files, caplog):
    gwosc.add_event("GW170817", MERGER, files.values())
    options = parse("--event", "GW170817")
    assert_holds(inputs.source_from_options(options), "H1")
    assert "GW170817 is in H1, L1; taking H1" in caplog.text
    assert [path for path in gwosc.requests if "files/" in path] == [f"/files/{files['H1'].name}"]
    assert inputs.trigger_time(options) == MERGER
    assert inputs.trigger_time(parse("--event", "GW170817", "--trigger-time", START)) == START
    assert inputs.trigger_time(parse(*FAKE)) is None

    assert_holds(source("--event", "GW170817", "--channel-name", "L1"), "L1")
    assert_holds(as_source("GW170817", "G1")[0], "G1")
    network = inputs.sources_from_options(parse("--event", "GW170817", several=True))
    assert list(network) == list(as_network("GW170817")) == ["H1", "L1"]
    assert_holds(as_network("GW170817", ["L1"])["L1"], "L1")
    with pytest.raises(InputError, match="not an event's name"):
        source("--event", "../GW170817")


def test_the_executable_extracts_a_named_event(gwosc, real_data, program, tmp_path):
    name = "H-H1_GWOSC_4KHZ_R1-1187008867-32.hdf5"
    gwosc.add_event("GW170817", 1187008882.4, [real_data / "strain" / name])
    status, printed, _ = program(
        "extract", "--event", "GW170817", "--output-file", tmp_path / "result.hdf"
    )
    assert status == 0
    assert "SNR 17.9" in printed
