"""Carry a fit of a signal's last minutes back over as many hours as it and the data last."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.detections import chance_in_noise
from pycbc_dlwave.detection.early_data import EarlyData, held_before
from pycbc_dlwave.detection.event import Trigger
from pycbc_dlwave.detection.members import Member
from pycbc_dlwave.family.basis import longest_seconds
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND, INSPIRAL_SECONDS
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import JointFits, Network
from pycbc_dlwave.finder.network_match import NetworkMatch
from pycbc_dlwave.finder.network_search import extend_downward, finish, search_inspirals
from pycbc_dlwave.types.span import Span

LONG_SECONDS = Span(512, 65_536)
"""Long grids last a power of two in this range. The lightest binary takes 63,000 s from 3 Hz."""
LEAST_EARLY_SECONDS = 16
"""With no more strain than this before a template's usual start, there is no early part."""
INSPIRAL_SHARE = 0.25
"""The inspiral bank is searched if its band holds this much of the squared SNR."""
PROMISING_PROBABILITY = 0.05
"""A candidate that noise gives less often than this is worth reading on for."""
HOPEFUL_PROBABILITY = 0.3
"""The same, for carrying it back over early data that have been read anyway."""
CERTAIN_SNR = 12.0
"""A signal this loud in its last minutes needs no search of the hours before them."""
VISIBLE_SNR = 50.0
"""A signal this loud may itself have been taken for a glitch or a drift in the early data."""


@dataclass(frozen=True, eq=False)
class WholeSignal:
    """The detectors of one fit, each with the strain to read on from."""

    members: Sequence[Member]
    trigger: Trigger

    def extend(self, late: NetworkMatch) -> NetworkMatch:
        """Return the best fit to all the data, given that to their last segments."""
        family = late.network.family
        merger = late.network.data[0].strain.start_time + late.matches[0].merger_time
        trigger = self.trigger
        is_certain = late.combined.snr > CERTAIN_SNR and self._is_promising(late)
        is_searched = trigger is not None and not is_certain and self._has_inspirals(late)
        if not family.holds_whole_signals or not (is_searched or self._is_promising(late)):
            return late
        if self._held(merger) < family.duration + LEAST_EARLY_SECONDS:
            return late
        if not is_searched and self._seconds_needed(late, merger) <= family.duration:
            return late

        last_merger = max(merger, self.members[0].segment.mergers.end) if is_searched else merger
        early = [EarlyData.before(member, last_merger) for member in self.members]
        found = late
        if is_searched and trigger is not None:
            seconds = _grid_seconds(min(self._held(merger), INSPIRAL_SECONDS))
            early = [each.reaching(seconds) for each in early]
            network = _lengthen(late.network, seconds, early)
            fits = [search_inspirals(family, network, float(trigger))]
            if self._is_promising(late, HOPEFUL_PROBABILITY):
                fits.append(extend_downward(network, late.fit, family.duration))
            found = finish(network, JointFits.concatenate(fits).best(1))

        seconds = _grid_seconds(self._seconds_needed(found, merger))
        fitted_seconds = found.network.family.duration
        if seconds > fitted_seconds and self._is_promising(found) and not self._has_begun(found):
            early = [each.reaching(seconds) for each in early]
            network = _lengthen(late.network, seconds, early)
            found = finish(network, extend_downward(network, found.fit, fitted_seconds))

        network = found.network
        if found.combined.snr > VISIBLE_SNR and any(map(_was_cleaned, network.data)):
            seconds = round(network.family.duration)
            network = _lengthen(late.network, seconds, early, found.matches)
            found = finish(network, extend_downward(network, found.fit, seconds))
        return found

    def _held(self, merger: float) -> float:
        """Return how long before a merger any detector's strain starts."""
        return max(held_before(each.source, merger, LONG_SECONDS.end) for each in self.members)

    def _seconds_needed(self, found: NetworkMatch, merger: float) -> float:
        """Return how much of a fit's signal lies both in the band and in the data."""
        low = min(data.whitener.band.low for data in found.network.data)
        return min(longest_seconds(found.combined.chirp_mass, low), self._held(merger))

    def _is_promising(self, found: NetworkMatch, chance: float = PROMISING_PROBABILITY) -> bool:
        segment = self.members[0].segment
        threshold = max(chance, segment.settings.false_alarm_probability)
        return chance_in_noise(segment, found.log_bayes_factor) <= threshold

    @staticmethod
    def _has_begun(found: NetworkMatch) -> bool:
        """Say whether hours of data have shown that the signal starts within them."""
        return found.onset is not None and bool(found.network.family.grid.long_bands)

    @staticmethod
    def _has_inspirals(found: NetworkMatch) -> bool:
        frequencies = found.network.family.grid.frequencies
        shares = [data.power[frequencies < INSPIRAL_BAND.high].sum() for data in found.network.data]
        return max(shares) > INSPIRAL_SHARE


def _grid_seconds(seconds: float) -> int:
    return int(min(max(2 ** math.ceil(math.log2(seconds)), LONG_SECONDS.start), LONG_SECONDS.end))


def _lengthen(
    late: Network, seconds: int, early: Sequence[EarlyData], known: Sequence[Match] = ()
) -> Network:
    """Return the network with each detector's early data, where they can be conditioned."""
    data = list(late.data)
    for index, each in enumerate(early):
        with suppress(MissingDataError):
            data[index] = each.condition(known[index] if known else None)
    return replace(late, family=late.family.lengthened(seconds), data=data)


def _was_cleaned(data: Conditioned) -> bool:
    if data.early is None:
        return False
    return bool(
        data.early.psd_variation or set(data.early.whitened.gates) - set(data.whitened.gates)
    )
