"""The posterior file, which PyCBC's inference tools read. docs/parameters.md gives its layout."""

import pickle
from dataclasses import fields
from io import StringIO
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    all_datasets,
    check_hdf_name,
    create_hdf,
    open_hdf,
    read_arrays,
    read_json,
    write_arrays,
    write_json,
    write_label,
)
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.inference.observations import Observation
from pycbc_dlwave.inference.options import MAX_SAMPLES
from pycbc_dlwave.inference.result import Posterior
from pycbc_dlwave.inference.sky_map import SkyMap
from pycbc_dlwave.simulation.population import APPROXIMANT, PARAMETERS, REFERENCE_HZ
from pycbc_dlwave.types.span import Span

KIND = "posterior"
FORMAT_VERSION = 2
_NUMBERS = ("efficiency", "effective_samples", "log_evidence", "log_evidence_error", "snr")
_SETTINGS = ("method", "prior", "approximant", "notes", "provenance", "class_probabilities")
_OF_A_DETECTOR = ("detector", "channel", "span")
_NUMBERS_OF_A_DETECTOR = ("merger_time", "sample_rate", "strain_scale")
_PLACED = ("ra", "dec", "distance", "inclination", "polarization", "coa_phase")
_UNPLACED = ("effective_distance", "distance_over_scale")


def write_posterior(path: PathLike, posterior: Posterior) -> None:
    """Write a posterior file, never over one of its own inputs."""
    check_hdf_name(path)
    stamp = posterior.heterodyne.family.stamp
    inputs = posterior.provenance["input_files"]
    with create_hdf(path, KIND, FORMAT_VERSION, stamp, inputs) as file:
        numbers = (*_NUMBERS, "eccentric_log_odds")
        file.attrs.update({name: getattr(posterior, name) for name in numbers})
        settings = {name: getattr(posterior, name) for name in _SETTINGS}
        settings["observations"] = [
            {name: getattr(each, name) for name in _OF_A_DETECTOR}
            for each in posterior.observations
        ]
        write_json(file, "settings", settings)
        for index, observation in enumerate(posterior.observations):
            group = file.create_group(f"observations/{index}")
            group.attrs.update(
                {name: getattr(observation, name) for name in _NUMBERS_OF_A_DETECTOR}
            )
            observation.summary.write(group)
        if posterior.sky_map is not None:
            arrays = {each.name: getattr(posterior.sky_map, each.name) for each in fields(SkyMap)}
            write_arrays(file.create_group("sky_map"), arrays)
        _write_for_pycbc(file, posterior)


def _write_for_pycbc(file: h5py.File, posterior: Posterior) -> None:
    """Write the samples, and what PyCBC and PESummary look for. Only the samples are read back."""
    samples = posterior.samples
    unknown = np.full(len(samples["tc"]), np.nan)
    group = file.create_group("samples")
    write_arrays(
        group, {"loglikelihood": samples.get("loglr", unknown), "logprior": unknown} | samples
    )
    group.attrs["lognl"] = 0.0

    is_placed = "ra" in samples
    names = [*PARAMETERS, "eccentricity", "tc", *(_PLACED if is_placed else _UNPLACED)]
    fixed = ("ra", "dec") if is_placed and posterior.sky_map is None else ()
    variable = [name for name in names if name in samples and name not in fixed]
    write_label(file, "tc_frame", "geocentre" if is_placed else "detector")
    # PESummary asks PyCBC for the run's configuration, which PyCBC stores as a pickled text.
    configuration = StringIO(f"[static_params]\napproximant = {posterior.approximant}\n")
    pickled = np.frombuffer(pickle.dumps(configuration), np.uint8)
    write_arrays(file.create_group("config_file"), {"0": pickled})
    # PyCBC needs these as `str`.
    file.attrs.update(
        filetype="posterior_file",
        model="dlwave",
        variable_params=variable,
        sampling_params=variable,
        static_params=["approximant", "f_ref"],
        approximant=posterior.approximant,
        f_ref=float(REFERENCE_HZ),
        dlog_evidence=posterior.log_evidence_error,
    )


def read_posterior(path: PathLike, family: Family) -> Posterior:
    """Read a posterior file of any format version."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        is_version_1 = file.attrs["format_version"] == 1
        _check_sizes(path, file)
        settings = read_json(file, "settings")
        samples = read_arrays(file["samples"])
        read_rest = _read_version_1 if is_version_1 else _read_version_2
        return Posterior(
            method=settings["method"],
            notes=tuple(settings["notes"]),
            provenance=settings["provenance"],
            **{name: file.attrs[name].item() for name in _NUMBERS},
            **read_rest(file, settings, samples, family),
        )


def _read_version_2(
    file: h5py.File, settings: dict[str, Any], samples: dict[str, np.ndarray], family: Family
) -> dict[str, Any]:
    observations = []
    for index, described in enumerate(settings["observations"]):
        group = file[f"observations/{index}"]
        observation = Observation(
            detector=described["detector"],
            channel=described["channel"],
            summary=SummaryData.read(group, family),
            span=Span(*described["span"]),
            **{name: group.attrs[name].item() for name in _NUMBERS_OF_A_DETECTOR},
        )
        observations.append(observation)
    del samples["loglikelihood"]
    if np.isnan(samples["logprior"]).all():
        del samples["logprior"]
    return {
        "samples": samples,
        "prior": settings["prior"],
        "approximant": settings["approximant"],
        "observations": tuple(observations),
        "class_probabilities": settings["class_probabilities"],
        "eccentric_log_odds": file.attrs["eccentric_log_odds"].item(),
        "sky_map": SkyMap(**read_arrays(file["sky_map"])) if "sky_map" in file else None,
    }


def _read_version_1(
    file: h5py.File, settings: dict[str, Any], samples: dict[str, np.ndarray], family: Family
) -> dict[str, Any]:
    """There, ``distance`` is the effective distance, and ``tc`` the arrival at the one detector."""

    def renamed(values: dict[str, Any]) -> dict[str, Any]:
        return {"effective_distance" if x == "distance" else x: values[x] for x in values}

    observation = Observation(
        detector="",
        channel=settings["channel"],
        summary=SummaryData.read(file["heterodyne"], family),
        merger_time=file.attrs["reference_time"].item(),
        span=Span(*settings["span"]),
        sample_rate=file.attrs["sample_rate"].item(),
        strain_scale=file.attrs["strain_scale"].item(),
    )
    return {
        "samples": renamed(samples),
        "prior": renamed(settings["prior"]),
        "approximant": APPROXIMANT,
        "observations": (observation,),
    }


def _check_sizes(path: PathLike, file: h5py.File) -> None:
    """Refuse an array before it is read: a tiny file can claim any number of rows."""
    for stored in all_datasets(file).values():
        if stored.size > MAX_SAMPLES:
            raise InputError(
                f"{path} is damaged: {stored.name} claims {stored.size:,} values, and a posterior "
                f"has at most {MAX_SAMPLES:,}; estimate it again"
            )
