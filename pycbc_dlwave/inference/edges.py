"""Tell when an edge of the prior, and not the data, has made a posterior sharp.

Equal masses, zero tides and extremal spins are nature's edges, and a posterior may lie at them.
The others are ours. A source beyond one shows in either of two ways. Its posterior piles up at the
edge. Or, since the mass ratio trades against the spins, it lies well inside and fits just as well;
`black_holes` deals with that.
"""

import math
from collections.abc import Iterator

import numpy as np

from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.family.post_newtonian import equal_mass
from pycbc_dlwave.finder.significance import CHI_SQUARED_DEGREES, NOISE_CHI_SQUARED
from pycbc_dlwave.inference.black_holes import weigh_black_holes
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.importance import Weighted
from pycbc_dlwave.inference.parameters import Sources
from pycbc_dlwave.inference.prior import Prior, describe_range
from pycbc_dlwave.inference.proposal import Proposal

EXTREMAL_SPIN = 0.99
"""An edge at this spin or beyond is nature's."""
SAMPLES = 200
EDGE_ZONE = 0.05
"""Of an axis of the cube. A posterior has piled up if its median is this near a face of ours."""
NEAR_TENTH = 0.55
"""And if its nearest tenth is within this share of the median's distance from the face. Where the
likelihood is flat that share is 0.2, or 0.45 if the prior falls to zero at the face. A source that
is measured to be clear of the edge has more."""
MASS_ZONE = 0.02
"""Where equal masses would be within this share of an end of their range, so that the range leaves
no mass ratio above 1.04, the chirp mass is at its edge."""
BLACK_HOLE_LOG_ODDS = 0.0
"""A signal is refused if the log of the ratio of the evidences is above this."""
TEMPLATE_MISMATCH = 2e-4
"""The chi-squared that the finder's own template may leave, per unit of squared SNR."""


def find_misfit(prior: Prior, snr: float, reduced_chi_squared: float) -> str:
    """Return in words why the signal is of no binary that is modelled, or ``""``."""
    allowed = NOISE_CHI_SQUARED + TEMPLATE_MISMATCH * snr**2
    if reduced_chi_squared * CHI_SQUARED_DEGREES <= allowed:
        return ""
    return (
        f"its reduced chi-squared is {reduced_chi_squared:.1f}, so either it is not a circular "
        f"binary with aligned spins ({prior}), or the noise is not Gaussian"
    )


def find_edge(proposal: Proposal, prior: Prior, posterior: Weighted) -> str:
    """Return in words why the source may lie beyond the prior, or ``""`` if nothing says so."""
    chosen = resample(posterior.weights, SAMPLES, offset=0.5)
    sources = posterior.draws.sources.take(chosen)
    for reason in _find_piles(prior, sources):
        return reason

    # The same data always get the same verdict.
    rival = weigh_black_holes(proposal, prior.mass[1], np.random.default_rng(0))
    if rival is None or rival.log_evidence - posterior.log_evidence <= BLACK_HOLE_LOG_ODDS:
        return ""
    return (
        f"a neutron star with a black hole, of about {rival.mass2:.1f} and {rival.mass1:.1f} solar "
        f"masses, explains it better than the mass range {describe_range(prior.mass)} does (by "
        f"{rival.log_evidence - posterior.log_evidence:.1f} in log evidence)"
    )


def _find_piles(prior: Prior, sources: Sources) -> Iterator[str]:
    """Yield each edge of ours at which equally weighted samples pile up."""
    chirp_mass = float(np.median(sources.mchirp))
    masses = f"the mass range {describe_range(prior.mass)}"
    if any(abs(math.log(equal_mass(chirp_mass) / end)) < MASS_ZONE for end in prior.mass):
        yield f"its chirp mass is at an end of what {masses} allows"

    widest = prior.widest_ratio(sources.mchirp)
    if _piles_up((widest - sources.q) / (widest - 1)):
        yield f"the posterior piles up at the largest mass ratio that {masses} allows"
    _, spin_sum, _, tide_sum, _ = Cube(prior, chirp_mass).points(sources.shape).T
    spins = f"the spin range {describe_range(prior.spin)}"
    if prior.spin[0] > -EXTREMAL_SPIN and _piles_up(spin_sum):
        yield f"the posterior piles up at the lower end of {spins}"
    if prior.spin[1] < EXTREMAL_SPIN and _piles_up(1 - spin_sum):
        yield f"the posterior piles up at the upper end of {spins}"
    tides = f"the range of tidal deformabilities, {describe_range(prior.tidal_deformability)}"
    if prior.tidal_deformability[0] > 0 and _piles_up(tide_sum):
        yield f"the posterior piles up at the lower end of {tides}"
    if _piles_up(1 - tide_sum):
        yield f"the posterior piles up at the upper end of {tides}"


def _piles_up(distances: np.ndarray) -> bool:
    """Say whether samples, at these distances from a face of the cube, press against it."""
    near_tenth, median = np.quantile(distances, [0.1, 0.5])
    return bool(median < EDGE_ZONE and near_tenth < NEAR_TENTH * median)
