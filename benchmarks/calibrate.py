"""Fit a family's false-alarm rates to Gaussian noise: of extraction, the scan and early warning.

Each part prints a `FalseAlarmFit`, for the calibration in ``simulation/family_designs.py``.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pycbc_dlwave.bands.layout import SEGMENT_SECONDS, segment_seconds
from pycbc_dlwave.detection.event import choose_band
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.detection.segments import condition
from pycbc_dlwave.detection.selection import TRIGGER_WINDOW_SECONDS
from pycbc_dlwave.detection.settings import NARROWEST_BAND, Settings
from pycbc_dlwave.evaluation.search import SearchBench
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY, FalseAlarmFit
from pycbc_dlwave.family.file import DEFAULT_FAMILY
from pycbc_dlwave.finder.finder import find_match
from pycbc_dlwave.finder.ranking import cluster, no_candidates, ranking_statistic
from pycbc_dlwave.finder.significance import (
    false_alarm_probability,
    log_bayes_factor,
    penalised_snr,
)
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.early_warning.api import SAME_INSPIRAL
from pycbc_dlwave.search.early_warning.finder import find_inspiral
from pycbc_dlwave.search.options import SHIPPED_CLASSIFIER
from pycbc_dlwave.simulation.injection import Simulator
from pycbc_dlwave.simulation.injector import NetworkInjector
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import StrainSource

CURVES = (EINSTEIN_TELESCOPE, "aLIGOZeroDetHighPower", "CosmicExplorerP1600143")
WINDOW_SECONDS = 2 * TRIGGER_WINDOW_SECONDS
WINDOW_STARTS = 100 + 2.5 * np.arange(10)
"""The windows that are searched in each segment do not overlap."""
LEVELS = (1e-1, 1e-2, 1e-3)
TAIL_SHARE = 0.005
"""Of the extraction's searches, this share with the loudest noise is fitted."""
SAMPLE_RATE = 2048
WATCHED_SECONDS = 512
SEED = 900


def fit_tail(statistic: np.ndarray, count: int, rate: float) -> FalseAlarmFit:
    """Fit an exponential in the squares of the loudest ``count``, which come at that rate."""
    squares = np.sort(statistic)[::-1] ** 2
    slope = 1 / np.mean(squares[:count] - squares[count])
    return FalseAlarmFit(float(np.log(rate) + slope * squares[count]), float(slope))


def report(name: str, statistic: np.ndarray, fit: FalseAlarmFit, rate: float) -> None:
    """Print a fit, and the threshold at which it gives that rate."""
    threshold = np.sqrt((fit.log_rate - np.log(rate)) / fit.slope)
    print(
        f"{name}: log_rate {fit.log_rate:.2f}, slope {fit.slope:.4f}; threshold {threshold:.2f}, "
        f"passed by {np.sum(statistic > threshold)} of {len(statistic)}; "
        f"loudest {np.sort(statistic)[::-1][:5].round(2)}",
        flush=True,
    )


def best_evidence(
    settings: Settings, curve: str, segments: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the log Bayes factor of the finder's match in each window of noise."""
    injector = NetworkInjector({"E1": model_curve(curve)}, SAMPLE_RATE, duration=SEGMENT_SECONDS)
    windows = [Span(start, start + WINDOW_SECONDS) for start in WINDOW_STARTS]
    evidence = []
    for _ in range(segments):
        strain = injector.inject(None, 0, rng).strains["E1"]
        data = condition(strain, strain.span, choose_band(settings, strain, strain.duration)).data
        matches = [find_match(settings.family, data, window) for window in windows]
        evidence += [log_bayes_factor(match.snr, match.log_odds) for match in matches]
    return np.array(evidence)


def extraction(settings: Settings, curves: Sequence[str], segments: int) -> None:
    """Print how often noise reaches each stated probability, and the log rate that would fit.

    A Bayes factor's tail has the slope 1/2. `pycbc_dlwave_evaluate --snr 0` tries networks.
    """
    family = settings.family
    for curve in curves:
        evidence = best_evidence(settings, curve, segments, np.random.default_rng(SEED))
        stated = np.array([false_alarm_probability(family, x, WINDOW_SECONDS) for x in evidence])
        count = max(int(TAIL_SHARE * len(evidence)), 1)
        log_rate = np.log(count / len(evidence) / WINDOW_SECONDS) + np.sort(evidence)[-count]
        counts = ", ".join(f"{np.sum(stated < level)} under {level:g}" for level in LEVELS)
        print(f"{curve}: of {len(stated)}, {counts}; log_rate {log_rate:.2f}", flush=True)


def report_daily(curve: str, statistic: np.ndarray, count: int, seconds: float) -> None:
    """Fit the daily rate of the loudest ``count``, and print the threshold of one a day."""
    fit = fit_tail(statistic, count, count * SECONDS_PER_DAY / seconds)
    report(f"{curve}, {seconds / 3600:.1f} hours", statistic, fit, 1)


def scan(settings: Settings, curve: str, chunks: int) -> None:
    """Fit the scan's ranking statistic, from the loudest false alarm of every two chunks."""
    bench = SearchBench(Simulator(model_curve(curve), SAMPLE_RATE), settings, [SHIPPED_CLASSIFIER])
    table = np.concatenate([bench.background(index, SEED)()[0] for index in range(chunks)])
    report_daily(curve, ranking_statistic(table), chunks // 2, chunks * bench.mergers.duration)


def early_warning(settings: Settings, curve: str, segments: int, rng: np.random.Generator) -> None:
    """Fit the best inspiral of each second, clustered as alerts are, from four a segment."""
    simulator = Simulator(model_curve(curve), SAMPLE_RATE, WATCHED_SECONDS)
    settings = replace(settings, high_frequency_cutoff=NARROWEST_BAND.high)
    family = settings.family
    kept_seconds = segment_seconds(family.duration)
    statistics = []
    for _ in range(segments):
        source = StrainSource.holding(simulator.strain(simulator.noise(rng)))
        rows = []
        for now in source.start_time + np.arange(kept_seconds, WATCHED_SECONDS):
            strain = source.read(Span(now - kept_seconds, now))
            data = condition(strain, Span(now, now), settings).data
            rows.append(find_inspiral(family, "", data, no_candidates(family)).candidate)
        table = np.concatenate(rows)
        table = table[cluster(table, SAME_INSPIRAL)]
        statistics.append(penalised_snr(table["snr"], table["chi_squared"]))
    seconds = segments * (WATCHED_SECONDS - kept_seconds)
    report_daily(curve, np.concatenate(statistics), 4 * segments, seconds)


def main() -> None:
    """Calibrate one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["extraction", "scan", "early-warning"])
    parser.add_argument("--segments", type=int, default=300, help="of noise, for each curve")
    parser.add_argument("--curve", help="default: the Einstein Telescope's; extraction tries three")
    parser.add_argument("--family", default=DEFAULT_FAMILY)
    options = parser.parse_args()
    settings = make_settings("", family=options.family)
    rng = np.random.default_rng(SEED)
    if options.part == "extraction":
        extraction(settings, [options.curve] if options.curve else CURVES, options.segments)
    elif options.part == "scan":
        scan(settings, options.curve or EINSTEIN_TELESCOPE, options.segments)
    else:
        early_warning(settings, options.curve or EINSTEIN_TELESCOPE, options.segments, rng)


if __name__ == "__main__":
    main()
