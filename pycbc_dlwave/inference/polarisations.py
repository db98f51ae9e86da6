"""Integrate over inclination, polarisation, phase and distance, and draw them.

With c the cosine of the inclination, the amplitudes of the two circular polarisations are

    v = exp(2j coa_phase) / distance * ((1 + c)**2 exp(2j psi), (1 - c)**2 exp(-2j psi)) / 4,   (1)

and the log likelihood ratio is ``Re(conj(v) d_h) - conj(v) M v / 2``, where M has the power on its
diagonal and the cross term off it. The matched-filter SNR depends only on c and on the turn
``exp(-4j psi)``. Given those, the phase integrates to a Bessel function of that SNR times the
optimal one, and the optimal SNR is within about 1 of it.

The integral over c and the turn is an importance sum. Half of its candidates come from the prior,
which serves a quiet or face-on source. The rest come from the Gaussian likelihood of v, which
serves a loud one. Integrated over the length and the phase of v, that Gaussian has the density

    det(M) / (2 pi) * exp((snr**2 - greatest snr**2) / 2) * (2 + snr**2) / sigma**4
        * (1 - c**2)**3 / 64                                                                    (2)

in c and the angle of the turn.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.inference.distances import DistancePrior
from pycbc_dlwave.inference.parameters import Orientations, Range

WIDENING = 1.4
"""Of the Gaussian's variance, so that its tails cover the posterior's."""
AMPLITUDE_VARIANCE = 2.0
"""Aligned detectors measure only one polarisation. The other then has this many times its power."""
SNR_PRIOR_POWER = 3.5
"""The prior falls about as this power of the optimal SNR, whose peak so drops by this over it."""
LOGISTIC_SCALE = 0.6
"""A logistic distribution this wide is nearly a unit Gaussian, and is cheap to cut to a range."""
TINY = 1e-300
_UNIFORMS = 5
"""Four for a pair of complex amplitudes, or two of them for c and the turn; one for the SNR."""


class Polarised(NamedTuple):
    """The inner products of n waveforms' two circular polarisations."""

    d_h: np.ndarray
    """(n, 2)."""
    power: np.ndarray
    cross: np.ndarray

    def regularised(self) -> "Polarised":
        """Add a wide Gaussian prior on the amplitudes, so that M has an inverse."""
        power = self.power + 1e-30  # A waveform that the model could not make has none.
        squared_snr = np.sum(abs(self.d_h) ** 2, axis=1) / (power + abs(self.cross))
        return self._replace(power=power * (1 + 1 / (AMPLITUDE_VARIANCE * (squared_snr + 1))))

    @property
    def determinant(self) -> np.ndarray:
        """Of M."""
        return self.power**2 - abs(self.cross) ** 2

    @property
    def best_amplitudes(self) -> np.ndarray:
        """The v of the greatest likelihood, (n, 2)."""
        first, second = self.d_h.T
        solved = self.power * first - self.cross * second, self.power * second
        mixed = solved[0], solved[1] - self.cross.conj() * first
        return np.column_stack(mixed) / self.determinant[:, None]


def amplitudes_of(orientations: Orientations) -> np.ndarray:
    """Return equation (1), (n, 2)."""
    cosine = np.cos(orientations.inclination)
    turn = np.exp(2j * orientations.polarization)
    pair = np.column_stack([(1 + cosine) ** 2 * turn, (1 - cosine) ** 2 / turn]) / 4
    return pair * (np.exp(2j * orientations.coa_phase) / orientations.distance)[:, None]


