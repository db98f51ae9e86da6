"""A scratch file of float64 samples, for what should not be kept in memory."""

import tempfile
import threading
import weakref

import numpy as np


class Spool:
    """Samples that are appended once and read back by index. The file goes with the object."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by the finalizer)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.size = 0

    def append(self, samples: np.ndarray) -> int:
        """Add samples at the end, and return the index of the first."""
        with self._lock:
            first = self.size
            self._file.seek(8 * first)
            self._file.write(np.ascontiguousarray(samples, dtype=np.float64).data)
            self.size += samples.size
        return first

    def fetch(self, first: int, stop: int) -> np.ndarray:
        """Return the samples from one index up to another."""
        with self._lock:
            self._file.seek(8 * first)
            return np.frombuffer(self._file.read(8 * (stop - first)))
