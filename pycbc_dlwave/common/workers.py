"""Run jobs on threads, on new processes or on a Dask cluster, through one loop."""

import logging
import os
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import closing, contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.common.threads import jobs_at_once, thread_variables, usable_cores

if TYPE_CHECKING:
    import distributed
    import loky

logger = logging.getLogger(__name__)
Key = TypeVar("Key")
Job = Callable[[], Any]

MAX_RESTARTS = 3
"""A pool that dies this often with no job done between is given up."""
CONNECT_SECONDS = 20
WATCH_SECONDS = 0.5
"""How often a worker looks whether its parent is still alive."""
MAX_WORKER_GROWTH_BYTES = 2**33
"""loky restarts a worker that has grown this much since its first job. Its own limit, 300 MB, is
less than the graphs of a later, longer chunk may take."""
_DASK_SETTINGS_TURN = threading.Lock()


class Workers(ABC):
    """Somewhere to run jobs."""

    @abstractmethod
    def capacity(self) -> int:
        """Return how many jobs to have in hand, which bounds the memory."""

    @abstractmethod
    def submit(self, job: Job) -> futures.Future[Any]:
        """Start a job. If the workers have died, its future holds a `BrokenExecutor`."""

    @abstractmethod
    def close(self) -> None:
        """Drop the jobs that are not done, and let the workers go."""

    def run(self, jobs: Iterable[tuple[Key, Job]]) -> Iterator[tuple[Key, Any]]:
        """Yield each job's key and result, as they finish. Jobs are made only when needed."""
        waiting = iter(jobs)
        running: dict[futures.Future[Any], tuple[Key, Job]] = {}
        restarts = 0
        while True:
            room = max(self.capacity() - len(running), 0)
            for key, job in islice(waiting, room):
                running[self.submit(job)] = (key, job)
            if not running:
                return
            # The timeout lets a cluster that has grown be given more jobs.
            done, _ = futures.wait(running, timeout=1, return_when=futures.FIRST_COMPLETED)
            lost = [each for each in done if isinstance(each.exception(), futures.BrokenExecutor)]
            # In order, so that an error does not lose the results before it.
            for future in [each for each in running if each in done and each not in lost]:
                restarts = 0
                key, _ = running.pop(future)
                yield key, future.result()
            if not lost:
                continue
            restarts += 1
            if restarts > MAX_RESTARTS:
                raise RunError(
                    "the worker processes keep dying, most likely for lack of memory; try again "
                    "with fewer processes or more memory"
                ) from lost[0].exception()
            logger.warning("a worker process died; its chunks are run again")
            self.close()
            running = {self.submit(job): (key, job) for key, job in running.values()}


class _Threads(Workers):
    """Threads of this process."""

    def __init__(self, waiting: int) -> None:
        self._waiting = waiting
        self._count = jobs_at_once()
        self._executor = futures.ThreadPoolExecutor(self._count)

    def capacity(self) -> int:
        return self._count + self._waiting

    def submit(self, job: Job) -> futures.Future[Any]:
        return self._executor.submit(job)

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


class _Processes(Workers):
    """Fresh interpreters, since a process that is forked after Keras has run hangs."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._executor: loky.ProcessPoolExecutor | None = None

    def capacity(self) -> int:
        return self._count + 1  # One waits, so that no worker idles while it is made.

    def submit(self, job: Job) -> futures.Future[Any]:
        if self._executor is None:
            self._executor = self._start()
        try:
            return self._executor.submit(job)
        except futures.BrokenExecutor as error:
            failed: futures.Future[Any] = futures.Future()
            failed.set_exception(error)
            return failed

    def _start(self) -> "loky.ProcessPoolExecutor":
        import loky

        environment = thread_variables(max(usable_cores() // self._count, 1))
        environment["LOKY_MAX_MEMORY_LEAK_SIZE"] = str(MAX_WORKER_GROWTH_BYTES)
        return loky.ProcessPoolExecutor(
            self._count, initializer=_follow_parent, initargs=(os.getpid(),), env=environment
        )

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
        self._executor = None


def _follow_parent(parent: int) -> None:
    """Make a worker leave interruptions to its parent, and end when that is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


class _Cluster(Workers):
    """A Dask scheduler's workers. The scheduler itself reruns the jobs of one that dies."""

    def __init__(self, client: "distributed.Client") -> None:
        self._client = client
        self._executor = client.get_executor(pure=False)

    def capacity(self) -> int:
        return sum(self._client.nthreads().values()) + 2  # Two more are on their way.

    def submit(self, job: Job) -> futures.Future[Any]:
        import dask

        # Each job carries its own strain, so that the workers need not see the files. Dask would
        # warn of its size. The setting is the whole process's, so it is held only for this call.
        quiet = {"distributed.admin.large-graph-warning-threshold": "1GB"}
        with _DASK_SETTINGS_TURN, dask.config.set(quiet):
            return self._executor.submit(job)

    def close(self) -> None:
        self._client.close()


@contextmanager
def _connect(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise InputError('a scheduler needs Dask; pip install "pycbc_dlwave[dask]"') from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
    with closing(_Cluster(client)) as cluster:
        if not client.nthreads():
            logger.warning("the scheduler at %s has no workers yet; waiting for one", address)
        try:
            yield cluster
        except (distributed.KilledWorker, futures.CancelledError) as error:
            raise RunError(f"the Dask cluster lost a job: {error!r}; try again") from None


@contextmanager
def workers(
    processes: int = 1, scheduler: str | None = None, *, read_ahead: bool = False
) -> Iterator[Workers]:
    """Yield threads of this process, that many new processes, or a Dask scheduler's cluster.

    With ``read_ahead``, threads too have a job waiting, so that none idles while the next is made.
    """
    if scheduler:
        with _connect(scheduler) as cluster:
            yield cluster
    else:
        with closing(_Processes(processes) if processes > 1 else _Threads(int(read_ahead))) as pool:
            yield pool
