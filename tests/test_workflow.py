import shlex
import shutil
import sys
from pathlib import Path

import pycbc.workflow
from igwn_segments import segment

from pycbc_dlwave import read
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.workflow import ExportExecutable, ExtractExecutable

EXAMPLE = Path(__file__).parent.parent / "examples" / "workflow.ini"


def test_the_example_ini_stages_its_files_and_gives_commands_that_run(
    program, event, frame_file, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    shutil.copy(model_path("aligned"), "model.hdf")
    shutil.copy(frame_file, ".")
    curve = event.simulator.curve
    Path("psd.txt").write_text("".join(f"{f} {curve.at(float(f))}\n" for f in range(10, 2048)))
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

    for name, node in (("extract", job), ("export", bank)):
        words = [getattr(word, "name", word) for word in node._options + node._raw_options]
        status, _, errors = program(name, *shlex.split(" ".join(map(str, words))))
        assert status == 0, errors
    assert read(job.output_file.name).provenance.psd.origin == "psd.txt"
    assert Path(bank.output_file.name).exists()
