import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.common.workers import workers


def test_processes_have_their_own_thread_limit_and_leave_ours_alone(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    environment = dict(os.environ)
    with workers(2) as pool:
        jobs = {"process": os.getpid, "threads": partial(os.getenv, "TF_NUM_INTRAOP_THREADS")}
        found = dict(pool.run(jobs.items()))
    assert found["process"] != os.getpid()
    assert found["threads"] == "3"
    assert dict(os.environ) == environment


def test_the_job_of_a_worker_that_dies_is_run_again(tmp_path, caplog):
    marker = tmp_path / "died"

    def die_once():
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return "done"

    with workers(2) as pool:
        found = dict(pool.run([(0, die_once), (1, partial(abs, -1)), (2, partial(abs, -2))]))
    assert found == {0: "done", 1: 1, 2: 2}
    assert "a worker process died" in caplog.text


def test_workers_that_always_die_are_a_failed_run_and_not_bad_input(monkeypatch):
    monkeypatch.setattr("pycbc_dlwave.common.workers.MAX_RESTARTS", 1)
    with pytest.raises(RunError, match="keep dying"), workers(2) as pool:
        list(pool.run([(0, partial(os._exit, 1))]))


@pytest.mark.parametrize("processes", [1, 2])
def test_a_jobs_own_error_reaches_the_caller(processes):
    def refuse():
        raise InputError("no good")

    with pytest.raises(InputError, match="no good"), workers(processes) as pool:
        list(pool.run([(0, refuse)]))


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's state from /proc")
def test_a_script_needs_no_main_guard_and_its_workers_end_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import os, signal
from pycbc_dlwave.common.workers import workers
with workers(2) as pool:
    print(dict(pool.run([(0, os.getpid)]))[0], flush=True)
    os.kill(os.getpid(), signal.SIGKILL)
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    status = Path(f"/proc/{int(done.stdout)}/status")
    deadline = time.monotonic() + 10
    while status.exists() and "zombie" not in status.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.05)
