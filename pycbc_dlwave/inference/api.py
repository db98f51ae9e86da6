"""From strain to the source's parameters."""

import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any, Unpack

import numpy as np
from pycbc import conversions

from pycbc_dlwave.common.errors import InputError, RunError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.provenance import provenance
from pycbc_dlwave.common.sampling import resample
from pycbc_dlwave.detection.options import AnalysisOptions, PsdLike, StrainLike, TimeLike
from pycbc_dlwave.extraction.api import extract
from pycbc_dlwave.extraction.network_result import Extractions
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.edges import Edge, find_edge, find_mass_edge, find_misfit
from pycbc_dlwave.inference.importance import Weighted
from pycbc_dlwave.inference.likelihood import Likelihood
from pycbc_dlwave.inference.methods import Estimator
from pycbc_dlwave.inference.options import (
    DEFAULT_METHOD,
    DEFAULT_SAMPLES,
    Method,
    check_estimate_options,
)
from pycbc_dlwave.inference.parameters import Sources, lighter_mass
from pycbc_dlwave.inference.prior import HORIZON_SNR, ExtrinsicPrior
from pycbc_dlwave.inference.proposal import Proposal
from pycbc_dlwave.inference.result import INTRINSIC, Posterior, distance_name
from pycbc_dlwave.io.detectors import is_network, open_network
from pycbc_dlwave.networks.model import Model, load_model, load_with_family
from pycbc_dlwave.networks.presets import PRIORS
from pycbc_dlwave.types.span import Span

WIDEST_PRIOR = PRIORS[0]
LEAST_SNR = 8
"""The networks were trained on signals from this SNR up."""
PART_SHARE = 0.9
"""The last part of a signal that has this share of its SNR stands for the whole."""


