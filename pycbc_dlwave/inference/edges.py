"""Tell when an edge of the prior, and not the data, has made a posterior sharp.

Equal masses, zero tides and extremal spins are nature's edges, and a posterior may lie at them.
The others are ours. A source beyond one shows in either of two ways. Its posterior piles up at the
edge. Or, since the mass ratio trades against the spins, it lies well inside and fits just as well;
`black_holes` and `ordinary_stars` deal with that.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.family.post_newtonian import equal_mass
from pycbc_dlwave.finder.significance import CHI_SQUARED_DEGREES, NOISE_CHI_SQUARED
from pycbc_dlwave.inference.black_holes import weigh_black_holes
from pycbc_dlwave.inference.cube import Cube
from pycbc_dlwave.inference.importance import Weighted
from pycbc_dlwave.inference.ordinary_stars import weigh_ordinary_stars
from pycbc_dlwave.inference.parameters import Sources
from pycbc_dlwave.inference.prior import Prior, Range, describe_range
from pycbc_dlwave.inference.proposal import Proposal

EXTREMAL_SPIN = 0.99
"""An edge at this spin or beyond is nature's."""
SAMPLES = 200
"""Enough to place the median and the nearest tenth."""
EDGE_ZONE = 0.05
"""Of an axis of the cube. A posterior has piled up if its median is this near a face of ours."""
NEAR_TENTH = 0.55
"""And if its nearest tenth is within this share of the median's distance from the face. Where the
likelihood is flat that share is 0.2, or 0.45 if the prior falls to zero at the face. A source that
is measured to be clear of the edge has more."""
MASS_ZONE = 0.02
"""Where equal masses would be within this share of an end of their range, so that the range leaves
no mass ratio above 1.04, the chirp mass is at its edge."""
REFUSED_LOG_ODDS = 0.0
"""A signal is refused if the evidence for a black hole is greater than that for the prior."""
NOTED_LOG_ODDS = -3.0
"""Down to odds of 1 in 20 the black hole is a live alternative, which the notes then name."""
TEMPLATE_MISMATCH = 2e-4
"""The chi-squared that the finder's own template may leave, per unit of squared SNR."""


class Edge(NamedTuple):
    """Why the source may lie beyond the prior, in words."""

    reason: str
    is_likely: bool = True
    """If not, the prior is still the better explanation."""


def find_misfit(snr: float, reduced_chi_squared: float) -> str:
    """Return in words why the signal is of no binary that is modelled, or ``""``."""
    allowed = NOISE_CHI_SQUARED + TEMPLATE_MISMATCH * snr**2
    if reduced_chi_squared * CHI_SQUARED_DEGREES <= allowed:
        return ""
    return (
        f"its reduced chi-squared is {reduced_chi_squared:.1f}, so either it is not a circular "
        "binary with aligned spins, or the noise is not Gaussian"
    )


def find_mass_edge(masses: Range, chirp_mass: float) -> str:
    """Return in words how a chirp mass is at or past an end of a range of masses, or ``""``."""
    each = equal_mass(chirp_mass)
    low, high = masses
    if low * (1 + MASS_ZONE) < each < high * (1 - MASS_ZONE):
        return ""
    return (
        f"its chirp mass is that of two stars of {each:.2f} solar masses, "
        f"{'at an end of' if low <= each <= high else 'outside'} the mass range "
        f"{describe_range(masses)}"
    )


def find_edge(proposal: Proposal, prior: Prior, posterior: Weighted) -> Edge | None:
    """Return the sign that the source lies beyond the prior, if there is one."""
    chosen = resample(posterior.weights, SAMPLES, offset=0.5)
    pile = next(_find_piles(prior, posterior.draws.sources.take(chosen)), None)
    if pile:
        return Edge(pile)
    return _find_black_hole(proposal, prior, posterior.log_evidence)


def _find_black_hole(proposal: Proposal, prior: Prior, log_evidence: float) -> Edge | None:
    """Weigh a black hole against the prior, or against its ordinary stars if they do better."""
    rng = np.random.default_rng(0)  # The verdict should not turn on the user's seed.
    rival = weigh_black_holes(proposal, prior.mass[1], log_evidence, rng)
    if rival is None or rival.log_odds < NOTED_LOG_ODDS:
        return None
    log_odds = rival.log_odds - max(weigh_ordinary_stars(proposal, prior, rng) - log_evidence, 0)
    if log_odds < NOTED_LOG_ODDS:
        return None
    is_likely = log_odds > REFUSED_LOG_ODDS
    reason = (
        f"a neutron star with a black hole, of about {rival.mass2:.1f} and {rival.mass1:.1f} solar "
        f"masses, explains the signal {'better than' if is_likely else 'nearly as well as'} the "
        f"mass range {describe_range(prior.mass)} does (log Bayes factor {log_odds:+.1f})"
    )
    return Edge(reason, is_likely)


def _find_piles(prior: Prior, sources: Sources) -> Iterator[str]:
    """Yield each edge of ours at which equally weighted samples pile up."""
    chirp_mass = float(np.median(sources.mchirp))
    mass_edge = find_mass_edge(prior.mass, chirp_mass)
    if mass_edge:
        yield mass_edge

    masses = f"the mass range {describe_range(prior.mass)}"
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
