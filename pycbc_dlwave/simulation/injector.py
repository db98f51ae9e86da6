"""Injections into a network's noise, each in data that are as long as its signal needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.family.post_newtonian import seconds_before_merger
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.simulation.chirp import make_chirp
from pycbc_dlwave.simulation.events import Event, Reach
from pycbc_dlwave.simulation.network import (
    NetworkSimulator,
    Spectra,
    inspiral_power,
    seconds_needed,
)
from pycbc_dlwave.simulation.response import sidereal_time, site
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

DESIGN_CURVES = {
    **dict.fromkeys(["E1", "E2", "E3"], EINSTEIN_TELESCOPE),
    **dict.fromkeys(["H1", "H2", "L1", "I1", "A1"], "aLIGOZeroDetHighPower"),
    "V1": "AdVDesignSensitivityP1200087",
    "K1": "KAGRADesignSensitivityT1600593",
    "G1": "GEOHF",
    "C1": "CosmicExplorerP1600143",
}
END_TIME = 1_400_100_000.0
"""The GPS time at which all data end."""
LOWEST_START_HZ = 5.0
NEGLIGIBLE_POWER = 4e-3
"""A signal starts where this share of an inspiral's squared network SNR lies below. That gives
Advanced LIGO its customary 10 Hz."""
MARGIN_SECONDS = 16
"""Of noise alone, before a signal starts and after it merges."""
MIN_SECONDS = 128
USUAL_CHIRP_MASS = 2.4
"""Data are never much shorter than this source's signal, which lasts 2,048 s from 5 Hz."""
_LENGTH_STEPS = (1, 1.25, 1.5, 2)
"""Data last a power of two times one of these, so transforms are fast and tables are few."""


def design_curves(detectors: Sequence[str]) -> dict[str, Psd]:
    """Return each detector's noise at its design sensitivity."""
    for detector in detectors:
        site(detector)
        if detector not in DESIGN_CURVES:
            raise InputError(
                f"{detector} has no default noise curve; name one, as with --psd-model, or choose "
                f"from {', '.join(sorted(DESIGN_CURVES))}"
            )
    return {detector: model_curve(DESIGN_CURVES[detector]) for detector in detectors}


@dataclass(frozen=True, eq=False)
class NetworkInjection:
    """Strain of several detectors, and the truth about it."""

    simulator: NetworkSimulator
    strains: dict[str, Strain]
    merger_time: float
    """GPS, at the geocentre."""
    event: Event | None
    """At the distance that gives the SNR. There is none in noise alone."""
    signals: Spectra

    def arrival_time(self, detector: str) -> float:
        """Return the GPS time of the merger in one detector."""
        if self.event is None:
            return self.merger_time
        hour_angle = np.array([sidereal_time(self.merger_time) - self.event.ra])
        response = site(detector).response(hour_angle, self.event.dec, self.event.polarization)
        return self.merger_time + float(response.delay[0])


@dataclass(frozen=True, eq=False)
class NetworkInjector:
    """Puts events into a network's Gaussian noise at a network SNR.

    Parameters
    ----------
    psds
        The noise of each detector.
    sample_rate
        In Hz.
    start_frequency
        Signals start here, in Hz, and by default at `low_frequency_cutoff`.
    duration
        Of all data, in seconds. By default each injection's data hold its whole signal.

    """

    psds: Mapping[str, Psd]
    sample_rate: int = 2048
    start_frequency: float | None = None
    duration: int | None = None
    _simulators: dict[int, NetworkSimulator] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def low_frequency_cutoff(self) -> float:
        """The whole number of Hz below which the network hears next to nothing."""
        band = FrequencyBand(LOWEST_START_HZ, self.sample_rate / 2)
        frequencies, powers = zip(
            *(inspiral_power(curve, band) for curve in self.psds.values()), strict=True
        )
        below = np.cumsum(np.sum(powers, axis=0))
        return float(np.floor(np.interp(NEGLIGIBLE_POWER * below[-1], below, frequencies[0])))

    @property
    def reach(self) -> Reach:
        """How far the network sees, for drawing from a population."""
        return self._simulator(self._seconds_for(None)).reach

    def inject(self, event: Event | None, snr: float, rng: np.random.Generator) -> NetworkInjection:
        """Draw noise, and add the event, if there is one, moved to the distance that gives ``snr``.

        Its masses stay as they are. The SNR is that of all that the data hold of the signal.
        """
        simulator = self._simulator(self._seconds_for(event))
        # Anywhere in a second, so that no merger falls on a sample.
        merger = simulator.duration - MARGIN_SECONDS + rng.uniform(-1, 0)
        spectra = simulator.noise_spectra(rng)
        signals = {}
        if event is None or snr == 0:
            event = None
        else:
            signals = simulator.signal_spectra(event, merger, self.start_frequency)
            scale = snr / simulator.snr(signals)
            event = replace(event, distance=event.distance / scale)
            for detector, signal in signals.items():
                signal *= scale
                spectra[detector] += signal
        strains = simulator.strains(simulator.samples(spectra))
        return NetworkInjection(simulator, strains, simulator.start_time + merger, event, signals)

    def _seconds_for(self, event: Event | None) -> int:
        if self.duration is not None:
            return self.duration
        usual = seconds_before_merger(USUAL_CHIRP_MASS, self.low_frequency_cutoff)
        seconds: float = max(2 ** round(math.log2(usual)), MIN_SECONDS)
        if event is not None:
            start = self.start_frequency or self.low_frequency_cutoff
            chirp = make_chirp(event, start, self.sample_rate / 2)
            seconds = max(seconds, seconds_needed(chirp, start) + 2 * MARGIN_SECONDS)
        octave = 2 ** math.floor(math.log2(seconds))
        return next(round(octave * step) for step in _LENGTH_STEPS if octave * step >= seconds)

    def _simulator(self, seconds: int) -> NetworkSimulator:
        """Return the simulator of that length. All end together, so they share one `reach`."""
        if seconds not in self._simulators:
            self._simulators[seconds] = NetworkSimulator(
                self.psds, self.sample_rate, seconds, END_TIME - seconds, self.low_frequency_cutoff
            )
        return self._simulators[seconds]
