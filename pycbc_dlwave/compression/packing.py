"""Pack a set of waveforms into whole numbers, checking each against the largest mismatch.

A codec guesses each carrier, and the set's principal components hold what it misses. The
envelopes are then taken on the carriers as they will be decoded, so they absorb that rounding,
and get principal components of their own.

Both are weighted so that a small distance ``d`` between two rows is a mismatch of ``d**2 / 2``.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.compression.codecs import Codec
from pycbc_dlwave.compression.originals import Original
from pycbc_dlwave.compression.representation import LOG_SIZE, PHASE, SHAPE, knots_of, phase_design
from pycbc_dlwave.family.basis import Family

Item = TypeVar("Item")

CARRIER_STEP = 1.0
ENVELOPE_STEP = 1.2
"""Rounding steps, in units of the root of the largest mismatch."""
TRUNCATED_SHARES = (0.3, 0.3 / 8, 0.3 / 64, 0.3 / 512)
"""Of the largest mismatch, the most that leaving out components may cost a waveform. Each is tried
in turn, until every waveform keeps the limit."""
MAX_HALVINGS = 11
"""Of one waveform's envelope step. By then the rounding is no part of its mismatch."""
LEAST_WEIGHT = 1e-4
"""Of the mean. No knot is left wholly free, since another detector may hear it."""


def with_progress(items: Sequence[Item], step: str, *, shown: bool) -> Iterable[Item]:
    """Return waveforms to loop over, under a progress bar if that is asked for on a terminal."""
    return tqdm(items, step, unit="waveform", disable=None if shown else True, leave=False)


def _principal_axes(rows: np.ndarray) -> np.ndarray:
    """Return the principal axes of centred rows, the widest first."""
    if len(rows) < rows.shape[1] / 2:  # With few rows, this is the smaller problem.
        return np.linalg.svd(rows, full_matrices=False).Vh
    axes = np.linalg.eigh((rows.T @ rows).astype(float)).eigenvectors.T
    return axes[::-1].astype(rows.dtype)


def _as_stored(basis: np.ndarray) -> np.ndarray:
    """Round an envelope basis to float16, as the file holds it, so that the checks see that."""
    return basis.astype(np.float16).astype(np.float32)


@dataclass(frozen=True)
class PackedCarriers:
    """A set's carriers. Each is its codec's guess from `latent`, plus ``mean + codes @ basis``."""

    latent: np.ndarray
    mean: np.ndarray
    basis: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(
        cls, carriers: np.ndarray, family: Family, codec: Codec, weight: np.ndarray, step: float
    ) -> "PackedCarriers":
        """Round carriers to ``step`` radians of root-mean-square phase, weighted at the knots."""
        latent = codec.encode(carriers[:, SHAPE])
        misses = carriers.copy()
        misses[:, SHAPE] -= codec.decode(latent)
        misses[:, PHASE] %= 2 * np.pi
        mean = misses.mean(axis=0)

        # A root of the metric. An error in the log of the size costs as much as one of phase.
        design = phase_design(family.basis(knots_of(family))) * np.sqrt(weight)
        root = np.eye(carriers.shape[1])
        root[:LOG_SIZE, :LOG_SIZE] = np.linalg.qr(design.T).R.T
        weighted = (misses - mean) @ root
        axes = _principal_axes(weighted)
        codes = np.rint(weighted @ axes.T / step).astype(int)
        used = codes.any(axis=0)
        return cls(latent, mean, step * axes[used] @ np.linalg.inv(root), codes[:, used])

    def decode(self, codec: Codec) -> np.ndarray:
        """Return every carrier."""
        carriers = self.mean + self.codes @ self.basis
        carriers[:, SHAPE] += codec.decode(self.latent)
        return carriers


def _decode_envelope(
    mean: np.ndarray, basis: np.ndarray, codes: np.ndarray, halvings: int
) -> np.ndarray:
    steps = (codes / 2.0**halvings).astype(np.float32)
    return (mean + np.einsum("i,ij->j", steps, basis)).view(np.complex64)


@dataclass(frozen=True)
class PackedEnvelopes:
    """A set's envelopes. Each is ``mean + codes / 2**halvings @ basis``."""

    mean: np.ndarray
    basis: np.ndarray
    codes: np.ndarray
    halvings: np.ndarray
    """How often each waveform's step was halved, to bring it within the mismatch."""

    @classmethod
    def unchecked(cls, envelopes: np.ndarray, components: int, step: float) -> "PackedEnvelopes":
        """Round complex64 envelopes that have no originals to be checked against."""
        rows = envelopes.view(np.float32)
        mean = rows.mean(axis=0)
        axes = _principal_axes(rows - mean)[:components]
        codes = np.rint((rows - mean) @ axes.T / step).astype(int)
        return cls(mean, _as_stored(axes * step), codes, np.zeros(len(rows), int))

    def decode(self, index: int) -> np.ndarray:
        """Return one envelope."""
        return _decode_envelope(self.mean, self.basis, self.codes[index], self.halvings[index])


