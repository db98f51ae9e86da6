"""A result's waveform, stitched or fitted, in the two parts that a template is held in."""

import math
from collections.abc import Mapping

import numpy as np

from pycbc_dlwave.conditioning.early import read_slowly
from pycbc_dlwave.extraction.whole import EARLY
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

LATE_WAVEFORM = "waveform"
EARLY_WAVEFORM = EARLY + LATE_WAVEFORM
SEAM_SECONDS = 2
"""The early part is kept this far into the segment, where a filter of the late part has settled."""
CUT_SECONDS = 2.0
"""A track that starts within this long of its waveform was cut off by the start of the data."""
BAND_EDGE_HZ = 0.05
"""A track that starts this near the foot of the band starts on the grid's first point inside it."""


def waveform_parts(series: Mapping[str, Strain]) -> dict[str, Strain]:
    """Return the waveform's last segment, and any early part, under their names."""
    return {name: series[name] for name in (LATE_WAVEFORM, EARLY_WAVEFORM) if name in series}


def slow_waveform(parts: Mapping[str, Strain]) -> Strain | None:
    """Return the early part, carried on through the merger at its own rate, if there is one."""
    if EARLY_WAVEFORM not in parts:
        return None
    early = parts[EARLY_WAVEFORM]
    late = parts[LATE_WAVEFORM]
    span = Span(SEAM_SECONDS, math.ceil(late.duration)).shifted(late.start_time)
    last = read_slowly(StrainSource.holding(late), span, noise_free=True)
    first = early.samples[: early.indices(span).start]
    return early.starting_at(0, np.concatenate([first, last.samples]))


def first_frequency(track: np.ndarray, start: float, band_low: float) -> float:
    """Return the frequency below which a waveform is silent, or 0 if the data's start cuts it.

    Its series starts at ``start``, in seconds from the merger.
    """
    time, frequency = track[0].tolist()
    if time < start + CUT_SECONDS:
        return 0.0
    return band_low if frequency < band_low + BAND_EDGE_HZ else frequency
