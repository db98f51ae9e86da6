"""From a detected chirp to a waveform: three bands, two networks each, and the stitching."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from scipy import fft

from pycbc_dlwave.bands.envelopes import ENVELOPE_CHANNELS, PIECES, Pieces
from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN, WINDOW_SAMPLES
from pycbc_dlwave.bands.stitching import stitch
from pycbc_dlwave.chirps.chirp import Chirp
from pycbc_dlwave.conditioning.strain import Strain, StrainSource
from pycbc_dlwave.conditioning.subbands import POINTS
from pycbc_dlwave.conditioning.whitening import ramp, soft_start
from pycbc_dlwave.detection import Detection
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.settings import Settings

Stage = Literal["reference", "denoiser", "both"]
"""How far to go: the finder's chirp, the denoiser, or the amplitude model too."""
STAGES: tuple[Stage, ...] = get_args(Stage)


def _pieces(chirp: Chirp) -> Pieces:
    return Pieces.along(POINTS, chirp.track.times, chirp.track.full_power, -chirp.merger_time)


def _envelope(chirp: Chirp) -> np.ndarray:
    track, squared_scale = chirp.track, abs(chirp.scale) ** 2
    terms = chirp.terms * chirp.scale.conjugate()
    powers = track.power * squared_scale, track.full_power * squared_scale
    return _pieces(chirp).project(terms, *powers, track.taper)


def reconstruct(
    detections: Sequence[Detection], model: Model, batch_size: int = 1
) -> list["Reconstruction"]:
    """Run the networks once over up to ``batch_size`` detections. Noise never reaches them."""
    shape = (batch_size, len(BANDS), PIECES)
    inputs, outputs = np.zeros((*shape, ENVELOPE_CHANNELS), "f4"), np.zeros((*shape, 2, 2), "f4")
    signals = [i for i, detection in enumerate(detections) if detection.significance.detected]
    if signals:
        inputs[signals] = [_envelope(detections[i].chirp) for i in signals]
        outputs = model.predict(inputs)
    corrections = outputs.view(np.complex64)[..., 0]
    return [
        Reconstruction(found, model, corrections[i].copy()) for i, found in enumerate(detections)
    ]


@dataclass(frozen=True)
class Reconstruction:
    """The waveform of a detection. Each part is computed when it is first asked for."""

    detection: Detection
    model: Model
    corrections: np.ndarray
    """What the networks add to the envelope: (bands, pieces, the two networks' stages)."""

    def recipe(self, source: StrainSource, settings: Settings) -> Callable[[], "Reconstruction"]:
        """Return a function that makes this again from its source, and holds no large array."""
        remake, model, corrections = (
            self.detection.recipe(source, settings),
            self.model,
            self.corrections,
        )
        return lambda: Reconstruction(remake(), model, corrections)

    @cached_property
    def _envelopes(self) -> dict[Stage, np.ndarray]:
        """Each stage's envelope in each band, at `POINTS`: (bands, points)."""
        taper, pieces = self.detection.chirp.track.taper, _pieces(self.detection.chirp)
        envelopes = {STAGES[0]: np.tile(taper.astype(np.complex64), (len(BANDS), 1))}
        for index, stage in enumerate(STAGES[1:]):
            envelopes[stage] = taper + pieces.spread(self.corrections[..., index], len(POINTS))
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
        return soft_start(strain.starting_at(kept.start, samples))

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