def estimate(
    strain: StrainLike | Extraction,
    trigger_time: TimeLike | None = None,
    psd: PsdLike | None = None,
    *,
    prior: PathLike = WIDEST_PRIOR,
    method: Method = DEFAULT_METHOD,
    samples: int = DEFAULT_SAMPLES,
    seed: int = 0,
    trust_prior: bool = False,
    channel: str | None = None,
    **options: Unpack[AnalysisOptions],
) -> Posterior:
    """Estimate the parameters of the binary neutron star in one detector's strain.

    Parameters
    ----------
    strain
        A PyCBC or gwpy ``TimeSeries``, a path or a list of paths, as for `extract`. Or an
        `Extraction`, which then stands in for ``trigger_time``, ``psd``, ``channel`` and
        ``options`` too.
    trigger_time
        GPS or UTC time of the merger, good to a second. Without it all the data are searched.
    psd
        The noise curve: a PyCBC model's name, a path or a ``FrequencySeries``. By default it is
        estimated from the data.
    prior
        ``high-spin``, ``low-spin``, or a model file from ``pycbc_dlwave_train --preset
        posterior``, whose prior is its dataset's.
    method
        ``flow`` samples the true posterior. ``bayesian`` and ``point`` are a network's quick
        answer, with errors and without.
    samples
        How many to return, at most 100,000. The flow draws until it has that many effective ones.
    seed
        Of the random draws, from 0 to 2**32 - 1.
    trust_prior
        The source is known to lie within the prior, as from its counterpart. A posterior is then
        given, with a note, even if it piles up at an edge, if a black hole would explain the signal
        better, or if the chi-squared is high.
    channel
        The channel or the detector to take, where there are several.
    **options
        ``asd``, ``psd_column``, ``psd_detector``, ``low_frequency_cutoff``,
        ``high_frequency_cutoff``, ``false_alarm_probability``, ``gates``, ``noise_free``,
        ``strain_scale`` and ``family``, as for `extract`.

    Returns
    -------
    Posterior
        Equally weighted samples, under PyCBC's names, with the quality of their sampling.

    Raises
    ------
    InputError
        If these data hold no detectable signal, or if its source seems to lie beyond the prior.
    RunError
        If the flow cannot sample the posterior well.

    Examples
    --------
    >>> posterior = estimate("data.gwf", trigger_time=1400000116, prior="low-spin")
    >>> low, high = posterior.interval("mchirp", 0.9)
    >>> posterior.write("posterior.hdf")
    """
    check_estimate_options(method, samples, seed)
    if isinstance(strain, Extractions):
        raise InputError(
            f"estimate takes one detector's result; give one of these, such as the loudest, "
            f"{strain.loudest_key}"
        )
    if isinstance(strain, Extraction):
        if trigger_time is not None or psd is not None or channel is not None or options:
            raise InputError("an extraction has its trigger time and settings; give it alone")
        model, family = load_with_family(prior, _family_for(prior, strain), PRIORS)
        event = _last_part(strain, family)
    else:
        opened = open_network(strain, channel)
        if is_network(strain, channel, opened):
            raise InputError(
                f"estimate takes one detector's strain; choose one of {', '.join(map(str, opened))}"
                " as the channel"
            )
        model, options["family"] = load_with_family(prior, options.get("family"), PRIORS)
        event = extract(strain, trigger_time, psd, channel=channel, **options)

    estimator = _make_estimator(model, event)
    misfit = find_misfit(event.snr, event.reduced_chi_squared)
    if misfit and not trust_prior:
        raise _beyond_prior(event, prior, misfit)
    rng = np.random.default_rng(seed)
    if method == "flow":
        weighted = estimator.sample_flow(samples, rng)
    else:
        weighted = estimator.survey(np.random.default_rng(0))
    if weighted is None or not estimator.holds_a_fit(weighted):
        raise _no_fit(event, prior, estimator)
    edge = find_edge(estimator.proposal, estimator.prior, weighted)
    if edge and edge.is_likely and not trust_prior:
        raise _beyond_prior(event, prior, f"{edge.reason}{_suggest_prior(event, prior)}")

    if method == "point":
        columns = _name_columns(estimator.predict_point(), event)
    elif method == "bayesian":
        columns = _name_columns(estimator.sample_bayesian(samples, rng), event)
    elif not weighted.suffices(samples):
        raise RunError(
            f"the flow could not sample the posterior of {_describe(event)} well: "
            f"{len(weighted.weights):,} draws gave {weighted.effective_samples:.0f} effective "
            "samples; try another seed, or fewer samples"
        )
    else:
        chosen = rng.permutation(resample(weighted.weights, samples, rng.random()))
        columns = _name_columns(weighted.draws.sources.take(chosen), event)
        columns["loglr"] = weighted.draws.loglr[chosen]

    choices = {"model": str(prior), "seed": seed, "trust_prior": trust_prior}
    return Posterior(
        samples=columns,
        method=method,
        prior=_prior_ranges(estimator, event),
        snr=event.snr,
        channel=event.channel,
        notes=(*event.notes, *_doubts(misfit, edge)),
        heterodyne=estimator.summary,
        reference_time=event.merger_time,
        span=event.span,
        sample_rate=event.sample_rate,
        strain_scale=event.strain_scale,
        provenance=_provenance(event, model, choices),
        style=event.style,
        **(_quality(weighted) if method == "flow" else {}),
    )


def _family_for(prior: PathLike, event: Extraction) -> Family | None:
    """Return a result's family if the prior's networks are of it, and else None, for their own."""
    return event.family if load_model(prior, PRIORS).family_stamp == event.family.stamp else None


def _last_part(event: Extraction, family: Family) -> Extraction:
    """Return what a result holds of the times and frequencies of the networks' family."""
    if event.family.stamp == family.stamp or event.heterodyne is None:
        return event
    summary = event.heterodyne.within(family)
    snr = event.snr * math.sqrt(summary.h_h.sum() / event.heterodyne.h_h.sum())
    if snr < min(LEAST_SNR, PART_SHARE * event.snr):
        raise InputError(
            f"the posterior is of a signal's last {family.duration:g} s above "
            f"{family.lowest_frequency:g} Hz, and there this one has an SNR of only "
            f"{snr:.1f}, of {event.snr:.1f} in all; at least {LEAST_SNR} is needed"
        )
    span = Span(max(event.span.start, event.merger_time - family.duration), event.span.end)
    notes = event.notes
    if snr < PART_SHARE * event.snr:
        notes += (f"the posterior is of the last {family.duration:g} s, at SNR {snr:.1f}",)
    return replace(event, family=family, heterodyne=summary, snr=snr, span=span, notes=notes)


