"""The posterior file, which PyCBC's inference tools read. docs/parameters.md gives its layout."""

import h5py

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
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
from pycbc_dlwave.inference.options import MAX_SAMPLES
from pycbc_dlwave.inference.result import INTRINSIC, Posterior, distance_name
from pycbc_dlwave.simulation.population import APPROXIMANT
from pycbc_dlwave.types.span import Span

KIND = "posterior"
FORMAT_VERSION = 2
_NUMBERS = (
    "efficiency",
    "effective_samples",
    "log_evidence",
    "log_evidence_error",
    "snr",
    "reference_time",
    "sample_rate",
    "strain_scale",
)
_SETTINGS = ("method", "prior", "channel", "notes", "span", "provenance")


def write_posterior(path: PathLike, posterior: Posterior) -> None:
    """Write a posterior file, never over one of its own inputs."""
    check_hdf_name(path)
    stamp = posterior.heterodyne.family.stamp
    inputs = posterior.provenance["input_files"]
    with create_hdf(path, KIND, FORMAT_VERSION, stamp, inputs) as file:
        file.attrs.update({name: getattr(posterior, name) for name in _NUMBERS})
        write_json(file, "settings", {name: getattr(posterior, name) for name in _SETTINGS})
        write_arrays(file.create_group("samples"), posterior.samples)
        posterior.heterodyne.write(file.create_group("heterodyne"))
        # Elsewhere these two names mean the luminosity distance, and the time at the geocentre.
        write_label(file, "distance_kind", "effective")
        write_label(file, "tc_frame", "detector")
        # PyCBC needs these as `str`. They are never read back.
        file.attrs.update(
            filetype="posterior_file",
            variable_params=[*INTRINSIC, "tc", distance_name(posterior.strain_scale)],
            static_params=["approximant"],
            approximant=APPROXIMANT,
        )


def read_posterior(path: PathLike, family: Family) -> Posterior:
    """Read a posterior file of any format version."""
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        _check_sizes(path, file)
        settings = read_json(file, "settings")
        return Posterior(
            samples=read_arrays(file["samples"]),
            method=settings["method"],
            prior=settings["prior"],
            channel=settings["channel"],
            notes=tuple(settings["notes"]),
            heterodyne=SummaryData.read(file["heterodyne"], family),
            span=Span(*settings["span"]),
            provenance=settings["provenance"],
            **{name: file.attrs[name].item() for name in _NUMBERS},
        )


def _check_sizes(path: PathLike, file: h5py.File) -> None:
    """Refuse an array before it is read: a tiny file can claim any number of rows."""
    names = [f"{group}/{name}" for group in ("samples", "heterodyne") for name in file[group]]
    for name in ("settings", *names):
        stored = file[name]
        if stored.size > MAX_SAMPLES:
            raise InputError(
                f"{path} is damaged: {stored.name} claims {stored.size:,} values, and a posterior "
                f"has at most {MAX_SAMPLES:,}; estimate it again"
            )
