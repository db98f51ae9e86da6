"""Find chirps that will merge after the data end."""

import numpy as np

from pycbc_dlwave.bands.layout import WAVEFORM_SPAN
from pycbc_dlwave.conditioning.multiband import POINTS, SUB_BANDS, Conditioned
from pycbc_dlwave.conditioning.whitening import EDGE_SECONDS, ramp
from pycbc_dlwave.family.post_newtonian import frequency_before_merger
from pycbc_dlwave.finder.candidates import places_of, run_chirp_masses, table_of
from pycbc_dlwave.finder.coarse_bank import EARLY_SEEDS
from pycbc_dlwave.finder.finder import Growth, grow
from pycbc_dlwave.finder.matches import Match, Matches
from pycbc_dlwave.finder.ranking import penalised_snr
from pycbc_dlwave.finder.tracks import Stack, Templates
from pycbc_dlwave.types.psd import FrequencyBand
from pycbc_dlwave.types.span import Span

LEAD_SECONDS = Span(3.0, 51.0)
"""How far ahead of the data's end mergers are searched for."""
MAX_SIGNALS = 3
GROWN_SEEDS = 12
STAGES = (FrequencyBand(0, 80),) * 2
BANDS = SUB_BANDS[:2]
FUTURE_PRESENCE = 1e-5
LEAST_SHARE = 0.005
"""Of a chirp's squared SNR. With less in the data, what little is there is not trusted."""

# Gaussian noise raises alerts over an SNR x at a rate, per day, of
# exp(LOG_RATE - TAIL_SLOPE * x**2). benchmarks/calibrate.py fits both.
LOG_RATE = 19.35
TAIL_SLOPE = 0.327


def false_alarm_rate(candidates: np.ndarray) -> np.ndarray:
    """Return how many times a day Gaussian noise gives an inspiral so loud and so consistent."""
    statistic = penalised_snr(candidates["snr"], candidates["chi_squared"])
    return np.exp(LOG_RATE - TAIL_SLOPE * statistic**2)


def stack_of(data: Conditioned) -> Stack:
    """Send data to the device, with next to no weight on what is still to come."""
    return Stack.of([data], FUTURE_PRESENCE)


def so_far(data: Conditioned, chirp: Match) -> np.ndarray:
    """Return a chirp's strain on the samples of the data."""
    whitener, strain = data.whitened.whitener, data.whitened.strain
    # It is ended soon after the data, or it would wrap round the transform onto their start.
    ending = (
        ramp((strain.duration - chirp.merger_time + 6 - chirp.track.times) / 3) * chirp.track.taper
    )
    envelope = np.column_stack([ending, 0 * ending]).astype(np.float32)
    return whitener.to_samples(chirp.spectrum(data.weighting, envelope, -np.inf))[
        : len(strain.samples)
    ]


def _seeds(data: Conditioned, stack: Stack) -> Templates:
    now, band = data.whitened.strain.duration, EARLY_SEEDS.band
    (peaks,) = EARLY_SEEDS.peaks(stack, [LEAD_SECONDS.shifted(now)])
    leads = np.minimum(peaks.times, -WAVEFORM_SPAN.start + 24), peaks.times - now + EDGE_SECONDS / 2
    reached = (frequency_before_merger(run_chirp_masses(EARLY_SEEDS), lead) for lead in leads)
    first, last = (
        np.interp(x.clip(band.low, band.high), POINTS, data.power.cumsum()) for x in reached
    )
    return peaks.best(peaks.power / np.maximum(last - first, LEAST_SHARE), GROWN_SEEDS)


def watch(
    data: Conditioned, known: np.ndarray, most_per_day: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find the best chirp, and while it is a signal, subtract it and find the next.

    The ``known`` signals are tried beside the seeds. Return a table of the chirps, of which the
    last may be noise, and the whitened spectrum of the signals.
    """
    whitened, tables = data.whitened, []
    tried = places_of(known, whitened.strain.start_time)
    for _ in range(MAX_SIGNALS):
        stack = stack_of(data)
        seeds = Templates.joined([tried, _seeds(data, stack)])[: max(GROWN_SEEDS, 2 * len(tried))]
        grown = grow(
            stack, Growth.from_seeds(stack, seeds, EARLY_SEEDS.band), STAGES, GROWN_SEEDS, BANDS
        )
        chirps = Matches.measure(stack, grown.best(1, 1).places)
        tables.append(table_of(chirps, data))
        tables[-1]["snr"] *= chirps.power.sum() >= LEAST_SHARE
        if false_alarm_rate(tables[-1]).item() > most_per_day:
            break
        samples = so_far(data, chirps[0]) * whitened.presence
        data = data.without(whitened.whiten_like(whitened.whitener.to_spectrum(samples)))
    return np.concatenate(tables), whitened.spectrum - data.whitened.spectrum
