from datetime import datetime

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soil_pipeline import SoilError
from soil_pipeline.tables import times
from soil_pipeline.tables.clocks import from_standard_time, zone_named

SPELLINGS = [
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%S.000Z",
    "%Y/%m/%d %H:%M:%S",
    "%d.%m.%Y %H:%M",
    "%d.%m.%y %H:%M",
    "%d/%m/%Y %H:%M",
    "%m/%d/%y %I:%M:%S %p",
    "%d-%b-%Y %H:%M",
    "%B %d, %Y %I:%M %p",
    "%a, %d %b %Y %H:%M GMT",
    "%Y%m%d%H%M",
    "%Y%m%d%H%M%S",
]


def read(cells, zone="UTC"):
    column = pd.Series(cells, name="time")
    return times(column, pd.Series(zone, column.index), "file").tolist()


@given(st.sampled_from(SPELLINGS), st.lists(st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)), max_size=5))
def test_every_spelling_gives_the_same_times(spelling, moments):
    moments = [moment.replace(second=0, microsecond=0) for moment in [*moments, datetime(2024, 5, 31)]]
    assert read([moment.strftime(spelling) for moment in moments]) == moments


@pytest.mark.parametrize(
    "cell",
    ["2024-05-31 14:00", "2024-05-31T17:30+0530", "31 May 2024 7:00 UTC-5", "45443.58333333", 1717156800, 1717156800e3],
)
def test_an_offset_outranks_the_zone(cell):
    assert read([cell, None], "Europe/Berlin") == [datetime(2024, 5, 31, 12), pd.NaT]


@pytest.mark.parametrize(
    ("cells", "zone", "message"),
    [
        (["01/02/2024 10:00", "02/02/2024 10:00"], "UTC", "day-first or month-first"),
        (["13/02/2024", "02/13/2024"], "UTC", "is not a time"),
        (["2024-05-31", "Total"], "UTC", "row 1, column 'time': 'Total' is not a time"),
        (["May 2024"], "UTC", "is not a time"),
        (["14:00"], "UTC", "is not a time"),
        (["1", "2"], "UTC", "is not a time"),
        (["202402301200"], "UTC", "is not a time"),
        (["2024-05-31 14:00"], None, "no timezone"),
        (["2024-03-31 02:30"], "Europe/Berlin", "clock change"),
        (["2024-10-27 02:30"], "Europe/Berlin", "clock change"),
    ],
)
def test_nothing_is_guessed(cells, zone, message):
    with pytest.raises(SoilError, match=message):
        read(cells, zone)


@pytest.mark.parametrize(("zone", "hours"), [("America/New_York", -5), ("Australia/Sydney", 10), ("Europe/Dublin", 0)])
def test_standard_time_is_winter_time(zone, hours):
    shown = pd.Series(pd.to_datetime(["2024-01-15", "2024-07-15"]))
    assert (shown - from_standard_time(shown, zone_named(zone))).tolist() == [pd.Timedelta(hours=hours)] * 2
