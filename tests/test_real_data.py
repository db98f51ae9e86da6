"""Public strain and noise curves; docs/development.md lists the files."""

import numpy as np
import pytest

from pycbc_dlwave import InputError, extract, read
from pycbc_dlwave.io.noise_curves import read_psd
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.types.span import Span

GW170817 = "strain/{0}-{0}1_GWOSC_4KHZ_R1-1187008867-32.hdf5"
ET_TABLE = "ET-0000A-18_ETDSensitivityCurveTxtFile.txt"


@pytest.mark.parametrize(("site", "least_snr"), [("H", 17), ("L", 20)])
def test_gw170817_needs_no_option_but_the_file(real_data, program, tmp_path, site, least_snr):
    output = tmp_path / "event.hdf"
    arguments = "--frame-files", real_data / GW170817.format(site), "--output-file", output
    assert program("extract", *arguments)[0] == 0
    result = read(output)
    assert result.chirp_mass == pytest.approx(1.1975, abs=0.003)
    assert result.merger_time == pytest.approx(1187008882.44, abs=0.03)
    assert result.snr >= least_snr
    gated = any(gate.start < 1187008881.39 < gate.end for gate in result.provenance.gates)
    assert gated == (site == "L")


def test_the_hanford_template_finds_gw170817_in_livingston(real_data):
    hanford = extract(real_data / GW170817.format("H"))
    snr = abs(hanford.matched_filter(real_data / GW170817.format("L")))
    assert snr.max() >= 18
    assert snr.sample_times[snr.numpy().argmax()] == pytest.approx(hanford.merger_time, abs=0.012)


@pytest.mark.parametrize(
    ("name", "trigger"),
    [
        ("H-H1_GWOSC_4KHZ_R1-1126259447-32.gwf", None),
        ("H-H1_GWOSC_4KHZ_R1-1126259447-32.gwf", 1126259462.42),
        ("V-V1_GWOSC_4KHZ_R1-1186741846-32.txt.gz", None),
        ("real_noise.hdf", None),
        ("real_noise.hdf", 1238205532.1),
    ],
)
def test_black_holes_and_real_noise_give_no_waveform(real_data, name, trigger):
    assert not extract(real_data / "strain" / name, trigger).detected


def test_gwosc_text_is_read_exactly(real_data):
    path = real_data / "strain/V-V1_GWOSC_4KHZ_R1-1186741846-32.txt.gz"
    source = open_strain([path])
    assert (source.channel, source.span) == ("V1:STRAIN", Span(1186741846, 1186741878))
    np.testing.assert_array_equal(source.read(source.span).samples, np.loadtxt(path))


@pytest.mark.parametrize("suffix", ["gwf", "hdf"])
def test_the_three_detector_second_lists_its_channels_and_is_too_short(real_data, suffix):
    path = real_data / f"strain/HLV-HW100916-968654552-1.{suffix}"
    with pytest.raises(InputError, match="H1:LDAS-STRAIN, L1:LDAS-STRAIN, V1:h_16384Hz"):
        extract(path)
    with pytest.raises(InputError, match="too short"):
        extract(path, channel="L1:LDAS-STRAIN")


@pytest.mark.parametrize(
    ("name", "options", "asd_at_150_hz"),
    [
        ("bilby_ET_D_psd.txt", {}, 3.5e-25),
        ("bilby_ET_D_asd.txt", {"asd": True}, 3.5e-25),
        ("bilby_aLIGO_O4_high_asd.txt", {"asd": True}, 3.2e-24),
        (ET_TABLE, {"asd": True, "column": 4}, 3.5e-25),
        ("kagra_10Mpc.txt", {"asd": True, "column": 2}, 3.53e-23),
        ("CE2_strain.csv", {"asd": True}, 2.11e-25),
        ("pycbc_H1_psd-0.hdf", {}, 5.12e-24),
        ("skymap_psd.xml.gz", {"detector": "V1"}, 4.2e-24),
    ],
)
def test_each_noise_curve_is_read(real_data, name, options, asd_at_150_hz):
    psd = read_psd(real_data / "psd" / name, **options)
    assert np.sqrt(psd.at(150.0)) == pytest.approx(asd_at_150_hz, rel=0.1, abs=0)


@pytest.mark.parametrize(
    ("name", "keyword", "message"),
    [
        ("bilby_ET_D_psd.txt", "asd", "given as an ASD but is a PSD"),
        ("bilby_ET_D_asd.txt", "psd", "given as a PSD but is an ASD"),
        ("bilby_lisa_psd.txt", "psd", "misses the band"),
        (ET_TABLE, "asd", "4 columns; choose one with --psd-column"),
        ("kagra_10Mpc.txt", "asd", r"2 strain\(/rtHz\) .* 7 laser_noise"),
        ("skymap_psd.xml.gz", "psd", "H1, I1, K1, L1, V1"),
        ("CE2_strain.csv", "asd", "does not fit the data"),
    ],
)
def test_each_wrong_use_of_a_curve_is_named(real_data, event, name, keyword, message):
    with pytest.raises(InputError, match=message):
        event.extract(**{keyword: real_data / "psd" / name})


def test_the_einstein_telescope_file_serves_its_own_noise(real_data, event):
    assert event.score(event.extract(asd=real_data / "psd/bilby_ET_D_asd.txt")).overlap > 0.995


def test_a_semicolon_gating_file_with_decimal_commas_gates_where_it_says(real_data):
    result = extract(real_data / GW170817.format("H"), gates=real_data / "reports/comma-gates.txt")
    (gate,) = result.provenance.gates
    assert (gate.start + gate.end) / 2 == pytest.approx(1187008875.5, abs=1e-3, rel=0)
    assert gate.duration < 1


def test_a_rough_asd_gives_the_plain_result(real_data):
    result = extract(real_data / GW170817.format("H"), asd=real_data / "reports/rough-asd.txt.gz")
    assert result.snr == pytest.approx(17.9, abs=1)
    assert result.chirp_mass == pytest.approx(1.1979, abs=1e-3)


def test_whitened_and_then_filtered_strain_is_refused(real_data):
    with pytest.raises(InputError, match="already whitened"):
        extract(real_data / "reports/whitened-highpassed.hdf5")


def test_strain_that_is_named_on_the_command_line_is_scanned_and_then_extracted(
    real_data, program, tmp_path
):
    folder = real_data / "reports/named-strain"
    files = f"H1:{folder / 'h.hdf5'}", f"L1:{folder / 'l.hdf5'}"
    triggers = tmp_path / "triggers.hdf"
    assert program("scan", "--frame-files", *files, "--output-file", triggers)[0] == 0
    arguments = "--trigger-file", triggers, "--output-dir", tmp_path / "events"
    assert program("extract", "--frame-files", files[0], *arguments)[0] == 0
    (path,) = (tmp_path / "events").glob("H1-*.hdf")
    result = read(path)
    assert (result.snr, result.effective_distance) == pytest.approx((17.9, 55), rel=0.03)
