"""The bank-free presets' waveform. The finder places the windows; the networks see only data."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN
from pycbc_dlwave.bands.windows import FRAME_MERGER, FRAME_SECONDS, STITCHED_RATE, join, split
from pycbc_dlwave.common.backend import compiled
from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.detection.signals import MatchedSignal
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.types.strain import Strain

LINE_WIDTH = 0.05
"""Peaks of the PSD narrower than this share of their frequency are lines."""
_LINE_SEARCH_POINTS = 2000
_split = compiled(split)
_join = compiled(join)


def _on_a_sample(merger_time: float, sample_rate: int) -> float:
    """Round a time to a sample of the strain and of every band."""
    grid = math.gcd(sample_rate, BANDS[0].sample_rate)
    return round(merger_time * grid) / grid


def _colouring(whitener: Whitener) -> np.ndarray:
    """Return the inverse of the whitening, with the lines left out: they would ring with errors."""
    frequencies = np.geomspace(*whitener.band, _LINE_SEARCH_POINTS)
    width = round(LINE_WIDTH / np.log(frequencies[1] / frequencies[0]))
    floor = ndimage.grey_opening(whitener.psd.at(frequencies), size=width, mode="nearest")
    root = np.sqrt(floor * whitener.sample_rate / 2)
    return np.interp(whitener.frequencies, frequencies, root) * whitener.roll_off


@dataclass(frozen=True, eq=False)
class FromWindows(Reconstruction):
    """Whitened windows are stitched, and then coloured by the PSD."""

    windows: np.ndarray
    """As the networks gave them: (bands, samples)."""
    stitched: np.ndarray
    """Over `WAVEFORM_SPAN`, at `STITCHED_RATE`."""

    @staticmethod
    def split(signal: MatchedSignal) -> np.ndarray:
        """Return the three windows of whitened data, with zeros outside the segment."""
        data = signal.data
        rate = data.strain.sample_rate
        samples = data.whitener.to_samples(data.whitened.spectrum)[: len(data.strain.samples)]
        first = round((_on_a_sample(signal.match.merger_time, rate) - FRAME_MERGER) * rate)
        frame = np.zeros(FRAME_SECONDS * rate, np.float32)
        held = samples[max(first, 0) : first + len(frame)]
        frame[max(-first, 0) :][: len(held)] = held
        windows: np.ndarray = _split(frame[None])[0]
        return windows

    @classmethod
    def stitch(cls, signal: MatchedSignal, bands: np.ndarray) -> "FromWindows":
        """Upsample the windows, and join them."""
        data = signal.data
        return cls(signal.match, data.weighting, data.strain.span, bands, _join(bands[None])[0])

    @property
    def _merger(self) -> float:
        return _on_a_sample(self.match.merger_time, self.weighting.whitener.sample_rate)

    def _synthesise(self) -> np.ndarray:
        whitener = self.weighting.whitener
        start = self._merger + WAVEFORM_SPAN.start
        before_data = max(math.ceil(-start * STITCHED_RATE), 0)
        spectrum = fft.rfft(self.stitched[before_data:], STITCHED_RATE * whitener.duration)
        delay = phasor(-2 * np.pi * whitener.frequencies * (start + before_data / STITCHED_RATE))
        gain = _colouring(whitener) * math.sqrt(whitener.sample_rate / STITCHED_RATE)
        return spectrum[whitener.bins] * delay * gain

    def band(self, index: int) -> Strain:
        """Return one band as its networks gave it."""
        start = self.segment_span.start + self._merger + BANDS[index].span.start
        return Strain(self.windows[index].astype(float), BANDS[index].sample_rate, start)
