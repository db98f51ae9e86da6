import pickle
from datetime import UTC, datetime

import gwpy.timeseries
import numpy as np
import pytest

from pycbc_dlwave import InputError
from pycbc_dlwave.io.series import seconds_from, source_from_series

GW170817 = 1187008882.4


@pytest.mark.parametrize(
    "time",
    [
        "1187008882.4",
        "2017-08-17T12:41:04.4",
        "2017-08-17 12:41:04.4 UTC",
        "2017-08-17T12:41:04.400Z",
        "2017-08-17T14:41:04.4+02:00",
        datetime(2017, 8, 17, 12, 41, 4, 400_000),
        datetime(2017, 8, 17, 12, 41, 4, 400_000, UTC),
        np.datetime64("2017-08-17T12:41:04.400000000"),
    ],
    ids=str,
)
def test_utc_times_become_gps_seconds(time):
    assert seconds_from(time) == pytest.approx(GW170817, abs=1e-6)


def test_leap_seconds_are_counted():
    assert seconds_from("2017-01-01") - seconds_from("2016-12-31T23:59:59") == 2


@pytest.mark.parametrize(
    "time", ["01/02/2017", "12:41", "2017-13-01", "1900-01-01", "2150-01-01", None]
)
def test_an_ambiguous_or_impossible_time_is_refused(time):
    with pytest.raises(InputError, match="not a GPS time"):
        seconds_from(time)


def test_a_gwpy_series_style_keeps_its_labels_through_pickle():
    series = gwpy.timeseries.TimeSeries(
        np.ones(8), t0=5, sample_rate=4, name="mine", channel="H1:X", unit="strain"
    )
    source, style = source_from_series(series, None)
    copy = pickle.loads(pickle.dumps(style)).series(source.read(source.span))
    assert (copy.name, copy.channel, copy.unit) == (series.name, series.channel, series.unit)


def test_a_channel_names_a_gwpy_series_that_has_no_detector():
    series = gwpy.timeseries.TimeSeries(np.ones(8), t0=5, sample_rate=4, name="Strain")
    assert source_from_series(series, "L1:STRAIN")[0].detector == "L1"
