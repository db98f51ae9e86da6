"""Time a call or a new process, and watch a process's memory (Linux)."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def seconds_of(job: Callable[[], object]) -> float:
    """Return the time of one call."""
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def peak_megabytes(pid: int | str = "self") -> float:
    """Return the most memory that a process has held."""
    status = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2]
    return int(status.split()[0]) / 1024 if status else 0.0


def run_command(*words: object) -> tuple[float, float]:
    """Return a command's seconds, and the summed peak megabytes of it and of its children."""
    began, peaks = time.perf_counter(), {}
    process = subprocess.Popen(
        list(map(str, words)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    # A child's own account of its memory starts from its parent's, so it is watched.
    while process.poll() is None:
        with suppress(OSError):
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            peaks |= {
                pid: peak for pid in (process.pid, *children) if (peak := peak_megabytes(pid))
            }
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{words[0]} failed")
    return time.perf_counter() - began, sum(peaks.values())
