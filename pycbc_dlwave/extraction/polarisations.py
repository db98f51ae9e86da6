"""A stored extraction as the two polarisations that PyCBC's waveform functions return."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pycbc.types import FrequencySeries, TimeSeries
from scipy import fft

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.whitening import EDGE_SECONDS, ramp
from pycbc_dlwave.extraction.export import normalised_template
from pycbc_dlwave.extraction.file import open_results
from pycbc_dlwave.extraction.network_result import Extractions
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.io.detectors import find_key
from pycbc_dlwave.io.series import MAX_SAMPLE_RATE
from pycbc_dlwave.templates.template import (
    MAX_FREQUENCIES,
    MIN_TEMPLATE_SECONDS,
    TimeDomainTemplate,
)

PADDING_SECONDS = 4
"""Keeps the waveform's two ends apart in the transform that resamples it."""
NYQUIST_ROLL_OFF = 0.05
"""The top share of a slower rate's band, over which the chirp fades where it is cut short."""
LIMITS = {
    "delta_t": (1 / MAX_SAMPLE_RATE, 1),
    "delta_f": (1 / MAX_FREQUENCIES, 1 / MIN_TEMPLATE_SECONDS),
    "f_lower": (0, MAX_SAMPLE_RATE / 2),
    "f_final": (0, MAX_SAMPLE_RATE / 2),
    "distance": (1e-12, 1e12),
    "inclination": (-1e6, 1e6),
    "coa_phase": (-1e6, 1e6),
}
"""In seconds, Hz, Mpc and radians. All are far wider than any use."""


class _Source(NamedTuple):
    """A template, and what it is multiplied by to give each polarisation."""

    template: TimeDomainTemplate
    plus: complex
    cross: complex


def _number(parameters: Mapping[str, Any], name: str) -> float:
    """Return a parameter, having checked it. PyCBC passes None for one that was left out."""
    value = parameters.get(name) or 0
    least, most = LIMITS[name]
    if not least <= value <= most:
        raise InputError(f"{name} is {value:g}; for DLWAVE it must lie from {least:g} to {most:g}")
    return value


def _text(parameters: Mapping[str, Any], name: str) -> str | None:
    """Return a parameter that is a name or a path. An injection file gives it as bytes."""
    return os.fsdecode(parameters[name]) if parameters.get(name) else None


def _load_result(parameters: Mapping[str, Any], kind: str) -> Extraction:
    """Return the file's one detector, or of a network the one that is named, or the loudest."""
    path = _text(parameters, "dlwave_file")
    if path is None:
        raise InputError("the DLWAVE approximant needs dlwave_file, the path of a result file")
    results = open_results(path, _text(parameters, "dlwave_family"))
    if not isinstance(results, Extractions):
        results = Extractions({results.channel: results})
    results = results.with_fit(kind == "fitted")
    detector = _text(parameters, "dlwave_detector")
    if detector is None:
        return results.loudest
    channels = {key: result.channel for key, result in results.items()}
    return results[find_key(channels, detector, path)]


def _load_source(parameters: Mapping[str, Any]) -> _Source:
    """Return the stored waveform at the distance and angles asked for."""
    kind = _text(parameters, "dlwave_template") or "stitched"
    template = normalised_template(_load_result(parameters, kind), kind)

    # The quadrupole turns twice in each orbit, and its two polarisations are a quarter turn apart.
    size = template.to_one_megaparsec / _number(parameters, "distance")
    factor = size * np.exp(2j * _number(parameters, "coa_phase"))
    cosine = math.cos(_number(parameters, "inclination"))
    return _Source(template, plus=factor * (1 + cosine**2) / 2, cross=-1j * factor * cosine)


def polarisations_in_frequency(
    parameters: Mapping[str, Any],
) -> tuple[FrequencySeries, FrequencySeries]:
    """Return plus and cross from 0 Hz to ``f_final``, with the merger at time zero."""
    delta_f = _number(parameters, "delta_f")
    source = _load_source(parameters)
    high = _number(parameters, "f_final") or source.template.strain.sample_rate / 2
    spectrum = source.template.spectrum(delta_f, int(high / delta_f) + 1)
    spectrum[: math.ceil(_number(parameters, "f_lower") / delta_f)] = 0

    def polarisation(factor: complex) -> FrequencySeries:
        return FrequencySeries(spectrum * factor, delta_f, epoch=-1 / delta_f, copy=False)

    return polarisation(source.plus), polarisation(source.cross)


def polarisations_in_time(parameters: Mapping[str, Any]) -> tuple[TimeSeries, TimeSeries]:
    """Return plus and cross at ``delta_t``, from ``f_lower`` on, with the merger at time zero."""
    delta_t = _number(parameters, "delta_t")
    source = _load_source(parameters)
    template = source.template
    low = _number(parameters, "f_lower")
    if low > template.start_frequency:
        template = template.since(float(template.time_at(low)) - EDGE_SECONDS)
    span = template.span
    size = fft.next_fast_len(math.ceil((span.duration + PADDING_SECONDS) / delta_t), real=True)
    spectrum = template.spectrum(1 / (size * delta_t), size // 2 + 1)
    spectrum /= delta_t
    if delta_t * template.strain.sample_rate > 1:
        spectrum *= ramp(np.linspace(1 / NYQUIST_ROLL_OFF, 0, len(spectrum)))
    # Negative indices are the times before the merger, which the transform has wrapped round.
    first = math.ceil(span.start / delta_t)
    count = math.floor(span.end / delta_t) - first

    def polarisation(factor: complex) -> TimeSeries:
        samples = np.roll(fft.irfft(spectrum * factor, size, overwrite_x=True), -first)[:count]
        return TimeSeries(samples, delta_t, epoch=first * delta_t, copy=False)

    return polarisation(source.plus), polarisation(source.cross)
