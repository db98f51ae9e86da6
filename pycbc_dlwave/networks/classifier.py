"""The `classifier` preset: tells a signal's envelope from that of noise or a glitch."""

import keras
from keras import layers, ops

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.networks.blocks import linear
from pycbc_dlwave.networks.presets import SmallPreset

PIECES_PER_STEP = 8
"""The bands are read end to end, in steps of this many pieces."""
CONVOLUTIONS = 3


class _Steps(layers.Layer):
    """Envelopes to features for each step along the chirp, and the chirp's log SNR."""

    def call(self, envelope: Tensor) -> tuple[Tensor, Tensor]:
        pieces = ops.reshape(
            envelope,
            (-1, len(BANDS) * PIECES // PIECES_PER_STEP, PIECES_PER_STEP, ENVELOPE_CHANNELS),
        )
        real, imag, observed, full, cut_off = (pieces[..., i] for i in range(ENVELOPE_CHANNELS))
        expected, excess = observed * cut_off, real * real + imag * imag
        power = ops.sum(expected * expected, axis=2)
        total = ops.sum(power, axis=1, keepdims=True) + 1
        summed = [
            ops.sum(part * expected, axis=2) / ops.sqrt(power + 1e-3) for part in (real, imag)
        ]
        features = [
            *summed,
            (summed[0] ** 2 + summed[1] ** 2) / 2 - 1,
            ops.sum(excess - 2 * ops.minimum(observed * 100, 1), axis=2) / 6,
            ops.max(excess, axis=2) / 3 - 2,
            ops.sqrt(power / total) * 7,
            ops.sum(full * full - observed * observed, axis=2) / total * 20,
        ]
        return ops.arcsinh(ops.stack(features, axis=-1)), 5 * (ops.log(total) - 4.3)

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        return (shape[0], len(BANDS) * PIECES // PIECES_PER_STEP, 7), (shape[0], 1)


def build_classifier(preset: SmallPreset) -> dict[str, keras.Model]:
    """Build the map from envelopes to the log odds of a signal, as either variant."""
    envelope = keras.Input((len(BANDS), PIECES, ENVELOPE_CHANNELS))
    x, loudness = _Steps()(envelope)
    if preset.variant == "recurrent":
        x = layers.RNN(layers.GRUCell(preset.width, name="gru"), return_sequences=True)(x)
    else:
        for index in range(CONVOLUTIONS):
            x = ops.silu(linear(x, preset.width, 3, f"convolution{index}"))
    x = ops.concatenate([ops.mean(x, axis=1), ops.max(x, axis=1), ops.arcsinh(loudness)], axis=1)
    x = layers.Dense(preset.width, "silu", name="hidden")(x)
    return {preset.name: keras.Model(envelope, layers.Dense(1, name="head")(x), name=preset.name)}
