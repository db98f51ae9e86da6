"""Measure early warning in Einstein Telescope noise: false alerts, lead, timing and cost."""

import argparse
import math
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pycbc_dlwave import Alert, EarlyWarning
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.options import LEAD_SECONDS
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import POPULATIONS
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

SNR = 20
LEAST_LEAD_SECONDS = 15
PRIMING_SECONDS = 128
NOISE_SECONDS = 1024
SIGNAL_SECONDS = 192
MERGER_SECONDS = 185


class Trial(NamedTuple):
    """How one signal was alerted. Errors are infinite where it was not."""

    alerts: int
    lead_seconds: float
    first_time_error: float
    latest_time_error: float
    chirp_mass_error: float


def replay(
    watch: EarlyWarning, strain: Strain, first: int, stop: int
) -> tuple[list[Alert], list[float]]:
    """Feed the start at once and then each second; return the alerts, and each second's cost."""
    source = StrainSource.holding(strain)
    alerts = []
    costs = []
    for span in (Span(0, first), *(Span(second, second + 1) for second in range(first, stop))):
        part = source.read(span.shifted(strain.start_time))
        began = time.perf_counter()
        alerts += watch.feed(StrainSource.holding(part))
        costs.append(time.perf_counter() - began)
    return alerts, costs[1:]


def noise(hours: float, rng: np.random.Generator) -> None:
    """Count false alerts."""
    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, NOISE_SECONDS)
    watched_seconds = NOISE_SECONDS - PRIMING_SECONDS
    count = math.ceil(hours * 3600 / watched_seconds)
    alerts = []
    for _ in range(count):
        strain = simulator.strain(simulator.noise(rng))
        alerts += replay(EarlyWarning(), strain, PRIMING_SECONDS, NOISE_SECONDS)[0]
    print(f"{len(alerts)} false alerts in {count * watched_seconds / 3600:.2f} hours")


def time_error(alerts: Sequence[Alert], merger_time: float) -> float:
    """Return how far the first of these alerts is off."""
    return abs(alerts[0].merger_time - merger_time) if alerts else math.inf


def try_signal(simulator: Simulator, rng: np.random.Generator) -> tuple[Trial, list[float]]:
    """Replay one signal up to the least lead; return how it went, and each second's cost."""
    source = POPULATIONS["paper"].draw(rng)
    merger = MERGER_SECONDS + rng.uniform(0, 1)
    samples = simulator.noise(rng) + simulator.signal(source, merger, SNR, rng.uniform(0, 7))
    strain = simulator.strain(samples)
    merger_time = strain.start_time + merger
    watch = EarlyWarning()
    first = int(merger - LEAD_SECONDS.end)
    alerts, costs = replay(watch, strain, first, int(merger - LEAST_LEAD_SECONDS))
    trial = Trial(
        alerts=len(alerts),
        lead_seconds=merger_time - alerts[0].time if alerts else 0,
        first_time_error=time_error(alerts, merger_time),
        latest_time_error=time_error(watch.latest, merger_time),
        chirp_mass_error=abs(alerts[0].chirp_mass / source.chirp_mass - 1) if alerts else math.inf,
    )
    return trial, costs


def signals(count: int, rate: int, rng: np.random.Generator) -> None:
    """Print the share of signals that are alerted in time, and how well."""
    simulator = Simulator(model_curve(EINSTEIN_TELESCOPE), rate, SIGNAL_SECONDS)
    trials, costs = zip(*(try_signal(simulator, rng) for _ in range(count)), strict=True)
    alerts, lead, first, latest, chirp_mass = np.array(trials).T
    seconds = np.concatenate(costs)
    print(
        f"{count} signals of SNR {SNR}; {np.mean(lead > 0):.1%} alerted {LEAST_LEAD_SECONDS} s "
        f"ahead, {np.sum(alerts > 1)} twice"
    )
    print(
        f"the first alert's time is good to 1 s in {np.mean(first < 1):.1%}; the latest's in "
        f"{np.mean(latest < 1):.1%}"
    )
    print(
        f"medians: lead {np.median(lead):.0f} s; first time {np.median(first):.2f} s, latest "
        f"{np.median(latest):.2f} s; chirp mass {np.median(chirp_mass):.2%}"
    )
    print(
        f"seconds for each second fed: median {np.median(seconds):.3f}, 99th percentile "
        f"{np.quantile(seconds, 0.99):.3f}"
    )


def main() -> None:
    """Run on noise alone, and on signals."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=2, help="of noise")
    parser.add_argument("--sources", type=int, default=100)
    parser.add_argument("--sample-rate", type=int, default=4096, help="of the signals")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    if options.sources:
        signals(options.sources, options.sample_rate, np.random.default_rng([options.seed, 0]))
    if options.hours:
        noise(options.hours, np.random.default_rng([options.seed, 1]))


if __name__ == "__main__":
    main()
