"""Make a training set with PyCBC."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np
from tqdm import tqdm

from pycbc_dlwave.bands.layout import BANDS
from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.conditioning.screening import mark_missing
from pycbc_dlwave.conditioning.whitening import whiten
from pycbc_dlwave.family.file import load_family
from pycbc_dlwave.simulation.family import decompose
from pycbc_dlwave.simulation.population import PARAMETERS, Population
from pycbc_dlwave.simulation.waveforms import has_tides
from pycbc_dlwave.training.dataset import SPLITS, Dataset, Split, divide
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.strain import Strain

MAX_BASIS_MISMATCH = 3e-3
SETTLING_SECONDS = 4
"""Whitened noise is dropped this near the data's ends and gaps."""
MIN_NOISE_SECONDS = round(BANDS[0].span.duration / min(SPLITS.values())) + 2 * SETTLING_SECONDS


def make_dataset(
    population: Population,
    size: int,
    psd: Psd | None,
    band: FrequencyBand,
    noise: Strain | None,
    rng: np.random.Generator,
) -> Dataset:
    """Draw ``size`` sources. With real ``noise``, the curve defaults to that noise's own."""
    if not has_tides(population.approximant):
        population = replace(population, tidal_deformability=(0, 0))
    bands: dict[str, np.ndarray] = {}
    if noise is not None:
        psd, band, bands = _whitened_bands(noise, psd, band)
    assert psd is not None
    psd = psd.usable_in(band)
    project = projector(psd, band)

    rows = []
    for _ in tqdm(range(size), unit="source", disable=None):
        source = population.draw(rng)
        coefficients, derived, mismatch = project(
            source.chirp_mass, *decompose(source, load_family().knots)
        )
        if mismatch > MAX_BASIS_MISMATCH:
            raise InputError(
                f"the reduced basis misses {source} by a mismatch of {mismatch:.2g}; narrow the "
                "ranges, or choose an approximant nearer IMRPhenomD_NRTidal"
            )
        rows.append(
            np.concatenate(
                [[getattr(source, name) for name in PARAMETERS], coefficients, derived, [mismatch]]
            )
        )
    edges = np.cumsum([len(PARAMETERS), len(coefficients), len(derived)])
    parameters, coefficients, derived, mismatches = np.split(
        np.array(rows, np.float32), edges, axis=1
    )

    splits = {
        name: Split(
            parameters[part],
            coefficients[part],
            derived[part],
            {key: samples[divide(len(samples))[name]] for key, samples in bands.items()},
        )
        for name, part in divide(size).items()
    }
    card = {**asdict(population), "worst_basis_mismatch": float(mismatches.max())}
    return Dataset(splits, psd, band, card)


def projector(
    psd: Psd, band: FrequencyBand
) -> Callable[[float, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, float]]:
    """Return the map from a decomposed waveform to its coordinates, traits and phase mismatch."""
    family = load_family()
    inside = (family.knots >= band.low) & (family.knots <= band.high)
    weight = family.knots ** (-4 / 3) / psd.at(family.knots) * inside
    weight /= weight.sum()
    design = np.vstack([family.phases[1:], np.ones(len(weight))]).T
    # A little weight everywhere keeps the fit tame outside the band.
    root = np.sqrt(weight + 1e-9)
    inverse = np.linalg.pinv(design * root[:, None]) * root

    def project(
        chirp_mass: float, phase: np.ndarray, amplitude: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        coefficients = inverse @ (phase - family.phases[0])
        error = phase - family.phases[0] - design @ coefficients
        mismatch = weight @ (error**2 * (np.log(family.knots) < amplitude[0])) / 2
        derived = np.concatenate([[chirp_mass ** (-5 / 3), coefficients[-2]], amplitude])
        return coefficients[:-1], derived, float(mismatch)

    return project


def _whitened_bands(
    noise: Strain, psd: Psd | None, band: FrequencyBand
) -> tuple[Psd, FrequencyBand, dict[str, np.ndarray]]:
    """Whiten real noise, glitches and all, close its gaps, and resample it for each band."""
    data = whiten(mark_missing(noise, noise_free=False), band, psd and psd.usable_in(band))
    seconds, rate = int(noise.duration), noise.sample_rate
    whole = data.presence[: seconds * rate].reshape(seconds, rate).min(axis=1) == 1
    reach = 2 * SETTLING_SECONDS - 1
    settled = np.convolve(whole, np.ones(reach), "same") == reach
    if settled.sum() + 2 * SETTLING_SECONDS < MIN_NOISE_SECONDS:
        raise InputError(
            f"the noise has {settled.sum()} usable seconds, and each split needs a whole window; "
            f"give {MIN_NOISE_SECONDS} s or more"
        )
    spectrum, whitener = np.pad(data.spectrum, (data.whitener.bins.start, 0)), data.whitener
    bands = {}
    for target in BANDS:
        gain = target.low_pass(np.arange(len(spectrum)) / whitener.duration)
        samples = np.fft.irfft(spectrum * gain, target.sample_rate * whitener.duration)
        samples = samples[: seconds * target.sample_rate].reshape(seconds, -1)[settled]
        bands[target.name] = (
            (samples.ravel() * np.sqrt(target.sample_rate / rate))
            .clip(-6e4, 6e4)
            .astype(np.float16)
        )
    return whitener.psd, whitener.band, bands
