"""Power spectral densities, and ranges of frequency."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.errors import InputError

DYNAMIC_RANGE_FACTOR = 2.0**69
"""PyCBC's ``DYN_RANGE_FAC``, which brings strain into the range of float32."""


class FrequencyBand(NamedTuple):
    """A range of frequencies, in Hz."""

    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g} Hz"


@dataclass(frozen=True)
class Psd:
    """A one-sided power spectral density, in strain squared per Hz, at rising frequencies."""

    frequencies: np.ndarray
    values: np.ndarray
    origin: str
    """Where the curve came from, in words."""

    def at(self, frequencies: np.ndarray) -> np.ndarray:
        """Interpolate the PSD's positive points, linearly in log frequency and log power."""
        known = (self.frequencies > 0) & (self.values > 0)
        logs = np.interp(
            np.log(frequencies), np.log(self.frequencies[known]), np.log(self.values[known])
        )
        return np.exp(logs)

    def usable_in(self, band: FrequencyBand) -> "Psd":
        """Keep the points in ``band`` and the nearest one either side, which must be positive.

        Zeros or infinities at its ends are how PyCBC marks where a curve stops.
        """
        first = max(int(np.searchsorted(self.frequencies, band.low, "right")) - 1, 0)
        stop = int(np.searchsorted(self.frequencies, band.high, "left")) + 1
        valid = (self.values > 0) & (self.values < np.inf) & (self.frequencies > 0)
        if not valid.any():
            raise InputError(
                f"the noise curve ({self.origin}) is zero everywhere; float32, or too few decimal "
                "places, rounds a PSD to zero, so save it in float64 or with exponents"
            )
        ends = np.flatnonzero(valid)[[0, -1]]
        kept = slice(max(first, ends[0]), min(stop, ends[1] + 1))
        if kept.stop - kept.start < 2:
            kept = slice(ends[0], ends[1] + 1)
        elif not valid[kept].all():
            bad = kept.start + np.flatnonzero(~valid[kept])
            raise InputError(
                f"the noise curve ({self.origin}) is zero, negative or not finite at {len(bad)} "
                f"points inside the band, first {self.values[bad[0]]:g} at "
                f"{self.frequencies[bad[0]]:g} Hz; mend them, or move the frequency cutoffs"
            )
        return Psd(self.frequencies[kept], self.values[kept], self.origin)
