"""The first step of a search: filter all the detectors with a bank, and keep the loudest peaks.

A group's mean phase is taken out of the whole of the data. That leaves each of its templates a few
seconds long, so they are filtered on short blocks.
"""

import math
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.coarse_bank import REACH_MARGIN
from pycbc_dlwave.finder.inspiral_bank import LEAST_STREAM_SHARE
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.significance import PRIOR_SNR
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.search.coherent.banks import TEMPLATES_PER_CLUSTER, Bank
from pycbc_dlwave.search.coherent.data import NetworkData

BLOCKS_AT_ONCE = 4
"""So many stay in the processor's cache."""
GROUPS_ALIKE = 4
"""So many neighbours have about the same share of their power in the data."""
LEAST_SHARE = 0.02
"""Of a template's squared SNR in the band. With less in the data, they are not trusted."""
ROOM_SECONDS = 16
"""Kept clear round the data that are filtered, for what a template's sharp ends spread out."""


class Peaks(NamedTuple):
    """The peak of each cluster of templates in each block: (groups, blocks, clusters)."""

    scores: np.ndarray
    """About the log of the evidence that it gives for a signal."""
    places: np.ndarray
    """Its template and its sample, as one index."""


def streams_of(data: NetworkData) -> list[np.ndarray]:
    """Return, for each site, the mixtures of detectors of which one holds most of any signal.

    Most sources are seen nearly face-on. So where a site sees two polarisations, as the Einstein
    Telescope's triangle does, its streams are the two circular ones.
    """
    streams = []
    for site in np.unique(data.geometry.same_site, axis=0)[::-1]:
        variances, axes = np.linalg.eigh(data.prior.shape * np.outer(site, site))
        seen = axes[:, variances > LEAST_STREAM_SHARE * variances.sum()].T
        if len(seen) == 2:
            seen = np.array([[1, 1j], [1, -1j]]) @ seen / math.sqrt(2)
        streams.append(seen.astype(complex))
    return streams


