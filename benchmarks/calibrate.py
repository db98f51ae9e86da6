"""Fit the false-alarm constants of pycbc_dlwave/chirps/significance.py on Gaussian noise."""

import argparse

import numpy as np

from pycbc_dlwave.chirps.finder import find_chirp
from pycbc_dlwave.chirps.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.conditioning.strain import Span
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.settings import Settings
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.stretches import TRIGGER_WINDOW_SECONDS, condition

CURVES = (EINSTEIN_TELESCOPE, "aLIGOZeroDetHighPower", "CosmicExplorerP1600143")
WINDOW_SECONDS = 2 * TRIGGER_WINDOW_SECONDS
STARTS = 100 + 2.5 * np.arange(10)
"""Of the windows searched in each stretch, which do not overlap."""
TAIL_SHARE = 0.03


def loudest_snrs(curve: str, stretches: int, rng: np.random.Generator) -> list[float]:
    """Return the finder's SNR in each window of noise."""
    simulator, snrs = Simulator(model_curve(curve)), []
    for _ in range(stretches):
        strain = simulator.strain(simulator.noise(rng))
        data = condition(strain, strain.span, Settings())
        snrs += [find_chirp(data, Span(start, start + WINDOW_SECONDS)).snr for start in STARTS]
    return snrs


def report(name: str, snrs: list[float]) -> None:
    """Fit an exponential tail in squared SNR, and print it."""
    squares = np.sort(snrs)[::-1] ** 2
    count = int(TAIL_SHARE * len(squares))
    slope = 1 / np.mean(squares[:count] - squares[count])
    log_rate = np.log(-np.log1p(-count / len(squares)) / WINDOW_SECONDS) + slope * squares[count]
    threshold = np.sqrt(
        (log_rate - np.log(DEFAULT_FALSE_ALARM_PROBABILITY / WINDOW_SECONDS)) / slope
    )
    print(
        f"{name}: {len(squares)} trials, LOG_RATE {log_rate:.2f}, TAIL_SLOPE {slope:.4f}, "
        f"threshold {threshold:.2f}, passed by {np.sum(squares > threshold**2)}; "
        f"loudest {np.sqrt(squares[:5]).round(2)}",
        flush=True,
    )


def main() -> None:
    """Calibrate on each curve, and on all together."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stretches", type=int, default=300, help="for each curve")
    stretches, rng = parser.parse_args().stretches, np.random.default_rng(900)
    everything = []
    for curve in CURVES:
        report(curve, snrs := loudest_snrs(curve, stretches, rng))
        everything += snrs
    report("all", everything)


if __name__ == "__main__":
    main()
