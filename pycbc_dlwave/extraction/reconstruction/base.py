"""What every preset's stitched waveform offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.conditioning.multiband import Weighting
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.detection.signals import MatchedSignal
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain


@dataclass(frozen=True, eq=False)
class Reconstruction(PlainData, ABC):
    """A signal's stitched bands, as plain data from which its series are synthesised."""

    match: Match
    weighting: Weighting
    segment_span: Span
    """GPS times of the analysed strain."""

    @staticmethod
    @abstractmethod
    def split(signal: MatchedSignal) -> np.ndarray:
        """Return each band's data, as the networks take them."""

    @classmethod
    @abstractmethod
    def stitch(cls, signal: MatchedSignal, bands: np.ndarray) -> "Reconstruction":
        """Join the bands that the networks gave."""

    @abstractmethod
    def _synthesise(self) -> np.ndarray:
        """Return the waveform in the data's units, on the whitener's bins."""

    @abstractmethod
    def band(self, index: int) -> Strain:
        """Return a band before stitching: whitened, and at its own rate."""

    @cached_property
    def spectrum(self) -> np.ndarray:
        """The waveform in the data's units, on the whitener's bins."""
        return self._synthesise()

    def seen_in(self, signal: MatchedSignal, share: np.ndarray) -> "Reconstruction":
        """Return one detector's waveform, given its match and its share of the network's."""
        raise NotImplementedError("only envelopes are shared between detectors")

    def early_series(self) -> dict[str, Strain]:
        """Return the ``waveform`` and its ``whitened`` form before the segment, at a low rate."""
        return {}

    @property
    def start(self) -> float:
        """Of the whole waveform, in seconds from the merger; the data may start later."""
        return WAVEFORM_SPAN.start

    @property
    def has_early_part(self) -> bool:
        """Whether the waveform starts before the segment does."""
        return False

    @property
    def whole_span(self) -> Span:
        """GPS times of the waveform, with any early part."""
        return self.span

    @property
    def span(self) -> Span:
        """GPS times of the part of the waveform that lies in the segment."""
        kept = self._kept_samples
        rate = self.weighting.whitener.sample_rate
        start = self.segment_span.start + kept.start / rate
        return Span(start, start + (kept.stop - kept.start) / rate)

    @property
    def _kept_samples(self) -> slice:
        rate = self.weighting.whitener.sample_rate
        span = Span(self.start, WAVEFORM_SPAN.end).shifted(self.match.merger_time)
        first, stop = (round(time * rate) for time in span)
        return slice(max(first, 0), min(stop, round(self.segment_span.duration * rate)))

    def to_series(self, spectrum: np.ndarray) -> Strain:
        """Return a spectrum's samples over `span`, with a soft start if the waveform starts."""
        whitener = self.weighting.whitener
        samples = whitener.to_samples(spectrum)[self._kept_samples]
        series = Strain(samples, whitener.sample_rate, self.span.start)
        return series if self.has_early_part else soft_start(series)

    def waveform(self) -> Strain:
        """Return the stitched waveform in the data's units."""
        return self.to_series(self.spectrum)

    def whitened(self) -> Strain:
        """Return the stitched waveform, whitened as the data were."""
        return self.to_series(self.spectrum * self.weighting.whitener.gain)
