import subprocess
import sys
from pathlib import Path

import pytest

import pycbc_dlwave

HEAVY = {"keras", "tensorflow", "jax", "pycbc", "gwpy", "lal"}
BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def loaded_by(code):
    report = "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run([sys.executable, "-c", code + report], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_the_package_and_its_pycbc_plugin_import_nothing_heavy():
    loaded = loaded_by("import pycbc_dlwave, pycbc_dlwave.waveform_plugin")
    assert not loaded & (HEAVY | {"numpy", "h5py"})


def test_pycbc_finds_the_plugin_without_loading_keras():
    code = (
        "import pycbc.waveform as w; assert 'DLWAVE' in w.td_approximants() + w.fd_approximants()"
    )
    assert not loaded_by(code) & {"keras", "tensorflow", "jax"}


def test_help_and_a_missing_file_never_load_keras():
    code = """
import contextlib, importlib
names = "extract export demo make_dataset train evaluate scan estimate compress subtract mock_data"
for name in names.split():
    for option in ("--help", "--version"):
        with contextlib.suppress(SystemExit):
            importlib.import_module(f"pycbc_dlwave.cli.{name}").main([option])
for name in ("extract", "scan", "estimate", "compress"):
    option = "input" if name == "compress" else "frame"
    main = importlib.import_module(f"pycbc_dlwave.cli.{name}").main
    assert main([f"--{option}-files", "absent.gwf", "--output-file", "out.hdf"]) == 1
"""
    assert not loaded_by(code) & HEAVY


@pytest.mark.keras
def test_training_and_everything_after_whitening_need_no_gravitational_wave_library(
    dataset_file, tmp_path
):
    code = f"""
import runpy
import numpy as np
for script in ("device.py", "bands.py"):
    runpy.run_path(r"{BENCHMARKS}/" + script)
from pycbc_dlwave import extract
from pycbc_dlwave.cli.train import main
from pycbc_dlwave.types.strain import Strain, StrainSource
options = "--preset blind --width 0.05 --no-transformer --bands 3 --steps 1 --batch-size 1".split()
options += ["--dataset-file", r"{dataset_file}", "--output-file", r"{tmp_path / "m"}"]
assert main(options) == 0
noise = Strain(1e-22 * np.random.default_rng(0).standard_normal(32 * 2048), 2048, 0.0)
result = extract(StrainSource.holding(noise), 20, false_alarm_probability=1)
assert result.series["waveform"].samples.any()
"""
    assert not loaded_by(code) & {"pycbc", "gwpy", "lal", "lalframe", "lalsimulation"}


def test_every_public_name_resolves():
    assert all(getattr(pycbc_dlwave, name) for name in pycbc_dlwave.__all__)
    with pytest.raises(AttributeError):
        pycbc_dlwave.absent  # noqa: B018
