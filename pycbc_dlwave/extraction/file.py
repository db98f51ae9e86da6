"""The result file. docs/results.md gives its layout."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import create_hdf, open_hdf, read_json, write_array, write_json
from pycbc_dlwave.extraction.provenance import Provenance
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.series import IN_STRAIN_UNITS, ResultSeries
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.io.series import rate_from_delta_t
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain

KIND = "result"
FORMAT_VERSION = 2
_NUMBERS = (
    "detected",
    "snr",
    "false_alarm_probability",
    "reduced_chi_squared",
    "merger_time",
    "chirp_mass",
    "effective_distance",
    "strain_scale",
)
_VERSION_1_BORROWED_NOTE = "the chirp is the scan's"


def _place_of(name: str) -> str:
    """Return a series' dataset. PyCBC looks for ``data``, and ``waveform`` is gwpy's view of it."""
    return "data" if name == "waveform" else name


def write_result(path: PathLike, result: Extraction) -> None:
    """Write a result file, never over one of its own inputs."""
    provenance = result.provenance
    description = {
        "channel": result.channel,
        "notes": result.notes,
        "significance_source": result.significance_source,
        "hardware_injections": result.hardware_injections,
        "outside_family": result.outside_family,
        "fit": asdict(result.fitted) if result.fitted else None,
    }
    stamp = result.family.stamp
    with create_hdf(path, KIND, FORMAT_VERSION, stamp, provenance.input_files) as file:
        file.attrs.update({name: getattr(result, name) for name in _NUMBERS})
        write_json(file, "description", description)
        write_array(file, "track", result.track)
        for name, strain in result.series.items():
            dtype = np.float64 if name in IN_STRAIN_UNITS else np.float32
            dataset = write_array(file, _place_of(name), strain.samples.astype(dtype, copy=False))
            dataset.attrs.update(start_time=strain.start_time, delta_t=1 / strain.sample_rate)
        psd = np.column_stack([provenance.psd.frequencies, provenance.psd.values])
        write_array(file, "provenance/psd", psd)
        write_json(file, "provenance/settings", provenance.plain())
        if result.heterodyne:
            result.heterodyne.write(file.create_group("heterodyne"))
        _write_copies_for_other_programs(file, result)


def _write_copies_for_other_programs(file: h5py.File, result: Extraction) -> None:
    # A file name that is not UTF-8 can be a channel, and HDF5 cannot hold it.
    channel = result.channel.encode(errors="backslashreplace").decode()
    file.attrs["channel"] = channel
    file.attrs["notes"] = json.dumps(result.notes)
    file.attrs["significance_source"] = result.significance_source
    file.attrs["hardware_injection"] = bool(result.hardware_injections)
    if result.fitted:
        file.create_group("fit").attrs.update(asdict(result.fitted))

    # gwpy's attributes exclude PyCBC's, so the waveform is shown a second time.
    data = file["data"]
    layout = h5py.VirtualLayout(data.shape, data.dtype)
    layout[:] = h5py.VirtualSource(".", "data", data.shape)
    file.create_virtual_dataset("waveform", layout).attrs.update(
        x0=data.attrs["start_time"],
        dx=data.attrs["delta_t"],
        xunit="s",
        unit="strain",
        name=channel or "waveform",
    )


@dataclass(frozen=True, eq=False)
class StoredSeries(ResultSeries):
    """A result's series, left in its file. It pickles as the series themselves."""

    path: Path
    fingerprint: str

    def __getitem__(self, name: str) -> Strain:
        if name not in self:
            raise KeyError(name)
        with open_hdf(self.path, KIND, FORMAT_VERSION, None) as file:
            if read_json(file, "provenance/settings")["fingerprint"] != self.fingerprint:
                raise InputError(
                    f"{self.path} has been replaced since it was opened; read it again"
                )
            dataset = file[_place_of(name)]
            rate = rate_from_delta_t(dataset.attrs["delta_t"])
            return Strain(dataset[()].astype(float), rate, float(dataset.attrs["start_time"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _read_provenance(file: h5py.File) -> Provenance:
    values = read_json(file, "provenance/settings")
    frequencies, psd = file["provenance/psd"][()].T
    return Provenance.from_plain(values, Psd(frequencies, psd, values["psd"]))


def _read_description(file: h5py.File) -> dict[str, Any]:
    if file.attrs["format_version"] > 1:
        description: dict[str, Any] = read_json(file, "description")
        return description
    notes = json.loads(file.attrs["notes"])
    is_borrowed = any(note.startswith(_VERSION_1_BORROWED_NOTE) for note in notes)
    fit = file["fit"].attrs if "fit" in file else {}
    return {
        "channel": file.attrs["channel"],
        "notes": notes,
        "significance_source": "a scan's trigger" if is_borrowed else "",
        "hardware_injections": [],
        "outside_family": False,
        "fit": {name: np.asarray(value).item() for name, value in fit.items()},
    }


def open_series(path: PathLike) -> tuple[str, StoredSeries]:
    """Return the channel and the series of a result of any family."""
    with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
        fingerprint = _read_provenance(file).fingerprint
        return _read_description(file)["channel"], StoredSeries(Path(path).absolute(), fingerprint)


def read_searched_span(path: PathLike) -> Span:
    """Return the merger times that a result of any family searched."""
    with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
        return _read_provenance(file).searched_span


def open_result(path: PathLike, family: Family) -> Extraction:
    """Open a result, leaving its series in the file until they are asked for."""
    path = Path(path).absolute()
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        description = _read_description(file)
        provenance = _read_provenance(file)
        waveform = file["data"]
        rate = rate_from_delta_t(waveform.attrs["delta_t"])
        start = float(waveform.attrs["start_time"])
        injections = description["hardware_injections"]
        detected = bool(file.attrs["detected"])
        return Extraction(
            **{name: np.asarray(file.attrs[name]).item() for name in _NUMBERS},
            channel=description["channel"],
            notes=tuple(description["notes"]),
            significance_source=description["significance_source"],
            hardware_injections=tuple(HardwareInjection(Span(*s), kind) for s, kind in injections),
            outside_family=description["outside_family"],
            span=Span(start, start + len(waveform) / rate),
            sample_rate=rate,
            track=file["track"][()],
            heterodyne=SummaryData.read(file["heterodyne"], family) if detected else None,
            fitted=Fit(**description["fit"]) if description["fit"] else None,
            family=family,
            provenance=provenance,
            series=StoredSeries(path, provenance.fingerprint),
            path=path,
        )


def read_result(path: PathLike, family: Family) -> Extraction:
    """Read all of a result that `Extraction.write` or ``pycbc_dlwave_extract`` wrote."""
    result = open_result(path, family)
    return replace(result, series=dict(result.series))
