"""The files that hold PSDs and ASDs: text, NumPy arrays, HDF5 and LIGO_LW XML."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.sax import SAXException
from xml.sax.xmlreader import AttributesImpl

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.hdf import hdf_datasets, reading_hdf
from pycbc_dlwave.io.choices import choose
from pycbc_dlwave.io.formats import HDF5, LIGO_LW, NPY, identify_format, wrong_format
from pycbc_dlwave.io.limits import check_hdf_size, check_rows, check_unpacked_size
from pycbc_dlwave.io.tables import MAX_HEADER_LINES, open_table

if TYPE_CHECKING:
    from igwn_ligolw import ligolw

MAX_BYTES = 2**29
MAX_ROWS = 2**24
MAX_AVERAGED_ROWS = 2**28
"""The limit for all the PSDs of a ``pycbc_calculate_psd`` file, which are read one at a time."""
_WHAT = "a noise curve"
_FLOAT_BYTES = 8
_FREQUENCY_LABEL = re.compile(r"(f|freq|frequency|frequencies|hz)([\W_]+hz\W*)?", re.IGNORECASE)
_KILOHERTZ = re.compile(r"(?<![a-z])khz", re.IGNORECASE)
_SHOWN_FREQUENCY = 100
"""Hz. A message that lists a table's columns shows their values here."""
_ONE_OF_MANY = re.compile(r"(.*)/psds/\d+")
_NO_DETECTOR = "P1"
"""What PyCBC writes in XML when it is told no detector."""


class Curve(NamedTuple):
    """A file's PSD or ASD, not yet checked."""

    frequencies: np.ndarray
    values: np.ndarray


def read_psd_file(path: Path, column: int | None, detector: str | None) -> Curve:
    """Return the curve in a file, whose format is told by its content."""
    require_file(path, MAX_BYTES)
    found = identify_format(path)
    if not found:
        return _read_text(path, column)
    if found == NPY:
        return _read_npy(path, column)
    if found == HDF5:
        return _read_hdf(path, detector)
    if found == LIGO_LW:
        return _read_xml(path, detector)
    raise wrong_format(path, found, _WHAT, "give text, .npy, HDF5 or LIGO_LW XML")


def _read_text(path: Path, column: int | None) -> Curve:
    check_unpacked_size(path, _WHAT, MAX_BYTES, MAX_ROWS + MAX_HEADER_LINES)
    chunks = []
    size = 0
    with open_table(path, one_column=False) as table:
        for chunk in table.chunks:
            chunks.append(chunk)
            size += chunk.nbytes
            if size > MAX_BYTES:
                raise InputError(
                    f"{path} has more than {MAX_BYTES // _FLOAT_BYTES} numbers, the limit for "
                    f"{_WHAT}; give a smaller file"
                )
    return _choose_columns(np.concatenate(chunks).T, table.labels, column, path)


def _read_npy(path: Path, column: int | None) -> Curve:
    try:
        # A map is refused if the header claims more than the file holds.
        rows = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, OverflowError) as error:
        raise InputError(f"{path} is not a whole array of numbers: {error}") from None
    if rows.ndim != 2 or rows.dtype.kind not in "fc" or len(rows) < max(rows.shape[1], 2):
        raise InputError(
            f"{path} holds {rows.dtype} in the shape {rows.shape}; a noise curve needs a row of "
            "frequency and value for each point, as PyCBC's FrequencySeries.save writes"
        )
    check_rows(len(rows), path, _WHAT, MAX_ROWS)
    return _choose_columns(rows.T, [], column, path)


def _choose_columns(
    columns: np.ndarray, labels: Sequence[str], column: int | None, path: Path
) -> Curve:
    """Take the frequencies by their label, or else first, and the values by their number."""
    if len(columns) < 2:
        raise InputError(f"{path} has one column; a noise curve needs frequencies and values")
    labelled = (index for index, label in enumerate(labels) if _FREQUENCY_LABEL.fullmatch(label))
    frequency_index = next(labelled, 0)
    if labels and _KILOHERTZ.search(labels[frequency_index]):
        raise InputError(f"the frequencies of {path} are in kHz; give them in Hz")
    frequencies = columns[frequency_index].real
    others = [index for index in range(len(columns)) if index != frequency_index]
    if column is None and len(others) == 1:
        return Curve(frequencies, columns[others[0]])
    for index in others:
        if column == index + 1:
            return Curve(frequencies, columns[index])

    row = np.argmin(abs(frequencies - _SHOWN_FREQUENCY))
    choices = []
    for index in others:
        label = f" {labels[index]}" if labels else ""
        choices.append(f"{index + 1}{label} ({columns[index, row]:.3g})")
    raise InputError(
        f"{path} has {len(columns)} columns; choose one with --psd-column (psd_column in "
        f"Python). With their values at {frequencies[row]:.4g} Hz, they are {', '.join(choices)}"
    )


