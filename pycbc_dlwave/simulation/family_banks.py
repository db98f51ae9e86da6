"""Place a family's coarse banks on the leading singular vectors of its phases in a band."""

from typing import NamedTuple

import numpy as np

from pycbc_dlwave.types.grid import SubBand

TEMPLATES_PER_GROUP = 32
LOCAL_FIT_SOURCES = 300
"""A coarse template's coefficients are fitted to this many sources round its place."""
COVERED_QUANTILES = (0.02, 0.98)
"""Of those sources, across the line that the chirp mass draws."""


class Reduction(NamedTuple):
    """Phases as a mean and singular vectors."""

    mean: np.ndarray
    vectors: np.ndarray
    coefficients: np.ndarray
    """Of each source on the vectors, and last its time shift."""


def reduce_phases(
    phases: np.ndarray, knots: np.ndarray, weight: np.ndarray, count: int
) -> Reduction:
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
    return Reduction(mean, vectors, np.column_stack([left * singular_values, shifts[:, 0]]))


def place_coarse_bank(
    in_band: Reduction, coefficients: np.ndarray, band: SubBand, spacing: float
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


def place_inspiral_bank(in_band: Reduction, coefficients: np.ndarray, spacing: float) -> np.ndarray:
    """Lay rows of templates along the chirp mass, as many side by side as the sources need.

    Hours of inspiral tell chirp masses apart so well that most nodes of a lattice hold no source.
    """
    along, across = in_band.coefficients[:, :2].T
    length = TEMPLATES_PER_GROUP * spacing
    steps = (np.arange(TEMPLATES_PER_GROUP) - (TEMPLATES_PER_GROUP - 1) / 2) * spacing
    groups = []
    for centre in np.arange(along.min() + length / 2, along.max() + length / 2, length):
        near = np.argpartition(abs(along - centre), LOCAL_FIT_SOURCES)[:LOCAL_FIT_SOURCES]
        offsets = along[near] - centre
        aside = across[near] - np.polyval(np.polyfit(offsets, across[near], 2), offsets)
        fit = np.linalg.lstsq(_local_terms(offsets, aside), coefficients[near])[0]
        least, most = np.quantile(aside, COVERED_QUANTILES)
        count = max(round((most - least) / spacing), 1)
        rows = (least + most) / 2 + (np.arange(count) - (count - 1) / 2) * spacing
        groups += [_local_terms(steps, np.full(len(steps), row)) @ fit for row in rows]
    return np.array(groups)


def _local_terms(along: np.ndarray, aside: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(along)), along, along**2, aside, along * aside])
