"""The finder's first step: filter a narrow band with a coarse bank of templates.

Templates of like chirp mass form a group. Taking the group's mean phase out of a slice leaves each
of them short, so they are filtered on an eighth of it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np
from keras import ops

from pycbc_dlwave.common.backend import Tensor, argmax, multiply, on_device, pick, to_host
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family, chirp_mass_of
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import slice_spectra
from pycbc_dlwave.types.grid import SLICE_SIZE, TICKS_PER_SECOND, SubBand
from pycbc_dlwave.types.span import Span

BLOCK_SIZE = 512
BLOCK_STEP = 384
"""The middle of a block, where no template wraps round."""
TEMPLATES_PER_CLUSTER = 4
"""Only the loudest of this many neighbours is refined. With more, a side lobe can hide the peak."""
REACH_MARGIN = 0.3
"""Samples. It rounds a travel time up, but leaves none between detectors at one site."""


class _Filters(NamedTuple):
    """Each group's mean phase on a slice, and each template's remainder on a block."""

    group_real: Tensor
    group_imag: Tensor
    rest_real: Tensor
    rest_imag: Tensor


@dataclass(frozen=True)
class Peaks:
    """The peak of each cluster of neighbouring templates, in each block: (blocks, clusters)."""

    bank: "CoarseBank"
    segment: int
    power: np.ndarray
    """The filter's squared output, which over the band's share of the power is a squared SNR."""
    times: np.ndarray
    members: np.ndarray
    """Which of the cluster's templates has the peak."""

    def best(self, scores: np.ndarray, count: int) -> Templates:
        """Return the templates of the peaks with the highest scores, in order."""
        order = np.argsort(-scores, axis=None, kind="stable")[:count]
        blocks, clusters = np.unravel_index(order, scores.shape)
        coefficients = self.bank.clusters[clusters, self.members[blocks, clusters]]
        times = self.times[blocks, clusters]
        return Templates.at(self.bank.family, times, coefficients, WIDEST_PRIOR, self.segment)


