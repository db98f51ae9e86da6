"""What every executable shares."""

import argparse
import os
import subprocess
import sys

import pytest

from pycbc_dlwave.cli import program
from pycbc_dlwave.common.errors import RunError

JOB = """
import os, sys
from pycbc_dlwave.cli.program import new_parser, run

def job(options):
    assert sys.meta_path == finders
    {}

finders = list(sys.meta_path)
sys.exit(run(new_parser("test", ""), job, sys.argv[1:]))
"""


def run_job(line, *arguments, **variables):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("TF_")}
    command = [sys.executable, "-c", JOB.format(line), *arguments]
    return subprocess.run(command, env=inherited | variables, capture_output=True, text=True)


@pytest.mark.keras
# A script that has imported TensorFlow hands the level 1 on to the executables that it starts.
@pytest.mark.parametrize("variables", [{}, {"TF_CPP_MIN_LOG_LEVEL": "1"}])
def test_the_backend_starts_in_silence_with_onednn_left_on(variables):
    line = "import keras; print(float(keras.ops.ones(())), os.getenv('TF_ENABLE_ONEDNN_OPTS'))"
    done = run_job(line, **variables)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1.0 None\n", "")


def test_the_last_words_of_native_code_get_through():
    words = b"F0000 00:00:1.0 1 gemm.cc:9] Check failed\n\nIllegal instruction\n"
    done = run_job(f"os.write(2, b'I0000 00:00:1.0 1 port.cc:1] on\\n' + {words!r}); os._exit(9)")
    assert (done.returncode, done.stderr) == (9, words.decode())


@pytest.mark.keras
def test_asking_for_a_gpu_that_is_not_there_gives_one_line():
    done = run_job("print('ran')", "--device", "gpu:1", CUDA_VISIBLE_DEVICES="0")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "sees no such GPU" in done.stderr


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (RunError("try again"), 1, "error: try again"),
        (MemoryError(), 1, "error: out of memory; try again with more"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_a_failed_run_gives_one_line(capsys, error, status, message):
    def fail(_):
        raise error

    assert program.run(program.new_parser("test", ""), fail, []) == status
    assert capsys.readouterr().err == f"pycbc_dlwave_test: {message}\n"


@pytest.mark.parametrize("text", ["nan", "inf", "-1", "1e6", "30:20", "20:1e6"])
def test_an_snr_outside_its_limits_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="is not a number from"):
        program.snr_range(text)
