"""The first step of the finder: filter a narrow band with a coarse lattice of chirps.

Seeds of like chirp mass form a group. Taking the group's mean chirp out of a 32 s slice
leaves each of them under a second long, so they are filtered on a 4 s block of it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from keras import ops

from pycbc_dlwave.chirps.chirp import phasor
from pycbc_dlwave.chirps.family import load_family
from pycbc_dlwave.common.backend import Tensor, compiled, multiply
from pycbc_dlwave.conditioning.strain import Span
from pycbc_dlwave.conditioning.subbands import SEED_BAND, SLICE_SIZE, TICKS_PER_SECOND, Conditioned

BLOCK_SIZE = 512
BLOCK_STEP_SECONDS = 3
"""The middle of a block, where no seed wraps round."""
_STEP_SIZE = BLOCK_STEP_SECONDS * SEED_BAND.rate


@dataclass(frozen=True)
class Seeds:
    """Starting points for the fit, loudest first."""

    anchors: np.ndarray
    coordinates: np.ndarray
    snr: np.ndarray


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
    """Return, for each group, its peak power and the sample and seed that have it."""
    compressed = _inverse_fft(*multiply(real, imag, *filters[:2]))
    half = BLOCK_SIZE // 2
    block = ops.fft(tuple(ops.concatenate([x[:, :half], x[:, -half:]], 1) for x in compressed))
    real, imag = _inverse_fft(*multiply(block[0][:, None], block[1][:, None], *filters[2:]))
    power = real * real + imag * imag
    loudest = ops.max(power, axis=1) * searched
    sample = ops.argmax(loudest, axis=1)
    seed = ops.argmax(ops.take_along_axis(power, sample[:, None, None], axis=2)[..., 0], axis=1)
    return ops.max(loudest, axis=1) / BLOCK_SIZE**2, sample, seed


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
    block, group = best
    times = starts[block] + offsets[sample[best]]
    anchors = np.round(times * TICKS_PER_SECOND) / TICKS_PER_SECOND
    coordinates = load_family().seeds[group, seed[best]]
    coordinates[:, -1] += times - anchors
    share = data.weighting.power_at(np.mean([SEED_BAND.low, SEED_BAND.high]), SEED_BAND.rate)
    return Seeds(anchors, coordinates, np.sqrt(power[best] / share))
