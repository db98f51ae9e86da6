"""One template's matches in several detectors: their sum, their evidence, and each one's share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from pycbc_dlwave.common.phasor import phasor
from pycbc_dlwave.finder.amplitudes import add_detectors
from pycbc_dlwave.finder.arrivals import TIME_STEP
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import JointFits, Network
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.onset import LOG_PRIOR_ODDS, Onset

LEAST_ARRIVAL_WEIGHT = 1e-4
"""Arrival times less probable than this are left out of a mean."""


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
        """(d|h) in each detector's bins, and (h|h) in all of them, with an axis of one template."""
        d_h, h_h = map(np.array, zip(*(match.binned for match in self.matches), strict=True))
        return d_h[None], h_h.sum(axis=1)[None]

    @cached_property
    def _gains(self) -> np.ndarray:
        d_h, h_h = self._binned
        return self.network.prior.gains_for(d_h.sum(axis=2), h_h)

    @cached_property
    def amplitudes(self) -> np.ndarray:
        """The posterior mean of each detector's factor, at the arrival times that were fitted."""
        d_h, _ = self._binned
        return self._gains[0] @ d_h[0].sum(axis=1)

    @cached_property
    def loudest(self) -> int:
        """The detector with the highest SNR."""
        return int(np.argmax([match.snr for match in self.matches]))

    @cached_property
    def combined(self) -> Match:
        """The match in the virtual detector. It lies in the segment that reaches furthest back."""
        if len(self.matches) == 1:
            return self.matches[0]
        tracks = [match.track for match in self.matches]
        terms = np.array([track.real + 1j * track.imag for track in tracks])
        d_h, power = add_detectors(self.amplitudes, terms, np.array([x.power for x in tracks]))
        _, full = add_detectors(self.amplitudes, terms, np.array([x.full_power for x in tracks]))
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
        """What the detectors hold along the template that no one wave can put in all of them."""
        return sum(match.snr**2 for match in self.matches) - self.combined.snr**2

    @cached_property
    def _series(self) -> np.ndarray:
        return self.network.arrivals.series(self._binned[0])

    @cached_property
    def _is_allowed(self) -> np.ndarray:
        """Whether each detector may have each trial arrival, given the loudest's: (D, times)."""
        arrivals = self.network.arrivals
        least, most = arrivals.allowed(self.fit.delays, np.array([self.loudest]))
        outside = np.maximum(least.T - arrivals.shifts, arrivals.shifts - most.T)
        return outside < TIME_STEP / 2

    @property
    def log_bayes_factor(self) -> float:
        """The evidence for a signal over noise, with amplitudes and arrivals integrated out."""
        prior = self.network.prior
        _, h_h = self._binned
        (scores,) = prior.site_scores(prior.gains(h_h), self._series)
        weights = self._is_allowed / self._is_allowed.sum(axis=1, keepdims=True)
        by_site = special.logsumexp(scores / 2, b=weights, axis=1)
        detectors_at_site = self.network.geometry.same_site.sum(axis=1)
        evidence = np.sum(by_site / detectors_at_site) + prior.log_occam_factor(h_h).item()
        return float(evidence + self.matches[0].log_odds + (LOG_PRIOR_ODDS if self.onset else 0))

    def shares(self) -> list[np.ndarray]:
        """Return what turns the virtual detector's envelope into each detector's, on the grid.

        A quiet detector's best arrival time and amplitude are partly those of its noise, so each
        is the mean over its posterior. Times the scale of its own match, it is its waveform.
        """
        arrivals = self.network.arrivals
        frequencies = self.network.family.grid.frequencies
        (scores,) = self.network.prior.site_scores(self._gains, self._series)
        weights = special.softmax(np.where(self._is_allowed, scores / 2, -np.inf), axis=1)
        means = weights * (self._gains[0] @ self._series[0])
        # The networks shrink the waveform as a whole, so the prior must not.
        means *= abs(self.combined.scale) / (np.linalg.norm(self.amplitudes) + LEAST_POWER)
        shares = []
        for match, own_means, own_weights in zip(self.matches, means, weights, strict=True):
            kept = own_weights > LEAST_ARRIVAL_WEIGHT
            turns = phasor(-2 * np.pi * np.outer(arrivals.shifts[kept], frequencies))
            terms = (own_means[kept] / (match.scale or 1.0)).astype(np.complex64)
            shares.append(np.einsum("t,tf->f", terms, turns))
        return shares
