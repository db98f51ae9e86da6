"""Gate and whiten all the detectors' strain of one chunk, and the hours before it."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.conditioning.early import EARLY_HIGH_HZ, WELCH_SECONDS, whiten_early
from pycbc_dlwave.conditioning.glitches import Excess, find_excess
from pycbc_dlwave.conditioning.multiband import Conditioned, Weighting
from pycbc_dlwave.conditioning.screening import outline
from pycbc_dlwave.conditioning.whitening import DEEP_HZ, clear
from pycbc_dlwave.detection.event import choose_band
from pycbc_dlwave.detection.geometry import any_geometry
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import around
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.signals import GATING_ROUNDS, MatchedSignal, SignalSet, find_signals
from pycbc_dlwave.detection.whole_signal import was_cleaned
from pycbc_dlwave.finder.finder import find_match
from pycbc_dlwave.finder.significance import penalised_snr
from pycbc_dlwave.search.chunks import Recording
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.evidence import is_of_family
from pycbc_dlwave.search.coherent.waveform import Waveform
from pycbc_dlwave.simulation.pieces import strain_of
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span, merge_spans
from pycbc_dlwave.types.strain import Strain

logger = logging.getLogger(__name__)

SPLIT_HZ = 40
"""Lower frequencies are taken from the slow strain, where there is any."""
MAX_SUSPECTS = 16
"""This many of a chunk's loudest transients are tried as mergers."""
MERGER_SNR = 11.0
"""A chirp that ends in a transient is a signal if it is this loud."""
TRIANGLE = ("E1", "E2", "E3")
NULL_PSD_RANGE = (0.85, 1.5)
"""The null stream's PSD serves where each detector's is within these multiples of it. Signals can
only raise theirs. Unlike or correlated noises leave this range."""
NULL_GLITCH_SECONDS = 1.0
"""A glitch shows in the null stream within this long of where a detector has it."""


@dataclass(frozen=True, eq=False)
class _LoudMerger(MatchedSignal):
    suspect: int
    """The place of its transient among the suspects, from the loudest."""


@dataclass(frozen=True)
class _LoudMergers:
    """Finds the signals that are loud enough to look like glitches, so that they are not gated."""

    rounds: int = MAX_SUSPECTS

    def extend(self, signals: SignalSet[_LoudMerger], detector: str) -> SignalSet[_LoudMerger]:
        """Add the next transient at whose end a loud signal merges."""
        segment = signals.segments[detector]
        if segment.settings.noise_free:
            return signals
        suspects = segment.excess.clusters()[:MAX_SUSPECTS]
        known = signals.seen_by(detector)
        first_untried = known[-1].suspect + 1 if known else 0
        if first_untried == len(suspects):
            return signals
        data = signals.residual(detector)
        for index in range(first_untried, len(suspects)):
            mergers = around(suspects[index].span.end - data.strain.start_time)
            match = find_match(segment.family, data, mergers)
            is_loud = penalised_snr(match.snr, match.chi_squared) >= MERGER_SNR
            if is_loud and is_of_family(
                match.family, match.chirp_mass, match.snr, match.chi_squared
            ):
                return signals.add(_LoudMerger(detector, data, match, index))
        return signals


def _gate(name: str, strain: Strain, mergers: Span, settings: Settings) -> Segment:
    segment = condition(strain, mergers, settings)
    gated = find_signals({name: segment}, _LoudMergers()).segments[name]
    return replace(gated, data=_lightened(gated.data))


def _lightened(data: Conditioned) -> Conditioned:
    """Return the same data without the series and the filters that gating has made of them."""
    whitened = replace(data.whitened, whitener=replace(data.whitener))
    weighting = Weighting(whitened.whitener, data.weighting.strain_at_1_hz)
    return replace(data, whitened=whitened, weighting=weighting)


def _slow_excess(data: Conditioned, late_start: float) -> Excess:
    """Return the transients that the last segment's own gating has not seen."""
    lowest, second = data.grid.covering(0, EARLY_HIGH_HZ)[:2]
    excess = find_excess(data, bands=[lowest, second])
    unseen = [each for each in excess.transients if each.span.start < late_start]
    if lowest.high <= DEEP_HZ and len(unseen) < len(excess.transients):
        unseen += find_excess(data, bands=[lowest]).transients
    return replace(excess, transients=unseen)


class _Null(NamedTuple):
    """What the null stream says of each detector's noise, free of any signal."""

    psd: Psd
    excess: Excess

    def confirmed(self, excess: Excess) -> Excess:
        """Return a detector's glitches and drift: the transients that are here too."""
        glitches = [each.span.widened(NULL_GLITCH_SECONDS) for each in self.excess.transients]
        seen = [each for each in excess.transients if any(map(each.span.overlaps, glitches))]
        drifts = excess.psd_variation.keys() & self.excess.psd_variation.keys()
        return Excess(seen, {band: excess.psd_variation[band] for band in drifts})


def _gate_slow(
    low: float, given: Psd | None, late: Segment, null: _Null | None, slow: Strain
) -> Conditioned:
    """Whiten slow strain, under its last segment's gates and any more that it needs."""
    gates = merge_spans(late.settings.gates + late.data.whitened.gates)
    psd = given or (null.psd if null else None)
    for share in GATING_ROUNDS:
        data = Conditioned.from_whitened(whiten_early(slow, low, psd, gates), late.family.grid)
        if late.settings.noise_free or (null and not null.excess):
            return data
        excess = _slow_excess(data, late.strain.start_time)
        excess = null.confirmed(excess) if null else excess
        gates = excess.gates(data.whitened.gates, share)
        if gates == data.whitened.gates:
            break
    return replace(data, psd_variation=excess.psd_variation)


