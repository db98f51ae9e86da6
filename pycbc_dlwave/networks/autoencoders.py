"""The `autoencoder` preset: a denoising and a variational autoencoder of phase coefficients.

A chirp's first coefficient spans thousands of radians and is wanted to a hundredth of one, which
no small network can carry. So both halves are told it, and code only the rest.
"""

import keras
from keras import ops

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.networks.building import BuildOptions, connect, new_input
from pycbc_dlwave.networks.dense import build_perceptron
from pycbc_dlwave.networks.presets import SmallPreset

LATENT_SIZE = 4
DEPTH = 2
FIRST_UNIT = 500.0
REST_UNIT = 4.0
"""Radians: the typical sizes of the first coefficient and of the next few."""
SMALL_GAIN = 5
"""The higher coefficients are tiny, so they are also seen magnified, through an arcsinh."""
STARTING_LOG_SPREAD = -3
"""The code starts with little noise, so that the decoder can learn from it at once."""


def _build_decoder(n_vectors: int, width: int, options: BuildOptions) -> keras.Model:
    """Build the map from the first coefficient and a code to all the coefficients."""
    given = new_input((1 + LATENT_SIZE,), "code")
    first = given[:, :1]
    code = given[:, 1:]
    expander = build_perceptron(1 + LATENT_SIZE, width, DEPTH, n_vectors - 1, "expander", options)
    rest = expander(ops.concatenate([first / FIRST_UNIT, code], axis=1))
    # Untrained, the code is the leading coefficients themselves.
    rest = rest + ops.pad(code * REST_UNIT, [(0, 0), (0, n_vectors - 1 - LATENT_SIZE)])
    return connect(given, ops.concatenate([first, rest], axis=1), "decoder")


def _build_autoencoder(name: str, n_vectors: int, width: int, options: BuildOptions) -> keras.Model:
    """Build the map from coefficients and unit noise to the row that `build_autoencoders` gives."""
    coefficients = new_input((n_vectors,), "coefficients")
    noise = new_input((LATENT_SIZE,), "noise")
    first = coefficients[:, :1]
    rest = coefficients[:, 1:]
    seen = [first / FIRST_UNIT, rest / REST_UNIT, ops.arcsinh(SMALL_GAIN * rest[:, 1:])]
    features = ops.concatenate(seen, axis=1)
    encoder = build_perceptron(features.shape[1], width, DEPTH, 2 * LATENT_SIZE, "encoder", options)
    encoded = encoder(features)
    mean = encoded[:, :LATENT_SIZE] + rest[:, :LATENT_SIZE] / REST_UNIT
    log_spread = encoded[:, LATENT_SIZE:] + STARTING_LOG_SPREAD

    # The denoising autoencoder has the same inputs and outputs, but no noise and no divergence.
    randomness = 1.0 if name == "variational" else 0.0
    code = mean + ops.exp(log_spread) * noise * randomness
    # The Kullback-Leibler divergence of the code from a unit Gaussian.
    divergences = (mean * mean + ops.exp(2 * log_spread) - 1) / 2 - log_spread
    divergence = ops.sum(divergences, axis=1, keepdims=True) * randomness

    rebuilt = _build_decoder(n_vectors, width, options)(ops.concatenate([first, code], axis=1))
    outputs = ops.concatenate([rebuilt, divergence, code], axis=1)
    return connect([coefficients, noise], outputs, name)


def build_autoencoders(
    preset: SmallPreset, n_vectors: int, options: BuildOptions
) -> dict[str, keras.Model]:
    """Build both. An output row holds the rebuilt coefficients, the divergence and the code."""
    if n_vectors <= LATENT_SIZE:
        raise InputError(
            f"the family has {n_vectors} basis vectors, and an autoencoder needs more than "
            f"{LATENT_SIZE}; use the svd codec"
        )
    return {
        name: _build_autoencoder(name, n_vectors, preset.width, options)
        for name in ("denoising", "variational")
    }
