"""The result file. docs/results.md gives its layout."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.common.hdf import (
    CHUNK_BYTES,
    check_family,
    create_hdf,
    open_hdf,
    read_json,
    write_array,
    write_json,
)
from pycbc_dlwave.extraction.network_result import (
    Extractions,
    input_files_of,
    map_members,
    members_of,
)
from pycbc_dlwave.extraction.provenance import Provenance
from pycbc_dlwave.extraction.result import Extraction
from pycbc_dlwave.extraction.rounding import DEFLATE_LEVEL, stored_form, stored_psd
from pycbc_dlwave.extraction.whole import is_whitened
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.file import FamilyLike, family_of
from pycbc_dlwave.finder.relative_binning import SummaryData
from pycbc_dlwave.io.detectors import find_key
from pycbc_dlwave.io.series import rate_from_delta_t
from pycbc_dlwave.templates.fit import Fit
from pycbc_dlwave.types.psd import Psd
from pycbc_dlwave.types.span import Span
from pycbc_dlwave.types.strain import HardwareInjection, Strain, detector_of

KIND = "result"
FORMAT_VERSION = 2
GWPY_GROUP = "gwpy/"
"""gwpy's attributes exclude PyCBC's, so each series is shown a second time under this."""
_NETWORK_NUMBERS = ("detected", "snr", "false_alarm_probability", "merger_time", "chirp_mass")
_NUMBERS = (*_NETWORK_NUMBERS, "reduced_chi_squared", "effective_distance", "strain_scale")
_ROOT_NAMES = ("data", "waveform", "network")
"""What a network's file holds beside its detectors' groups."""
_VERSION_1_SERIES = (
    "waveform",
    "residual",
    "whitened",
    "whitened_strain",
    "bands/early_inspiral",
    "bands/late_inspiral",
    "bands/merger",
)
_VERSION_1_BORROWED_NOTE = "the chirp is the scan's"


def _place_of(name: str) -> str:
    """Return a series' dataset. PyCBC looks for ``data``, and ``waveform`` is gwpy's view of it."""
    return "data" if name == "waveform" else name


def _printable(text: str) -> str:
    # A file name that is not UTF-8 can be a channel, and HDF5 cannot hold it.
    return text.encode(errors="backslashreplace").decode()


def write_result(path: PathLike, result: Extraction | Extractions) -> None:
    """Write the file of one detector's result or of a network's, never over one of its inputs."""
    members = members_of(result)
    if not members:
        raise InputError(f"there is no detector's result to write to {path}")
    stamp = members[0].family.stamp
    for member in members:
        check_family(member.family.stamp, stamp, f"the result of {member.channel}")
    with create_hdf(path, KIND, FORMAT_VERSION, stamp, input_files_of(result)) as file:
        if isinstance(result, Extractions):
            _write_network(file, result)
        else:
            _write_member(file, result)


def _write_network(file: h5py.File, results: Extractions) -> None:
    groups = _name_groups(results)
    for key, result in results.items():
        _write_member(file.create_group(groups[key]), result)
    listed = {str(key): group for key, group in groups.items()}
    write_json(file, "network", {"groups": listed, "loudest": str(results.loudest_key)})
    file.attrs.update({name: getattr(results, name) for name in _NETWORK_NUMBERS})
    file.attrs["detectors"] = " ".join(groups.values())
    file.attrs["notes"] = json.dumps(results.notes)
    for name in ("data", "waveform"):  # For a program that knows only one detector's file.
        file[name] = file[groups[results.loudest_key]][name]


def _name_groups(results: Extractions) -> dict[str, str]:
    """Return each key's group: its detector, or else the key itself, or else its position."""
    names = [detector_of(result.channel) or str(key) for key, result in results.items()]
    groups = {}
    for index, (key, name) in enumerate(zip(results, names, strict=True)):
        is_plain = re.fullmatch(r"\w+", name, re.ASCII) and name not in _ROOT_NAMES
        groups[key] = name if is_plain and names.count(name) == 1 else f"detector-{index + 1}"
    return groups


