"""A conditional normalising flow of affine and rational-quadratic spline couplings."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.common.backend import Tensor, precise_matmul
from pycbc_dlwave.networks.building import BuildOptions, register
from pycbc_dlwave.networks.dense import build_perceptron, new_dense

SPLINE_BINS = 8
SPLINE_REACH = 4.0
"""A spline is the identity further than this from zero."""
LEAST_BIN_SHARE = 0.01
MAX_LOG_SLOPE = 3
"""Of a spline at a knot."""
MAX_LOG_SCALE = 7.0
"""Of an affine coupling. All three limits keep a bad step of training from overflowing."""
EMBEDDING_DEPTH = 3
COUPLING_DEPTH = 2


def _limit(x: Tensor, most: float) -> Tensor:
    return most * ops.tanh(x / most)


def affine(x: Tensor, settings: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
    """Shift and scale. Return the result and the log of the slope, each (n, axes)."""
    shift = settings[..., 0]
    log_scale = _limit(settings[..., 1], MAX_LOG_SCALE)
    if inverse:
        return x * ops.exp(-log_scale) + shift, -log_scale
    return (x - shift) * ops.exp(log_scale), log_scale


def _divide_into_bins(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the lower edges and the sizes of bins that fill the spline's range."""
    free_share = 1 - SPLINE_BINS * LEAST_BIN_SHARE
    sizes = 2 * SPLINE_REACH * (LEAST_BIN_SHARE + free_share * ops.softmax(logits))
    earlier = np.triu(np.ones((SPLINE_BINS, SPLINE_BINS), "float32"), 1)
    return precise_matmul(sizes, earlier) - SPLINE_REACH, sizes


def spline(x: Tensor, settings: Tensor, *, inverse: bool) -> tuple[Tensor, Tensor]:
    """Bend by a rising rational-quadratic spline (Durkan et al. 2019); return as `affine` does.

    At a share t of a bin's width, with the slopes d0 and d1 at its ends and s along its chord, the
    spline has risen by (s t^2 + d0 t (1 - t)) / (s + (d0 + d1 - 2 s) t (1 - t)) of its height.
    """
    splits = [SPLINE_BINS, 2 * SPLINE_BINS]
    width_logits, height_logits, inner_log_slopes = ops.split(settings, splits, axis=-1)
    lefts, widths = _divide_into_bins(width_logits)
    bottoms, heights = _divide_into_bins(height_logits)
    log_slopes = ops.pad(inner_log_slopes, [(0, 0), (0, 0), (1, 1)])  # The ends join the identity.
    slopes = ops.exp(_limit(log_slopes, MAX_LOG_SLOPE))

    inside = ops.clip(x, -SPLINE_REACH, SPLINE_REACH)
    passed = ops.cast(inside[..., None] >= (bottoms if inverse else lefts), x.dtype)
    is_own_bin = passed - ops.pad(passed[..., 1:], [(0, 0), (0, 0), (0, 1)])

    def of_own_bin(values: Tensor) -> Tensor:
        return ops.sum(values * is_own_bin, axis=-1)

    left = of_own_bin(lefts)
    width = of_own_bin(widths)
    bottom = of_own_bin(bottoms)
    height = of_own_bin(heights)
    d0 = of_own_bin(slopes[..., :-1])
    d1 = of_own_bin(slopes[..., 1:])
    s = height / width
    bend = d0 + d1 - 2 * s
    if inverse:
        # The root of (s - b) t^2 + b t - s rise = 0, in the form that does not cancel.
        rise = (inside - bottom) / height
        b = d0 - rise * bend
        discriminant = ops.maximum(b * b + 4 * (s - b) * s * rise, 0)
        t = 2 * s * rise / (b + ops.sqrt(discriminant))
    else:
        t = (inside - left) / width
    middle = t * (1 - t)
    denominator = s + bend * middle
    slope = (s / denominator) ** 2 * (d1 * t * t + 2 * s * middle + d0 * (1 - t) * (1 - t))
    if inverse:
        return left + t * width + x - inside, -ops.log(slope)
    return bottom + height * (s * t * t + d0 * middle) / denominator + x - inside, ops.log(slope)


