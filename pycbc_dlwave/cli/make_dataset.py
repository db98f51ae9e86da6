"""Make a training set, by default of the paper's population in Einstein Telescope noise."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import check_outputs, new_parser, random_seed, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.conditioning.low_frequency import worthwhile_low
from pycbc_dlwave.detection.settings import DEFAULT_BAND, Settings
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import DEFAULT_FAMILY, WHOLE_SIGNAL_FAMILY, load_family
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.simulation.events import EVENT_POPULATIONS, Cosmological
from pycbc_dlwave.simulation.population import (
    APPROXIMANT,
    BOTH_APPROXIMANTS,
    POPULATIONS,
    MixedPopulation,
    Population,
)
from pycbc_dlwave.simulation.response import site
from pycbc_dlwave.training.dataset import MAX_NOISE_SECONDS, MAX_SOURCES, MIN_SOURCES
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import StrainSource

PAPER_SOURCES = 300_000
_RANGES = ("mass", "spin", "tidal_deformability")
_STREAM = (1, 1)
"""Follows the seed, so that no seed of pycbc_dlwave_evaluate draws these sources."""


def make_parser() -> argparse.ArgumentParser:
    """Return the options, which the manual lists too."""
    parser = new_parser("make_dataset", __doc__, networks=False)
    add = parser.add_argument
    add("--output-file", type=Path, required=True, help="the dataset, as .hdf")
    add(
        "--sources",
        type=within(MIN_SOURCES, MAX_SOURCES),
        default=PAPER_SOURCES,
        help=f"from {MIN_SOURCES} to {MAX_SOURCES:,}; default: %(default)s",
    )
    add(
        "--population",
        choices=EVENT_POPULATIONS,
        default="paper",
        help="any that is neither eccentric nor precessing; et needs --detectors; default: "
        "%(default)s",
    )
    add(
        "--approximant",
        help=f"a waveform model with aligned spins; default: the population's, as {APPROXIMANT}",
    )
    for name in _RANGES:
        add(
            f"--{name.replace('_', '-')}-range",
            dest=name,
            type=float,
            nargs=2,
            metavar=("LOW", "HIGH"),
            help="of each star, within the finder's range; default: the population's",
        )
    add("--seed", type=random_seed, default=0, help="below 2^32; default: %(default)s")
    add(
        "--detectors",
        nargs="+",
        metavar="IFO",
        help="such as E1 E2 E3; their noise curves are combined into the network's",
    )
    add(
        "--frame-files",
        nargs="+",
        metavar="[IFO:]FILE",
        help=f"real noise to train on, spanning at most {MAX_NOISE_SECONDS} s",
    )
    add("--channel-name", help="default: the only strain channel")
    inputs.add_family_option(
        parser,
        f"{WHOLE_SIGNAL_FAMILY} for the populations family and et, and otherwise "
        f"{DEFAULT_FAMILY}, whose band starts at {DEFAULT_BAND.low:g} Hz by default",
    )
    inputs.add_psd_options(
        parser, "each detector's design, the real noise's own, or the Einstein Telescope's"
    )
    inputs.add_band_options(parser, whole_signal=True)
    return parser


def _sources_of(name: str) -> Population:
    """Return a named population's binaries, before any redshift."""
    events = EVENT_POPULATIONS[name]
    sources = events.sources if isinstance(events, Cosmological) else POPULATIONS[name]
    if any(sources.eccentricity) or any(sources.in_plane_spin):
        raise InputError(
            f"a dataset holds only circular binaries with aligned spins, and --population {name} "
            "has others; choose another, since training for aligned adds such departures itself"
        )
    return sources


def _choose_family(options: argparse.Namespace, sources: Population) -> Family:
    is_whole = isinstance(sources, MixedPopulation)
    family = load_family(options.family or (WHOLE_SIGNAL_FAMILY if is_whole else DEFAULT_FAMILY))
    if is_whole and not family.holds_whole_signals:
        raise InputError(
            f"--population {options.population} needs a family of whole signals, which "
            f"{family.name} is not; drop --family"
        )
    return family


