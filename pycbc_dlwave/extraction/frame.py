"""The waveforms and residuals of results, as one frame."""

import math

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.extraction.network_result import Extractions, input_files_of, members_of
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.whole import GRID_ROUNDING
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, Strain, detector_of


def write_result_frame(path: PathLike, result: Extraction | Extractions) -> None:
    """Write each detector's waveform and residual, over the span of their last segments."""
    members = members_of(result)
    detectors = [detector_of(member.channel) or UNKNOWN_DETECTOR for member in members]
    residuals = [member.series["residual"] for member in members]
    span = Span(
        min(each.span.start for each in residuals), max(each.span.end for each in residuals)
    )
    channels = {}
    for index, (detector, member) in enumerate(zip(detectors, members, strict=True)):
        prefix = f"{detector}:DLWAVE"
        if detectors.count(detector) > 1:
            prefix += f"_{index + 1}"
        channels[f"{prefix}_WAVEFORM"] = _padded(member.series["waveform"], span, 0.0)
        channels[f"{prefix}_RESIDUAL"] = _padded(residuals[index], span, math.nan)
    write_frame(path, channels, tuple(input_files_of(result)))


def _padded(strain: Strain, span: Span, fill: float) -> Strain:
    """Fill out a series to the frame's span, since gwpy cannot read a channel that starts later."""
    margins = (strain.span.start - span.start, span.end - strain.span.end)
    before, after = (max(math.floor(x * strain.sample_rate + GRID_ROUNDING), 0) for x in margins)
    samples = np.pad(strain.samples, (before, after), constant_values=fill)
    # The rounding of GPS times must not part channels that start together.
    start = strain.start_time - before / strain.sample_rate
    is_at_start = abs(start - span.start) * strain.sample_rate < GRID_ROUNDING
    return Strain(samples, strain.sample_rate, span.start if is_at_start else start)
