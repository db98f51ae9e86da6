"""What belongs to the user's process is as it was, after we have been imported and called."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import pycbc_dlwave

SCRIPT = """
import logging, os, random, signal, sys, warnings
import keras, lal, numpy as np, pycbc.types, pycbc.waveform, scipy.signal, scipy.stats
import threadpoolctl

def switches():
    found = {
        "Keras": [keras.config.dtype_policy().name, keras.config.image_data_format()],
        "environment": dict(os.environ),
        # Importing six, as PyCBC's own imports do, adds a hook that is none of ours.
        "import hooks": [type(each) for each in sys.meta_path if type(each).__module__ != "six"],
        "streams": [sys.stdout, sys.stderr, os.fstat(1).st_ino, os.fstat(2).st_ino],
        "logging": [logging.root.level, list(logging.root.handlers)],
        "random numbers": [random.getstate(), np.random.get_state()[1].tolist()],
        "NumPy's errors": np.geterr(),
        "signals": [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)],
        "threads": {pool["num_threads"] for pool in threadpoolctl.threadpool_info()},
        "LAL": lal.GetDebugLevel(),
    }
    if keras.backend.backend() == "jax":
        import jax
        return found | {"JAX": dict(jax.config.values)}
    import tensorflow as tf
    return found | {
        "TF32": tf.config.experimental.tensor_float_32_execution_enabled(),
        "eager": tf.config.functions_run_eagerly(),
        "TensorFlow's threads": tf.config.threading.get_intra_op_parallelism_threads(),
    }

keras.config.set_dtype_policy("mixed_float16")
keras.ops.ones(1)
before = switches()
assert before.get("TF32", True) and before["Keras"][1] == "channels_first"

from pycbc_dlwave import extract, extract_many
import pycbc_dlwave.batched
series = pycbc.types.TimeSeries(np.load("strain.npy"), 1 / 4096, epoch=float(sys.argv[1]))
result = extract(series, float(sys.argv[2]))
extract_many(series, [float(sys.argv[2])], progress=False)
np.save("whitened.npy", result.whitened.numpy())

changed = {name: value for name, value in switches().items() if value != before[name]}
assert not changed, changed
"""


@pytest.mark.keras
def test_we_change_no_switch_and_no_switch_changes_our_result(event, result, tmp_path):
    settings = {"backend": keras.backend.backend(), "image_data_format": "channels_first"}
    (tmp_path / "keras.json").write_text(json.dumps(settings))
    np.save(tmp_path / "strain.npy", event.samples)
    times = [str(event.simulator.start_time), str(event.time + 0.4)]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *times],
        cwd=tmp_path,
        env=os.environ | {"KERAS_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    error = np.load(tmp_path / "whitened.npy") - result.whitened.numpy()
    assert np.linalg.norm(error) < 1e-3 * result.snr


def test_no_module_reaches_into_a_library_or_flips_its_switches():
    banned = re.compile(
        r"raw_ops|meta_path|enable_tensor_float_32|run_functions_eagerly|set_dtype_policy"
        r"|jax\.config\.update|TF_ENABLE_ONEDNN_OPTS|import multiprocessing|from multiprocessing"
    )
    modules = Path(pycbc_dlwave.__file__).parent.rglob("*.py")
    assert [path.name for path in modules if banned.search(path.read_text())] == []
