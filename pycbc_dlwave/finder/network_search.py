"""Find the one template that best fits a network's data: the last minutes, and then the hours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND
from pycbc_dlwave.finder.coarse_bank import coarse_bank
from pycbc_dlwave.finder.finder import SECONDS_PER_BATCH, SURVIVORS
from pycbc_dlwave.finder.inspiral_bank import inspiral_bank
from pycbc_dlwave.finder.matches import Match
from pycbc_dlwave.finder.network import BATCH, JointFits, Network
from pycbc_dlwave.finder.network_match import NetworkMatch
from pycbc_dlwave.finder.newton import LEAST_POWER
from pycbc_dlwave.finder.onset import find_onset
from pycbc_dlwave.finder.templates import Templates
from pycbc_dlwave.finder.tracks import stack_series
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

COARSE_TEMPLATES = 12
"""Are refined for each `SECONDS_PER_BATCH` of merger times, with the detectors' own candidates."""
INSPIRAL_BEAM = ((32, 2), (16, 1), (8, 2), (4, 3))
"""How many of the inspiral bank's templates go on, and through how many stages, in turn."""
REFITTED_SHARE = 0.1
"""If the signal lacks more than this of the template's power, the rest is fitted again."""


def search_mergers(network: Network, mergers: Span, candidates: Mapping[int, Match]) -> JointFits:
    """Return the best fit that merges within GPS ``mergers``.

    Each detector's own best candidate is refined beside the loudest coarse templates.
    """
    bank = coarse_bank(network.family)
    powers = [max(data.power_in(bank.band), LEAST_POWER) for data in network.data]
    unit_noise = (np.array(powers, np.float32) ** -0.5)[:, None, None]
    series = stack_series(network.data, bank.band) * unit_noise
    span = mergers.shifted(-network.data[0].strain.start_time)
    peaks = bank.joint_peaks(series, network.starts, network.geometry.travel_times[0], span)
    own = [network.on_first_clock(index, match) for index, match in candidates.items()]
    count = COARSE_TEMPLATES * math.ceil(span.duration / SECONDS_PER_BATCH)
    loudest = peaks.best(peaks.power, max(count - len(own), BATCH))

    band = FrequencyBand(bank.band.low, bank.band.high)
    again = [loudest[:BATCH].under(prior) for prior in network.family.search_priors[1:]]
    joint = network.start(Templates.concatenate([loudest, *again, *own]), band)
    stages = network.family.stages
    joint = network.refine(joint, band, stages.narrow, is_rough=True)
    joint = joint.best(SURVIVORS).under_each_prior()
    return network.refine(joint, stages.narrow[-1], stages.wide).best(1)


def refit_candidate(network: Network, detector: int, match: Match) -> JointFits:
    """Return the best fit near one detector's own, which is loud enough to lead the others."""
    whole = network.family.stages.wide[-1]
    joint = network.start_at(match, detector).under_each_prior()
    return network.refine(joint, whole, [whole, whole], is_rough=True).best(1)


def extend_downward(network: Network, joint: JointFits, fitted_seconds: float) -> JointFits:
    """Carry a fit of a signal's last seconds back over the early data, under each prior."""
    templates = joint.fits.templates
    grid = templates.family.grid
    times = templates.family.grid_times(templates.coefficients[0])
    fitted_low = grid.frequencies[np.argmax(times > -fitted_seconds)]
    lowest = min(data.whitener.band.low for data in network.data)
    stages = network.family.stages
    whole = stages.wide[-1]
    downward = [stage for stage in stages.downward if lowest < stage.low < fitted_low]
    fitted_band = FrequencyBand(fitted_low, whole.high)
    return network.refine(joint.under_each_prior(), fitted_band, [*downward, whole, whole]).best(1)


def search_inspirals(family: Family, network: Network, time: float) -> JointFits:
    """Return the best fit that grows from the inspiral bank, for a merger near a GPS time."""
    most, _ = INSPIRAL_BEAM[0]
    templates = inspiral_bank(family).loudest(network.data, network.prior, time, most)
    joint = network.start(templates, INSPIRAL_BAND)
    fitted_band = INSPIRAL_BAND
    upward = list(family.stages.upward)
    for count, n_stages in INSPIRAL_BEAM:
        stages = [upward.pop(0) for _ in range(n_stages)]
        joint = network.refine(joint.best(count), fitted_band, stages)
        fitted_band = stages[-1]
    whole = family.stages.wide[-1]
    return network.refine(joint.best(1).under_each_prior(), fitted_band, [whole, whole]).best(1)


def finish(network: Network, joint: JointFits, matches: Sequence[Match] = ()) -> NetworkMatch:
    """Measure a fit in each detector, unless that has been done, from where its signal starts."""
    found = NetworkMatch(network, joint, matches or network.measure(joint))
    onset = find_onset(found.combined) if network.family.holds_whole_signals else None
    if onset is None:
        return found
    # A fit that was carried back for hours has been bent to whatever lies before the onset.
    if onset.lost_share > REFITTED_SHARE or network.family.grid.long_bands:
        whole = network.family.stages.wide[-1]
        later = replace(network, onset=onset.frequency)
        joint = later.refine(joint.under_each_prior(), whole, [whole, whole]).best(1)
        found = NetworkMatch(network, joint, network.measure(joint))
        onset = find_onset(found.combined) or onset
    return found.starting_at(onset)
