"""What every executable shares: common options, the environment, and plain errors."""

import argparse
import ctypes
import gc
import logging
import math
import os
import platform
import re
import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from pycbc_dlwave import __version__
from pycbc_dlwave.cli.native_log import filter_native_log
from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.threads import (
    OPERATION_VARIABLE,
    jobs_at_once,
    thread_limit,
    thread_variables,
    usable_cores,
)

Number = TypeVar("Number", int, float)

MAX_SEED = 2**32 - 1
"""The largest that NumPy's legacy generator takes, which PyCBC and Keras both seed."""
MAX_THREADS = 1024
"""Of threads or of processes: more than any one machine has cores."""
MAX_SNR = 1e5
"""Far above the loudest neutron stars that any planned detector will see."""
INTERRUPTED_STATUS = 128 + signal.SIGINT
"""As a shell reports it."""
_NO_GPU = "-1"
_M_ARENA_MAX = -8
_UNUSED_BY_KERAS = ("matplotlib", "pandas")
"""Keras and TensorFlow import these if they can, for features that we do not use."""


def at_least(least: Number) -> Callable[[str], Number]:
    """Return an option type for finite numbers of ``least``'s type that are no smaller."""

    def number(text: str) -> Number:
        value = type(least)(text)
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a number of at least {least}")
        return value

    return number


def within(least: Number, most: Number) -> Callable[[str], Number]:
    """Return an option type for numbers of ``least``'s type, from ``least`` to ``most``."""

    def number(text: str) -> Number:
        value = type(least)(text)
        if not least <= value <= most:
            raise argparse.ArgumentTypeError(f"{text} is not a number from {least} to {most}")
        return value

    return number


random_seed = within(0, MAX_SEED)
"""The option type of a seed."""
thread_count = within(1, MAX_THREADS)
"""The option type of a number of threads or processes."""


def snr_range(text: str) -> tuple[float, float]:
    """Read ``LOW:HIGH``, or one SNR for both."""
    low, _, high = text.partition(":")
    least = within(0.0, MAX_SNR)(low)
    most = within(least, MAX_SNR)(high or low)
    return least, most


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[PathLike | None],
    figures: Iterable[Path | None] = (),
) -> None:
    """Refuse, before any work is done, outputs that cannot be written or that clash."""
    sources = [path for path in inputs if path]
    taken = set()
    for path in filter(None, outputs):
        check_output(path, sources)
        if path.resolve() in taken:
            raise InputError(f"{path} is named as two outputs; give each its own file")
        taken.add(path.resolve())
    for figure in filter(None, figures):
        from pycbc_dlwave.common.plotting import check_figure_name

        check_figure_name(figure)


def _device(text: str) -> str:
    if not re.fullmatch("cpu|gpu|gpu:[0-9]{1,4}", text):
        raise argparse.ArgumentTypeError(f"{text} is not cpu, gpu or gpu:N")
    return text


def new_parser(
    name: str, description: str | None, *, networks: bool = True
) -> argparse.ArgumentParser:
    """Return the parser of ``pycbc_dlwave_<name>``, with the options that all of them take."""
    parser = argparse.ArgumentParser(f"pycbc_dlwave_{name}", description=description)
    add = parser.add_argument
    add("--version", action="version", version=f"%(prog)s {__version__}")
    add("-v", "--verbose", action="count", default=0, help="log progress")
    add("--threads", type=thread_count, help="the most to use; default: OMP_NUM_THREADS, or all")
    parser.set_defaults(device=None)
    if networks:
        add("--device", type=_device, help="cpu, gpu or gpu:N (default: a GPU if one is visible)")
    return parser


def run(
    parser: argparse.ArgumentParser,
    job: Callable[[argparse.Namespace], None],
    arguments: Sequence[str] | None,
) -> int:
    """Parse the options and do the job. Bad input or a failed run gives one line and status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = parser.parse_args(arguments)
    options.command = shlex.join([parser.prog, *arguments])
    _quieten_backend()  # First, so that our log goes round the filter and keeps its order.
    logging.basicConfig(format=f"{parser.prog}: %(message)s", level=logging.ERROR)
    logging.getLogger("pycbc_dlwave").setLevel(logging.INFO if options.verbose else logging.WARNING)
    try:
        _limit_threads(options.threads or thread_limit())
        _prepare_backend(options.device)
        job(options)
    except (InputError, RunError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    except MemoryError:
        print(f"{parser.prog}: error: out of memory; try again with more", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted", file=sys.stderr)
        return INTERRUPTED_STATUS
    return 0


def load_keras() -> None:
    """Import Keras in about two thirds of the time that it takes unaided.

    The garbage collector would walk its millions of lasting objects again and again, and at exit.
    """
    if "keras" in sys.modules:
        return
    hidden = [name for name in _UNUSED_BY_KERAS if name not in sys.modules]
    gc.disable()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("keras")
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()


def share_cores_among_jobs() -> None:
    """Keep jobs that run side by side from each splitting its operations over every core."""
    os.environ[OPERATION_VARIABLE] = str(usable_cores() // jobs_at_once())


def share_memory_among_jobs() -> None:
    """Have glibc's threads share one heap. Otherwise each keeps the most that it ever used."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _limit_threads(count: int | None) -> None:
    if count:
        threadpool_limits(count)  # For the BLAS that is loaded already.
        os.environ.update(thread_variables(count))


def _quieten_backend() -> None:
    log_level = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Fatal errors only.
    # Level 0 asks for TensorFlow's whole log. A caller that has replaced stderr keeps it as it is.
    if log_level != "0" and sys.stderr and sys.stderr is sys.__stderr__:
        filter_native_log()


def _prepare_backend(device: str | None) -> None:
    """Set what the backends read once, when they are imported. Worker processes inherit it."""
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = _NO_GPU
        os.environ["JAX_PLATFORMS"] = "cpu"
    elif device:
        _require_gpu(device)


def _require_gpu(device: str) -> None:
    _, _, index = device.partition(":")
    if index:
        os.environ["CUDA_VISIBLE_DEVICES"] = _find_granted_gpu(int(index))

    from pycbc_dlwave.common.backend import gpu_is_visible

    if not gpu_is_visible():
        raise InputError(
            f"--device {device} was given, but Keras sees no such GPU; install the `gpu` "
            "extra, or use --device cpu"
        )


def _find_granted_gpu(index: int) -> str:
    """Return CUDA's name for a GPU, counting among those that a batch system has granted."""
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not granted:
        return str(index)
    names = granted.split(",")
    return names[index] if index < len(names) else _NO_GPU
