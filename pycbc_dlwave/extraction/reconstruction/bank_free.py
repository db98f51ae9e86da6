"""The bank-free presets' waveform. The finder places the windows; the networks see only data."""

import math

import numpy as np
from scipy import fft, ndimage

from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN
from pycbc_dlwave.bands.windows import FRAME_MERGER, FRAME_SECONDS, STITCHED_RATE, join, split
from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.detection.detect import Detection
from pycbc_dlwave.extraction.reconstruction.base import STAGES, Reconstruction, Stage
from pycbc_dlwave.types.strain import Strain

LINE_WIDTH = 0.05
"""Peaks of the noise curve narrower than this share of their frequency are lines."""
_split, _join = compiled(split), compiled(join)


def _merger(detection: Detection) -> float:
    """Return the merger's time in the stretch, on a sample of the strain and of every band."""
    grid = math.gcd(detection.strain.sample_rate, BANDS[0].sample_rate)
    return round(detection.chirp.merger_time * grid) / grid


def _colour(whitener: Whitener) -> np.ndarray:
    """Return the inverse of the whitening, with the lines left out: they would ring with errors."""
    frequencies = np.geomspace(*whitener.band, 2000)
    width = round(LINE_WIDTH / np.log(frequencies[1] / frequencies[0]))
    floor = ndimage.grey_opening(whitener.psd.at(frequencies), size=width, mode="nearest")
    root = np.sqrt(floor * whitener.sample_rate / 2)
    return np.interp(whitener.frequencies, frequencies, root) * whitener.roll_off


class FromWindows(Reconstruction):
    """Whitened windows are stitched, and then coloured by the noise curve."""

    @staticmethod
    def inputs(detection: Detection) -> np.ndarray:
        """Return the three windows of whitened data, with zeros outside the stretch."""
        data, rate = detection.data.whitened, detection.strain.sample_rate
        samples = data.whitener.to_samples(data.spectrum)[: len(data.presence)]
        first, size = round((_merger(detection) - FRAME_MERGER) * rate), FRAME_SECONDS * rate
        frame = np.zeros(size, np.float32)
        held = samples[max(first, 0) : first + size]
        frame[max(-first, 0) :][: len(held)] = held
        windows: np.ndarray = _split(frame[None])[0]
        return windows

    def _stitched(self, stage: Stage) -> np.ndarray:
        whitener = self.detection.data.whitened.whitener
        samples = _join(self.outputs[None, ..., STAGES.index(stage) - 1])[0]
        start = _merger(self.detection) + WAVEFORM_SPAN.start
        before = max(math.ceil(-start * STITCHED_RATE), 0)
        spectrum = fft.rfft(samples[before:], STITCHED_RATE * whitener.duration)[whitener.bins]
        delay = phasor(-2 * np.pi * whitener.frequencies * (start + before / STITCHED_RATE))
        return (
            spectrum * delay * (_colour(whitener) * np.sqrt(whitener.sample_rate / STITCHED_RATE))
        )

    def band(self, index: int, stage: Stage = "both") -> Strain:
        """Return one band as its networks gave it."""
        start = self.detection.strain.start_time + _merger(self.detection) + BANDS[index].span.start
        samples = self.outputs[index, :, STAGES.index(stage) - 1].astype(float)
        return Strain(samples, BANDS[index].sample_rate, start)
