"""Find what steady Gaussian noise and the known signals do not explain: glitches, and drift."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pycbc_dlwave.conditioning.multiband import Conditioned, PsdVariation
from pycbc_dlwave.types.grid import SubBand
from pycbc_dlwave.types.span import Span, merge_spans
from pycbc_dlwave.types.strain import runs

TILE_LOG_ODDS = 36.0
"""Gaussian noise passes a tile's threshold with a probability below exp(-this)."""
FINEST_TILE_RATE = 512
LONGEST_TILE_SECONDS = 2.0
SIGNAL_MARGIN = 1.5
"""A tile may hold this many times the signals' amplitude, so a loud merger is never a glitch."""
SLACK_SAMPLES = 128
LEAST_SLACK_SECONDS = 0.25
"""A signal out of family strays from the fitted track by up to this long, or that many samples."""
CORE_SHARE = 0.01
"""The core of a transient holds the tiles with this share of its peak power."""
GATE_MARGIN_SECONDS = 1 / 32
JOIN_SECONDS = 0.25
"""Gates closer than this are joined, because each is inpainted alone."""
SCATTERING_SECONDS = 0.5
MAX_SCATTERING_POWER = 300.0
"""A longer, weaker excess, such as scattered light, is weighted down in its own sub-band.

A gate would take the other sub-bands' signal with it.
"""

BLOCKS_PER_SECOND = 2
VARIATION_BLOCKS = 33
"""The PSD variation is a running median over this many blocks."""
VARIATION_SIGMAS = 5.0
LEAST_VARIATION = 0.25
"""No time is trusted more than four times as much as the PSD says."""
MAX_SIGNAL_IN_BLOCK = 0.1
"""A block whose signals have more power than this, over the noise's, does not measure the noise."""


@dataclass(frozen=True)
class Transient:
    """Excess power over a span of GPS times."""

    span: Span
    power: float
    """Peak power, where the noise has 1."""


@dataclass(frozen=True)
class Excess:
    """What a segment holds beyond steady noise and the signals that were allowed for."""

    transients: list[Transient]
    psd_variation: dict[SubBand, PsdVariation]

    def __bool__(self) -> bool:
        return bool(self.transients or self.psd_variation)

    def gates(self, existing: tuple[Span, ...], share_of_loudest: float) -> tuple[Span, ...]:
        """Add the loudest transients to ``existing``.

        The fainter ones are often their ringing, which goes when they are inpainted.
        """
        loudest = max((transient.power for transient in self.transients), default=0)
        new = [
            transient.span.widened(GATE_MARGIN_SECONDS)
            for transient in self.transients
            if transient.power >= share_of_loudest * loudest
        ]
        return merge_spans([*existing, *new], JOIN_SECONDS)

    def clusters(self) -> list[Transient]:
        """Return the transients, joined where they nearly touch, from the loudest down."""
        return sorted(_cluster(self.transients), key=lambda cluster: -cluster.power)


def _cluster(transients: list[Transient]) -> Iterator[Transient]:
    for span in merge_spans((transient.span for transient in transients), JOIN_SECONDS):
        yield Transient(span, max(each.power for each in transients if each.span.overlaps(span)))