def _read_hdf(path: Path, detector: str | None) -> Curve:
    with reading_hdf(path) as file:
        datasets = _choose_datasets(file, detector, path)
        for dataset in datasets:
            check_rows(dataset.size, path, _WHAT, MAX_ROWS)
            check_hdf_size([dataset], path, MAX_BYTES)
        check_rows(sum(dataset.size for dataset in datasets), path, _WHAT, MAX_AVERAGED_ROWS)
        try:
            frequencies = _read_frequencies(datasets[0])
            values = datasets[0][()] if len(datasets) == 1 else _average(datasets, path)
            # pycbc_calculate_psd stores its PSDs scaled, and records the factor for the strain.
            factor = np.float64(file.attrs.get("dynamic_range_factor", 1))
            return Curve(frequencies, values / factor**2)
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"{path} does not hold a frequency series: {error}") from None


def _is_frequency_series(dataset: h5py.Dataset) -> bool:
    attributes = dataset.attrs
    is_gwpy_series = "dx" in attributes and attributes.get("xunit", "Hz") == "Hz"
    return is_gwpy_series or "delta_f" in attributes


def _choose_datasets(file: h5py.File, detector: str | None, path: Path) -> list[h5py.Dataset]:
    """Return the detector's curve, or all its curves if the file has one for each segment."""
    curves = defaultdict(list)
    for name, dataset in hdf_datasets(file).items():
        if not _is_frequency_series(dataset):
            continue
        if name == detector:
            return [dataset]
        one_of_many = _ONE_OF_MANY.fullmatch(name)
        curves[one_of_many[1] if one_of_many else name].append(dataset)
    if len(curves) == 1:
        return next(iter(curves.values()))
    own = [name for name in curves if detector and f"/{detector}" in f"/{name}"]
    wanted = own[0] if len(own) == 1 else detector
    return curves[_choose(list(curves), wanted, path)]


def _read_frequencies(dataset: h5py.Dataset) -> np.ndarray:
    # gwpy's own reader is not used: it unpickles an attribute, which lets a file run code.
    attributes = dataset.attrs
    delta_f = float(attributes.get("delta_f", attributes.get("dx")))
    return float(attributes.get("x0", 0)) + delta_f * np.arange(dataset.size)


def _average(datasets: Sequence[h5py.Dataset], path: Path) -> np.ndarray:
    """Return the harmonic mean of PSDs, as ``pycbc_average_psd`` does."""
    if len({(dataset.size, float(dataset.attrs["delta_f"])) for dataset in datasets}) > 1:
        raise InputError(
            f"the PSDs of {path} are at different frequencies; choose one, such as "
            f"{datasets[0].name.lstrip('/')}, with --psd-detector (psd_detector in Python)"
        )
    # A PSD is zero below its cutoff, and so is the mean.
    with np.errstate(divide="ignore"):
        inverse_sum = sum(1 / dataset[()].astype(float) for dataset in datasets)
        return len(datasets) / np.asarray(inverse_sum)


def _read_xml(path: Path, detector: str | None) -> Curve:
    import lal.series
    from igwn_ligolw import ligolw

    check_unpacked_size(path, _WHAT, MAX_BYTES)
    parsers = {
        "REAL4FrequencySeries": lal.series.parse_REAL4FrequencySeries,
        "REAL8FrequencySeries": lal.series.parse_REAL8FrequencySeries,
    }
    curves = {}
    try:
        for element in _load_xml_series(path, list(parsers)):
            series = parsers[element.Name](element)
            if series.data.length:
                curves[str(ligolw.Param.get_param(element, "instrument").value)] = series
    except InputError:
        raise
    except (SAXException, ligolw.ElementError, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"{path} is not a whole LIGO_LW file of PSDs: {error}") from None
    names = list(curves)
    # pycbc_average_psd names its mean over detectors after them all, as in H1L1.
    if len(names) == 1 and (names[0] == _NO_DETECTOR or (detector or "") in names[0]):
        detector = names[0]
    series = curves[_choose(names, detector, path)]
    return Curve(series.f0 + series.deltaF * np.arange(series.data.length), series.data.data)


def _load_xml_series(path: Path, kinds: Sequence[str]) -> list["ligolw.Element"]:
    """Load the series alone, because older files have tables that the library refuses."""
    from igwn_ligolw import ligolw, utils

    def is_series(tag: str, attributes: AttributesImpl) -> bool:
        return tag == ligolw.LIGO_LW.tagName and attributes.get("Name") in kinds

    class Handler(ligolw.PartialLIGOLWContentHandler):
        def __init__(self, document: ligolw.Document) -> None:
            super().__init__(document, is_series)

        def startStream(  # noqa: N802
            self, parent: ligolw.Element, attributes: AttributesImpl
        ) -> ligolw.Stream:
            # The library makes room for as many (frequency, value) rows as an array claims.
            check_rows(math.prod(parent.shape) // 2, path, _WHAT, MAX_ROWS)
            return super().startStream(parent, attributes)

    return utils.load_filename(str(path), contenthandler=Handler).childNodes


def _choose(names: list[str], wanted: str | None, path: Path) -> str:
    return choose(names, wanted, path, "noise curve", "--psd-detector (psd_detector in Python)")
