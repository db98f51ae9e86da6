"""Make a training set, by default of the paper's population in Einstein Telescope noise."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycbc_dlwave.cli import inputs
from pycbc_dlwave.cli.program import at_least, check_outputs, new_parser, run
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.provenance import versions
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.io.noise_curves import EINSTEIN_TELESCOPE, model_curve
from pycbc_dlwave.io.strain_files import open_strain
from pycbc_dlwave.simulation.population import POPULATIONS, Population

MAX_SOURCES = 3_000_000
MAX_NOISE_SECONDS = 8192
_RANGES = ("mass", "spin", "tidal_deformability")


def _parser() -> argparse.ArgumentParser:
    parser = new_parser("make_dataset", __doc__, networks=False)
    add, default = parser.add_argument, Population()
    add("--output-file", type=Path, required=True, help="the dataset, as .hdf")
    add("--sources", type=at_least(10), default=300_000, help="default: %(default)s")
    add("--approximant", default=default.approximant, help="aligned-spin; default: %(default)s")
    for name in _RANGES:
        add(
            f"--{name.replace('_', '-')}-range",
            dest=name,
            type=float,
            nargs=2,
            default=getattr(default, name),
            metavar=("LOW", "HIGH"),
            help="of each star; default: %(default)s",
        )
    add("--seed", type=at_least(0), default=0, help="default: %(default)s")
    add("--frame-files", nargs="+", metavar="FILE", help="real noise to train on")
    add("--channel-name", help="default: the only strain channel")
    inputs.add_psd_options(parser, "the real noise's own, or the Einstein Telescope's")
    inputs.add_band_options(parser)
    return parser


def _make(options: argparse.Namespace) -> None:
    for name in _RANGES:
        (low, high), (least, most) = getattr(options, name), getattr(POPULATIONS["wide"], name)
        if not least <= low <= high <= most:
            raise InputError(
                f"the {name.replace('_', ' ')} range is {low:g} to {high:g}; it must rise, and lie "
                f"within the finder's, {least:g} to {most:g}"
            )
    if options.sources > MAX_SOURCES:
        raise InputError(f"{options.sources} sources were asked for; the limit is {MAX_SOURCES}")
    noise = open_strain(options.frame_files, options.channel_name) if options.frame_files else None
    if noise and noise.span.duration > MAX_NOISE_SECONDS:
        raise InputError(
            f"the noise spans {noise.span.duration:.0f} s; the limit is {MAX_NOISE_SECONDS} s"
        )
    check_outputs([options.output_file], inputs.input_files(options, noise))
    psd = inputs.psd_from_options(options, noise.detector if noise else "")
    psd = psd or (None if noise else model_curve(EINSTEIN_TELESCOPE))
    settings = Settings(psd, options.low_frequency_cutoff, options.high_frequency_cutoff)
    psd, band = settings.psd_and_band(noise.sample_rate if noise else 8192)

    from pycbc_dlwave.training.make_dataset import make_dataset

    ranges = tuple(options.mass), tuple(options.spin), tuple(options.tidal_deformability)
    population = Population(*ranges, approximant=options.approximant)
    # A stream of its own, so that no seed of pycbc_dlwave_evaluate draws these sources.
    rng = np.random.default_rng([options.seed, 1, 1])
    strain = noise.read(noise.span) if noise else None
    dataset = make_dataset(population, options.sources, psd, band, strain, rng)
    dataset.card.update(command=options.command, seed=options.seed, versions=versions())
    dataset.write(options.output_file)
    sizes = ", ".join(f"{len(split.derived)} {name}" for name, split in dataset.splits.items())
    print(f"sources: {sizes}; worst phase mismatch {dataset.card['worst_basis_mismatch']:.1e}")
    print(f"dataset: {options.output_file} ({options.output_file.stat().st_size / 1e6:.1f} MB)")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run ``pycbc_dlwave_make_dataset``."""
    return run(_parser(), _make, arguments)
