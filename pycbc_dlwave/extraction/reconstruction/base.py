"""What every preset's reconstruction offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.conditioning.whitening import soft_start
from pycbc_dlwave.detection.detect import Detection
from pycbc_dlwave.networks.model import Model
from pycbc_dlwave.types.strain import Strain

Stage = Literal["reference", "denoiser", "both"]
"""How far to go: the finder's chirp, the denoiser, or the amplitude model too."""
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True)
class Reconstruction(ABC):
    """The waveform of a detection. Each part is computed when it is first asked for."""

    detection: Detection
    model: Model
    outputs: np.ndarray
    """Of the networks. The last axis is the stage: the denoiser, then both."""

    @staticmethod
    @abstractmethod
    def inputs(detection: Detection) -> np.ndarray:
        """Return what the networks see."""

    @abstractmethod
    def _stitched(self, stage: Stage) -> np.ndarray:
        """Return a network stage's waveform in strain, on the whitener's Fourier grid."""

    @abstractmethod
    def band(self, index: int, stage: Stage = "both") -> Strain:
        """Return a network stage's band before stitching: whitened, and at its own rate."""

    @cached_property
    def _final_spectrum(self) -> np.ndarray:
        return self._stitched("both")

    def _cut(self, spectrum: np.ndarray) -> Strain:
        """Return a spectrum's samples over the waveform's span, with a soft start."""
        strain = self.detection.strain
        kept = strain.indices(WAVEFORM_SPAN.shifted(self.detection.merger_time))
        samples = self.detection.data.whitened.whitener.to_samples(spectrum)[kept]
        return soft_start(strain.starting_at(kept.start, samples))

    def waveform(self, stage: Stage = "both") -> Strain:
        """Return the stitched waveform in strain units."""
        if stage == "reference":
            return self._cut(self.detection.chirp.whole_spectrum(self.detection.data.weighting))
        return self._cut(self._final_spectrum if stage == "both" else self._stitched(stage))

    def whitened(self) -> Strain:
        """Return the stitched waveform, whitened as the data were."""
        return self._cut(self._final_spectrum * self.detection.data.whitened.whitener.gain)
