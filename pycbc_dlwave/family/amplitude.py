"""A template's derived parameters, and the amplitude that they give it."""

from typing import Any

import numpy as np

# The columns of an array of derived parameters.
CHIRP_TERM = 0
"""The chirp mass to the power -5/3, in which the phase is linear at leading order."""
TIME_OFFSET = 1
"""The coefficient of the time shift, less the merger time."""
LOG_CUT_OFF = 2
"""The log of the frequency, in Hz, at which the waveform ends."""
AMPLITUDE_TERMS = slice(3, None)

AMPLITUDE_POWERS = np.array([2, 3, 4, 6]) / 3
"""The log of the amplitude is a sum of these post-Newtonian powers of the frequency in kHz."""
LOG_AMPLITUDE_RANGE = (-1.0, 0.05)
"""Bounds that sum where it is extrapolated past the cut-off."""
CUT_OFF_WIDTH = 0.018
"""Logistic width, in log frequency, of the taper that ends the waveform at merger."""


def amplitude_terms(frequencies: np.ndarray) -> np.ndarray:
    """Return the functions that the log of the amplitude is a sum of: (terms, frequencies)."""
    return (frequencies / 1000) ** AMPLITUDE_POWERS[:, None]


def amplitude(derived: Any, frequencies: np.ndarray, library: Any = np) -> Any:
    """Return the amplitude over ``f ** (-7 / 6)``, before the cut-off: (..., frequencies).

    ``library`` is NumPy or ``keras.ops``; importing this module must not load Keras.
    """
    terms = amplitude_terms(frequencies).astype(np.float32)
    log_amplitude = library.einsum("...i,ij->...j", derived[..., AMPLITUDE_TERMS], terms)
    return library.exp(library.clip(log_amplitude, *LOG_AMPLITUDE_RANGE))


def taper(
    derived: Any, frequencies: np.ndarray, width: Any = CUT_OFF_WIDTH, library: Any = np
) -> Any:
    """Return the cut-off at merger, which falls from 1 to 0: (..., frequencies)."""
    below = derived[..., LOG_CUT_OFF, None] - np.log(frequencies).astype(np.float32)
    return (1 + library.tanh(below / (2 * width))) / 2
