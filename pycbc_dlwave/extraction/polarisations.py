"""A stored extraction as the two polarisations that PyCBC's waveform functions return."""

import math
import os
from typing import Any

import numpy as np
from pycbc.types import FrequencySeries, TimeSeries
from scipy import fft

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.whitening import EDGE_SECONDS, ramp
from pycbc_dlwave.extraction.result import read_lazily
from pycbc_dlwave.templates.template import TimeDomainTemplate

_PADDING_SECONDS = 4


def _load(parameters: dict[str, Any]) -> tuple[TimeDomainTemplate, tuple[complex, complex]]:
    """Return the template from ``f_lower`` on, and the factor for each polarisation."""
    if not parameters.get("dlwave_file"):
        raise InputError("the DLWAVE approximant needs dlwave_file, the path of a result file")
    result = read_lazily(os.fsdecode(parameters["dlwave_file"]))
    template = result.as_template(os.fsdecode(parameters.get("dlwave_template", "stitched")))
    if (parameters.get("f_lower") or 0) > template.track[0, 1]:
        template = template.since(float(template.time_at(parameters["f_lower"])) - EDGE_SECONDS)
    cosine = math.cos(parameters["inclination"])
    scale = (
        template.to_one_megaparsec / parameters["distance"] * np.exp(2j * parameters["coa_phase"])
    )
    return template, (scale * (1 + cosine**2) / 2, -1j * scale * cosine)


def polarisations_in_frequency(parameters: dict[str, Any]) -> tuple[Any, Any]:
    """Return plus and cross from 0 Hz to ``f_final``, with the merger at time zero."""
    template, factors = _load(parameters)
    delta_f = parameters["delta_f"]
    last = parameters.get("f_final") or template.strain.sample_rate / 2
    spectrum = template.spectrum(delta_f, int(last / delta_f) + 1)
    spectrum[: math.ceil((parameters.get("f_lower") or 0) / delta_f)] = 0
    plus, cross = (FrequencySeries(spectrum * x, delta_f, epoch=-1 / delta_f) for x in factors)
    return plus, cross


def polarisations_in_time(parameters: dict[str, Any]) -> tuple[Any, Any]:
    """Return plus and cross at ``delta_t``, with the merger at time zero."""
    template, factors = _load(parameters)
    delta_t, span = parameters["delta_t"], template.strain.span
    size = fft.next_fast_len(math.ceil((span.duration + _PADDING_SECONDS) / delta_t), real=True)
    spectrum = template.spectrum(1 / (size * delta_t), size // 2 + 1) / delta_t
    if delta_t * template.strain.sample_rate > 1:
        # A soft edge at the new Nyquist frequency, where the chirp is cut short.
        spectrum *= ramp(np.linspace(20, 0, len(spectrum)))
    kept = np.arange(math.ceil(span.start / delta_t), math.floor(span.end / delta_t))
    plus, cross = (
        TimeSeries(fft.irfft(spectrum * x, size)[kept], delta_t, epoch=kept[0] * delta_t)
        for x in factors
    )
    return plus, cross
