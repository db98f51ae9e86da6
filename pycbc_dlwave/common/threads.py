"""How many threads may compute."""

import os

LIMIT_VARIABLE = "OMP_NUM_THREADS"
"""Batch systems set this to the cores that a job was granted."""
OPERATION_VARIABLE = "TF_NUM_INTRAOP_THREADS"
"""How many threads TensorFlow splits one operation over."""
_BACKEND_VARIABLES = (OPERATION_VARIABLE, "TF_NUM_INTEROP_THREADS", "PJRT_NPROC")
MAX_THREADS = 4
"""Of jobs. More gain little, because of Python's lock, and each holds a chunk in memory."""


def thread_limit() -> int | None:
    """Return the limit that the environment sets, if it sets one."""
    value = os.environ.get(LIMIT_VARIABLE, "")
    if not value.isdecimal():
        return None
    return int(value) or None


def usable_cores() -> int:
    """Return the number of threads to compute with."""
    granted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return thread_limit() or granted or 1


def jobs_at_once() -> int:
    """Return how many chunks or events one process runs side by side."""
    return min(usable_cores(), MAX_THREADS)


def thread_variables(count: int) -> dict[str, str]:
    """Return the environment variables that limit BLAS and the backends, when they are loaded."""
    names = (LIMIT_VARIABLE, "OPENBLAS_NUM_THREADS", *_BACKEND_VARIABLES)
    return dict.fromkeys(names, str(count))
