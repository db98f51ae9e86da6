"""Feed mock data of the Einstein Telescope to early warning, a second at a time, and score it."""

import argparse
import math
import time
from dataclasses import replace

import numpy as np
from telescope_day import DETECTORS, START

import pycbc_dlwave
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.options import DEFAULT_ALERT_RATE
from pycbc_dlwave.simulation.events import ET_POPULATION, Event
from pycbc_dlwave.simulation.mock_data import MockData
from pycbc_dlwave.simulation.network import NetworkSimulator
from pycbc_dlwave.simulation.pieces import strain_of
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

SAMPLE_RATE = 2048
HISTORY_SECONDS = 3000
"""Fed at once before the seconds that are timed, so that every source has its early hours."""
LEAD_IN_SECONDS = 600
"""No source merges in the first of those seconds."""
LEAST_SNR = 20
SNR_INDEX = 2.5
"""In this population, the number of sources above a high SNR falls as about this power of it."""
LIGHT_CHIRP_MASS = 1.5
FLAGGED_SHARE = 0.01


def draw(mock: MockData, rng: np.random.Generator, *, is_light: bool) -> tuple[Event, float]:
    """Draw one of the population's sources above `LEAST_SNR`, and its SNR."""
    reach = NetworkSimulator(mock.psds).reach
    while True:
        snr = LEAST_SNR * rng.random() ** (-1 / SNR_INDEX)
        event = ET_POPULATION.draw(rng, reach, snr)
        if not is_light or event.source.chirp_mass < LIGHT_CHIRP_MASS:
            return event, snr


def report(name: str, leads: np.ndarray, seconds: int) -> None:
    """Print the share of sources that were alerted at least so far ahead."""
    print(
        f"{name}: {np.sum(leads >= seconds)} of {len(leads)} at least {seconds} s ahead; the "
        f"median lead is {np.median(leads):.0f} s, and the least {leads.min():.0f} s"
    )


def main() -> None:
    """Make the data, replay them, and print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3600, help="that are fed one by one")
    parser.add_argument("--sources", type=int, default=60, help="of the population above SNR 20")
    parser.add_argument("--light-sources", type=int, default=30, help="more, under chirp mass 1.5")
    parser.add_argument("--false-alarm-rate", type=float, default=DEFAULT_ALERT_RATE)
    parser.add_argument("--sky-maps", type=int, default=0, help="of so many first alerts")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    span = Span(0, HISTORY_SECONDS + options.seconds).shifted(START)
    psds = dict.fromkeys(DETECTORS, model_curve(EINSTEIN_TELESCOPE))
    mock = MockData(psds, span, SAMPLE_RATE, options.seed, math.inf)

    is_light = np.arange(options.sources + options.light_sources) >= options.sources
    times = rng.uniform(span.start + HISTORY_SECONDS + LEAD_IN_SECONDS, span.end, len(is_light))
    events = []
    sweeps = []
    for light, tc in zip(is_light, times, strict=True):
        event, snr = draw(mock, rng, is_light=light)
        sweep = mock.sweep(event, tc)
        events.append(event)
        scale = snr / np.linalg.norm(mock.snrs(sweep))
        sweeps.append(replace(sweep, envelopes=sweep.envelopes * scale))
    samples = mock.noise(span)
    samples += strain_of(sweeps, [0, 1, 2], START, samples.shape[1], SAMPLE_RATE)

    watch = pycbc_dlwave.EarlyWarning(false_alarm_rate=options.false_alarm_rate)

    def feed(start: int, end: int) -> list[pycbc_dlwave.Alert]:
        pieces = samples[:, start * SAMPLE_RATE : end * SAMPLE_RATE]
        strains = (Strain(piece, SAMPLE_RATE, START + start) for piece in pieces)
        pairs = zip(DETECTORS, strains, strict=True)
        return watch.feed({name: StrainSource.holding(x, f"{name}:STRAIN") for name, x in pairs})

    alerts = feed(0, HISTORY_SECONDS)
    taken = []
    for second in range(HISTORY_SECONDS, round(span.duration)):
        began = time.perf_counter()
        alerts += feed(second, second + 1)
        taken.append(time.perf_counter() - began)
    print(f"{np.mean(taken):.2f} of real time; the slowest second took {max(taken):.1f} s")

    now, predicted, masses, rates = (
        np.array([getattr(alert, name) for alert in alerts])[:, None]
        for name in ("time", "merger_time", "chirp_mass", "false_alarm_rate")
    )
    true_masses = np.array([event.source.chirp_mass for event in events])
    is_match = abs(masses / true_masses - 1) < FLAGGED_SHARE
    is_match &= abs(predicted - times) < 2 + FLAGGED_SHARE * (times - now)
    false = np.sort(rates[~is_match.any(axis=1), 0])
    print(
        f"{len(alerts)} alerts; the stated rates of the {len(false)} false ones: {false.round(1)}"
    )
    if not len(events):
        return
    leads = np.where(is_match, times - now, 0).max(axis=0)
    report("the population", leads[~is_light], 60)
    report("chirp masses under 1.5", leads[true_masses < LIGHT_CHIRP_MASS], 300)
    print(f"{np.sum(is_match.sum(axis=0) > 1)} were alerted twice")
    print(
        f"the median error of the first time is {np.median(abs(predicted - times)[is_match]):.1f} s"
    )
    pairs = np.argwhere(is_match)[: options.sky_maps]
    if len(pairs):
        began = time.perf_counter()
        maps = [(alerts[index].sky_map, events[row]) for index, row in pairs]
        seconds = (time.perf_counter() - began) / len(maps)
        levels = np.array([sky.searched_probability(event.ra, event.dec) for sky, event in maps])
        print(
            f"{len(maps)} sky maps, {seconds:.1f} s each: {np.sum(levels < 0.9)} hold it at "
            f"90%, and {np.sum(levels < 0.5)} at 50%; the median 90% area is "
            f"{np.median([sky.area(0.9) for sky, _ in maps]):.0f} square degrees"
        )


if __name__ == "__main__":
    main()
