"""The evidence that a signal is of neutron stars like those that are known.

A wide prior gives such stars, with their slow spins and small tides, very little of its weight. So
its evidence alone would lose to a black hole's for many an ordinary binary.
"""

from dataclasses import astuple

import numpy as np
from scipy.special import logsumexp

from pycbc_dlwave.inference.parameters import Shape
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.proposal import Proposal

ORDINARY_STARS = Prior(mass=(1.0, 2.2), spin=(-0.05, 0.05), tidal_deformability=(0.0, 1000.0))
"""About the heaviest pulsar, the fastest that will merge, and the tides that GW170817 allows."""
DRAWS = 1024
"""The population is so narrow that plain draws from it find the likelihood's peak."""


def weigh_ordinary_stars(proposal: Proposal, prior: Prior, rng: np.random.Generator) -> float:
    """Return the log evidence of the ordinary stars that a prior holds, or minus infinity."""
    pairs = zip(astuple(prior), astuple(ORDINARY_STARS), strict=True)
    ranges = [(max(ours[0], known[0]), min(ours[1], known[1])) for ours, known in pairs]
    stars = Prior(*ranges)
    widest = stars.widest_ratio(proposal.likelihood.chirp_mass)
    if widest <= 1 or any(low >= high for low, high in ranges):
        return -np.inf

    spin1z, spin2z = rng.uniform(*stars.spin, (2, DRAWS))
    lambda1, lambda2 = rng.uniform(*stars.tidal_deformability, (2, DRAWS))
    q = rng.uniform(1, widest, DRAWS)
    draws = proposal.complete(Shape(q, spin1z, spin2z, lambda1, lambda2), rng)
    # Spins and tides are drawn from their prior, which so cancels.
    log_weights = draws.log_weight + stars.log_mass_density(draws.sources.mchirp, q)
    return float(logsumexp(log_weights) + np.log((widest - 1) / DRAWS))
