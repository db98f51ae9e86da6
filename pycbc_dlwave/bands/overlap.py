"""The paper's figure of merit."""

import numpy as np


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Eq. 22 along the last axis, maximised over nothing; 0 where a series is empty."""
    product, *energies = (
        np.einsum("...i,...i", a, b, dtype=float)
        for a, b in ((first, second), (first, first), (second, second))
    )
    norm = np.sqrt(energies[0]) * np.sqrt(energies[1])
    return product / np.where(norm > 0, norm, 1)
