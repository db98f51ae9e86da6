"""The `autoencoder` preset: a denoising and a variational autoencoder of chirps' shapes.

A chirp's first coordinate spans thousands of radians and is wanted to a hundredth of one, which
no small network can carry. So both halves are told it, and code only the rest.
"""

import keras
from keras import ops

from pycbc_dlwave.family.constants import N_VECTORS
from pycbc_dlwave.networks.dense import perceptron
from pycbc_dlwave.networks.presets import SmallPreset

LATENT_SIZE = 4
DEPTH = 2
FIRST_UNIT = 500.0
SHAPE_UNIT = 4.0
"""Radians."""


def _autoencoder(width: int, name: str, *, variational: bool) -> keras.Model:
    """Build the map from shapes and unit noise to shapes again, and the code's divergence."""
    shapes, noise = keras.Input((N_VECTORS,)), keras.Input((LATENT_SIZE,))
    first, rest = shapes[:, :1] / FIRST_UNIT, shapes[:, 1:]
    # The higher coordinates are tiny, and the arcsinh lifts them to the others' size.
    seen = ops.concatenate([first, rest / SHAPE_UNIT, ops.arcsinh(5 * rest[:, 1:])], axis=1)
    code = perceptron(seen.shape[1], width, DEPTH, 2 * LATENT_SIZE, "encoder")(seen)
    code = code + ops.pad(rest[:, :LATENT_SIZE] / SHAPE_UNIT, [(0, 0), (0, LATENT_SIZE)])
    mean, log_spread = code[:, :LATENT_SIZE], code[:, LATENT_SIZE:] - 3
    divergence = ops.sum((mean * mean + ops.exp(2 * log_spread) - 1) / 2 - log_spread, axis=1)
    latent = mean + ops.exp(log_spread) * noise * float(variational)

    given = keras.Input((1 + LATENT_SIZE,))
    seen = ops.concatenate([given[:, :1] / FIRST_UNIT, given[:, 1:]], axis=1)
    rest = perceptron(1 + LATENT_SIZE, width, DEPTH, N_VECTORS - 1, "expander")(seen)
    rest = rest + ops.pad(given[:, 1:] * SHAPE_UNIT, [(0, 0), (0, N_VECTORS - 1 - LATENT_SIZE)])
    decoder = keras.Model(given, ops.concatenate([given[:, :1], rest], axis=1), name="decoder")

    rebuilt = decoder(ops.concatenate([shapes[:, :1], latent], axis=1))
    outputs = [rebuilt, (divergence * float(variational))[:, None], latent]
    return keras.Model([shapes, noise], ops.concatenate(outputs, axis=1), name=name)


def build_autoencoders(preset: SmallPreset) -> dict[str, keras.Model]:
    """Build both. An output row holds the rebuilt shapes, the code's divergence and the code."""
    return {
        "denoising": _autoencoder(preset.width, "denoising", variational=False),
        "variational": _autoencoder(preset.width, "variational", variational=True),
    }
