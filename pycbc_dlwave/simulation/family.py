"""Build a waveform family from PyCBC's waveforms.

``python -m pycbc_dlwave.simulation.family FILE`` builds `BNS_V1` again. A singular vector's sign is
arbitrary, so the result has a stamp of its own, and needs networks of its own.
"""

import math
import sys
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pycbc.psd

from pycbc_dlwave.bands.layout import WAVEFORM_SECONDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.family.amplitude import CUT_OFF_WIDTH, LOG_CUT_OFF, amplitude_terms
from pycbc_dlwave.family.basis import PRIOR_WIDENING, Family
from pycbc_dlwave.family.calibration import Calibration, FalseAlarmFit, Stages
from pycbc_dlwave.family.file import DEFAULT_FAMILY, write_family
from pycbc_dlwave.simulation.population import POPULATIONS, Population, Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase
from pycbc_dlwave.types.grid import MultibandGrid, SubBand
from pycbc_dlwave.types.psd import FrequencyBand

N_KNOTS = 257
PRIOR_FLOOR = 2e-3
"""Least prior width of any coefficient, in radians."""
ACROSS_BIN_WIDENING = 8
"""A mass bin's edges are ours and not nature's, so its prior is left nearly flat across them."""
TEMPLATES_PER_GROUP = 32
LOCAL_FIT_SOURCES = 300
"""A coarse template's coefficients are fitted to this many sources round its place."""
WEIGHTED_FROM_HZ = 18
"""The basis is chosen to be best in Einstein Telescope noise, from here up."""

_STEPS_PER_KNOT = 8
"""Phases are unwrapped on a finer grid than the knots, whose steps of 2% are too long for it."""
_STEPS_PAST_KNOTS = 651
"""That grid runs on for over two octaves, so that it holds the end of every waveform."""
_TAPER_END_OVER_START = 1.2
"""NRTidal tapers a waveform from its merger frequency to 1.2 times that."""


@dataclass(frozen=True)
class FamilyDesign:
    """The choices that a family is built from. See `Family` for the fields that it copies."""

    name: str
    duration: float
    grid: MultibandGrid
    stages: Stages
    calibration: Calibration
    populations: tuple[Population, ...]
    """One for each prior, the widest first."""
    n_vectors: int
    n_mass_bins: int
    sources_per_population: int
    n_members: int
    coarse_spacing: float
    """Root-mean-square phase difference between neighbouring coarse templates, in radians."""
    early_spacing: float


_WHOLE_BAND = FrequencyBand(12, 2048)
BNS_V1 = FamilyDesign(
    name=DEFAULT_FAMILY,
    duration=WAVEFORM_SECONDS,
    grid=MultibandGrid(
        sub_bands=(
            SubBand(low=12, high=40, shift=10, rate=32, trail=8),
            SubBand(low=40, high=80, shift=28, rate=64, trail=2),
            SubBand(low=80, high=288, shift=56, rate=256, trail=2),
            SubBand(low=288, high=2048, shift=224, rate=2048, trail=0.75),
        ),
        # About half of the squared SNR, in the last 28 s of the lightest binary.
        coarse_band=SubBand(low=48, high=176, shift=48, rate=128, trail=2),
        # Most of the squared SNR that comes over 15 s before the merger.
        early_band=SubBand(low=22, high=54, shift=22, rate=32, trail=8),
    ),
    stages=Stages(
        narrow=(FrequencyBand(44, 200), FrequencyBand(36, 280)),
        wide=(FrequencyBand(32, 340), FrequencyBand(26, 520), _WHOLE_BAND, _WHOLE_BAND),
        early_warning=(FrequencyBand(12, 80), FrequencyBand(12, 80)),
    ),
    # In Einstein Telescope noise, which gives the most false alarms of the three curves tried.
    calibration=Calibration(
        extraction=FalseAlarmFit(log_rate=10.09, slope=0.298),
        scan=FalseAlarmFit(log_rate=18.89, slope=0.285),
        early_warning=FalseAlarmFit(log_rate=19.35, slope=0.327),
        log_odds_offset=19.0,
    ),
    populations=(
        POPULATIONS["wide"],
        replace(POPULATIONS["wide"], tidal_deformability=(0, 1000)),
        replace(POPULATIONS["wide"], tidal_deformability=(0, 1000), spin=(-0.05, 0.05)),
    ),
    n_vectors=12,
    n_mass_bins=64,
    sources_per_population=30_000,
    n_members=6000,
    coarse_spacing=1.0,
    early_spacing=0.7,
)


