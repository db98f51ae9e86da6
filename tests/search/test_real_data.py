import numpy as np
import pytest

import pycbc_dlwave

MERGER = 1187008882.44
H1 = "strain/H-H1_*-1187008867-32.hdf5"


@pytest.fixture
def scan(program, tmp_path):
    def run(*words):
        status, _, errors = program("scan", *words, "--output-file", tmp_path / "found.hdf")
        assert status == 0, errors
        return pycbc_dlwave.read(tmp_path / "found.hdf")

    return run


def test_gw170817_is_the_top_coincidence(real_data, scan):
    files = sorted(real_data.glob("strain/*-1187008867-32.hdf5"))
    events = scan("--frame-files", *files, "--false-alarm-rate", 1e5).events
    top = np.sort(events, order="ranking")[-1]
    assert top["detectors"] == 2
    assert top["time"] == pytest.approx(MERGER, abs=0.02)
    assert top["chirp_mass"] == pytest.approx(1.1975, abs=1e-3)


@pytest.mark.parametrize("name", ["ragged-segments.txt", "segments.xml"])
def test_segment_files_as_users_have_them_give_gw170817(real_data, scan, name):
    segments = real_data / "reports" / name
    found = scan("--frame-files", *real_data.glob(H1), "--segment-files", segments)
    assert found.events["time"] == pytest.approx([MERGER], abs=0.02)


def test_a_frame_without_the_strain_is_a_gap(real_data, scan):
    frames = real_data.glob("reports/frame-without-strain/*.gwf")
    found = scan("--frame-files", *frames, "--channel-name", "H1:GDS-CALIB_STRAIN")
    before, after = found.searched["H1"]
    assert after.start - before.end == pytest.approx(4, abs=0.05)  # Resampling widens it.
    assert found.events["time"] == pytest.approx([MERGER], abs=0.02)


def test_strain_that_names_no_detector_is_named_on_the_command_line(real_data, scan):
    folder = real_data / "reports/named-strain"
    found = scan("--frame-files", f"H1:{folder / 'h.hdf5'}", f"L1:{folder / 'l.hdf5'}")
    assert found.events["detectors"] == [2]
    assert found.detectors["H1"]["snr"] == pytest.approx([17.9], abs=0.3)


def test_early_warning_runs_through_real_noise_without_an_alert(real_data, scan):
    strain = real_data / "strain/H-H1_LOSC_4_V1-1167559920-32.hdf5"
    assert scan("--early-warning", "--frame-files", strain) == []


@pytest.mark.parametrize("name", ["real_noise.hdf", "H-H1_GWOSC_4KHZ_R1-1126259447-32.gwf"])
def test_a_loud_glitch_or_a_heavy_black_hole_pair_is_no_trigger(real_data, scan, name):
    found = scan("--frame-files", real_data / "strain" / name, "--false-alarm-rate", 0.01)
    assert len(found) == 0
