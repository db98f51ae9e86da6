"""From strain to the source's parameters."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.options import DEFAULT_SAMPLES, METHODS, check_estimate_options
from pycbc_dlwave.extraction.api import extract
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.finder.significance import CHI_SQUARED_DEGREES, NOISE_CHI_SQUARED
from pycbc_dlwave.inference import methods
from pycbc_dlwave.inference.file import VARIABLE_PARAMETERS
from pycbc_dlwave.inference.likelihood import HORIZON_SNR, Likelihood
from pycbc_dlwave.inference.prior import lighter_mass
from pycbc_dlwave.inference.result import Posterior
from pycbc_dlwave.networks.model import Model, load_model
from pycbc_dlwave.networks.presets import PRIORS
from pycbc_dlwave.simulation.waveforms import spectra
from pycbc_dlwave.types.span import Span

logger = logging.getLogger(__name__)

QUALITY = ("efficiency", "effective_samples", "log_evidence", "log_evidence_error")


def estimate(
    strain: Any,
    trigger_time: Any = None,
    psd: Any = None,
    *,
    prior: PathLike = PRIORS[0],
    method: str = METHODS[0],
    samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    **options: Any,
) -> Posterior:
    """Estimate the parameters of the binary neutron star in one detector's strain.

    Parameters
    ----------
    strain, trigger_time, psd, options
        As for `extract`. An `Extraction` may stand in for them all.
    prior
        ``high-spin``, ``low-spin``, or a model file from ``pycbc_dlwave_train --preset
        posterior``, whose prior is its dataset's.
    method
        ``flow`` samples the true posterior. ``bayesian`` and ``point`` are a network's quick
        answer, with errors and without.
    samples
        How many to return. The flow draws until it has that many effective samples.
    seed
        Of the random draws.

    Raises
    ------
    InputError
        If there is no signal, if no source of the prior fits it, or if the posterior cannot be
        sampled well.

    """
    check_estimate_options(method, samples, seed)
    if isinstance(strain, Mapping):
        raise InputError("estimate takes one detector's strain; give one series of the dictionary")
    if isinstance(strain, Extraction) and (trigger_time, psd, options) != (None, None, {}):
        raise InputError("an extraction has its trigger time and settings; give it alone")
    model = load_model(prior, PRIORS)
    event = (
        strain if isinstance(strain, Extraction) else extract(strain, trigger_time, psd, **options)
    )
    if event.heterodyne is None:
        raise InputError(f"there are no parameters to estimate: {event}")

    ranges, horizon = methods.prior_of(model), event.effective_distance * event.snr / HORIZON_SNR
    searched = event.provenance.searched_span.duration
    likelihood = Likelihood(event.heterodyne, event.chirp_mass, horizon, searched, ranges, spectra)
    rng = np.random.default_rng(seed)
    signal = f"this signal (chirp mass {event.chirp_mass:.4f}, SNR {event.snr:.0f})"
    if not methods.prior_fits(model, likelihood, event.snr, rng):
        wider = "" if prior == PRIORS[0] else f"; try the prior {PRIORS[0]}"
        raise InputError(f"sources of the prior {prior} do not fit {signal}{wider}")
    if (drawn := _draw(model, method, likelihood, event, samples, rng)) is None:
        raise InputError(
            f"the posterior of {signal} could not be sampled well: it may lie at the edge of the "
            f"prior {prior}, or be too loud"
        )
    columns, quality = drawn

    waveform, origin = event.parts["waveform"](), event.provenance
    inputs = [*origin.input_files, model.path, *([str(event.path)] if event.path else [])]
    return Posterior(
        samples=columns,
        method=method,
        prior={name: list(ends) for name, ends in asdict(ranges).items()}
        | {"distance": [0, horizon]},
        **dict(zip(QUALITY, quality, strict=True)),
        snr=event.snr,
        channel=event.channel,
        notes=(*event.notes, *_doubts(event)),
        heterodyne=event.heterodyne,
        reference_time=event.merger_time,
        span=Span(*waveform.span),
        sample_rate=waveform.sample_rate,
        strain_scale=event.strain_scale,
        provenance=origin.plain()
        | {"input_files": inputs, "model": str(prior), "model_sha256": model.sha256, "seed": seed},
        style=event.style,
    )


def _draw(
    model: Model,
    method: str,
    likelihood: Likelihood,
    event: Extraction,
    count: int,
    rng: np.random.Generator,
) -> tuple[dict[str, np.ndarray], list[float]] | None:
    """Return the samples and their `QUALITY`, or None if they could not be trusted."""
    if method != "flow":
        data = likelihood.data
        rows = (
            methods.by_point(model, data)
            if method == "point"
            else methods.by_weights(model, data, count, rng)
        )
        return _named(rows, event.merger_time), [np.nan] * len(QUALITY)
    if (found := methods.by_flow(model, likelihood, event.snr, count, rng)) is None:
        return None
    chosen, effective = found.resampled(count, rng), found.effective_samples
    columns = _named(found.draws.parameters[chosen], event.merger_time)
    columns["loglr"], efficiency = (
        found.draws.log_likelihood[chosen],
        effective / len(found.weights),
    )
    return columns, [
        efficiency,
        effective,
        found.log_evidence,
        np.sqrt((1 - efficiency) / effective),
    ]


def _doubts(event: Extraction) -> Iterator[str]:
    if event.reduced_chi_squared * CHI_SQUARED_DEGREES > NOISE_CHI_SQUARED:
        doubt = (
            f"the reduced chi-squared is {event.reduced_chi_squared:.1f}, so the signal is not a "
            "circular binary with aligned spins, or the noise is not Gaussian; the errors assume "
            "both"
        )
        logger.warning(doubt)
        yield doubt


def _named(rows: np.ndarray, reference_time: float) -> dict[str, np.ndarray]:
    """Name the columns as PyCBC does, and add those that follow from them."""
    samples = dict(zip(VARIABLE_PARAMETERS, rows.T.copy(), strict=True))
    chirp_mass, q, spin1z, spin2z, lambda1, lambda2, delay, _ = rows.T
    lighter = lighter_mass(chirp_mass, q)
    return samples | {
        "tc": reference_time + delay,
        "mass1": lighter * q,
        "mass2": lighter,
        "chi_eff": (q * spin1z + spin2z) / (1 + q),
        "lambda_tilde": 16
        / 13
        * ((q + 12) * q**4 * lambda1 + (1 + 12 * q) * lambda2)
        / (1 + q) ** 5,
    }
