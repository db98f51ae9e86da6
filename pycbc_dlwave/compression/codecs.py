"""Predictors of a set's carriers: nothing but its principal components, or an autoencoder first."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pycbc_dlwave.family.constants import N_VECTORS

if TYPE_CHECKING:  # The default codec needs no Keras.
    from pycbc_dlwave.networks.model import Model

CODECS = ("svd", "denoising", "variational")
FIRST_STEP = 8.0
"""Radians. The networks are told the first coordinate this coarsely."""
LATENT_STEP = 1 / 16
ROWS = 1024


class Codec(ABC):
    """Turns chirps' shapes into a few whole numbers, and those into a guess at the shapes."""

    @abstractmethod
    def encode(self, shapes: np.ndarray) -> np.ndarray:
        """Return the codes of (n, `N_VECTORS`)."""

    @abstractmethod
    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return the guess."""


class Linear(Codec):
    """Guesses nothing, which leaves everything to the singular value decomposition."""

    def encode(self, shapes: np.ndarray) -> np.ndarray:
        """Return no codes."""
        return np.empty((len(shapes), 0), int)

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return zeros."""
        return np.zeros((len(codes), N_VECTORS))


@dataclass(frozen=True)
class Autoencoder(Codec):
    """One network of a model of the `autoencoder` preset."""

    model: "Model"
    name: str

    def encode(self, shapes: np.ndarray) -> np.ndarray:
        """Return the first coordinate and the mean of the latent code, in whole steps."""
        from pycbc_dlwave.networks.autoencoders import LATENT_SIZE

        given = [shapes.astype("f4"), np.zeros((len(shapes), LATENT_SIZE), "f4")]
        latent = self.model.networks[self.name].predict(given, ROWS, verbose=0)[:, -LATENT_SIZE:]
        return np.rint(np.column_stack([shapes[:, 0] / FIRST_STEP, latent / LATENT_STEP])).astype(
            int
        )

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Run the decoder."""
        given = np.column_stack([codes[:, 0] * FIRST_STEP, codes[:, 1:] * LATENT_STEP])
        decoder = self.model.networks[self.name].get_layer("decoder")
        return decoder.predict(given.astype("f4"), ROWS, verbose=0).astype(float)
