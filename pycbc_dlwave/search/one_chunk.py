"""Search one chunk of all the detectors' strain. This is the job that a worker runs."""

from collections.abc import Mapping, Sequence

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.whole_signal import VISIBLE_SNR
from pycbc_dlwave.finder.ranking import classifier_log_odds
from pycbc_dlwave.search import tables
from pycbc_dlwave.search.chunks import LOOK_ROUND_SECONDS, SHARED_SECONDS, Recording, merges_in
from pycbc_dlwave.search.classifying import signal_probabilities
from pycbc_dlwave.search.coherent.background import background_of, null_stream
from pycbc_dlwave.search.coherent.conditioning import Conditioning, condition_network
from pycbc_dlwave.search.coherent.evidence import Candidate
from pycbc_dlwave.search.coherent.fitting import Fitter
from pycbc_dlwave.search.coherent.survey import SUBTRACTED_LOG_BAYES, WEIGHED_LOG_BAYES, Survey
from pycbc_dlwave.search.rates import SCAN_NOISE, Background, log_bayes_at, ranking_of
from pycbc_dlwave.search.result import EVENT_DTYPE, Triggers, trigger_dtype
from pycbc_dlwave.types.span import Span, common_spans, spans_without

RATE_MARGIN = 5.0
"""A chunk keeps candidates this many times commoner than was asked, since the whole scan's
background may yet lower their rates."""


def find_candidates(
    found: Conditioning, mergers: Span, least_log_bayes: float = WEIGHED_LOG_BAYES
) -> tuple[Survey, list[Candidate], Background]:
    """Return the search, its candidates that merge in or just round a span, and its background."""
    data = found.network()
    held = next(iter(found.data.values())).strain.span
    (searched,) = common_spans(
        [data.on_clock(mergers.widened(LOOK_ROUND_SECONDS))], [data.on_clock(held)]
    )
    survey = Survey(data, least_log_bayes=least_log_bayes)
    quiet = survey.run(searched)
    if found.doubts_slow_strain and any(each.snr > VISIBLE_SNR for each in survey.signals):
        data = found.allowing_for(list(survey.waveforms.values())).network()
        survey = Survey(data, least_log_bayes=least_log_bayes)
        quiet = survey.run(searched)
    background = Background(np.empty(0), 0.0)
    without_signals = background_of(data)
    if without_signals:
        other = Survey(*without_signals)
        false = other.run(searched) + other.signals
        if null_stream(data) is not None:
            false = [each for each in false if not _is_in_the_detectors(survey, each)]
        rankings = ranking_of(np.array([each.log_bayes_factor for each in _within(false, mergers)]))
        background = Background(np.sort(rankings), without_signals.share * mergers.duration)
    return survey, _within(survey.signals + quiet, mergers.widened(SHARED_SECONDS)), background


def _is_in_the_detectors(survey: Survey, candidate: Candidate) -> bool:
    """Take a chirp of the null stream for a signal, if single detectors find it too."""
    if candidate.log_bayes_factor < SUBTRACTED_LOG_BAYES:
        return False
    known = len(survey.signals)
    (again,) = Candidate.measure(Fitter(survey.data), candidate.trial)
    if again.is_unphysical:
        survey.subtract_loud([again])
    return len(survey.signals) > known


def _within(candidates: Sequence[Candidate], span: Span) -> list[Candidate]:
    times = np.array([each.data.origin + each.merger_time for each in candidates])
    return [candidates[index] for index in np.argsort(times) if merges_in(times[index], span)]


def rows_of(found: Conditioning, candidates: Sequence[Candidate]) -> np.ndarray:
    """Return the candidates' triggers: (candidates, detectors)."""
    scales = np.array([data.strain_scale for data in found.data.values()])
    rows = [tables.detector_rows(candidate, scales) for candidate in candidates]
    return np.array(rows, trigger_dtype(found.settings.family)).reshape(-1, len(scales))


def search_chunk(
    recordings: Mapping[str, Recording],
    mergers: Span,
    most_per_day: float,
    classifier: PathLike | None,
) -> Triggers:
    """Return a chunk's candidates, with the rates of Gaussian noise, and its background."""
    found = condition_network(recordings, mergers)
    family = found.settings.family
    if not found.data:
        return Triggers.none(family, {"problems": found.problems})
    least = log_bayes_at(SCAN_NOISE, RATE_MARGIN * most_per_day)
    survey, candidates, background = find_candidates(found, mergers, min(least, WEIGHED_LOG_BAYES))
    candidates = [each for each in candidates if each.log_bayes_factor >= least]

    rows = rows_of(found, candidates)
    rows["event"] = np.arange(len(rows))[:, None]
    if classifier:
        for own, data in zip(rows.T, found.data.values(), strict=True):
            (own["signal_probability"],) = signal_probabilities(family, own, data, [classifier])
    events = [np.empty(0, EVENT_DTYPE)]
    series = {}
    for index, (candidate, own) in enumerate(zip(candidates, rows, strict=True)):
        doubt = classifier_log_odds(own["signal_probability"][candidate.loudest])
        events.append(tables.event_row(candidate, float(doubt)))
        with survey.holding(candidate):
            for name, each in zip(found.data, tables.snr_series(candidate, own), strict=True):
                series[index, name] = each
    psds = {name: tables.stored_psd(data) for name, data in found.data.items()}
    return Triggers(
        events=np.concatenate(events),
        detectors=dict(zip(found.data, rows.T, strict=True)),
        searched={name: spans_without(mergers, x.whitened.gaps) for name, x in found.data.items()},
        series=series,
        psds={(index, name): psds[name] for index, name in series},
        background=background.ranking,
        background_seconds=background.seconds,
        hardware_injections={},
        provenance={"problems": found.problems, "input_files": []},
        family=family,
    )
