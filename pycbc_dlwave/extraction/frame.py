"""The waveforms and residuals of results, as one frame."""

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.extraction.result import Extraction, Extractions, input_files_of, members_of
from pycbc_dlwave.io.frames import write_frame
from pycbc_dlwave.types.strain import UNKNOWN_DETECTOR, detector_of


def write_result_frame(path: PathLike, result: Extraction | Extractions) -> None:
    """Write each detector's waveform and residual, over its last segment."""
    members = members_of(result)
    detectors = [detector_of(member.channel) or UNKNOWN_DETECTOR for member in members]
    channels = {}
    for index, (detector, member) in enumerate(zip(detectors, members, strict=True)):
        prefix = f"{detector}:DLWAVE"
        if detectors.count(detector) > 1:
            prefix += f"_{index + 1}"
        residual = member.series["residual"]
        waveform = member.series["waveform"]
        padded = np.zeros(len(residual.samples))
        padded[residual.indices(waveform.span)] = waveform.samples
        channels[f"{prefix}_WAVEFORM"] = residual.starting_at(0, padded)
        channels[f"{prefix}_RESIDUAL"] = residual
    write_frame(path, channels, tuple(input_files_of(result)))
