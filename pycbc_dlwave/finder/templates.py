"""Templates of a family, each placed in time in one segment of data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.family.amplitude import TIME_OFFSET
from pycbc_dlwave.family.basis import Family, chirp_mass_of
from pycbc_dlwave.types.grid import TICKS_PER_SECOND


@dataclass(frozen=True)
class Templates:
    """A row for each template. Times are seconds from the start of its segment."""

    family: Family
    segments: np.ndarray
    """Which of a stack of segments it lies in."""
    anchors: np.ndarray
    """Its time zero, on a whole tick. The last coefficient shifts the template from there."""
    coefficients: np.ndarray
    prior_indices: np.ndarray

    @classmethod
    def at(
        cls,
        family: Family,
        times: np.ndarray,
        coefficients: np.ndarray,
        prior_indices: np.ndarray | int,
        segment: int = 0,
    ) -> "Templates":
        """Place templates whose ``coefficients`` count from time zero at ``times``."""
        anchors = np.round(times * TICKS_PER_SECOND) / TICKS_PER_SECOND
        shifted = coefficients.copy()
        shifted[:, -1] += times - anchors
        segments = np.full(len(times), segment)
        return cls(family, segments, anchors, shifted, np.full(len(times), prior_indices))

    @classmethod
    def concatenate(cls, parts: Sequence["Templates"]) -> "Templates":
        """Put several sets end to end."""
        return cls(
            parts[0].family,
            np.concatenate([part.segments for part in parts]),
            np.concatenate([part.anchors for part in parts]),
            np.concatenate([part.coefficients for part in parts]),
            np.concatenate([part.prior_indices for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.anchors)

    def __getitem__(self, index: np.ndarray | slice) -> "Templates":
        return Templates(
            self.family,
            self.segments[index],
            self.anchors[index],
            self.coefficients[index],
            self.prior_indices[index],
        )

    def under(self, prior_index: int) -> "Templates":
        """Return the same templates under another prior."""
        return replace(self, prior_indices=np.full(len(self), prior_index))

    @property
    def ticks(self) -> np.ndarray:
        """The anchors, as whole numbers of ticks."""
        return np.round(self.anchors * TICKS_PER_SECOND).astype(np.int64)

    @property
    def priors(self) -> tuple[np.ndarray, np.ndarray]:
        """The index of each template in the family's tables of priors."""
        return self.family.mass_bin(self.coefficients), self.prior_indices

    @cached_property
    def derived(self) -> np.ndarray:
        """The derived parameters, in the columns that `family.amplitude` names."""
        return self.family.derived(self.coefficients, self.prior_indices)

    @property
    def chirp_masses(self) -> np.ndarray:
        """In solar masses, in the detector's frame."""
        return chirp_mass_of(self.derived)

    @property
    def merger_times(self) -> np.ndarray:
        """Time zero of the family's waveform model, which PyCBC calls ``tc``."""
        return self.anchors + self.coefficients[:, -1] - self.derived[:, TIME_OFFSET]
