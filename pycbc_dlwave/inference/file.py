"""The posterior file, which PyCBC's inference tools read. docs/parameters.md gives its layout."""

import json
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, check_hdf_name, create_hdf, open_hdf
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.types.span import Span

KIND = "posterior"
FORMAT_VERSION = 1
VARIABLE_PARAMETERS = ("mchirp", "q", "spin1z", "spin2z", "lambda1", "lambda2", "tc", "distance")


@dataclass(frozen=True)
class Record:
    """Everything that a posterior holds."""

    samples: dict[str, np.ndarray]
    """Equally weighted, under PyCBC's names. The ``point`` method gives one."""
    method: str
    prior: dict[str, list[float]]
    """Each star's ranges, and the range of the effective distance in Mpc."""
    efficiency: float
    """Effective samples over all the draws made; NaN for the quick methods."""
    effective_samples: float
    log_evidence: float
    """Of a signal against Gaussian noise; NaN for the quick methods."""
    log_evidence_error: float
    snr: float
    channel: str
    notes: tuple[str, ...]
    """What a reader of the posterior should know, in words."""
    heterodyne: SummaryData
    reference_time: float
    """GPS time of the merger of the heterodyne's carrier."""
    span: Span
    sample_rate: int
    strain_scale: float
    provenance: dict[str, Any]


_SCALARS = [field.name for field in fields(Record) if field.type in (float, int)]
_TEXTS = ("method", "prior", "channel", "notes", "span", "provenance")


def write_posterior(path: PathLike, record: Record, approximant: str) -> None:
    """Write a posterior file, never over one of its own inputs."""
    check_hdf_name(path)
    with create_hdf(
        path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP, record.provenance["input_files"]
    ) as file:
        file.attrs.update({name: getattr(record, name) for name in _SCALARS})
        file.attrs.update(
            filetype="posterior_file",
            variable_params=VARIABLE_PARAMETERS,
            static_params=["approximant"],
            approximant=approximant,
        )
        file["settings"] = json.dumps({name: getattr(record, name) for name in _TEXTS}, indent=1)
        file.create_group("samples").update(record.samples)
        file.create_group("heterodyne").update(vars(record.heterodyne))


def read_posterior(path: PathLike) -> Record:
    """Read a posterior file."""
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        values = json.loads(file["settings"][()])
        values |= {"notes": tuple(values["notes"]), "span": Span(*values["span"])}
        return Record(
            samples={name: column[()] for name, column in file["samples"].items()},
            heterodyne=SummaryData(**{name: x[()] for name, x in file["heterodyne"].items()}),
            **{name: file.attrs[name].item() for name in _SCALARS},
            **values,
        )
