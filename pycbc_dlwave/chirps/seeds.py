"""The first step of the finder: filter a narrow band with a coarse lattice of chirps.

Seeds of like chirp mass form a group. Taking the group's mean chirp out of a 32 s slice
leaves each of them under a second long, so they are filtered on a 4 s block of it.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from keras import ops

from pycbc_dlwave.chirps.chirp import phasor
from pycbc_dlwave.chirps.family import N_COORDINATES, load_family
from pycbc_dlwave.common.backend import Tensor, compiled, multiply
from pycbc_dlwave.conditioning.strain import Span
from pycbc_dlwave.conditioning.subbands import SEED_BAND, SLICE_SIZE, TICKS_PER_SECOND, Conditioned

BLOCK_SIZE = 512
BLOCK_STEP_SECONDS = 3
"""The middle of a block, where no seed wraps round."""
SEEDS_PER_PEAK = 4
"""Only the loudest of this many neighbours is grown. With more, a side lobe can hide the peak."""


@dataclass(frozen=True)
class Seeds:
    """Starting points for the fit, loudest first."""

    anchors: np.ndarray
    coordinates: np.ndarray


@cache
def _filters() -> tuple[Tensor, ...]:
    """Return each group's mean chirp and each seed's remainder, as real and imaginary parts."""
    family = load_family()
    basis = family.basis(SEED_BAND.frequencies)
    centres = family.seeds.mean(axis=1)
    # The delay moves the first time that is searched to the start of the block.
    delay = -np.pi * BLOCK_STEP_SECONDS * (SEED_BAND.frequencies - SEED_BAND.carrier)
    stride = SLICE_SIZE // BLOCK_SIZE
    groups = phasor(basis[0] + centres @ basis[1:])
    rests = phasor((family.seeds - centres[:, None]) @ basis[1:, ::stride] + delay[::stride])
    parts = groups.real, groups.imag, rests.real, rests.imag
    return tuple(ops.convert_to_tensor(np.ascontiguousarray(part)) for part in parts)


def _inverse_fft(real: Tensor, imag: Tensor) -> tuple[Tensor, Tensor]:
    """Sum, with no normalisation. Swapping the parts reverses a transform's direction."""
    imag, real = ops.fft((imag, real))
    return real, imag


@compiled
def _filter_block(
    real: Tensor, imag: Tensor, searched: Tensor, filters: tuple[Tensor, ...]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each run of neighbouring seeds' peak power, and the sample and seed that have it."""
    compressed = _inverse_fft(*multiply(real, imag, *filters[:2]))
    half = BLOCK_SIZE // 2
    block = ops.fft(tuple(ops.concatenate([x[:, :half], x[:, -half:]], 1) for x in compressed))
    real, imag = _inverse_fft(*multiply(block[0][:, None], block[1][:, None], *filters[2:]))
    power = ops.reshape(real * real + imag * imag, (-1, SEEDS_PER_PEAK, BLOCK_SIZE))
    loudest = ops.max(power, axis=1) * searched
    sample = ops.argmax(loudest, axis=1)
    at_peak = ops.take(ops.reshape(power, (-1,)), _row_starts(power.shape) + sample[:, None])
    return ops.max(at_peak, axis=1), sample, ops.argmax(at_peak, axis=1)


def _row_starts(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(0, math.prod(shape), shape[-1], dtype=np.int32).reshape(shape[:-1])


def find_seeds(data: Conditioned, mergers: Span, count: int) -> Seeds:
    """Return the ``count`` loudest seeds that merge within a span."""
    first = np.floor(mergers.start * TICKS_PER_SECOND) / TICKS_PER_SECOND
    starts = np.arange(first, mergers.end, BLOCK_STEP_SECONDS)
    slices = data.slices(SEED_BAND, starts + BLOCK_STEP_SECONDS / 2)
    offsets = np.arange(BLOCK_SIZE) / SEED_BAND.rate
    searched = (offsets < BLOCK_STEP_SECONDS) & (starts[:, None] + offsets <= mergers.end)
    peaks = [
        _filter_block(block.real.copy(), block.imag.copy(), mask, _filters())
        for block, mask in zip(slices, searched.astype(np.float32), strict=True)
    ]
    power, sample, seed = map(np.array, zip(*peaks, strict=True))

    best = np.unravel_index(np.argsort(-power, axis=None, kind="stable")[:count], power.shape)
    block, run = best
    times = starts[block] + offsets[sample[best]]
    anchors = np.round(times * TICKS_PER_SECOND) / TICKS_PER_SECOND
    coordinates = load_family().seeds.reshape(-1, SEEDS_PER_PEAK, N_COORDINATES)[run, seed[best]]
    coordinates[:, -1] += times - anchors
    return Seeds(anchors, coordinates)
