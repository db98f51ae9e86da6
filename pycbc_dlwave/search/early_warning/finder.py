"""Find the signals that will merge after the data end."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.whitening import EDGE_SECONDS, ramp
from pycbc_dlwave.detection.signals import MatchedSignal, SignalSet
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.candidates import table_of
from pycbc_dlwave.finder.coarse_bank import early_bank
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.ranking import templates_of
from pycbc_dlwave.finder.refinement import Fits, refine
from pycbc_dlwave.finder.significance import penalised_snr
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import Stack, stack_series
from pycbc_dlwave.search.options import LEAD_SECONDS
from pycbc_dlwave.types.grid import SLICE_SIZE

MAX_SIGNALS = 3
REFINED_TEMPLATES = 12
FUTURE_WEIGHT = 1e-5
"""What is still to come has next to no weight. With none, the fits would be singular."""
LEAST_SHARE = 0.005
"""Of a template's squared SNR. With less in the data, what little is there is not trusted."""
FADE_SECONDS = 3
"""A template runs on this long after the data, and then fades over as long again. Otherwise it
would wrap round the Fourier transform onto their start."""


@dataclass(frozen=True, eq=False)
class Inspiral(MatchedSignal):
    """The part of a signal that has arrived. It may well be noise."""

    candidate: np.ndarray
    """The match, as a table of one row."""

    @property
    def false_alarm_rate(self) -> float:
        """How many times a day Gaussian noise gives an inspiral so loud and so consistent."""
        statistic = penalised_snr(self.candidate["snr"], self.candidate["chi_squared"])
        return self.match.family.calibration.early_warning.rate(statistic).item()

    @property
    def spectrum(self) -> np.ndarray:
        """The fitted template, faded out soon after the data end."""
        track = self.match.track
        since_data_end = self.match.merger_time + track.times - self.data.strain.duration
        gain = ramp(2 - since_data_end / FADE_SECONDS) * track.taper
        envelope = np.column_stack([gain, np.zeros_like(gain)]).astype(np.float32)
        return self.match.spectrum(self.data.weighting, envelope, -self.match.merger_time)

    @cached_property
    def whitened(self) -> np.ndarray:
        """The inspiral as it lies in the data, which end in the middle of it."""
        return self.data.whitened.whiten_samples(self.samples)

    def fitted_to(self, data: Conditioned) -> "Inspiral":
        """Return the same template, scaled to other data of the same segment."""
        match = Matches.measure(_stack(data), self.match.template)[0]
        return Inspiral(self.detector, data, match, self.candidate)


def _stack(data: Conditioned) -> Stack:
    return Stack.of([data], FUTURE_WEIGHT)


def _coarse_templates(family: Family, data: Conditioned) -> Templates:
    """Return the early bank's templates with the highest SNR so far."""
    bank = early_bank(family)
    band = bank.band
    now = data.strain.duration
    (peaks,) = bank.peaks(stack_series([data], band), [LEAD_SECONDS.shifted(now)])
    running_share = data.power.cumsum()

    def share_reached(seconds_to_merger: np.ndarray) -> np.ndarray:
        frequency = frequency_before_merger(bank.chirp_masses, seconds_to_merger)
        return np.interp(
            frequency.clip(band.low, band.high), family.grid.frequencies, running_share
        )

    # The filter sees from the start of the data or of its slice, to the middle of their last taper.
    slice_seconds = SLICE_SIZE / band.rate - band.trail
    first = share_reached(np.minimum(peaks.times, slice_seconds))
    last = share_reached(peaks.times - now + EDGE_SECONDS / 2)
    return peaks.best(peaks.power / np.maximum(last - first, LEAST_SHARE), REFINED_TEMPLATES)


def find_inspiral(family: Family, detector: str, data: Conditioned, known: np.ndarray) -> Inspiral:
    """Return the best template that merges after the data. ``known`` candidates are tried first."""
    stack = _stack(data)
    tried = templates_of(family, known, data.strain.start_time)
    templates = Templates.concatenate([tried, _coarse_templates(family, data)])
    templates = templates[: max(REFINED_TEMPLATES, 2 * len(tried))]
    stages = family.stages.early_warning
    bands = family.grid.covering(stages[-1].low, stages[-1].high)
    fits = Fits.start(stack.power, templates, family.grid.early_band)
    fits = refine(stack, fits, stages, REFINED_TEMPLATES, bands)
    matches = Matches.measure(stack, fits.best(1).templates)
    candidate = table_of(matches, data)
    if matches.h_h.sum() < LEAST_SHARE:
        candidate["snr"] = 0
    return Inspiral(detector, data, matches[0], candidate)


@dataclass(frozen=True)
class InspiralSearch:
    """Finds the inspirals that are rarer than a threshold, from the loudest down."""

    known: np.ndarray
    """The candidates of the signals that were found a moment ago."""
    most_per_day: float
    rounds: int = MAX_SIGNALS

    def extend(self, signals: SignalSet[Inspiral], detector: str) -> SignalSet[Inspiral]:
        """Add the best inspiral of the residual, if it is a signal."""
        family = signals.segments[detector].family
        best = find_inspiral(family, detector, signals.residual(detector), self.known)
        return signals.add(best) if best.false_alarm_rate <= self.most_per_day else signals
