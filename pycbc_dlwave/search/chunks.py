"""Cut a detector's strain into chunks, search one, and join what they give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.common.errors import InputError, MissingDataError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.selection import Chunk, chunks, signal_margins
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.ranking import cluster, no_candidates
from pycbc_dlwave.search.detectors import Detector
from pycbc_dlwave.types.span import Span, common_spans, merge_spans, spans_without
from pycbc_dlwave.types.strain import Strain, StrainSource

LOOK_ROUND_SECONDS = 12
"""Searched beyond each end of a chunk's own times, so that signals there are subtracted too."""
SHARED_SECONDS = 0.5
"""Both chunks keep a candidate this near their edge, and the better copy is chosen later."""
ROUNDING_SECONDS = 1e-3
"""Spans this close are one, since their ends were rounded to samples."""


@dataclass(frozen=True)
class Outcome:
    """The candidates of one chunk or of several, and the GPS merger times that were searched."""

    table: np.ndarray
    searched: tuple[Span, ...]
    problem: str = ""
    """Why a chunk could not be searched."""


def scan_margins(family: Family) -> Span:
    """Return the data that a chunk needs round its merger times, in seconds from them."""
    return signal_margins(family).widened(LOOK_ROUND_SECONDS)


def chunks_of(detector: Detector) -> Iterator[tuple[StrainSource, Chunk]]:
    """Yield the chunks that answer for the times asked for, each with the strain to read it from.

    They are cut as for a scan of all the strain. So two scans whose times abut measure a signal on
    their seam alike, and it falls in just one of them.
    """
    core = detector.source.core
    margins = scan_margins(detector.settings.family)
    for part in detector.parts():
        for chunk in chunks(part, [part.span], margins):
            if core is None or _with_shared(chunk.mergers).overlaps(_with_shared(core)):
                yield part, chunk


def _with_shared(span: Span) -> Span:
    return span.widened(SHARED_SECONDS)


def merges_in(table: np.ndarray, span: Span) -> np.ndarray:
    """Say which candidates merge from the start of a span up to its end."""
    return (table["end_time"] >= span.start) & (table["end_time"] < span.end)


def search_chunk(
    strain: Strain, mergers: Span, settings: Settings, classifier: PathLike
) -> Outcome:
    """Find and classify a chunk's candidates. This is the job that a worker runs."""
    # Imported here, so that a scan on other processes loads no Keras in this one.
    from pycbc_dlwave.search.survey import classify, survey

    try:
        data, found = survey(strain, mergers, settings)
    except MissingDataError as error:
        return Outcome(no_candidates(settings.family), (), str(error))
    except InputError as error:
        raise InputError(f"at GPS {strain.span}, {error}") from None
    own = found[merges_in(found.table, _with_shared(mergers))]
    table = classify(own, classifier, settings.family)
    return Outcome(table, spans_without(mergers, data.whitened.gaps))


def join_outcomes(detector: Detector, outcomes: Sequence[Outcome]) -> Outcome:
    """Join a detector's chunks, keeping the better copy of a candidate that two share."""
    tables = [outcome.table for outcome in outcomes]
    table = np.concatenate([no_candidates(detector.settings.family), *tables])
    table = table[cluster(table)]
    spans = [span for outcome in outcomes for span in outcome.searched]
    searched = merge_spans(spans, ROUNDING_SECONDS)
    core = detector.source.core
    if core is None:
        return Outcome(table, searched)
    # A candidate just outside may coincide with another detector's just inside.
    near = merges_in(table, _with_shared(core))
    return Outcome(table[near], tuple(common_spans(searched, [core])))
