"""What every executable shares: common options, the environment, and plain errors."""

import argparse
import logging
import math
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from pycbc_dlwave import __version__
from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.common.files import PathLike, check_output
from pycbc_dlwave.common.quiet import hide_tensorflow_banner
from pycbc_dlwave.common.threads import (
    OPERATION_VARIABLE,
    jobs_at_once,
    limited,
    thread_limit,
    usable_cores,
)

Number = TypeVar("Number", int, float)

MAX_SEED = 2**32 - 1
"""The largest that NumPy's legacy generator takes, which PyCBC and Keras both seed."""
MAX_THREADS = 1024
"""Of threads or of processes: more than any one machine has cores."""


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
    least = at_least(0.0)(low)
    return least, at_least(least)(high or low)


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: Iterable[PathLike | None],
    figures: Iterable[Path | None] = (),
) -> None:
    """Refuse, before any work is done, outputs that cannot be written or that clash."""
    named, sources = [path for path in outputs if path], [path for path in inputs if path]
    for index, path in enumerate(named):
        check_output(path, sources)
        if path.resolve() in (other.resolve() for other in named[:index]):
            raise InputError(f"{path} is named as two outputs; give each its own file")
    for figure in filter(None, figures):
        from pycbc_dlwave.common.plotting import check_figure_name

        check_figure_name(figure)


def _device(text: str) -> str:
    kind, _, index = text.partition(":")
    if text not in ("cpu", "gpu") and not (kind == "gpu" and index.isdigit()):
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
    add("--threads", type=thread_count, help="default: OMP_NUM_THREADS if set, or every core")
    parser.set_defaults(device=None)
    if networks:
        add("--device", type=_device, help="cpu, gpu or gpu:N (default: a GPU if one is visible)")
    return parser


def run(
    parser: argparse.ArgumentParser,
    job: Callable[[argparse.Namespace], None],
    arguments: Sequence[str] | None,
) -> int:
    """Parse the options and do the job. Bad input gives one line and exit status 1."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = parser.parse_args(arguments)
    options.command = shlex.join([parser.prog, *arguments])
    logging.basicConfig(format=f"{parser.prog}: %(message)s", level=logging.ERROR)
    logging.getLogger("pycbc_dlwave").setLevel(logging.INFO if options.verbose else logging.WARNING)
    try:
        if threads := options.threads or thread_limit():
            os.environ.update(limited(threads))
        _prepare_backend(options.device)
        job(options)
    except (InputError, RunError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted", file=sys.stderr)
        return 130
    return 0


def share_cores_among_jobs() -> None:
    """Keep jobs that run side by side from each splitting its operations over every core."""
    os.environ[OPERATION_VARIABLE] = str(usable_cores() // jobs_at_once())


def _prepare_backend(device: str | None) -> None:
    """Set what the backends read once, when they are imported."""
    hide_tensorflow_banner()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device == "cpu":
        os.environ.update(CUDA_VISIBLE_DEVICES="-1", JAX_PLATFORMS="cpu")
    elif device:
        if index := device.partition(":")[2]:
            # Count among the GPUs that a batch system has granted, not the machine's.
            granted = os.environ.get("CUDA_VISIBLE_DEVICES")
            chosen = granted.split(",")[int(index) : int(index) + 1] if granted else [index]
            os.environ["CUDA_VISIBLE_DEVICES"] = "".join(chosen) or "-1"
        from pycbc_dlwave.common.backend import gpu_is_visible

        if not gpu_is_visible():
            raise InputError(
                f"--device {device} was given, but Keras sees no such GPU; install the `gpu` "
                "extra, or use --device cpu"
            )
