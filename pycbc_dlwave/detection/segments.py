"""One detector's segment of strain, conditioned for a search."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycbc_dlwave.common.errors import MissingDataError
from pycbc_dlwave.conditioning.glitches import Excess, find_excess
from pycbc_dlwave.conditioning.multiband import Conditioned
from pycbc_dlwave.conditioning.screening import mark_missing, strain_scale
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.detection.settings import DEFAULT_BAND, Settings
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.types.span import Span, describe_spans
from pycbc_dlwave.types.strain import Strain

logger = logging.getLogger(__name__)

MIN_SIGNAL_SHARE = 0.2
"""Least share of a typical chirp's squared SNR above 18 Hz that gaps and a late start leave."""
TRIAL_MERGER_SECONDS = 4
"""That share is tried at merger times this far apart."""


@dataclass(frozen=True, eq=False)
class Segment:
    """Strain, the GPS merger times to search it for, and its whitened and gated form."""

    strain: Strain
    mergers: Span
    searched: tuple[Span, ...]
    """All the merger times of the search that this is part of, which are its trials."""
    settings: Settings
    data: Conditioned

    def __post_init__(self) -> None:
        if not self._can_hold_a_signal():
            gaps = self.data.whitened.gaps
            if gaps:
                where = f"are missing at GPS {describe_spans(gaps)}"
            else:
                where = f"cover GPS {self.strain.span}"
            raise MissingDataError(
                f"too little of a signal that merges at GPS {self.mergers} would be in the data, "
                f"which {where}; give more data from before the merger"
            )

    def _can_hold_a_signal(self) -> bool:
        bank = self.family.coarse_templates
        crossings = self.family.grid_times(bank[len(bank) // 2, 0])
        trials = int(self.mergers.duration / TRIAL_MERGER_SECONDS) + 2
        usual_power = self.data.power[self.family.grid.frequencies > DEFAULT_BAND.low].sum()
        for merger in np.linspace(*self.mergers, trials)[::-1]:
            present = ~np.isnan(self.data.strain.at(crossings + merger))
            if self.data.power[present].sum() >= MIN_SIGNAL_SHARE * usual_power:
                return True
        return False

    @property
    def family(self) -> Family:
        """The waveform family that it is searched with."""
        return self.settings.family

    @property
    def searched_span(self) -> Span:
        """From the first to the last of `searched`."""
        return Span(self.searched[0].start, self.searched[-1].end)

    @cached_property
    def excess(self) -> Excess:
        """What the data hold beyond steady noise, with no signal allowed for."""
        return find_excess(self.data)

    def centred_on(self, mergers: Span) -> "Segment":
        """Return the same data, to be searched at other merger times."""
        return replace(self, mergers=mergers)

    def without(self, samples: np.ndarray) -> "Segment":
        """Subtract strain, and condition what is left anew, with its own PSD and gates."""
        # Fill has been marked in the conditioned strain; less a signal, it would pass for data.
        left = self.strain.starting_at(0, self.data.strain.samples - samples)
        return condition(left, self.mergers, self.settings, self.searched)

    def cleaned_of(self, excess: Excess, share_of_loudest: float) -> "Segment":
        """Gate the loudest transients, or else weight for drift. With neither, return itself."""
        gates = excess.gates(self.data.whitened.gates, share_of_loudest)
        if gates != self.data.whitened.gates:
            logger.info("gating GPS %s", describe_spans(gates))
            return replace(self, data=_whiten(self.strain, self.settings, gates))
        if excess.psd_variation.keys() != self.data.psd_variation.keys():
            return replace(self, data=replace(self.data, psd_variation=excess.psd_variation))
        return self


def condition(
    strain: Strain, mergers: Span, settings: Settings, searched: tuple[Span, ...] = ()
) -> Segment:
    """Whiten strain under the user's gates, for a search of ``mergers``.

    Raises
    ------
    MissingDataError
        If too little of a signal that merges there would be in the data.
    """
    data = _whiten(strain, settings, settings.gates)
    return Segment(strain, mergers, searched or (mergers,), settings, data)


def _whiten(strain: Strain, settings: Settings, gates: tuple[Span, ...]) -> Conditioned:
    psd, band = settings.psd_and_band(strain.sample_rate)
    strain = mark_missing(strain, noise_free=settings.noise_free)
    gates = tuple(gate for gate in gates if gate.overlaps(strain.span))
    whitened = whiten(strain, band, psd, gates, noise_free=settings.noise_free)
    scale = strain_scale(whitened.whitener.psd, settings.strain_scale)
    return Conditioned.from_whitened(whitened, settings.family.grid, scale)
