"""The paper's figure of merit."""

import numpy as np


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Eq. 22 along the last axis, maximised over nothing; 0 where a series is empty."""
    norm = np.sqrt(_inner(first, first)) * np.sqrt(_inner(second, second))
    return _inner(first, second) / np.where(norm > 0, norm, 1)


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", first, second, dtype=float)