def _write_member(group: h5py.Group, result: Extraction) -> None:
    provenance = result.provenance
    series, is_rounded = stored_form(result.series, provenance.psd)
    description = {
        "channel": result.channel,
        "notes": result.notes,
        "significance_source": result.significance_source,
        "hardware_injections": result.hardware_injections,
        "outside_family": result.outside_family,
        "fit": asdict(result.fitted) if result.fitted else None,
        "span": result.span,
        "series": list(series),
    }
    group.attrs.update({name: getattr(result, name) for name in _NUMBERS})
    write_json(group, "description", description)
    write_array(group, "track", result.track)
    write = _write_compressed if is_rounded else write_array
    for name, strain in series.items():
        dataset = write(group, _place_of(name), strain.samples)
        dataset.attrs.update(start_time=strain.start_time, delta_t=1 / strain.sample_rate)
        _show_to_gwpy(group, name, _printable(result.channel))
    group["waveform"] = group[GWPY_GROUP + "waveform"]
    write_array(group, "provenance/psd", stored_psd(provenance.psd))
    write_json(group, "provenance/settings", provenance.plain())
    if result.heterodyne:
        result.heterodyne.write(group.create_group("heterodyne"))
    _write_copies_for_other_programs(group, result)


def _write_compressed(group: h5py.Group, name: str, samples: np.ndarray) -> h5py.Dataset:
    if not samples.any():
        return write_array(group, name, samples)
    chunk = min(len(samples), CHUNK_BYTES // samples.itemsize)
    return group.create_dataset(
        name,
        data=samples,
        chunks=(chunk,),
        shuffle=True,
        compression=DEFLATE_LEVEL,
        fletcher32=True,
    )


def _show_to_gwpy(group: h5py.Group, name: str, channel: str) -> None:
    """Add a view of a series, which takes no room, under gwpy's attributes."""
    data = group[_place_of(name)]
    layout = h5py.VirtualLayout(data.shape, data.dtype)
    layout[:] = h5py.VirtualSource(".", data.name, data.shape)
    group.create_virtual_dataset(GWPY_GROUP + name, layout).attrs.update(
        x0=data.attrs["start_time"],
        dx=data.attrs["delta_t"],
        xunit="s",
        unit="" if is_whitened(name) else "strain",
        name=channel or name,
    )


def _write_copies_for_other_programs(group: h5py.Group, result: Extraction) -> None:
    group.attrs["channel"] = _printable(result.channel)
    group.attrs["notes"] = json.dumps(result.notes)
    group.attrs["significance_source"] = result.significance_source
    group.attrs["hardware_injection"] = bool(result.hardware_injections)
    if result.fitted:
        group.create_group("fit").attrs.update(asdict(result.fitted))


@dataclass(frozen=True, eq=False)
class KeptSeries(Mapping[str, Strain]):
    """The series of a result by name, which stay out of memory until they are asked for."""

    names: tuple[str, ...]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self.names


@dataclass(frozen=True, eq=False)
class StoredSeries(KeptSeries):
    """One detector's series, left in their file. It pickles as the series themselves."""

    path: Path
    group: str
    channel: str
    fingerprint: str

    def __getitem__(self, name: str) -> Strain:
        if name not in self:
            raise KeyError(name)
        with open_hdf(self.path, KIND, FORMAT_VERSION, None) as file:
            group = _find_members(file).by_name.get(self.group)
            if group is None or _fingerprint_of(group) != self.fingerprint:
                raise InputError(
                    f"{self.path} has been replaced since it was opened; read it again"
                )
            dataset = group[_place_of(name)]
            rate = rate_from_delta_t(dataset.attrs["delta_t"])
            return Strain(dataset[()].astype(float), rate, float(dataset.attrs["start_time"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True)
class _Members:
    """The detectors of an open file."""

    groups: dict[str, h5py.Group]
    """By key. The file of one detector holds it in its root, under the key ""."""
    loudest: str
    is_network: bool

    @property
    def by_name(self) -> dict[str, h5py.Group]:
        """The same groups, by their paths in the file."""
        return {group.name: group for group in self.groups.values()}


def _find_members(file: h5py.File) -> _Members:
    if "snr" in file.attrs and "detectors" not in file.attrs:
        return _Members({"": file["/"]}, "", is_network=False)
    network = read_json(file, "network")
    groups = {key: file[name] for key, name in network["groups"].items()}
    return _Members(groups, network["loudest"], is_network=True)


def _fingerprint_of(group: h5py.Group) -> str:
    fingerprint: str = read_json(group, "provenance/settings")["fingerprint"]
    return fingerprint


def _read_provenance(group: h5py.Group) -> Provenance:
    values = read_json(group, "provenance/settings")
    frequencies, psd = group["provenance/psd"][()].T
    return Provenance.from_plain(values, Psd(frequencies, psd, values["psd"]))


def _read_description(group: h5py.Group) -> dict[str, Any]:
    if group.file.attrs["format_version"] > 1:
        description: dict[str, Any] = read_json(group, "description")
        return description
    notes = json.loads(group.attrs["notes"])
    is_borrowed = any(note.startswith(_VERSION_1_BORROWED_NOTE) for note in notes)
    fit = group["fit"].attrs if "fit" in group else {}
    waveform = group["data"]
    start = float(waveform.attrs["start_time"])
    return {
        "channel": group.attrs["channel"],
        "notes": notes,
        "significance_source": "a scan's trigger" if is_borrowed else "",
        "hardware_injections": [],
        "outside_family": False,
        "fit": {name: np.asarray(value).item() for name, value in fit.items()},
        "span": (start, start + len(waveform) / rate_from_delta_t(waveform.attrs["delta_t"])),
        "series": _VERSION_1_SERIES,
    }


def _open_series(path: Path, group: h5py.Group) -> StoredSeries:
    description = _read_description(group)
    names = tuple(description["series"])
    return StoredSeries(names, path, group.name, description["channel"], _fingerprint_of(group))


def _open_member(path: Path, group: h5py.Group, family: Family) -> Extraction:
    description = _read_description(group)
    injections = description["hardware_injections"]
    detected = bool(group.attrs["detected"])
    return Extraction(
        **{name: np.asarray(group.attrs[name]).item() for name in _NUMBERS},
        channel=description["channel"],
        notes=tuple(description["notes"]),
        significance_source=description["significance_source"],
        hardware_injections=tuple(HardwareInjection(Span(*s), kind) for s, kind in injections),
        outside_family=description["outside_family"],
        span=Span(*description["span"]),
        sample_rate=rate_from_delta_t(group["data"].attrs["delta_t"]),
        track=group["track"][()],
        heterodyne=SummaryData.read(group["heterodyne"], family) if detected else None,
        fitted=Fit(**description["fit"]) if description["fit"] else None,
        family=family,
        provenance=_read_provenance(group),
        series=_open_series(path, group),
        path=path,
    )


def open_series(path: PathLike) -> tuple[dict[str, StoredSeries], str]:
    """Return each key's series in a result of any family, and the loudest key.

    The file of one detector has the one key "".
    """
    path = Path(path).absolute()
    with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
        members = _find_members(file)
        series = {key: _open_series(path, group) for key, group in members.groups.items()}
    return series, members.loudest


def read_searched_span(path: PathLike) -> Span:
    """Return the first and last merger times that a result of any family searched."""
    with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
        groups = _find_members(file).groups.values()
        spans = [_read_provenance(group).searched_span for group in groups]
    return Span(min(span.start for span in spans), max(span.end for span in spans))


def open_results(path: PathLike, family: FamilyLike | None = None) -> Extraction | Extractions:
    """Open all the detectors of a result, leaving their series in the file until they are wanted.

    By default the family is the shipped one that the file names.
    """
    path = Path(path).absolute()
    family = family_of(path, family)
    with open_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        members = _find_members(file)
        results = {key: _open_member(path, group, family) for key, group in members.groups.items()}
    return Extractions(results) if members.is_network else results[""]


def open_result(
    path: PathLike, family: FamilyLike | None = None, detector: str | None = None
) -> Extraction:
    """Open one detector of a result as `open_results` does: by default, a network's loudest."""
    results = open_results(path, family)
    if not isinstance(results, Extractions):
        results = Extractions({results.channel: results})
    if detector is None:
        return results.loudest
    channels = {key: result.channel for key, result in results.items()}
    return results[find_key(channels, detector, str(path))]


def read_result(path: PathLike, family: FamilyLike | None = None) -> Extraction | Extractions:
    """Read all of a result that its ``write`` method or ``pycbc_dlwave_extract`` wrote."""
    return map_members(open_results(path, family), _with_series_read)


def _with_series_read(result: Extraction) -> Extraction:
    return replace(result, series=dict(result.series))
