"""The first step of the finder: filter a narrow band with a coarse lattice of chirps.

Seeds of like chirp mass form a group. Taking the group's mean chirp out of a slice leaves each
of them short, so they are filtered on an eighth of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, multiply, on_device, to_host
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.multiband import EARLY_BAND, SEED_BAND
from pycbc_dlwave.family.constants import N_COEFFICIENTS
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.finder.tracks import Stack, Templates, slices
from pycbc_dlwave.types.grid import SLICE_SIZE, TICKS_PER_SECOND, SubBand
from pycbc_dlwave.types.span import Span

BLOCK_SIZE = 512
BLOCK_STEP = 384
"""The middle of a block, where no seed wraps round."""
SEEDS_PER_PEAK = 4
"""Only the loudest of this many neighbours is grown. With more, a side lobe can hide the peak."""


def _inverse_fft(real: Tensor, imag: Tensor) -> tuple[Tensor, Tensor]:
    """Sum, with no normalisation. Swapping the parts reverses a transform's direction."""
    imag, real = ops.fft((imag, real))
    return real, imag


@dataclass(frozen=True)
class Peaks:
    """The peak of each run of neighbouring seeds, in each block: (blocks, runs)."""

    power: np.ndarray
    """The filter's squared output, which over the band's share of the power is a squared SNR."""
    times: np.ndarray
    seeds: np.ndarray
    lattice: "Lattice"

    def best(self, scores: np.ndarray, count: int, stretch: int = 0) -> Templates:
        """Return the peaks of the highest scores, in order."""
        best = np.argsort(-scores, axis=None, kind="stable")[:count]
        times = self.times.flat[best]
        anchors = np.round(times * TICKS_PER_SECOND) / TICKS_PER_SECOND
        coefficients = self.lattice.runs[best % scores.shape[1], self.seeds.flat[best]]
        coefficients[:, -1] += times - anchors
        return Templates(
            np.full(len(best), stretch), anchors, coefficients, np.zeros(len(best), int)
        )


@dataclass(frozen=True)
class Lattice:
    """Seeds, and the band that they filter."""

    band: SubBand
    field: str
    """Of the family, which holds their coordinates."""

    @property
    def block_seconds(self) -> float:
        """The merger times that one block covers."""
        return BLOCK_STEP / self.band.rate

    @cached_property
    def runs(self) -> np.ndarray:
        """Coordinates of the seeds: (runs, `SEEDS_PER_PEAK`, coordinates)."""
        return getattr(load_family(), self.field).reshape(-1, SEEDS_PER_PEAK, N_COEFFICIENTS)

    @cached_property
    def _filters(self) -> tuple[Tensor, ...]:
        """Each group's mean chirp and each seed's remainder, as real and imaginary parts."""
        seeds, band = getattr(load_family(), self.field), self.band
        basis, centres = load_family().basis(band.frequencies), seeds.mean(axis=1)
        # The delay moves the first time that is searched to the start of the block.
        delay = -np.pi * self.block_seconds * (band.frequencies - band.shift)
        stride = SLICE_SIZE // BLOCK_SIZE
        groups = phasor(basis[0] + centres @ basis[1:])
        rests = phasor((seeds - centres[:, None]) @ basis[1:, ::stride] + delay[::stride])
        parts = groups.real, groups.imag, rests.real, rests.imag
        return tuple(ops.convert_to_tensor(np.ascontiguousarray(part)) for part in parts)

    def _block(
        self, series: Tensor, place: Tensor, searched: Tensor, filters: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each run's peak power, and the sample and the seed that have it."""
        spectrum = slices(series, [self.band], place[:1], place[1:])
        compressed = _inverse_fft(*multiply(*spectrum, *filters[:2]))
        half = BLOCK_SIZE // 2
        block = ops.fft(tuple(ops.concatenate([x[:, :half], x[:, -half:]], 1) for x in compressed))
        real, imag = _inverse_fft(*multiply(block[0][:, None], block[1][:, None], *filters[2:]))
        power = ops.reshape(real * real + imag * imag, (-1, SEEDS_PER_PEAK, BLOCK_SIZE))
        sample = ops.argmax(ops.max(power, axis=1) * searched, axis=1)
        starts = np.arange(0, math.prod(power.shape), BLOCK_SIZE, dtype=np.int32)
        rows = starts.reshape(-1, SEEDS_PER_PEAK) + sample[:, None]
        at_peak = ops.take(ops.reshape(power, (-1,)), rows) / BLOCK_SIZE**2
        return ops.max(at_peak, axis=1), sample, ops.argmax(at_peak, axis=1)

    @cached_property
    def _graph(self) -> Callable[..., tuple[Tensor, ...]]:
        return on_device(lambda *arguments: self._block(*arguments))

    def peaks(self, stack: Stack, spans: Sequence[Span]) -> list[Peaks]:
        """Filter each stretch of a stack for mergers within its span."""
        offsets, started = np.arange(BLOCK_SIZE) / self.band.rate, []
        for stretch, span in enumerate(spans):
            first = np.floor(span.start * TICKS_PER_SECOND) / TICKS_PER_SECOND
            starts = np.arange(first, span.end, self.block_seconds)
            ticks = np.round((starts + self.block_seconds / 2) * TICKS_PER_SECOND)
            masks = (offsets < self.block_seconds) & (starts[:, None] + offsets <= span.end)
            blocks = [
                self._graph(stack.series, np.array([stretch, tick], "i4"), mask, self._filters)
                for tick, mask in zip(ticks, masks.astype(np.float32), strict=True)
            ]
            started.append((starts, blocks))
        found = []
        for starts, blocks in started:  # Read last, so that a GPU never waits for the host.
            power, sample, seed = map(np.array, zip(*to_host(blocks), strict=True))
            found.append(Peaks(power, starts[:, None] + offsets[sample], seed, self))
        return found


SEEDS = Lattice(SEED_BAND, "coarse_templates")
EARLY_SEEDS = Lattice(EARLY_BAND, "early_templates")