def _apply_ranges(options: argparse.Namespace, sources: Population, family: Family) -> Population:
    """Return the population with the ranges and the approximant that were given."""
    if options.approximant and isinstance(sources, MixedPopulation):
        raise InputError(
            f"--population {options.population} mixes {' and '.join(BOTH_APPROXIMANTS)}; drop "
            "--approximant"
        )
    widest = replace(POPULATIONS["wide"], mass=family.mass_range)
    ranges: dict[str, Any] = {}
    for name in _RANGES:
        low, high = getattr(options, name) or getattr(sources, name)
        least, most = getattr(widest, name)
        if not least <= low <= high <= most:
            raise InputError(
                f"the {name.replace('_', ' ')} range is {low:g} to {high:g}; it must rise, and lie "
                f"within the finder's, {least:g} to {most:g}"
            )
        ranges[name] = low, high
    return replace(sources, approximant=options.approximant or sources.approximant, **ranges)


def _network_curves(options: argparse.Namespace) -> dict[str, Psd]:
    """Return the noise of each of any detectors: as given, or else at its design."""
    from pycbc_dlwave.simulation.injector import design_curves

    detectors = options.detectors or []
    if not detectors and options.population not in POPULATIONS:
        raise InputError(
            f"--population {options.population} needs a network; add one, such as --detectors "
            "E1 E2 E3"
        )
    if detectors and options.frame_files:
        raise InputError("--frame-files does not go with --detectors; leave one of them out")
    if len(set(detectors)) < len(detectors):
        raise InputError(f"--detectors names {' '.join(detectors)}; name each once")
    for detector in detectors:
        site(detector)
    return {
        detector: inputs.psd_from_options(options, detector) or design_curves([detector])[detector]
        for detector in detectors
    }


def _psd_and_band(
    options: argparse.Namespace, family: Family, psd: Psd | None, noise: StrainSource | None
) -> tuple[Psd | None, FrequencyBand]:
    """Return the noise curve and the band, which for whole signals starts as an extraction's."""
    if psd is None and noise is None:
        psd = model_curve(EINSTEIN_TELESCOPE)
    sample_rate = noise.sample_rate if noise else BANDS[-1].sample_rate
    settings = Settings(family, psd, options.low_frequency_cutoff, options.high_frequency_cutoff)
    if family.holds_whole_signals and noise is None:
        lowest = family.lowest_frequency
        whole, _ = replace(settings, default_low=lowest).psd_and_band(sample_rate)
        settings = replace(settings, default_low=worthwhile_low(None, whole, lowest))
    return settings.psd_and_band(sample_rate)


def _open_noise(options: argparse.Namespace) -> StrainSource | None:
    if not options.frame_files:
        return None
    noise = open_strain(options.frame_files, options.channel_name)
    if noise.span.duration > MAX_NOISE_SECONDS:
        raise InputError(
            f"the noise spans {noise.span.duration:.0f} s, and the limit is {MAX_NOISE_SECONDS} s; "
            "give fewer files"
        )
    return noise


def _make(options: argparse.Namespace) -> None:
    sources = _sources_of(options.population)
    family = _choose_family(options, sources)
    population = _apply_ranges(options, sources, family)
    curves = _network_curves(options)
    noise = _open_noise(options)
    check_outputs([options.output_file], [options.family, *inputs.input_files(options, noise)])
    check_hdf_name(options.output_file)

    from pycbc_dlwave.simulation.injector import NetworkInjector
    from pycbc_dlwave.training.make_dataset import make_dataset, network_curve

    detector = noise.detector if noise else ""
    curve = network_curve(curves) if curves else inputs.psd_from_options(options, detector)
    psd, band = _psd_and_band(options, family, curve, noise)
    reach = None if options.population in POPULATIONS else NetworkInjector(curves).reach
    rng = np.random.default_rng([options.seed, *_STREAM])
    strain = noise.read(noise.span) if noise else None
    dataset = make_dataset(family, population, options.sources, psd, band, strain, rng, reach)
    card = dataset.card | provenance(command=options.command, seed=options.seed)
    replace(dataset, card=card).write(options.output_file)
    sizes = ", ".join(f"{len(split.derived)} {name}" for name, split in dataset.splits.items())
    print(f"sources: {sizes}; worst phase mismatch {card['worst_basis_mismatch']:.1e}")
    print(f"dataset: {options.output_file} ({options.output_file.stat().st_size / 1e6:.1f} MB)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_make_dataset``."""
    return run(make_parser(), _make, arguments)
