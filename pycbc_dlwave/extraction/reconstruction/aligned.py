"""The `aligned` preset's waveform: the networks' envelope times the finder's template."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from keras import ops
from scipy import fft

from pycbc_dlwave.bands.envelopes import spread
from pycbc_dlwave.bands.layout import BANDS, WAVEFORM_SPAN, WINDOW_SAMPLES, band_spans
from pycbc_dlwave.bands.stitching import stitch_bands
from pycbc_dlwave.common.backend import Tensor, on_device, to_host
from pycbc_dlwave.conditioning.whitening import Whitener, padded_duration, ramp, soft_start
from pycbc_dlwave.detection.signals import MatchedSignal
from pycbc_dlwave.extraction.reconstruction.base import Reconstruction
from pycbc_dlwave.finder.matches import Envelopes
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

NYQUIST_ROLL_OFF = 0.25
"""A band fades out over this share of its range, or the later chirp would ring back into it."""
RINGING_SCALES = 3
"""A chirp that starts at one frequency rings for this many times one over the root of its rate."""
LATE_LEAD_SECONDS = 48
EARLY_LEAD_SECONDS = 256
"""Each part of a whole signal is made from this long before it is kept, so that it has settled."""
OVERLAP_SECONDS = 16
"""The early part runs on so far into the segment, which an interpolating filter needs."""


@cache
def stitching_graph(signal_seconds: float) -> Callable[[Envelopes, Tensor], tuple[Tensor, Tensor]]:
    """Return the map from corrections to the paper's bands' envelopes, and the stitched one.

    Their shapes are (n, 3, points, 2) and (n, points, 2).
    """

    def stitch(envelopes: Envelopes, corrections: Tensor) -> tuple[Tensor, Tensor]:
        reference = ops.pad(envelopes.taper[:, None, :, None], [(0, 0), (0, 0), (0, 0), (0, 1)])
        bands = reference + spread(envelopes.pieces, corrections)
        spans = band_spans(signal_seconds)
        stitched, _ = stitch_bands(bands, envelopes.times, envelopes.power, spans)
        return bands[:, -len(BANDS) :], stitched

    return on_device(stitch)


def _times(envelopes: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Multiply envelopes, whose last axis is their two parts, by a factor on the grid."""
    product = np.ascontiguousarray(envelopes).view(np.complex64)[..., 0] * factor
    return product.astype(np.complex64)[..., None].view(np.float32)