class _Components(NamedTuple):
    """A set's envelopes on their principal axes, before any rounding."""

    mean: np.ndarray
    basis: np.ndarray
    """Each row is one rounding step along an axis."""
    steps: np.ndarray
    """(waveforms, axes)."""
    worst_losses: np.ndarray
    """The largest mismatch that comes of leaving out every axis after each one."""

    def leading(self, max_loss: float) -> "_Components":
        """Return the fewest axes that leave no waveform with a greater mismatch."""
        count = np.count_nonzero(self.worst_losses > max_loss) + 1
        basis = _as_stored(self.basis[:count])
        return _Components(self.mean, basis, self.steps[:, :count], self.worst_losses[:count])


class _Rounded(NamedTuple):
    codes: np.ndarray
    halvings: int
    mismatch: float


@dataclass(frozen=True)
class _EnvelopePacker:
    """Packs the envelopes of waveforms on their decoded carriers."""

    originals: Sequence[Original]
    carriers: np.ndarray
    max_mismatch: float
    progress: bool

    def _indices(self, step: str) -> Iterable[int]:
        return with_progress(range(len(self.originals)), step, shown=self.progress)

    def decompose(self, weight: np.ndarray) -> _Components:
        """Take every envelope, and find their principal components."""
        # An envelope is held as real and imaginary parts by turns.
        rows = np.empty((len(self.originals), 2 * len(weight)), np.float32)
        for index in self._indices("envelopes"):
            rows[index] = self.originals[index].envelope(self.carriers[index]).view(np.float32)
        mean = rows.mean(axis=0)
        root = np.sqrt(np.repeat(weight, 2), dtype=np.float32)
        rows -= mean  # In place, since the largest bank's rows take 800 MB.
        rows *= root
        axes = _principal_axes(rows)
        power = np.einsum("ij,ij->i", rows, rows)
        projections = rows @ axes.T
        del rows
        worst_losses = (power[:, None] - np.cumsum(projections**2, axis=1)).max(axis=0) / 2
        step = ENVELOPE_STEP * np.sqrt(self.max_mismatch)
        projections /= step
        return _Components(mean, step * axes / root, projections, worst_losses)

    def round_one(self, components: _Components, index: int) -> _Rounded:
        """Round an envelope as coarsely as the mismatch allows, or else as finely as may be."""
        for halvings in range(MAX_HALVINGS + 1):
            codes = np.rint(components.steps[index] * 2.0**halvings).astype(int)
            envelope = _decode_envelope(components.mean, components.basis, codes, halvings)
            mismatch = self.originals[index].mismatch(self.carriers[index], envelope)
            if mismatch <= self.max_mismatch:
                break
        return _Rounded(codes, halvings, mismatch)

    def round_all(self, components: _Components) -> list[_Rounded]:
        """Round the envelopes in turn, and stop after one that misses the limit."""
        rounded = []
        for index in self._indices("checks"):
            rounded.append(self.round_one(components, index))
            if not rounded[-1].mismatch <= self.max_mismatch:
                break
        return rounded

    def pack(self, weight: np.ndarray) -> tuple[PackedEnvelopes, np.ndarray]:
        """Return the envelopes on as few axes as will do, and each waveform's mismatch."""
        components = self.decompose(weight)
        for share in TRUNCATED_SHARES:
            kept = components.leading(share * self.max_mismatch)
            rounded = self.round_all(kept)
            if rounded[-1].mismatch <= self.max_mismatch:
                codes, halvings, mismatches = map(np.array, zip(*rounded, strict=True))
                return PackedEnvelopes(kept.mean, kept.basis, codes, halvings), mismatches
            if len(kept.basis) == len(components.basis):
                break
        raise InputError(
            f"waveform {len(rounded) - 1} cannot be brought within a mismatch of "
            f"{self.max_mismatch:g}: its least is {rounded[-1].mismatch:.2g}; allow more, or leave "
            "that waveform out"
        )


def pack(
    originals: Sequence[Original],
    knot_power: np.ndarray,
    codec: Codec,
    max_mismatch: float,
    *,
    progress: bool,
) -> tuple[PackedCarriers, PackedEnvelopes, np.ndarray]:
    """Return the packed set and each waveform's mismatch.

    ``knot_power`` is a typical waveform's squared SNR at each knot, up to a factor.
    """
    weight = knot_power / knot_power.sum() + LEAST_WEIGHT / len(knot_power)
    carriers = PackedCarriers.of(
        np.array([original.carrier for original in originals]),
        originals[0].family,
        codec,
        weight,
        CARRIER_STEP * np.sqrt(max_mismatch),
    )
    packer = _EnvelopePacker(originals, carriers.decode(codec), max_mismatch, progress)
    envelopes, mismatches = packer.pack(weight)
    return carriers, envelopes, mismatches
