"""The `aligned` networks, which correct a reference chirp's envelope.

Both are U-Nets between a fixed front end and a gated head. The front end filters the
residual at several widths; the head says how much of each filtered copy to believe. One set
of weights serves the three bands.
"""

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor, multiply
from pycbc_dlwave.networks.blocks import linear, unet
from pycbc_dlwave.networks.presets import Preset, UNet

SMOOTHING_WIDTHS = (1e-3, 1, 2, 4, 8, 16, 40)
"""Gaussian widths in pieces; the first leaves the residual as it is."""
PASS_BAND_WIDTH = 8
PASS_BANDS = tuple(sign * rate for sign in (1, -1) for rate in (0.03, 0.06, 0.09, 0.12, 0.16, 0.2))
"""Cycles per piece, for envelopes that turn or beat."""
FREE_TERM = 0.3
"""Scale, in noise units, of the part of the output that no filtered copy carries."""

_LAG = np.arange(PIECES)[:, None] - np.arange(PIECES)
_N_BANDS = len(BANDS)


def _gaussian(width: float) -> np.ndarray:
    kernel = np.exp(-0.5 * (_LAG / width) ** 2)
    # Denormal numbers would slow the matrix products down many times.
    return np.where(kernel > 1e-6, kernel, 0)


def _filter(values: Tensor, kernels: list[np.ndarray]) -> Tensor:
    """Apply each (pieces, pieces) kernel to (..., pieces), giving (..., pieces, kernels)."""
    matrix = np.stack(kernels, axis=-1).reshape(PIECES, -1).astype("float32")
    return ops.reshape(
        ops.matmul(ops.reshape(values, (-1, PIECES)), matrix), (-1, _N_BANDS, PIECES, len(kernels))
    )


def _average(
    sums: list[Tensor], observed: Tensor, full: Tensor, kernels: list[np.ndarray]
) -> tuple[list[Tensor], list[Tensor]]:
    """Turn filtered, weighted residuals into envelopes, and into their significance."""
    weight = _filter(observed**2, kernels) + 1e-3 * full[..., None] ** 2 + 1e-6
    noise = ops.sqrt(_filter(observed**2, [kernel**2 for kernel in kernels]) + 1e-6)
    return [part / weight for part in sums], [part / noise for part in sums]


def _smoothed(real: Tensor, imag: Tensor, envelope: Tensor) -> tuple[list[Tensor], Tensor]:
    """Return the smoothed copies of a residual, and the features that describe them."""
    observed, full, cut_off = envelope[..., 2], envelope[..., 3], envelope[..., 4]
    kernels = [_gaussian(width) for width in SMOOTHING_WIDTHS]
    sums = [_filter(part * observed, kernels) for part in (real, imag)]
    copies, significance = _average(sums, observed, full, kernels)

    # A departure in one band makes one in the others likelier.
    excess = ops.mean(significance[0] ** 2 + significance[1] ** 2, axis=(1, 2), keepdims=True)
    place = np.zeros((_N_BANDS, PIECES, _N_BANDS + 1), dtype="float32")
    place[..., :_N_BANDS], place[..., -1] = np.eye(_N_BANDS)[:, None], np.linspace(-1, 1, PIECES)
    everywhere = ops.zeros_like(full)[..., None]

    scale = ops.sqrt(observed**2 + 4)
    local = [real / scale, imag / scale, ops.log(observed + 0.03) / 2, ops.log(full + 0.03) / 2]
    features = [
        *(ops.arcsinh(part / 2) for part in significance),
        ops.arcsinh(ops.stack([*local, cut_off], axis=-1)),
        everywhere + ops.log(excess / 2 + 0.3),
        everywhere + place,
    ]
    return copies, ops.concatenate(features, axis=-1)


def _free_scale(envelope: Tensor) -> Tensor:
    return FREE_TERM / ops.sqrt(envelope[..., 3:4] ** 2 + 1)


def _choose(logits: Tensor) -> Tensor:
    """Share belief among the smoothed copies and none at all, which starts as the favourite."""
    start = np.array([-3, -2, -1, *np.zeros(len(SMOOTHING_WIDTHS) - 3), 2], dtype="float32")
    return ops.softmax(2 * logits + start, axis=-1)[..., :-1]


