import pandas as pd
import pytest

from soil_pipeline import SoilError

BERLIN = "Europe/Berlin"


def utc(table):
    return table["time"].dt.strftime("%Y-%m-%d %H:%M").tolist()


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Timestamp", "2024-07-13 14:30"),
        ("Date;Time", "13.07.2024;14:30"),
        ("Time;Sample date", "2:30 PM;7/13/2024"),
        ("date;time", "20240713;1430"),
        ("date;time", "45486;0.6041666667"),
        ("Year;DoY;Hour", "2024;195;14,5"),
        ("year;month;day;hour;minute", "2024;7;13;14;30"),
        ("Yr;Mo;Day;Hr;Min;Sec", "24;7;13;14;30;0"),
        ("Date;Hour;Min", "2024-07-13;14;30"),
        ("Date;Time;Hour", "2024-07-13 14:30;90;14"),
        ("Timestamp;Time", "2024-07-13;14:30"),
        ("Date;End time;Start time", "2024-07-13;14:35;14:30"),
        ("Date;End time", "2024-07-13;14:30"),
        ("Time (EST)", "2024-07-13 07:30"),
        ("Time (LST)", "2024-07-13 13:30"),
        ("time", "2024-07-13 08:30 EDT"),
        ("time;tz", "2024-07-13 08:30;America/New_York"),
        ("Time zone: UTC+9\ntime", "2024-07-13 21:30"),
        ("# All times are in UTC\ntime", "2024-07-13 12:30"),
        ("Date Time, GMT-05:00", "07/13/24 07:30:00 AM"),
        ("time_local;time_utc", "2024-07-13 00:00;2024-07-13 12:30"),
    ],
)
def test_every_layout_of_the_time(read, names, cells):
    assert utc(read(f"{names};flux\n{cells};2\n", timezone=BERLIN)) == ["2024-07-13 12:30"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("start", "every"), [("2024-03-30", "h"), ("2024-10-26", "h"), ("2024-10-26", "15min")])
def test_local_time_survives_a_clock_change(read, start, every, order):
    moments = pd.date_range(start, periods=200, freq=every, tz="UTC")
    rows = pd.DataFrame({"time": moments.tz_convert(BERLIN).tz_localize(None), "flux": range(200)})
    table = read(rows.assign(flux=rows["flux"] / 10)[::order].to_csv(index=False), timezone=BERLIN)
    assert table["time"].tolist() == moments.tolist()
    assert table["flux"].is_monotonic_increasing


def test_a_lone_reading_in_the_repeated_hour_is_left_out(read):
    table = read("time,flux\n2024-10-27 01:30,1\n2024-10-27 02:30,2\n2024-10-27 03:30,3\n", timezone=BERLIN)
    assert (table["flux"].tolist(), table.attrs["left_out"]) == ([1, 3], {"in a clock change": 1})


@pytest.mark.parametrize(
    ("cell", "zone", "message", "expected"),
    [
        ("2024-03-31 02:30", BERLIN, "skipped", "2024-03-31 01:30"),
        ("01/02/2024 12:00", BERLIN, "day-first or month-first", "2024-02-01 11:00"),
        ("2024-07-01 12:00", None, "no timezone is known", "2024-07-01 12:00"),
    ],
)
def test_a_doubtful_time_is_refused_until_the_printed_lines_are_pasted(read, cell, zone, message, expected):
    with pytest.raises(SoilError, match=message) as refusal:
        read(f"time,flux\n{cell},2\n", timezone=zone)
    lines = str(refusal.value).split("\n\n")[1]
    assert utc(read(f"time,flux\n{cell},2\n", timezone=zone, toml=lines)) == [expected]


def test_an_unknown_column_of_clock_times_is_not_passed_over(read):
    text = "date,closed at,flux\n2024-07-01,10:30,2\n"
    with pytest.raises(SoilError, match="no time of day") as refusal:
        read(text)
    assert utc(read(text, toml=str(refusal.value).split("\n\n")[1])) == ["2024-07-01 10:30"]


def test_minutes_after_midnight_are_no_fractions_of_a_day(read):
    assert utc(read("year,month,day,hour,min,flux\n2024,7,1,0,30,2\n")) == ["2024-07-01 00:30"]


@pytest.mark.parametrize("mark", "./")
def test_dates_that_jump_a_year_at_midnight_are_asked_about(read, refused, mark):
    text = "time,flux\n21.04.08 23:30,1\n21.04.09 00:00,2\n".replace(".", mark)
    assert utc(read(text, toml=refused(text, "or year-first"))) == ["2021-04-08 23:30", "2021-04-09 00:00"]
    assert (
        "Dates are read day-first." in read(text.replace(f"21{mark}04{mark}09", f"22{mark}04{mark}08")).attrs["notes"]
    )


@pytest.mark.parametrize("day", ["366,12", "367,0", "400,0", "0,12"])
def test_a_year_ends_at_midnight_of_the_day_after_its_last(read, day):
    assert utc(read("Year,DoY,Hour,flux\n2023,366,0,1\n2024,366,12,1\n")) == ["2024-01-01 00:00", "2024-12-31 12:00"]
    with pytest.raises(SoilError, match="no day of that year"):
        read(f"Year,DoY,Hour,flux\n2023,{day},1\n")


def test_a_missing_year_is_asked_for_and_turns_at_new_year(read, refused):
    text = "Month,Day,Time,flux\n12,31,23:00,1\n1,1,01:00,2\n"
    assert read(text, toml=refused(text, "no year"))["time"].max() < pd.Timestamp.now("UTC") + pd.Timedelta(days=31)
    assert utc(read(text, year=2019)) == ["2019-12-31 23:00", "2020-01-01 01:00"]


def test_the_end_of_a_mean_is_moved_back_and_the_end_of_a_visit_is_not(read, refused):
    assert utc(read("TIMESTAMP_END,t_air\n202407011200,1\n202407011230,1\n"))[0] == "2024-07-01 11:30"
    visits = "End time,flux\n2024-07-01 12:00,1\n2024-07-15 12:00,1\n"
    assert utc(read(visits))[0] == "2024-07-01 12:00"
    probes = visits.replace("flux", "t_soil")
    assert utc(read(probes, toml=refused(probes, "do not show that length")))[0] == "2024-07-01 11:30"


def test_of_several_stated_zones_one_is_chosen(read, refused):
    text = "Time zone,UTC+1\nTime zone,UTC+2\ntime,flux\n2024-07-01 12:00,2\n"
    assert utc(read(text, timezone=None, toml=refused(text, "several time zones"))) == ["2024-07-01 11:00"]


def test_an_abbreviation_is_a_fixed_offset_unless_the_clock_is_said_to_be_local(read):
    text = "Time (CET),flux\n2024-07-01 12:00,2\n"
    assert utc(read(text, timezone=BERLIN)) == ["2024-07-01 11:00"]
    assert utc(read(text, timezone=BERLIN, toml='[inbox.files."*"]\nclock = "local"')) == ["2024-07-01 10:00"]


def test_remedies_can_be_pasted_one_after_another(read, refused):
    text, toml = "when,flux\n01/02/2024 12:00,2\n", ""
    for message in ("no column 'time'", "ambiguous", "no timezone"):
        toml += refused(text, message, timezone=None, toml=toml)
    assert utc(read(text, timezone=None, toml=toml)) == ["2024-02-01 12:00"]


def test_a_mistyped_year_is_refused(read):
    with pytest.raises(SoilError, match=r"row 3.*not between"):
        read("time,flux\n2024-07-01 12:00,1\n2204-07-01 13:00,1\n")
