"""Tell when a posterior would be sharp and wrong, because its source lies beyond the prior.

Equal masses, zero tides and extremal spins are nature's edges, and a posterior may lie at them.
The others are ours. Each check returns its reason in words, or nothing.
"""

from collections.abc import Iterator

import numpy as np

from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.finder.significance import CHI_SQUARED_DEGREES, NOISE_CHI_SQUARED, chi_squared
from pycbc_dlwave.inference.cube import Pair, tide_share
from pycbc_dlwave.inference.importance import Weighted
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.parameters import Binaries, describe_range, take
from pycbc_dlwave.inference.prior import Prior
from pycbc_dlwave.inference.sampler import Draws
from pycbc_dlwave.inference.survey import Survey

MAX_SNR_DEFICIT = 30.0
"""The finder's free coefficients gain less than this in squared SNR over the true source."""
DEFICIT_A_DETECTOR = 15.0
"""And less than this from each further detector's free amplitude, phase and arrival."""
MODEL_MISMATCH = 1e-3
CALIBRATION_MISMATCH = 0.01
"""Shares of the squared SNR that are allowed besides, the second for a network alone."""
SAMPLES = 200
"""Enough to place the median and the nearest tenth."""
EDGE_ZONE = 0.01
"""A posterior has piled up if its median is within this share of a range from an end of ours."""
NEAR_TENTH = 0.4
"""And if its nearest tenth is within this share of the median's distance from the end. Where the
likelihood is flat that share is 0.2. A source that is measured to be clear of the end has more."""
REFUSED_LOG_ODDS = 3.0
"""A prior is refused if the family's widest has so much more log evidence. Its own sources give
that at most once in 20, and in practice once in several hundred."""
NOTED_LOG_ODDS = 0.0
ANY_BINARY = Prior()


def fits(likelihood: Likelihood, squared_snr: float) -> bool:
    """Say whether a source with that squared SNR fits as well as the finder's template does."""
    others = len(likelihood.observations) - 1
    mismatch = MODEL_MISMATCH + CALIBRATION_MISMATCH * bool(others)
    allowed = MAX_SNR_DEFICIT + DEFICIT_A_DETECTOR * others
    return squared_snr >= (1 - mismatch) * likelihood.data.squared_snr - allowed


def best_squared_snr(found: Weighted[Draws]) -> float:
    """Return about that of the best draw that the prior holds."""
    return 2 * float(found.draws.loglr[found.weights > 0].max())


def find_misfit(likelihood: Likelihood, found: Weighted[Draws]) -> str:
    """Say why the signal is of no binary that is modelled."""
    best = np.argmax(np.where(found.weights > 0, found.draws.loglr, -np.inf), keepdims=True)
    (d_h,), (h_h,) = likelihood.terms(take(found.draws.sources, best))
    measured = chi_squared(d_h, h_h)
    if measured <= NOISE_CHI_SQUARED + MODEL_MISMATCH * h_h.sum():
        return ""
    return (
        f"its reduced chi-squared is {measured / CHI_SQUARED_DEGREES:.1f}, so either it is not a "
        "binary with aligned spins, or the noise is not Gaussian"
    )


def find_pile(prior: Prior, found: Weighted[Draws]) -> str:
    """Say at which end of the family the posterior piles up."""
    binaries = take(found.draws.sources.binaries, resample(found.weights, SAMPLES, offset=1 / 2))
    for distances, edge in _distances_from_edges(prior, binaries):
        near_tenth, median = np.quantile(distances, [0.1, 0.5])
        if median < EDGE_ZONE and near_tenth < NEAR_TENTH * median:
            return f"the posterior piles up at {edge}"
    return ""


def _distances_from_edges(prior: Prior, binaries: Binaries) -> Iterator[tuple[np.ndarray, str]]:
    lightest, heaviest = ANY_BINARY.mass1
    masses = f"the mass range {describe_range(ANY_BINARY.mass1)}"
    yield 1 - binaries.mass1 / heaviest, f"the upper end of {masses}"
    yield binaries.mass2 / lightest - 1, f"the lower end of {masses}"
    yield 1 - binaries.q / ANY_BINARY.q[1], f"the largest mass ratio, {ANY_BINARY.q[1]:g}"
    if prior.lambda1 == prior.lambda2 == ANY_BINARY.lambda1:
        pair = Pair(prior.lambda1, prior.lambda2, tide_share(binaries.q))
        total, _ = pair.to_axes(binaries.lambda1, binaries.lambda2)
        # Few binaries have both stars' tides near the top, so this edge is given more room.
        edge = f"the largest tidal deformabilities, {prior.lambda1[1]:g}"
        yield (1 - total) ** 2, edge


def wider_log_odds(survey: Survey) -> tuple[float, str]:
    """Return the log Bayes factor of the whole family over the prior, and its best fit."""
    widest = survey.prior.with_any_binary()
    if survey.posterior is None or widest == survey.prior:
        return -np.inf, ""
    own = survey.posterior.log_evidence
    rival = Survey(survey.likelihood, widest, survey.rng).run(rival_log_evidence=own).posterior
    if rival is None:
        return -np.inf, ""
    binaries = rival.draws.binaries
    chi_eff = (binaries.q * binaries.spin1z + binaries.spin2z) / (1 + binaries.q)
    mass1, mass2, spin = (rival.weights @ x for x in (binaries.mass1, binaries.mass2, chi_eff))
    log_odds = rival.log_evidence - own
    return log_odds, (
        f"the prior high-spin explains it better (log Bayes factor {log_odds:+.1f}), with masses "
        f"of about {mass1:.1f} and {mass2:.1f} and an effective spin of {spin:+.2f}"
    )
