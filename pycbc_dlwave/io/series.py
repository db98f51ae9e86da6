"""PyCBC and gwpy time series, in and out. Neither library is imported until it is needed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycbc_dlwave.common.errors import InputError
from pycbc_dlwave.types.strain import Strain, StrainSource

Series = Any
"""A ``pycbc.types.TimeSeries`` or a ``gwpy.timeseries.TimeSeries``."""


def is_instance(value: object, library: str, name: str) -> bool:
    """Say whether ``value`` is of a library's class, without importing that library."""
    return any(
        kind.__name__ == name and kind.__module__.partition(".")[0] == library
        for kind in type(value).__mro__
    )


def seconds_from(time: Any) -> float:
    """Return a number, a ``LIGOTimeGPS``, a quantity or an astropy time as GPS seconds."""
    try:
        if is_instance(time, "astropy", "Quantity"):
            return float(time.to_value("s"))
        return float(time.gps if is_instance(time, "astropy", "Time") else time)
    except (TypeError, ValueError):
        raise InputError(f"the time {time!r} is not a GPS time in seconds") from None


def rate_from_delta_t(delta_t: float) -> int:
    """Return the sample rate, which must be a whole number of Hz."""
    rate = 1 / delta_t if delta_t > 0 else 0.0
    if rate < 1 or abs(rate - round(rate)) > 1e-7 * rate:
        raise InputError(
            f"the sample rate is {rate:.10g} Hz; resample the strain to a whole number of Hz"
        )
    return round(rate)


def check_real(dtype: np.dtype, what: str) -> None:
    """Refuse samples that are not real floating-point numbers."""
    if dtype.kind != "f":
        raise InputError(f"{what} holds {dtype} values, and strain is real floating point")


@dataclass(frozen=True)
class SeriesStyle:
    """The type and labels of the series that came in, for those that go out."""

    library: str = "pycbc"
    name: str | None = None
    channel: Any = None
    unit: Any = "strain"

    def series(self, strain: Strain, *, whitened: bool = False) -> Series:
        """Return a copy of ``strain`` as a plain series of this style."""
        delta_t = 1 / strain.sample_rate
        if self.library == "pycbc":
            import pycbc.types

            return pycbc.types.TimeSeries(strain.samples, delta_t, epoch=strain.start_time)
        import gwpy.timeseries

        return gwpy.timeseries.TimeSeries(
            strain.samples,
            t0=strain.start_time,
            dt=delta_t,
            name=self.name,
            channel=self.channel,
            unit="" if whitened else self.unit,
            copy=True,
        )


def source_from_series(series: Series, channel: str | None) -> tuple[StrainSource, SeriesStyle]:
    """Wrap a PyCBC or gwpy series. ``channel`` names one that has no name of its own."""
    if is_instance(series, "pycbc", "TimeSeries"):
        samples, delta_t, start = series.numpy(), series.delta_t, float(series.start_time or 0)
        style = SeriesStyle()
    elif is_instance(series, "gwpy", "TimeSeries"):
        try:
            samples, delta_t, start = series.value, seconds_from(series.dt), seconds_from(series.t0)
        except (AttributeError, ValueError) as error:
            raise InputError(
                f"the series is not evenly sampled; give it t0 and dt: {error}"
            ) from None
        style = SeriesStyle("gwpy", series.name, series.channel, series.unit)
        channel = str(series.channel or series.name or channel or "")
    else:
        raise InputError(
            f"the strain is a {type(series).__name__}; give a PyCBC or gwpy TimeSeries, or the "
            "names of files"
        )
    check_real(samples.dtype, "the series")
    strain = Strain(samples, rate_from_delta_t(delta_t), start)
    return StrainSource.holding(strain, channel or ""), style
