"""Run jobs on threads, on spawned processes or on a Dask cluster, through one loop."""

import logging
import multiprocessing.context
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.quiet import hide_tensorflow_banner
from pycbc_dlwave.common.threads import jobs_at_once, limited, usable_cores

logger = logging.getLogger(__name__)
Key = TypeVar("Key")

MAX_RESTARTS = 3
"""A pool that dies this often with no job done between is given up."""
CONNECT_SECONDS = 20


@dataclass
class Workers:
    """An executor, and the means to replace it if its processes die."""

    start: Callable[[], futures.Executor]
    capacity: Callable[[], int]
    """How many jobs to have in hand, which bounds the memory."""
    executor: futures.Executor | None = None

    def run(self, jobs: Iterable[tuple[Key, Callable[[], Any]]]) -> Iterator[tuple[Key, Any]]:
        """Yield each job's key and result, as they finish. Jobs are made only when needed."""
        waiting, running, restarts = iter(jobs), {}, 0  # type: ignore[var-annotated]
        while True:
            while len(running) < self.capacity() and (job := next(waiting, None)):
                running[self._submit(job[1])] = job
            if not running:
                return
            done = futures.wait(running, 1, futures.FIRST_COMPLETED).done
            for future in done:
                if not isinstance(future.exception(), futures.BrokenExecutor):
                    restarts = 0
                    yield running.pop(future)[0], future.result()
            if done & running.keys():
                if (restarts := restarts + 1) > MAX_RESTARTS:
                    raise InputError(
                        "the worker processes keep dying; they may lack memory, or a script may "
                        'be calling scan outside `if __name__ == "__main__":`'
                    )
                logger.warning("a worker process died; its chunks are run again")
                self.stop()
                running = {self._submit(job[1]): job for job in running.values()}

    def _submit(self, job: Callable[[], Any]) -> futures.Future[Any]:
        self.executor = self.executor or self.start()
        try:
            return self.executor.submit(job)
        except futures.BrokenExecutor as error:
            failed: futures.Future[Any] = futures.Future()
            failed.set_exception(error)
            return failed

    def stop(self) -> None:
        """Drop the jobs that have not begun, and let the executor go."""
        if isinstance(self.executor, futures.ThreadPoolExecutor | _Processes):
            self.executor.shutdown(cancel_futures=True)
        self.executor = None


class _Spawner(multiprocessing.context.SpawnContext):
    """Spawns processes, since one forked after Keras has run hangs, and remembers them."""

    def __init__(self) -> None:
        self.children: list[multiprocessing.context.SpawnProcess] = []

    def Process(self, *arguments: Any, **options: Any) -> Any:  # type: ignore[override] # noqa: N802
        self.children.append(multiprocessing.context.SpawnProcess(*arguments, **options))
        return self.children[-1]


class _Processes(futures.ProcessPoolExecutor):
    """A pool that ends its own processes.

    Python's pool loses one that starts while another dies, and then waits for it at exit.
    """

    def __init__(self, count: int) -> None:
        self._spawner = _Spawner()
        super().__init__(count, self._spawner, _prepare_process, (max(usable_cores() // count, 1),))

    def submit(self, *arguments: Any, **options: Any) -> futures.Future[Any]:
        try:
            return super().submit(*arguments, **options)
        except (OSError, ValueError) as error:  # The pool's pipes closed under a new process.
            raise futures.BrokenExecutor(error) from error

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for child in self._spawner.children:
            if child.pid and child.is_alive():
                child.kill()
        super().shutdown(wait, cancel_futures=cancel_futures)


def _prepare_process(threads: int) -> None:
    os.environ.update(limited(threads))
    hide_tensorflow_banner()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports an interruption.

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        import dask
        import distributed
    except ImportError:
        raise InputError('a scheduler needs Dask; pip install "pycbc_dlwave[dask]"') from None
    # Each job carries its own strain, so that the workers need not see the files.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
        with client:
            if not client.nthreads():
                logger.warning("the scheduler at %s has no workers yet; waiting for one", address)
            try:
                start = partial(client.get_executor, pure=False)
                yield Workers(start, lambda: sum(client.nthreads().values()) + 2)
            except (distributed.KilledWorker, futures.CancelledError) as error:
                raise InputError(f"the Dask cluster lost a job: {error!r}") from None


@contextmanager
def workers(processes: int = 1, scheduler: str | None = None) -> Iterator[Workers]:
    """Yield threads of this process, that many new processes, or a Dask scheduler's cluster."""
    with ExitStack() as stack:
        if scheduler:
            pool = stack.enter_context(_cluster(scheduler))
        elif processes > 1:
            pool = Workers(partial(_Processes, processes), lambda: processes + 1)
        else:
            count = jobs_at_once()
            pool = Workers(partial(futures.ThreadPoolExecutor, count), lambda: count)
        stack.callback(pool.stop)
        yield pool