class CoarseBank:
    """Coarse templates, (groups, templates, coefficients), and the band that they filter."""

    def __init__(self, family: Family, templates: np.ndarray, band: SubBand) -> None:
        self.family = family
        self.band = band
        self.clusters = templates.reshape(-1, TEMPLATES_PER_CLUSTER, family.n_coefficients)
        self.chirp_masses = chirp_mass_of(family.derived(self.clusters.mean(axis=1), WIDEST_PRIOR))
        """Of each cluster."""
        self._block_seconds = BLOCK_STEP / band.rate
        self._filters = self._make_filters(templates)
        self._filter_block = on_device(self._block)
        self._joint_graphs: dict[tuple[range, ...], Callable[..., Tensor]] = {}

    def _make_filters(self, templates: np.ndarray) -> _Filters:
        frequencies = self.band.frequencies
        basis = self.family.basis(frequencies)
        means = templates.mean(axis=1)
        groups = phasor(basis[0] + means @ basis[1:])
        # A block is anchored at its middle; this delay moves its first time to sample zero.
        delay = -np.pi * self._block_seconds * (frequencies - self.band.shift)
        stride = SLICE_SIZE // BLOCK_SIZE
        rests = phasor((templates - means[:, None]) @ basis[1:, ::stride] + delay[::stride])
        parts = groups.real, groups.imag, rests.real, rests.imag
        return _Filters(*(ops.convert_to_tensor(np.ascontiguousarray(part)) for part in parts))

    def _block(
        self, series: Tensor, places: Tensor, searched: Tensor, filters: _Filters
    ) -> tuple[Tensor, Tensor, Tensor]:
        return _cluster_peaks(self._power(series, places[0], filters), searched)

    def _joint_block(
        self,
        shifts: tuple[range, ...],
        series: Tensor,
        places: Tensor,
        searched: Tensor,
        filters: _Filters,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Add up the detectors' powers, each at the best of its own ``shifts`` in samples."""
        total = 0.0
        for detector, own_shifts in enumerate(shifts):
            power = self._power(series, places[detector], filters)
            total += reduce(ops.maximum, (ops.roll(power, shift, axis=2) for shift in own_shifts))
        return _cluster_peaks(total, searched)

    def _power(self, series: Tensor, segment_and_tick: Tensor, filters: _Filters) -> Tensor:
        """Return each template's squared output in one block: (clusters, members, samples)."""
        spectrum = slice_spectra(series, self.band, segment_and_tick[:1], segment_and_tick[1:])
        compressed = _inverse_fft(*multiply(*spectrum, filters.group_real, filters.group_imag))
        real, imag = ops.fft((_round_anchor(compressed[0]), _round_anchor(compressed[1])))
        filtered = multiply(real[:, None], imag[:, None], filters.rest_real, filters.rest_imag)
        real, imag = _inverse_fft(*filtered)
        return ops.reshape(real * real + imag * imag, (-1, TEMPLATES_PER_CLUSTER, BLOCK_SIZE))

    def peaks(self, series: Tensor, spans: Sequence[Span]) -> list[Peaks]:
        """Filter `stack_series` of `band`, for mergers within each segment's own span."""
        started = [
            self._start(self._filter_block, series, np.array([[segment, 0]]), span)
            for segment, span in enumerate(spans)
        ]
        # The results are read last, so that a GPU never waits for the host.
        return [self._collect(segment, *each) for segment, each in enumerate(started)]

    def joint_peaks(
        self, series: Tensor, starts: np.ndarray, travel_times: np.ndarray, span: Span
    ) -> Peaks:
        """Filter one segment for each detector, and add their powers within the light travel time.

        ``starts`` and ``span`` are in seconds from the start of the first detector's segment, and
        ``travel_times`` run from that detector.
        """
        ticks = np.round(starts * TICKS_PER_SECOND).astype(int)
        centres = np.round((starts - ticks / TICKS_PER_SECOND) * self.band.rate).astype(int)
        reaches = np.round(travel_times * self.band.rate + REACH_MARGIN).astype(int)
        shifts = tuple(map(range, centres - reaches, centres + reaches + 1))
        if shifts not in self._joint_graphs:
            self._joint_graphs[shifts] = on_device(partial(self._joint_block, shifts))
        origins = np.column_stack([np.arange(len(starts)), -ticks])
        return self._collect(0, *self._start(self._joint_graphs[shifts], series, origins, span))

    def _start(
        self, graph: Callable[..., Tensor], series: Tensor, origins: np.ndarray, span: Span
    ) -> tuple[np.ndarray, list[Tensor]]:
        """Set the device to filter the blocks that cover a span; return their first times too.

        Each row of ``origins`` is a segment, and the tick in it at which the span's clock starts.
        """
        offsets = np.arange(BLOCK_SIZE) / self.band.rate
        first = math.floor(span.start * TICKS_PER_SECOND) / TICKS_PER_SECOND
        starts = np.arange(first, span.end, self._block_seconds)
        blocks = []
        for start in starts:
            tick = round((start + self._block_seconds / 2) * TICKS_PER_SECOND)
            searched = (offsets < self._block_seconds) & (start + offsets <= span.end)
            places = np.add(origins, [0, tick])
            blocks.append(graph(series, places, searched.astype("f4"), self._filters))
        return starts, blocks

    def _collect(self, segment: int, starts: np.ndarray, blocks: list[Tensor]) -> Peaks:
        power, samples, members = map(np.array, zip(*to_host(blocks), strict=True))
        return Peaks(self, segment, power, starts[:, None] + samples / self.band.rate, members)


def _cluster_peaks(power: Tensor, searched: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cluster's peak power in one block, and the sample and member that have it."""
    sample = argmax(ops.max(power, axis=1) * searched)
    at_peak = pick(power, sample[:, None, None])[..., 0] / BLOCK_SIZE**2
    return ops.max(at_peak, axis=1), sample, argmax(at_peak)


def _inverse_fft(real: Tensor, imag: Tensor) -> tuple[Tensor, Tensor]:
    """Sum, with no normalisation. Swapping the parts reverses a transform's direction."""
    imag, real = ops.fft((imag, real))
    return real, imag


def _round_anchor(samples: Tensor) -> Tensor:
    """Keep a block of a slice's samples: those either side of its anchor, which is at its ends."""
    half = BLOCK_SIZE // 2
    return ops.concatenate([samples[:, :half], samples[:, -half:]], axis=1)


@cache
def coarse_bank(family: Family) -> CoarseBank:
    """Return the bank that finds whole signals."""
    return CoarseBank(family, family.coarse_templates, family.grid.coarse_band)
