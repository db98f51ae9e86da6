"""Fit a physical waveform to an event's summary data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pycbc import conversions
from scipy.optimize import least_squares

from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.family.amplitude import LOG_CUT_OFF, taper
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.simulation.population import APPROXIMANT, BOTH_APPROXIMANTS, Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase, has_tides
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.templates.posterior_mean import posterior_mean
from pycbc_dlwave.templates.synthesis import fitted_samples
from pycbc_dlwave.types.strain import Strain


class _Point(NamedTuple):
    """What the fit varies."""

    chirp_mass: float
    eta: float
    """The symmetric mass ratio."""
    spin1z: float
    spin2z: float
    lambda1: float
    lambda2: float
    time_shift: float = 0.0
    """Seconds from the time that best aligns it with the fiducial waveform, which leaves this
    nearly independent of the rest."""

    @classmethod
    def of(cls, source: Source) -> "_Point":
        eta = float(conversions.eta_from_mass1_mass2(source.mass1, source.mass2))
        return cls(
            source.chirp_mass, eta, source.spin1z, source.spin2z, source.lambda1, source.lambda2
        )

    def source(self, approximant: str) -> Source:
        eta = min(self.eta, EQUAL_MASS_ETA)  # Rounding must not leave a root of a negative.
        tidal = has_tides(approximant)
        return Source(
            mass1=float(conversions.mass1_from_mchirp_eta(self.chirp_mass, eta)),
            mass2=float(conversions.mass2_from_mchirp_eta(self.chirp_mass, eta)),
            spin1z=self.spin1z,
            spin2z=self.spin2z,
            lambda1=self.lambda1 if tidal else 0.0,
            lambda2=self.lambda2 if tidal else 0.0,
            approximant=approximant,
        )


EQUAL_MASS_ETA = 0.25
MAX_SPIN = 0.998
MAX_LAMBDA = 5000.0
MAX_TIME_SHIFT = 0.1
"""Seconds."""
CHIRP_MASS_REACH = (0.8, 2.8 / 3)
"""Times the family's lightest and heaviest star: 7 to 8% past its chirp masses, which are 0.87."""
TYPICAL_CHANGE = _Point(
    chirp_mass=1e-3, eta=0.02, spin1z=0.5, spin2z=0.5, lambda1=1000, lambda2=1000, time_shift=1e-3
)
"""The optimiser's unit of length along each axis. That of the chirp mass is for this one:"""
TYPICAL_CHIRP_MASS = 1.2
GUESSES = ((0.245, 400.0), (0.245, 3000.0), (0.2, 3000.0), (0.14, 3000.0), (0.14, 400.0))
"""Symmetric mass ratios and tidal deformabilities to start from, with no spins and the finder's
chirp mass. Where a model ends depends on both, which gives a heavy binary several minima."""

OTHER_APPROXIMANTS = (*BOTH_APPROXIMANTS[1:], "IMRPhenomXAS")
"""The models that a family of whole signals holds, beside the default."""
NOTABLE_SQUARED_SNR = 3.0
NOISE_SQUARED_SNR = 12.0
"""A fit tries another guess or model only if the finder's template has the first of these more
than it. Its extra coefficients gain up to the second from noise alone, in data that hold any."""
LEAST_GAIN = 1.0
"""The squared SNR by which a later try must be better, to be kept."""

SINGLE_PEAK_SNR = 100.0
"""Below this the likelihood has rival peaks, and the fit is to the mean over them."""
ANCHORING = 0.1
"""A typical change costs this squared over 2 in log likelihood, to pin the flat directions."""
MAX_STEPS = 60
TOLERANCE = 1e-3
"""Stop when a step gains less than about this in log likelihood."""
LEAST_RELATIVE_TOLERANCE = 1e-9
"""The waveforms' rounding hides any finer gain."""
DIFFERENCE_STEP = 1e-4
"""In typical changes, for the numerical derivatives."""
LINEAR_SHARE = 1e-3
"""Of that step's change of phase, which over hours of signal would be far from linear."""
BOUND_MARGIN = 1e-3
"""In typical changes. The optimiser must start strictly inside its bounds."""
UNWRAPPING_STEP = 0.008
"""In log frequency. A model's phase can be unwrapped over steps this long."""
LEAST_POWER_SHARE = 1e-3
"""Of the mean (h|h) of a bin. Gated bins hold stray noise and no power, and must not count."""