class _ResidualFilters(layers.Layer):
    """Envelope to features, and to filtered copies as (..., pieces, 2, copies)."""

    def call(self, envelope: Tensor) -> tuple[Tensor, Tensor]:
        real, imag, observed, full = (envelope[..., i] for i in range(4))
        smooth, features = _smoothed(real, imag, envelope)
        window = _gaussian(PASS_BAND_WIDTH)
        cosines = [window * np.cos(2 * np.pi * rate * _LAG) for rate in PASS_BANDS if rate > 0]
        sines = [window * np.sin(2 * np.pi * rate * _LAG) for rate in PASS_BANDS if rate > 0]
        (real_cos, real_sin), (imag_cos, imag_sin) = (
            ops.split(_filter(part * observed, cosines + sines), 2, axis=-1)
            for part in (real, imag)
        )
        sums = [
            ops.concatenate([real_cos - imag_sin, real_cos + imag_sin], axis=-1),
            ops.concatenate([imag_cos + real_sin, imag_cos - real_sin], axis=-1),
        ]
        passed, significance = _average(sums, observed, full, [window])
        power = ops.log1p((significance[0] ** 2 + significance[1] ** 2) / 4)
        copies = [ops.concatenate(parts, axis=-1) for parts in zip(smooth, passed, strict=True)]
        return ops.concatenate([features, power], axis=-1), ops.stack(copies, axis=-2)


class _Gates(layers.Layer):
    """The denoiser's head: a complex correction to the envelope."""

    outputs = len(SMOOTHING_WIDTHS) + 1 + len(PASS_BANDS) + 2

    def call(self, logits: Tensor, copies: Tensor, envelope: Tensor) -> Tensor:
        smooth, passed, free = ops.split(logits, [len(SMOOTHING_WIDTHS) + 1, self.outputs - 2], -1)
        gates = ops.concatenate([_choose(smooth), ops.sigmoid(2 * passed - 4)], axis=-1)
        return ops.sum(copies * gates[..., None, :], axis=-1) + free * _free_scale(envelope)


class _AmplitudeFilters(layers.Layer):
    """What the denoiser left, turned so that its real part is an error of amplitude."""

    def call(self, envelope: Tensor, correction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        left = envelope[..., :2] - envelope[..., 2:3] * correction
        # The offset gives a direction to an envelope that has been cut off.
        real, imag = envelope[..., 4] + correction[..., 0] + 0.05, correction[..., 1]
        size = ops.sqrt(real**2 + imag**2 + 1e-4)
        turned = multiply(left[..., 0], left[..., 1], real / size, -imag / size)
        copies, features = _smoothed(*turned, envelope)
        extra = ops.arcsinh(ops.stack([size, 4 * (size - envelope[..., 4]), real / size], axis=-1))
        direction = ops.stack([real, imag], axis=-1) / size[..., None]
        return ops.concatenate([features, extra], axis=-1), copies[0], direction


class _Gain(layers.Layer):
    """The amplitude model's head: a change of the envelope's size that keeps its phase."""

    outputs = len(SMOOTHING_WIDTHS) + 2

    def call(self, logits: Tensor, copies: Tensor, direction: Tensor, envelope: Tensor) -> Tensor:
        change = ops.sum(copies * _choose(logits[..., :-1]), axis=-1, keepdims=True)
        return direction * (change + logits[..., -1:] * _free_scale(envelope))


def _logits(features: Tensor, config: UNet, outputs: int) -> Tensor:
    x = ops.reshape(features, (-1, PIECES, features.shape[-1]))
    x = unet(linear(x, config.encoder[0][0], 1, "stem"), config)
    x = linear(x, outputs, 1, "head", kernel_initializer="zeros")
    return ops.reshape(x, (-1, _N_BANDS, PIECES, outputs))


def build_aligned(preset: Preset) -> keras.Model:
    """Build the map from envelopes to corrections, without and with the amplitude model.

    The shapes are (batch, bands, pieces, channels) and (batch, bands, pieces, 2, 2), where the
    last two axes are the stage and the real or imaginary part.
    """
    envelope = keras.Input((_N_BANDS, PIECES, ENVELOPE_CHANNELS))
    features, copies = _ResidualFilters(dtype="float32")(envelope)
    output = _Gates(dtype="float32")(
        _logits(features, preset.denoiser, _Gates.outputs), copies, envelope
    )
    denoiser = keras.Model(envelope, output, name="denoiser")

    correction = keras.Input((_N_BANDS, PIECES, 2))
    features, copies, direction = _AmplitudeFilters(dtype="float32")(envelope, correction)
    change = _Gain(dtype="float32")(
        _logits(features, preset.amplitude, _Gain.outputs), copies, direction, envelope
    )
    amplitude = keras.Model([envelope, correction], correction + change, name="amplitude")

    denoised = denoiser(envelope)
    # Eqs. 4 and 5 train the two models apart.
    regularised = amplitude([envelope, ops.stop_gradient(denoised)])
    return keras.Model(envelope, ops.stack([denoised, regularised], axis=3), name=preset.name)
