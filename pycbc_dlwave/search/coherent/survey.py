"""Find every signal in a network's data: filter, refit, subtract the loud, and look again."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.detection.whole_signal import INSPIRAL_SHARE
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND
from pycbc_dlwave.finder.ranking import Tolerance, alike
from pycbc_dlwave.search.coherent.banks import WINDOW_SECONDS, Bank, inspiral_bank, merger_bank
from pycbc_dlwave.search.coherent.data import NetworkData
from pycbc_dlwave.search.coherent.envelopes import find_start, fit_waveform, take_out
from pycbc_dlwave.search.coherent.evidence import WHOLE_BAND, Candidate
from pycbc_dlwave.search.coherent.filtering import Filtering, streams_of
from pycbc_dlwave.search.coherent.fitting import Fitter, Stage, Trials
from pycbc_dlwave.search.coherent.waveform import Waveform
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

INSPIRAL_COUNTS = (64, 28, 16, 10, 6, 4, 3, 2)
"""How many of a window's templates from the inspiral bank go into each stage."""
MERGER_COUNTS = (96, 40, 12, 6)
LOUD_MERGER_COUNTS = (12, 5, 3, 2)
"""The same for the merger bank. Where the inspiral bank serves a network, this one is for
loud signals, and has fewer templates too."""
FINALISTS = 2
LATE_SECONDS = 100
LATE_HZ = 20
"""A simulated signal often starts this late. It is sought so, as well as whole."""
ONSET_LOG_TRIALS = 3.0
"""Noise gains up to about this much log evidence from the choice of where a signal starts."""
SUBTRACTED_LOG_BAYES = 0.5
"""Noise gives this much evidence about ten times a day. A quieter candidate hides nothing."""
WEIGHED_LOG_BAYES = -4.0
"""By default, a candidate with less evidence is dropped as noise."""
MAX_ROUNDS = 4
REACH_SNR = 14.0
"""A signal's partial matches can hide another within 1 s at this SNR, and further as its square."""
INSPIRAL_REACH_SNR = 45.0
"""Hours of inspiral tell signals apart so well that only a louder one than this hides any."""
MAX_REACH_SECONDS = 100.0
CHANGED_SQUARED_SNR = 3.0
"""A candidate that has lost this much to a subtraction is fitted again."""
LEFTOVER = Tolerance(2.0, 0.05)
"""So near a subtracted signal, a fainter candidate is what its waveform left of it."""
SIDE_LOBE = Tolerance(2.0, 0.005)
"""So near any candidate, a fainter one is a side lobe of its template."""


def is_like(one: Candidate, other: Candidate, tolerance: Tolerance) -> bool:
    """Say whether two candidates lie near each other in time and chirp mass."""
    first, second = ({"end_time": x.merger_time, "chirp_mass": x.chirp_mass} for x in (one, other))
    return bool(alike(first, second, tolerance))


def hears_inspirals(data: NetworkData) -> bool:
    """Say whether the inspiral bank is worth filtering with."""
    return data.family.holds_whole_signals and data.share_in(INSPIRAL_BAND) > INSPIRAL_SHARE


def windows_of(mergers: Span) -> np.ndarray:
    """Return the starts of the windows that cover a span."""
    return np.arange(math.floor(mergers.start), mergers.end, WINDOW_SECONDS)


def polish(fitter: Fitter, candidate: Candidate) -> tuple[Candidate, Waveform]:
    """Find where a candidate's signal starts, refit it from there, and make its waveform."""
    data = fitter.data
    if candidate.is_unphysical:
        fitter = Fitter(replace(data, geometry=candidate.prior.geometry))
    trial = candidate.trial
    for _ in range(2):
        trial = replace(trial, onsets=np.array([find_start(data, candidate.prior, trial)]))
        trial = fitter.settle(trial, WHOLE_BAND, WHOLE_BAND)
    (polished,) = Candidate.measure(Fitter(data), trial)
    gain = polished.rough_log_bayes_factor - candidate.rough_log_bayes_factor
    has_own_onset = trial.onsets.item() > 0
    best = polished if gain > ONSET_LOG_TRIALS * has_own_onset else candidate
    return best, fit_waveform(data, best.prior, best.trial)