class _Comparison(NamedTuple):
    """A waveform that is ``size * exp(-1j * lag)`` times the fiducial one."""

    size: np.ndarray
    lag: np.ndarray
    delay: float = 0.0
    """Seconds from the fiducial waveform's merger to its own."""

    @property
    def ratio(self) -> np.ndarray:
        return self.size * np.exp(-1j * self.lag)

    def towards(self, other: "_Comparison", share: float) -> "_Comparison":
        size = self.size + share * (other.size - self.size)
        return _Comparison(size, self.lag + share * (other.lag - self.lag))


def _compare(data: SummaryData, source: Source) -> _Comparison:
    """Compare a source at 1 Mpc, which merges at time zero, with the fiducial waveform."""
    amplitude, phase = amplitude_and_phase(source, data.frequencies)
    return _Comparison(amplitude / data.amplitude, phase - data.phase)


@dataclass(frozen=True, eq=False)
class _Problem:
    """One approximant's least-squares problem."""

    data: SummaryData
    approximant: str

    @cached_property
    def _delay_of_lag(self) -> np.ndarray:
        """The linear map from a phase lag to the delay that, with a constant, fits it best."""
        angular_frequencies = 2 * np.pi * self.data.frequencies
        design = np.column_stack([angular_frequencies, np.ones_like(angular_frequencies)])
        root_weight = np.sqrt(self.data.h_h)
        return np.linalg.pinv(design * root_weight[:, None])[0] * root_weight

    def compare(self, point: _Point) -> _Comparison:
        """Compare a point's waveform, moved to its time, with the fiducial waveform."""
        size, lag, _ = _compare(self.data, point.source(self.approximant))
        delay = float(point.time_shift - self._delay_of_lag @ lag)
        return _Comparison(size, lag + 2 * np.pi * self.data.frequencies * delay, delay)

    def best_factor(self, waveform: _Comparison) -> complex:
        """Return the factor that fits a waveform to the data: (d|h) / (h|h)."""
        return complex(np.vdot(waveform.ratio, self.data.d_h) / (self.data.h_h @ waveform.size**2))

    def phase_residual(self, waveform: _Comparison) -> np.ndarray:
        """Return the phase by which a waveform misses the fiducial one, in units of the noise.

        Unlike `residual`, this does not wrap round, so it leads a poor guess to the right peak.
        """
        size, lag, _ = waveform
        weight = self.data.h_h * (size / size[0]) ** 2
        return (lag - weight @ lag / weight.sum()) * np.sqrt(weight)

    def residual(self, waveform: _Comparison) -> np.ndarray:
        """Return the data less a waveform, as real and imaginary parts in units of the noise."""
        h_h = self.data.h_h
        left = self.data.d_h - self.best_factor(waveform) * waveform.ratio * h_h
        noise = np.sqrt(np.maximum(h_h, LEAST_POWER_SHARE * h_h.mean()))
        return (left / noise).view(float)

    def merging_at(self, source: Source, delay: float) -> _Point:
        """Return the point of a source that merges that long after the fiducial waveform."""
        point = _Point.of(source)
        return point._replace(time_shift=delay - self.compare(point).delay)


def _bounds(family: Family) -> tuple[_Point, _Point]:
    """Return the least and the greatest value on each axis."""
    lightest, heaviest = family.mass_range
    lower = _Point(
        chirp_mass=CHIRP_MASS_REACH[0] * lightest,
        eta=float(conversions.eta_from_mass1_mass2(heaviest, lightest)),
        spin1z=-MAX_SPIN,
        spin2z=-MAX_SPIN,
        lambda1=0.0,
        lambda2=0.0,
        time_shift=-MAX_TIME_SHIFT,
    )
    upper = _Point(
        chirp_mass=CHIRP_MASS_REACH[1] * heaviest,
        eta=EQUAL_MASS_ETA,
        spin1z=MAX_SPIN,
        spin2z=MAX_SPIN,
        lambda1=MAX_LAMBDA,
        lambda2=MAX_LAMBDA,
        time_shift=MAX_TIME_SHIFT,
    )
    return lower, upper


