"""Draw new chirps from a variational autoencoder."""

import numpy as np

from pycbc_dlwave.compression.codecs import Codec
from pycbc_dlwave.compression.packing import Packed
from pycbc_dlwave.compression.representation import KNOTS
from pycbc_dlwave.family.amplitude import TIME_OFFSET, amplitude, taper
from pycbc_dlwave.family.basis import chirp_mass_of
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.family.post_newtonian import effective_distance


def drawn_like(
    codec: Codec, latent: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Packed, np.ndarray]:
    """Return the parents of new chirps, the chirps at 1 Mpc, and their chirp masses.

    Each code is a member's, moved by a share of the set's own scatter that falls as the set grows.
    The family's regression gives the merger time and the amplitude that go with each shape.
    """
    parents = rng.integers(len(latent), size=count)
    scatter = (
        np.cov(latent.T, bias=True) * len(latent) ** (-2 / (latent.shape[1] + 4)) / 9
        + np.eye(latent.shape[1]) / 12
    )
    shapes = codec.decode(
        latent[parents] + rng.multivariate_normal(np.zeros(len(scatter)), scatter, count)
    )
    derived = load_family().derived(np.pad(shapes, [(0, 0), (0, 1)]), 0)
    masses = chirp_mass_of(derived)
    carriers = np.column_stack(
        [shapes, derived[:, TIME_OFFSET], np.zeros(count), np.log(effective_distance(masses, 1))]
    )
    envelopes = (amplitude(derived, KNOTS) * taper(derived, KNOTS)).astype(np.complex64)
    return parents, Packed.holding(carriers, envelopes), masses
