"""How many threads may compute."""

import os

from threadpoolctl import threadpool_limits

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
    return int(value) if value.isdigit() and int(value) else None


def usable_cores() -> int:
    """Return the number of threads to compute with."""
    granted = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return thread_limit() or granted or 1


def jobs_at_once() -> int:
    """Return how many chunks or events one process runs side by side."""
    return min(usable_cores(), MAX_THREADS)


def limited(count: int) -> dict[str, str]:
    """Limit the BLAS that is loaded, and return the variables that limit what loads later."""
    threadpool_limits(count)
    return dict.fromkeys((LIMIT_VARIABLE, "OPENBLAS_NUM_THREADS", *_BACKEND_VARIABLES), str(count))
