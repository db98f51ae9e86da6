"""Noise curves from model names, files and both libraries' frequency series."""

import os
from functools import cache, partial
from pathlib import Path
from typing import Any
from xml.sax import SAXException

import h5py
import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import require_file
from pycbc_dlwave.common.hdf import hdf_datasets, reading_hdf
from pycbc_dlwave.io.choices import choose
from pycbc_dlwave.io.series import is_instance
from pycbc_dlwave.io.tables import open_bytes, open_table
from pycbc_dlwave.types.psd import Psd

EINSTEIN_TELESCOPE = "EinsteinTelescopeP1600143"
MAX_FILE_BYTES = 2**29
MAX_ROWS = 2**24
MODEL_DELTA_F = 1 / 16
MODEL_BAND_HZ = (5.0, 8192.0)
ASD_RANGE = (1e-28, 1e-17)
"""Every detector's best ASD lies here, and so its best PSD far below."""


def read_psd(
    curve: Any, *, asd: bool = False, column: int | None = None, detector: str | None = None
) -> Psd:
    """Read a noise curve.

    Parameters
    ----------
    curve
        A PyCBC model's name, a path, or a PyCBC or gwpy ``FrequencySeries``.
    asd
        The values are amplitudes, in strain per root Hz, and not powers.
    column
        The column that holds them, where a table has more than two. Frequency is column 1.
    detector
        The detector to take, where a file holds several.

    """
    if isinstance(curve, Psd):
        return curve
    if is_instance(curve, "pycbc", "FrequencySeries"):
        origin, frequencies, values = (
            "a PyCBC series",
            curve.sample_frequencies.numpy(),
            curve.numpy(),
        )
    elif is_instance(curve, "gwpy", "FrequencySeries"):
        origin, frequencies, values = "a gwpy series", curve.frequencies.to_value("Hz"), curve.value
    elif not isinstance(curve, str | os.PathLike):
        raise InputError(
            f"the noise curve is a {type(curve).__name__}; give a PyCBC model's name, a path or "
            "a FrequencySeries"
        )
    elif isinstance(curve, str) and curve.isidentifier() and not Path(curve).is_file():
        return model_curve(curve)
    else:
        origin = str(curve)
        frequencies, values = _read_file(Path(curve), column, detector)
    return _checked(frequencies, values, origin, asd=asd)


@cache
def model_curve(name: str) -> Psd:
    """Return one of PyCBC's named noise curves."""
    import pycbc.psd

    if name not in (names := pycbc.psd.get_psd_model_list()):
        raise InputError(f"{name} is not a file or a PSD model; the models are {', '.join(names)}")
    low, high = MODEL_BAND_HZ
    try:
        psd = pycbc.psd.from_string(name, round(high / MODEL_DELTA_F) + 1, MODEL_DELTA_F, low)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"PyCBC cannot make {name} for a ground-based band: {error}") from None
    return Psd(psd.sample_frequencies.numpy(), psd.numpy(), name)


def _read_file(path: Path, column: int | None, detector: str | None) -> tuple[np.ndarray, ...]:
    require_file(path, MAX_FILE_BYTES)
    if h5py.is_hdf5(path):
        return _read_hdf(path, detector)
    with open_bytes(path) as stream:
        is_xml = stream.read(64).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<")
    return _read_xml(path, detector) if is_xml else _read_text(path, column)


def _read_text(path: Path, column: int | None) -> tuple[np.ndarray, ...]:
    with open_table(path, one_column=False) as table:
        chunks: list[np.ndarray] = []
        for chunk in table.chunks:
            chunks.append(chunk)
            if sum(map(len, chunks)) > MAX_ROWS:
                raise InputError(f"{path} has more than {MAX_ROWS} rows; thin the noise curve")
    columns = np.concatenate(chunks).T
    if len(columns) == 1:
        raise InputError(f"{path} has one column; a noise curve needs frequencies and values")
    if (
        (column is None and len(columns) > 2)
        or not 2 <= (column or 2) <= len(columns)
        or column == 0
    ):
        row = np.argmin(abs(columns[0] - 100))
        labels = [f" {label}" for label in table.labels] or [""] * len(columns)
        listed = ", ".join(
            f"{i + 1}{labels[i]} ({columns[i, row]:.3g})" for i in range(1, len(columns))
        )
        raise InputError(
            f"{path} has {len(columns)} columns; choose one with --psd-column (psd_column in "
            f"Python). With their values at {columns[0, row]:.4g} Hz, they are {listed}"
        )
    return columns[0], columns[(column or 2) - 1]


