"""The keywords that the public calls share."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.settings import DEFAULT_BAND, Settings
from pycbc_dlwave.finder.significance import DEFAULT_FALSE_ALARM_PROBABILITY
from pycbc_dlwave.io.noise_curves import read_psd
from pycbc_dlwave.io.series import seconds_from
from pycbc_dlwave.types.span import Span

DEFAULT_SCAN_RATE = 1.0
DEFAULT_ALERT_RATE = 12.0
"""False alarms a day."""
METHODS = ("flow", "bayesian", "point")
DEFAULT_SAMPLES = 2000
MAX_SAMPLES = 100_000


def make_settings(
    detector: str,
    *,
    psd: Any = None,
    asd: Any = None,
    psd_column: int | None = None,
    psd_detector: str | None = None,
    low_frequency_cutoff: float = DEFAULT_BAND.low,
    high_frequency_cutoff: float | None = None,
    false_alarm_probability: float = DEFAULT_FALSE_ALARM_PROBABILITY,
    gates: Iterable[tuple[Any, Any]] = (),
    noise_free: bool = False,
) -> Settings:
    """Read and check the keywords that `pycbc_dlwave.extract` describes."""
    if psd is not None and asd is not None:
        raise InputError("both psd and asd were given; give one noise curve")
    is_asd = psd is None
    psd = asd if is_asd else psd
    detector = psd_detector or detector
    if psd is None and (psd_column or psd_detector):
        raise InputError("a column or detector of a noise curve was chosen, but no curve was given")
    psd = for_detector(psd, detector, "noise curves")
    if psd is not None:
        psd = read_psd(psd, asd=is_asd, column=psd_column, detector=detector)
    try:
        spans = tuple(Span(seconds_from(start), seconds_from(end)) for start, end in gates)
    except (TypeError, ValueError):
        raise InputError(f"gates is {gates!r}; give a list of (start, end) GPS times") from None
    return Settings(
        psd,
        low_frequency_cutoff,
        high_frequency_cutoff,
        false_alarm_probability,
        spans,
        noise_free,
    )


def for_detector(values: Any, detector: str, what: str) -> Any:
    """Return a detector's entry, if ``values`` is a dictionary by detector or channel."""
    if not isinstance(values, Mapping):
        return values
    mine = [value for key, value in values.items() if str(key).partition(":")[0] == detector]
    if len(mine) != 1:
        raise InputError(
            f"the {what} are for {', '.join(map(str, values))}, and the strain's "
            f"detector is {detector or 'not named'}"
            + "; choose one with psd_detector"
            * (what == "noise curves")
        )
    return mine[0]


def check_rate(false_alarm_rate: float) -> None:
    """Refuse a threshold that is not a rate."""
    if not isinstance(false_alarm_rate, Real) or not 0 < false_alarm_rate < math.inf:
        raise InputError(
            f"the false-alarm rate is {false_alarm_rate!r}; give a positive number per day"
        )


def check_estimate_options(method: str, samples: int, seed: int) -> None:
    """Refuse a method, a number of samples or a seed that `pycbc_dlwave.estimate` does not take."""
    if method not in METHODS:
        raise InputError(f"the method is {method!r}; choose from {', '.join(METHODS)}")
    if not isinstance(samples, Integral) or not 1 <= samples <= MAX_SAMPLES:
        raise InputError(f"samples is {samples!r}; give a whole number from 1 to {MAX_SAMPLES}")
    check_seed(seed)


def check_seed(seed: int) -> None:
    """Refuse a seed that NumPy would."""
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"the seed is {seed!r}; give a whole number from 0")


def check_fit_option(fit: bool | str) -> None:
    """Refuse an approximant that cannot be fitted, before the extraction is spent on it."""
    if isinstance(fit, str):
        from pycbc_dlwave.simulation.waveforms import has_tides

        has_tides(fit)
