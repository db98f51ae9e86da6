"""Make a training set with PyCBC."""

from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.bands.layout import BANDS, Band
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import Whitened, whiten
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.simulation.family import decompose
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, Population, Source
from pycbc_dlwave.simulation.waveforms import has_tides
from pycbc_dlwave.training.dataset import SPLITS, Dataset, Split, divide
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

MAX_BASIS_MISMATCH = 3e-3
"""A source that the basis holds less well would teach the networks the basis's error."""
OUT_OF_BAND_WEIGHT = 1e-9
"""A little weight everywhere keeps a fit tame outside the band."""
SETTLING_SECONDS = 4
"""Whitened noise is dropped this near the data's ends and gaps."""
MIN_NOISE_SECONDS = round(BANDS[0].span.duration / min(SPLITS.values())) + 2 * SETTLING_SECONDS
"""This gives the smallest split one window of the longest band."""
MAX_STORED_NOISE = 6e4
"""Real noise is stored in float16, which ends just above this."""


class Projection(NamedTuple):
    """A source on a family's basis."""

    coefficients: np.ndarray
    derived: np.ndarray
    mismatch: float
    """From the phase that the basis misses, before the cut-off."""


class Projector:
    """Fits sources' phases with a family's basis, weighted by their SNR in one detector."""

    def __init__(self, family: Family, psd: Psd, band: FrequencyBand) -> None:
        self._family = family
        inside = (family.knots >= band.low) & (family.knots <= band.high)
        # The squared SNR is f^(-7/3) / PSD df, and the knots are evenly spaced in log f.
        weight = family.knots ** (-4 / 3) / psd.at(family.knots) * inside
        self._weight = weight / weight.sum()
        self._design = np.vstack([family.phases[1:], np.ones(len(weight))]).T
        root = np.sqrt(self._weight + OUT_OF_BAND_WEIGHT)
        self._inverse = np.linalg.pinv(self._design * root[:, None]) * root

    def project(self, source: Source) -> Projection:
        """Return the coefficients and derived parameters of a source that merges at time zero."""
        family = self._family
        phase, amplitude = decompose(source, family.knots)
        offset = phase - family.phases[0]
        fit = self._inverse @ offset
        coefficients = fit[:-1]  # The last is a constant phase.
        error = offset - self._design @ fit
        sounding = np.log(family.knots) < amplitude[0]
        mismatch = self._weight[sounding] @ error[sounding] ** 2 / 2
        derived = np.concatenate([[source.chirp_mass ** (-5 / 3), coefficients[-1]], amplitude])
        return Projection(coefficients, derived, float(mismatch))


def make_dataset(
    family: Family,
    population: Population,
    size: int,
    psd: Psd | None,
    band: FrequencyBand,
    noise: Strain | None,
    rng: np.random.Generator,
) -> Dataset:
    """Draw ``size`` sources. With real ``noise``, the PSD defaults to that noise's own."""
    if not has_tides(population.approximant):
        population = replace(population, tidal_deformability=(0, 0))
    if psd is not None:
        psd = psd.usable_in(band)
    bands = {}
    if noise is not None:
        whitened = whiten(mark_missing(noise, noise_free=False), band, psd)
        band = whitened.whitener.band
        psd = whitened.whitener.psd.usable_in(band)
        settled = _settled_seconds(whitened)
        bands = {each.name: _resample(whitened, each)[settled].ravel() for each in BANDS}
    if psd is None:
        raise InputError("a dataset needs a PSD, or real noise to estimate one from")

    projector = Projector(family, psd, band)
    parameters = np.empty((size, len(PARAMETERS)), np.float32)
    coefficients = np.empty((size, family.n_coefficients), np.float32)
    derived = np.empty((size, family.member_derived.shape[1]), np.float32)
    worst_mismatch = 0.0
    for row in tqdm(range(size), unit="source", disable=None):
        source = population.draw(rng)
        projection = projector.project(source)
        if not projection.mismatch <= MAX_BASIS_MISMATCH:
            raise InputError(
                f"the reduced basis misses {source} by a mismatch of {projection.mismatch:.2g}; "
                f"narrow the ranges, or choose an approximant nearer {APPROXIMANT}"
            )
        parameters[row] = [getattr(source, name) for name in PARAMETERS]
        coefficients[row] = projection.coefficients
        derived[row] = projection.derived
        worst_mismatch = max(worst_mismatch, projection.mismatch)

    splits = {}
    for name, rows in divide(size).items():
        own_noise = {key: samples[divide(len(samples))[name]] for key, samples in bands.items()}
        splits[name] = Split(parameters[rows], coefficients[rows], derived[rows], own_noise)
    card = {**asdict(population), "worst_basis_mismatch": worst_mismatch}
    return Dataset(family, splits, psd, band, card)


def _settled_seconds(noise: Whitened) -> np.ndarray:
    """Say which whole seconds lie far enough from the data's ends and gaps."""
    seconds = int(noise.strain.duration)
    mask = noise.mask[: seconds * noise.strain.sample_rate].reshape(seconds, -1)
    whole = mask.min(axis=1) == 1
    # The tapered second at an edge is the first of those that are dropped.
    reach = 2 * SETTLING_SECONDS - 1
    settled = np.convolve(whole, np.ones(reach), "same") == reach
    if settled.sum() + 2 * SETTLING_SECONDS < MIN_NOISE_SECONDS:
        raise InputError(
            f"the noise has {settled.sum()} usable seconds, and each split needs a whole window; "
            f"give {MIN_NOISE_SECONDS} s or more"
        )
    return settled


def _resample(noise: Whitened, band: Band) -> np.ndarray:
    """Return whitened noise, glitches and all, as a band holds it: (seconds, samples)."""
    whitener = noise.whitener
    in_band = noise.spectrum * band.low_pass(whitener.frequencies)
    spectrum = np.pad(in_band, (whitener.bins.start, 0))
    samples = np.fft.irfft(spectrum, band.sample_rate * whitener.duration)
    samples *= np.sqrt(band.sample_rate / whitener.sample_rate)
    by_second = samples.reshape(whitener.duration, -1)[: int(noise.strain.duration)]
    return by_second.clip(-MAX_STORED_NOISE, MAX_STORED_NOISE).astype(np.float16)
