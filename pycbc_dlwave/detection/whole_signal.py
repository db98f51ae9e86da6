"""Carry a fit of a signal's last minutes back over as many hours as it and the data last."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.detection.detections import chance_in_noise
from pycbc_dlwave.detection.early_data import EarlyData, held_before
from pycbc_dlwave.detection.event import Trigger, time_of
from pycbc_dlwave.detection.members import Member
from pycbc_dlwave.detection.selection import around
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
        has_early_data = self._held(late) > family.duration + LEAST_EARLY_SECONDS
        if not family.holds_whole_signals or not has_early_data:
            return late
        time = self._time_to_search(late)
        if time is None and not self._reaches_further(late):
            return late

        last_merger = late.merger_time if time is None else max(late.merger_time, around(time).end)
        early = [EarlyData.before(member, last_merger) for member in self.members]
        found = late
        if time is not None:
            seconds = _grid_seconds(min(self._held(late), INSPIRAL_SECONDS))
            early = [each.reaching(seconds) for each in early]
            found = self._search(late, _lengthen(late.network, seconds, early), time)
        if self._reaches_further(found):
            seconds = _grid_seconds(self._seconds_needed(found))
            early = [each.reaching(seconds) for each in early]
            found = _refit(found, _lengthen(late.network, seconds, early))
        if found.combined.snr > VISIBLE_SNR and any(map(was_cleaned, found.network.data)):
            seconds = round(found.network.family.duration)
            found = _refit(found, _lengthen(late.network, seconds, early, found.matches))
        return found

    def _time_to_search(self, late: NetworkMatch) -> float | None:
        """Return the trigger's time, if the inspiral bank may find more than the last segments."""
        is_certain = late.combined.snr > CERTAIN_SNR and self._is_promising(late)
        in_band = late.network.family.grid.frequencies < INSPIRAL_BAND.high
        is_heard = any(data.power[in_band].sum() > INSPIRAL_SHARE for data in late.network.data)
        return time_of(self.trigger) if is_heard and not is_certain else None

    def _search(self, late: NetworkMatch, network: Network, time: float) -> NetworkMatch:
        """Return the better of the inspiral bank's fit, and that to the last segments."""
        family = late.network.family
        fits = [search_inspirals(family, network, time)]
        if self._is_promising(late, HOPEFUL_PROBABILITY):
            fits.append(extend_downward(network, late.fit, family.duration))
        return finish(network, JointFits.concatenate(fits).best(1))

    def _reaches_further(self, found: NetworkMatch) -> bool:
        """Say whether a fit may be of a signal that the data hold more of than its grid does."""
        family = found.network.family
        # An onset counts only once hours of data have shown it, and not the last segment alone.
        has_begun = found.onset is not None and bool(family.grid.long_bands)
        is_longer = self._seconds_needed(found) > family.duration
        return is_longer and not has_begun and self._is_promising(found)

    def _held(self, found: NetworkMatch) -> float:
        """Return how long before a fit's merger any detector's strain starts."""
        sources = [member.source for member in self.members]
        return max(held_before(source, found.merger_time, LONG_SECONDS.end) for source in sources)

    def _seconds_needed(self, found: NetworkMatch) -> float:
        """Return how much of a fit's signal lies both in the band and in the data."""
        low = min(data.whitener.band.low for data in found.network.data)
        return min(longest_seconds(found.combined.chirp_mass, low), self._held(found))

    def _is_promising(self, found: NetworkMatch, chance: float = PROMISING_PROBABILITY) -> bool:
        segment = self.members[0].segment
        threshold = max(chance, segment.settings.false_alarm_probability)
        return chance_in_noise(segment, found.log_bayes_factor) <= threshold


def _refit(found: NetworkMatch, network: Network) -> NetworkMatch:
    return finish(network, extend_downward(network, found.fit, found.network.family.duration))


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


def was_cleaned(data: Conditioned) -> bool:
    """Say whether early data were weighted, or have gates that the last segment has not."""
    if data.early is None:
        return False
    return bool(
        data.early.psd_variation or set(data.early.whitened.gates) - set(data.whitened.gates)
    )
