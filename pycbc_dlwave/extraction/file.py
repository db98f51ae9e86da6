"""The result file. docs/results.md gives its layout."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import FIRST_FAMILY_STAMP, create_hdf, hdf_datasets, open_hdf
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.io.series import rate_from_delta_t
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.types.psd import FrequencyBand, Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import Strain

KIND = "result"
FORMAT_VERSION = 1
IN_STRAIN_UNITS = ("waveform", "residual")
"""The other series are whitened, and stored in float32."""


@dataclass(frozen=True)
class Provenance:
    """What a result was made from, and how. Spans are in GPS seconds."""

    versions: dict[str, str]
    command: str
    fingerprint: str
    """A hash of the samples, the settings, the model and the release."""
    model: str
    model_sha256: str
    input_files: tuple[str, ...]
    input_span: Span
    analysed_span: Span
    searched_span: Span
    """The merger times that were searched."""
    frequency_band: FrequencyBand
    threshold: float
    """The largest false-alarm probability that counts as a detection."""
    noise_free: bool
    gates: tuple[Span, ...]
    gaps: tuple[Span, ...]
    psd: Psd

    def plain(self) -> dict[str, Any]:
        """Return all but the noise curve's values, as JSON takes it."""
        return {**vars(self), "psd": self.psd.origin}


@dataclass(frozen=True)
class Record:
    """Everything that a result holds but its time series."""

    detected: bool
    """Whether a signal was found. If not, the waveform is zeros."""
    snr: float
    """Matched-filter SNR of the finder's best chirp; never that of the networks' output."""
    false_alarm_probability: float
    """Chance of that SNR in Gaussian noise, over the merger times searched."""
    reduced_chi_squared: float
    """Scatter of the SNR among 16 pieces of the chirp; about 1 for a signal of the family."""
    merger_time: float
    """GPS arrival time at the detector, or NaN with no detection."""
    chirp_mass: float
    """In solar masses, in the detector's frame, or NaN with no detection."""
    effective_distance: float
    """In Mpc, of a face-on source overhead that is as loud; NaN with no detection."""
    strain_scale: float
    """PyCBC's dynamic-range factor if the series carry it, or else 1."""
    channel: str
    notes: tuple[str, ...]
    """What a reader of the result should know, in words."""
    track: np.ndarray
    """The chirp's frequency in Hz against seconds from the merger: (points, 2)."""
    heterodyne: SummaryData | None
    """The data along the chirp, which is what a fit reads."""
    fitted: Fit | None
    """The fit that was asked for with the extraction, if any."""
    provenance: Provenance


_SCALARS = [field.name for field in fields(Record) if field.type in (bool, float, str)]


def write_result(path: PathLike, record: Record, series: Mapping[str, Strain]) -> None:
    """Write a result file, never over one of its own inputs."""
    provenance = record.provenance
    with create_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP, provenance.input_files) as file:
        for name in _SCALARS:
            file.attrs[name] = _storable(getattr(record, name))
        file.attrs["notes"] = json.dumps(record.notes)
        file["track"] = record.track
        for name, strain in series.items():
            dtype = np.float64 if name in IN_STRAIN_UNITS else np.float32
            place = "data" if name == "waveform" else name
            # Zeros, as of a result with no detection, are left to HDF5's fill value.
            values = strain.samples if strain.samples.any() else None
            dataset = file.create_dataset(place, strain.samples.shape, dtype, values)
            dataset.attrs.update(start_time=strain.start_time, delta_t=1 / strain.sample_rate)
        _link_for_gwpy(file, record.channel)

        group = file.create_group("provenance")
        group["psd"] = np.column_stack([provenance.psd.frequencies, provenance.psd.values])
        group["settings"] = json.dumps(provenance.plain(), indent=1)
        if record.heterodyne:
            file.create_group("heterodyne").update(vars(record.heterodyne))
        if record.fitted:
            file.create_group("fit").attrs.update(vars(record.fitted))


def _storable(value: Any) -> Any:
    """Escape what HDF5 cannot hold in a string, such as a file name that is not UTF-8."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _link_for_gwpy(file: h5py.File, channel: str) -> None:
    """Show the waveform a second time, under gwpy's attributes, which exclude PyCBC's."""
    data = file["data"]
    layout = h5py.VirtualLayout(data.shape, data.dtype)
    layout[:] = h5py.VirtualSource(".", "data", data.shape)
    attributes = file.create_virtual_dataset("waveform", layout).attrs
    attributes.update(
        x0=data.attrs["start_time"], dx=data.attrs["delta_t"], xunit="s", unit="strain"
    )
    attributes["name"] = _storable(channel) or "waveform"


def _plain(attributes: h5py.AttributeManager, names: Iterable[str]) -> dict[str, Any]:
    return {name: np.asarray(attributes[name]).item() for name in names}


def _read_series(path: Path, name: str, fingerprint: str) -> Strain:
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        if json.loads(file["provenance/settings"][()])["fingerprint"] != fingerprint:
            raise InputError(f"{path} has been replaced since it was opened; read it again")
        samples, attributes = file[name][()].astype(float), file[name].attrs
        rate = rate_from_delta_t(attributes["delta_t"])
        return Strain(samples, rate, float(attributes["start_time"]))


def read_result(path: PathLike) -> tuple[Record, dict[str, Callable[[], Strain]]]:
    """Read a result file's record, and return a function that reads each of its series."""
    with open_hdf(path, KIND, FORMAT_VERSION, FIRST_FAMILY_STAMP) as file:
        names = [name for name, item in hdf_datasets(file).items() if "delta_t" in item.attrs]
        heterodyne, fit = file.get("heterodyne"), file.get("fit")
        values = json.loads(file["provenance/settings"][()])
        frequencies, psd = file["provenance/psd"][()].T
        values["psd"] = Psd(frequencies, psd, values["psd"])
        values["frequency_band"] = FrequencyBand(*values["frequency_band"])
        values["input_files"] = tuple(values["input_files"])
        values |= {key: Span(*values[key]) for key in values if key.endswith("_span")}
        values |= {key: tuple(Span(*span) for span in values[key]) for key in ("gates", "gaps")}
        record = Record(
            **_plain(file.attrs, _SCALARS),
            heterodyne=SummaryData(**{k: v[()] for k, v in heterodyne.items()})
            if heterodyne
            else None,
            fitted=Fit(**_plain(fit.attrs, fit.attrs)) if fit else None,
            notes=tuple(json.loads(file.attrs["notes"])),
            track=file["track"][()],
            provenance=Provenance(**values),
        )
    read = partial(_read_series, Path(path).absolute(), fingerprint=record.provenance.fingerprint)
    return record, {"waveform" if name == "data" else name: partial(read, name) for name in names}