@dataclass(frozen=True, eq=False)
class Filtering:
    """A bank, and the blocks of merger times in which it filters a network's streams."""

    bank: Bank
    data: NetworkData
    starts: np.ndarray
    """Of the blocks, on the data's clock and on whole samples."""
    sites: list[np.ndarray]
    """As `streams_of` gives them."""
    is_due: np.ndarray | None = None
    """Which blocks each group filters, (groups, blocks); by default, all."""

    @cached_property
    def _mixing(self) -> np.ndarray:
        return np.concatenate(self.sites)

    @cached_property
    def _site_of_stream(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sites)), [len(streams) for streams in self.sites])

    @cached_property
    def _shifts(self) -> list[range]:
        """The samples by which a signal may reach each site later than the first."""
        firsts = [abs(streams[0]).argmax() for streams in self.sites]
        seconds = self.data.geometry.travel_times[firsts[0], firsts]
        reaches = np.round(seconds * self.bank.rate + REACH_MARGIN).astype(int)
        return [range(-reach, reach + 1) for reach in reaches]

    def _variances(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each stream's (h|h) in each block, (streams, groups, blocks), and at its most."""
        layout = self.data.layout
        bins = layout.bins_of(layout.bands_in(self.bank.band))
        frequencies = layout.bin_frequencies[bins]
        inside = (frequencies > self.bank.band.low) & (frequencies < self.bank.band.high)
        power = self.data.bin_power[:, bins] * inside
        bank = self.bank
        step = GROUPS_ALIKE if self.is_due is None else 1
        every = np.ones((len(bank.means), len(self.starts)), bool)
        is_due = (every if self.is_due is None else self.is_due)[::step]
        groups, blocks = np.nonzero(is_due)
        coefficients = bank.means[step * groups]
        coefficients[:, -1] += self.starts[blocks]
        is_filtered = bank.crossing_times(frequencies) > -bank.longest_seconds - ROOM_SECONDS
        filtered = power * is_filtered[step * groups, None]
        most = np.zeros((*is_due.shape, len(power)), np.float32)
        for _ in range(2):  # At each end of the block, since the data may start or stop between.
            h_h = np.sum(self.data.weights_along(coefficients, bins) * filtered, axis=2)
            most[is_due] = np.maximum(most[is_due], h_h)
            coefficients[:, -1] += bank.step_seconds
        shares = abs(self._mixing) ** 2
        variances = np.moveaxis(most @ shares.T, 2, 0).repeat(step, axis=1)
        return variances[:, : len(every)], shares @ power.sum(axis=1)

    def _gains(self) -> np.ndarray:
        """Return what turns each stream's squared output into its log likelihood."""
        variances, whole = self._variances()
        by_site = np.zeros(len(self.sites))
        np.maximum.at(by_site, self._site_of_stream, whole)
        # A quiet signal has about half of its squared SNR in a bank's band.
        prior_variance = PRIOR_SNR**2 / 4 / (by_site.sum() + LEAST_POWER)
        gains = prior_variance / (1 + prior_variance * variances) / 2
        return (gains * (variances > LEAST_SHARE * whole[:, None, None])).astype(np.float32)

    def _spectra(self) -> tuple[np.ndarray, float, float]:
        """Return the streams' spectra, padded so that no template wraps round.

        With them come the time at which they start, and the longest that a template may last.
        """
        bank = self.bank
        series, series_start = self.data.streams(self._mixing, bank.band, bank.rate)
        last_merger = self.starts.max() + bank.step_seconds
        duration = -bank.crossing_times(np.array([bank.band.low])).min()
        longest = min(duration, last_merger - series_start, bank.longest_seconds) + ROOM_SECONDS
        start = math.floor(self.starts.min() - longest - ROOM_SECONDS)
        seconds = fft.next_fast_len(math.ceil(last_merger + ROOM_SECONDS - start))
        first = round((start - series_start) * bank.rate)
        held = series[:, max(first, 0) : max(first + seconds * bank.rate, 0)]
        padded = np.zeros((len(series), seconds * bank.rate), np.complex64)
        padded[:, max(-first, 0) :][:, : held.shape[1]] = held
        return fft.fft(padded, norm="forward", overwrite_x=True), start, longest

    def peaks(self) -> Peaks:
        """Filter every block."""
        bank = self.bank
        spectra, start, longest = self._spectra()
        seconds = spectra.shape[1] // bank.rate
        in_band = round((bank.band.high - bank.band.low) * seconds)
        frequencies = bank.band.low + np.arange(in_band) / seconds
        basis = bank.family.basis(frequencies)
        means = np.column_stack([np.ones(len(bank.means)), bank.means])
        nodes = slice(None, None, seconds // 8 + 1)
        is_too_early = bank.crossing_times(frequencies[nodes]) < -longest
        firsts = is_too_early.sum(axis=1) * nodes.step
        samples = np.rint((self.starts - start) * bank.rate).astype(int) - bank.margin
        gains = self._gains()

        shape = *gains.shape[1:], bank.log_priors.shape[1]
        peaks = Peaks(np.zeros(shape, np.float32), np.zeros(shape, int))
        for group in np.flatnonzero(gains.any(axis=(0, 2))):
            used = slice(firsts[group], in_band)
            dechirped = np.zeros_like(spectra)
            phase = means[group] @ basis[:, used]
            np.multiply(spectra[:, used], phasor(phase), out=dechirped[:, used])
            series = fft.ifft(dechirped, norm="forward", overwrite_x=True)
            (heard,) = np.nonzero(gains[:, group].any(axis=0))
            blocks = sliding_window_view(series, bank.block, axis=1)[:, samples[heard]]
            blocks *= np.sqrt(gains[:, group, heard, None])
            blocks = fft.fft(blocks, norm="forward", overwrite_x=True)
            for first in range(0, blocks.shape[1], BLOCKS_AT_ONCE):
                some = slice(first, first + BLOCKS_AT_ONCE)
                power = self._power(blocks[:, some], bank.rests[group])
                power = power.reshape(len(power), shape[-1], -1)
                places = power.argmax(axis=2)
                peaks.places[group, heard[some]] = places
                peaks.scores[group, heard[some]] = power[
                    *np.indices(places.shape, sparse=True), places
                ]
        scores = np.where(peaks.scores > 0, peaks.scores + bank.log_priors[:, None], -np.inf)
        return peaks._replace(scores=scores)

    def _power(self, blocks: np.ndarray, rests: np.ndarray) -> np.ndarray:
        """Return the sum over the sites of each one's louder stream: (blocks, templates, step)."""
        bank = self.bank
        by_site = []
        for site, shifts in enumerate(self._shifts):
            kept = slice(bank.margin + shifts[0], bank.margin + bank.step + shifts[-1])
            sizes = (
                abs(fft.ifft(stream[:, None] * rests, norm="forward", overwrite_x=True)[..., kept])
                for stream in blocks[self._site_of_stream == site]
            )
            louder = reduce(np.maximum, sizes)
            by_site.append(_running_maximum(np.square(louder, out=louder), len(shifts)))
        return reduce(np.add, by_site)

    def templates(self, peaks: Peaks, chosen: tuple[np.ndarray, ...]) -> Templates:
        """Return the templates of some peaks, given by their group, block and cluster."""
        bank = self.bank
        groups, blocks, clusters = chosen
        members, samples = np.divmod(peaks.places[chosen], bank.step)
        coefficients = bank.templates[groups, clusters * TEMPLATES_PER_CLUSTER + members]
        coefficients[:, -1] += self.starts[blocks] + samples / bank.rate
        return Templates.at(bank.family, np.zeros(len(groups)), coefficients, bank.prior_index)


def _running_maximum(values: np.ndarray, width: int) -> np.ndarray:
    """Return the greatest of each ``width`` neighbours, in far less time than SciPy's filter."""
    covered = 1
    while covered < width:
        shift = min(covered, width - covered)
        values = np.maximum(values[..., shift:], values[..., :-shift])
        covered += shift
    return values
