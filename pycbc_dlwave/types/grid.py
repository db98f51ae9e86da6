"""The multiband frequency grid on which templates are compared with data.

A chirp spends minutes at low frequencies and milliseconds at high ones. A long slice of a narrow
sub-band and a short slice of a wide one hold all of it in 13,000 Fourier points, where one
transform of the strain takes 230,000.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pycbc_dlwave.types.psd import FrequencyBand

SLICE_SIZE = 4096
"""Complex samples in a slice of any sub-band."""
TICKS_PER_SECOND = 32
"""Slices are anchored on this grid of times, which is a whole sample in every sub-band."""
POINTS_PER_BIN = 64
"""Once a template's phase is taken out of the data, this many points are summed into a bin."""


@dataclass(frozen=True)
class SubBand:
    """A range of frequencies, in Hz, and the complex time series that carries it."""

    low: int
    high: int
    shift: int
    """The frequency that is shifted to zero."""
    rate: int
    """Complex samples a second: a power of two, and no fewer than `TICKS_PER_SECOND`."""
    trail: float
    """Seconds that a slice runs on after its anchor, which are rounded to whole ticks."""

    @property
    def limits(self) -> FrequencyBand:
        """From `low` to `high`."""
        return FrequencyBand(self.low, self.high)

    @property
    def points(self) -> slice:
        """The Fourier points of a slice that lie between `low` and `high`."""
        per_hz = SLICE_SIZE // self.rate
        return slice((self.low - self.shift) * per_hz, (self.high - self.shift) * per_hz)

    @property
    def delta_f(self) -> float:
        """The spacing of a slice's Fourier points, in Hz."""
        return self.rate / SLICE_SIZE

    @property
    def frequencies(self) -> np.ndarray:
        """The frequencies of `points`."""
        return self.shift + np.arange(SLICE_SIZE)[self.points] * self.delta_f


@dataclass(frozen=True)
class LongBand:
    """A range of frequencies in which a signal outlasts the slices of a sub-band.

    All templates share its one slice, which is the last `seconds` of the data.
    """

    low: int
    high: int
    seconds: int
    """A multiple of `POINTS_PER_BIN`."""
    carrier: SubBand
    """The sub-band whose series holds it."""

    @property
    def points(self) -> slice:
        """The Fourier points of the slice that lie between `low` and `high`."""
        shift = self.carrier.shift
        return slice((self.low - shift) * self.seconds, (self.high - shift) * self.seconds)

    @property
    def delta_f(self) -> float:
        """The spacing of those points, in Hz."""
        return 1 / self.seconds

    @property
    def frequencies(self) -> np.ndarray:
        """The frequencies of `points`."""
        return np.arange(self.low * self.seconds, self.high * self.seconds) / self.seconds


@dataclass(frozen=True)
class MultibandGrid:
    """The sub-bands of a waveform family. Each holds a whole number of bins."""

    sub_bands: tuple[SubBand, ...]
    """End to end, from the lowest frequency up."""
    coarse_band: SubBand
    """What the coarse bank filters."""
    early_band: SubBand
    """What early warning's coarse bank filters."""
    long_bands: tuple[LongBand, ...] = ()
    """These take the place of the lowest sub-bands, where a signal is followed for hours."""

    def long_bands_in(self, carrier: SubBand) -> list[LongBand]:
        """Return the long bands that take the place of a sub-band, if any do."""
        return [band for band in self.long_bands if band.carrier == carrier]

    @cached_property
    def _bands(self) -> tuple[SubBand | LongBand, ...]:
        return (*self.long_bands, *(x for x in self.sub_bands if not self.long_bands_in(x)))

    def long_band(self, low: int, high: int, seconds: float) -> LongBand:
        """Return a band whose slice lasts at least that long. It must lie in one sub-band."""
        (carrier,) = (band for band in self.sub_bands if band.low <= low < band.high)
        return LongBand(low, high, POINTS_PER_BIN * math.ceil(seconds / POINTS_PER_BIN), carrier)

    @cached_property
    def frequencies(self) -> np.ndarray:
        """The grid's points, in Hz."""
        return np.concatenate([band.frequencies for band in self._bands])

    @cached_property
    def widths(self) -> np.ndarray:
        """The width of each point, in Hz."""
        return np.concatenate(
            [np.full(len(band.frequencies), band.delta_f) for band in self._bands]
        )

    @cached_property
    def bin_frequencies(self) -> np.ndarray:
        """The mean frequency of each bin."""
        return to_bins(self.frequencies) / POINTS_PER_BIN

    def points_of(self, bands: Sequence[SubBand]) -> slice:
        """Return the points that lie in a run of consecutive sub-bands."""
        first, stop = np.searchsorted(self.frequencies, [bands[0].low, bands[-1].high])
        return slice(int(first), int(stop))

    def covering(self, low: float, high: float) -> tuple[SubBand, ...]:
        """Return the sub-bands that share frequencies with a range."""
        return tuple(band for band in self.sub_bands if band.low < high and band.high > low)


def to_bins(values: Any, library: Any = np) -> Any:
    """Sum values along a grid, their last axis, into its bins, with NumPy or ``keras.ops``."""
    return library.sum(library.reshape(values, (*values.shape[:-1], -1, POINTS_PER_BIN)), axis=-1)