def _descend(
    problem: _Problem, residual: Callable[[_Comparison], np.ndarray], guess: _Point
) -> _Point:
    """Return the least-squares minimum nearest a guess."""
    # The phase goes as the chirp mass to the -5/3, so this change of it always costs the same.
    mass_unit = TYPICAL_CHANGE.chirp_mass * (guess.chirp_mass / TYPICAL_CHIRP_MASS) ** (8 / 3)
    unit = np.array(TYPICAL_CHANGE._replace(chirp_mass=mass_unit))
    lower, upper = np.array(_bounds(problem.data.family))
    start = np.clip(guess, lower + BOUND_MARGIN * unit, upper - BOUND_MARGIN * unit)
    # Positions count from 1, because SciPy sizes its first step by their norm.
    origin = np.ones(len(start))
    least, most = (np.array([lower, upper]) - start) / unit + 1

    def point_at(position: np.ndarray) -> _Point:
        return _Point(*(start + (position - 1) * unit).tolist())

    def anchored(position: np.ndarray) -> np.ndarray:
        left = residual(problem.compare(point_at(position)))
        return np.concatenate([left, ANCHORING * (position - 1)])

    def jacobian(position: np.ndarray) -> np.ndarray:
        here = problem.compare(point_at(position))
        left = residual(here)
        steps = np.where(position + DIFFERENCE_STEP < most, DIFFERENCE_STEP, -DIFFERENCE_STEP)
        moved = (problem.compare(point_at(position + step)) for step in np.diag(steps))
        changes = np.array([residual(here.towards(each, LINEAR_SHARE)) - left for each in moved])
        return np.vstack([changes.T / (LINEAR_SHARE * steps), ANCHORING * np.eye(len(steps))])

    relative_tolerance = TOLERANCE / max(np.sum(anchored(origin) ** 2), 1)
    found = least_squares(
        anchored,
        origin,
        jacobian,
        bounds=(least, most),
        ftol=max(relative_tolerance, LEAST_RELATIVE_TOLERANCE),
        max_nfev=MAX_STEPS,
    )
    return point_at(found.x)


def add_summaries(summaries: Sequence[SummaryData]) -> SummaryData:
    """Return the summary data of a network, with the first detector's fiducial waveform.

    The detectors share a template, and each fiducial waveform has its own best time, amplitude and
    phase. So a waveform that is one factor times each of them has the sum of their likelihoods.
    """
    first, *others = summaries
    d_h = first.d_h.copy()
    h_h = first.h_h.copy()
    for other in others:
        _, ours, theirs = np.intersect1d(first.frequencies, other.frequencies, return_indices=True)
        d_h[ours] += other.d_h[theirs]
        h_h[ours] += other.h_h[theirs]
    return replace(first, d_h=d_h, h_h=h_h)


def without_noise(summary: SummaryData, cut_off: float) -> SummaryData:
    """Return summary data that hold their fiducial waveform alone, up to a frequency in Hz."""
    derived = np.full(LOG_CUT_OFF + 1, np.log(cut_off))
    return replace(summary, d_h=summary.h_h * taper(derived, summary.frequencies) + 0j)


def fit_waveform(
    summary: SummaryData,
    merger_time: float,
    chirp_mass: float,
    approximant: str | None,
    guide: SummaryData | None = None,
) -> Fit:
    """Fit an approximant, starting from the finder's template.

    ``merger_time`` (GPS) and ``chirp_mass`` are those of the summary data's fiducial waveform.
    With no approximant, it is the default, unless another of the family's models fits notably
    better. A ``guide`` is other data on the same fiducial waveform, to which the source is fitted;
    the summary data then give only its amplitude and phase.
    """
    target = guide or _denoised(summary)
    enough = target.snr**2 - NOTABLE_SQUARED_SNR - (NOISE_SQUARED_SNR if target is summary else 0)
    models = [approximant or APPROXIMANT]
    guesses: Sequence[tuple[float, float]] = GUESSES[:1]
    if summary.family.holds_whole_signals:
        models += [] if approximant else OTHER_APPROXIMANTS
        guesses = GUESSES
    tries = [(model, guess) for guess in guesses for model in models]
    best = _fit_to(target, chirp_mass, *tries[0])
    for model, guess in tries[1:]:
        if best.snr**2 >= enough:
            break
        if guess == GUESSES[0] or has_tides(model):
            other = _fit_to(target, chirp_mass, model, guess)
            best = other if other.snr**2 > best.snr**2 + LEAST_GAIN else best
    return _fit_amplitude(summary, merger_time, best.source, best.merger_time)


