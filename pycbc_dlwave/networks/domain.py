"""Where a bank-free model holds. Outside it, such networks give wrong waveforms with no sign."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.psd import FrequencyBand, Psd

PROFILE_HZ = np.geomspace(24, 1800, 33)
"""The range that the `blind` networks see, from above the seismic wall, in 32 steps."""
_FINE_STEPS = 32
"""In each of those, for the integral."""
_FINE_HZ = np.geomspace(PROFILE_HZ[0], PROFILE_HZ[-1], (len(PROFILE_HZ) - 1) * _FINE_STEPS + 1)


def noise_profile(psd: Psd, band: FrequencyBand) -> list[float]:
    """Return the share of a chirp's squared SNR below each of `PROFILE_HZ`."""
    inside = (band.low <= _FINE_HZ) & (band.high >= _FINE_HZ)
    # The squared SNR is the integral of f^(-7/3) / PSD df, and df is f times the step in log f.
    power = np.cumsum(_FINE_HZ ** (-4 / 3) / psd.at(_FINE_HZ) * inside)
    shares: list[float] = (power[::_FINE_STEPS] / power[-1]).round(4).tolist()
    return shares


@dataclass(frozen=True)
class Domain:
    """The events that a model may be used on."""

    chirp_mass: tuple[float, float]
    snr: tuple[float, float]
    """A quieter signal is refused. A louder one is scaled down to the top of the range."""
    noise: str
    noise_profile: list[float]
    noise_tolerance: float = 0.05
    """The most by which another PSD's `noise_profile` may differ."""
    least_presence: float = 0.95
    """Least share of the squared SNR that gates, gaps and a late start must leave."""

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Domain":
        """Invert `dataclasses.asdict` after a trip through JSON."""
        ranges: dict[str, Any] = {name: tuple(values[name]) for name in ("chirp_mass", "snr")}
        return cls(**(values | ranges))

    def check(
        self, name: str, chirp_mass: float, snr: float, profile: list[float], ungated_share: float
    ) -> None:
        """Refuse an event outside the domain, by name."""
        departure = np.max(abs(np.subtract(profile, self.noise_profile)))
        if departure > self.noise_tolerance:
            problem = f"noise like {self.noise}, and this curve moves {departure:.0%} of the signal"
        elif not self.chirp_mass[0] <= chirp_mass <= self.chirp_mass[1]:
            low, high = self.chirp_mass
            problem = f"chirp masses from {low:.2f} to {high:.2f}, and this one is {chirp_mass:.2f}"
        elif snr < self.snr[0]:
            problem = f"SNRs from {self.snr[0]:.0f}, and this one is {snr:.1f}"
        elif ungated_share < self.least_presence:
            lost = 1 - ungated_share
            problem = f"whole signals, and {lost:.0%} of this one is gated or not in the data"
        else:
            return
        raise InputError(
            f"the {name} model holds only for {problem}; use the aligned model, or train for "
            "this case with pycbc_dlwave_make_dataset and pycbc_dlwave_train"
        )
