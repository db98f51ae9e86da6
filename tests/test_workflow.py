import json
import shlex
import shutil
import sys
from pathlib import Path

import pycbc.waveform
import pycbc.workflow
import pytest
from igwn_segments import segment

from pycbc_dlwave import InputError, read
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.networks.model import read_model
from pycbc_dlwave.networks.presets import model_path
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.workflow import (
    CompressExecutable,
    EstimateExecutable,
    EvaluateExecutable,
    ExportExecutable,
    ExtractExecutable,
    MakeDatasetExecutable,
    ScanExecutable,
    TrainExecutable,
    data_segment,
)

EXAMPLE = Path(__file__).parent.parent / "examples" / "workflow.ini"
SPAN = segment(1400000000, 1400000128)


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_executables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


@pytest.fixture
def frame(frame_file):
    shutil.copy(frame_file, ".")
    return pycbc.workflow.resolve_url_to_file(frame_file.name)


def executable(kind, name, **options):
    """Return an executable of the example INI file, with more options."""
    section = f"dlwave_{name}"
    overrides = [(section, key.replace("_", "-"), str(value)) for key, value in options.items()]
    overrides.append(("executables", section, shutil.which(f"pycbc_dlwave_{name}")))
    config = pycbc.workflow.WorkflowConfigParser([str(EXAMPLE)], overrides)
    return kind(config, section, ifos=["E1"], out_dir=".")


@pytest.fixture
def run(program):
    """Run a job's command line, and return the name of its output."""

    def run_node(node):
        words = [getattr(word, "name", word) for word in node._options + node._raw_options]
        name = node.executable.name.removeprefix("dlwave_")
        status, _, errors = program(name, *shlex.split(" ".join(map(str, words))))
        assert status == 0, errors
        return node.output_file.name

    return run_node


def test_an_extraction_stages_its_files_and_feeds_a_bank_and_a_set(run, event, frame):
    shutil.copy(model_path("aligned"), "model.hdf")
    psd = event.simulator.psd
    Path("psd.txt").write_text("".join(f"{f} {psd.at(float(f))}\n" for f in range(10, 2048)))
    extractor = executable(ExtractExecutable, "extract", model_file="model.hdf", psd_file="psd.txt")
    job = extractor.create_node([frame], SPAN, event.time)
    assert {"model.hdf", "psd.txt", frame.name} <= {file.name for file in job._inputs}
    result = read(run(job))
    assert result.provenance.psd.origin == "psd.txt"

    bank = run(executable(ExportExecutable, "export").create_node(job.output_files, SPAN))
    assert len(pycbc.waveform.TemplateBank(bank)) == 1
    packed = run(executable(CompressExecutable, "compress").create_node(job.output_files, SPAN))
    assert read(packed).parameters["merger_time"].tolist() == [result.merger_time]


def test_an_estimate_job_gives_a_command_that_runs(run, event, frame):
    estimator = executable(EstimateExecutable, "estimate", method="point")
    posterior = read(run(estimator.create_node([frame], SPAN, event.time)))
    assert posterior.median["mchirp"] == pytest.approx(event.source.chirp_mass, abs=1e-3)
    assert posterior.median["tc"] == pytest.approx(event.time, abs=0.04)  # At the geocentre.


def test_a_tile_that_starts_just_before_a_merger_loses_no_snr(run, event, result):
    strain = event.simulator.strain(event.samples)
    frames = pycbc.workflow.FileList()
    for start in range(SPAN[0], SPAN[1], 32):
        kept = strain.indices(Span(start, start + 32))
        name = f"E-E1_TEST-{start}-32.gwf"
        write_frame(name, {"E1:STRAIN": strain.starting_at(kept.start, strain.samples[kept])})
        attributes = {"ifos": ["E1"], "segs": segment(start, start + 32)}
        frames.append(pycbc.workflow.resolve_url_to_file(name, attributes))

    tile = segment(1400000114, 1400000128)
    needed = frames.find_all_output_in_range("E1", data_segment(tile))
    events = read(run(executable(ScanExecutable, "scan").create_node(needed, tile))).events
    assert events["time"] == pytest.approx([event.time], abs=0.01)
    assert events["snr"] == pytest.approx([result.snr], rel=0.02)


def test_one_job_fits_all_its_detectors_whichever_channels_are_named(run, make_event):
    frames = []
    for seed, detector in enumerate(("H1", "L1")):
        event = make_event(30, seed, duration=32, merger=28, sample_rate=2048)
        strain = event.simulator.strain(event.samples)
        write_frame(f"{detector}.gwf", {f"{detector}:STRAIN": strain, f"{detector}:TWO": strain})
        frames.append(pycbc.workflow.resolve_url_to_file(f"{detector}.gwf"))
    config = pycbc.workflow.WorkflowConfigParser([str(EXAMPLE)])
    config.remove_section("dlwave_extract-e1")
    config.set("dlwave_extract", "channel-name", "H1:TWO")
    extractor = ExtractExecutable(config, "dlwave_extract", ifos=["H1", "L1"], out_dir=".")
    job = extractor.create_node(frames, segment(1400000000, 1400000032), event.time)
    assert [result.channel for result in read(run(job)).values()] == ["H1:TWO", "L1:STRAIN"]


def test_a_job_is_given_the_frames_of_the_longest_signal():
    for cutoff in (5, 18):
        needed = data_segment(SPAN, "bns-v1", cutoff)
        longest = pycbc.waveform.get_waveform_filter_length_in_time(
            "SPAtmplt", mass1=1, mass2=1, f_lower=cutoff, phase_order=-1
        )
        assert longest < SPAN[0] - needed[0] < 1.1 * longest + 128


def test_no_two_jobs_share_an_output(frame):
    extractor = executable(ExtractExecutable, "extract")
    times = (1400000116.3, 1400000116.3004, 1400000116.30041)
    names = [extractor.create_node([frame], SPAN, time).output_file.name for time in times]
    assert len(set(names)) == 3
    assert "_1400000116_300-" in names[0]

    scanner = executable(ScanExecutable, "scan")
    scanner.create_node([frame], segment(1400000000, 1400000000.5))
    with pytest.raises(InputError, match="two jobs would both write"):
        scanner.create_node([frame], segment(1400000000.5, 1400000001))
    scanner.create_node([frame], segment(1400000000.5, 1400000001), tags=["second"])


def test_a_dataset_job_feeds_a_training_job(run):
    dataset = executable(MakeDatasetExecutable, "make_dataset", sources=20).create_node(SPAN)
    trainer = executable(TrainExecutable, "train", preset="autoencoder", steps=1)
    training = trainer.create_node(SPAN, dataset.output_file)
    assert dataset.output_file in training._inputs
    run(dataset)

    assert read_model(run(training)).card["training_range"]["mass"] == [1, 2]


def test_an_evaluation_job_scores_the_model_that_it_is_given(run):
    shutil.copy(model_path("aligned"), "trained.hdf")
    model = pycbc.workflow.resolve_url_to_file("trained.hdf")
    evaluator = executable(EvaluateExecutable, "evaluate", sources=1, snr=30)
    job = evaluator.create_node(SPAN, model)
    assert model in job._inputs
    assert "trained.hdf" in json.dumps(json.loads(Path(run(job)).read_text()))
