"""The defaults and limits of a scan and of early warning."""

from numbers import Integral, Real

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.detection.options import AnalysisOptions, read_once
from pycbc_dlwave.family.file import WHOLE_SIGNAL_FAMILY

DEFAULT_SCAN_RATE = 1.0
DEFAULT_ALERT_RATE = 12.0
"""False alarms a day."""
MAX_FALSE_ALARM_RATE = 1e10
"""Per day. This keeps every candidate, however quiet."""
MAX_PROCESSES = 256
SHIPPED_CLASSIFIER = "classifier"


def check_rate(false_alarm_rate: float) -> None:
    """Refuse a threshold that is not a rate."""
    if not isinstance(false_alarm_rate, Real) or not 0 < false_alarm_rate <= MAX_FALSE_ALARM_RATE:
        raise InputError(
            f"the false-alarm rate is {false_alarm_rate!r}; give a positive number per day, at "
            f"most {MAX_FALSE_ALARM_RATE:g}"
        )


def check_workers(processes: int, scheduler: str | None) -> None:
    """Refuse a way to run that cannot be had."""
    if not isinstance(processes, Integral) or not 1 <= processes <= MAX_PROCESSES:
        raise InputError(
            f"processes is {processes!r}; give a whole number from 1 to {MAX_PROCESSES}"
        )
    if scheduler and processes > 1:
        raise InputError("give either a number of processes or a scheduler")


def read_search_options(options: AnalysisOptions) -> AnalysisOptions:
    """Do what `read_once` does, for a call whose threshold is a rate."""
    if "false_alarm_probability" in options:
        raise InputError("a search's threshold is false_alarm_rate, in false alarms a day")
    return read_once({"family": WHOLE_SIGNAL_FAMILY, **options})
