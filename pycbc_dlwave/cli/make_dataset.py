"""Make a training set, by default of the paper's population in Einstein Telescope noise."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import check_outputs, new_parser, random_seed, run, within
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.hdf import check_hdf_name
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.simulation.population import POPULATIONS, Population
from pycbc_dlwave.training.dataset import MAX_NOISE_SECONDS, MAX_SOURCES, MIN_SOURCES
from pycbc_dlwave.types.strain import StrainSource

PAPER_SOURCES = 300_000
_RANGES = ("mass", "spin", "tidal_deformability")
_STREAM = (1, 1)
"""Follows the seed, so that no seed of pycbc_dlwave_evaluate draws these sources."""


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("make_dataset", __doc__, networks=False)
    add = parser.add_argument
    default = Population()
    add("--output-file", type=Path, required=True, help="the dataset, as .hdf")
    add(
        "--sources",
        type=within(MIN_SOURCES, MAX_SOURCES),
        default=PAPER_SOURCES,
        help=f"from {MIN_SOURCES} to {MAX_SOURCES:,}; default: %(default)s",
    )
    add("--approximant", default=default.approximant, help="aligned-spin; default: %(default)s")
    for name in _RANGES:
        add(
            f"--{name.replace('_', '-')}-range",
            dest=name,
            type=float,
            nargs=2,
            default=getattr(default, name),
            metavar=("LOW", "HIGH"),
            help="of each star, within the finder's range; default: %(default)s",
        )
    add("--seed", type=random_seed, default=0, help="below 2^32; default: %(default)s")
    add(
        "--frame-files",
        nargs="+",
        metavar="[IFO:]FILE",
        help=f"real noise to train on, spanning at most {MAX_NOISE_SECONDS} s",
    )
    add("--channel-name", help="default: the only strain channel")
    inputs.add_family_option(parser)
    inputs.add_psd_options(parser, "the real noise's own, or the Einstein Telescope's")
    inputs.add_band_options(parser)
    return parser


def _choose_population(options: argparse.Namespace, family: Family) -> Population:
    widest = replace(POPULATIONS["wide"], mass=family.mass_range)
    for name in _RANGES:
        low, high = getattr(options, name)
        least, most = getattr(widest, name)
        if not least <= low <= high <= most:
            raise InputError(
                f"the {name.replace('_', ' ')} range is {low:g} to {high:g}; it must rise, and lie "
                f"within the finder's, {least:g} to {most:g}"
            )
    return Population(
        mass=tuple(options.mass),
        spin=tuple(options.spin),
        tidal_deformability=tuple(options.tidal_deformability),
        approximant=options.approximant,
    )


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
    family = load_family(options.family)
    population = _choose_population(options, family)
    noise = _open_noise(options)
    check_outputs([options.output_file], [options.family, *inputs.input_files(options, noise)])
    check_hdf_name(options.output_file)
    psd = inputs.psd_from_options(options, noise.detector if noise else "")
    if psd is None and noise is None:
        psd = model_curve(EINSTEIN_TELESCOPE)
    settings = Settings(family, psd, options.low_frequency_cutoff, options.high_frequency_cutoff)
    psd, band = settings.psd_and_band(noise.sample_rate if noise else BANDS[-1].sample_rate)

    from pycbc_dlwave.training.make_dataset import make_dataset

    rng = np.random.default_rng([options.seed, *_STREAM])
    strain = noise.read(noise.span) if noise else None
    dataset = make_dataset(family, population, options.sources, psd, band, strain, rng)
    card = dataset.card | provenance(command=options.command, seed=options.seed)
    replace(dataset, card=card).write(options.output_file)
    sizes = ", ".join(f"{len(split.derived)} {name}" for name, split in dataset.splits.items())
    print(f"sources: {sizes}; worst phase mismatch {card['worst_basis_mismatch']:.1e}")
    print(f"dataset: {options.output_file} ({options.output_file.stat().st_size / 1e6:.1f} MB)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_make_dataset``."""
    return run(_parser(), _make, arguments)
