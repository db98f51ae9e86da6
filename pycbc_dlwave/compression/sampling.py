"""Draw new templates from a variational autoencoder."""

from typing import NamedTuple

import numpy as np

from pycbc_dlwave.compression.codecs import Codec, Linear
from pycbc_dlwave.compression.packing import PackedCarriers, PackedEnvelopes
from pycbc_dlwave.compression.representation import knots_of
from pycbc_dlwave.family.amplitude import TIME_OFFSET, amplitude, taper
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.family.post_newtonian import effective_distance

KERNEL_NARROWING = 3
"""Scott's rule suits a Gaussian, and would spill over a bank's sharp edges, so it is narrowed."""
ROUNDING_VARIANCE = 1 / 12
"""Of a number that has been rounded to a whole step."""
CARRIER_STEP = 1e-4
ENVELOPE_STEP = 0.05
ENVELOPE_COMPONENTS = 128
"""New templates have no originals to be checked against, so they are packed this finely."""


class Draws(NamedTuple):
    """New templates at 1 Mpc, packed for the `Linear` codec."""

    parents: np.ndarray
    """The member of the set that each was drawn near."""
    chirp_masses: np.ndarray
    carriers: PackedCarriers
    envelopes: PackedEnvelopes


def draw_templates(
    family: Family, codec: Codec, latent: np.ndarray, count: int, rng: np.random.Generator
) -> Draws:
    """Draw from a kernel density estimate of a set's latent codes.

    The family's regression gives the merger time and the amplitude that go with each shape.
    """
    members, dimensions = latent.shape
    parents = rng.integers(members, size=count)
    bandwidth = members ** (-1 / (dimensions + 4)) / KERNEL_NARROWING  # Scott's rule.
    kernel = np.cov(latent.T, bias=True) * bandwidth**2 + ROUNDING_VARIANCE * np.eye(dimensions)
    offsets = rng.multivariate_normal(np.zeros(dimensions), kernel, count)
    shapes = codec.decode(latent[parents] + offsets)

    zeros = np.zeros(count)
    derived = family.derived(np.column_stack([shapes, zeros]), WIDEST_PRIOR)
    chirp_masses = chirp_mass_of(derived)
    # The distance at which the amplitude is 1 is also the amplitude at a distance of 1.
    sizes = effective_distance(chirp_masses, 1)
    carriers = np.column_stack([shapes, derived[:, TIME_OFFSET], zeros, np.log(sizes)])
    knots = knots_of(family)
    envelopes = (amplitude(derived, knots) * taper(derived, knots)).astype(np.complex64)

    even = np.full(len(knots), 1 / len(knots))
    return Draws(
        parents,
        chirp_masses,
        PackedCarriers.of(carriers, family, Linear(family.n_vectors), even, CARRIER_STEP),
        PackedEnvelopes.unchecked(envelopes, ENVELOPE_COMPONENTS, ENVELOPE_STEP),
    )
