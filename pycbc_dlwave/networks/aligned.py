"""The `aligned` networks, which correct a fiducial waveform's envelope.

Both are U-Nets between a fixed front end and a gated head. The front end filters the
residual at several widths; the head says how much of each filtered copy to believe. One set
of weights serves the three bands.

The numbers here that shift and scale features bring each to a size of about one. The shipped
weights were trained with them, so changing one needs a new `Preset.preprocessing_version`.
"""

from typing import NamedTuple

import keras
import numpy as np
from keras import layers, ops

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor, multiply, precise_matmul
from pycbc_dlwave.networks.blocks import Blocks
from pycbc_dlwave.networks.building import BuildOptions, connect, new_input, register
from pycbc_dlwave.networks.presets import Preset, UNet

SMOOTHING_WIDTHS = (1e-3, 1, 2, 4, 8, 16, 40)
"""Gaussian widths in pieces; the first leaves the residual as it is."""
STARTING_LOGITS = (-3, -2, -1, 0, 0, 0, 0, 2)
"""For each of those and for no correction, which is an untrained network's favourite."""
PASS_BAND_WIDTH = 8
PASS_BAND_RATES = (0.03, 0.06, 0.09, 0.12, 0.16, 0.2)
"""Cycles per piece, for envelopes that turn or beat. Each is used in both directions."""
PASS_BAND_STARTING_LOGIT = -4
"""An untrained network lets through 2% of each pass band."""
LOGIT_GAIN = 2
"""Doubles the pace at which the gates learn."""
FREE_TERM = 0.3
"""Scale, in noise units, of the part of the output that no filtered copy carries."""
LEAST_OBSERVED_SHARE = 1e-3
"""Of a piece's full power. It keeps an average finite where everything is gated."""
SNR_FLOOR = 0.03
"""Keeps the log of a piece's SNR finite."""
EXCESS_FLOOR = 0.3
"""The same for the excess power, which is 1 in noise."""
DIRECTION_OFFSET = 0.05
"""Gives a direction to an envelope that has been cut off."""
TINY = 1e-6

_LAG = np.arange(PIECES)[:, None] - np.arange(PIECES)
_N_BANDS = len(BANDS)


class EnvelopeChannels(NamedTuple):
    """The last axis of the networks' input, as `bands.envelopes.project` makes it."""

    real: Tensor
    imag: Tensor
    """The residual, in noise units."""
    observed: Tensor
    full: Tensor
    """The fiducial waveform's SNR in each piece, as observed and with nothing gated."""
    cut_off: Tensor

    @classmethod
    def of(cls, envelope: Tensor) -> "EnvelopeChannels":
        """Split (..., `ENVELOPE_CHANNELS`)."""
        return cls(*(envelope[..., i] for i in range(ENVELOPE_CHANNELS)))


def _gaussian(width: float) -> np.ndarray:
    kernel = np.exp(-0.5 * (_LAG / width) ** 2)
    # Denormal numbers would slow the matrix products down many times.
    return np.where(kernel > TINY, kernel, 0)


def _filter(values: Tensor, kernels: list[np.ndarray]) -> Tensor:
    """Apply each (pieces, pieces) kernel to (..., pieces), giving (..., pieces, kernels)."""
    matrix = np.stack(kernels, axis=-1).reshape(PIECES, -1).astype("float32")
    filtered = precise_matmul(ops.reshape(values, (-1, PIECES)), matrix)
    return ops.reshape(filtered, (-1, _N_BANDS, PIECES, len(kernels)))


def _average(
    sums: list[Tensor], channels: EnvelopeChannels, kernels: list[np.ndarray]
) -> tuple[list[Tensor], list[Tensor]]:
    """Turn filtered, weighted residuals into envelopes, and into their significance.

    With a kernel K, SNRs a and residuals r, the envelope is sum(K a r) / sum(K a^2), and the noise
    in its numerator has the variance sum(K^2 a^2).
    """
    power = channels.observed**2
    weight = _filter(power, kernels) + LEAST_OBSERVED_SHARE * channels.full[..., None] ** 2 + TINY
    noise = ops.sqrt(_filter(power, [kernel**2 for kernel in kernels]) + TINY)
    return [part / weight for part in sums], [part / noise for part in sums]


def _locate_pieces() -> np.ndarray:
    """Return each piece's band, one-hot, and its place in that band, from -1 to 1."""
    place = np.zeros((_N_BANDS, PIECES, _N_BANDS + 1), dtype="float32")
    place[..., :_N_BANDS] = np.eye(_N_BANDS)[:, None]
    place[..., -1] = np.linspace(-1, 1, PIECES)
    return place


