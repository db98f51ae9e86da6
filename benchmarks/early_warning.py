"""Measure early warning in Einstein Telescope noise: false alerts, lead, timing and cost."""

import argparse
import time

import numpy as np

from pycbc_dlwave import EarlyWarning
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.early_warning.finder import LEAD_SECONDS
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.population import POPULATIONS
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain, StrainSource

SNR = 20
LEAST_LEAD = 15
PRIMING_SECONDS = 128
NOISE_SECONDS = 1024


def replay(watch: EarlyWarning, strain: Strain, first: int, stop: int) -> tuple[list, list[float]]:
    """Feed the start at once and then each second; return the alerts, and each second's cost."""
    source, alerts, costs = StrainSource.holding(strain), [], []
    for span in (Span(0, first), *(Span(second, second + 1) for second in range(first, stop))):
        part, began = source.read(span.shifted(strain.start_time)), time.perf_counter()
        alerts += watch.feed(StrainSource.holding(part))
        costs.append(time.perf_counter() - began)
    return alerts, costs[1:]


def noise(hours: float, rng: np.random.Generator) -> None:
    """Count false alerts."""
    simulator, alerts = Simulator(model_curve(EINSTEIN_TELESCOPE), 2048, NOISE_SECONDS), []
    count = int(np.ceil(hours * 3600 / (NOISE_SECONDS - PRIMING_SECONDS)))
    for _ in range(count):
        alerts += replay(
            EarlyWarning(), simulator.strain(simulator.noise(rng)), PRIMING_SECONDS, NOISE_SECONDS
        )[0]
    seconds = count * (NOISE_SECONDS - PRIMING_SECONDS)
    print(f"{len(alerts)} false alerts in {seconds / 3600:.2f} hours")


def signals(count: int, rate: int, rng: np.random.Generator) -> None:
    """Print the share of signals that are alerted in time, and how well."""
    simulator, rows, costs = Simulator(model_curve(EINSTEIN_TELESCOPE), rate, 192), [], []
    for _ in range(count):
        source, merger = POPULATIONS["paper"].draw(rng), 185 + rng.uniform(0, 1)
        strain = simulator.strain(
            simulator.noise(rng) + simulator.signal(source, merger, SNR, rng.uniform(0, 7))
        )
        watch, truth = EarlyWarning(), strain.start_time + merger
        alerts, seconds = replay(
            watch, strain, int(merger - LEAD_SECONDS.end), int(merger - LEAST_LEAD)
        )
        costs += seconds
        first, last = (
            found[0].merger_time - truth if found else np.inf for found in (alerts, watch.latest)
        )
        mass = alerts[0].chirp_mass / source.chirp_mass - 1 if alerts else np.inf
        rows.append(
            (truth - alerts[0].time if alerts else 0, abs(first), abs(last), abs(mass), len(alerts))
        )
    lead, first, last, mass, alerted = np.array(rows).T
    print(
        f"{count} signals of SNR {SNR}; {np.mean(lead > 0):.1%} alerted {LEAST_LEAD} s ahead, "
        f"{np.sum(alerted > 1)} twice"
    )
    print(
        f"the first alert's time is good to 1 s in {np.mean(first < 1):.1%}; the latest's in "
        f"{np.mean(last < 1):.1%}"
    )
    print(
        f"medians: lead {np.median(lead):.0f} s; first time {np.median(first):.2f} s, latest "
        f"{np.median(last):.2f} s; chirp mass {np.median(mass):.2%}"
    )
    print(
        f"seconds for each second fed: median {np.median(costs):.3f}, 99th percentile "
        f"{np.quantile(costs, 0.99):.3f}"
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
