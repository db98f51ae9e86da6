"""Build a waveform family from PyCBC's waveforms.

``python -m pycbc_dlwave.simulation.family FILE [NAME]`` builds a shipped family's design again. A
singular vector's sign is arbitrary, so the result has a stamp of its own, and needs networks of its
own.
"""

import argparse
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pycbc.psd

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.family.amplitude import CUT_OFF_WIDTH, LOG_CUT_OFF, amplitude_terms
from pycbc_dlwave.family.basis import PRIOR_WIDENING, Family
from pycbc_dlwave.family.file import DEFAULT_FAMILY, write_family
from pycbc_dlwave.family.inspiral import INSPIRAL_BAND, LIGHTEST_INSPIRAL, LOW_SPIN_PRIOR
from pycbc_dlwave.family.post_newtonian import equal_mass
from pycbc_dlwave.simulation.family_banks import (
    LOCAL_FIT_SOURCES,
    TEMPLATES_PER_GROUP,
    Reduction,
    place_coarse_bank,
    place_inspiral_bank,
    reduce_phases,
)
from pycbc_dlwave.simulation.family_designs import DESIGNS, FamilyDesign
from pycbc_dlwave.simulation.population import APPROXIMANT, Population, Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase
from pycbc_dlwave.types.grid import SubBand

KNOTS_PER_OCTAVE = 40
PRIOR_FLOOR = 2e-3
"""Least prior width of any coefficient, in radians."""
ACROSS_BIN_WIDENING = 8
"""A mass bin's edges are ours and not nature's, so its prior is left nearly flat across them."""
LATE_FROM_HZ = 18
"""The basis is chosen to be best in Einstein Telescope noise. The band from here up, which is all
that other detectors and short data hold, counts as much as the whole."""
LEAST_WEIGHT = 1e-6
"""Of a knot, so that the vectors stay tame where no signal is heard."""
ZERO_PHASE_HZ = 200
"""Every vector is zero here, which keeps the large phases of the inspiral out of the bucket."""
LIGHT_BIAS = 1.3
"""The log of the chirp mass is a uniform number to this power. Light binaries take most of the
bank, and are most of the mergers."""

_STEPS_PER_KNOT = 3
"""Phases are unwrapped on a finer grid than the knots, whose steps of 2% are too long for it."""
_OCTAVES_PAST_KNOTS = 2.5
"""That grid runs on so far, so that it holds the end of every waveform."""
_TAPER_END_OVER_START = 1.2
"""NRTidal tapers a waveform from its merger frequency to 1.2 times that."""
_RUNG_DOWN = 0.3
"""A black hole's ringdown has no end, and is cut off at this share of a Newtonian chirp."""


