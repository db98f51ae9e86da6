"""PSDs from model names, files and both libraries' frequency series."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.conditioning.screening import BUCKET
from pycbc_dlwave.io.choices import choose_entry
from pycbc_dlwave.io.psd_files import read_psd_file
from pycbc_dlwave.io.rough_psds import smooth_if_rough
from pycbc_dlwave.io.series import is_instance
from pycbc_dlwave.types.psd import FrequencyBand, Psd

if TYPE_CHECKING:
    import gwpy.frequencyseries
    import pycbc.types

PsdLike: TypeAlias = (
    "PathLike | Psd | pycbc.types.FrequencySeries | gwpy.frequencyseries.FrequencySeries"
)

EINSTEIN_TELESCOPE = "EinsteinTelescopeP1600143"
MODEL_DELTA_F = 1 / 16
MODEL_BAND = FrequencyBand(2.0, 8192.0)
SEISMIC_WALL_HZ = 20.0
MAX_FALL_BELOW_WALL = 1e4
"""No detector's PSD falls by this factor from its peak under that frequency down to 2 Hz."""
MIN_BEST_ASD = 1e-28
MAX_BEST_ASD = 1e-17
"""Every detector's least ASD lies between these, and so its least PSD lies far below both."""


def read_psd(
    curve: "PsdLike | Mapping[str, PsdLike]",
    *,
    asd: bool = False,
    column: int | None = None,
    detector: str | None = None,
) -> Psd:
    """Read a PSD or an ASD. One that was estimated from only a few averages is smoothed.

    Parameters
    ----------
    curve
        A PyCBC model's name, a path, or a PyCBC or gwpy ``FrequencySeries``; or a dictionary of
        those by detector.
    asd
        The values are amplitudes, in strain per root Hz, and not powers.
    column
        The column that holds them, counted from 1, where a table has more than two.
    detector
        The detector to take, where a file or a dictionary holds several.

    Returns
    -------
    Psd
        The one-sided PSD, in strain squared per Hz, at rising frequencies.

    """
    if isinstance(curve, Mapping):
        curve = choose_entry(curve, detector or "", "noise curves")
    if isinstance(curve, Psd):
        return curve
    if isinstance(curve, str) and curve.isidentifier() and not Path(curve).is_file():
        return model_curve(curve)
    if isinstance(curve, str | os.PathLike):
        origin = os.fspath(curve)
        frequencies, values = read_psd_file(Path(curve), column, detector)
    elif is_instance(curve, "pycbc", "FrequencySeries"):
        origin = "a PyCBC series"
        frequencies = curve.sample_frequencies.numpy()
        values = curve.numpy()
    elif is_instance(curve, "gwpy", "FrequencySeries"):
        origin = "a gwpy series"
        frequencies = curve.frequencies.to_value("Hz")
        values = curve.value
    else:
        raise InputError(
            f"the noise curve is a {type(curve).__name__}; give a PyCBC model's name, a path or "
            "a FrequencySeries"
        )
    if np.iscomplexobj(values):
        raise InputError(f"the noise curve ({origin}) is complex; give a PSD or an ASD")
    frequencies, values = _sort_by_frequency(frequencies, values, origin)
    _check_kind(frequencies, values, origin, asd=asd)
    if asd:
        # A negative amplitude stays negative, so that it is refused if it lies in the band.
        values = values * abs(values)
    return smooth_if_rough(Psd(frequencies, values, origin))


@cache
def model_curve(name: str) -> Psd:
    """Return one of PyCBC's named PSD models, from 2 Hz or the start of its table to 8192 Hz."""
    import pycbc.psd

    names = pycbc.psd.get_psd_model_list()
    if name not in names:
        raise InputError(f"{name} is not a file or a PSD model; the models are {', '.join(names)}")
    length = round(MODEL_BAND.high / MODEL_DELTA_F) + 1
    try:
        psd = pycbc.psd.from_string(name, length, MODEL_DELTA_F, MODEL_BAND.low)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"PyCBC cannot make {name} for a ground-based band: {error}") from None
    frequencies = psd.sample_frequencies.numpy()
    values = psd.numpy()
    # LAL extrapolates a table by its first two rows, which for some models leads steeply down.
    first, stop = np.searchsorted(frequencies, [MODEL_BAND.low, SEISMIC_WALL_HZ])
    peak = first + np.argmax(values[first:stop])
    if values[peak] > MAX_FALL_BELOW_WALL * values[first]:
        values[:peak] = 0
    return Psd(frequencies, values, name)


def _sort_by_frequency(
    frequencies: np.ndarray, values: np.ndarray, origin: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return copies in float64, with the frequencies rising."""
    frequencies = np.array(frequencies, float)
    values = np.array(values, float)
    is_ordered = len(frequencies) > 1 and np.isfinite(frequencies).all()
    if is_ordered and frequencies[0] > frequencies[-1]:
        frequencies = frequencies[::-1]
        values = values[::-1]
    # Equal neighbours are left alone: rounding makes them in a finely sampled curve.
    is_ordered = is_ordered and (np.diff(frequencies) >= 0).all()
    # "Frequencies" as small as an ASD are the curve's values, in the wrong column.
    if not is_ordered or frequencies[-1] < MAX_BEST_ASD:
        raise InputError(
            f"the frequencies of the noise curve ({origin}) must be its first column or be headed "
            "'frequency', be finite, and rise or fall throughout"
        )
    return frequencies, values


def _check_kind(frequencies: np.ndarray, values: np.ndarray, origin: str, *, asd: bool) -> None:
    """Refuse a PSD that was given as an ASD, and the reverse."""
    # Elsewhere, a curve that was measured from filtered strain can fall to next to nothing.
    in_bucket = (frequencies > BUCKET.low) & (frequencies < BUCKET.high)
    judged = values[in_bucket] if in_bucket.any() else values
    least = judged[judged > 0].min(initial=np.inf)
    if asd and least < MAX_BEST_ASD**2:
        raise InputError(
            f"the noise curve ({origin}) was given as an ASD but is a PSD: its least value is "
            f"{least:.2g}; use --psd-file (psd in Python)"
        )
    if not asd and MIN_BEST_ASD < least < MAX_BEST_ASD:
        raise InputError(
            f"the noise curve ({origin}) was given as a PSD but is an ASD: its least value is "
            f"{least:.2g}; use --asd-file (asd in Python)"
        )
