"""The result file. docs/results.md gives its layout."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.files import PathLike, create_hdf, open_hdf
from pycbc_dlwave.conditioning.noise import FrequencyBand, NoiseCurve
from pycbc_dlwave.conditioning.strain import Span, Strain
from pycbc_dlwave.io.series import rate_from_delta_t

KIND = "result"
FORMAT_VERSION = 1
IN_STRAIN_UNITS = ("waveform", "residual")
"""The other series are whitened, and stored in float32."""


@dataclass(frozen=True)
class Provenance:
    """What a result was made from, and how. Spans are in GPS seconds."""

    versions: dict[str, str]
    command: str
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
    psd: NoiseCurve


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
    channel: str
    notes: tuple[str, ...]
    """What a reader of the result should know, in words."""
    track: np.ndarray
    """The chirp's frequency in Hz against seconds from the merger: (points, 2)."""
    provenance: Provenance


_SCALARS = [field.name for field in fields(Record) if field.type in (bool, float, str)]


def write_result(path: PathLike, record: Record, series: Mapping[str, Strain]) -> None:
    """Write a result file, never over one of its own inputs."""
    provenance = record.provenance
    with create_hdf(path, KIND, FORMAT_VERSION, provenance.input_files) as file:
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
        group["psd"] = np.column_stack([provenance.psd.frequencies, provenance.psd.psd])
        rest = {**vars(provenance), "psd": provenance.psd.origin}
        group["settings"] = json.dumps(rest, indent=1)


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


def read_result(path: PathLike) -> tuple[Record, dict[str, Strain]]:
    """Read a result file."""
    with open_hdf(path, KIND, FORMAT_VERSION) as file:
        series = {}

        def collect(name: str, item: Any) -> None:
            if "delta_t" in item.attrs:
                rate = rate_from_delta_t(item.attrs["delta_t"])
                strain = Strain(item[()].astype(float), rate, float(item.attrs["start_time"]))
                series["waveform" if name == "data" else name] = strain

        file.visititems(collect)
        values = json.loads(file["provenance/settings"][()])
        values["psd"] = NoiseCurve(*file["provenance/psd"][()].T, origin=values["psd"])
        values["frequency_band"] = FrequencyBand(*values["frequency_band"])
        values["input_files"] = tuple(values["input_files"])
        values |= {key: Span(*values[key]) for key in values if key.endswith("_span")}
        values |= {key: tuple(Span(*span) for span in values[key]) for key in ("gates", "gaps")}
        record = Record(
            **{name: np.asarray(file.attrs[name]).item() for name in _SCALARS},
            notes=tuple(json.loads(file.attrs["notes"])),
            track=file["track"][()],
            provenance=Provenance(**values),
        )
    return record, series
