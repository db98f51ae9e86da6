"""Gate one chunk of one detector's strain, and find and classify its candidates."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.selection import around
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.signals import MatchedSignal, SignalSet, find_signals
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.candidates import Candidates
from pycbc_dlwave.finder.finder import find_match
from pycbc_dlwave.finder.significance import penalised_snr
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.search.chunks import LOOK_ROUND_SECONDS
from pycbc_dlwave.search.options import SHIPPED_CLASSIFIER
from pycbc_dlwave.search.subtraction import SUBTRACTED_SNR, find_all
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain

MAX_SUSPECTS = 16
"""This many of a chunk's loudest transients are tried as mergers."""
CLASSIFIED_AT_ONCE = 32
"""Every batch is filled to this size, so that all share one graph."""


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
        data = signals.residual(detector)
        first_untried = known[-1].suspect + 1 if known else 0
        for index in range(first_untried, len(suspects)):
            mergers = around(suspects[index].span.end - data.strain.start_time)
            match = find_match(segment.family, data, mergers)
            if penalised_snr(match.snr, match.chi_squared) >= SUBTRACTED_SNR:
                return signals.add(_LoudMerger(detector, data, match, index))
        return signals


def _gate(strain: Strain, mergers: Span, settings: Settings) -> Segment:
    segment = condition(strain, mergers, settings)
    return find_signals({UNKNOWN_DETECTOR: segment}, _LoudMergers()).segments[UNKNOWN_DETECTOR]


def survey(strain: Strain, mergers: Span, settings: Settings) -> tuple[Conditioned, Candidates]:
    """Return the gated data, and the candidates that merge in or near a span of GPS times."""
    segment = _gate(strain, mergers, settings.for_survey(strain.sample_rate))
    start = max(mergers.start - LOOK_ROUND_SECONDS, strain.span.start)
    end = min(mergers.end + LOOK_ROUND_SECONDS, strain.span.end)
    return segment.data, find_all(UNKNOWN_DETECTOR, segment, Span(start, end))


def classify(found: Candidates, classifier: PathLike, family: Family) -> np.ndarray:
    """Return the table, with a classifier's probability that each candidate is a signal."""
    model = load_model(classifier, [SHIPPED_CLASSIFIER], family)
    table = found.table.copy()
    for first in range(0, len(table), CLASSIFIED_AT_ONCE):
        rows = slice(first, first + CLASSIFIED_AT_ONCE)
        envelopes = found.envelopes[rows]
        logits = model.predict(np.resize(envelopes, (CLASSIFIED_AT_ONCE, *envelopes.shape[1:])))
        table["signal_probability"][rows] = expit(logits[: len(envelopes), 0].astype(float))
    return table