def _read_hdf(path: Path, detector: str | None) -> tuple[np.ndarray, ...]:
    with reading_hdf(path) as file:
        curves = {
            name: dataset
            for name, dataset in hdf_datasets(file).items()
            if "delta_f" in dataset.attrs
            or ("dx" in dataset.attrs and dataset.attrs.get("xunit", "Hz") == "Hz")
        }
        mine = [name for name in curves if detector and name.startswith(detector)]
        wanted = mine[0] if len(mine) == 1 else detector
        name = next(iter(curves)) if len(curves) == 1 else _choose(list(curves), wanted, path)
        attributes, values = curves[name].attrs, curves[name][()]
        step = attributes.get("delta_f", attributes.get("dx"))
        # pycbc_calculate_psd stores its curves scaled, and records the factor.
        scale = float(file.attrs.get("dynamic_range_factor", 1)) ** -2
        return attributes.get("x0", 0) + step * np.arange(len(values)), values * np.float64(scale)


def _read_xml(path: Path, detector: str | None) -> tuple[np.ndarray, ...]:
    import lal.series
    from igwn_ligolw import ligolw, utils

    # Older files have tables in a dialect that the library refuses; the curves are arrays.
    without_tables = partial(
        ligolw.FilteringLIGOLWContentHandler, element_filter=lambda name, _: name != "Table"
    )
    try:
        document = utils.load_filename(str(path), contenthandler=without_tables)
        curves = lal.series.read_psd_xmldoc(document, root_name=None)
    except (SAXException, ligolw.ElementError, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{path} is not a whole LIGO_LW file of PSDs: {error}") from None
    names = [name for name, curve in curves.items() if curve is not None]
    curve = curves[_choose(names, detector, path)]
    return curve.f0 + curve.deltaF * np.arange(curve.data.length), curve.data.data


def _choose(names: list[str], wanted: str | None, path: Path) -> str:
    return choose(names, wanted, path, "noise curve", "--psd-detector (psd_detector in Python)")


def _checked(frequencies: np.ndarray, values: np.ndarray, origin: str, *, asd: bool) -> Psd:
    if np.iscomplexobj(values):
        raise InputError(f"the noise curve ({origin}) is complex; give a PSD or an ASD")
    frequencies, values = np.array(frequencies, float), np.array(values, float)
    if len(frequencies) > 1 and frequencies[0] > frequencies[-1]:
        frequencies, values = frequencies[::-1], values[::-1]
    # Equal neighbours are left alone: rounding makes them in a finely sampled curve.
    ordered = len(frequencies) > 1 and (np.diff(frequencies) >= 0).all()
    if not ordered or frequencies[-1] < ASD_RANGE[1]:
        raise InputError(
            f"the frequencies of the noise curve ({origin}) must be its first column, be finite, "
            "and rise or fall throughout"
        )
    best = values[values > 0].min(initial=np.inf)
    if asd and best < ASD_RANGE[1] ** 2:
        raise InputError(
            f"the noise curve ({origin}) was given as an ASD but is a PSD: its least value is "
            f"{best:.2g}; use --psd-file (psd in Python)"
        )
    if not asd and ASD_RANGE[0] < best < ASD_RANGE[1]:
        raise InputError(
            f"the noise curve ({origin}) was given as a PSD but is an ASD: its least value is "
            f"{best:.2g}; use --asd-file (asd in Python)"
        )
    return Psd(frequencies, values * abs(values) if asd else values, origin)
