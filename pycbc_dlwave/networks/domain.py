"""Where a bank-free model holds. Outside it, such networks give wrong waveforms with no sign."""

from dataclasses import dataclass

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.psd import FrequencyBand, Psd

PROFILE_HZ = np.geomspace(24, 1800, 33)
_FINE_HZ = np.geomspace(24, 1800, 32 * 32 + 1)


def noise_profile(psd: Psd, band: FrequencyBand) -> list[float]:
    """Return the share of a chirp's squared SNR below each of `PROFILE_HZ`."""
    inside = (band.low <= _FINE_HZ) & (band.high >= _FINE_HZ)
    power = np.cumsum(_FINE_HZ ** (-4 / 3) / psd.at(_FINE_HZ) * inside)
    shares: list[float] = (power[::32] / power[-1]).round(4).tolist()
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
    """The most by which another curve's `noise_profile` may differ."""
    least_presence: float = 0.95
    """Least share of the squared SNR that gates, gaps and a late start must leave."""

    def check(
        self, name: str, chirp_mass: float, snr: float, profile: list[float], presence: float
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
        elif presence < self.least_presence:
            problem = (
                f"whole signals, and {1 - presence:.0%} of this one is gated or not in the data"
            )
        else:
            return
        raise InputError(
            f"the {name} model holds only for {problem}; use the aligned model, or train for "
            "this case with pycbc_dlwave_make_dataset and pycbc_dlwave_train"
        )
