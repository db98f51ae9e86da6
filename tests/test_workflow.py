import shlex
import shutil
import sys
from pathlib import Path

import pycbc.workflow
import pytest
from igwn_segments import segment

from pycbc_dlwave import read
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.workflow import (
    EstimateExecutable,
    ExportExecutable,
    ExtractExecutable,
    ScanExecutable,
)

EXAMPLE = Path(__file__).parent.parent / "examples" / "workflow.ini"


def run(program, name, node):
    words = [getattr(word, "name", word) for word in node._options + node._raw_options]
    status, _, errors = program(name, *shlex.split(" ".join(map(str, words))))
    assert status == 0, errors


def test_the_example_ini_stages_its_files_and_gives_commands_that_run(
    program, event, frame_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    shutil.copy(model_path("aligned"), "model.hdf")
    shutil.copy(frame_file, ".")
    psd = event.simulator.psd
    Path("psd.txt").write_text("".join(f"{f} {psd.at(float(f))}\n" for f in range(10, 2048)))
    overrides = [
        ("dlwave_extract", "model-file", "model.hdf"),
        ("dlwave_extract", "psd-file", "psd.txt"),
    ]
    config = pycbc.workflow.WorkflowConfigParser([str(EXAMPLE)], overrides)

    span = segment(1400000000, 1400000128)
    frame = pycbc.workflow.resolve_url_to_file(frame_file.name)
    extractor = ExtractExecutable(config, "dlwave_extract", ifos=["E1"], out_dir=".")
    job = extractor.create_node([frame], span, event.time)
    bank = ExportExecutable(config, "dlwave_export", ifos=["E1"], out_dir=".").create_node(
        job.output_files, span
    )
    assert {"model.hdf", "psd.txt", frame_file.name} <= {file.name for file in job._inputs}

    run(program, "extract", job)
    run(program, "export", bank)
    assert read(job.output_file.name).provenance.psd.origin == "psd.txt"
    assert Path(bank.output_file.name).exists()


@pytest.mark.parametrize("name", ["scan", "estimate"])
def test_scan_and_estimate_jobs_give_commands_that_run(
    program, event, frame_file, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    shutil.copy(frame_file, ".")
    config, span = (
        pycbc.workflow.WorkflowConfigParser([str(EXAMPLE)]),
        segment(1400000100, 1400000128),
    )
    kind = {"scan": ScanExecutable, "estimate": EstimateExecutable}[name]
    node = kind(config, f"dlwave_{name}", ifos=["E1"], out_dir=".").create_node(
        [pycbc.workflow.resolve_url_to_file(frame_file.name)], span
    )
    run(program, name, node)
    found = read(node.output_file.name)
    time = found.events["time"].item() if name == "scan" else found.median["tc"]
    assert time == pytest.approx(event.time, abs=0.01)
