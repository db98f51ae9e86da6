"""PyCBC and gwpy time series, in and out. Neither library is imported until it is needed."""

import re
import sys
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.common.quiet import quiet_lal
from pycbc_dlwave.io.choices import check_channel_name
from pycbc_dlwave.types.strain import Strain, StrainSource, detector_of

if TYPE_CHECKING:
    from astropy.units import UnitBase
    from gwpy.detector import Channel

Series = Any
"""A ``pycbc.types.TimeSeries`` or a ``gwpy.timeseries.TimeSeries``."""
MAX_GPS_TIME = 2e9
"""LAL keeps GPS seconds in 32 bits, which end a little above this."""
MAX_SAMPLE_RATE = 2**20
"""The fastest strain that can be opened, and then resampled."""
RATE_ROUNDING = 1e-7
"""The relative error of a sample spacing that was stored in float32."""
_HOMES = {
    ("astropy", "Quantity"): "astropy.units",
    ("astropy", "Time"): "astropy.time",
    ("gwpy", "FrequencySeries"): "gwpy.frequencyseries",
    ("gwpy", "TimeSeries"): "gwpy.timeseries",
    ("gwpy", "TimeSeriesDict"): "gwpy.timeseries",
    ("pycbc", "FrequencySeries"): "pycbc.types",
    ("pycbc", "TimeSeries"): "pycbc.types",
}


def is_instance(value: object, library: str, name: str) -> bool:
    """Say whether ``value`` is of a library's class. It cannot be if that is not yet imported."""
    module = sys.modules.get(_HOMES[library, name])
    return isinstance(value, getattr(module, name, ()))


def seconds_from(time: Any) -> float:
    """Return a time as GPS seconds.

    Parameters
    ----------
    time
        GPS seconds, as a number, its text, a ``LIGOTimeGPS`` or a quantity; an astropy ``Time``;
        a ``datetime``; or ISO 8601 text such as ``2017-08-17 12:41:04.4``. A date and time with
        no zone is UTC.
    """
    try:
        if is_instance(time, "astropy", "Quantity"):
            return float(time.to_value("s"))
        if is_instance(time, "astropy", "Time"):
            return float(time.gps)
        if isinstance(time, date | np.datetime64) or _is_iso_date(time):
            return _gps_from_iso(str(time))
        return float(time)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise InputError(
            f"the time {time!r} is not a GPS time in seconds, or a UTC time such as "
            "2017-08-17T12:41:04.4"
        ) from None


def _is_iso_date(time: object) -> bool:
    return isinstance(time, str) and bool(re.match(r"\s*\d{4}-\d\d-\d\d", time))


def _gps_from_iso(text: str) -> float:
    # LAL has its leap seconds built in, where astropy may go to the network for them.
    import lal

    moment = datetime.fromisoformat(text.upper().strip().removesuffix("UTC").strip())
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC)
    with quiet_lal():
        whole_seconds = lal.UTCToGPS(moment.utctimetuple())
        # Outside the years that 32 bits hold, LAL's count wraps round.
        if lal.GPSToUTC(whole_seconds)[0] != moment.year:
            raise OverflowError(text)
    return whole_seconds + moment.microsecond / 1e6


def rate_from_delta_t(delta_t: float) -> int:
    """Return the sample rate, which must be a whole number of Hz."""
    rate = 1 / delta_t if delta_t > 0 else 0.0
    if not 1 <= rate <= MAX_SAMPLE_RATE or abs(rate - round(rate)) > RATE_ROUNDING * rate:
        raise InputError(
            f"the sample rate is {rate:.10g} Hz; resample the strain to a whole number of Hz, "
            f"at most {MAX_SAMPLE_RATE}"
        )
    return round(rate)


def check_start_time(start_time: float, what: str) -> None:
    """Refuse a start that is no GPS time."""
    if not abs(start_time) <= MAX_GPS_TIME:
        raise InputError(
            f"{what} starts at {start_time:.15g}; give GPS seconds, up to {MAX_GPS_TIME:.0f}"
        )


def check_real(dtype: np.dtype, what: str) -> None:
    """Refuse samples that are not real floating-point numbers."""
    if dtype.kind != "f":
        raise InputError(f"{what} holds {dtype} values, and strain is real floating point")


@dataclass(frozen=True)
class SeriesStyle:
    """The type and labels of the series that came in, for those that go out."""

    library: str = "pycbc"
    name: str | None = None
    channel: "Channel | None" = None
    unit: "UnitBase | str" = "strain"

    def series(self, strain: Strain, *, whitened: bool = False, copy: bool = True) -> Series:
        """Return ``strain`` as a plain series of this style, by default with its own samples."""
        delta_t = 1 / strain.sample_rate
        if self.library == "pycbc":
            import pycbc.types

            return pycbc.types.TimeSeries(
                strain.samples, delta_t, epoch=strain.start_time, copy=copy
            )
        import gwpy.timeseries

        return gwpy.timeseries.TimeSeries(
            strain.samples,
            t0=strain.start_time,
            dt=delta_t,
            name=self.name,
            channel=self.channel,
            unit="" if whitened else self.unit,
            copy=copy,
        )


def source_from_series(series: Series, channel: str | None) -> tuple[StrainSource, SeriesStyle]:
    """Wrap a PyCBC or gwpy series. ``channel`` names one whose own name gives no detector."""
    if is_instance(series, "pycbc", "TimeSeries"):
        samples = series.numpy()
        delta_t = series.delta_t
        start = float(series.start_time or 0)
        style = SeriesStyle()
    elif is_instance(series, "gwpy", "TimeSeries"):
        samples = series.value
        try:
            delta_t = seconds_from(series.dt)
            start = seconds_from(series.t0)
        except (AttributeError, ValueError) as error:
            raise InputError(
                f"the series is not evenly sampled; give it t0 and dt: {error}"
            ) from None
        style = SeriesStyle("gwpy", series.name, series.channel, series.unit)
        own_name = str(series.channel or series.name or "")
        if detector_of(own_name) or not channel:
            channel = own_name
    else:
        raise InputError(
            f"the strain is a {type(series).__name__}; give a PyCBC or gwpy TimeSeries, or the "
            "names of files"
        )
    check_channel_name(channel)
    check_real(samples.dtype, "the series")
    check_start_time(start, "the series")
    strain = Strain(samples, rate_from_delta_t(delta_t), start)
    return StrainSource.holding(strain, channel or ""), style