@dataclass(frozen=True)
class _Monitor:
    """Measures one sub-band's power over time, and knows the statistics that noise gives it."""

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
        bins = data.weighting.bins(band)
        gain = data.weighting.window(band) * data.whitener.roll_off[bins]
        density = data.weighting.power[bins] * gain**2
        total = density.sum()
        if total == 0 or band.high <= data.whitener.band.low:
            return None
        rate = min(band.rate, FINEST_TILE_RATE)
        blocks = int(data.strain.duration * BLOCKS_PER_SECOND)
        return cls(
            band,
            rate,
            size=blocks * rate // BLOCKS_PER_SECOND,
            variance=2 * total,
            bandwidth=total**2 / np.einsum("i,i", density, density) / data.whitener.duration,
            peak_bandwidth=total / density.max() / data.whitener.duration,
        )

    def power(self, series: np.ndarray) -> np.ndarray:
        """Return a series' power at `rate`, where the noise has 1."""
        step = self.band.rate // self.rate
        # In float64, since one wild sample can square past the range of float32.
        parts = series[: self.size * step].view(np.float32).reshape(self.size, -1).astype(float)
        return np.einsum("ij,ij->i", parts, parts) / (step * self.variance)

    def variation(
        self, power: np.ndarray, signal: np.ndarray, whole_blocks: np.ndarray
    ) -> PsdVariation | None:
        """Return the running level of the noise, if it strays from 1."""
        block_power = power.reshape(len(whole_blocks), -1).mean(axis=1)
        block_signal = signal.reshape(len(whole_blocks), -1).mean(axis=1)
        usable = whole_blocks & (ndimage.maximum_filter1d(block_signal, 3) < MAX_SIGNAL_IN_BLOCK)
        if usable.sum() < VARIATION_BLOCKS // 2:
            return None
        samples = max(self.bandwidth / BLOCKS_PER_SECOND, 1)
        # The median of a gamma distribution lies a third of a sample below its mean.
        unbiased = block_power[usable] / (1 - 1 / (3 * samples))
        level = ndimage.median_filter(unbiased, VARIATION_BLOCKS, mode="reflect")
        level = level.clip(LEAST_VARIATION)
        # A median has pi/2 times a mean's variance. Reflection halves the blocks at the ends.
        scatter = math.sqrt(math.pi / 2 / samples / (VARIATION_BLOCKS // 2))
        if abs(np.log(level)).max() < VARIATION_SIGMAS * scatter:
            return None
        return PsdVariation((np.flatnonzero(usable) + 0.5) / BLOCKS_PER_SECOND, level)

    def _threshold(self, tile_seconds: float) -> float:
        """Return the power that noise passes, by the Laurent-Massart bound on a chi-squared."""
        samples = max(tile_seconds * self.bandwidth, 1)
        peak_samples = max(tile_seconds * self.peak_bandwidth, 1)
        return 1 + math.sqrt(2 * TILE_LOG_ODDS / samples) + TILE_LOG_ODDS / peak_samples

    def transients(self, power: np.ndarray, signal: np.ndarray) -> Iterator[Transient]:
        """Yield loud tiles from the shortest up, so that each is pinned as tightly as can be.

        A tile is two steps long, so neighbours half overlap.
        """
        step = 1 / self.rate
        slack_seconds = max(SLACK_SAMPLES / self.band.rate, LEAST_SLACK_SECONDS)
        while 2 * step <= LONGEST_TILE_SECONDS:
            tiles = _pair_means(power)
            signal_tiles = _pair_means(signal)
            threshold = self._threshold(2 * step)
            if tiles.max() > threshold:
                reach = 2 * (round(slack_seconds / step) + 1) + 1
                allowed = SIGNAL_MARGIN * np.sqrt(ndimage.maximum_filter1d(signal_tiles, reach))
                power = power.copy()
                for first, stop in runs(tiles > (math.sqrt(threshold) + allowed) ** 2).tolist():
                    yield from _run_and_core(tiles[first:stop], first, step)
                    power[first : stop + 1] = 1  # Longer tiles must not find it again.
                tiles = _pair_means(power)
            power = tiles[::2]
            signal = signal_tiles[::2]
            step *= 2


def _pair_means(values: np.ndarray) -> np.ndarray:
    return (values[:-1] + values[1:]) / 2


def _run_and_core(tiles: np.ndarray, first: int, step: float) -> Iterator[Transient]:
    """Yield a run of loud tiles, and then its core, which is gated first."""
    peak = float(tiles.max())
    core = np.flatnonzero(tiles > CORE_SHARE * peak).tolist()
    yield Transient(Span(first * step, (first + len(tiles) + 1) * step), float(tiles.min()))
    yield Transient(Span((first + core[0]) * step, (first + core[-1] + 2) * step), peak)


def find_excess(
    data: Conditioned, signals: np.ndarray | None = None, bands: Sequence[SubBand] = ()
) -> Excess:
    """Look for glitches and drift, allowing for the whitened spectrum of known ``signals``.

    Only ``bands`` are looked at, if they are given.
    """
    strain = data.strain
    edges = np.arange(int(strain.duration * BLOCKS_PER_SECOND) + 1) / BLOCKS_PER_SECOND
    starts = (edges * strain.sample_rate).astype(int)
    whole_blocks = np.minimum.reduceat(data.whitened.mask[: starts[-1]], starts[:-1]) == 1

    transients = []
    variations = {}
    for band in bands or (*data.grid.sub_bands, data.grid.coarse_band):
        monitor = _Monitor.of(data, band)
        if monitor is None:
            continue
        power = monitor.power(data.series(band))
        signal = np.zeros_like(power)
        if signals is not None:
            signal = monitor.power(data.weighting.series(signals[data.weighting.bins(band)], band))
        variation = monitor.variation(power, signal, whole_blocks)
        if variation:
            level = np.maximum(variation.at(np.arange(monitor.size) / monitor.rate), 1)
            power = power / level
            signal = signal / level
        found = list(monitor.transients(power, signal))
        for cluster in _cluster(found):
            if cluster.span.duration > SCATTERING_SECONDS and cluster.power < MAX_SCATTERING_POWER:
                variation = _raise_variation(variation, _pair_means(edges), cluster)
                continue
            transients += [
                replace(transient, span=transient.span.shifted(strain.start_time))
                for transient in found
                if transient.span.overlaps(cluster.span)
            ]
        if variation:
            variations[band] = variation
    return Excess(transients, variations)


def _raise_variation(
    variation: PsdVariation | None, block_times: np.ndarray, excess: Transient
) -> PsdVariation:
    """Count an excess as louder noise, in its own blocks and the one either side."""
    level = variation.at(block_times) if variation else np.ones(len(block_times))
    near = excess.span.widened(1 / BLOCKS_PER_SECOND)
    level[(block_times > near.start) & (block_times < near.end)] *= excess.power
    return PsdVariation(block_times, level)
