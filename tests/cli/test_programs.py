import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import pycbc.strain
import pytest
from pycbc.detector import Detector
from pycbc.inject import InjectionSet
from pycbc.io import FieldArray

from pycbc_dlwave import read

ET = "EinsteinTelescopeP1600143"
FAKE_SPAN = "--gps-start-time", 1200000000, "--gps-end-time", 1200000112, "--channel-name", "E1:X"
SKY = {"ra": 1.0, "dec": 0.4}
ARRIVAL = 1200000100 + Detector("E1").time_delay_from_earth_center(*SKY.values(), 1200000100)


@pytest.fixture(scope="module")
def injection_file(tmp_path_factory):
    table = FieldArray.from_kwargs(
        mass1=1.6, mass2=1.4, tc=1200000100.0, polarization=0.0, distance=300.0, **SKY
    )
    path = tmp_path_factory.mktemp("injections") / "injections.hdf"
    InjectionSet.write(str(path), table, static_args={"approximant": "TaylorF2", "f_lower": 22})
    return path


def test_the_installed_demo_runs_quietly_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL", raising=False)  # TensorFlow's import sets it.
    demo = Path(sys.executable).with_name("pycbc_dlwave_demo")
    done = subprocess.run([demo], cwd=tmp_path, capture_output=True, text=True, check=True)
    lines = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert float(lines["overlap with the injection"]) > 0.995
    assert all((tmp_path / lines[name]).exists() for name in ("frame", "result", "plot"))
    assert "oneDNN" not in done.stderr


def test_extract_writes_every_output_with_its_provenance(program, frame_file, tmp_path):
    outputs = [tmp_path / name for name in ("event.hdf", "event.gwf", "event.pdf")]
    options = zip(("--output-file", "--output-frame-file", "--plot-file"), outputs, strict=True)
    arguments = [word for pair in options for word in pair]
    status, output, _ = program(
        "extract", "--frame-files", frame_file, "--psd-model", ET, "--fit", *arguments
    )
    assert (status, sorted(tmp_path.iterdir())) == (0, sorted(outputs))
    assert "detected: merger at GPS 1400000116.3" in output or "GPS 1400000116.29" in output
    provenance = read(outputs[0]).provenance
    assert (provenance.psd.origin, provenance.input_span) == (ET, (1400000000, 1400000128))
    assert str(frame_file) in provenance.input_files
    assert len(provenance.model_sha256) == 64
    assert {"pycbc_dlwave", "keras", "backend"} <= set(provenance.versions)


def test_noise_is_a_success_that_says_there_is_no_signal(program, frame_file, tmp_path):
    arguments = "--frame-files", frame_file, "--output-file", tmp_path / "out.hdf"
    status, output, _ = program("extract", *arguments, "--gps-end-time", 1400000060)
    assert (status, output.startswith("no signal detected")) == (0, True)
    assert read(tmp_path / "out.hdf").provenance.searched_span == (1400000000, 1400000060)


def test_gps_options_bound_the_merger_and_cut_no_inspiral(program, result, frame_file, tmp_path):
    arguments = "--frame-files", frame_file, "--output-file", tmp_path / "out.hdf"
    times = "--gps-start-time", 1400000114, "--gps-end-time", 1400000120
    assert program("extract", *arguments, *times)[0] == 0
    found = read(tmp_path / "out.hdf")
    assert found.provenance.searched_span == (1400000114, 1400000120)
    assert found.snr == pytest.approx(result.snr, rel=0.01)
    assert found.span.duration > 100


def test_fake_strain_and_injections_are_those_of_pycbc(program, injection_file, tmp_path):
    shared = [*FAKE_SPAN, "--fake-strain", ET, "--fake-strain-seed", 4, "--fake-strain-flow", 10]
    shared += [
        "--sample-rate",
        2048,
        "--fake-strain-sample-rate",
        2048,
        "--injection-file",
        injection_file,
    ]
    assert program("extract", *shared, "--output-file", tmp_path / "out.hdf")[0] == 0
    result = read(tmp_path / "out.hdf")
    assert result.merger_time == pytest.approx(ARRIVAL, abs=0.02)  # TaylorF2 has no merger.

    parser = argparse.ArgumentParser()
    pycbc.strain.insert_strain_option_group(parser)
    theirs = pycbc.strain.from_cli(parser.parse_args(list(map(str, shared))), precision="double")
    first = slice(0, 4 * 2048)
    ours = sum(
        x.time_slice(1200000000, 1200000004).numpy() for x in (result.residual, result.waveform)
    )
    assert np.corrcoef(ours, theirs.numpy()[first])[0, 1] > 0.99


def test_zero_noise_takes_a_curve_and_a_scaled_injection(program, injection_file, tmp_path):
    arguments = *FAKE_SPAN, "--fake-strain", "zeroNoise", "--injection-file", injection_file
    arguments += "--output-file", tmp_path / "out.hdf", "--trigger-time", 1200000100
    assert "needs a noise curve" in program("extract", *arguments)[2]
    snrs = []
    for factor in (1, 2):
        assert (
            program("extract", *arguments, "--psd-model", ET, "--injection-scale-factor", factor)[0]
            == 0
        )
        snrs.append(read(tmp_path / "out.hdf").snr)
    assert snrs[0] == pytest.approx(2 * snrs[1], rel=0.01)


def test_resampling_and_a_gating_file_are_applied(program, result, frame_file, tmp_path):
    (tmp_path / "gates.txt").write_text("1400000100 0.25 0.5\n1300000000 1 1\n")
    arguments = (
        "--frame-files",
        frame_file,
        "--output-file",
        tmp_path / "out.hdf",
        "--sample-rate",
        2048,
    )
    assert program("extract", *arguments, "--gating-file", tmp_path / "gates.txt")[0] == 0
    found = read(tmp_path / "out.hdf")
    assert (found.waveform.sample_rate, found.provenance.gates) == (
        2048,
        ((1400000099.5, 1400000100.5),),
    )
    assert found.snr == pytest.approx(result.snr, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--channel-name", "E2:STRAIN"), "from E1:STRAIN"),
        (("--trigger-time", 1400000500), "outside the data"),
        (("--gps-start-time", 1399999000), "reaches outside the data"),
        (("--sample-rate", 3000), "not a whole fraction"),
        (("--psd-file", "absent.txt"), "absent.txt does not exist"),
        (("--model", "absent"), "neither a model file"),
        (("--plot-file", "absent/plot.png"), "the folder absent does not exist"),
        (("--plot-file", "plot.docx"), "name a .png"),
        (("--plot-file", "out.hdf"), "two outputs"),
        (("--injection-file", __file__), "not a PyCBC injection file"),
        (("--trigger-times", 1, 2), "take --output-dir"),
    ],
)
def test_bad_options_give_one_line_and_write_nothing(
    program, frame_file, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    status, _, errors = program(
        "extract", "--frame-files", frame_file, "--output-file", "out.hdf", *arguments
    )
    assert (status, errors.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert message in errors


def test_a_thread_limit_reaches_the_backend_and_the_blas():
    code = """
import sys, threadpoolctl, os
from pycbc_dlwave.cli.extract import main
from pycbc_dlwave.common.threads import usable_cores
main(["--threads", "1", "--frame-files", "absent", "--output-file", "out.hdf"])
pools = {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
print(pools, usable_cores(), os.environ["TF_NUM_INTRAOP_THREADS"])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "{1}",
        "1",
        "1",
    ]
