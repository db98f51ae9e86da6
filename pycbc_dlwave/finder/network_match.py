"""One template's matches in several detectors: their sum, their evidence, and each one's share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.amplitudes import add_detectors
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import JointFits, Network
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.onset import LOG_PRIOR_ODDS, Onset
from pycbc_dlwave.finder.rotation import follow_rotation
from pycbc_dlwave.finder.sky import Means, average_over_sky

LEAST_ARRIVAL_WEIGHT = 1e-4
"""Arrival times less probable than this are left out of a mean."""
NODE_HZ = 2
"""A mean over arrivals is made this far apart. The longest delay turns a radian in twice that."""


@dataclass(frozen=True, eq=False)
class NetworkMatch:
    """A network, a fit to it, and each of its detectors' match of that template."""

    network: Network
    fit: JointFits
    matches: Sequence[Match]
    onset: Onset | None = None

    def starting_at(self, onset: Onset) -> "NetworkMatch":
        """Return the matches of a template that is silent before an onset."""
        matches = [match.starting_at(onset.frequency) for match in self.matches]
        return replace(self, matches=matches, onset=onset)

    @cached_property
    def _binned(self) -> tuple[np.ndarray, np.ndarray]:
        """(d|h) and (h|h) in each detector's bins."""
        d_h, h_h = map(np.array, zip(*(match.binned for match in self.matches), strict=True))
        return d_h, h_h

    @cached_property
    def _means(self) -> Means:
        network = self.network
        return average_over_sky(
            network.prior, network.arrivals, *self._binned, self.fit.delays, self.loudest
        )

    @cached_property
    def weights(self) -> np.ndarray:
        """Each detector's mean waveform over its template, to a unit length: (D, points).

        A quiet detector's best arrival time and amplitude are partly those of its noise, so each
        is the mean over its posterior. An uncertain arrival fades out the high frequencies.
        """
        means = self._means.amplitudes
        kept = abs(means).max(axis=0) > LEAST_ARRIVAL_WEIGHT * abs(means).max()
        grid = self.network.family.grid
        nodes = np.arange(0, grid.frequencies[-1] + NODE_HZ, NODE_HZ)
        turns = phasor(-2 * np.pi * np.outer(self.network.arrivals.shifts[kept], nodes))
        at_nodes = np.einsum("dt,tf->df", means[:, kept], turns)
        amplitudes = np.array([np.interp(grid.frequencies, nodes, each) for each in at_nodes])
        match = self.matches[self.loudest]
        amplitudes = follow_rotation(amplitudes, *self._binned, match, self.network.prior)
        return amplitudes / (np.linalg.norm(abs(means).sum(axis=1)) + LEAST_POWER)

    @cached_property
    def loudest(self) -> int:
        """The detector with the highest SNR."""
        return int(np.argmax([match.snr for match in self.matches]))

    @property
    def merger_time(self) -> float:
        """GPS time of the merger in the first detector."""
        return self.network.data[0].strain.start_time + self.matches[0].merger_time

    @property
    def is_plain(self) -> bool:
        """Whether it is of one detector's last minutes, which need no `weights`."""
        return len(self.matches) == 1 and not self.network.family.grid.long_bands

    @cached_property
    def combined(self) -> Match:
        """The match in the virtual detector. It lies in the segment that reaches furthest back."""
        if self.is_plain:
            return self.matches[0]
        tracks = [match.track for match in self.matches]
        terms = np.array([track.real + 1j * track.imag for track in tracks])
        d_h, power = add_detectors(self.weights, terms, np.array([x.power for x in tracks]))
        _, full = add_detectors(self.weights, terms, np.array([x.full_power for x in tracks]))
        longest = self.matches[self.longest]
        parts = (values.astype(np.float32) for values in (d_h.real, d_h.imag, power, full))
        names = "real", "imag", "power", "full_power"
        return longest.along(longest.track._replace(**dict(zip(names, parts, strict=True))))

    @cached_property
    def longest(self) -> int:
        """The detector whose data start longest before the merger."""
        return int(np.argmax([match.merger_time + match.early_seconds for match in self.matches]))

    @property
    def null_squared_snr(self) -> float:
        """What the detectors of a site hold along the template that no one wave can put there."""
        return self.network.prior.null_squared_snr(*(part.sum(axis=1) for part in self._binned))

    @property
    def log_bayes_factor(self) -> float:
        """The evidence for a signal over noise, with amplitudes and arrivals integrated out."""
        onset_odds = LOG_PRIOR_ODDS if self.onset else 0
        return self._means.log_evidence + self.matches[0].log_odds + onset_odds

    def shares(self) -> list[np.ndarray]:
        """Return what turns the virtual detector's envelope into each one's, over its own scale."""
        scale = self.combined.scale
        pairs = zip(self.weights, self.matches, strict=True)
        return [weights * (scale / (match.scale or 1.0)) for weights, match in pairs]
