"""A conditional normalising flow of affine and rational-quadratic spline couplings."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.networks.dense import perceptron

SPLINE_BINS = 8
SPLINE_REACH = 4.0
"""A spline is the identity further than this from zero."""
LEAST_BIN_SHARE = 0.01
MAX_LOG_SCALE = 7.0


def affine(x: Tensor, settings: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
    """Shift and scale. Return the result and the log of the slope, each (n, axes)."""
    shift, log_scale = settings[..., 0], MAX_LOG_SCALE * ops.tanh(settings[..., 1] / MAX_LOG_SCALE)
    if inverse:
        return x * ops.exp(-log_scale) + shift, -log_scale
    return (x - shift) * ops.exp(log_scale), log_scale


def spline(x: Tensor, settings: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
    """Bend by a rising rational-quadratic spline (Durkan et al. 2019); return as `affine` does."""
    *sizes, slopes = ops.split(settings, [SPLINE_BINS, 2 * SPLINE_BINS], axis=-1)
    free = 1 - SPLINE_BINS * LEAST_BIN_SHARE
    widths, heights = (2 * SPLINE_REACH * (LEAST_BIN_SHARE + free * ops.softmax(s)) for s in sizes)
    earlier = np.triu(np.ones((SPLINE_BINS, SPLINE_BINS), "float32"), 1)
    lefts, bottoms = (ops.matmul(size, earlier) - SPLINE_REACH for size in (widths, heights))
    slopes = ops.exp(3 * ops.tanh(ops.pad(slopes, [(0, 0), (0, 0), (1, 1)]) / 3))

    held = ops.clip(x, -SPLINE_REACH, SPLINE_REACH)
    passed = ops.cast(held[..., None] >= (bottoms if inverse else lefts), x.dtype)
    chosen = passed - ops.pad(passed[..., 1:], [(0, 0), (0, 0), (0, 1)])
    left, width, bottom, height, first, last = (
        ops.sum(values * chosen, axis=-1)
        for values in (lefts, widths, bottoms, heights, slopes[..., :-1], slopes[..., 1:])
    )
    chord = height / width
    bend = first + last - 2 * chord
    if inverse:
        rise = (held - bottom) / height
        b = first - rise * bend
        t = (
            2
            * chord
            * rise
            / (b + ops.sqrt(ops.maximum(b * b + 4 * (chord - b) * chord * rise, 0)))
        )
    else:
        t = (held - left) / width
    middle = t * (1 - t)
    below = chord + bend * middle
    log_slope = ops.log(
        (chord / below) ** 2 * (last * t * t + 2 * chord * middle + first * (1 - t) * (1 - t))
    )
    if inverse:
        return left + t * width + x - held, -log_slope
    return bottom + height * (chord * t * t + first * middle) / below + x - held, log_slope


_TRANSFORMS = {"affine": (affine, 2), "spline": (spline, 3 * SPLINE_BINS - 1)}


class Coupling(layers.Layer):
    """Transforms some axes, with settings that a perceptron makes from the rest and a context."""

    def __init__(
        self, kind: str, changed: Sequence[int], size: int, context: int, width: int, **options: Any
    ) -> None:
        super().__init__(**options)
        self.transform, self.count = _TRANSFORMS[kind]
        self.pick = np.eye(size, dtype="float32")[:, list(changed)]
        outputs = len(changed) * self.count
        self.settings = perceptron(size + context, width, 2, outputs, f"{self.name}_settings")
        self.built = True

    def call(self, x: Tensor, context: Tensor, *, inverse: bool = False) -> tuple[Tensor, Tensor]:
        """Return the new point, (n, size), and the log of the Jacobian's determinant, (n,)."""
        kept = x * (1 - self.pick.sum(axis=1))
        settings = self.settings(ops.concatenate([kept, context], axis=1))
        settings = ops.reshape(settings, (-1, self.pick.shape[1], self.count))
        changed, log_slope = self.transform(ops.matmul(x, self.pick), settings, inverse=inverse)
        return kept + ops.matmul(changed, self.pick.T), ops.sum(log_slope, axis=1)


class Flow(keras.Model):
    """Maps points to unit Gaussian noise, given features."""

    def __init__(
        self, features: int, size: int, width: int, couplings: Sequence[tuple[str, Sequence[int]]]
    ) -> None:
        super().__init__(name="flow")
        self.size = size
        self.embedding = perceptron(features, 2 * width, 3, width, "embedding")
        # The output starts at zero, which would hold back the first couplings' learning.
        self.shortcut = layers.Dense(width, name="embedding_shortcut")
        self.shortcut.build((None, features))
        self.couplings = [
            Coupling(kind, changed, size, width, width, name=f"coupling{index}")
            for index, (kind, changed) in enumerate(couplings)
        ]
        self.built = True

    def _context(self, features: Tensor) -> Tensor:
        return self.embedding(features) + self.shortcut(features)

    def call(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        """Return the log density of points, given (features, points)."""
        features, x = inputs
        context, log_density = self._context(features), -self.size / 2 * math.log(2 * math.pi)
        for coupling in self.couplings:
            x, log_slope = coupling(x, context)
            log_density += log_slope
        return log_density - ops.sum(x * x, axis=1) / 2

    def from_noise(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the points that one row of features gives, and the log Jacobian of that map."""
        context = self._context(features) + ops.zeros_like(noise[:, :1])
        x, log_jacobian = noise, 0.0
        for coupling in reversed(self.couplings):
            x, log_slope = coupling(x, context, inverse=True)
            log_jacobian += log_slope
        return x, log_jacobian
