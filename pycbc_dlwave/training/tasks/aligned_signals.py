"""Draw how the signals of the `aligned` preset's examples differ from their source's template.

Shapes: ``n`` examples, ``c`` cells.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.amplitude import CUT_OFF_WIDTH, LOG_CUT_OFF, taper
from pycbc_dlwave.simulation.population import REFERENCE_HZ, log_uniform
from pycbc_dlwave.training.tasks.aligned_cells import Cells
from pycbc_dlwave.training.tasks.aligned_distribution import (
    Departures,
    Effect,
    Faults,
    Omissions,
    Range,
)
from pycbc_dlwave.training.tasks.aligned_rotation import draw_rotation

HALF_CYCLES = np.arange(1, 40)
"""A smooth error is a sum of cosines, each with this many half cycles."""
COSINE_MARGIN = 0.1
"""The signal leaves out this share of each cosine at both ends, where all of them are flat."""
MAX_SMOOTH_SIGMAS = 3
"""Bounds an error of amplitude where the signal has too little power to hold it."""
_TINY = 1e-20


class Departure(NamedTuple):
    """A signal over its source's own waveform is ``factor * exp(-1j * phase)``: (n, c)."""

    phase: np.ndarray
    """Unwrapped, so that a fit can take it up."""
    factor: np.ndarray
    """With the cut-off."""


class _DepartureDrawer:
    """Draws one effect after another, for ``n`` examples at once."""

    def __init__(self, cells: Cells, config: Departures, rng: np.random.Generator, n: int) -> None:
        self._cells = cells
        self._config = config
        self._rng = rng
        self._n = n
        self._kilohertz = cells.frequencies / 1000
        self._out_of_family = rng.random((n, 1)) > config.in_family_share
        along_cosine = COSINE_MARGIN + (1 - 2 * COSINE_MARGIN) * cells.progress
        self._cosines = np.cos(np.pi * HALF_CYCLES[:, None] * along_cosine)

    def _uniform(self, limits: Range) -> np.ndarray:
        return self._rng.uniform(*limits, (self._n, 1))

    def _log_uniform(self, limits: Range) -> np.ndarray:
        return log_uniform(self._rng, *limits, self._n, 1)

    def _sign(self) -> np.ndarray:
        return np.sign(self._uniform((-1, 1)))

    def _angle(self) -> np.ndarray:
        return self._uniform((0, 2 * np.pi))

    def _size_in_any(self, effect: Effect) -> np.ndarray:
        """Return an effect's signed size, which is zero in the examples that lack it."""
        chosen = self._uniform((0, 1)) < effect.share
        return np.where(chosen, self._sign() * self._log_uniform(effect.size), 0)

    def _size(self, effect: Effect) -> np.ndarray:
        """Return the same, of an effect that no source of the family has."""
        return self._size_in_any(effect) * self._out_of_family

    def _happens(self, share: float) -> np.ndarray:
        """Choose that share of the examples that are out of family."""
        return self._size(Effect(share, (1, 1))) != 0

    def _standardise(self, shape: np.ndarray) -> np.ndarray:
        """Give shapes a mean of zero and a mean square of one, weighted by the signal's power."""
        power = self._cells.power
        shape = shape - (shape * power).sum(axis=1, keepdims=True)
        return shape / np.sqrt((shape**2 * power).sum(axis=1, keepdims=True) + _TINY)

    def _smooth(self) -> np.ndarray:
        corner = self._log_uniform(self._config.smooth_corner)
        steepness = self._uniform(self._config.smooth_steepness)
        spectrum = (1 + (HALF_CYCLES / corner) ** 2) ** -steepness
        weights = self._rng.standard_normal(spectrum.shape) * spectrum
        return self._standardise(np.einsum("nm,mc->nc", weights, self._cosines))

    def _falling(self, powers: Range) -> np.ndarray:
        return np.exp(-self._uniform(powers) * self._cells.log_frequencies)

    def _rising(self, powers: Range) -> np.ndarray:
        return self._kilohertz ** self._uniform(powers)

    def phase(self) -> np.ndarray:
        """Return the sum of a smooth error and two power laws."""
        config = self._config
        smooth = self._size(config.smooth_phase) * self._smooth()
        early_size = self._size(config.early_phase)
        early = early_size * self._standardise(self._falling(config.early_phase_power))
        late = self._size(config.late_phase) * self._rising(config.late_phase_power)
        return smooth + early + late

    def modulation(self) -> np.ndarray:
        """Return one plus a side band, and its weaker mirror image."""
        config = self._config
        radians = self._sign() * self._log_uniform(config.modulation_radians)
        over_reference = self._cells.frequencies / REFERENCE_HZ
        angle = radians * over_reference ** -self._uniform(config.modulation_power) + self._angle()
        side_band = mean_phasor(angle, self._cells.turn(angle))
        depth = self._size(config.modulation)
        # The depth that was drawn is that at e times the reference frequency.
        growth = (over_reference / np.e) ** self._uniform(config.modulation_growth)
        mirror = self._uniform((0, 1)) ** 2 * side_band.conj() * phasor(self._angle())
        return 1 + depth * growth * (side_band + mirror)

    def amplitude(self) -> np.ndarray:
        """Return the product of a smooth error and a power law's exponential."""
        config = self._config
        smooth_size = self._size(config.smooth_amplitude)
        smooth = smooth_size * np.clip(self._smooth(), -MAX_SMOOTH_SIGMAS, MAX_SMOOTH_SIGMAS)
        late = self._size(config.late_amplitude) * self._rising(config.late_amplitude_power)
        return np.exp(smooth + late)

    def window(self) -> np.ndarray:
        """Return ones, but for zeros before a late start and after an early end."""
        config = self._config
        before_start = self._uniform(config.late_start) - self._cells.progress
        after_end = self._cells.progress - self._uniform(config.early_end)
        start = self._edge(config.late_start_share, before_start)
        return start * self._edge(config.early_end_share, after_end)

    def _edge(self, share: float, beyond: np.ndarray) -> np.ndarray:
        chosen = self._happens(share)
        return np.where(chosen, expit(-beyond / self._log_uniform(self._config.edge_width)), 1)

    def merger(self, omissions: Omissions) -> np.ndarray:
        """Return the cut-off, times a ripple before it that the family's amplitude cannot fit."""
        cells = self._cells
        cut_off_hz = np.exp(cells.derived[LOG_CUT_OFF])
        nearness = np.minimum(cells.frequencies / cut_off_hz, 1)
        angle = 2 * np.pi * self._uniform(omissions.merger_cycles) * nearness + self._angle()
        ripple = self._size_in_any(omissions.merger) * nearness * np.cos(angle)

        rings = self._uniform((0, 1)) < omissions.ringdown_share
        width = np.where(rings, self._log_uniform(omissions.ringdown_width), CUT_OFF_WIDTH)
        may_run_on = cut_off_hz > self._config.lowest_run_on
        runs_on = self._happens(self._config.no_cut_off_share) & may_run_on
        return np.exp(ripple) * np.where(runs_on, 1, taper(cells.derived, cells.frequencies, width))