def _smooth(channels: EnvelopeChannels) -> tuple[list[Tensor], Tensor]:
    """Return the smoothed copies of a residual, and the features that describe them."""
    real, imag, observed, full, cut_off = channels
    kernels = [_gaussian(width) for width in SMOOTHING_WIDTHS]
    sums = [_filter(part * observed, kernels) for part in (real, imag)]
    copies, significance = _average(sums, channels, kernels)

    # A departure in one band makes one in the others likelier. Each part adds 1 in noise.
    power = significance[0] ** 2 + significance[1] ** 2
    excess = ops.mean(power, axis=(1, 2), keepdims=True) / 2
    # A loud piece's residual counts against its own SNR, and a quiet one's against 2 sigma.
    scale = ops.sqrt(observed**2 + 2**2)
    local = [
        real / scale,
        imag / scale,
        ops.log(observed + SNR_FLOOR) / 2,
        ops.log(full + SNR_FLOOR) / 2,
        cut_off,
    ]
    everywhere = ops.zeros_like(full)[..., None]
    features = [
        *(ops.arcsinh(part / 2) for part in significance),  # Linear up to 2 sigma.
        ops.arcsinh(ops.stack(local, axis=-1)),
        everywhere + ops.log(excess + EXCESS_FLOOR),
        everywhere + _locate_pieces(),
    ]
    return copies, ops.concatenate(features, axis=-1)


def _pass_bands(channels: EnvelopeChannels) -> tuple[list[Tensor], Tensor]:
    """Return the band-passed copies of a residual, and the log of each one's power."""
    window = _gaussian(PASS_BAND_WIDTH)
    cosines = [window * np.cos(2 * np.pi * rate * _LAG) for rate in PASS_BAND_RATES]
    sines = [window * np.sin(2 * np.pi * rate * _LAG) for rate in PASS_BAND_RATES]
    real_filtered = _filter(channels.real * channels.observed, cosines + sines)
    imag_filtered = _filter(channels.imag * channels.observed, cosines + sines)
    real_cos, real_sin = ops.split(real_filtered, 2, axis=-1)
    imag_cos, imag_sin = ops.split(imag_filtered, 2, axis=-1)
    # The residual times cos + i sin for the positive rates, and times cos - i sin for the negative.
    sums = [
        ops.concatenate([real_cos - imag_sin, real_cos + imag_sin], axis=-1),
        ops.concatenate([imag_cos + real_sin, imag_cos - real_sin], axis=-1),
    ]
    copies, significance = _average(sums, channels, [window])
    power = significance[0] ** 2 + significance[1] ** 2
    return copies, ops.log1p(power / 2**2)  # Linear up to 2 sigma.


def _free_scale(envelope: Tensor) -> Tensor:
    """Return `FREE_TERM` as a share of the envelope: one noise unit is 1 / SNR of it."""
    full = EnvelopeChannels.of(envelope).full[..., None]
    return FREE_TERM / ops.sqrt(full**2 + 1)


def _choose(logits: Tensor) -> Tensor:
    """Share belief among the smoothed copies and none at all; return the copies' shares."""
    start = np.array(STARTING_LOGITS, dtype="float32")
    return ops.softmax(LOGIT_GAIN * logits + start, axis=-1)[..., :-1]


