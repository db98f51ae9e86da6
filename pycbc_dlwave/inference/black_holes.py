"""The evidence that a signal is of a neutron star with a black hole.

Such a binary has a twin of nearly equal masses, lower spins and small tides. At common SNRs the
twin fits as well as the truth does, so the posterior of a neutron-star prior is sharp and wrong,
and need not touch any edge. No best fit tells the two apart. The evidence does: few sources of that
prior have such small tides, and every binary with a black hole has them.

The population is sampled along its ridge, which is the black hole's spin that keeps the inspiral
in phase at each mass ratio. That takes no network, and only a few hundred waveforms.
"""

from dataclasses import dataclass

import numpy as np
from pycbc import conversions
from scipy import stats
from scipy.interpolate import Akima1DInterpolator
from scipy.special import logsumexp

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
RIDGE_STEPS = 3
SPIN_STEP = 0.005
"""For the derivative of the phase."""
DRAWS = 192
TAIL_DEGREES = 4
"""Of the Student's t from which the spin is drawn, round the ridge."""


@dataclass(frozen=True)
class BlackHoleEvidence:
    """The evidence for that population against noise, and its most probable member."""

    log_evidence: float
    mass1: float
    mass2: float


def weigh_black_holes(
    proposal: Proposal, least_mass: float, rng: np.random.Generator
) -> BlackHoleEvidence | None:
    """Return the evidence for black holes heavier than ``least_mass``; None if none could fit."""
    masses = max(least_mass, BLACK_HOLE_MASS[0]), BLACK_HOLE_MASS[1]
    ratios = _ratio_range(proposal.likelihood.chirp_mass, masses)
    if ratios[0] >= ratios[1]:
        return None
    draws = _draw(proposal, masses, ratios, rng)
    weights = np.exp(draws.log_weight - logsumexp(draws.log_weight))
    mass2 = lighter_mass(draws.sources.mchirp, draws.sources.q)
    return BlackHoleEvidence(
        log_evidence=float(logsumexp(draws.log_weight) - np.log(DRAWS)),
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


def _find_ridge(proposal: Proposal, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the spin that best fits the inspiral at each mass ratio, and its standard error."""
    likelihood = proposal.likelihood
    tides = np.full(len(q), MAX_COMPANION_LAMBDA / 2)

    def misfit_at(spin: np.ndarray) -> np.ndarray:
        waveforms = likelihood.make_waveforms(_shape(q, spin, tides), likelihood.chirp_mass)
        return proposal.inspiral.misfit(waveforms.lag)

    spin = np.zeros(len(q))
    for _ in range(RIDGE_STEPS):  # Gauss-Newton steps.
        misfit = misfit_at(spin)
        slope = (misfit_at(spin + SPIN_STEP) - misfit) / SPIN_STEP
        information = np.sum(slope**2, axis=1)
        spin = np.clip(spin - np.sum(slope * misfit, axis=1) / information, -MAX_SPIN, MAX_SPIN)
    return spin, information**-0.5


def _draw(proposal: Proposal, masses: Range, ratios: Range, rng: np.random.Generator) -> Draws:
    """Draw sources evenly in log mass ratio, and round the ridge in spin, with whole weights."""
    low, high = np.log(ratios)
    knots = np.linspace(low, high, RIDGE_POINTS)
    ridge, error = _find_ridge(proposal, np.exp(knots))

    log_q = low + (high - low) * (np.arange(DRAWS) + rng.random()) / DRAWS
    q = np.exp(log_q)
    width = np.interp(log_q, knots, error)
    noise = rng.standard_t(TAIL_DEGREES, DRAWS)
    spin = np.clip(Akima1DInterpolator(knots, ridge)(log_q) + width * noise, -MAX_SPIN, MAX_SPIN)
    tides = rng.uniform(0, MAX_COMPANION_LAMBDA, DRAWS)  # Their prior, which so cancels.
    proposal_density = stats.t.pdf(noise, TAIL_DEGREES) / width / (q * (high - low))
    draws = proposal.complete(_shape(q, spin, tides), rng)

    mass2 = lighter_mass(draws.sources.mchirp, q)
    mass_density = mass2**2 / (np.ptp(masses) * np.ptp(COMPANION_MASS))  # As in `Prior`.
    spin_density = (1 - abs(spin) / MAX_SPIN) / MAX_SPIN
    with np.errstate(divide="ignore"):
        return draws.reweighted(np.log(mass_density * spin_density / proposal_density))
