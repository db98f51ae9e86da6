"""A fresh result's series, which are synthesised when asked for from data that it owns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from pycbc_dlwave.bands.layout import BANDS, WINDOW_SAMPLES
from pycbc_dlwave.common.plain import PlainData
from pycbc_dlwave.conditioning.whitening import Whitener
from pycbc_dlwave.extraction.whole import EARLY
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

if TYPE_CHECKING:  # Reading a result must not load Keras.
    from pycbc_dlwave.extraction.reconstruction.base import Reconstruction

BAND_NAMES = tuple(f"bands/{band.name}" for band in BANDS)
IN_STRAIN_UNITS = ("waveform", "residual")
"""The other series are whitened."""
SERIES_NAMES = (*IN_STRAIN_UNITS, "whitened", "whitened_strain", *BAND_NAMES)
EARLY_NAMES = tuple(EARLY + name for name in ("waveform", "whitened", "whitened_strain"))


@dataclass(frozen=True, eq=False)
class EarlyStrain(PlainData):
    """The whitened hours before the segment, at a low rate."""

    whitener: Whitener
    spectrum: np.ndarray
    span: Span

    def whitened(self) -> Strain:
        """Return their samples."""
        rate = self.whitener.sample_rate
        samples = self.whitener.to_samples(self.spectrum)[: round(self.span.duration * rate)]
        return Strain(samples, rate, self.span.start)


@dataclass(frozen=True, eq=False)
class SynthesisedSeries(PlainData, Mapping[str, Strain]):
    """Holds its own copy of the analysed strain, so it never changes with the caller's."""

    strain: Strain
    gaps: tuple[Span, ...]
    whitener: Whitener
    whitened_spectrum: np.ndarray
    reconstruction: "Reconstruction | None"
    """None if there is no signal."""
    last_merger_time: float
    """With no signal, the empty bands end round this GPS time."""
    early: EarlyStrain | None = None
    """There if the waveform starts before the segment."""

    @property
    def _names(self) -> tuple[str, ...]:
        return (*SERIES_NAMES, *EARLY_NAMES) if self.early else SERIES_NAMES

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> Strain:
        match name:
            case "waveform":
                return self._waveform
            case "residual":
                return self._residual()
            case "whitened":
                return self.reconstruction.whitened() if self.reconstruction else self._zeros()
            case "whitened_strain":
                samples = self.whitener.to_samples(self.whitened_spectrum)
                return self.strain.starting_at(0, samples[: len(self.strain.samples)])
            case _ if name in BAND_NAMES:
                return self._band(BAND_NAMES.index(name))
            case "early/whitened_strain" if self.early:
                return self.early.whitened()
            case _ if name in self:
                return self._early_series[name.removeprefix(EARLY)]
        raise KeyError(name)

    @cached_property
    def _early_series(self) -> dict[str, Strain]:
        series = self.reconstruction.early_series() if self.reconstruction else {}
        for each in series.values():
            each.samples.flags.writeable = False
        return series

    def _zeros(self) -> Strain:
        return self.strain.starting_at(0, np.zeros(len(self.strain.samples)))

    @cached_property
    def _waveform(self) -> Strain:
        waveform = self.reconstruction.waveform() if self.reconstruction else self._zeros()
        waveform.samples.flags.writeable = False
        return waveform

    def _residual(self) -> Strain:
        samples = self.strain.samples.copy()
        samples[self.strain.indices(self._waveform.span)] -= self._waveform.samples
        # Fill stays as it came, so that it is still seen to be a gap.
        for gap in map(self.strain.indices, self.gaps):
            samples[gap] = self.strain.samples[gap]
        return self.strain.starting_at(0, samples)

    def _band(self, index: int) -> Strain:
        if self.reconstruction:
            return self.reconstruction.band(index)
        band = BANDS[index]
        start = self.last_merger_time + band.span.start
        return Strain(np.zeros(WINDOW_SAMPLES), band.sample_rate, start)
