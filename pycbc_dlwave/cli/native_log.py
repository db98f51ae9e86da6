"""Keep TensorFlow's start-up notices out of an executable's error output.

TensorFlow logs them from native code, before it reads its log level. Turning oneDNN off would hide
the commonest, but would round differently from scripts and from Dask's workers. So what native
code and worker processes write goes through a filter, which is this file run as a program. Being
a process of its own, it still delivers the last words of one that crashes.
"""

import os
import re
import subprocess
import sys
from functools import cache

_STDERR = 2
_NOTICE = re.compile(
    # The stamp is that of a log which is not yet set up. A fatal error starts with F, and is kept.
    rb"[IWE]0000 00:00:|WARNING: All log messages before absl::InitializeLog"
)
_REST_OF_NOTICE = re.compile(
    # Some notices go on with advice, or with a list of C++ source lines and an empty line.
    rb"(To enable the following instructions: .*|=== Source Location Trace.*|\S+\.cc:\d+|)\n"
)


@cache
def filter_native_log() -> subprocess.Popen[bytes]:
    """Start the filter, which ends when this process and its workers have.

    Python's own `sys.stderr` goes round it, so that progress bars still see a terminal.
    """
    log_filter = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        start_new_session=True,  # Out of the reach of Ctrl-C.
    )
    sys.stderr.flush()
    sys.stderr = os.fdopen(
        os.dup(_STDERR), "w", buffering=1, errors="backslashreplace", closefd=False
    )
    assert log_filter.stdin
    os.dup2(log_filter.stdin.fileno(), _STDERR)
    log_filter.stdin.close()
    return log_filter


def _copy_all_but_notices() -> None:
    after_notice = False
    for line in sys.stdin.buffer:
        if _NOTICE.match(line) or (after_notice and _REST_OF_NOTICE.fullmatch(line)):
            after_notice = True
            continue
        after_notice = False
        sys.stderr.buffer.write(line)
        sys.stderr.buffer.flush()


if __name__ == "__main__":
    _copy_all_but_notices()
