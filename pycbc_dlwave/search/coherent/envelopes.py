"""Fit what a template alone cannot: the Earth's rotation, and a loud signal's last cycles.

The template is multiplied by an envelope in each detector, which is a sum of fixed shapes with
Gaussian priors. A quiet signal cannot measure most of them, so they cost it nothing. The template's
own coefficients are stepped in the same linear fit, since they trade against those shapes.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from pycbc_dlwave.family.amplitude import LOG_CUT_OFF, amplitude
from pycbc_dlwave.family.basis import combine
from pycbc_dlwave.finder.amplitudes import AmplitudePrior, add_detectors
from pycbc_dlwave.finder.newton import LEAST_POWER, LONGEST_TIME_STEP
from pycbc_dlwave.finder.onset import onset_in
from pycbc_dlwave.finder.rotation import EARTH_RATE
from pycbc_dlwave.finder.significance import PRIOR_SNR
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.fitting import Trials
from pycbc_dlwave.search.coherent.waveform import NODES, Waveform
from pycbc_dlwave.types.psd import FrequencyBand

STEPS = 3
ARM_SECONDS = 2e-5
"""The scatter of a wave's arrival among the detectors of one site."""
SITE_SECONDS = 3e-4
"""What a fit leaves unknown of the delay between two sites."""
EARTH_SECONDS = 0.012
"""The scatter of a site's delay from the Earth's centre, which turns with it."""
SLOW_WIDTH = 0.4
SLOW_ERROR = 0.002
LATE_ERROR = 0.1
"""A template may be out by the first share, over that width in log frequency. The second is added
to it towards the cut-off, in proportion to the square of the frequency."""
MERGER_WIDTH = 0.07
MERGER_ERROR = 0.3
MERGER_REACH = 0.25
"""Within this of the cut-off, in log frequency, it may be out by that much more on short scales."""
ERROR_SCALES = (1.0, 5.0, 25.0)
"""Eccentricity or precession takes a signal further from its template. The evidence picks one."""
LAST_OVER_CUT_OFF = 2.0
"""A waveform ends at this many times its template's cut-off."""


class _Reading(NamedTuple):
    """The terms of (d|h) and (h|h) along a template with no cut-off: (detectors, points)."""

    d_h: np.ndarray
    h_h: np.ndarray


def _read(data: NetworkData, template: Templates, delays: np.ndarray, low: float) -> _Reading:
    layout = data.layout
    terms = data.terms(template.coefficients, delays, slice(0, len(layout.bands)))[:, 0]
    (weights,) = data.weights_along(template.coefficients)
    weights = np.repeat(weights, np.diff(layout.bin_starts), axis=1) * (layout.points >= low)
    return _Reading(terms * (weights > 0), (data.point_power * weights).astype(float))


def _constant_factors(prior: AmplitudePrior, reading: _Reading, size: np.ndarray) -> np.ndarray:
    d_h = reading.d_h @ size
    return prior.gains_for(d_h[None], (reading.h_h @ size**2)[None])[0] @ d_h


def find_start(data: NetworkData, prior: AmplitudePrior, trial: Trials) -> float:
    """Return the frequency at which a fit's signal starts, or 0 if it is there from the first."""
    template = trial.templates
    points = data.layout.points
    reading = _read(data, template, trial.joint.delays, 0)
    (size,) = data.sizes(template, points)
    factors = _constant_factors(prior, reading, size * (points >= trial.onsets))
    d_h, h_h = add_detectors(factors[:, None] * size, *reading)
    times = combine(template.coefficients[0], data.family.delays(data.layout.known(points)))
    onset = onset_in(d_h, h_h, times - template.merger_times, points)
    return onset.frequency if onset else 0.0


def _bumps(centres: np.ndarray, width: float) -> np.ndarray:
    """Return bumps in log frequency, ``width`` apart, whose squares add up to about 1."""
    return np.exp(-(((np.log(NODES) - centres[:, None]) / width) ** 2) / 2) / math.pi ** (1 / 4)


def _error_shapes(log_cut_off: float) -> np.ndarray:
    """Return how a template may miss its signal, at one deviation: (shapes, nodes)."""
    last = log_cut_off + math.log(LAST_OVER_CUT_OFF)
    slow = np.arange(last, math.log(NODES[0]) - SLOW_WIDTH, -SLOW_WIDTH)
    errors = SLOW_ERROR + LATE_ERROR * np.exp(-2 * abs(slow - log_cut_off))
    offsets = np.arange(-2 * MERGER_REACH, 2 * MERGER_REACH, MERGER_WIDTH)
    merger_errors = MERGER_ERROR * np.exp(-((offsets / MERGER_REACH) ** 2))
    shapes = np.vstack(
        [
            errors[:, None] * _bumps(slow, SLOW_WIDTH),
            merger_errors[:, None] * _bumps(log_cut_off + offsets, MERGER_WIDTH),
        ]
    )
    return np.vstack([shapes, 1j * shapes])


