"""The sources and detectors that examples are drawn from, with or without a dataset."""

from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.training.dataset import Dataset
from pycbc_dlwave.training.random_psds import (
    dataset_psd_power,
    random_psd_power,
    whole_signal_psd_power,
)


@dataclass(frozen=True, eq=False)
class Pool:
    """Sources that merge at time zero, and the detector if there is just one."""

    family: Family
    coefficients: np.ndarray
    derived: np.ndarray
    power: np.ndarray | None = None
    """As `random_psds` gives it."""

    @classmethod
    def of(cls, family: Family, dataset: Dataset | None = None, split: str = "training") -> "Pool":
        """Take a split of a dataset, or else the family's own sources in any detector."""
        if dataset is None:
            return cls(family, family.members, family.member_derived)
        sources = dataset.splits[split]
        power = dataset_psd_power(dataset, family.grid)
        return cls(family, sources.coefficients, sources.derived, power)

    def __len__(self) -> int:
        return len(self.derived)

    def draw_power(self, rng: np.random.Generator) -> np.ndarray:
        """Return the detector of one example."""
        if self.power is not None:
            return self.power
        draw = whole_signal_psd_power if self.family.holds_whole_signals else random_psd_power
        return draw(self.family.grid, rng)
