"""Make a training set with PyCBC."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.bands.layout import BANDS, Band
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import Whitened, whiten
from pycbc_dlwave.family.basis import WIDEST_PRIOR, Family
from pycbc_dlwave.io.noise_curves import MODEL_BAND, MODEL_DELTA_F
from pycbc_dlwave.simulation.events import Cosmological, Reach
from pycbc_dlwave.simulation.family import decompose_on_one_clock
from pycbc_dlwave.simulation.network import true_psd
from pycbc_dlwave.simulation.population import (
    APPROXIMANT,
    PARAMETERS,
    Population,
    Source,
    log_uniform,
)
from pycbc_dlwave.simulation.waveforms import has_tides
from pycbc_dlwave.training.dataset import SPLITS, Dataset, Split, divide
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

MAX_BASIS_MISMATCH = 3e-3
"""A source that the basis holds less well would teach the networks the basis's error."""
MAX_MISSED_SHARE = 0.01
LEAST_MISSES = 3
"""A family of whole signals may pass over this share of its sources, and at least this many.
IMRPhenomXAS_NRTidalv3 has a wild phase in a few heavy binaries with extreme tides."""
PROJECTION_SNR = 1000
"""A source is fitted as the finder would fit one this loud."""
OUT_OF_BAND_WEIGHT = 1e-9
"""A little weight everywhere keeps a fit tame outside the band."""
SETTLING_SECONDS = 4
"""Whitened noise is dropped this near the data's ends and gaps."""
MIN_NOISE_SECONDS = round(BANDS[0].span.duration / min(SPLITS.values())) + 2 * SETTLING_SECONDS
"""This gives the smallest split one window of the longest band."""
MAX_STORED_NOISE = 6e4
"""Real noise is stored in float16, which ends just above this."""
DETECTED_SNR = (8, 100)
"""Redshifted sources are those at these network SNRs, evenly in the log."""
MAX_DRAWS = 1000
"""If so many in a row are redshifted out of the family, nearly all of the population is."""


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

    def _refit(self, fit: np.ndarray, offset: np.ndarray, sounding: np.ndarray) -> np.ndarray:
        """Fit again below the cut-off alone, and leave to the prior what that does not decide."""
        family = self._family
        prior = family.mass_bin(fit), WIDEST_PRIOR
        precision = np.pad(family.prior_precision[prior], (0, 1))
        mean = np.append(family.prior_mean[prior], 0)
        weighted = self._design.T * (PROJECTION_SNR**2 * self._weight * sounding)
        curvature = weighted @ self._design + precision
        return mean + np.linalg.solve(curvature, weighted @ (offset - self._design @ mean))

    def project(self, source: Source) -> Projection:
        """Return the coefficients and derived parameters of a source that merges at time zero."""
        family = self._family
        phase, amplitude = decompose_on_one_clock(source, family.knots)
        offset = phase - family.phases[0]
        sounding = np.log(family.knots) < amplitude[0]
        fit = self._inverse @ offset
        if family.holds_whole_signals:  # Its heavy sources end in the middle of the band.
            fit = self._refit(fit, offset, sounding)
        coefficients = fit[:-1]  # The last is a constant phase.
        error = offset - self._design @ fit
        mismatch = self._weight[sounding] @ error[sounding] ** 2 / 2
        derived = np.concatenate([[source.chirp_mass ** (-5 / 3), coefficients[-1]], amplitude])
        return Projection(coefficients, derived, float(mismatch))


def network_curve(curves: Mapping[str, Psd]) -> Psd:
    """Return the PSD of the one detector that several add up to, if a signal is as loud in each."""
    frequencies = np.arange(MODEL_BAND.low, MODEL_BAND.high, MODEL_DELTA_F)
    inverse = np.sum([1 / true_psd(curve, frequencies) for curve in curves.values()], axis=0)
    origin = ", ".join(f"{detector}: {curve.origin}" for detector, curve in curves.items())
    return Psd(frequencies, 1 / inverse, origin)


def _draw_redshifted(
    population: Population, reach: Reach, family: Family, rng: np.random.Generator
) -> Source:
    """Draw a source that a network detects, and that redshift leaves within the family."""
    _, heaviest = family.mass_range
    for _ in range(MAX_DRAWS):
        snr = float(log_uniform(rng, *DETECTED_SNR))
        source = Cosmological(population).draw(rng, reach, snr).source
        if source.mass1 <= heaviest:
            return source
    raise InputError(
        f"redshift takes masses of {population.mass[0]:g} to {population.mass[1]:g} beyond the "
        f"finder's {heaviest:g}; lower the mass range"
    )


def _held_sources(
    projector: Projector,
    draw: Callable[[np.random.Generator], Source],
    misses: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Source, Projection]]:
    """Yield sources that the basis holds, and pass over at most ``misses`` that it does not."""
    while True:
        source = draw(rng)
        projection = projector.project(source)
        if projection.mismatch <= MAX_BASIS_MISMATCH:
            yield source, projection
        elif misses:
            misses -= 1
        else:
            raise InputError(
                f"the reduced basis misses {source} by a mismatch of {projection.mismatch:.2g}; "
                f"narrow the ranges, or choose an approximant nearer {APPROXIMANT}"
            )


def make_dataset(
    family: Family,
    population: Population,
    size: int,
    psd: Psd | None,
    band: FrequencyBand,
    noise: Strain | None,
    rng: np.random.Generator,
    reach: Reach | None = None,
) -> Dataset:
    """Draw ``size`` sources. With real ``noise``, the PSD defaults to that noise's own.

    With a network's ``reach``, they are redshifted as those that it detects are.
    """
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

    draw = partial(_draw_redshifted, population, reach, family) if reach else population.draw
    misses = max(int(MAX_MISSED_SHARE * size), LEAST_MISSES) if family.holds_whole_signals else 0
    sources = _held_sources(Projector(family, psd, band), draw, misses, rng)
    parameters = np.empty((size, len(PARAMETERS)), np.float32)
    coefficients = np.empty((size, family.n_coefficients), np.float32)
    derived = np.empty((size, family.member_derived.shape[1]), np.float32)
    worst_mismatch = 0.0
    for row in tqdm(range(size), unit="source", disable=None):
        source, projection = next(sources)
        parameters[row] = [getattr(source, name) for name in PARAMETERS]
        coefficients[row] = projection.coefficients
        derived[row] = projection.derived
        worst_mismatch = max(worst_mismatch, projection.mismatch)

    splits = {}
    for name, rows in divide(size).items():
        own_noise = {key: samples[divide(len(samples))[name]] for key, samples in bands.items()}
        splits[name] = Split(parameters[rows], coefficients[rows], derived[rows], own_noise)
    card = {**asdict(population), "worst_basis_mismatch": worst_mismatch}
    if reach:
        card["redshifted_for"] = list(reach.horizons)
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
