"""Build the shipped chirp family from PyCBC waveforms.

``python -m pycbc_dlwave.simulation.family`` rewrites it. The networks' weights and the
false-alarm calibration depend on it, so both must then be made again.
"""

from dataclasses import replace

import numpy as np
import pycbc.psd

from pycbc_dlwave.conditioning.multiband import EARLY_BAND, POINTS, SEED_BAND, SubBand
from pycbc_dlwave.family.basis import (
    CUT_OFF_WIDTH,
    FAMILY_FILE,
    LOG_CUT_OFF,
    N_COORDINATES,
    N_SHAPES,
    PRIOR_WIDENING,
    Family,
    amplitude_terms,
)
from pycbc_dlwave.simulation.population import POPULATIONS, Population, Source
from pycbc_dlwave.simulation.waveforms import amplitude_and_phase

KINDS = (
    POPULATIONS["wide"],
    replace(POPULATIONS["wide"], tidal_deformability=(0, 1000)),
    replace(POPULATIONS["wide"], tidal_deformability=(0, 1000), spin=(-0.05, 0.05)),
)
SOURCES_PER_KIND = 30_000
STORED_MEMBERS = 6000
CELLS = 64
PRIOR_FLOOR = 2e-3
"""Least prior width of any coordinate, in radians."""
SEED_SPACING = 1.0
"""Root-mean-square phase difference between neighbouring seeds, in radians."""
EARLY_SEED_SPACING = 0.7
SEEDS_PER_GROUP = 32

_KNOT_STRIDE = 8
_N_KNOTS = 257
_FINE = POINTS[0] * (2048 / POINTS[0]) ** (np.arange(2700) / ((_N_KNOTS - 1) * _KNOT_STRIDE))
_KNOTS = slice(0, _N_KNOTS * _KNOT_STRIDE, _KNOT_STRIDE)
_TAPER_END_OVER_START = 1.2