def decompose(source: Source, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a source's unwrapped phase at the knots, and its cut-off and amplitude terms."""
    steps = (len(knots) - 1) * _STEPS_PER_KNOT
    fine = knots[0] * (knots[-1] / knots[0]) ** (np.arange(steps + 1 + _STEPS_PAST_KNOTS) / steps)
    at_knots = slice(0, steps + 1, _STEPS_PER_KNOT)
    size, phase = amplitude_and_phase(source, fine)
    size *= fine ** (7 / 6)

    end = fine[np.flatnonzero(size)[-1]]
    taper_start = end / _TAPER_END_OVER_START
    untapered = knots < taper_start
    design = np.vstack([np.ones(untapered.sum()), amplitude_terms(knots[untapered])]).T
    # The powers are nearly degenerate, so a light ridge keeps all but the constant small.
    ridge = 1e-3 * np.diag([0, 1, 1, 1, 1])
    log_size = np.log(size[at_knots][untapered])
    fit = np.linalg.solve(design.T @ design + ridge, design.T @ log_size)
    log_cut_off = np.log((taper_start + end) / 2)
    return phase[at_knots], np.concatenate([[log_cut_off], fit[1:]])


def _draw(population: Population, rng: np.random.Generator) -> Source:
    """Draw a source. Half are made lighter, since light binaries take most of the bank."""
    source = population.draw(rng)
    low, high = population.mass
    heaviest = low * (high / low) ** rng.uniform(0, 1) if rng.random() < 0.5 else high
    mass2, mass1 = np.sort(rng.uniform(low, heaviest, 2))
    return replace(source, mass1=mass1, mass2=mass2)


class _Reduction(NamedTuple):
    mean: np.ndarray
    vectors: np.ndarray
    coefficients: np.ndarray
    """Of each source on the vectors, and last its time shift."""


def _reduce(phases: np.ndarray, knots: np.ndarray, weight: np.ndarray, count: int) -> _Reduction:
    """Decompose phases, less a time shift and a constant, into that many singular vectors."""
    root = np.sqrt(weight / weight.sum())
    free = np.vstack([2 * np.pi * knots, np.ones(len(knots))])
    shifts = np.linalg.lstsq((free * root).T, (phases * root).T)[0].T
    rest = phases - shifts @ free
    mean = rest.mean(axis=0)
    left, singular_values, _ = np.linalg.svd((rest - mean) * root, full_matrices=False)
    left = left[:, :count]
    singular_values = singular_values[:count]
    vectors = (left / singular_values).T @ (rest - mean)
    return _Reduction(mean, vectors, np.column_stack([left * singular_values, shifts[:, 0]]))


def _fit_prior(coefficients: np.ndarray, derived: np.ndarray) -> dict[str, np.ndarray]:
    """Fit one Gaussian prior, and its regression of derived parameters on coefficients."""
    mean = coefficients.mean(axis=0)
    derived_mean = derived.mean(axis=0)
    offsets = (coefficients - mean)[:, :-1]
    covariance = offsets.T @ offsets / len(offsets)
    floor = PRIOR_FLOOR**2 * np.eye(len(covariance))
    slope = np.linalg.solve(covariance + floor, offsets.T @ (derived - derived_mean) / len(offsets))
    across = np.outer(covariance[0], covariance[0]) / covariance[0, 0]
    precision = np.linalg.inv(PRIOR_WIDENING * covariance + ACROSS_BIN_WIDENING * across + floor)
    unknown = np.std(derived[:, LOG_CUT_OFF] - offsets @ slope[:, LOG_CUT_OFF])
    return {
        "prior_mean": mean,
        "prior_precision": np.pad(precision, (0, 1)),
        "derived_mean": derived_mean,
        "derived_slope": slope,
        # A logistic curve of width w has the standard deviation w pi / sqrt(3).
        "cut_off_width": np.hypot(CUT_OFF_WIDTH, unknown * np.sqrt(3) / np.pi),
    }


def _place_bank(
    in_band: _Reduction, coefficients: np.ndarray, band: SubBand, spacing: float
) -> np.ndarray:
    """Lay a square lattice over the sources' two leading coefficients in a band."""
    plane = in_band.coefficients[:, :2]
    targets = np.column_stack([coefficients, in_band.coefficients[:, -1]])
    templates = []
    for node in np.unique(np.round(plane / spacing).astype(int), axis=0):
        offsets = plane - node * spacing
        # The other coefficients change more slowly along the first axis, so it counts for less.
        distances = np.hypot(offsets[:, 0] / 4, offsets[:, 1])
        near = np.argpartition(distances, LOCAL_FIT_SOURCES)[:LOCAL_FIT_SOURCES]
        design = np.column_stack([np.ones(len(near)), offsets[near]])
        *template, time_in_band = np.linalg.lstsq(design, targets[near])[0][0]
        # Neighbours are staggered by half a sample, which packs time and shape more evenly.
        stagger = node.sum() % 2 / 2 / band.rate
        template[-1] -= (time_in_band - stagger) % (1 / band.rate)
        templates.append(template)
    padded = np.pad(templates, ((0, -len(templates) % TEMPLATES_PER_GROUP), (0, 0)), mode="edge")
    return padded.reshape(-1, TEMPLATES_PER_GROUP, coefficients.shape[1])


def _weight(knots: np.ndarray) -> np.ndarray:
    """Return a chirp's squared SNR at each of evenly spaced log frequencies, up to a factor."""
    psd = pycbc.psd.EinsteinTelescopeP1600143(4 * 4096 + 1, 0.25, 10)
    return knots ** (-4 / 3) / np.interp(knots, psd.sample_frequencies.numpy(), psd.numpy())


def _check_sources(design: FamilyDesign) -> None:
    # A prior's covariance needs more sources than it has dimensions.
    for_priors = design.n_mass_bins * (design.n_vectors + 1)
    in_all = max(LOCAL_FIT_SOURCES + 1, design.n_members)
    least = max(for_priors, math.ceil(in_all / len(design.populations)))
    if design.sources_per_population < least:
        raise InputError(
            f"sources_per_population is {design.sources_per_population}, and this design needs at "
            f"least {least}; raise it"
        )


def build_family(design: FamilyDesign, rng: np.random.Generator) -> Family:
    """Draw sources from each of a design's populations, and reduce them to a family.

    Parameters
    ----------
    design
        Usually `BNS_V1`, with some fields replaced.
    rng
        Draws the sources.

    Returns
    -------
    Family
        With the design's calibration, which holds only once ``benchmarks/calibrate.py`` has been
        run for this family and its fits have been put in.

    Raises
    ------
    InputError
        If the design has too few sources for its priors, its banks or its members.

    """
    _check_sources(design)
    count = design.sources_per_population
    sources = [_draw(population, rng) for population in design.populations for _ in range(count)]
    prior_index = np.repeat(np.arange(len(design.populations)), count)
    sub_bands = design.grid.sub_bands
    knots = np.geomspace(sub_bands[0].low, sub_bands[-1].high, N_KNOTS)
    decomposed = [decompose(source, knots) for source in sources]
    phases = np.array([phase for phase, _ in decomposed])
    amplitudes = np.array([terms for _, terms in decomposed])

    weight = _weight(knots)
    reduction = _reduce(phases, knots, weight * (knots > WEIGHTED_FROM_HZ), design.n_vectors)
    coefficients = reduction.coefficients
    chirp_terms = np.array([source.chirp_mass for source in sources]) ** (-5 / 3)
    derived = np.column_stack([chirp_terms, coefficients[:, -1], amplitudes])

    edges = np.quantile(coefficients[:, 0], np.arange(1, design.n_mass_bins) / design.n_mass_bins)
    mass_bin = np.searchsorted(edges, coefficients[:, 0])
    priors = []
    for index, population in np.ndindex(design.n_mass_bins, len(design.populations)):
        # Each fit takes in the bins either side, so that it holds up to its own bin's edges.
        chosen = (abs(mass_bin - index) <= 1) & (prior_index == population)
        priors.append(_fit_prior(coefficients[chosen], derived[chosen]))
    tables = {
        name: np.reshape([prior[name] for prior in priors], (design.n_mass_bins, -1, *first.shape))
        for name, first in priors[0].items()
    }

    def bank(band: SubBand, spacing: float) -> np.ndarray:
        inside = (knots > band.low) & (knots < band.high)
        return _place_bank(_reduce(phases, knots, weight * inside, 2), coefficients, band, spacing)

    members = rng.choice(len(sources), design.n_members, replace=False)
    return Family(
        name=design.name,
        duration=design.duration,
        mass_range=design.populations[0].mass,
        grid=design.grid,
        stages=design.stages,
        calibration=design.calibration,
        knots=knots,
        phases=np.vstack([reduction.mean, reduction.vectors, 2 * np.pi * knots]),
        mass_bin_edges=edges,
        coarse_templates=bank(design.grid.coarse_band, design.coarse_spacing),
        early_templates=bank(design.grid.early_band, design.early_spacing),
        members=coefficients[members].astype(np.float32),
        member_derived=derived[members].astype(np.float32),
        **tables,
    )


if __name__ == "__main__":
    output = sys.argv[1] if len(sys.argv) > 1 else f"{BNS_V1.name}.hdf"
    write_family(output, build_family(BNS_V1, np.random.default_rng(0)))
