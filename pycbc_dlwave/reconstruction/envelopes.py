"""The `aligned` preset's waveform: the networks' envelope times the finder's chirp."""

from functools import cached_property

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.envelopes import Pieces
from pycbc_dlwave.bands.layout import BANDS, WINDOW_SAMPLES
from pycbc_dlwave.bands.stitching import stitch
from pycbc_dlwave.chirps.chirp import Chirp
from pycbc_dlwave.conditioning.strain import Strain
from pycbc_dlwave.conditioning.subbands import POINTS
from pycbc_dlwave.conditioning.whitening import ramp
from pycbc_dlwave.detection import Detection
from pycbc_dlwave.reconstruction.base import STAGES, Reconstruction, Stage


def _pieces(chirp: Chirp) -> Pieces:
    return Pieces.along(POINTS, chirp.track.times, chirp.track.full_power, -chirp.merger_time)


class FromEnvelopes(Reconstruction):
    """Envelopes are what is stitched, so no whitened error is ever multiplied by an ASD."""

    @staticmethod
    def inputs(detection: Detection) -> np.ndarray:
        """Return each band's envelope against the chirp."""
        chirp = detection.chirp
        track, squared_scale = chirp.track, abs(chirp.scale) ** 2
        terms = chirp.terms * chirp.scale.conjugate()
        powers = track.power * squared_scale, track.full_power * squared_scale
        return _pieces(chirp).project(terms, *powers, track.taper)

    @cached_property
    def _envelopes(self) -> dict[Stage, np.ndarray]:
        """Each stage's envelope in each band, at `POINTS`: (bands, points)."""
        taper, pieces = self.detection.chirp.track.taper, _pieces(self.detection.chirp)
        corrections = self.outputs.view(np.complex64)[..., 0]
        return {
            stage: taper + pieces.spread(corrections[..., index], len(POINTS))
            for index, stage in enumerate(STAGES[1:])
        }

    def _stitched(self, stage: Stage) -> np.ndarray:
        chirp = self.detection.chirp
        parts = self._envelopes[stage][..., None].view(np.float32)
        power = chirp.track.power * abs(chirp.scale) ** 2
        envelope, _ = stitch(parts, chirp.track.times.astype("f4"), power.astype("f4"))
        return chirp.spectrum(self.detection.data.weighting, envelope.view(np.complex64)[:, 0])

    def band(self, index: int, stage: Stage = "both") -> Strain:
        """Return one band's envelope times the chirp, in its window; zero before the data."""
        band, chirp, data = BANDS[index], self.detection.chirp, self.detection.data
        whitener, rate = data.whitened.whitener, band.sample_rate
        spectrum = chirp.spectrum(data.weighting, self._envelopes[stage][index]) * whitener.gain
        # A soft edge below the band's Nyquist frequency keeps the later chirp from ringing back.
        spectrum *= ramp((1 - 2 * whitener.frequencies / rate) * 4)
        whole = np.pad(spectrum.astype(np.complex64), (whitener.bins.start, 0))
        samples = fft.irfft(whole, rate * whitener.duration)
        times = round((chirp.merger_time + band.span.start) * rate) + np.arange(WINDOW_SAMPLES)
        window = (
            samples.take(times, mode="clip") * (times >= 0) * np.sqrt(rate / whitener.sample_rate)
        )
        return Strain(window, rate, self.detection.strain.start_time + times[0] / rate)
