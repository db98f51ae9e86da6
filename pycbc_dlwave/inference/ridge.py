"""The ridge of the likelihood: the chirp mass and spin level that best fit each loose binary.

It is found exactly for a few binaries, and a quadratic through those gives the rest a start.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.inference.binned import BinnedNetwork
from pycbc_dlwave.inference.cube import tide_share
from pycbc_dlwave.inference.hypotheses import Loose
from pycbc_dlwave.inference.likelihood import Likelihood, Waveforms
from pycbc_dlwave.inference.parameters import put, take
from pycbc_dlwave.inference.peaks import LEVEL, LOG_MASS, Inspiral

LEVEL_STEP = 1e-4
"""For the derivative of the phase."""
FIRST_STEPS = 3
"""From nothing, so many Gauss-Newton steps reach the ridge. From an earlier ridge, one does."""
LINEAR_LEVELS = 0.03
"""Over so short a step in the level, the lag is a straight line."""
MAX_LOG_MASS = 0.4
"""No binary that fits has a chirp mass further than this from the finder's."""
SHRINKAGE = 1e-4
"""Of the quadratic's coefficients, for features that hardly vary or that repeat one another."""


class Start(NamedTuple):
    """Binaries near the ridge, with their waveforms and the derivatives of their lags."""

    log_mass: np.ndarray
    """Of the chirp mass over the finder's."""
    level: np.ndarray
    waveforms: Waveforms
    basis: np.ndarray
    """For a unit of log chirp mass, of level and of delay: (n, 3, nodes)."""


def _start_at(
    likelihood: Likelihood,
    loose: Loose,
    log_mass: np.ndarray,
    level: np.ndarray,
    level_slope: np.ndarray | None,
) -> Start:
    """Make the waveforms. Without ``level_slope``, a second waveform gives each one's."""
    log_mass = log_mass.clip(-MAX_LOG_MASS, MAX_LOG_MASS)
    chirp_mass = likelihood.chirp_mass * np.exp(log_mass)
    waveforms = likelihood.waveforms(loose.binaries(chirp_mass, level))
    if level_slope is None:
        lower = likelihood.waveforms(loose.binaries(chirp_mass, level - LEVEL_STEP))
        level_slope = slope_between(waveforms, lower)
    return Start(log_mass, level, waveforms, basis_at(likelihood.data, waveforms, level_slope))


def slope_between(waveforms: Waveforms, lower: Waveforms) -> np.ndarray:
    """Return the lag's derivative, given the waveforms at `LEVEL_STEP` less."""
    # Where one of the two has ended, their lags part.
    is_shared = (lower.size > 0) == (waveforms.size > 0)
    changes = np.diff(waveforms.lag - lower.lag, prepend=0) * is_shared
    changes[:, 0] = 0
    return np.cumsum(changes, axis=1) / LEVEL_STEP


def basis_at(data: BinnedNetwork, waveforms: Waveforms, level_slope: np.ndarray) -> np.ndarray:
    """Return `Start.basis`."""
    basis = np.empty((len(level_slope), 3, data.n_nodes))
    # A phase depends on the chirp mass only through its product with the frequency.
    spacing = np.log(data.nodes[1] / data.nodes[0])
    basis[:, LOG_MASS] = data.phase_slope + np.gradient(waveforms.lag, spacing, axis=1)
    basis[:, LEVEL] = level_slope
    basis[:, -1] = 2 * np.pi * data.nodes
    return basis


class _Best(NamedTuple):
    """Where the inspiral fits best, if the level may have any value."""

    level: np.ndarray
    log_mass: np.ndarray
    mass_per_level: np.ndarray

    @classmethod
    def from_start(cls, likelihood: Likelihood, start: Start) -> "_Best":
        data = likelihood.data
        inspiral = Inspiral.of(data, data.as_found[1], start.waveforms, start.basis)
        step = inspiral.best
        return cls(
            start.level + step[:, LEVEL],
            start.log_mass + step[:, LOG_MASS],
            inspiral.steps_per_level[:, LOG_MASS],
        )

    def within(self, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the best log mass and level, if the level has limits."""
        level = np.clip(self.level, *limits.T)
        return self.log_mass + self.mass_per_level * (level - self.level), level


def _features(loose: Loose, usual_level: float) -> np.ndarray:
    spin1z, spin2z = loose.rays.spins(np.clip(usual_level, *loose.rays.limits.T))
    share = tide_share(loose.q)
    tides = share * loose.lambda1 + (1 - share) * loose.lambda2
    columns = np.log(loose.q), spin1z - spin2z, tides, loose.lambda2, loose.eccentricity**2
    return np.column_stack(columns)


def _quadratic(features: np.ndarray) -> np.ndarray:
    columns = [np.ones(len(features)), *features.T]
    return np.column_stack([a * b for a, b in combinations_with_replacement(columns, 2)])


@dataclass(frozen=True, eq=False)
class Ridge:
    """A quadratic, in a loose binary's features, for each number that its `Start` needs."""

    likelihood: Likelihood
    usual_level: float
    centre: np.ndarray
    spread: np.ndarray
    """Of the features."""
    coefficients: np.ndarray
    """For the three numbers of the best fit, and for the lag's slope at each node."""

    @classmethod
    def through(cls, likelihood: Likelihood, anchors: Loose, earlier: "Ridge | None") -> "Ridge":
        """Find the ridge for some binaries, and fit the quadratic to them."""
        limits = anchors.rays.limits
        log_mass = np.zeros(len(anchors.q))
        level = np.clip(0, *limits.T)
        if earlier:
            log_mass, level, _ = earlier._predict(anchors)
        for _ in range(1 if earlier else FIRST_STEPS):
            start = _start_at(likelihood, anchors, log_mass, level, None)
            best = _Best.from_start(likelihood, start)
            log_mass, level = best.within(limits)

        usual_level = float(np.median(level))
        features = _features(anchors, usual_level)
        centre = features.mean(axis=0)
        spread = features.std(axis=0) + np.finfo(float).tiny
        # A long step is an extrapolation, and tells little of where the ridge is.
        trust = start.waveforms.size.any(axis=1) / np.hypot(
            1, (best.level - start.level) / LINEAR_LEVELS
        )
        design = _quadratic((features - centre) / spread) * trust[:, None]
        targets = np.column_stack([*best, start.basis[:, LEVEL]]) * trust[:, None]
        normal = design.T @ design + SHRINKAGE * np.eye(design.shape[1])
        coefficients = np.linalg.solve(normal, design.T @ targets)
        return cls(likelihood, usual_level, centre, spread, coefficients)

    def _predict(self, loose: Loose) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        features = (_features(loose, self.usual_level) - self.centre) / self.spread
        values = _quadratic(features) @ self.coefficients
        return *_Best(*values[:, :3].T).within(loose.rays.limits), values[:, 3:]

    def start(self, loose: Loose) -> Start:
        """Return binaries that lie near the ridge, and within the prior's spins.

        Where the quadratic is far out, they take exact steps from there.
        """
        start = _start_at(self.likelihood, loose, *self._predict(loose))
        rows = np.arange(len(loose.q))
        latest = start
        for _ in range(FIRST_STEPS):
            log_mass, level = _Best.from_start(self.likelihood, latest).within(loose.rays.limits)
            is_far = abs(level - latest.level) > LINEAR_LEVELS
            if not is_far.any():
                break
            rows = rows[is_far]
            loose = take(loose, is_far)
            latest = _start_at(self.likelihood, loose, log_mass[is_far], level[is_far], None)
            put(start, rows, latest)
        return start
