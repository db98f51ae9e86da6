"""Narrow bands, in each of which one short slice holds a chirp's passage.

A chirp that crosses a band w Hz wide in T seconds needs w T Fourier points there. So the bands are
as narrow as lets the lightest binary cross each within `SLICE` samples. A whole signal from 5 Hz
then takes 7,000 points, whatever its mass and whenever it merges.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.post_newtonian import seconds_before_merger
from pycbc_dlwave.types.psd import FrequencyBand

SLICE = 128
"""Complex samples in a slice of any band."""
INNER = slice(SLICE // 8, SLICE - SLICE // 8)
"""The Fourier points of a slice that belong to its band. Its filter rolls off over the others."""
POINTS = INNER.stop - INNER.start
SAMPLE_STEP = 8
"""A band's length is a multiple of this, so that `INNER` holds whole bins of the transform."""
MAX_RELATIVE_RATE = 0.4
"""Of a band's frequency. It keeps the highest slices long enough for an uncertain merger."""
BIN_WIDTH = 0.036
"""In log frequency. Templates that fit the same data differ by little across a bin."""
LEAD_SECONDS = 6
"""Each band's series starts this long before its strain, in the middle of the padding."""


class Transform(NamedTuple):
    """A Fourier transform of strain, and the frequencies that are taken from it."""

    band: FrequencyBand
    start: float
    """Of the strain, in seconds on the layout's clock."""
    duration: int