def decompose(source: Source, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a source's unwrapped phase at the knots, and its cut-off and amplitude terms."""
    steps = (len(knots) - 1) * _STEPS_PER_KNOT
    octaves_per_step = math.log2(knots[-1] / knots[0]) / steps
    count = steps + math.ceil(_OCTAVES_PAST_KNOTS / octaves_per_step)
    fine = knots[0] * 2 ** (np.arange(count) * octaves_per_step)
    at_knots = slice(0, steps + 1, _STEPS_PER_KNOT)
    size, phase = amplitude_and_phase(source, fine)
    size *= fine ** (7 / 6)

    end = fine[np.flatnonzero(size)[-1]]
    mid_taper = (end / _TAPER_END_OVER_START + end) / 2
    rung_down = fine[np.flatnonzero(size > _RUNG_DOWN * size[0])[-1]]
    cut_off = min(mid_taper, rung_down)
    untapered = knots < cut_off * 2 / (1 + _TAPER_END_OVER_START)
    design = np.vstack([np.ones(untapered.sum()), amplitude_terms(knots[untapered])]).T
    # The powers are nearly degenerate, so a light ridge keeps all but the constant small.
    ridge = 1e-3 * np.diag([0, 1, 1, 1, 1])
    log_size = np.log(size[at_knots][untapered])
    fit = np.linalg.solve(design.T @ design + ridge, design.T @ log_size)
    return phase[at_knots], np.concatenate([[np.log(cut_off)], fit[1:]])


def decompose_on_one_clock(source: Source, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `decompose`, with time zero where `APPROXIMANT` puts it for the same stars.

    With tides, models disagree on their time zero by up to a fifth of a second.
    """
    phase, amplitude = decompose(source, knots)
    if source.approximant == APPROXIMANT or not source.lambda1 + source.lambda2:
        return phase, amplitude
    usual_phase, _ = decompose(replace(source, approximant=APPROXIMANT), knots)
    weight = _weight(knots[0], knots[-1], len(knots)) * (np.log(knots) < amplitude[0])
    delay, _ = np.polyfit(2 * np.pi * knots, phase - usual_phase, 1, w=np.sqrt(weight))
    return phase - 2 * np.pi * knots * delay, amplitude


def _draw(population: Population, max_mass_ratio: float, rng: np.random.Generator) -> Source:
    """Draw a source. Every population has the same chirp masses, so each fills every mass bin."""
    low, high = population.mass
    equal = low * (high / low) ** (rng.random() ** LIGHT_BIAS)
    chirp_mass = equal / equal_mass(1)
    mass_ratio = max_mass_ratio
    while True:  # A ratio that is too wide for the range bounds the next try.
        mass_ratio = rng.uniform(1, mass_ratio)
        mass2 = chirp_mass * (1 + mass_ratio) ** (1 / 5) / mass_ratio ** (3 / 5)
        if mass2 >= low and mass2 * mass_ratio <= high:
            return replace(population.draw(rng), mass1=mass2 * mass_ratio, mass2=mass2)


def _find_basis(phases: np.ndarray, knots: np.ndarray, weight: np.ndarray, count: int) -> Reduction:
    """Decompose phases, and leave time zero at the merger: from 3 Hz it would move by minutes."""
    late = weight * (knots > LATE_FROM_HZ)
    weight = weight / weight.sum() + late / late.sum() + LEAST_WEIGHT
    weight /= weight.sum()
    mean = phases.mean(axis=0)
    rest = phases - mean
    rest -= (rest @ weight)[:, None]
    left, singular_values, _ = np.linalg.svd(rest * np.sqrt(weight), full_matrices=False)
    left = left[:, :count]
    singular_values = singular_values[:count]
    vectors = (left / singular_values).T @ rest
    zero = np.searchsorted(knots, ZERO_PHASE_HZ)
    coefficients = np.column_stack([left * singular_values, np.zeros(len(left))])
    return Reduction(mean - mean[zero], vectors - vectors[:, zero, None], coefficients)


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


@cache
def _weight(lowest: float, highest: float, count: int) -> np.ndarray:
    """Return a chirp's squared SNR at each of evenly spaced log frequencies, up to a factor."""
    knots = np.geomspace(lowest, highest, count)
    psd = pycbc.psd.EinsteinTelescopeP1600143(4 * 4096 + 1, 0.25, 2)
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
        Usually a shipped design, with some fields replaced.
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
    sources = [
        _draw(population, max_mass_ratio, rng)
        for population, max_mass_ratio in zip(
            design.populations, design.max_mass_ratios, strict=True
        )
        for _ in range(count)
    ]
    prior_index = np.repeat(np.arange(len(design.populations)), count)
    lowest = design.grid.sub_bands[0].low
    highest = design.grid.sub_bands[-1].high
    knots = np.geomspace(lowest, highest, round(KNOTS_PER_OCTAVE * math.log2(highest / lowest)))
    decomposed = [decompose_on_one_clock(source, knots) for source in sources]
    phases = np.array([phase for phase, _ in decomposed])
    amplitudes = np.array([terms for _, terms in decomposed])

    weight = _weight(knots[0], knots[-1], len(knots))
    reduction = _find_basis(phases, knots, weight, design.n_vectors)
    coefficients = reduction.coefficients
    chirp_masses = np.array([source.chirp_mass for source in sources])
    derived = np.column_stack([chirp_masses ** (-5 / 3), coefficients[:, -1], amplitudes])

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

    no_bank = np.empty((0, TEMPLATES_PER_GROUP, coefficients.shape[1]))

    def bank(band: SubBand, spacing: float | None) -> np.ndarray:
        if spacing is None:
            return no_bank
        inside = (knots > band.low) & (knots < band.high)
        in_band = reduce_phases(phases, knots, weight * inside, 2)
        return place_coarse_bank(in_band, coefficients, band, spacing)

    def inspiral_bank(spacing: float | None) -> np.ndarray:
        if spacing is None:
            return no_bank
        inside = (knots > INSPIRAL_BAND.low) & (knots < INSPIRAL_BAND.high)
        chosen = (prior_index == LOW_SPIN_PRIOR) & (chirp_masses > LIGHTEST_INSPIRAL)
        in_band = reduce_phases(phases[chosen], knots, weight * inside, 2)
        return place_inspiral_bank(in_band, coefficients[chosen], spacing)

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
        inspiral_templates=inspiral_bank(design.inspiral_spacing),
        members=coefficients[members].astype(np.float32),
        member_derived=derived[members].astype(np.float32),
        **tables,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", default="family.hdf")
    parser.add_argument("name", nargs="?", choices=DESIGNS, default=DEFAULT_FAMILY)
    options = parser.parse_args()
    write_family(options.file, build_family(DESIGNS[options.name], np.random.default_rng(0)))
