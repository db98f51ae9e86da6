"""The `aligned` preset's waveform: the networks' envelope times the finder's chirp."""

from functools import cached_property

import numpy as np
from keras import ops
from scipy import fft

from pycbc_dlwave.bands.envelopes import spread
from pycbc_dlwave.bands.layout import BANDS, WINDOW_SAMPLES
from pycbc_dlwave.bands.stitching import stitched
from pycbc_dlwave.common.backend import Tensor, on_device, to_host
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.detection.detect import Detection
from pycbc_dlwave.extraction.reconstruction.base import STAGES, Reconstruction, Stage
from pycbc_dlwave.finder.matches import Envelopes
from pycbc_dlwave.types.strain import Strain


@on_device
def corrected(envelopes: Envelopes, corrections: Tensor) -> tuple[Tensor, Tensor]:
    """Return each band's envelope, (n, bands, points, 2), and the stitched one, (n, points, 2)."""
    reference = ops.pad(envelopes.taper[:, None, :, None], [(0, 0), (0, 0), (0, 0), (0, 1)])
    bands = reference + spread(envelopes.pieces, corrections)
    return bands, stitched(bands, envelopes.times, envelopes.power)[0]


class FromEnvelopes(Reconstruction):
    """Envelopes are what is stitched, so no whitened error is ever multiplied by an ASD."""

    @staticmethod
    def inputs(detection: Detection) -> np.ndarray:
        """Return each band's envelope against the chirp."""
        return to_host(detection.chirp.envelopes.inputs)[0]

    @cached_property
    def _stages(self) -> dict[Stage, tuple[np.ndarray, np.ndarray]]:
        return {}

    def _corrected(self, stage: Stage) -> tuple[np.ndarray, np.ndarray]:
        if stage not in self._stages:
            corrections = self.outputs[None, ..., STAGES.index(stage) - 1, :]
            self._stages[stage] = to_host(corrected(self.detection.chirp.envelopes, corrections))
        return self._stages[stage]

    def _stitched(self, stage: Stage) -> np.ndarray:
        envelope = self._corrected(stage)[1][0]
        return self.detection.chirp.spectrum(self.detection.data.weighting, envelope)

    def band(self, index: int, stage: Stage = "both") -> Strain:
        """Return one band's envelope times the chirp, in its window; zero before the data."""
        band, chirp, data = BANDS[index], self.detection.chirp, self.detection.data
        whitener, rate = data.whitened.whitener, band.sample_rate
        spectrum = (
            chirp.spectrum(data.weighting, self._corrected(stage)[0][0, index]) * whitener.gain
        )
        # A soft edge below the band's Nyquist frequency keeps the later chirp from ringing back.
        spectrum *= ramp((1 - 2 * whitener.frequencies / rate) * 4)
        whole = np.pad(spectrum.astype(np.complex64), (whitener.bins.start, 0))
        samples = fft.irfft(whole, rate * whitener.duration)
        times = round((chirp.merger_time + band.span.start) * rate) + np.arange(WINDOW_SAMPLES)
        window = (
            samples.take(times, mode="clip") * (times >= 0) * np.sqrt(rate / whitener.sample_rate)
        )
        return Strain(window, rate, self.detection.strain.start_time + times[0] / rate)
