"""Evaluate sources of a family at any frequencies, with NumPy or on the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pycbc_dlwave.family.amplitude import amplitude, taper
from pycbc_dlwave.family.basis import Family


class Chirps(NamedTuple):
    """Waveforms ``f ** (-7 / 6) * size * exp(-1j * phase)``. Each is (sources, frequencies)."""

    size: Any
    """With the cut-off at merger."""
    phase: Any
    times: Any
    """When each frequency is crossed, in seconds from time zero."""


def evaluate_chirps(
    family: Family,
    coefficients: Any,
    derived: Any,
    frequencies: np.ndarray,
    library: Any = np,
    matmul: Callable[[Any, Any], Any] = np.matmul,
) -> Chirps:
    """Return sources' waveforms, with phases as precise as their coefficients.

    On the device, ``library`` is ``keras.ops`` and ``matmul`` is `precise_matmul`.
    """

    def combine(table: np.ndarray) -> Any:
        rows = library.array(table, coefficients.dtype)
        return rows[0] + matmul(coefficients, rows[1:])

    size = amplitude(derived, frequencies, library) * taper(derived, frequencies, library=library)
    return Chirps(size, combine(family.basis(frequencies)), combine(family.delays(frequencies)))