def _read_null_stream(recordings: Mapping[str, Recording], low: float) -> _Null | None:
    """Measure the null stream of a triangle whose three noises are alike and independent."""
    slow = [recordings[name].slow for name in TRIANGLE if name in recordings]
    strains = [each for each in slow if each is not None]
    if len(strains) < len(TRIANGLE) or recordings[TRIANGLE[0]].settings.noise_free:
        return None
    total = np.sum([each.samples for each in strains], axis=0) / np.sqrt(len(strains))
    band = FrequencyBand(low, EARLY_HIGH_HZ)
    try:
        null = clear(strains[0].starting_at(0, total), band, ())
        psd = replace(null.measure(band, WELCH_SECONDS), origin="estimated from the null stream")
        own = [clear(each, band, ()).measure(band, WELCH_SECONDS) for each in strains]
    except InputError:
        return None
    ratios = [outline(each, band).levels / outline(psd, band).levels for each in own]
    least, most = NULL_PSD_RANGE
    if not least < np.min(ratios) or not np.max(ratios) < most:
        logger.info("GPS %s: the null stream does not have the detectors' noise", null.strain.span)
        return None
    grid = recordings[TRIANGLE[0]].settings.family.grid
    data = Conditioned.from_whitened(null.whiten(psd, band), grid)
    return _Null(psd, find_excess(data, bands=grid.covering(0, EARLY_HIGH_HZ)[:2]))


@dataclass(frozen=True, eq=False)
class Conditioning:
    """The detectors that can be searched, and why the others cannot."""

    data: dict[str, Conditioned]
    problems: dict[str, str]
    settings: Settings
    slow_conditioners: dict[str, Callable[[Strain], Conditioned] | None]
    """For each of `data`, what made its early part from its slow strain."""

    @property
    def doubts_slow_strain(self) -> bool:
        """Whether any slow strain was gated or weighted, which a loud inspiral may have caused."""
        return any(map(was_cleaned, self.data.values()))

    def allowing_for(self, signals: Sequence[Waveform]) -> "Conditioning":
        """Return the same, with the slow PSD, gates and drift measured less those signals."""
        data = dict(self.data)
        for index, (name, condition_slow) in enumerate(self.slow_conditioners.items()):
            early = data[name].early
            if condition_slow is None or early is None:
                continue
            slow = early.strain
            sweeps = (signal.sweep() for signal in signals)
            (known,) = strain_of(
                sweeps, [index], slow.start_time, len(slow.samples), slow.sample_rate
            )
            left = condition_slow(slow.starting_at(0, slow.samples - known))
            whitener = left.whitener
            whitened = whiten_early(slow, whitener.band.low, whitener.psd, left.whitened.gates)
            data[name] = replace(data[name], early=replace(left, whitened=whitened))
        return replace(self, data=data)

    def network(self, split: float = SPLIT_HZ) -> NetworkData:
        """Return all the detectors' data together."""
        return NetworkData.of(
            self.settings.family, self.data, any_geometry(tuple(self.data)), split
        )


def condition_network(recordings: Mapping[str, Recording], mergers: Span) -> Conditioning:
    """Gate and whiten each detector, for signals that merge within a span of GPS times."""
    segments = {}
    lows = {}
    problems = {}
    for name, (strain, slow, given) in recordings.items():
        settings = choose_band(given, strain, (slow or strain).duration)
        lows[name] = settings.psd_and_band(strain.sample_rate)[1].low
        if slow is not None:
            settings = replace(settings, low_frequency_cutoff=max(lows[name], DEEP_HZ))
        try:
            segments[name] = _gate(name, strain, mergers, settings)
        except MissingDataError as error:
            problems[name] = str(error)
        except InputError as error:
            raise InputError(f"at GPS {strain.span}, {error}") from None

    data = {name: segment.data for name, segment in segments.items()}
    null = _read_null_stream({name: recordings[name] for name in data}, min(lows.values()))
    conditioners: dict[str, Callable[[Strain], Conditioned] | None] = dict.fromkeys(data)
    for name, segment in segments.items():
        strain, slow, settings = recordings[name]
        low = max(lows[name], segment.data.whitener.band.low if _is_filtered(segment) else 0)
        if slow is None or low > SPLIT_HZ - 1:
            continue
        psd, _ = replace(settings, default_low=low).psd_and_band(strain.sample_rate)
        own_null = null if name in TRIANGLE else None
        condition_slow = conditioners[name] = partial(_gate_slow, low, psd, segment, own_null)
        with suppress(MissingDataError):
            data[name] = replace(segment.data, early=_lightened(condition_slow(slow)))
    return Conditioning(data, problems, next(iter(recordings.values())).settings, conditioners)


def _is_filtered(segment: Segment) -> bool:
    """Say whether the strain had been high-passed above where its band was to start."""
    _, band = segment.settings.psd_and_band(segment.strain.sample_rate)
    return segment.data.whitener.band.low > band.low
