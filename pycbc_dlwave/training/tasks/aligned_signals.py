"""Draw the signals of the `aligned` preset's examples, on cells of the family's grid.

A cell is a run of points that lie in the same piece of every band. An envelope needs only sums
over cells, and there are 30 times fewer of them than points. Shapes: ``n`` examples, ``c`` cells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from pycbc_dlwave.bands.envelopes import PIECES, cut_into_pieces
from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.simulation.population import log_uniform
from pycbc_dlwave.training.pool import Pool
from pycbc_dlwave.training.tasks.aligned_distribution import Departures, Effect, Faults, Range
from pycbc_dlwave.types.grid import MultibandGrid

CELLS = len(BANDS) * (PIECES + 1)
"""No signal has more. Empty cells make up the number, so that all examples share their graphs."""
LEAST_CELL_SHARE = 1e-9
"""A cell with less of the power counts as empty, since its sums are mostly rounding."""
HALF_CYCLES = np.arange(1, 40)
"""A smooth error is a sum of cosines, each with this many half cycles."""
COSINE_MARGIN = 0.1
"""The signal leaves out this share of each cosine at both ends, where all of them are flat."""
MAX_SMOOTH_SIGMAS = 3
"""Bounds an error of amplitude where the signal has too little power to hold it."""
_TINY = 1e-20


@dataclass(frozen=True)
class Cells:
    """One source in one detector. Arrays after `derived` run over cells, in their last axis."""

    coefficients: np.ndarray
    derived: np.ndarray
    pieces: np.ndarray
    """(bands, c)."""
    frequencies: np.ndarray
    widths: np.ndarray
    """In Hz."""
    power: np.ndarray
    """The source's squared SNR with no cut-off and nothing gated, scaled to a sum of 1."""
    weight: np.ndarray
    """The share of that which gates and louder noise leave."""

    @cached_property
    def observed(self) -> np.ndarray:
        """The power that is left."""
        return self.power * self.weight

    @cached_property
    def log_frequencies(self) -> np.ndarray:
        """From zero in the first cell."""
        return np.log(self.frequencies / self.frequencies[0])

    @cached_property
    def progress(self) -> np.ndarray:
        """From 0 to 1 along the signal, half by power and half by log frequency."""
        return (np.cumsum(self.power) + self.log_frequencies / self.log_frequencies[-1]) / 2


@cache
def _cutter(grid: MultibandGrid) -> Callable[..., np.ndarray]:
    return compiled(partial(cut_into_pieces, grid.frequencies))


def _draw_weight(times: np.ndarray, faults: Faults, rng: np.random.Generator) -> np.ndarray:
    """Return the gating mask over the PSD variation, at times from the merger."""
    weight = np.ones(len(times))
    for _ in range(rng.poisson(faults.mean_gates)):
        centre = -log_uniform(rng, *faults.gate_time)
        seconds = log_uniform(rng, *faults.gate_seconds)
        weight[abs(times - centre) < seconds / 2] = 0
    if rng.random() < faults.loud_noise_share:
        centre = -log_uniform(rng, *faults.loud_noise_time)
        half_width = rng.uniform(*faults.loud_noise_half_width)
        weight[abs(times - centre) < half_width] *= log_uniform(rng, *faults.loud_noise_weight)
    return weight


def _cell_bounds(pieces: np.ndarray) -> np.ndarray:
    """Return the first point of each cell, and the point after the last: (`CELLS` + 1,)."""
    # This gives a point before a band the same label as one after it.
    labels = pieces % (PIECES + 1)
    changes = np.flatnonzero(np.diff(labels, prepend=PIECES, append=PIECES).any(axis=0))
    return np.pad(changes, (0, CELLS + 1 - len(changes)), mode="edge")


def draw_cells(pool: Pool, faults: Faults, rng: np.random.Generator) -> Cells:
    """Draw a source, a detector and the faults of its data."""
    family = pool.family
    grid = family.grid
    source = rng.integers(len(pool))
    coefficients = pool.coefficients[source].astype(float)
    derived = pool.derived[source]
    times = family.grid_times(coefficients)
    power = pool.draw_power(rng) * amplitude(derived, grid.frequencies) ** 2
    power *= times > -family.duration
    power /= power.sum()

    is_whole = rng.random() < faults.whole_share
    data_start = -family.duration if is_whole else -log_uniform(rng, *faults.short_data)
    weight = _draw_weight(times, faults, rng)
    one_template = (np.array([values], np.float32) for values in (times, power, data_start))
    (pieces,) = _cutter(grid)(*one_template)
    bounds = _cell_bounds(pieces)
    firsts = bounds[:-1]

    def cell_sums(values: np.ndarray) -> np.ndarray:
        return np.diff(np.concatenate([[0], np.cumsum(values)])[bounds])

    cell_power = cell_sums(power)
    filled = cell_power > LEAST_CELL_SHARE * cell_power.sum()

    def cell_means(values: np.ndarray) -> np.ndarray:
        return cell_sums(power * values) / np.where(filled, cell_power, 1)

    lowest = grid.frequencies.take(firsts, mode="clip")
    return Cells(
        coefficients=coefficients,
        derived=derived,
        pieces=pieces.take(firsts, axis=1, mode="clip"),
        frequencies=np.where(filled, cell_means(grid.frequencies), lowest),
        widths=cell_sums(grid.widths),
        power=cell_power * filled / cell_power[filled].sum(),
        weight=np.clip(cell_means(weight), 0, 1),
    )


class Departure(NamedTuple):
    """A signal over its source's own waveform is ``factor * exp(-1j * phase)``: (n, c)."""

    phase: np.ndarray
    """Unwrapped, so that a fit can take it up."""
    factor: np.ndarray
    has_no_cut_off: np.ndarray
    """(n, 1)."""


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

    def _size(self, effect: Effect) -> np.ndarray:
        """Return an effect's signed size, which is zero in the examples that lack it."""
        chosen = self._out_of_family & (self._uniform((0, 1)) < effect.share)
        return np.where(chosen, self._sign() * self._log_uniform(effect.size), 0)

    def happens(self, share: float) -> np.ndarray:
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
        side_band = phasor(radians * self._falling(config.modulation_power) + self._angle())
        depth = self._size(config.modulation)
        # The depth that was drawn is that at e times the lowest frequency.
        growth = np.exp(self._uniform(config.modulation_growth) * (self._cells.log_frequencies - 1))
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
        chosen = self.happens(share)
        return np.where(chosen, expit(-beyond / self._log_uniform(self._config.edge_width)), 1)


def draw_departure(cells: Cells, config: Departures, rng: np.random.Generator, n: int) -> Departure:
    """Draw ``n`` signals that may depart from a source of the family."""
    drawer = _DepartureDrawer(cells, config, rng, n)
    return Departure(
        phase=drawer.phase(),
        factor=drawer.modulation() * drawer.amplitude() * drawer.window(),
        has_no_cut_off=drawer.happens(config.no_cut_off_share),
    )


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
