"""One template's matches in several detectors: their sum, their significance, and each share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.arrivals import TIME_STEP
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import Network, add_detectors
from pycbc_dlwave.finder.significance import chi_squared, false_alarm_probability
from pycbc_dlwave.types.grid import to_bins

NOISE_SQUARED_SNR = 10.0
"""Noise at the best of a detector's arrival times seldom gives more than this."""
LEAST_ARRIVAL_WEIGHT = 1e-4
"""Arrival times less probable than this are left out of a mean."""


@dataclass(frozen=True, eq=False)
class NetworkMatch:
    """A network, and each of its detectors' match of one template."""

    network: Network
    matches: Sequence[Match]

    @cached_property
    def loudest(self) -> int:
        """The detector with the highest SNR."""
        return int(np.argmax([match.snr for match in self.matches]))

    @cached_property
    def combined(self) -> Match:
        """The match in the virtual detector, whose SNR is the network's."""
        tracks = [match.track for match in self.matches]
        scales = np.array([match.scale for match in self.matches])
        terms = np.array([track.real + 1j * track.imag for track in tracks])
        d_h, power = add_detectors(scales, terms, np.array([track.power for track in tracks]))
        _, full_power = add_detectors(scales, terms, np.array([x.full_power for x in tracks]))
        # The bands reach back as far as any detector's data do.
        longest = max(self.matches, key=lambda match: match.merger_time)
        taper = longest.track.taper
        track = longest.track._replace(
            real=d_h.real.astype(np.float32),
            imag=d_h.imag.astype(np.float32),
            power=power.astype(np.float32),
            full_power=full_power.astype(np.float32),
        )
        return Match(
            template=longest.template,
            track=track,
            scale=complex(np.linalg.norm(scales)),
            snr=math.hypot(*(match.snr for match in self.matches)),
            chi_squared=chi_squared(to_bins(d_h * taper), to_bins(power * taper**2)),
        )

    def false_alarm_probability(self, searched_seconds: float) -> float:
        """Return the chance that Gaussian noise gives so high a network SNR.

        One detector's false alarms fall as exp(-s x) with the squared SNR x. Each further detector
        adds to x the greatest y of N chi-squared variables with two degrees of freedom, one for
        each independent arrival time. That multiplies the rate by the mean of exp(s y), which is
        N B(N, 1 - 2 s).
        """
        family = self.network.family
        slope = family.calibration.extraction.slope
        trials = np.delete(self._independent_arrivals(), self.loudest)
        factor = np.prod(trials * special.beta(trials, 1 - 2 * slope))
        return false_alarm_probability(family, self.combined.snr, searched_seconds * factor)

    def _independent_arrivals(self) -> np.ndarray:
        """Count each detector's by Rice's formula, from the bandwidth that its PSD leaves."""
        frequencies = self.network.family.grid.frequencies
        bandwidths = [
            math.sqrt(np.cov(frequencies, aweights=data.power, ddof=0)) for data in self.network.data
        ]
        windows = 2 * self.network.travel_times[self.loudest]
        return 1 + math.sqrt(2 * math.pi) * windows * bandwidths

    def mean_envelopes(self) -> list[np.ndarray]:
        """Return what turns each fitted waveform into its posterior mean, on the family's grid.

        A quiet detector's best arrival time and amplitude are partly those of its noise. The mean
        is over the allowed arrival times, and over a Gaussian prior on the amplitude whose width
        is that detector's share of the network SNR.
        """
        arrivals = self.network.arrivals
        frequencies = self.network.family.grid.frequencies
        times = [
            data.strain.start_time - self.network.data[0].strain.start_time + match.merger_time
            for data, match in zip(self.network.data, self.matches, strict=True)
        ]
        (least,), (most,) = arrivals.allowed(np.array([times]), np.array([self.loudest]))
        trust = self._amplitude_trust()
        envelopes = []
        for index, match in enumerate(self.matches):
            track = match.track
            d_h = to_bins((track.real + 1j * track.imag) * track.taper)
            series = arrivals.snr_series(d_h, to_bins(track.power * track.taper**2))
            outside = np.maximum(least[index] - arrivals.shifts, arrivals.shifts - most[index])
            log_weights = np.where(outside < TIME_STEP / 2, trust[index] * abs(series) ** 2, -np.inf)
            weights = special.softmax(log_weights / 2)
            kept = weights > LEAST_ARRIVAL_WEIGHT
            fitted = series[len(series) // 2] or 1.0
            terms = (weights * series / fitted)[kept] * trust[index] / trust[self.loudest]
            turns = phasor(-2 * np.pi * np.outer(arrivals.shifts[kept], frequencies))
            envelopes.append(np.einsum("t,tf->f", terms.astype(np.complex64), turns))
        return envelopes

    def _amplitude_trust(self) -> np.ndarray:
        """Return each detector's Wiener gain: the prior's variance over that plus the noise's."""
        data = self.network.data
        reach = np.array([each.strain_scale / each.weighting.strain_at_1_hz for each in data])
        shares = np.nan_to_num(reach**2 / np.sum(reach**2), nan=1 / len(data))
        # A signal that is plainly louder than its detector's share is believed.
        seen = np.array([match.snr for match in self.matches]) ** 2 - NOISE_SQUARED_SNR
        variance = np.maximum(shares * self.combined.snr**2, seen) / 2
        return variance / (1 + variance)
