"""Clean one chunk of one detector's strain, and find its candidates."""

import numpy as np
from scipy.special import expit

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.glitches import inspect
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.segments import TRIGGER_WINDOW_SECONDS, cleaned, for_survey
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.finder.candidates import Candidates
from pycbc_dlwave.finder.finder import find_chirp
from pycbc_dlwave.finder.ranking import penalised_snr
from pycbc_dlwave.networks.model import load_model
from pycbc_dlwave.search.subtraction import PEELED_SNR, find_all
from pycbc_dlwave.types.span import Span, merge_spans
from pycbc_dlwave.types.strain import Strain

LOOK_ROUND_SECONDS = 12
"""Searched beyond each end of a chunk's own times, so that signals there are subtracted too."""
MAX_SUSPECTS = 16
CLASSIFIED_AT_ONCE = 32


def _loud_signals(data: Conditioned) -> np.ndarray:
    """Return the whitened signals that are loud enough to look like glitches."""
    start, nothing = data.whitened.strain.start_time, np.zeros_like(data.whitened.spectrum)
    transients, left = inspect(data, lambda: nothing).transients, data
    spans = merge_spans((transient.span for transient in transients), TRIGGER_WINDOW_SECONDS / 4)
    peaks = [max(t.power for t in transients if t.span.overlaps(span)) for span in spans]
    for index in np.argsort(peaks, kind="stable")[::-1][:MAX_SUSPECTS]:
        end = spans[index].end - start
        chirp = find_chirp(left, Span(end, end).widened(TRIGGER_WINDOW_SECONDS))
        if penalised_snr(chirp.snr, chirp.chi_squared) >= PEELED_SNR:
            left = left.without(chirp.whitened(left))
    return data.whitened.spectrum - left.whitened.spectrum


def survey(strain: Strain, mergers: Span, settings: Settings) -> tuple[Conditioned, Candidates]:
    """Return the cleaned data, and the candidates that merge in or near a span of GPS times."""
    settings = for_survey(settings, strain.sample_rate)
    data, _ = cleaned(
        strain, mergers, settings, lambda _: None, lambda _, data: _loud_signals(data)
    )
    wide = mergers.widened(LOOK_ROUND_SECONDS)
    return data, find_all(
        data, Span(max(wide.start, strain.span.start), min(wide.end, strain.span.end))
    )


def classified(found: Candidates, classifier: PathLike) -> np.ndarray:
    """Return the table, with a classifier's probability that each candidate is a signal."""
    model, table = load_model(classifier, ["classifier"]), found.table.copy()
    for first in range(0, len(table), CLASSIFIED_AT_ONCE):
        part = found.envelopes[first : first + CLASSIFIED_AT_ONCE]
        logits = model.predict(np.resize(part, (CLASSIFIED_AT_ONCE, *part.shape[1:])))
        table["signal_probability"][first:][: len(part)] = expit(
            logits[: len(part), 0].astype(float)
        )
    return table
