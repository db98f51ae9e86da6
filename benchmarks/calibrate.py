"""Measure how often Gaussian noise passes for a signal, in an extraction and in a scan.

The extraction's fit goes in ``simulation/family_designs.py``, and the scan's in
``search/rates.py``. ``early_warning.py --sources 0 --light-sources 0`` lists false alerts.
"""

import argparse
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

import pycbc_dlwave
from pycbc_dlwave.bands.layout import SEGMENT_SECONDS
from pycbc_dlwave.detection.event import choose_band
from pycbc_dlwave.detection.options import make_settings
from pycbc_dlwave.detection.segments import condition
from pycbc_dlwave.detection.selection import TRIGGER_WINDOW_SECONDS
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.calibration import SECONDS_PER_DAY
from pycbc_dlwave.family.file import WHOLE_SIGNAL_FAMILY
from pycbc_dlwave.finder.finder import find_match
from pycbc_dlwave.finder.significance import (
    false_alarm_probability,
    log_bayes_factor,
)
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.search.rates import SCAN_NOISE
from pycbc_dlwave.simulation.injector import NetworkInjector
from pycbc_dlwave.simulation.mock_data import MockData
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
START = 1_400_000_000
BLOCK_SECONDS = 1792
RATES = (1, 3, 10, 30, 100, 300)
"""False alarms a day."""
TAIL_COUNTS = (3, 10, 30)
DESIGNS = {"E": EINSTEIN_TELESCOPE, "H": CURVES[1], "L": CURVES[1], "V": "AdvVirgo", "C": CURVES[2]}
SEED = 900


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


def scan(family: str, curves: dict[str, str], hours: float, seed: int) -> None:
    """Print how often a scan of noise alone reaches each stated rate, and the fit of its tail."""
    psds = {name: model_curve(curve) for name, curve in curves.items()}
    span = Span(0, round(hours * 3600)).shifted(START)
    mock = MockData(psds, span, SAMPLE_RATE, seed)

    @lru_cache(maxsize=3)
    def block(index: int) -> np.ndarray:
        return mock.noise(Span(0, BLOCK_SECONDS).shifted(START + index * BLOCK_SECONDS))

    def source(row: int, name: str) -> StrainSource:
        def fetch(first: int, stop: int) -> np.ndarray:
            size = BLOCK_SECONDS * SAMPLE_RATE
            parts = [block(index)[row] for index in range(first // size, (stop - 1) // size + 1)]
            return np.concatenate(parts)[first % size :][: stop - first]

        return StrainSource(
            fetch, round(span.duration) * SAMPLE_RATE, SAMPLE_RATE, START, f"{name}:STRAIN"
        )

    strain = {name: source(row, name) for row, name in enumerate(psds)}
    found = pycbc_dlwave.scan(strain, family=family, false_alarm_rate=max(RATES), progress=False)
    days = span.duration / SECONDS_PER_DAY
    for rate in RATES:
        count = np.sum(found.events["false_alarm_rate"] <= rate)
        print(
            f"{', '.join(psds)}, {hours:g} hours: {count} under {rate} a day, for {rate * days:.1f}"
        )
    for name, ranking, seconds in (
        ("triggers", np.sort(found.events["ranking"]), span.duration),
        ("background", found.background, found.background_seconds),
    ):
        for count in (count for count in TAIL_COUNTS if count <= len(ranking)):
            level = ranking[-count]
            log_rate = np.log(count * SECONDS_PER_DAY / seconds) + SCAN_NOISE.slope * level**2
            print(f"{name}: {count} above {level:.2f} give a log_rate of {log_rate:.2f}")


def main() -> None:
    """Calibrate one part."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["extraction", "scan"])
    parser.add_argument("--segments", type=int, default=300, help="extraction: for each curve")
    parser.add_argument("--hours", type=float, default=8, help="scan: of noise")
    parser.add_argument("--detectors", nargs="+", default=["E1", "E2", "E3"], help="scan")
    parser.add_argument("--curve", help="default: each detector's design; extraction tries three")
    parser.add_argument("--family", default=WHOLE_SIGNAL_FAMILY)
    parser.add_argument("--seed", type=int, default=SEED, help="scan")
    options = parser.parse_args()
    if options.part == "extraction":
        settings = make_settings("", family=options.family)
        extraction(settings, [options.curve] if options.curve else CURVES, options.segments)
    else:
        curves = {name: options.curve or DESIGNS[name[0]] for name in options.detectors}
        scan(options.family, curves, options.hours, options.seed)


if __name__ == "__main__":
    main()
