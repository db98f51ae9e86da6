"""Find what steady Gaussian noise and one chirp do not explain: glitches, and a drifting level."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pycbc_dlwave.conditioning.multiband import SEED_BAND, SUB_BANDS, Conditioned, PsdVariation
from pycbc_dlwave.types.grid import SubBand
from pycbc_dlwave.types.span import Span, merge_spans
from pycbc_dlwave.types.strain import runs

TILE_SURPRISE = 36.0
"""Gaussian noise passes a tile's threshold with a probability below exp(-this)."""
FINEST_TILE_RATE = 512
LONGEST_TILE_SECONDS = 2.0
SIGNAL_MARGIN = 1.5
"""A tile may hold this many times the chirp's amplitude, so a loud merger is never a glitch."""
SLACK_SAMPLES = 128
LEAST_SLACK_SECONDS = 0.25
"""A signal out of family strays from the fitted track by up to this long, or that many samples."""
GATE_MARGIN_SECONDS = 1 / 32
JOIN_SECONDS = 0.25
"""Gates closer than this are joined, because each is inpainted alone."""
RUMBLE_SECONDS = 0.5
MAX_RUMBLE_POWER = 300.0
"""A longer, weaker excess, such as scattered light, raises its own sub-band's noise level.

A gate would take the other sub-bands' signal with it.
"""

BLOCKS_PER_SECOND = 2
LEVEL_BLOCKS = 33
"""The noise level is a running median over this many blocks."""
LEVEL_SIGMAS = 5.0
LEAST_LEVEL = 0.25
MAX_SIGNAL_IN_BLOCK = 0.1


@dataclass(frozen=True)
class Transient:
    """Excess power over a span of GPS times."""

    span: Span
    power: float
    """Peak power, where the noise has 1."""


@dataclass(frozen=True)
class Inspection:
    """The faults of a stretch of data."""

    transients: list[Transient]
    levels: dict[SubBand, PsdVariation]

    def gates(self, existing: tuple[Span, ...], share_of_loudest: float) -> tuple[Span, ...]:
        """Add the loudest transients to ``existing``.

        The fainter ones are often their ringing, which goes when they are inpainted.
        """
        least = share_of_loudest * max((t.power for t in self.transients), default=0)
        new = [t.span.widened(GATE_MARGIN_SECONDS) for t in self.transients if t.power >= least]
        return merge_spans([*existing, *new], JOIN_SECONDS)