@dataclass
class Survey:
    """A search of some data, which subtracts the signals that it finds from them."""

    data: NetworkData
    sites: list[np.ndarray] = field(default_factory=list)
    """The streams to filter; by default, all that `streams_of` gives."""
    share: float = 1.0
    """Of all the streams, which those are."""
    least_log_bayes: float = WEIGHED_LOG_BAYES
    waveforms: dict[Candidate, Waveform] = field(default_factory=dict)
    """The signals that have been subtracted, each as it was measured just before."""

    @property
    def signals(self) -> list[Candidate]:
        """Those signals, in the order of their subtraction."""
        return list(self.waveforms)

    @contextmanager
    def holding(self, candidate: Candidate) -> Iterator[None]:
        """Put a candidate's signal back into the data for a while, if it has been subtracted."""
        waveform = self.waveforms.get(candidate)
        if waveform:
            take_out(self.data, waveform, -1)
        yield
        if waveform:
            take_out(self.data, waveform)

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.data)

    @cached_property
    def _is_deep_network(self) -> bool:
        return hears_inspirals(self.data) and len(self.data.detectors) > 1

    def _stages(self, counts: Sequence[int], bands: Sequence[FrequencyBand]) -> list[Stage]:
        return [
            Stage(math.ceil(n * self.share), band) for n, band in zip(counts, bands, strict=False)
        ]

    def run(self, mergers: Span) -> list[Candidate]:
        """Find the `signals` that merge in a span on the data's clock; return the quieter rest."""
        windows = windows_of(mergers)
        quiet: list[Candidate] = []
        searched = windows
        for _ in range(MAX_ROUNDS):
            known = len(self.signals)
            found = self.find(searched, mergers)
            quiet += self.subtract_loud(found)
            searched = self._reached(windows, self.signals[known:])
            if not len(searched):
                break
        return self._distinct(quiet)

    def _reached(self, windows: np.ndarray, signals: Sequence[Candidate]) -> np.ndarray:
        """Return the windows in which those signals may have hidden others."""
        is_reached = np.zeros(len(windows), bool)
        least = INSPIRAL_REACH_SNR if self._is_deep_network else REACH_SNR
        for signal in signals:
            if signal.snr > least:
                reach = min((signal.snr / REACH_SNR) ** 2, MAX_REACH_SECONDS)
                from_middle = abs(windows + WINDOW_SECONDS / 2 - signal.merger_time)
                is_reached |= from_middle < WINDOW_SECONDS / 2 + reach
        return windows[is_reached]

    def find(self, windows: np.ndarray, mergers: Span) -> list[Candidate]:
        """Return the best few fits in the windows that start at those times."""
        parts = []
        if hears_inspirals(self.data):
            parts.append(self._from_inspirals(windows, mergers))
        counts = LOUD_MERGER_COUNTS if self._is_deep_network else MERGER_COUNTS
        parts += self._from_mergers(windows, mergers, counts)
        return Candidate.measure(self._fitter, Trials.concatenate(parts))

    def _seeds(self, bank: Bank, windows: np.ndarray, mergers: Span, count: int) -> Trials:
        """Return a bank's loudest templates in each window."""
        starts = (windows[:, None] + np.arange(0, WINDOW_SECONDS, bank.step_seconds)).ravel()
        filtering = Filtering(bank, self.data, starts, self.sites or streams_of(self.data))
        peaks = filtering.peaks()
        times = starts[:, None] + peaks.places % bank.step / bank.rate
        scores = np.where(times < mergers.end + 1, peaks.scores, -np.inf).swapaxes(0, 1)
        by_window = scores.reshape(len(windows), -1)
        best = np.argsort(-by_window, axis=1, kind="stable")[:, :count]
        best = (best + by_window.shape[1] * np.arange(len(windows))[:, None]).ravel()
        best = best[np.isfinite(scores.flat[best])]
        blocks, groups, clusters = np.unravel_index(best, scores.shape)
        templates = filtering.templates(peaks, (groups, blocks, clusters))
        return self._fitter.start(templates, bank.band, best // by_window.shape[1])

    def _from_inspirals(self, windows: np.ndarray, mergers: Span) -> Trials:
        family = self.data.family
        bank = inspiral_bank(family)
        stages = self._stages(INSPIRAL_COUNTS, family.stages.upward)
        trials = self._seeds(bank, windows, mergers, stages[0].most)
        trials = self._fitter.grow(trials, bank.band, stages, is_rough=True)
        return self._fitter.settle(trials.best(FINALISTS), stages[-1].band, WHOLE_BAND)

    def _from_mergers(
        self, windows: np.ndarray, mergers: Span, counts: Sequence[int]
    ) -> list[Trials]:
        """Return fits of signals that start late, and the same carried back over all the data."""
        fitter = self._fitter
        family = self.data.family
        bank = merger_bank(family, 2 if self._is_deep_network else 1)
        stages = self._stages(counts, family.stages.narrow + family.stages.wide)
        trials = self._seeds(bank, windows, mergers, stages[0].most)
        trials = trials.starting(LATE_SECONDS, LATE_HZ)
        trials = fitter.grow(trials, bank.band, stages, is_rough=True)
        late = fitter.settle(trials.best(FINALISTS), stages[-1].band, WHOLE_BAND)

        lowest = self.data.layout.transforms[0].band.low
        whole = late[late.onsets > lowest]
        whole = replace(whole, onsets=np.zeros(len(whole)))
        downward = [band for band in family.stages.downward if band.low > lowest]
        stages = [Stage(FINALISTS, band) for band in (*downward, WHOLE_BAND, WHOLE_BAND)]
        fitted = FrequencyBand(late.onsets.max(initial=LATE_HZ), math.inf)
        return [late, fitter.grow(whole, fitted, stages, is_rough=False)]

    def subtract_loud(self, found: list[Candidate]) -> list[Candidate]:
        """Subtract the loud candidates, from the loudest down, and return the others."""
        quiet = []
        waiting = [(candidate, len(self.signals)) for candidate in found]
        while waiting:
            waiting.sort(key=lambda each: each[0].rough_log_bayes_factor)
            candidate, known = waiting.pop()
            if candidate.rough_log_bayes_factor <= self.least_log_bayes or self._is_leftover(
                candidate
            ):
                continue
            if candidate.rough_log_bayes_factor < SUBTRACTED_LOG_BAYES:
                quiet.append(candidate)
            elif known < len(self.signals):
                waiting.append((self._measure_again(candidate), len(self.signals)))
            elif candidate.log_bayes_factor < SUBTRACTED_LOG_BAYES:
                quiet.append(candidate)
            else:
                signal, waveform = polish(self._fitter, candidate)
                take_out(self.data, waveform)
                self.waveforms[signal] = waveform
        return quiet

    def _measure_again(self, candidate: Candidate) -> Candidate:
        """Return a candidate as it is in the data that subtractions have left."""
        (again,) = Candidate.measure(self._fitter, candidate.trial)
        if candidate.snr**2 - again.snr**2 < CHANGED_SQUARED_SNR:
            return again
        trial = self._fitter.refit(candidate.trial, WHOLE_BAND, WHOLE_BAND)
        return Candidate.measure(self._fitter, trial)[0]

    def _is_leftover(self, candidate: Candidate) -> bool:
        return any(is_like(candidate, signal, LEFTOVER) for signal in self.signals)

    def _distinct(self, quiet: list[Candidate]) -> list[Candidate]:
        """Return the best of each cluster of quiet candidates, in what the signals leave."""
        left = [candidate for candidate in quiet if not self._is_leftover(candidate)]
        if self.signals:
            left = [Candidate.measure(self._fitter, candidate.trial)[0] for candidate in left]
        kept: list[Candidate] = []
        for candidate in sorted(left, key=lambda each: -each.rough_log_bayes_factor):
            is_weighed = candidate.rough_log_bayes_factor > self.least_log_bayes
            if is_weighed and not any(is_like(candidate, other, SIDE_LOBE) for other in kept):
                kept.append(candidate)
        return kept