def _response_shapes(
    prior: AmplitudePrior, covariance: np.ndarray, factors: np.ndarray, angles: np.ndarray
) -> np.ndarray:
    """Return how the detectors' responses may differ and turn: (shapes, detectors, nodes)."""
    variances, axes = np.linalg.eigh(covariance)
    axes = (axes * np.sqrt(np.maximum(variances, 0))).T
    axes = np.concatenate([axes, 1j * axes])
    turning = np.array([np.ones(len(NODES)), angles, angles**2])
    patterns = axes[:, None, :, None] * turning[:, None]

    sites = np.unique(prior.geometry.same_site, axis=0)
    delays = np.concatenate(
        [
            ARM_SECONDS * np.eye(len(factors))[..., None] * turning[0],
            SITE_SECONDS * sites[1:, :, None] * turning[0],
            EARTH_SECONDS * sites[..., None] * angles,
            EARTH_SECONDS * sites[..., None] * angles**2 / 2,
        ]
    )
    delayed = -2j * np.pi * NODES * delays * factors[:, None]
    return np.concatenate([patterns.reshape(-1, *delayed.shape[1:]), delayed])


def _fit_once(
    data: NetworkData, prior: AmplitudePrior, template: Templates, reading: _Reading
) -> tuple[np.ndarray, np.ndarray]:
    """Return a step in the coefficients, and the envelopes that go with it."""
    family = data.family
    layout = data.layout
    (size,) = data.sizes(template, layout.points)
    factors = _constant_factors(prior, reading, size)
    h_h = reading.h_h @ size**2
    snr = max(math.sqrt(abs(factors) ** 2 @ h_h), PRIOR_SNR)
    (covariance,) = prior.covariance(h_h[None], snr)
    power = abs(factors) ** 2 @ reading.h_h * size**2
    share = power / (power.sum() + LEAST_POWER)

    # The mean amplitudes and phases have terms of their own, so the rest are taken about the mean.
    times = combine(template.coefficients[0], family.delays(NODES))
    angles = EARTH_RATE * np.maximum(times, layout.starts[0])
    angles -= np.interp(layout.points, NODES, angles) @ share
    mean_basis = layout.phases[1:] @ share
    (node_size,) = data.sizes(template, NODES)
    errors = _error_shapes(template.derived[0, LOG_CUT_OFF]) * amplitude(template.derived[0], NODES)
    responses = _response_shapes(prior, covariance, factors, angles) * node_size
    shapes = np.concatenate([responses, errors[:, None] * factors[:, None]])

    place = np.interp(np.log(layout.bin_frequencies), np.log(NODES), np.arange(len(NODES)))
    to_bins = np.maximum(1 - abs(place - np.arange(len(NODES))[:, None]), 0)
    turned = -1j * (layout.bin_basis - mean_basis[:, None]) * (node_size @ to_bins)
    terms = np.concatenate([turned[:, None] * factors[:, None], shapes @ to_bins])
    terms = terms.reshape(len(terms), -1)
    information = ((terms.conj() * layout.to_bins(reading.h_h).ravel()) @ terms.T).real
    gradient = (terms.conj() @ layout.to_bins(reading.d_h).ravel()).real

    count = family.n_coefficients
    precision = np.eye(len(terms))
    (precision[:count, :count],) = family.prior_precision[template.priors]
    (offset,) = template.coefficients - family.prior_mean[template.priors]
    gradient[:count] -= precision[:count, :count] @ offset
    precision[count - 1, count - 1] = LONGEST_TIME_STEP**-2
    solution = _likeliest(information + precision, gradient, len(errors))
    step = solution[:count]
    return step, np.tensordot(solution[count:], shapes, 1) * np.exp(1j * step @ mean_basis)


def _likeliest(curvature: np.ndarray, gradient: np.ndarray, n_errors: int) -> np.ndarray:
    """Solve under each of `ERROR_SCALES` for the last terms, and keep the best evidenced."""
    last = np.arange(len(gradient) - n_errors, len(gradient))
    solutions = []
    evidence = []
    for scale in ERROR_SCALES:
        own = curvature.copy()
        own[last, last] += scale**-2 - 1
        solutions.append(linalg.lu_solve(linalg.lu_factor(own), gradient))
        occam = np.linalg.slogdet(own)[1] / 2 + (n_errors + 1) * math.log(scale)
        evidence.append(solutions[-1] @ gradient / 2 - occam)
    return solutions[np.argmax(evidence)]


def fit_waveform(
    data: NetworkData, prior: AmplitudePrior, trial: Trials, steps: int = STEPS
) -> Waveform:
    """Return the likeliest waveform near one fit, in the units of each detector's data."""
    template = trial.templates
    transforms = data.layout.transforms
    low = max(trial.onsets.item(), transforms[0].band.low)
    for _ in range(steps):
        reading = _read(data, template, trial.joint.delays, low)
        step, envelopes = _fit_once(data, prior, template, reading)
        template = replace(template, coefficients=template.coefficients + step)

    (coefficients,) = template.coefficients.copy()
    seconds = math.floor(coefficients[-1])
    coefficients[-1] -= seconds
    whole_origin = math.floor(data.origin)
    coefficients[-1] += data.origin - whole_origin
    last = LAST_OVER_CUT_OFF * math.exp(template.derived[0, LOG_CUT_OFF])
    return Waveform(
        data.family,
        whole_origin + seconds,
        coefficients,
        trial.joint.delays[0],
        envelopes * data.units[:, None],
        FrequencyBand(low, min(max(last, 2 * low), transforms[-1].band.high)),
    )


def take_out(data: NetworkData, waveform: Waveform, factor: float = 1.0) -> None:
    """Subtract a waveform from the data; with a factor of -1, put it back."""
    coefficients = waveform.coefficients.copy()
    coefficients[-1] += waveform.epoch - data.origin
    scales = factor / data.units[:, None]
    data.subtract(coefficients, lambda hertz: scales * waveform.over_chirp(hertz, data.origin))
