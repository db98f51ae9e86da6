"""The ``--detectors`` part of ``pycbc_dlwave_evaluate``: whole signals in a network."""

import argparse
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from pycbc_dlwave.cli.program import within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.options import AnalysisOptions
from pycbc_dlwave.evaluation.trials import NetworkTrial
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.simulation.events import EVENT_POPULATIONS
from pycbc_dlwave.simulation.population import POPULATIONS
from pycbc_dlwave.types.psd import Psd

if TYPE_CHECKING:
    from pycbc_dlwave.networks.model import Model

START_HZ = (3.0, 100.0)
"""From the lowest frequency that is analysed, to where the heaviest sources are about to merge."""
DURATION_SECONDS = (32, 65_536)
"""The longest, 18 hours, holds the lightest source from 3 Hz."""
SAMPLE_RATES = (2048, 4096, 8192, 16384)
NETWORK_ONLY = ("signal_start_frequency", "duration", "sample_rate")
ONE_DETECTOR_ONLY = ("search", "frame_files", "dataset_file", "fit", "by_band")


def add_network_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that score whole signals in a network."""
    add = parser.add_argument_group("whole signals in a network").add_argument
    add(
        "--detectors",
        nargs="+",
        metavar="IFO",
        help="such as E1 E2 E3; SNRs and overlaps are then the network's, over the whole signal",
    )
    add("--by-stage", action="store_true", help="also score the finder's template and the denoiser")
    add(
        "--signal-start-frequency",
        type=within(*START_HZ),
        metavar="HZ",
        help="default: where the network starts to hear, which is 5 for the Einstein Telescope",
    )
    add(
        "--duration",
        type=within(*DURATION_SECONDS),
        metavar="SECONDS",
        help="of each trial's data; default: enough for its whole signal",
    )
    add("--sample-rate", type=int, choices=SAMPLE_RATES, help=f"default: {min(SAMPLE_RATES)} Hz")


def check_network_options(options: argparse.Namespace) -> None:
    """Refuse options that need ``--detectors`` and lack it, or that do not go with it."""
    unfit = ONE_DETECTOR_ONLY if options.detectors else NETWORK_ONLY
    given = [f"--{name.replace('_', '-')}" for name in unfit if getattr(options, name)]
    if options.detectors and given:
        raise InputError(f"{given[0]} does not go with --detectors; leave one of them out")
    if not options.detectors and options.population not in POPULATIONS:
        given.append(f"--population {options.population}")
    if given:
        raise InputError(f"{given[0]} needs a network; add one, such as --detectors E1 E2 E3")
    for detector, count in Counter(options.detectors or ()).items():
        if count > 1:
            raise InputError(f"--detectors names {detector} {count} times; name each once")


def network_trials(
    options: argparse.Namespace,
    ranges: Mapping[str, tuple[float, float]],
    psds: Mapping[str, Psd | None],
    models: Mapping[str, "Model"],
    family: Family,
) -> dict[str, list[NetworkTrial]]:
    """Run the trials of each range of SNRs. A detector with no PSD has its design's."""
    from tqdm import tqdm

    from pycbc_dlwave.evaluation.network import NetworkBench
    from pycbc_dlwave.simulation.injector import NetworkInjector, design_curves

    curves = {name: psd or design_curves([name])[name] for name, psd in psds.items()}
    sample_rate = options.sample_rate or min(SAMPLE_RATES)
    bench = NetworkBench(
        NetworkInjector(curves, sample_rate, options.signal_start_frequency, options.duration),
        EVENT_POPULATIONS[options.population],
        models,
        AnalysisOptions(
            family=family,
            low_frequency_cutoff=options.low_frequency_cutoff,
            high_frequency_cutoff=options.high_frequency_cutoff,
            false_alarm_probability=options.false_alarm_probability,
        ),
        with_trigger=not options.no_trigger_time,
        by_stage=options.by_stage,
    )
    tables: dict[str, list[NetworkTrial]] = {name: [] for name in ranges}
    for index in tqdm(range(options.sources), unit="source", disable=None):
        for name, limits in ranges.items():
            # A generator of its own, so that a trial is the same whatever else is run.
            rng = np.random.default_rng([options.seed, index, *name.encode()])
            tables[name].append(bench.run_trial(rng.uniform(*limits), rng))

    errors = [
        error for table in tables.values() for each in table for error in each.errors.values()
    ]
    if len(errors) == len(ranges) * options.sources * len(models):
        raise InputError(errors[0])
    if errors:
        print(f"extract refused {len(errors)} times, which count as misses; first: {errors[0]}")
    return tables
