"""Draw a source in a detector for the `aligned` preset's examples, on cells of a grid.

A cell is a run of points that lie in the same piece of every band. An envelope needs only sums
over cells, and there are 20 or 30 times fewer of them than points. Shapes: ``c`` cells.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from pycbc_dlwave.bands.envelopes import PIECES, cut_into_pieces
from pycbc_dlwave.bands.layout import BANDS, band_spans, segment_seconds
from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.family.amplitude import amplitude
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.simulation.population import log_uniform
from pycbc_dlwave.training.pool import Pool
from pycbc_dlwave.training.tasks.aligned_distribution import Faults
from pycbc_dlwave.types.grid import MultibandGrid

LEAST_CELL_SHARE = 1e-9
"""A cell with less of the power counts as empty, since its sums are mostly rounding."""
LONGEST_SECONDS = 16_000
"""No example is longer. The lightest binary takes about this long from 5 Hz."""
STAND_IN_SECONDS = 512
"""A grid as fine as a slice this long gives each piece of the earliest bands several points."""
_LEAST_SPACING_HZ = 1e-3
"""Empty cells all lie at one frequency."""


def with_example_grid(family: Family) -> Family:
    """Return the family on a grid that serves examples of every length.

    An example is a ratio to its source's own waveform, so the grid need not resolve the chirp.
    """
    if not family.holds_whole_signals:
        return family
    lowest = family.grid.sub_bands[0]
    finer = family.grid.long_band(lowest.low, lowest.high, STAND_IN_SECONDS)
    return replace(family, grid=replace(family.grid, long_bands=(finer,)))


@dataclass(frozen=True)
class Cells:
    """One source in one detector. Arrays after `derived` run over cells, in their last axis."""

    coefficients: np.ndarray
    derived: np.ndarray
    pieces: np.ndarray
    """(bands, c): any earlier bands, and then the paper's."""
    frequencies: np.ndarray
    times: np.ndarray
    """In seconds from the merger."""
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

    @property
    def has_earlier_bands(self) -> bool:
        """Whether the signal is followed back beyond the paper's bands."""
        return len(self.pieces) > len(BANDS)

    @property
    def band_power(self) -> np.ndarray:
        """The share of the power that each band holds."""
        return ((self.pieces >= 0) & (self.pieces < PIECES)) @ self.power

    def turn(self, phase: np.ndarray) -> np.ndarray:
        """Return how far phases, (examples, c), turn across each cell."""
        spacing = np.maximum(np.gradient(self.frequencies), _LEAST_SPACING_HZ)
        return np.gradient(phase, axis=1) / spacing * self.widths


@cache
def _cutter(grid: MultibandGrid, seconds: float) -> Callable[..., np.ndarray]:
    return compiled(partial(cut_into_pieces, grid.frequencies, spans=band_spans(seconds)))


def _draw_data_seconds(family: Family, faults: Faults, rng: np.random.Generator) -> float:
    """Return how long before the merger the data start."""
    if rng.random() >= faults.whole_share:
        return float(log_uniform(rng, *faults.short_data))
    if family.holds_whole_signals and rng.random() < faults.long_share:
        return min(float(log_uniform(rng, *faults.long_data)), LONGEST_SECONDS)
    return family.duration


def _draw_weight(
    times: np.ndarray, seconds: float, faults: Faults, rng: np.random.Generator
) -> np.ndarray:
    """Return the gating mask over the PSD variation, at times along a signal that long."""
    weight = np.ones(len(times))
    latest, earliest = faults.gate_time
    for _ in range(rng.poisson(faults.mean_gates)):
        centre = -log_uniform(rng, latest, max(earliest, seconds))
        weight[abs(times - centre) < log_uniform(rng, *faults.gate_seconds) / 2] = 0
    if rng.random() < faults.loud_noise_share:
        latest, earliest = faults.loud_noise_time
        before = log_uniform(rng, latest, max(earliest, seconds))
        half_width = rng.uniform(*faults.loud_noise_half_width) * np.maximum(before / earliest, 1)
        weight[abs(times + before) < half_width] *= log_uniform(rng, *faults.loud_noise_weight)
    return weight


def _cell_bounds(pieces: np.ndarray) -> np.ndarray:
    """Return the first point of each cell, and the point after the last.

    Empty cells make up the most that a short or a long signal has, so that examples share graphs.
    """
    bands = len(BANDS) if len(pieces) == len(BANDS) else len(band_spans(LONGEST_SECONDS))
    # This gives a point before a band the same label as one after it.
    labels = pieces % (PIECES + 1)
    changes = np.flatnonzero(np.diff(labels, prepend=PIECES, append=PIECES).any(axis=0))
    return np.pad(changes, (0, bands * (PIECES + 1) + 1 - len(changes)), mode="edge")


def draw_cells(pool: Pool, faults: Faults, rng: np.random.Generator) -> Cells:
    """Draw a source, a detector, and the length and faults of its data."""
    family = pool.family
    grid = family.grid
    source = rng.integers(len(pool))
    coefficients = pool.coefficients[source].astype(float)
    derived = pool.derived[source]
    times = family.grid_times(coefficients)
    power = pool.draw_power(rng) * amplitude(derived, grid.frequencies) ** 2

    data_seconds = _draw_data_seconds(family, faults, rng)
    signal_seconds = min(data_seconds, -times[np.argmax(power > 0)])
    is_long = signal_seconds > family.duration
    template_seconds = segment_seconds(signal_seconds) if is_long else family.duration
    power *= times > -template_seconds
    power /= power.sum()

    weight = _draw_weight(times, signal_seconds, faults, rng)
    one_template = (np.array([values], np.float32) for values in (times, power, -data_seconds))
    (pieces,) = _cutter(grid, template_seconds)(*one_template)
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
        times=np.where(filled, cell_means(times), times.take(firsts, mode="clip")),
        widths=cell_sums(grid.widths),
        power=cell_power * filled / cell_power[filled].sum(),
        weight=np.clip(cell_means(weight), 0, 1),
    )