@cache
def even_uniforms(count: int) -> np.ndarray:
    """Return points that fill the unit cube evenly, for so many candidates: (5, 1, count)."""
    halves = [qmc.Sobol(_UNIFORMS, rng=seed).random(count // 2) for seed in range(2)]
    return np.concatenate(halves).T[:, None]


def shifted_uniforms(count: int, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return `even_uniforms` shifted at random for each row, which makes each sum unbiased."""
    return (even_uniforms(count) + rng.random((_UNIFORMS, rows, 1))) % 1


class Candidates(NamedTuple):
    """For each of n waveforms, orientations whose mean weight is its evidence: (n, count)."""

    cosine: np.ndarray
    turn: np.ndarray
    distance: np.ndarray
    log_weight: np.ndarray

    def weigh(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each waveform's log evidence, and its candidates' shares of that."""
        top = np.maximum(self.log_weight.max(axis=1), np.log(TINY))
        weights = np.exp(self.log_weight - top[:, None])
        total = weights.sum(axis=1)
        with np.errstate(divide="ignore"):
            log_evidence = top + np.log(total / weights.shape[1])
        return log_evidence, weights / (total[:, None] + TINY)


@dataclass(frozen=True, eq=False)
class OrientationSum:
    """The priors that the integral is taken under."""

    distances: DistancePrior
    inclination: Range
    reference_distance: float
    """That of the waveforms, in Mpc."""

    def candidates(
        self, polarised: Polarised, limits: np.ndarray, uniforms: np.ndarray
    ) -> Candidates:
        """Return the terms of the sum, with distances between ``limits``, (2, n or 1)."""
        half = uniforms.shape[2] // 2
        regular = polarised.regularised()
        shape = len(polarised.power), half
        from_prior = (np.broadcast_to(x, shape) for x in self._from_prior(uniforms[..., :half]))
        from_data = _from_likelihood(regular, uniforms[..., half:])
        cosine, turn = (np.hstack(pair) for pair in zip(from_prior, from_data, strict=True))

        first = (1 + cosine) ** 2 / 4
        second = (1 - cosine) ** 2 / 4
        norm = first**2 + second**2
        d_h = abs(first * polarised.d_h[:, :1] + second * turn.conj() * polarised.d_h[:, 1:])
        mixing = 2 * first * second * (turn * polarised.cross[:, None]).real
        sigma = np.sqrt(np.maximum(norm * polarised.power[:, None] + mixing, 1e-30))
        gaussian = _density(regular, cosine, d_h, norm * regular.power[:, None] + mixing)

        least, most = np.cos(self.inclination[::-1])
        is_allowed = (cosine >= least) & (cosine <= most)
        own = 2 * abs(cosine) / (most * abs(most) - least * abs(least))
        prior_over_proposal = 2 * is_allowed / (most - least) / (own + 2 * np.pi * gaussian + TINY)
        distance, log_weight = self._draw_distance(d_h / sigma, sigma, limits, uniforms[-1])
        with np.errstate(divide="ignore"):
            return Candidates(cosine, turn, distance, log_weight + np.log(prior_over_proposal))

    def _from_prior(self, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draw c with a density of its own size, since face-on sources are seen furthest."""
        least, most = (end * abs(end) for end in np.cos(self.inclination[::-1]))
        signed_square = least + (most - least) * uniforms[0]
        cosine = np.sign(signed_square) * np.sqrt(abs(signed_square))
        return cosine, phasor(2 * np.pi * uniforms[1])

    def _draw_distance(
        self, snr: np.ndarray, sigma: np.ndarray, limits: np.ndarray, uniform: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return distances, and the log of likelihood times prior over proposal."""
        reach = sigma * self.reference_distance
        centre = snr - SNR_PRIOR_POWER / (snr + 1)
        most, least = (
            special.expit((reach / end[:, None] - centre) / LOGISTIC_SCALE) for end in limits
        )
        room = np.maximum(most - least, 0)
        quantile = np.clip(least + room * uniform, 1e-15, 1 - 1e-15)
        optimal = np.maximum(centre + LOGISTIC_SCALE * special.logit(quantile), 1e-3)
        distance = reach / optimal
        # One over this is the proposal's density in log distance.
        spacing = room * LOGISTIC_SCALE / (quantile * (1 - quantile) * optimal)
        # I0(x) is exp(x) / sqrt(1 + 2 pi x) to 0.2 / x, and x is over 40 for any detection.
        product = snr * optimal
        with np.errstate(divide="ignore"):
            log_factor = np.log(spacing / np.sqrt(1 + 2 * np.pi * product))
        log_prior = self.distances.log_density(distance)
        return distance, product - optimal**2 / 2 + log_factor + log_prior

    def draw(
        self, polarised: Polarised, candidates: Candidates, rng: np.random.Generator
    ) -> tuple[Orientations, np.ndarray, np.ndarray]:
        """Return one orientation for each waveform, its loglr, and the waveform's log evidence."""
        log_evidence, shares = candidates.weigh()
        count = len(shares)
        passed = np.sum(np.cumsum(shares, axis=1) < rng.random((count, 1)), axis=1)
        chosen = np.arange(count), np.minimum(passed, shares.shape[1] - 1)
        turns = rng.integers(4, size=count) - np.angle(candidates.turn[chosen]) / (2 * np.pi)
        unphased = Orientations(
            distance=candidates.distance[chosen],
            inclination=np.arccos(candidates.cosine[chosen]),
            polarization=turns.astype(float) % 4 * (np.pi / 2),
            coa_phase=np.zeros(count),
        )
        first, second = amplitudes_of(unphased).T * self.reference_distance
        d_h = first.conj() * polarised.d_h[:, 0] + second.conj() * polarised.d_h[:, 1]
        h_h = (abs(first) ** 2 + abs(second) ** 2) * polarised.power
        h_h += 2 * (first.conj() * second * polarised.cross).real
        angle = rng.vonmises(np.angle(d_h), abs(d_h))
        phase = (angle / 2 + np.pi * rng.integers(2, size=count)) % (2 * np.pi)
        loglr = (d_h * np.exp(-1j * angle)).real - h_h / 2
        return unphased._replace(coa_phase=phase), loglr, log_evidence


def _from_likelihood(regular: Polarised, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw v from its widened Gaussian, and return its c and turn."""
    # The method of Box and Muller gives a complex Gaussian from two uniform numbers.
    noise = np.sqrt(-2 * WIDENING * np.log1p(-uniforms[:2])) * phasor(2 * np.pi * uniforms[2:4])
    power = regular.power[:, None]
    second = noise[1] * np.sqrt(power / regular.determinant[:, None])
    first = noise[0] / np.sqrt(power) - second * (regular.cross[:, None] / power)
    best = regular.best_amplitudes
    ratio = (second + best[:, 1:]) / (first + best[:, :1])
    size = abs(ratio)
    root = np.sqrt(size)
    return (1 - root) / (1 + root), ratio / size


def _density(
    regular: Polarised, cosine: np.ndarray, d_h: np.ndarray, squared_sigma: np.ndarray
) -> np.ndarray:
    """Return equation (2) for the widened Gaussian."""
    greatest = np.sum(regular.d_h.conj() * regular.best_amplitudes, axis=1).real / WIDENING
    squared_snr = d_h**2 / squared_sigma / WIDENING
    likelihood = np.exp(np.minimum(squared_snr - greatest[:, None], 0) / 2)
    sine_squared = 1 - cosine**2
    volume = regular.determinant[:, None] / squared_sigma**2 * sine_squared**2 * sine_squared
    return likelihood * (2 + squared_snr) * volume / (2 * np.pi * 64)