_TRANSFORMS = {"affine": affine, "spline": spline}
_SETTINGS_PER_AXIS = {"affine": 2, "spline": 3 * SPLINE_BINS - 1}
"""A shift and a scale; or each bin's width and height, and the slopes at the inner knots."""


class Coupling(layers.Layer):
    """Transforms some axes, with settings that a perceptron makes from the rest and a context.

    The context has ``width`` numbers. A `Flow` makes its own couplings, also when it is loaded.
    """

    def __init__(
        self,
        transform: str,
        changed: Sequence[int],
        size: int,
        width: int,
        name: str,
        options: BuildOptions,
    ) -> None:
        super().__init__(dtype="float32", name=name)
        self.transform = transform
        self.selection = np.eye(size, dtype="float32")[:, list(changed)]
        outputs = len(changed) * _SETTINGS_PER_AXIS[transform]
        self.settings = build_perceptron(
            size + width, width, COUPLING_DEPTH, outputs, f"{name}_settings", options
        )
        self.built = True

    def call(self, x: Tensor, context: Tensor, *, inverse: bool = False) -> tuple[Tensor, Tensor]:
        """Return the new point, (n, size), and the log of the Jacobian's determinant, (n,)."""
        kept = x * (1 - self.selection.sum(axis=1))
        chosen = precise_matmul(x, self.selection)
        settings = self.settings(ops.concatenate([kept, context], axis=1))
        settings = ops.reshape(settings, (-1, chosen.shape[1], _SETTINGS_PER_AXIS[self.transform]))
        changed, log_slope = _TRANSFORMS[self.transform](chosen, settings, inverse=inverse)
        return kept + precise_matmul(changed, self.selection.T), ops.sum(log_slope, axis=1)


@register
class Flow(keras.Model):
    """Maps points of ``size`` axes to unit Gaussian noise, given features."""

    def __init__(
        self,
        features: int,
        size: int,
        width: int,
        couplings: Sequence[tuple[str, Sequence[int]]],
        *,
        seeded: bool = False,
        name: str = "flow",
    ) -> None:
        super().__init__(dtype="float32", name=name)
        options = BuildOptions(seeded=seeded)
        self.n_features = features
        self.size = size
        self.width = width
        self.seeded = seeded
        self.embedding = build_perceptron(
            features, 2 * width, EMBEDDING_DEPTH, width, "embedding", options
        )
        # The output starts at zero, which would hold back the first couplings' learning.
        self.shortcut = new_dense(width, "embedding_shortcut", options)
        self.shortcut.build((None, features))
        self.couplings = [
            Coupling(transform, changed, size, width, f"coupling{index}", options)
            for index, (transform, changed) in enumerate(couplings)
        ]
        self.built = True

    def get_config(self) -> dict[str, Any]:
        """Return the arguments that make this flow again."""
        couplings = [
            [coupling.transform, coupling.selection.argmax(axis=0).tolist()]
            for coupling in self.couplings
        ]
        return {
            "features": self.n_features,
            "size": self.size,
            "width": self.width,
            "couplings": couplings,
            "seeded": self.seeded,
            "name": self.name,
        }

    def _context(self, features: Tensor) -> Tensor:
        return self.embedding(features) + self.shortcut(features)

    def call(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        """Return the log density of points, given (features, points)."""
        features, x = inputs
        context = self._context(features)
        log_density = -self.size / 2 * math.log(2 * math.pi)
        for coupling in self.couplings:
            x, log_slope = coupling(x, context)
            log_density += log_slope
        return log_density - ops.sum(x * x, axis=1) / 2

    def from_noise(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return the points that one row of features gives, and the log Jacobian of that map."""
        context = self._context(features) + ops.zeros_like(noise[:, :1])  # One for each point.
        x = noise
        log_jacobian = 0.0
        for coupling in reversed(self.couplings):
            x, log_slope = coupling(x, context, inverse=True)
            log_jacobian += log_slope
        return x, log_jacobian
