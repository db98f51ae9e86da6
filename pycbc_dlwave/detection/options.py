"""The keywords that the public calls share."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from numbers import Integral
from typing import SupportsFloat, TypeAlias, TypedDict, Union, Unpack

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.files import PathLike
from pycbc_dlwave.detection.settings import Settings
from pycbc_dlwave.family.file import DEFAULT_FAMILY, FamilyLike, load_family
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io import noise_curves
from pycbc_dlwave.io.gates import read_gates
from pycbc_dlwave.io.series import Series
from pycbc_dlwave.types.strain import StrainSource

MAX_SEED = 2**32 - 1
"""Keras, LAL and NumPy all take a seed up to this."""

StrainLike = Series | PathLike | Iterable[PathLike] | StrainSource
"""One detector's strain: a PyCBC or gwpy ``TimeSeries``, a file, or several files."""
PsdLike: TypeAlias = Union[noise_curves.PsdLike, Mapping[str, noise_curves.PsdLike]]  # noqa: UP007
"""A PyCBC model's name, a file or a ``FrequencySeries``; or a dictionary of them by detector."""
TimeLike = SupportsFloat | str | datetime
"""GPS seconds, or a UTC date and time."""
OwnGates = PathLike | Iterable[tuple[TimeLike, TimeLike]]
GatesLike = OwnGates | Mapping[str, OwnGates]
"""The start and end of each gate, or a PyCBC gating file; or a dictionary of them by detector."""


class AnalysisOptions(TypedDict, total=False):
    """The keywords of every call that analyses strain. `pycbc_dlwave.extract` describes them."""

    asd: PsdLike | None
    psd_column: int | None
    psd_detector: str | None
    low_frequency_cutoff: float | None
    high_frequency_cutoff: float | None
    false_alarm_probability: float
    gates: GatesLike
    noise_free: bool
    strain_scale: float | None
    family: FamilyLike


def read_once(options: AnalysisOptions) -> AnalysisOptions:
    """Check the keywords' names, and read what serves all detectors and events alike."""
    known = AnalysisOptions.__annotations__
    unknown = options.keys() - known.keys()
    if unknown:
        raise TypeError(f"there is no option {min(unknown)!r}; choose from {', '.join(known)}")
    return {
        **options,
        "gates": read_gates(options.get("gates", ())),
        "family": load_family(options.get("family", DEFAULT_FAMILY)),
    }


def make_settings(
    detector: str, psd: PsdLike | None = None, **options: Unpack[AnalysisOptions]
) -> Settings:
    """Read and check the keywords, for the strain of one detector."""
    options = read_once(options)
    asd = options.get("asd")
    column = options.get("psd_column")
    psd_detector = options.get("psd_detector")
    if psd is not None and asd is not None:
        raise InputError("both psd and asd were given; give one noise curve")
    curve = asd if psd is None else psd
    if curve is not None:
        curve = noise_curves.read_psd(
            curve, asd=psd is None, column=column, detector=psd_detector or detector
        )
    elif column or psd_detector:
        raise InputError("a column or detector of a noise curve was chosen, but no curve was given")
    return Settings(
        family=load_family(options["family"]),
        psd=curve,
        low_frequency_cutoff=options.get("low_frequency_cutoff"),
        high_frequency_cutoff=options.get("high_frequency_cutoff"),
        false_alarm_probability=options.get(
            "false_alarm_probability", DEFAULT_FALSE_ALARM_PROBABILITY
        ),
        gates=read_gates(options["gates"], detector),
        noise_free=options.get("noise_free", False),
        strain_scale=options.get("strain_scale"),
    )


def check_seed(seed: int) -> None:
    """Refuse a seed that one of the libraries would."""
    if not isinstance(seed, Integral) or not 0 <= seed <= MAX_SEED:
        raise InputError(f"the seed is {seed!r}; give a whole number from 0 to {MAX_SEED}")


def check_fit_option(fit: bool | str) -> None:
    """Refuse an approximant that cannot be fitted, before the extraction is spent on it."""
    if isinstance(fit, str):
        from pycbc_dlwave.simulation.waveforms import has_tides

        has_tides(fit)