def draw_departure(
    cells: Cells, config: Departures, omissions: Omissions, rng: np.random.Generator, n: int
) -> Departure:
    """Draw ``n`` signals that may depart from a source of the family."""
    drawer = _DepartureDrawer(cells, config, rng, n)
    phase = drawer.phase()
    factor = drawer.modulation() * drawer.amplitude() * drawer.window() * drawer.merger(omissions)
    if not cells.has_earlier_bands:  # In two minutes the Earth turns by half a degree.
        return Departure(phase, factor)
    response = draw_rotation(cells.frequencies, cells.times, omissions, rng, n)
    return Departure(phase - np.unwrap(np.angle(response)), factor * abs(response))


def mean_phasor(phase: np.ndarray, turn_in_cell: np.ndarray) -> np.ndarray:
    """Return each cell's mean of ``exp(1j * phase)``, where it turns evenly across the cell."""
    return phasor(phase) * np.sinc(turn_in_cell / (2 * np.pi))


def draw_interference(cells: Cells, faults: Faults, rng: np.random.Generator, n: int) -> np.ndarray:
    """Return what crosses the source's track, over the source's own waveform: (n, c)."""
    curvature = rng.choice([-1, 1], (n, 1)) * log_uniform(rng, *faults.interference_radians, n, 1)
    crossing = rng.random((n, 1))
    phase = curvature * (cells.progress - crossing) ** 2 + rng.uniform(0, 2 * np.pi, (n, 1))
    size = log_uniform(rng, *faults.interference_size, n, 1)
    size[rng.random((n, 1)) >= faults.interference_share] = 0
    return size * mean_phasor(phase, np.gradient(phase, axis=1))