def decompose(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Return a source's unwrapped phase at the knots, and its cut-off and amplitude terms."""
    size, phase = amplitude_and_phase(source, _FINE)
    size *= _FINE ** (7 / 6)
    end = _FINE[np.flatnonzero(size)[-1]]
    taper_start = end / _TAPER_END_OVER_START
    smooth = _FINE[_KNOTS] < taper_start
    terms = np.vstack([np.ones(smooth.sum()), amplitude_terms(_FINE[_KNOTS][smooth])]).T
    ridge = 1e-3 * np.diag([0, 1, 1, 1, 1])
    fit = np.linalg.solve(terms.T @ terms + ridge, terms.T @ np.log(size[_KNOTS][smooth]))
    return phase[_KNOTS], np.concatenate([[np.log((taper_start + end) / 2)], fit[1:]])


def _draw(population: Population, rng: np.random.Generator) -> Source:
    """Draw a source with the light binaries, which take most of the seeds, made common."""
    source = population.draw(rng)
    low, high = population.mass
    heaviest = low * (high / low) ** rng.uniform(0, 1) if rng.random() < 0.5 else high
    mass2, mass1 = np.sort(rng.uniform(low, heaviest, 2))
    return replace(source, mass1=mass1, mass2=mass2)


def _principal(
    phases: np.ndarray, weight: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean and shapes of phases less time and constant, and all the coordinates."""
    root = np.sqrt(weight / weight.sum())
    free = np.vstack([2 * np.pi * _FINE[_KNOTS], np.ones(_N_KNOTS)])
    shifts = np.linalg.lstsq((free * root).T, (phases * root).T)[0].T
    rest = phases - shifts @ free
    mean = rest.mean(axis=0)
    left, spread, _ = np.linalg.svd((rest - mean) * root, full_matrices=False)
    left, spread = left[:, :count], spread[:count]
    return mean, (left / spread).T @ (rest - mean), np.column_stack([left * spread, shifts[:, 0]])


def _prior(coordinates: np.ndarray, traits: np.ndarray) -> tuple[np.ndarray, ...]:
    """Fit one cell's Gaussian prior and its regression of traits on coordinates."""
    mean, trait_mean = coordinates.mean(axis=0), traits.mean(axis=0)
    offsets = (coordinates - mean)[:, :N_SHAPES]
    scatter = offsets.T @ offsets / len(offsets)
    floor = PRIOR_FLOOR**2 * np.eye(N_SHAPES)
    slope = np.linalg.solve(scatter + floor, offsets.T @ (traits - trait_mean) / len(offsets))
    # A cell's edges are ours, not nature's: leave the prior nearly flat across them.
    across = np.outer(scatter[0], scatter[0]) / scatter[0, 0]
    precision = np.zeros((N_COORDINATES, N_COORDINATES))
    precision[:N_SHAPES, :N_SHAPES] = np.linalg.inv(PRIOR_WIDENING * scatter + 8 * across + floor)
    unknown = np.std(traits[:, LOG_CUT_OFF] - offsets @ slope[:, LOG_CUT_OFF])
    width = np.hypot(CUT_OFF_WIDTH, unknown * np.sqrt(3) / np.pi)
    return mean, precision, trait_mean, slope, width


def _seeds(
    phases: np.ndarray, weight: np.ndarray, coordinates: np.ndarray, band: SubBand, spacing: float
) -> np.ndarray:
    """Lay a lattice over the sources' two leading coordinates in a band, and their time there."""
    knots = _FINE[_KNOTS]
    plane = _principal(phases, weight * ((knots > band.low) & (knots < band.high)), 2)[2]
    nodes = np.unique(np.round(plane[:, :2] / spacing).astype(int), axis=0)
    seeds = []
    for node in nodes:
        offsets = plane[:, :2] - node * spacing
        near = np.argpartition(np.hypot(offsets[:, 0] / 4, offsets[:, 1]), 300)[:300]
        design = np.column_stack([np.ones(len(near)), offsets[near]])
        *seed, time = np.linalg.lstsq(design, np.column_stack([coordinates, plane[:, 2]])[near])[0][
            0
        ]
        # Neighbours are staggered by half a sample, which packs time and shape more evenly.
        seed[-1] -= (time - node.sum() % 2 / 2 / band.rate) % (1 / band.rate)
        seeds.append(seed)
    padded = np.pad(seeds, ((0, -len(seeds) % SEEDS_PER_GROUP), (0, 0)), mode="edge")
    return padded.reshape(-1, SEEDS_PER_GROUP, N_COORDINATES)


def build_family(rng: np.random.Generator) -> Family:
    """Draw sources of every kind and reduce them to a family."""
    sources = [_draw(population, rng) for population in KINDS for _ in range(SOURCES_PER_KIND)]
    kind = np.repeat(np.arange(len(KINDS)), SOURCES_PER_KIND)
    phases, amplitudes = map(np.array, zip(*map(decompose, sources), strict=True))

    knots = _FINE[_KNOTS]
    psd = pycbc.psd.EinsteinTelescopeP1600143(4 * 4096 + 1, 0.25, 10)
    weight = knots ** (-4 / 3) / np.interp(knots, psd.sample_frequencies.numpy(), psd.numpy())
    mean, shapes, coordinates = _principal(phases, weight * (knots > 18), N_SHAPES)

    chirp_terms = np.array([source.chirp_mass for source in sources]) ** (-5 / 3)
    traits = np.column_stack([chirp_terms, coordinates[:, -1], amplitudes])
    edges = np.quantile(coordinates[:, 0], np.arange(1, CELLS) / CELLS)
    cell = np.searchsorted(edges, coordinates[:, 0])
    groups = [(abs(cell - i) <= 1) & (kind == k) for i in range(CELLS) for k in range(len(KINDS))]
    priors = zip(*(_prior(coordinates[group], traits[group]) for group in groups), strict=True)
    prior_mean, precision, trait_mean, slope, width = (
        np.reshape(part, (CELLS, len(KINDS), *part[0].shape)) for part in priors
    )
    stored = rng.choice(len(sources), STORED_MEMBERS, replace=False)
    return Family(
        knots=knots,
        phases=np.vstack([mean, shapes, 2 * np.pi * knots]),
        cell_edges=edges,
        prior_mean=prior_mean,
        prior_precision=precision,
        trait_mean=trait_mean,
        trait_slope=slope,
        cut_off_width=width,
        seeds=_seeds(phases, weight, coordinates, SEED_BAND, SEED_SPACING),
        early_seeds=_seeds(phases, weight, coordinates, EARLY_BAND, EARLY_SEED_SPACING),
        members=coordinates[stored].astype(np.float32),
        member_traits=traits[stored].astype(np.float32),
    )


if __name__ == "__main__":
    build_family(np.random.default_rng(0)).write(FAMILY_FILE)
