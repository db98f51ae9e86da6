import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

import pycbc_dlwave
from pycbc_dlwave.search.api import _search

SEGMENTS = [(1400000000 + start, 1400000040 + start) for start in (230, 300, 490)]
"""Each is a chunk. Two hold a signal, and the other a glitch."""


def scan(path, **options):
    """Down into the noise, so that runs can be compared on many triggers."""
    return pycbc_dlwave.scan(
        path, segments=SEGMENTS, false_alarm_rate=1e8, progress=False, **options
    )


@pytest.fixture(scope="module")
def triggers(recording_file):
    return scan(recording_file)


def soon(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def test_two_processes_give_the_same_triggers_though_one_dies(
    recording_file, triggers, caplog, monkeypatch, tmp_path
):
    marker = tmp_path / "died"

    def die_once(*arguments):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        return _search(*arguments)

    monkeypatch.setattr("pycbc_dlwave.search.api._search", die_once)
    found = scan(recording_file, processes=2)
    assert "a worker process died" in caplog.text
    assert len(triggers) > 6
    np.testing.assert_array_equal(found.detectors["E1"], triggers.detectors["E1"])


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers on loopback."""
    dask = Path(sys.executable).with_name("dask")
    file = tmp_path / "scheduler.json"
    common = "--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file
    loopback = "--dashboard-address", "127.0.0.1:0"
    worker = (
        dask,
        "worker",
        *common,
        *loopback,
        "--nthreads",
        "1",
        "--no-nanny",
        "--memory-limit",
        "0",
    )
    commands = (dask, "scheduler", *common, *loopback, "--port", "0"), worker, worker
    processes = [
        subprocess.Popen(words, cwd=tmp_path, stderr=subprocess.DEVNULL) for words in commands
    ]
    try:
        with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_same_triggers_though_a_busy_worker_is_killed(
    recording_file, triggers, cluster
):
    pids = cluster.run(os.getpid)
    killed = []

    def kill_a_busy_worker():
        killed.append(
            soon(lambda: [name for name, jobs in cluster.processing().items() if jobs])[0]
        )
        os.kill(pids[killed[0]], signal.SIGKILL)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    address = cluster.scheduler.address
    found = scan(recording_file, scheduler=address)
    killer.join()
    assert set(cluster.nthreads()) == set(pids) - set(killed) != set(pids)
    np.testing.assert_array_equal(found.detectors["E1"], triggers.detectors["E1"])
