"""The `aligned` preset's waveform: the networks' envelope times the finder's template."""

import math
from dataclasses import dataclass

import numpy as np
from keras import ops
from scipy import fft

from pycbc_dlwave.bands.envelopes import spread
from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN, WINDOW_SAMPLES
from pycbc_dlwave.bands.stitching import stitch_bands
from pycbc_dlwave.common.backend import Tensor, on_device, to_host
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.detection.signals import MatchedSignal
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.finder.matches import Envelopes
from pycbc_dlwave.types.strain import Strain

NYQUIST_ROLL_OFF = 0.25
"""A band fades out over this share of its range, or the later chirp would ring back into it."""


@on_device
def stitch_envelopes(envelopes: Envelopes, corrections: Tensor) -> tuple[Tensor, Tensor]:
    """Return each band's envelope, (n, bands, points, 2), and the stitched one, (n, points, 2)."""
    reference = ops.pad(envelopes.taper[:, None, :, None], [(0, 0), (0, 0), (0, 0), (0, 1)])
    bands = reference + spread(envelopes.pieces, corrections)
    stitched, _ = stitch_bands(bands, envelopes.times, envelopes.power)
    return bands, stitched


@dataclass(frozen=True, eq=False)
class FromEnvelopes(Reconstruction):
    """Envelopes are what is stitched, so no whitened error is ever multiplied by an ASD."""

    band_envelopes: np.ndarray
    """Real and imaginary parts on the family's grid: (bands, points, 2)."""
    envelope: np.ndarray

    @staticmethod
    def split(signal: MatchedSignal) -> np.ndarray:
        """Return each band's envelope against the template."""
        return to_host(signal.match.envelopes.inputs)[0]

    @classmethod
    def stitch(cls, signal: MatchedSignal, bands: np.ndarray) -> "FromEnvelopes":
        """Add the networks' corrections to the template's own envelope, and join the bands."""
        each, joined = to_host(stitch_envelopes(signal.match.envelopes, bands[None]))
        return cls(signal.match, signal.data.weighting, signal.data.strain.span, each[0], joined[0])

    def _synthesise(self) -> np.ndarray:
        return self.match.spectrum(self.weighting, self.envelope, WAVEFORM_SPAN.start)

    def band(self, index: int) -> Strain:
        """Return one band's envelope times the template, in its window; zero before the data."""
        band = BANDS[index]
        rate = band.sample_rate
        whitener = self.weighting.whitener
        envelope = self.band_envelopes[index]
        spectrum = self.match.spectrum(self.weighting, envelope, WAVEFORM_SPAN.start)
        spectrum *= whitener.gain * ramp((1 - 2 * whitener.frequencies / rate) / NYQUIST_ROLL_OFF)
        from_zero = np.pad(spectrum.astype(np.complex64), (whitener.bins.start, 0))
        samples = fft.irfft(from_zero, rate * whitener.duration)

        first = round((self.match.merger_time + band.span.start) * rate)
        indices = first + np.arange(WINDOW_SAMPLES)
        window = np.where(indices >= 0, samples.take(indices, mode="clip"), 0).astype(float)
        window *= math.sqrt(rate / whitener.sample_rate)
        return Strain(window, rate, self.segment_span.start + first / rate)