@dataclass(frozen=True)
class _Monitor:
    """One sub-band's power over time, and the statistics that noise gives it."""

    band: SubBand
    rate: int
    size: int
    variance: float
    bandwidth: float
    """Independent complex samples a second."""
    peak_bandwidth: float
    """The width of a flat band with the same peak and total, which sets the far tail."""

    @classmethod
    def of(cls, data: Conditioned, band: SubBand) -> "_Monitor | None":
        bins, window = data.weighting.bins(band)
        whitener = data.whitened.whitener
        density = data.weighting.power[bins] * (window * whitener.roll_off[bins]) ** 2
        if (total := density.sum()) == 0:
            return None
        rate = min(band.rate, FINEST_TILE_RATE)
        blocks = int(data.whitened.strain.duration * BLOCKS_PER_SECOND)
        bandwidth = total**2 / np.einsum("i,i", density, density) / whitener.duration
        peak = total / density.max() / whitener.duration
        return cls(band, rate, blocks * rate // BLOCKS_PER_SECOND, 2 * total, bandwidth, peak)

    def power(self, series: np.ndarray) -> np.ndarray:
        step = self.band.rate // self.rate
        parts = series[: self.size * step].view(np.float32).reshape(self.size, -1)
        return np.einsum("ij,ij->i", parts, parts).astype(float) / (step * self.variance)

    def level(
        self, power: np.ndarray, signal: np.ndarray, clean: np.ndarray
    ) -> PsdVariation | None:
        """Return the running noise level, if it strays from 1."""
        noise, signal = (x.reshape(len(clean), -1).mean(axis=1) for x in (power, signal))
        usable = clean & (ndimage.maximum_filter1d(signal, 3) < MAX_SIGNAL_IN_BLOCK)
        if usable.sum() < LEVEL_BLOCKS // 2:
            return None
        samples = max(self.bandwidth / BLOCKS_PER_SECOND, 1)
        # The median of a gamma distribution lies a third of a sample below its mean.
        unbiased = noise[usable] / (1 - 1 / (3 * samples))
        level = ndimage.median_filter(unbiased, LEVEL_BLOCKS, mode="reflect").clip(LEAST_LEVEL)
        # Reflection leaves the ends with half as many independent blocks.
        scatter = np.sqrt(np.pi / 2 / samples / (LEVEL_BLOCKS // 2))
        if abs(np.log(level)).max() < LEVEL_SIGMAS * scatter:
            return None
        return PsdVariation((np.flatnonzero(usable) + 0.5) / BLOCKS_PER_SECOND, level)

    def transients(self, power: np.ndarray, signal: np.ndarray) -> Iterator[Transient]:
        """Yield loud tiles from the shortest up, so that each is pinned as tightly as can be."""
        step = 1 / self.rate
        while 2 * step <= LONGEST_TILE_SECONDS:
            tiles, allowed = ((x[:-1] + x[1:]) / 2 for x in (power, signal))
            spread = np.sqrt(2 * TILE_SURPRISE / max(2 * step * self.bandwidth, 1))
            limit = 1 + spread + TILE_SURPRISE / max(2 * step * self.peak_bandwidth, 1)
            if tiles.max() > limit:
                slack = max(SLACK_SAMPLES / self.band.rate, LEAST_SLACK_SECONDS)
                reach = 2 * round(slack / step) + 3
                allowed = SIGNAL_MARGIN * np.sqrt(ndimage.maximum_filter1d(allowed, reach))
                power = power.copy()
                for first, stop in runs(tiles > (np.sqrt(limit) + allowed) ** 2).tolist():
                    yield from _peak(tiles[first:stop], first, step)
                    power[first : stop + 1] = 1
                tiles, allowed = ((x[:-1] + x[1:]) / 2 for x in (power, signal))
            power, signal, step = tiles[::2], allowed[::2], 2 * step


def _peak(tiles: np.ndarray, first: int, step: float) -> Iterator[Transient]:
    """Yield a run of loud tiles, and then its core, which is gated first."""
    peak = float(tiles.max())
    core = np.flatnonzero(tiles > peak / 100).tolist()
    yield Transient(Span(first * step, (first + len(tiles) + 1) * step), float(tiles.min()))
    yield Transient(Span((first + core[0]) * step, (first + core[-1] + 2) * step), peak)


def inspect(data: Conditioned, chirp_spectrum: Callable[[], np.ndarray]) -> Inspection:
    """Look for glitches and drift, allowing for a chirp.

    ``chirp_spectrum`` gives the whitened chirp. Clean data never need it.
    """
    bands = *SUB_BANDS, SEED_BAND
    monitors = [monitor for band in bands if (monitor := _Monitor.of(data, band))]
    powers = [monitor.power(data.series[monitor.band]) for monitor in monitors]
    found = _inspect(data, monitors, powers, [np.zeros_like(power) for power in powers])
    if found.transients or found.levels:
        spectrum = chirp_spectrum()
        signals = [m.power(data.weighting.series(spectrum, m.band)) for m in monitors]
        found = _inspect(data, monitors, powers, signals)
    return found


def _inspect(
    data: Conditioned, monitors: list[_Monitor], powers: list[np.ndarray], signals: list[np.ndarray]
) -> Inspection:
    strain = data.whitened.strain
    edges = np.arange(int(strain.duration * BLOCKS_PER_SECOND) + 1) / BLOCKS_PER_SECOND
    starts = (edges * strain.sample_rate).astype(int)
    clean = np.minimum.reduceat(data.whitened.presence[: starts[-1]], starts[:-1]) == 1
    transients, levels = [], {}
    for monitor, power, signal in zip(monitors, powers, signals, strict=True):
        level = monitor.level(power, signal, clean)
        scale = np.maximum(level.at(np.arange(monitor.size) / monitor.rate), 1) if level else 1
        found = list(monitor.transients(power / scale, signal / scale))
        for span in merge_spans((transient.span for transient in found), JOIN_SECONDS):
            cluster = [transient for transient in found if transient.span.overlaps(span)]
            peak = max(transient.power for transient in cluster)
            if span.duration > RUMBLE_SECONDS and peak < MAX_RUMBLE_POWER:
                centres = (edges[:-1] + edges[1:]) / 2
                raised = level.at(centres) if level else np.ones(len(centres))
                near = span.widened(1 / BLOCKS_PER_SECOND)
                raised[(centres > near.start) & (centres < near.end)] *= peak
                level = PsdVariation(centres, raised)
            else:
                transients += [replace(t, span=t.span.shifted(strain.start_time)) for t in cluster]
        if level:
            levels[monitor.band] = level
    return Inspection(transients, levels)
