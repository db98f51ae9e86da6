"""Predictors of a set's carriers: nothing but its principal components, or an autoencoder first."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.common.plain import PlainData

if TYPE_CHECKING:  # The default codec needs no Keras.
    from pycbc_dlwave.networks.model import Model

SVD = "svd"
VARIATIONAL = "variational"
AUTOENCODERS = ("denoising", VARIATIONAL)
CODECS = (SVD, *AUTOENCODERS)
FIRST_STEP = 8.0
"""Radians. The networks are told the first coefficient this coarsely."""
LATENT_STEP = 1 / 16
"""The rounding of the latent code, whose own spread is about 1."""


@dataclass(frozen=True)
class Linear:
    """Guesses nothing, which leaves everything to the singular value decomposition."""

    n_vectors: int
    name = SVD

    def encode(self, shapes: np.ndarray) -> np.ndarray:
        """Return no codes for each row of coefficients."""
        return np.empty((len(shapes), 0), int)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return zeros."""
        return np.zeros((len(codes), self.n_vectors))


@dataclass(frozen=True, eq=False)
class Autoencoder(PlainData):
    """One network of a model of the `autoencoder` preset, held as its description and weights.

    They are copies, so a set still decodes if that model is trained further.
    """

    name: str
    description: dict[str, Any]
    weights: np.ndarray

    @classmethod
    def of(cls, model: "Model", name: str) -> "Autoencoder":
        """Copy a model, to use its network of that name."""
        from pycbc_dlwave.networks.weights import join_values

        return cls(name, model.describe(), join_values(list(model.variables().values())))

    @cached_property
    def model(self) -> "Model":
        """The model, built again."""
        from pycbc_dlwave.networks.model import Model
        from pycbc_dlwave.networks.weights import assign_joined

        model = Model.from_description(self.description)
        assign_joined(list(model.variables().values()), self.weights)
        return model

    def encode(self, shapes: np.ndarray) -> np.ndarray:
        """Return the first coefficient and the mean of the latent code, in whole steps."""
        from pycbc_dlwave.networks.autoencoders import LATENT_SIZE

        no_noise = np.zeros((len(shapes), LATENT_SIZE), np.float32)
        network = self.model.networks[self.name]
        # The networks are so small that tracing a graph would take longer than calling them.
        outputs = np.asarray(network([shapes.astype(np.float32), no_noise]))
        steps = [shapes[:, 0] / FIRST_STEP, outputs[:, -LATENT_SIZE:] / LATENT_STEP]
        return np.rint(np.column_stack(steps)).astype(int)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return the decoder's guess at the coefficients."""
        given = np.column_stack([codes[:, 0] * FIRST_STEP, codes[:, 1:] * LATENT_STEP])
        decoder = self.model.networks[self.name].get_layer("decoder")
        return np.asarray(decoder(given.astype(np.float32))).astype(float)


Codec = Linear | Autoencoder
"""Turns carriers' shapes into a few whole numbers each, and those into a guess at the shapes."""
