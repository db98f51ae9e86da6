"""Turn large phases into complex numbers."""

import numpy as np


def phasor(phase: np.ndarray) -> np.ndarray:
    """Return ``exp(1j * phase)`` in single precision, wrapping the phase in double first."""
    turns = phase / (2 * np.pi)
    wrapped = ((turns - np.rint(turns)) * (2 * np.pi)).astype(np.float32)
    result = np.empty(phase.shape, dtype=np.complex64)
    result.real = np.cos(wrapped)
    result.imag = np.sin(wrapped)
    return result
