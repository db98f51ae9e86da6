"""Fit the false-alarm constants of an extraction, a scan and early warning, on Gaussian noise."""

import argparse

import numpy as np

from pycbc_dlwave.detection.segments import STRETCH_SECONDS, TRIGGER_WINDOW_SECONDS, condition
from pycbc_dlwave.detection.settings import NARROWEST_BAND, Settings
from pycbc_dlwave.evaluation.search import MERGERS, SearchBench
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.finder.finder import find_chirp
from pycbc_dlwave.finder.ranking import CANDIDATE, distinct, ranking
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.early_warning.api import SAME_SIGNAL
from pycbc_dlwave.search.early_warning.finder import watch
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

CURVES = (EINSTEIN_TELESCOPE, "aLIGOZeroDetHighPower", "CosmicExplorerP1600143")
WINDOW_SECONDS = 2 * TRIGGER_WINDOW_SECONDS
STARTS = 100 + 2.5 * np.arange(10)
"""Of the windows searched in each stretch, which do not overlap."""
TAIL_SHARE = 0.03
SEED = 900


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


def extraction(stretches: int, rng: np.random.Generator) -> None:
    """Calibrate chirps/significance.py on each curve, and on all together."""
    everything = []
    for curve in CURVES:
        report(curve, snrs := loudest_snrs(curve, stretches, rng))
        everything += snrs
    report("all", everything)


def report_rate(name: str, statistic: np.ndarray, seconds: float, count: int) -> None:
    """Fit the daily rate of the loudest ``count`` false alarms, and print it."""
    squares = np.sort(statistic)[::-1] ** 2
    slope = 1 / np.mean(squares[:count] - squares[count])
    log_rate = np.log(count * SECONDS_PER_DAY / seconds) + slope * squares[count]
    print(
        f"{name}: {seconds / 3600:.1f} hours, LOG_RATE {log_rate:.2f}, TAIL_SLOPE {slope:.4f}, "
        f"one a day at {np.sqrt(log_rate / slope):.2f}; loudest {np.sqrt(squares[:8]).round(2)}"
    )


def scan(curve: str, stretches: int, seed: int) -> None:
    """Calibrate search/ranking.py."""
    bench = SearchBench(Simulator(model_curve(curve), 2048), Settings(), ["classifier"])
    table = np.concatenate([bench.background(index, seed)()[0] for index in range(stretches)])
    report_rate(curve, ranking(table), stretches * MERGERS.duration, stretches // 2)


def early_warning(curve: str, stretches: int, rng: np.random.Generator) -> None:
    """Calibrate search/early.py, on the best chirp of each second, clustered as alerts are."""
    simulator, parts = Simulator(model_curve(curve), 2048, 512), []
    settings = Settings(high_frequency_cutoff=NARROWEST_BAND.high)
    for _ in range(stretches):
        source, rows = StrainSource.holding(simulator.strain(simulator.noise(rng))), []
        for end in source.start_time + np.arange(STRETCH_SECONDS, simulator.duration):
            data = condition(
                source.read(Span(end - STRETCH_SECONDS, end)), Span(end, end), settings
            )
            rows.append(watch(data, np.empty(0, CANDIDATE), 0)[0])
        table = np.concatenate(rows)
        parts.append(ranking(table[distinct(table, *SAME_SIGNAL)]))
    seconds = stretches * (simulator.duration - STRETCH_SECONDS)
    report_rate(curve, np.concatenate(parts), seconds, 4 * stretches)


def main() -> None:
    """Calibrate one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["extraction", "scan", "early-warning"])
    parser.add_argument("--stretches", type=int, default=300, help="for each curve")
    parser.add_argument("--curve", default=EINSTEIN_TELESCOPE, help="extraction tries three")
    options, rng = parser.parse_args(), np.random.default_rng(SEED)
    if options.part == "extraction":
        extraction(options.stretches, rng)
    elif options.part == "scan":
        scan(options.curve, options.stretches, SEED)
    else:
        early_warning(options.curve, options.stretches, rng)


if __name__ == "__main__":
    main()