@dataclass(frozen=True, eq=False)
class FromEnvelopes(Reconstruction):
    """Envelopes are what is stitched, so no whitened error is ever multiplied by an ASD."""

    band_envelopes: np.ndarray
    """Real and imaginary parts on the family's grid: (the paper's bands, points, 2)."""
    envelope: np.ndarray
    early_whitener: Whitener | None

    @staticmethod
    def split(signal: MatchedSignal) -> np.ndarray:
        """Return each band's envelope against the template."""
        return to_host(signal.match.envelopes.inputs)[0]

    @classmethod
    def stitch(cls, signal: MatchedSignal, bands: np.ndarray) -> "FromEnvelopes":
        """Add the networks' corrections to the template's own envelope, and join the bands."""
        match = signal.match
        graph = stitching_graph(match.family.duration)
        each, joined = to_host(graph(match.envelopes, bands[None]))
        return cls._in_data(
            signal, each[0], joined[0], match.family.grid.frequencies >= match.onset
        )

    def seen_in(self, signal: MatchedSignal, share: np.ndarray) -> "FromEnvelopes":
        """Return one detector's waveform, given its match and its share of the network's."""
        return self._in_data(signal, self.band_envelopes, self.envelope, share)

    @classmethod
    def _in_data(
        cls, signal: MatchedSignal, bands: np.ndarray, joined: np.ndarray, factor: np.ndarray
    ) -> "FromEnvelopes":
        data = signal.data
        early_whitener = data.early.whitener if data.early else None
        envelopes = _times(bands, factor), _times(joined, factor)
        made = cls(signal.match, data.weighting, data.strain.span, *envelopes, early_whitener)
        if not made.has_early_part:
            return made
        seconds = padded_duration(data.strain.duration + LATE_LEAD_SECONDS)
        return replace(made, weighting=data.weighting.on(replace(data.whitener, duration=seconds)))

    @cached_property
    def start(self) -> float:
        """Where the signal enters the band or begins, but never inside the paper's bands."""
        match = self.match
        frequency = max(match.onset, self.weighting.whitener.band.low)
        crossing = float(np.interp(frequency, match.family.grid.frequencies, match.track.times))
        # At leading order, the frequency rises at 3 f / (8 t), t seconds before the merger.
        ringing = RINGING_SCALES * math.sqrt(8 * abs(crossing) / (3 * frequency))
        return min(max(crossing - ringing, -match.family.duration), WAVEFORM_SPAN.start)

    @property
    def has_early_part(self) -> bool:
        """Whether the waveform starts before the segment does."""
        return self.match.early_seconds > 0 and self.match.merger_time + self.start < 0

    @property
    def _early_seconds(self) -> int:
        """The whole seconds by which the waveform starts before the segment."""
        wanted = math.ceil(-self.start - self.match.merger_time)
        return min(wanted, round(self.match.early_seconds))

    @property
    def whole_span(self) -> Span:
        """GPS times of the waveform, with any early part."""
        if not self.has_early_part:
            return self.span
        return Span(self.segment_span.start - self._early_seconds, self.span.end)

    def _start_before(self, seconds: float) -> float:
        """Return `start`, or that long before the segment if that is later."""
        return max(self.start, -self.match.merger_time - seconds)

    def _synthesise(self) -> np.ndarray:
        lead = LATE_LEAD_SECONDS if self.has_early_part else 0
        return self.match.spectrum(self.weighting, self.envelope, self._start_before(lead))

    def early_series(self) -> dict[str, Strain]:
        """Return the ``waveform`` and its ``whitened`` form before the segment, at a low rate."""
        if self.early_whitener is None or not self.has_early_part:
            return {}
        lead = self._early_seconds
        seconds = padded_duration(EARLY_LEAD_SECONDS + lead + self.segment_span.duration)
        whitener = replace(self.early_whitener, duration=seconds)
        start = -self.match.merger_time - lead - EARLY_LEAD_SECONDS / 2
        weighting = self.weighting.on(whitener)
        spectrum = self.match.spectrum(weighting, self.envelope, start, lead=lead)

        def to_series(spectrum: np.ndarray) -> Strain:
            rate = whitener.sample_rate
            samples = whitener.to_samples(spectrum)[: (lead + OVERLAP_SECONDS) * rate]
            return soft_start(Strain(samples, rate, self.segment_span.start - lead))

        return {"waveform": to_series(spectrum), "whitened": to_series(spectrum * whitener.gain)}

    def band(self, index: int) -> Strain:
        """Return one band's envelope times the template, in its window; zero before the data."""
        band = BANDS[index]
        rate = band.sample_rate
        # The transform is only as long and as wide as the window needs, and wraps round.
        low, high = self.weighting.whitener.band
        whitener = replace(
            self.weighting.whitener,
            band=FrequencyBand(low, min(high, rate / 2)),
            duration=padded_duration(-band.span.start),
        )
        envelope = self.band_envelopes[index]
        start = max(band.span.start, -self.match.merger_time)
        spectrum = self.match.spectrum(self.weighting.on(whitener), envelope, start)
        spectrum *= whitener.gain * ramp((1 - 2 * whitener.frequencies / rate) / NYQUIST_ROLL_OFF)
        from_zero = np.pad(spectrum.astype(np.complex64), (whitener.bins.start, 0))
        samples = fft.irfft(from_zero, rate * whitener.duration)

        first = round((self.match.merger_time + band.span.start) * rate)
        indices = first + np.arange(WINDOW_SAMPLES)
        window = np.where(indices >= 0, samples.take(indices, mode="wrap"), 0).astype(float)
        window *= math.sqrt(rate / whitener.sample_rate)
        return Strain(window, rate, self.segment_span.start + first / rate)
