"""The evidence that a signal is of a neutron star with a black hole.

Such a binary has a twin of nearly equal masses, lower spins and small tides. At common SNRs the
twin fits as well as the truth does, so the posterior of a neutron-star prior is sharp and wrong,
and need not touch any edge. No best fit tells the two apart. The evidence does: few sources of that
prior have such small tides, and every binary with a black hole has them.

The population is sampled along its ridge, which is the black hole's spin that keeps the inspiral
in phase at each mass ratio. That takes no network, and mostly under a hundred waveforms.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pycbc import conversions
from scipy import stats
from scipy.interpolate import Akima1DInterpolator
from scipy.special import logsumexp

from pycbc_dlwave.common.sampling import effective_size, normalise_weights
from pycbc_dlwave.inference.parameters import Shape, lighter_mass
from pycbc_dlwave.inference.prior import Range
from pycbc_dlwave.inference.proposal import Draws, Proposal

BLACK_HOLE_MASS = (3.0, 10.0)
COMPANION_MASS = (1.0, 3.0)
"""Uniform ranges, in solar masses in the detector's frame."""
MAX_COMPANION_LAMBDA = 1000.0
"""The companion's tidal deformability is uniform up to this, and its spin is zero."""
MAX_SPIN = 0.99
"""The density of the black hole's aligned spin falls in a line from no spin to zero at this."""

RIDGE_POINTS = 8
"""Mass ratios at which the ridge is found. It is smooth, so the rest is interpolated."""
RIDGE_STEPS = 3
"""The phase is nearly linear in the spin, so these few Gauss-Newton steps converge."""
SPIN_STEP = 0.005
"""For the derivative of the phase."""
DRAWS = (24, 192, 1536)
"""Each number is tried in turn, until the odds are known or decisive. A louder signal has a
narrower peak on the ridge, and needs more."""
EFFECTIVE_DRAWS = 16
"""So many give the log evidence to 0.25."""
DECISIVE_LOG_ODDS = 8.0
"""Beyond this, either way, no error of sampling changes a verdict."""
MISSED_PEAK = 0.25
"""Too few draws miss the peak. They understate the log evidence by up to this times the squared
SNR over their number."""
TAIL_DEGREES = 4
"""Of the Student's t from which the spin is drawn, round the ridge."""


@dataclass(frozen=True)
class BlackHoleOdds:
    """The log of that population's evidence over the prior's, and its mean masses."""

    log_odds: float
    mass1: float
    mass2: float


class _Ridge(NamedTuple):
    """The spin that best fits the inspiral at a few mass ratios, and its standard error."""

    log_q: np.ndarray
    spin: np.ndarray
    error: np.ndarray


def weigh_black_holes(
    proposal: Proposal, least_mass: float, log_evidence: float, rng: np.random.Generator
) -> BlackHoleOdds | None:
    """Weigh black holes heavier than ``least_mass`` against a prior that has ``log_evidence``.

    Return None if no such binary has the signal's chirp mass, or if their odds are hopeless.
    """
    masses = max(least_mass, BLACK_HOLE_MASS[0]), BLACK_HOLE_MASS[1]
    if masses[0] >= masses[1]:
        return None
    ratios = _ratio_range(proposal.likelihood.chirp_mass, masses)
    if ratios[0] >= ratios[1]:
        return None
    ridge = _find_ridge(proposal, ratios)
    squared_snr = proposal.likelihood.h_h.sum()
    for count in DRAWS:
        draws = _draw(proposal, masses, ridge, count, rng)
        log_odds = float(logsumexp(draws.log_weight) - np.log(count) - log_evidence)
        if log_odds + MISSED_PEAK * squared_snr / count < -DECISIVE_LOG_ODDS:
            return None
        weights = normalise_weights(draws.log_weight)
        if log_odds > DECISIVE_LOG_ODDS or effective_size(weights) >= EFFECTIVE_DRAWS:
            break
    mass2 = lighter_mass(draws.sources.mchirp, draws.sources.q)
    return BlackHoleOdds(
        log_odds=log_odds,
        mass1=float(weights @ (mass2 * draws.sources.q)),
        mass2=float(weights @ mass2),
    )


def _ratio_range(chirp_mass: float, masses: Range) -> Range:
    """Return the mass ratios at which both bodies are in their ranges."""
    holes = np.array(masses)
    by_hole = holes / conversions.mass2_from_mchirp_mass1(chirp_mass, holes)
    companions = np.array(COMPANION_MASS[::-1])
    by_companion = conversions.mass2_from_mchirp_mass1(chirp_mass, companions) / companions
    return max(by_hole[0], by_companion[0]), min(by_hole[1], by_companion[1])


def _shape(q: np.ndarray, spin: np.ndarray, companion_lambda: np.ndarray) -> Shape:
    zeros = np.zeros(len(q))
    return Shape(q=q, spin1z=spin, spin2z=zeros, lambda1=zeros, lambda2=companion_lambda)


def _find_ridge(proposal: Proposal, ratios: Range) -> _Ridge:
    likelihood = proposal.likelihood
    q = np.geomspace(*ratios, RIDGE_POINTS)
    tides = np.full(len(q), MAX_COMPANION_LAMBDA / 2)

    def misfit_at(spin: np.ndarray) -> np.ndarray:
        waveforms = likelihood.make_waveforms(_shape(q, spin, tides), likelihood.chirp_mass)
        return proposal.inspiral.misfit(waveforms.lag)

    spin = np.zeros(len(q))
    for _ in range(RIDGE_STEPS):
        misfit = misfit_at(spin)
        slope = (misfit_at(spin + SPIN_STEP) - misfit) / SPIN_STEP
        information = np.sum(slope**2, axis=1)
        spin = np.clip(spin - np.sum(slope * misfit, axis=1) / information, -MAX_SPIN, MAX_SPIN)
    return _Ridge(np.log(q), spin, information**-0.5)


def _draw(
    proposal: Proposal, masses: Range, ridge: _Ridge, count: int, rng: np.random.Generator
) -> Draws:
    """Draw sources evenly in log mass ratio, and round the ridge in spin, with whole weights."""
    low, high = ridge.log_q[[0, -1]]
    log_q = low + (high - low) * (np.arange(count) + rng.random()) / count
    q = np.exp(log_q)
    centre = Akima1DInterpolator(ridge.log_q, ridge.spin)(log_q)
    width = np.interp(log_q, ridge.log_q, ridge.error)
    noise = rng.standard_t(TAIL_DEGREES, count)
    spin = np.clip(centre + width * noise, -MAX_SPIN, MAX_SPIN)
    tides = rng.uniform(0, MAX_COMPANION_LAMBDA, count)  # Their prior, which so cancels.
    proposal_density = stats.t.pdf(noise, TAIL_DEGREES) / width / (q * (high - low))
    draws = proposal.complete(_shape(q, spin, tides), rng)

    mass2 = lighter_mass(draws.sources.mchirp, q)
    mass_density = mass2**2 / (np.ptp(masses) * np.ptp(COMPANION_MASS))  # As in `Prior`.
    spin_density = (1 - abs(spin) / MAX_SPIN) / MAX_SPIN
    with np.errstate(divide="ignore"):
        return draws.reweighted(np.log(mass_density * spin_density / proposal_density))
