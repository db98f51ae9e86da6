"""Keep what LAL prints out of the way of our own messages."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TURN = threading.Lock()
_earlier_levels: list[int] = []
"""One for each block that is open, in any thread. The first is the user's own."""


@contextmanager
def quiet_lal() -> Iterator[None]:
    """Stop LAL from printing; its errors still raise.

    LAL has one level for the whole process, so the last block to end puts the user's back.
    """
    import lal

    with _TURN:
        _earlier_levels.append(lal.GetDebugLevel())
        lal.ClobberDebugLevel(0)
    try:
        yield
    finally:
        with _TURN:
            lal.ClobberDebugLevel(_earlier_levels.pop())
