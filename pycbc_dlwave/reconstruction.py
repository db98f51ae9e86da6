"""From a detected chirp to a waveform: three bands, two networks each, and the stitching."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.envelopes import Pieces
from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN, WINDOW_SAMPLES
from pycbc_dlwave.bands.stitching import stitch
from pycbc_dlwave.conditioning.strain import Strain
from pycbc_dlwave.conditioning.subbands import POINTS
from pycbc_dlwave.conditioning.whitening import EDGE_SECONDS, ramp
from pycbc_dlwave.detection import Detection
from pycbc_dlwave.networks.model import Model

Stage = Literal["reference", "denoiser", "both"]
"""How far to go: the finder's chirp, the denoiser, or the amplitude model too."""
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class Reconstruction:
    """The waveform of a detection. Each part is computed when it is first asked for."""

    detection: Detection
    model: Model

    @cached_property
    def _envelopes(self) -> dict[Stage, np.ndarray]:
        """Each stage's envelope in each band, at `POINTS`: (bands, points)."""
        chirp = self.detection.chirp
        track, squared_scale = chirp.track, abs(chirp.scale) ** 2
        pieces = Pieces.along(POINTS, track.times, track.full_power, -chirp.merger_time)
        inputs = pieces.project(
            chirp.terms * chirp.scale.conjugate(),
            track.power * squared_scale,
            track.full_power * squared_scale,
            track.taper,
        )
        corrections = self.model.predict(inputs[None])[0].view(np.complex64)[..., 0]
        envelopes = {STAGES[0]: np.tile(track.taper.astype(np.complex64), (len(BANDS), 1))}
        for index, stage in enumerate(STAGES[1:]):
            envelopes[stage] = track.taper + pieces.spread(corrections[..., index], len(POINTS))
        return envelopes

    def _spectrum(self, stage: Stage) -> np.ndarray:
        chirp = self.detection.chirp
        parts = self._envelopes[stage][..., None].view(np.float32)
        power = chirp.track.power * abs(chirp.scale) ** 2
        stitched, _ = stitch(parts, chirp.track.times.astype("f4"), power.astype("f4"))
        return chirp.spectrum(self.detection.data.weighting, stitched.view(np.complex64)[:, 0])

    @cached_property
    def _final_spectrum(self) -> np.ndarray:
        return self._spectrum("both")

    def _cut(self, spectrum: np.ndarray) -> Strain:
        """Return a spectrum's samples over the waveform's span, with a soft start."""
        strain = self.detection.strain
        kept = strain.indices(WAVEFORM_SPAN.shifted(self.detection.merger_time))
        samples = self.detection.data.whitened.whitener.to_samples(spectrum)[kept]
        edge = round(EDGE_SECONDS * strain.sample_rate)
        samples[:edge] *= ramp(np.arange(edge) / edge)[: len(samples)]
        return strain.starting_at(kept.start, samples)

    def waveform(self, stage: Stage = "both") -> Strain:
        """Return the stitched waveform in strain units."""
        return self._cut(self._final_spectrum if stage == "both" else self._spectrum(stage))

    def whitened(self) -> Strain:
        """Return the stitched waveform, whitened as the data were."""
        return self._cut(self._final_spectrum * self.detection.data.whitened.whitener.gain)

    def band(self, index: int, stage: Stage = "both") -> Strain:
        """Return one band before stitching: whitened, at its own rate, and zero before the data."""
        band, chirp, data = BANDS[index], self.detection.chirp, self.detection.data
        whitener, rate = data.whitened.whitener, band.sample_rate
        spectrum = chirp.spectrum(data.weighting, self._envelopes[stage][index]) * whitener.gain
        # A soft edge below the band's Nyquist frequency keeps the later chirp from ringing back.
        spectrum *= ramp((1 - 2 * whitener.frequencies / rate) * 4)
        whole = np.pad(spectrum, (whitener.bins.start, 0))
        samples = fft.irfft(whole, rate * whitener.duration) * np.sqrt(rate / whitener.sample_rate)
        times = round((chirp.merger_time + band.span.start) * rate) + np.arange(WINDOW_SAMPLES)
        window = samples.take(times, mode="clip") * (times >= 0)
        return Strain(window, rate, self.detection.strain.start_time + times[0] / rate)
