"""Fit a physical waveform to heterodyned data."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.simulation.population import Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase, has_tides, time_domain
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.templates.posterior_mean import posterior_mean
from pycbc_dlwave.types.strain import Strain

# The search runs over chirp mass, symmetric mass ratio, two spins, two tidal deformabilities
# and a time shift. `_SCALE` is a typical change in each.
_LOWER = np.array([0.8, 0.1875, -0.998, -0.998, 0, 0, -0.1])
_UPPER = np.array([2.8, 0.25, 0.998, 0.998, 5000, 5000, 0.1])
_SCALE = np.array([1e-3, 0.02, 0.5, 0.5, 1000, 1000, 1e-3])
_TYPICAL = np.array([0.245, 0.0, 0.0, 400, 400, 0])
"""All but the chirp mass, for the first guess."""
SINGLE_PEAK_SNR = 100.0
"""Below this the likelihood has rival peaks, and the fit is to the mean over them."""
ANCHORING = 0.1
"""A step of `_SCALE` costs this squared over 2 in log likelihood, to pin the flat directions."""
MAX_STEPS = 60
TOLERANCE = 1e-3
"""Stop when a step gains less than about this in log likelihood."""


def _source(values: np.ndarray, approximant: str) -> Source:
    chirp_mass, eta, spin1z, spin2z, lambda1, lambda2 = values[:6].tolist()
    total, asymmetry = chirp_mass * eta ** (-3 / 5), max(1 - 4 * eta, 0) ** 0.5
    mass1, mass2 = total * (1 + asymmetry) / 2, total * (1 - asymmetry) / 2
    if not has_tides(approximant):
        lambda1 = lambda2 = 0.0
    return Source(mass1, mass2, spin1z, spin2z, lambda1, lambda2, approximant=approximant)


def _values(source: Source) -> np.ndarray:
    eta = source.mass1 * source.mass2 / (source.mass1 + source.mass2) ** 2
    spins_and_tides = source.spin1z, source.spin2z, source.lambda1, source.lambda2
    return np.array([source.chirp_mass, eta, *spins_and_tides, 0])


@dataclass(frozen=True, eq=False)
class _Problem:
    data: SummaryData
    approximant: str

    @cached_property
    def _alignment(self) -> tuple[np.ndarray, np.ndarray]:
        """The phases of a time shift and a constant, and the map that fits them."""
        free = np.column_stack([2 * np.pi * self.data.frequencies, np.ones_like(self.data.power)])
        root = np.sqrt(self.data.power)
        return free, np.linalg.pinv(free * root[:, None]) * root

    def relative(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """Return a source's amplitude over the carrier's, and its phase lag."""
        size, phase = amplitude_and_phase(source, self.data.frequencies)
        return size / self.data.amplitude, phase - self.data.phase

    def compare(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return a waveform's amplitude and phase against the carrier, and its merger time.

        The last value counts from the time that best aligns the two, which frees it of the rest.
        """
        size, phase = self.relative(_source(values, self.approximant))
        free, inverse = self._alignment
        time = values[-1] - inverse[0] @ phase
        return size, phase + free[:, 0] * time, float(time)

    def departure(self, values: np.ndarray) -> np.ndarray:
        """Return the phase by which a waveform misses the carrier, in noise units."""
        size, phase, _ = self.compare(values)
        weight = self.data.power * (size / size[0]) ** 2
        return (phase - weight @ phase / weight.sum()) * np.sqrt(weight)

    def scaled(self, values: np.ndarray) -> tuple[np.ndarray, complex]:
        """Return a waveform over the carrier, and the factor that fits it to the data."""
        size, phase, _ = self.compare(values)
        ratio = size * np.exp(-1j * phase)
        return ratio, np.vdot(ratio, self.data.terms) / (self.data.power @ size**2)

    def residual(self, values: np.ndarray) -> np.ndarray:
        """Return the data less a waveform, in noise units."""
        ratio, factor = self.scaled(values)
        power = self.data.power
        # Gated bins hold stray noise; with no power they must not count.
        floor = 1e-3 * power.mean()
        left = (self.data.terms - factor * ratio * power) / np.sqrt(np.maximum(power, floor))
        return left.view(float)


def _descend(residual: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    start = np.clip(start, _LOWER + 1e-3 * _SCALE, _UPPER - 1e-3 * _SCALE)

    def anchored(steps: np.ndarray) -> np.ndarray:
        return np.concatenate([residual(start + (steps - 1) * _SCALE), ANCHORING * (steps - 1)])

    # Steps count from 1, because SciPy sizes its first step and its differences by their norm.
    origin = np.ones(len(start))
    bounds = tuple((limit - start) / _SCALE + 1 for limit in (_LOWER, _UPPER))
    tolerance = TOLERANCE / max(np.sum(anchored(origin) ** 2), 1)
    found = least_squares(
        anchored,
        origin,
        bounds=bounds,
        diff_step=1e-4,
        ftol=max(tolerance, 1e-9),
        max_nfev=MAX_STEPS,
    )
    return start + (found.x - 1) * _SCALE


def fit_waveform(
    data: SummaryData,
    merger_time: float,
    chirp_mass: float,
    approximant: str,
    start: Fit | None = None,
) -> Fit:
    """Fit an approximant, starting from the finder's chirp.

    With ``start``, climb instead to the likelihood's nearest peak from those parameters.
    """
    problem = _Problem(data, approximant)
    if start is None:
        quiet = data.power.sum() < SINGLE_PEAK_SNR**2
        target = _Problem(posterior_mean(data), approximant) if quiet else problem
        values = _descend(target.departure, np.array([chirp_mass, *_TYPICAL]))
        values = _descend(target.residual, values)
        source, time = _source(values, approximant), target.compare(values)[2]
    else:
        source, time = start.source, start.merger_time - merger_time
    values = _values(source)
    values[-1] = time - problem.compare(values)[2]
    if start is not None:
        values = _descend(problem.residual, values)

    source = _source(values, approximant)
    ratio, factor = problem.scaled(values)
    return Fit(
        approximant,
        source.mass1,
        source.mass2,
        source.spin1z,
        source.spin2z,
        source.lambda1,
        source.lambda2,
        merger_time=merger_time + problem.compare(values)[2],
        effective_distance=float(1 / abs(factor)),
        phase=float(np.angle(factor)),
        snr=float(abs(factor) * np.sqrt(data.power @ abs(ratio) ** 2)),
    )


def drawn_phase(
    data: SummaryData, source: Source, delay: float, distance: float, rng: np.random.Generator
) -> float:
    """Draw `Fit.phase` from its posterior, for a source that merges that long after the carrier."""
    size, lag = _Problem(data, source.approximant).relative(source)
    total = (
        size / distance * np.exp(1j * (lag + 2 * np.pi * data.frequencies * delay))
    ) @ data.terms
    return float(rng.vonmises(np.angle(total), abs(total)))


def fitted_waveform(fit: Fit, like: Strain) -> Strain:
    """Return the fitted waveform on the samples of ``like``, with a soft start."""
    merger = fit.merger_time - like.start_time
    seconds = int(max(like.duration, merger)) + 4
    samples = time_domain(fit.source, like.sample_rate, seconds, merger, fit.factor)
    return soft_start(like.starting_at(0, samples[: len(like.samples)]))
