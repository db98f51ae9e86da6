"""The file that holds a waveform family, and the families that ship with the package."""

from dataclasses import asdict, fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PACKAGE_DATA, PathLike, require_file
from pycbc_dlwave.common.hdf import (
    create_hdf,
    family_stamp_of,
    kind_of,
    open_hdf,
    read_json,
    reading_hdf,
    write_array,
    write_json,
)
from pycbc_dlwave.family.basis import Family
from pycbc_dlwave.family.calibration import Calibration, FalseAlarmFit, Stages
from pycbc_dlwave.types.grid import MultibandGrid, SubBand
from pycbc_dlwave.types.psd import FrequencyBand

KIND = "waveform family"
FORMAT_VERSION = 1
DEFAULT_FAMILY = "bns-v1"
"""The last 96.5 s, for masses of 1 to 3. Files of 0.2.0 and the compression use it."""
WHOLE_SIGNAL_FAMILY = "bns-v2"
"""From 3 Hz, for masses of 0.8 to 15. The extraction, its networks and the scan use it."""
SHIPPED_FAMILIES = {
    name: PACKAGE_DATA / f"{name}.hdf" for name in (DEFAULT_FAMILY, WHOLE_SIGNAL_FAMILY)
}
"""A released family stays here for good, since users' files hold coefficients on its basis."""
NO_FAMILY = "none"
"""The stamp of a file that holds no coefficients."""
FamilyLike = Family | PathLike
"""A family, the name of a shipped one, or a family's file."""
_ARRAYS = [field.name for field in fields(Family) if field.type is np.ndarray]


def load_family(family: FamilyLike = DEFAULT_FAMILY) -> Family:
    """Return the family that a name or a path stands for. Each file is read once."""
    if isinstance(family, Family):
        return family
    path = SHIPPED_FAMILIES.get(str(family), Path(family))
    if not path.is_file():
        raise InputError(
            f"{family} is neither a family's file nor one of: {', '.join(SHIPPED_FAMILIES)}"
        )
    return _read_family(path.resolve(), path.stat().st_mtime_ns)


def family_of(path: PathLike, family: FamilyLike | None = None) -> Family:
    """Return the given family, or else the shipped one that the stamp of a file of ours names."""
    if family is not None:
        return load_family(family)
    require_file(path)
    if not kind_of(path):  # The file's own reader says what is wrong with it.
        return load_family()
    with reading_hdf(path) as file:
        stamp = family_stamp_of(file)
    if stamp == NO_FAMILY:
        return load_family()
    name = stamp.rpartition(":")[0]
    if name not in SHIPPED_FAMILIES:
        raise InputError(
            f"{path} was made with the waveform family {stamp}, which is not shipped; give that "
            "family's file with --family (family in Python)"
        )
    return load_family(name)


def write_family(path: PathLike, family: Family) -> None:
    """Write a family's file."""
    description = {
        "name": family.name,
        "duration": family.duration,
        "mass_range": family.mass_range,
        "grid": asdict(family.grid),
        "stages": asdict(family.stages),
        "calibration": asdict(family.calibration),
    }
    with create_hdf(path, KIND, FORMAT_VERSION, family.stamp) as file:
        write_json(file, "description", description)
        for name in _ARRAYS:
            values = getattr(family, name)
            write_array(file, name, values, gzip=values.size > 0)


@lru_cache(maxsize=4)
def _read_family(path: Path, _modified: int) -> Family:
    with open_hdf(path, KIND, FORMAT_VERSION, None) as file:
        description = read_json(file, "description")
        arrays = {name: file[name][()] for name in _ARRAYS}
        stamp = family_stamp_of(file)
    family = Family(
        name=description["name"],
        duration=description["duration"],
        mass_range=tuple(description["mass_range"]),
        grid=_grid_from(description["grid"]),
        stages=_stages_from(description["stages"]),
        calibration=_calibration_from(description["calibration"]),
        **arrays,
    )
    if family.stamp != stamp:
        raise InputError(
            f"{path} has been changed: it is stamped {stamp}, and holds {family.stamp}"
        )
    return family


def _grid_from(values: dict[str, Any]) -> MultibandGrid:
    return MultibandGrid(
        sub_bands=tuple(SubBand(**band) for band in values["sub_bands"]),
        coarse_band=SubBand(**values["coarse_band"]),
        early_band=SubBand(**values["early_band"]),
    )


def _stages_from(values: dict[str, Any]) -> Stages:
    return Stages(
        **{name: tuple(FrequencyBand(*band) for band in bands) for name, bands in values.items()}
    )


def _calibration_from(values: dict[str, Any]) -> Calibration:
    return Calibration(extraction=FalseAlarmFit(**values["extraction"]))