def _own_signal(event: Extraction) -> SummaryData:
    """Return the summary data of a signal that these data show by themselves."""
    if event.heterodyne is None:
        causes = "; ".join([str(event), *event.notes])
        raise InputError(f"there are no parameters to estimate: {causes}")
    if event.significance_source:
        raise InputError(
            "there are no parameters to estimate: these data alone hold no detectable signal (SNR "
            f"{event.snr:.1f}), and the result has the significance of "
            f"{event.significance_source}; use the strain of a detector that finds it by itself"
        )
    return event.heterodyne


def _make_estimator(model: Model, event: Extraction) -> Estimator:
    summary = _own_signal(event)
    likelihood = Likelihood.of(summary, event.chirp_mass)
    # With an unknown scale, all distances are over that scale.
    is_scaled = math.isnan(event.strain_scale)
    distance = likelihood.reference_distance if is_scaled else event.effective_distance
    extrinsic_prior = ExtrinsicPrior(
        horizon=distance * event.snr / HORIZON_SNR,
        seconds=event.provenance.searched_span.duration,
    )
    return Estimator(model, summary, Proposal(likelihood, extrinsic_prior), event.snr)


def _doubts(misfit: str, edge: Edge | None) -> Iterator[str]:
    """Yield the notes on what spoke against the prior."""
    if misfit:
        yield f"the prior was trusted, although {misfit}"
    if edge and edge.is_likely:
        yield f"the prior was trusted, although {edge.reason}"
    elif edge:
        yield f"{edge.reason}; this posterior is for two neutron stars alone"


def _no_fit(event: Extraction, prior: PathLike, estimator: Estimator) -> InputError:
    mass_edge = find_mass_edge(estimator.prior.mass, event.chirp_mass)
    cause = f": {mass_edge}" if mass_edge else ""
    return InputError(
        f"sources of the prior {prior} ({estimator.prior}) do not fit {_describe(event)}{cause}"
        f"{_suggest_prior(event, prior)}"
    )


def _beyond_prior(event: Extraction, prior: PathLike, reason: str) -> InputError:
    return InputError(
        f"{_describe(event)} may lie beyond the prior {prior}, where its posterior would be sharp "
        f"and wrong: {reason}; if you know that it lies within the prior, give trust_prior=True or "
        "--trust-prior"
    )


def _describe(event: Extraction) -> str:
    return f"this signal (chirp mass {event.chirp_mass:.4f}, SNR {event.snr:.0f})"


def _suggest_prior(event: Extraction, prior: PathLike) -> str:
    """Suggest the widest prior, whose masses are the family's, unless it could do no better."""
    if prior == WIDEST_PRIOR or find_mass_edge(event.family.mass_range, event.chirp_mass):
        return ""
    return f"; try the prior {WIDEST_PRIOR}"


def _name_columns(sources: Sources, event: Extraction) -> dict[str, np.ndarray]:
    """Return the samples under PyCBC's names, with those that follow from them."""
    mass2 = lighter_mass(sources.mchirp, sources.q)
    mass1 = mass2 * sources.q
    return {name: getattr(sources, name) for name in INTRINSIC} | {
        "tc": event.merger_time + sources.delay,
        distance_name(event.strain_scale): sources.distance,
        "mass1": mass1,
        "mass2": mass2,
        "chi_eff": conversions.chi_eff(mass1, mass2, sources.spin1z, sources.spin2z),
        "lambda_tilde": conversions.lambda_tilde(mass1, mass2, sources.lambda1, sources.lambda2),
    }


def _prior_ranges(estimator: Estimator, event: Extraction) -> dict[str, list[float]]:
    ranges = {name: list(ends) for name, ends in asdict(estimator.prior).items()}
    ranges[distance_name(event.strain_scale)] = [0, estimator.proposal.extrinsic_prior.horizon]
    return ranges


def _quality(weighted: Weighted) -> dict[str, Any]:
    names = "efficiency", "effective_samples", "log_evidence", "log_evidence_error"
    return {name: getattr(weighted, name) for name in names}


def _provenance(event: Extraction, model: Model, choices: dict[str, Any]) -> dict[str, Any]:
    inputs = [*event.provenance.input_files, model.path]
    if event.path:
        inputs.append(str(event.path))
    ours = provenance(input_files=inputs, model_sha256=model.sha256, **choices)
    return event.provenance.plain() | ours
