"""Find where a signal starts, if that is later than its data and its band do.

No merger starts suddenly, but a simulated one does: at 20 Hz, say, in noise that runs from 5 Hz.
"""

from typing import NamedTuple

import numpy as np

from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.newton import LEAST_POWER

LOG_PRIOR_ODDS = -7.0
"""Of an onset against none. A whole signal loses a part of its start once in exp(7), or 1,100."""
LEAST_SECONDS = 1.5
LEAST_SHARE = 0.125
"""So much of the template, in time and in power, must be left. Less would fit a glitch."""
PIECES = 12
"""The power before an onset is added up in this many pieces, whatever their phases."""
PRESENT_SHARE = 0.3
PRESENT_SIGMAS = 2.5
"""If they hold that share of what the template says, beyond that much noise, the signal is there,
and has only drifted out of phase with the template."""


class Onset(NamedTuple):
    """Where a signal starts."""

    frequency: float
    lost_share: float
    """Of the template's squared SNR, below that frequency."""


def find_onset(match: Match) -> Onset | None:
    """Return the start that best fits the data, if it is much better than the earliest."""
    track = match.track
    d_h = (track.real + 1j * track.imag) * track.taper
    h_h = track.power * track.taper**2
    return onset_in(d_h, h_h, track.times, match.family.grid.frequencies)


def onset_in(
    d_h: np.ndarray, h_h: np.ndarray, times: np.ndarray, frequencies: np.ndarray
) -> Onset | None:
    """Do the same, given the terms of (d|h) and (h|h), and their times from the merger."""
    d_h_after = np.cumsum(d_h[::-1], dtype=complex)[::-1]
    h_h_after = np.cumsum(h_h[::-1], dtype=float)[::-1] + LEAST_POWER
    squared_snrs = abs(d_h_after) ** 2 / h_h_after
    is_inspiral = (times < -LEAST_SECONDS) & (h_h_after > LEAST_SHARE * h_h_after[0])
    first = int(np.argmax(squared_snrs * is_inspiral))
    if (squared_snrs[first] - squared_snrs[0]) / 2 + LOG_PRIOR_ODDS <= 0:
        return None
    lost = h_h_after[0] - h_h_after[first]
    expected = squared_snrs[first] * lost / h_h_after[first]
    noise = 2 * np.sqrt(PIECES)
    if _excess_power(d_h[:first], h_h[:first]) > PRESENT_SHARE * expected + PRESENT_SIGMAS * noise:
        return None
    return Onset(float(frequencies[first]), float(lost / h_h_after[0]))


def _excess_power(d_h: np.ndarray, h_h: np.ndarray) -> float:
    """Return the squared SNRs of pieces of equal power, less the 2 that noise gives each."""
    running = np.cumsum(h_h, dtype=float)
    starts = np.unique(np.searchsorted(running, running[-1] * np.arange(PIECES) / PIECES))
    powers = abs(np.add.reduceat(d_h, starts)) ** 2 / (np.add.reduceat(h_h, starts) + LEAST_POWER)
    return float(np.sum(powers - 2))
