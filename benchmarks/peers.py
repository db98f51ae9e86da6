"""PyCBC's ways to a template, for benchmarks/speed.py."""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pycbc.psd
from pycbc import DYN_RANGE_FAC, conversions
from pycbc.filter import matched_filter, sigma
from pycbc.live import snr_optimizer
from pycbc.types import TimeSeries
from pycbc.waveform import get_fd_waveform

from pycbc_dlwave.simulation.population import APPROXIMANT, Source
from pycbc_dlwave.types.strain import Strain

LOW_HZ, HIGH_HZ = 24, 2048
# pycbc_optimize_snr's own defaults, for neutron stars.
CHIRP_TIME_HZ, CHIRP_TIME_WINDOW, MAX_SPIN = 20, 2, 0.4


def _data(strain: Strain, low: float = 10) -> Any:
    """Return the data's spectrum with the true PSD, in PyCBC's usual scale and precision."""
    samples = (strain.samples * DYN_RANGE_FAC).astype(np.float32)
    data = TimeSeries(samples, 1 / strain.sample_rate).to_frequencyseries()
    psd = pycbc.psd.EinsteinTelescopeP1600143(len(data), data.delta_f, low) * DYN_RANGE_FAC**2
    psd.data[psd.numpy() == 0] = np.inf
    data.psd = psd.astype(np.float32)
    return data


def _filter(data: Any, parameters: dict[str, Any], low: float = LOW_HZ) -> tuple[Any, Any]:
    grid = {"delta_f": data.delta_f, "f_lower": low, "f_final": HIGH_HZ}
    template = get_fd_waveform(distance=1 / DYN_RANGE_FAC, **grid, **parameters)[0]
    template.resize(len(data))
    template = template.astype(np.complex64)
    return template, matched_filter(template, data, data.psd, low)


def template_job(strain: Strain, source: Source) -> Callable[[], Any]:
    """Return a job that generates and filters one template; the data's transform is not in it."""
    data = _data(strain)
    return lambda: _filter(data, source.parameters())


def whole_template_job(strains: Iterable[Strain], source: Source, low: float) -> Callable[[], Any]:
    """Return a job that generates one template from ``low`` Hz, and filters each strain with it."""
    first, *others = (_data(strain, low) for strain in strains)

    def job() -> list[Any]:
        template, snr = _filter(first, source.parameters(), low)
        return [snr, *(matched_filter(template, data, data.psd, low) for data in others)]

    return job


def _optimise(strain: Strain, source: Source, merger: float) -> np.ndarray:
    parser = argparse.ArgumentParser()
    snr_optimizer.insert_snr_optimizer_options(parser)
    options = parser.parse_args([], argparse.Namespace(cores=None))
    snr_optimizer.check_snr_optimizer_options(options, parser)

    chirp_time = conversions.tau0_from_mchirp(source.chirp_mass, CHIRP_TIME_HZ)
    window = chirp_time + CHIRP_TIME_WINDOW, chirp_time - CHIRP_TIME_WINDOW
    masses = [conversions.mchirp_from_tau0(tau, CHIRP_TIME_HZ) for tau in window]
    lightest = snr_optimizer.MIN_CPT_MASS
    heaviest = conversions.mass2_from_mchirp_mass1(masses[1], lightest)
    spins = [(-spin, spin) for spin in (MAX_SPIN if heaviest < 3 else 0.9, MAX_SPIN)]
    eta = conversions.eta_from_mass1_mass2(heaviest, lightest), 0.24999999999
    bounds = {"mchirp": masses, "eta": eta, "spin1z": spins[0], "spin2z": spins[1]}
    data = _data(strain)
    grid = len(data), APPROXIMANT, LOW_HZ, HIGH_HZ, data.delta_f, strain.sample_rate
    np.random.seed(int(options.snr_opt_seed))  # noqa: NPY002 (PyCBC draws from it)
    snr_optimizer.start_time = time.time()
    optimise = snr_optimizer.optimize_funcs[options.snr_opt_method]
    return optimise(bounds, options, [{"E1": data}, {"E1": merger}, ["E1"], *grid], None)


def optimised_waveform(strain: Strain, source: Source, merger: float) -> Strain:
    """Run ``pycbc.live.snr_optimizer`` round the true chirp mass and time, on every core."""
    # It forks its workers, which is only safe in a process where Keras has not run.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        chirp_mass, eta, spin1z, spin2z = pool.submit(_optimise, strain, source, merger).result()
    mass1 = conversions.mass1_from_mchirp_eta(chirp_mass, eta)
    mass2 = conversions.mass2_from_mchirp_eta(chirp_mass, eta)
    data, best = _data(strain), Source(mass1, mass2, spin1z, spin2z)
    # Extend it over our span, and place it between samples, so that neither counts against it.
    low = float(conversions.mchirp_from_tau0(105, 1) / chirp_mass) ** (5 / 8)
    template, _ = _filter(data, best.parameters(), low)
    frequencies = data.sample_frequencies.numpy().astype(float)
    terms = data.numpy() * template.numpy().conj() / data.psd.numpy()
    terms = terms * np.exp(2j * np.pi * frequencies * (merger - 0.05))
    fine = np.fft.ifft(terms, 32 * (len(terms) - 1), norm="forward")[
        : round(1.6 * strain.sample_rate)
    ]
    delay = merger - 0.05 + np.argmax(abs(fine)) / (16 * strain.sample_rate)
    scale = 4 * data.delta_f * fine[np.argmax(abs(fine))] / sigma(template, data.psd, low) ** 2
    spectrum = scale * template.numpy() * np.exp(-2j * np.pi * frequencies * delay)
    return strain.starting_at(0, np.fft.irfft(spectrum) * strain.sample_rate / DYN_RANGE_FAC)
