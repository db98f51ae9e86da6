"""Pack a set of waveforms into whole numbers, checking each against the largest mismatch.

A codec guesses each carrier, and the set's principal components hold what it misses. The
envelopes are then taken on the carriers as they will be decoded, so they absorb that rounding,
and get principal components of their own.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.compression.codecs import Codec, Linear
from pycbc_dlwave.compression.representation import CARRIER_SIZE, KNOTS, PHASE, Original
from pycbc_dlwave.family.constants import N_VECTORS
from pycbc_dlwave.family.file import load_family

CARRIER_STEP = 1.0
ENVELOPE_STEP = 1.2
"""Rounding steps, in units of the root of the largest mismatch."""
TRUNCATED_SHARE = 0.3
"""Of the largest mismatch, the most that leaving out components may cost a waveform."""
MAX_HALVINGS = 12
FINE_COMPONENTS, FINE_CARRIER_STEP, FINE_ENVELOPE_STEP = 128, 1e-4, 0.05
LEAST_WEIGHT = 1e-4
"""Of the mean. No knot is left wholly free, since another detector may hear it."""


@dataclass(frozen=True)
class Packed:
    """A set of waveforms. Each array of codes has a row for each."""

    latent: np.ndarray
    carrier_mean: np.ndarray
    carrier_basis: np.ndarray
    carrier_codes: np.ndarray
    envelope_mean: np.ndarray
    """Real and imaginary parts by turns, as the basis has them."""
    envelope_basis: np.ndarray
    envelope_codes: np.ndarray
    halvings: np.ndarray
    """How often each waveform's envelope step was halved, to bring it within the mismatch."""

    @classmethod
    def holding(cls, carriers: np.ndarray, envelopes: np.ndarray) -> "Packed":
        """Pack waveforms that have no originals to be checked against, with negligible loss."""
        weight, rows = np.full(len(KNOTS), 1 / len(KNOTS)), envelopes.view(np.float32)
        mean, halvings = rows.mean(axis=0), np.zeros(len(rows), int)
        axes = _components(rows - mean)[:FINE_COMPONENTS]
        basis = (axes * FINE_ENVELOPE_STEP).astype(np.float16).astype(np.float32)
        codes = np.rint((rows - mean) @ axes.T / FINE_ENVELOPE_STEP).astype(int)
        carrier_parts = _pack_carriers(carriers, weight, FINE_CARRIER_STEP)
        return cls(Linear().encode(carriers), *carrier_parts, mean, basis, codes, halvings)

    def carriers(self, codec: Codec) -> np.ndarray:
        """Decode every carrier."""
        guess = np.pad(codec.decode(self.latent), [(0, 0), (0, CARRIER_SIZE - N_VECTORS)])
        return guess + self.carrier_mean + self.carrier_codes @ self.carrier_basis

    def envelope(self, index: int) -> np.ndarray:
        """Decode one envelope."""
        codes = (self.envelope_codes[index] / 2.0 ** self.halvings[index]).astype(np.float32)
        return (self.envelope_mean + np.einsum("i,ij->j", codes, self.envelope_basis)).view(
            np.complex64
        )


def _components(rows: np.ndarray) -> np.ndarray:
    """Return the principal axes of centred rows, the widest first."""
    if len(rows) < rows.shape[1] / 2:
        return np.linalg.svd(rows, full_matrices=False)[2]
    return np.linalg.eigh((rows.T @ rows).astype(float))[1].T[::-1].astype(rows.dtype)


def _pack_carriers(
    misses: np.ndarray, weight: np.ndarray, step: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean, the basis and the codes, in a metric where distance is error of phase."""
    design = np.vstack([load_family().basis(KNOTS)[1:], np.ones(len(KNOTS))])
    root = np.eye(CARRIER_SIZE)
    root[: PHASE + 1, : PHASE + 1] = np.linalg.qr((design * np.sqrt(weight)).T).R.T
    mean = misses.mean(axis=0)
    white = (misses - mean) @ root
    axes = _components(white)
    codes = np.rint(white @ axes.T / step).astype(int)
    used = codes.any(axis=0)
    return mean, step * axes[used] @ np.linalg.inv(root), codes[:, used]


def pack(
    originals: Sequence[Original],
    weight: np.ndarray,
    codec: Codec,
    max_mismatch: float,
    progress: Callable[[Iterable[Original], str], Iterable[Original]],
) -> tuple[Packed, np.ndarray]:
    """Return the packed set and each waveform's mismatch. ``weight`` is a typical knot's power."""
    weight, unit = weight / weight.sum() + LEAST_WEIGHT / len(weight), np.sqrt(max_mismatch)
    misses = np.array([original.carrier for original in originals])
    latent = codec.encode(misses[:, :N_VECTORS])
    misses[:, :N_VECTORS] -= codec.decode(latent)
    misses[:, PHASE] %= 2 * np.pi
    none = np.empty(0)
    packed = Packed(
        latent, *_pack_carriers(misses, weight, CARRIER_STEP * unit), none, none, none, none
    )
    carriers = packed.carriers(codec)

    rows = np.empty((len(originals), 2 * len(KNOTS)), np.float32)
    for row, original, carrier in zip(
        rows, progress(originals, "envelopes"), carriers, strict=True
    ):
        row[:] = original.envelope(carrier).view(np.float32)
    mean, root = rows.mean(axis=0), np.sqrt(np.repeat(weight, 2), dtype=np.float32)
    rows -= mean
    rows *= root
    axes, step = _components(rows), ENVELOPE_STEP * unit
    total, exact = np.einsum("ij,ij->i", rows, rows), rows @ axes.T
    del rows
    lost = (total[:, None] - np.cumsum(exact**2, axis=1)).max(axis=0) / 2

    share = TRUNCATED_SHARE
    while True:
        count = min(int(np.sum(lost > share * max_mismatch)) + 1, len(axes))
        basis = (step * axes[:count] / root).astype(np.float16).astype(np.float32)
        packed = replace(packed, envelope_mean=mean, envelope_basis=basis)
        packed, mismatches = _rounded(
            packed, exact[:, :count] / step, progress(originals, "checks"), carriers, max_mismatch
        )
        if mismatches.max() <= max_mismatch:
            return packed, mismatches
        if count == len(axes) or share < TRUNCATED_SHARE / 100:
            worst = int(np.argmax(mismatches))
            raise InputError(
                f"waveform {worst} cannot be brought within a mismatch of {max_mismatch:g}: its "
                f"least is {mismatches[worst]:.2g}; allow more, or leave that waveform out"
            )
        share /= 8


def _rounded(
    packed: Packed,
    exact: np.ndarray,
    originals: Iterable[Original],
    carriers: np.ndarray,
    max_mismatch: float,
) -> tuple[Packed, np.ndarray]:
    """Round each envelope's codes as coarsely as its mismatch allows."""
    codes, halvings = np.zeros(exact.shape, int), np.zeros(len(exact), int)
    mismatches = np.zeros(len(exact))
    packed = replace(packed, envelope_codes=codes, halvings=halvings)
    for index, original in enumerate(originals):
        for halvings[index] in range(MAX_HALVINGS):
            codes[index] = np.rint(exact[index] * 2.0 ** halvings[index])
            mismatches[index] = original.mismatch(carriers[index], packed.envelope(index))
            if mismatches[index] <= max_mismatch:
                break
        else:
            break  # One failure is enough to need more components.
    return packed, mismatches
