"""The `classifier` preset: tells a signal's envelope from that of noise or a glitch.

The numbers here bring each feature to a size of about one, for a candidate in noise. The shipped
weights were trained with them, so changing one needs a new `SmallPreset.preprocessing_version`.
"""

import keras
from keras import layers, ops

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import Tensor
from pycbc_dlwave.networks.aligned import EnvelopeChannels, new_envelope_input
from pycbc_dlwave.networks.blocks import Blocks
from pycbc_dlwave.networks.building import BuildOptions, connect, register
from pycbc_dlwave.networks.dense import new_dense
from pycbc_dlwave.networks.presets import SmallPreset

PIECES_PER_STEP = 8
"""The bands are read end to end, in steps of this many pieces."""
STEPS = len(BANDS) * PIECES // PIECES_PER_STEP
STEP_FEATURES = 7
CONVOLUTIONS = 3
CONVOLUTION_TAPS = 3

PIECE_POWER = 2
"""In noise, a piece's squared residual is a chi-squared of 2 degrees: its mean and its spread."""
STEP_POWER_SPREAD = 6
"""The spread of the sum of a step's 8: 2 sqrt(8), rounded."""
LOUDEST_PIECE_SPREAD = 3
LOUDEST_PIECE_MEAN = 2
"""The greatest of 8 has a mean of 5.4 and a spread of 2.5: about 2 spreads of 3."""
EVEN_SHARE_GAIN = 7
"""Each of 48 equal steps would hold 1 / sqrt(48), or a seventh, of the SNR."""
GATED_SHARE_GAIN = 20
"""A step counts as one if its gate takes 5% of the squared SNR."""
OBSERVED_GAIN = 100
"""A piece below an SNR of 0.01 is gated or empty, and so holds no noise either."""
THRESHOLD_LOG_POWER = 4.3
"""log(1 + SNR^2) at an SNR of 8.5, where noise and signals are hardest to tell apart."""
LOG_POWER_GAIN = 5
"""A change of 10% in the SNR counts as one."""


@register
class StepFeatures(layers.Layer):
    """The classifier's front end."""

    def call(self, envelope: Tensor) -> tuple[Tensor, Tensor]:
        """Return features for each step along the chirp, and the whole chirp's loudness."""
        pieces = ops.reshape(envelope, (-1, STEPS, PIECES_PER_STEP, ENVELOPE_CHANNELS))
        real, imag, observed, full, cut_off = EnvelopeChannels.of(pieces)
        expected = observed * cut_off
        power = ops.sum(expected * expected, axis=2)
        total = ops.sum(power, axis=1, keepdims=True) + 1

        # Each step's residual is filtered with the template, which gives unit variance in noise.
        norm = ops.sqrt(power + 1e-3)  # The floor is for steps that hold nothing.
        step_real = ops.sum(real * expected, axis=2) / norm
        step_imag = ops.sum(imag * expected, axis=2) / norm
        residual_power = real * real + imag * imag
        noise_power = PIECE_POWER * ops.minimum(observed * OBSERVED_GAIN, 1)
        gated_power = ops.sum(full * full - observed * observed, axis=2)
        features = [
            step_real,
            step_imag,
            (step_real**2 + step_imag**2) / PIECE_POWER - 1,
            ops.sum(residual_power - noise_power, axis=2) / STEP_POWER_SPREAD,
            ops.max(residual_power, axis=2) / LOUDEST_PIECE_SPREAD - LOUDEST_PIECE_MEAN,
            ops.sqrt(power / total) * EVEN_SHARE_GAIN,
            gated_power / total * GATED_SHARE_GAIN,
        ]
        loudness = LOG_POWER_GAIN * (ops.log(total) - THRESHOLD_LOG_POWER)
        return ops.arcsinh(ops.stack(features, axis=-1)), loudness

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        """Return the shapes of the two, which spares Keras tracing the layer to find them."""
        return (shape[0], STEPS, STEP_FEATURES), (shape[0], 1)


def _add_recurrence(x: Tensor, width: int, options: BuildOptions) -> Tensor:
    cell = layers.GRUCell(
        width,
        kernel_initializer=options.initializer("gru"),
        recurrent_initializer=keras.initializers.Orthogonal(seed=options.seed("recurrence")),
        seed=options.seed("gru_dropout"),
        dtype="float32",
        name="gru",
    )
    return layers.RNN(cell, return_sequences=True, dtype="float32", name="recurrence")(x)


def _add_convolutions(x: Tensor, width: int, options: BuildOptions) -> Tensor:
    blocks = Blocks(options, "silu")
    for index in range(CONVOLUTIONS):
        x = ops.silu(blocks.linear(x, width, CONVOLUTION_TAPS, f"convolution{index}"))
    return x


def build_classifier(preset: SmallPreset, options: BuildOptions) -> keras.Model:
    """Build the map from envelopes to the log odds of a signal, as either variant."""
    envelope = new_envelope_input()
    x, loudness = StepFeatures(dtype="float32", name="steps")(envelope)
    if preset.variant == "recurrent":
        x = _add_recurrence(x, preset.width, options)
    else:
        x = _add_convolutions(x, preset.width, options)
    x = ops.concatenate([ops.mean(x, axis=1), ops.max(x, axis=1), ops.arcsinh(loudness)], axis=1)
    x = new_dense(preset.width, "hidden", options, "silu")(x)
    log_odds = new_dense(1, "head", options)(x)
    return connect(envelope, log_odds, preset.name)