@register
class ResidualFilters(layers.Layer):
    """The denoiser's front end."""

    def call(self, envelope: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features, and the filtered copies as (..., pieces, 2, copies)."""
        channels = EnvelopeChannels.of(envelope)
        smooth, features = _smooth(channels)
        passed, power = _pass_bands(channels)
        copies = [ops.concatenate(parts, axis=-1) for parts in zip(smooth, passed, strict=True)]
        return ops.concatenate([features, power], axis=-1), ops.stack(copies, axis=-2)


@register
class Gates(layers.Layer):
    """The denoiser's head."""

    n_logits = len(STARTING_LOGITS) + 2 * len(PASS_BAND_RATES) + 2
    """For the smoothed copies, for the pass bands, and for the free term's two parts."""

    def call(self, logits: Tensor, copies: Tensor, envelope: Tensor) -> Tensor:
        """Return a complex correction to the envelope."""
        smooth, passed, free = ops.split(logits, [len(STARTING_LOGITS), self.n_logits - 2], axis=-1)
        pass_gates = ops.sigmoid(LOGIT_GAIN * passed + PASS_BAND_STARTING_LOGIT)
        gates = ops.concatenate([_choose(smooth), pass_gates], axis=-1)
        return ops.sum(copies * gates[..., None, :], axis=-1) + free * _free_scale(envelope)


@register
class AmplitudeFilters(layers.Layer):
    """The amplitude model's front end."""

    def call(self, envelope: Tensor, correction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return features, smoothed errors of amplitude, and the denoised envelope's direction."""
        channels = EnvelopeChannels.of(envelope)
        real = channels.cut_off + correction[..., 0] + DIRECTION_OFFSET
        imag = correction[..., 1]
        size = ops.sqrt(real**2 + imag**2 + 1e-4)  # At least 1% of the fiducial waveform's.

        # What the denoiser left is turned, so that its real part is an error of amplitude.
        left_real = channels.real - channels.observed * correction[..., 0]
        left_imag = channels.imag - channels.observed * correction[..., 1]
        along, across = multiply(left_real, left_imag, real / size, -imag / size)
        copies, features = _smooth(channels._replace(real=along, imag=across))

        size_change = 4 * (size - channels.cut_off)  # A change by a quarter counts as one.
        denoised = ops.arcsinh(ops.stack([size, size_change, real / size], axis=-1))
        direction = ops.stack([real, imag], axis=-1) / size[..., None]
        return ops.concatenate([features, denoised], axis=-1), copies[0], direction


@register
class Gain(layers.Layer):
    """The amplitude model's head."""

    n_logits = len(STARTING_LOGITS) + 1
    """For the smoothed copies, and for the free term."""

    def call(self, logits: Tensor, copies: Tensor, direction: Tensor, envelope: Tensor) -> Tensor:
        """Return a change of the envelope's size that keeps its phase."""
        change = ops.sum(copies * _choose(logits[..., :-1]), axis=-1, keepdims=True)
        return direction * (change + logits[..., -1:] * _free_scale(envelope))


def _add_unet(features: Tensor, config: UNet, n_logits: int, options: BuildOptions) -> Tensor:
    """Map each band's features to logits, which start at zero."""
    blocks = Blocks(options, config.activation)
    first_filters, _ = config.encoder[0]
    x = ops.reshape(features, (-1, PIECES, features.shape[-1]))
    x = blocks.linear(x, first_filters, 1, "stem")
    x = blocks.unet(x, config)
    x = blocks.linear(x, n_logits, 1, "head", initializer="zeros")
    return ops.reshape(x, (-1, _N_BANDS, PIECES, n_logits))


def new_envelope_input() -> Tensor:
    """Return a network's input of (batch, bands, pieces, channels)."""
    return new_input((_N_BANDS, PIECES, ENVELOPE_CHANNELS), "envelope")


def _build_denoiser(config: UNet, options: BuildOptions) -> keras.Model:
    envelope = new_envelope_input()
    features, copies = ResidualFilters(dtype="float32", name="filters")(envelope)
    logits = _add_unet(features, config, Gates.n_logits, options)
    correction = Gates(dtype="float32", name="gates")(logits, copies, envelope)
    return connect(envelope, correction, "denoiser")


def _build_amplitude_model(config: UNet, options: BuildOptions) -> keras.Model:
    envelope = new_envelope_input()
    correction = new_input((_N_BANDS, PIECES, 2), "correction")
    filters = AmplitudeFilters(dtype="float32", name="filters")
    features, copies, direction = filters(envelope, correction)
    logits = _add_unet(features, config, Gain.n_logits, options)
    change = Gain(dtype="float32", name="gain")(logits, copies, direction, envelope)
    return connect([envelope, correction], correction + change, "amplitude")


def build_aligned(preset: Preset, options: BuildOptions) -> keras.Model:
    """Build the map from envelopes to corrections, without and with the amplitude model.

    The shapes are (batch, bands, pieces, channels) and (batch, bands, pieces, 2, 2), where the
    last two axes are the stage and the real or imaginary part.
    """
    envelope = new_envelope_input()
    denoised = _build_denoiser(preset.denoiser, options)(envelope)
    frozen = ops.stop_gradient(denoised)  # Eqs. 4 and 5 train the two models apart.
    regularised = _build_amplitude_model(preset.amplitude, options)([envelope, frozen])
    return connect(envelope, ops.stack([denoised, regularised], axis=3), preset.name)
