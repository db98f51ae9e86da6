"""Filter one detector with the template that the network found."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.segments import Segment, condition
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.detection.signals import MatchedSignal, find_one_signal
from pycbc_dlwave.finder.candidates import table_of
from pycbc_dlwave.finder.matches import Matches
from pycbc_dlwave.finder.ranking import templates_of
from pycbc_dlwave.finder.tracks import Stack
from pycbc_dlwave.search.events import FollowUp
from pycbc_dlwave.search.result import PSD_HZ
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

SERIES_RATE = 4096
SERIES_SECONDS = 0.1
"""Kept either side of the peak."""


@dataclass(frozen=True, eq=False)
class _Followed(MatchedSignal):
    candidate: np.ndarray
    """The match, as a table of one row."""


def _fit_time(candidate: np.ndarray, reach: float, detector: str, segment: Segment) -> _Followed:
    """Shift a candidate's template to where it is loudest, by up to ``reach`` seconds."""
    data = segment.data
    stack = Stack.of([data])
    template = templates_of(segment.family, candidate, data.strain.start_time)
    steps = round(reach * SERIES_RATE)
    snr = Matches.measure(stack, template)[0].snr_series(SERIES_RATE, steps)
    coefficients = template.coefficients.copy()
    coefficients[:, -1] += (np.argmax(abs(snr)) - steps) / SERIES_RATE
    matches = Matches.measure(stack, replace(template, coefficients=coefficients))
    return _Followed(detector, data, matches[0], table_of(matches, data))


def follow_up(
    detector: str, strain: Strain, candidate: np.ndarray, reach: float, settings: Settings
) -> FollowUp | None:
    """Filter with a candidate's template, within ``reach`` seconds of its time; None if no data."""
    time = candidate["end_time"].item()
    try:
        segment = condition(strain, Span(time, time), settings.for_survey(strain.sample_rate))
        signal = find_one_signal(detector, segment, partial(_fit_time, candidate, reach))
    except MissingDataError:
        return None
    steps = round(SERIES_SECONDS * SERIES_RATE)
    snr = signal.match.snr_series(SERIES_RATE, steps).astype(np.complex64)
    series = Strain(snr, SERIES_RATE, signal.merger_time - steps / SERIES_RATE)
    return FollowUp(signal.candidate, series, _psd_of(signal.data))


def _psd_of(data: Conditioned) -> np.ndarray:
    """Return the strain's PSD at `PSD_HZ`: 0 outside the band, and NaN if the scale is unknown."""
    band = data.whitener.band
    inside = (band.low <= PSD_HZ) & (band.high >= PSD_HZ)
    values = np.zeros(len(PSD_HZ))
    values[inside] = data.whitener.psd.at(PSD_HZ[inside]) / data.strain_scale**2
    return values
