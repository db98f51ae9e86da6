"""What the executables that analyse one event check before Keras takes its seconds to load."""

import argparse
from collections.abc import Mapping
from typing import Any

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.cli import inputs
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.detection.selection import searched_spans
from pycbc_dlwave.detection.settings import DEFAULT_BAND
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource


def checked_keywords(
    options: argparse.Namespace, sources: Mapping[str, StrainSource], family: Family
) -> dict[str, Any]:
    """Return the keywords of the public call, or refuse settings that a detector cannot take."""
    is_whole_signal = family.lowest_frequency <= inputs.LOWEST_CUTOFF_HZ
    lowest_default = inputs.LOWEST_CUTOFF_HZ if is_whole_signal else DEFAULT_BAND.low
    keywords = inputs.analysis_keywords(options, lowest_default)
    checked: dict[str, Any] = {**keywords, "family": family}
    for source in sources.values():
        make_settings(source.detector, **checked)
    return keywords


def as_strain(sources: Mapping[str, StrainSource]) -> StrainSource | Mapping[str, StrainSource]:
    """Return what gives a network's result for several detectors, and a plain one for one."""
    return sources if len(sources) > 1 else next(iter(sources.values()))


def find_searched_spans(
    sources: Mapping[str, StrainSource], time: float | None, family: Family
) -> list[Span]:
    """Return the merger times to search, or refuse them if no detector's strain can serve."""
    spans: list[Span] = []
    refusals = []
    for source in sources.values():
        try:
            spans += searched_spans(source, time, family)
        except InputError as error:
            refusals.append(error)
    if not spans:
        raise refusals[0]
    return spans


def is_brief(searched: list[Span]) -> bool:
    """Say whether the search is done sooner than its graphs could be traced."""
    return max(span.duration for span in searched) <= 2 * SEGMENT_SECONDS
