"""From strain to the source's parameters."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike, TimeLike
from pycbc_dlwave.extraction.network_result import Extractions, input_files_of, members_of
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.inference.analysis import Analysis
from pycbc_dlwave.inference.approximants import load_approximant
from pycbc_dlwave.inference.choices import (
    choose_prior,
    require_detector,
    require_quick_model,
    require_tides,
)
from pycbc_dlwave.inference.columns import name_columns
from pycbc_dlwave.inference.importance import Weighted
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.options import (
    DEFAULT_APPROXIMANT,
    DEFAULT_METHOD,
    DEFAULT_SAMPLES,
    WIDEST_PRIOR,
    Method,
    check_estimate_options,
)
from pycbc_dlwave.inference.parameters import Range, Sources, take
from pycbc_dlwave.inference.result import CLASSES, Posterior
from pycbc_dlwave.inference.sampler import Draws
from pycbc_dlwave.inference.sky_map import SkyMap
from pycbc_dlwave.io.detectors import Channels

if TYPE_CHECKING:
    from pycbc_dlwave.networks.model import Model

QUICK_SAMPLES = 200
"""A quick method takes its checks, its sky map and its distances from so many effective samples."""


def estimate(
    strain: StrainLike | Mapping[str, StrainLike] | Extraction | Extractions,
    trigger_time: TimeLike | None = None,
    psd: PsdLike | None = None,
    *,
    prior: PathLike = WIDEST_PRIOR,
    ranges: Mapping[str, Range] | None = None,
    sky_position: tuple[float, float] | None = None,
    approximant: str = DEFAULT_APPROXIMANT,
    method: Method = DEFAULT_METHOD,
    samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    trust_prior: bool = False,
    channel: Channels = None,
    **options: Unpack[AnalysisOptions],
) -> Posterior:
    """Estimate the parameters of a merger, and its place on the sky, from the whole signal.

    Parameters
    ----------
    strain : TimeSeries, str, Path, list, dict, Extraction or Extractions
        One detector's or a network's, as for `extract`. Or what `extract` returned, which then
        stands in for ``trigger_time``, ``psd``, ``channel`` and ``options`` too.
    trigger_time : float or str, optional
        GPS or UTC time of the merger, good to a second. Without it all the data are searched.
    psd : str, Path, FrequencySeries or dict, optional
        The noise curve: a PyCBC model's name, a path or a ``FrequencySeries``, or a dictionary of
        them by detector. By default it is estimated from the data.
    prior : str or Path, optional
        ``high-spin``, ``low-spin`` or ``et``; or a model file from ``pycbc_dlwave_train --preset
        posterior``, whose prior is its dataset's.
    ranges : dict, optional
        Narrower ranges for any parameters, as in ``{"distance": (30, 50), "q": (1, 2)}``.
    sky_position : pair of float, optional
        The right ascension and declination of a counterpart, in radians. They are then fixed.
    approximant : str, optional
        Any aligned-spin model of the dominant mode that LAL makes on a sequence of frequencies.
    method : {"flow", "bayesian", "point"}, optional
        ``flow`` samples the true posterior. In ``bayesian`` and ``point`` a network gives the mass
        ratio, spins and tides, with errors and without.
    samples : int, optional
        How many to return, at most 100,000. The flow draws until it has that many effective ones.
    seed : int, optional
        Of the random draws, from 0 to 2**32 - 1.
    trust_prior : bool, optional
        The source is known to lie within the prior, as from its counterpart. A posterior is then
        given, with a note, even if it piles up at an edge, if a wider prior would explain the
        signal better, or if the chi-squared is high.
    channel : str or list of str, optional
        The channels or the detectors to take, where there are several.
    **options
        ``asd``, ``psd_column``, ``psd_detector``, ``low_frequency_cutoff``,
        ``high_frequency_cutoff``, ``false_alarm_probability``, ``gates``, ``noise_free``,
        ``strain_scale`` and ``family``, as for `extract`.

    Returns
    -------
    Posterior
        Equally weighted samples, under PyCBC's names, with a sky map and the sampling's quality.

    Raises
    ------
    InputError
        If these data hold no detectable signal, or if its source seems to lie beyond the prior.
    RunError
        If the flow cannot sample the posterior well.

    Examples
    --------
    >>> posterior = pycbc_dlwave.estimate({"H1": hanford, "L1": livingston}, trigger_time)
    >>> near, far = posterior.interval("distance", 0.9)
    """
    check_estimate_options(method, samples, seed)
    chosen = choose_prior(prior, ranges or {}, sky_position)
    require_tides(load_approximant(approximant), chosen)
    networks = None if method == "flow" else require_quick_model(prior, ranges or {}, method)
    if isinstance(strain, Extraction | Extractions):
        if trigger_time is not None or psd is not None or channel is not None or options:
            raise InputError("an extraction has its trigger time and settings; give it alone")
        result = strain
    else:
        from pycbc_dlwave.extraction.api import extract

        result = extract(strain, trigger_time, psd, channel=channel, **options)  # type: ignore[arg-type,misc]

    likelihood = Likelihood.of(result, approximant)
    require_detector(likelihood, ranges or {}, sky_position)
    loudest = max(members_of(result), key=lambda member: member.snr)
    name = f"{prior} within those ranges" if ranges else str(prior)
    analysis = Analysis(likelihood, chosen, name, loudest.provenance.searched_span)
    rng = np.random.default_rng(seed)
    survey = analysis.survey()
    mesh = analysis.map_sky(survey)
    found = analysis.sample(survey, mesh, samples if method == "flow" else QUICK_SAMPLES, rng)
    doubts = analysis.doubts(survey, found, trust_prior=trust_prior)

    draws = take(found.draws, rng.permutation(resample(found.weights, samples, rng.random())))
    if networks is None:
        columns = name_columns(draws.sources, likelihood) | {"loglr": draws.loglr}
        columns["logprior"] = analysis.prior.log_density(draws.sources)
    else:
        from pycbc_dlwave.inference.quick import network_sources

        if survey.is_eccentric:
            raise InputError(
                f"{analysis} is of an eccentric orbit, which the {method} method's network has not "
                "been trained on; use the flow method"
            )
        places = draws.sources if method == "bayesian" else _typical(found)
        sources = network_sources(
            *networks, likelihood, places, rng if method == "bayesian" else None
        )
        columns = name_columns(sources, likelihood)

    shares = np.bincount(found.draws.stars, found.weights, len(CLASSES))
    choices = {"model": str(prior), "seed": seed, "trust_prior": trust_prior}
    ranges_used = analysis.ranges
    if not likelihood.approximant.has_tides:
        ranges_used |= dict.fromkeys(["lambda1", "lambda2"], (0.0, 0.0))
    return Posterior(
        samples=columns,
        method=method,
        prior={name: list(ends) for name, ends in ranges_used.items()},
        approximant=approximant,
        snr=result.snr,
        notes=(*result.notes, *doubts),
        observations=likelihood.observations,
        provenance=loudest.provenance.plain()
        | _provenance(result, networks[0] if networks else None, choices),
        class_probabilities=dict(zip(CLASSES, shares[::-1].tolist(), strict=True)),
        eccentric_log_odds=survey.eccentric_log_odds,
        sky_map=SkyMap.of(mesh, chosen, found.draws.pixel, found.weights)
        if mesh and likelihood.detectors
        else None,
        style=loudest.style,
        **(_quality(found, likelihood) if method == "flow" else {}),
    )


def _typical(found: Weighted[Draws]) -> Sources:
    """Return one source: at the median distance, among those in the likeliest part of the sky."""
    draws = take(found.draws, resample(found.weights, QUICK_SAMPLES, offset=1 / 2))
    sources = draws.sources
    directions = np.array([np.cos(sources.dec) * np.exp(1j * sources.ra), np.sin(sources.dec)])
    nearness = (directions.conj().T @ directions).real
    crowding = np.quantile(nearness, 0.9, axis=1)
    central = np.flatnonzero(crowding >= np.quantile(crowding, 0.75))
    distances = sources.orientations.distance
    return take(
        sources, central[np.argmin(abs(distances[central] - np.median(distances)), keepdims=True)]
    )


def _quality(found: Weighted[Draws], likelihood: Likelihood) -> dict[str, Any]:
    names = ["efficiency", "effective_samples"]
    if not math.isnan(likelihood.observations[0].strain_scale):
        names += ["log_evidence", "log_evidence_error"]
    return {name: getattr(found, name) for name in names}


def _provenance(
    result: Extraction | Extractions, model: "Model | None", choices: dict[str, Any]
) -> dict[str, Any]:
    inputs = [*input_files_of(result), result.path, model and model.path]
    return provenance(
        input_files=list(dict.fromkeys(str(name) for name in inputs if name)),
        model_sha256=model.sha256 if model else "",
        **choices,
    )