def fit_network(
    summaries: Sequence[SummaryData],
    merger_times: Sequence[float],
    chirp_mass: float,
    approximant: str | None,
) -> list[Fit]:
    """Fit one source to all the detectors, and give each its own time, distance and phase."""
    shared = fit_waveform(add_summaries(summaries), 0.0, chirp_mass, approximant)
    return [
        _fit_amplitude(summary, merger_time, shared.source, shared.merger_time)
        for summary, merger_time in zip(summaries, merger_times, strict=True)
    ]


def rescale_fit(summary: SummaryData, merger_time: float, fit: Fit) -> Fit:
    """Return a fit with the distance that the summary data give it, in their own units."""
    return _fit_amplitude(summary, merger_time, fit.source, fit.merger_time - merger_time)


def _fit_amplitude(summary: SummaryData, merger_time: float, source: Source, delay: float) -> Fit:
    """Return the fit of a source that merges ``delay`` seconds after the fiducial waveform."""
    problem = _Problem(summary, source.approximant)
    return _as_fit(problem, problem.merging_at(source, delay), merger_time)


def _denoised(summary: SummaryData) -> SummaryData:
    return posterior_mean(summary) if summary.h_h.sum() < SINGLE_PEAK_SNR**2 else summary


def _fit_to(
    data: SummaryData, chirp_mass: float, approximant: str, guess: tuple[float, float]
) -> Fit:
    """Return the fit that is nearest the fiducial waveform, with that one's merger at time zero."""
    problem = _Problem(data, approximant)
    eta, tides = guess
    point = _Point(chirp_mass, eta, 0.0, 0.0, tides, tides)
    point = _descend(problem, problem.phase_residual, point)
    return _as_fit(problem, _descend(problem, problem.residual, point), 0.0)


def source_in_phase(
    template: Templates, frequencies: np.ndarray, power: np.ndarray, band: tuple[float, float]
) -> Source:
    """Return a source whose phase follows a template's, given its squared SNR in some bins."""
    family = template.family
    count = math.ceil(math.log(band[1] / band[0]) / UNWRAPPING_STEP)
    nodes = np.geomspace(*band, count + 1)
    h_h = np.gradient(np.interp(nodes, frequencies, np.cumsum(power)))
    phase = (
        family.phase(template.coefficients[0], nodes) - 2 * np.pi * nodes * template.merger_times
    )
    data = SummaryData(family, nodes, h_h + 0j, h_h, nodes ** (-7 / 6), phase)
    problem = _Problem(data, APPROXIMANT)
    eta, tides = GUESSES[0]
    guess = _Point(template.chirp_masses.item(), eta, 0.0, 0.0, tides, tides)
    return _descend(problem, problem.phase_residual, guess).source(APPROXIMANT)


def refine_fit(summary: SummaryData, merger_time: float, start: Fit) -> Fit:
    """Climb from a fit to the nearest peak of the likelihood."""
    problem = _Problem(summary, start.approximant)
    point = problem.merging_at(start.source, start.merger_time - merger_time)
    return _as_fit(problem, _descend(problem, problem.residual, point), merger_time)


def _as_fit(problem: _Problem, point: _Point, merger_time: float) -> Fit:
    source = point.source(problem.approximant)
    waveform = problem.compare(point)
    factor = problem.best_factor(waveform)
    return Fit(
        approximant=problem.approximant,
        mass1=source.mass1,
        mass2=source.mass2,
        spin1z=source.spin1z,
        spin2z=source.spin2z,
        lambda1=source.lambda1,
        lambda2=source.lambda2,
        merger_time=merger_time + waveform.delay,
        effective_distance=1 / abs(factor),
        phase=float(np.angle(factor)),
        snr=float(abs(factor) * np.sqrt(problem.data.h_h @ waveform.size**2)),
    )


def fitted_waveform(fit: Fit, like: Strain, silent_below: float = 0.0) -> Strain:
    """Return the fitted waveform on the samples of ``like``, with a soft start."""
    return soft_start(fitted_samples(fit, like, silent_below))
