"""Keep LAL's own error printing out of the way of ours."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_lal() -> Iterator[None]:
    """Stop LAL from printing; its errors still raise."""
    import lal

    level = lal.GetDebugLevel()
    lal.ClobberDebugLevel(0)
    try:
        yield
    finally:
        lal.ClobberDebugLevel(level)
