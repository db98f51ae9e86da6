"""Fit a scan's template to data that would not have given it alone."""

from functools import partial

import numpy as np
from scipy import signal

from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.detections import Detection
from pycbc_dlwave.detection.hints import Hint
from pycbc_dlwave.detection.segments import Segment
from pycbc_dlwave.detection.signals import find_one_signal
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.ranking import templates_of
from pycbc_dlwave.finder.significance import Significance

SAME_STRAIN_CORRELATION = 0.8
"""The scanned strain gives its SNR series again. That series holds some 30 independent samples, so
other noise correlates with it by about 0.2."""
LAST_MINUTE_HZ = 50
TAPERED_SHARE = 0.3
SAME_STRAIN_SHARE = 0.2
LEAST_TELLING_SNR = 6.0
"""With no series, the complex SNR must come again to that share. Other noise does so for an SNR of
6 less than once in a million times, and more often for a quieter one, which proves nothing."""


def follow_hint(detector: str, segment: Segment, hint: Hint) -> Detection | None:
    """Return the hint's template under the scan's significance, if this strain was scanned."""
    hinted = find_one_signal(detector, segment, partial(_fit_hint, hint))
    return hinted if hinted.detected and _was_scanned(hint, hinted) else None


def _fit_hint(hint: Hint, detector: str, segment: Segment) -> Detection:
    match = _filter(hint, segment.data, hint.candidate)
    significance = Significance(
        match.snr,
        match.chi_squared,
        hint.false_alarm_probability(sum(span.duration for span in segment.searched)),
        segment.settings.false_alarm_probability,
    )
    return Detection(detector, segment.data, match, significance, hint.source)


def _filter(hint: Hint, data: Conditioned, row: np.ndarray) -> Match:
    return Match.measure(data, templates_of(hint.family, row, data.strain.start_time))


def _was_scanned(hint: Hint, hinted: Detection) -> bool:
    """Say whether the data give again what the scan measured in them."""
    if hint.snr_series is None or hint.series_candidate is None:
        (row,) = hint.candidate
        ours = hinted.match.snr * np.exp(1j * np.angle(hinted.match.scale))
        theirs = row["snr"] * np.exp(1j * row["coa_phase"])
        is_same = abs(ours - theirs) < SAME_STRAIN_SHARE * row["snr"]
        return bool(is_same and row["snr"] >= LEAST_TELLING_SNR)
    stored = hint.snr_series
    reach = len(stored.samples) // 2
    at_peak = hint.series_candidate.copy()
    at_peak["end_time"] = stored.start_time + reach / stored.sample_rate
    series = _filter(hint, hinted.data, at_peak).snr_series(stored.sample_rate, reach)
    ours, theirs = (_last_minute_of(each, stored.sample_rate) for each in (series, stored.samples))
    norms = np.linalg.norm(ours) * np.linalg.norm(theirs)
    return bool(abs(np.vdot(ours, theirs)) > SAME_STRAIN_CORRELATION * norms)


def _last_minute_of(series: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return an SNR series' spectrum, without what the scan took from before this segment."""
    spectrum = np.fft.fft(series * signal.windows.tukey(len(series), TAPERED_SHARE))
    return spectrum[np.fft.fftfreq(len(series), 1 / sample_rate) > LAST_MINUTE_HZ]