class Band(NamedTuple):
    """A complex series that carries some consecutive bins of a transform."""

    transform: int
    first_bin: int
    """The one that is shifted to zero frequency."""
    size: int
    """Bins, and so samples."""

    @property
    def inner_bins(self) -> slice:
        """The bins that it passes whole. Those of the next band follow on."""
        return slice(self.first_bin + self.size // 8, self.first_bin + self.size - self.size // 8)


def window(size: int) -> np.ndarray:
    """Return a band's gain at that many frequencies across it."""
    eighths = 8 * np.arange(size) / size
    return (ramp(eighths) * ramp(8 - eighths)).astype(np.float32)


def _cut_into_bands(index: int, transform: Transform, lightest: float) -> list[Band]:
    duration = transform.duration
    low, high = (round(edge * duration) for edge in transform.band)
    bands = []
    while low < high:
        frequency = low / duration
        sweep = 3 / 8 * frequency / seconds_before_merger(lightest, frequency)  # Hz a second.
        rate = min(math.sqrt(SLICE * sweep), MAX_RELATIVE_RATE * frequency)
        steps = max(int(rate * duration), SLICE) // SAMPLE_STEP
        steps = fft.prev_fast_len(steps)
        to_the_end = math.ceil((high - low) * SLICE / POINTS / SAMPLE_STEP)
        size = SAMPLE_STEP * max(min(steps, fft.next_fast_len(to_the_end)), SLICE // SAMPLE_STEP)
        bands.append(Band(index, low - size // 8, size))
        low = bands[-1].inner_bins.stop
    return bands


@dataclass(frozen=True, eq=False)
class Layout:
    """The bands of one or two transforms, from the lowest up, and a family's phases on them."""

    family: Family
    transforms: tuple[Transform, ...]
    bands: tuple[Band, ...]

    def _of_transforms(self, name: str) -> np.ndarray:
        return np.array([getattr(self.transforms[band.transform], name) for band in self.bands])

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each band's samples."""
        return np.array([band.size for band in self.bands])

    @cached_property
    def rates(self) -> np.ndarray:
        """Each band's samples a second."""
        return self.sizes / self._of_transforms("duration")

    @cached_property
    def starts(self) -> np.ndarray:
        """The time of each band's first sample."""
        return self._of_transforms("start") - LEAD_SECONDS

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each band starts when all lie end to end, with a slice of zeros round each."""
        return np.cumsum([SLICE, *(self.sizes + SLICE)])

    def samples_of(self, index: int) -> slice:
        """Return the place of one band among them."""
        return slice(self.offsets[index], self.offsets[index] + self.sizes[index])

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Of the Fourier points of each band's slices: (bands, `SLICE`)."""
        lowest = [band.first_bin for band in self.bands] / self._of_transforms("duration")
        return lowest[:, None] + self.rates[:, None] * np.arange(SLICE) / SLICE

    @cached_property
    def points(self) -> np.ndarray:
        """The frequencies of the `INNER` points, end to end."""
        return self.frequencies[:, INNER].ravel()

    @cached_property
    def is_own(self) -> np.ndarray:
        """Whether each of `points` lies below the end of its transform's share."""
        ends = self._of_transforms("band")[:, 1]
        return self.points < np.repeat(ends, POINTS)

    def known(self, frequencies: np.ndarray) -> np.ndarray:
        """Return frequencies, held within those at which the family's phases are known."""
        return frequencies.clip(*self.family.knots[[0, -1]])

    @cached_property
    def phases(self) -> np.ndarray:
        """The family's at `points`, with time counted from each band's first sample."""
        rows = self.family.basis(self.known(self.points))
        rows[0] -= 2 * np.pi * self.points * np.repeat(self.starts, POINTS)
        return rows

    @cached_property
    def middle_delays(self) -> np.ndarray:
        """The family's `delays`, midway in time through each band."""
        ends = self.known(self.frequencies[:, [INNER.start, INNER.stop]])
        return self.family.delays(ends).mean(axis=-1)

    @cached_property
    def bin_starts(self) -> np.ndarray:
        """The first of `points` in each bin, and last their number. No bin leaves its band."""
        widths = np.log(self.frequencies[:, INNER.stop] / self.frequencies[:, INNER.start])
        starts = [
            index * POINTS + np.linspace(0, POINTS, count, endpoint=False).astype(int)
            for index, count in enumerate(np.ceil(widths / BIN_WIDTH).astype(int))
        ]
        return np.concatenate([*starts, [len(self.points)]])

    @cached_property
    def bin_bands(self) -> np.ndarray:
        """The band that each bin lies in."""
        return self.bin_starts[:-1] // POINTS

    def to_bins(self, values: np.ndarray) -> np.ndarray:
        """Sum values at `points`, their last axis, in bins."""
        return np.add.reduceat(values, self.bin_starts[:-1], axis=-1)

    @cached_property
    def bin_frequencies(self) -> np.ndarray:
        """The mean frequency of each bin."""
        return self.to_bins(self.points) / np.diff(self.bin_starts)

    @cached_property
    def bin_basis(self) -> np.ndarray:
        """Each basis vector's mean in each bin."""
        return self.to_bins(self.phases[1:]) / np.diff(self.bin_starts)

    @cached_property
    def bin_delays(self) -> np.ndarray:
        """The family's `delays` at the first and the last point of each bin: (rows, 2, bins)."""
        ends = self.points[np.array([self.bin_starts[:-1], self.bin_starts[1:] - 1])]
        return self.family.delays(self.known(ends))

    def bands_in(self, band: FrequencyBand) -> slice:
        """Return the bands that share frequencies with a range."""
        first = np.searchsorted(self.frequencies[:, INNER.stop], band.low, "right")
        stop = np.searchsorted(self.frequencies[:, INNER.start], band.high)
        return slice(int(first), int(max(stop, first)))

    def bins_of(self, bands: slice) -> slice:
        """Return the bins of a run of bands."""
        return slice(*np.searchsorted(self.bin_bands, [bands.start, bands.stop]).tolist())


@lru_cache(maxsize=8)
def layout_of(family: Family, transforms: tuple[Transform, ...]) -> Layout:
    """Cut transforms, which follow one another in frequency, into bands."""
    lightest, _ = family.chirp_mass_range
    bands = [
        band
        for index, transform in enumerate(transforms)
        for band in _cut_into_bands(index, transform, lightest)
    ]
    return Layout(family, transforms, tuple(bands))
