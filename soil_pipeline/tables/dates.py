"""Reads dates and times of day in their usual spellings."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from soil_pipeline.config.inbox import DateOrder
from soil_pipeline.errors import SoilError
from soil_pipeline.tables.numerals import as_text, is_number, numbers
from soil_pipeline.tables.strays import pass_over_cells, refuse_cells

ORDERS: dict[DateOrder, str] = {"dmy": "day-first", "mdy": "month-first", "ymd": "year-first"}
_NOT_A_TIME = "is not a time. Write it like 2024-05-31 14:00"
_DAY_AND_CLOCK = r"^(?P<day>.*?)[ T,_]*(?P<clock>\d\d?:\d\d.*|\d\d? ?[AaPp][Mm])?$"
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d))?(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>.*)",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"(?:z|utc|gmt)? ?(?:([-+−])(1[0-4]|0?\d):?([0-5]\d)?)?", re.IGNORECASE)
_THREE_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_SPREADSHEET_DAYS_TO_1970 = 25569
_YEARLY = 300 * 86400  # Seconds between dates, from which on they look like days misread as years.
# Hours ahead of UTC. Abbreviations that stand for several zones, like CST, are not among them.
ZONE_HOURS = {
    "est": -5,
    "edt": -4,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
    "akst": -9,
    "akdt": -8,
    "bst": 1,
    "cet": 1,
    "mez": 1,
    "cest": 2,
    "mesz": 2,
    "eet": 2,
    "eest": 3,
    "sast": 2,
    "jst": 9,
    "awst": 8,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
}


class AmbiguousDates(SoilError):
    """The dates can be read in more than one order."""

    def __init__(self, message: str, orders: Sequence[DateOrder] = ()) -> None:
        super().__init__(message)
        self.orders = orders  # First the one in which the dates lie closest together.


class Stamps(NamedTuple):
    times: pd.Series
    in_utc: np.ndarray  # Which of them stated an offset. The others are as the clock showed them.
    order: DateOrder | None = None  # In which dates like 01/02/24 were read.


def read_stamps(column: pd.Series, path: Path | str, order: DateOrder | None = None) -> Stamps:
    """A column's times, to the second. Blank cells are missing."""
    if pd.api.types.is_datetime64_any_dtype(column):
        aware = column.dt.tz is not None
        naive = column.dt.tz_convert(None) if aware else column
        return _stamps(naive if naive.dt.unit == "s" else naive.dt.round("s"), column, aware)
    text = as_text(column)
    if (first := text.first_valid_index()) is None:
        return _stamps(np.full(len(text), np.nan), column, False)
    if is_number(text[first]) and text[first].count(".") < 2:
        return _from_numbers(text, path)
    if iso := iso_type(text[first]):
        with suppress(pa.ArrowInvalid):
            return _stamps(pa.array(text).cast(iso).to_numpy(False), column, bool(iso.tz))
    return _from_words(text, path, order)


def iso_type(cell: str) -> pa.TimestampType | None:
    """The type as which Arrow reads this time, if it can. That is the fast way."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return pa.scalar(cell).cast(pa.timestamp("s", zone)).type
    return None


def is_time_of_day(column: pd.Series) -> bool:
    """Whether the column holds times like `14:30` or `1430`, with no date."""
    return bool(
        column.head(1000).dropna().astype("str").str.match(r"\d\d?(:\d\d| ?[AaPp]\.?[Mm])|\d{1,6}(\.\d+)?$").all()
    )


def on_days(days: pd.Series, column: pd.Series, path: Path | str, with_seconds: bool) -> Stamps:
    """The days at the times of day of another column. `with_seconds` says that digits like `0225` are HHMMSS."""
    text = as_text(column)
    codes, clocks = pd.factorize(text.fillna("none"))
    if all(map(is_number, given := clocks.drop("none", errors="ignore"))):
        values, offsets = pd.to_numeric(clocks, errors="coerce").to_numpy(float), np.full(len(clocks), np.nan)
        widest = max((len(clock.partition(".")[0]) for clock in given), default=0)
        if with_seconds or widest > 2:
            digits = 19700101e6 + values * (1 if with_seconds or widest > 4 else 100)
            seconds = _from_digits(pd.Series(digits)).to_numpy()
        else:  # Hours, or the fractions of a day that a spreadsheet keeps.
            seconds = np.where(values <= 24, values, np.nan) * (3600 if (values >= 1).any() else 86400)
    else:
        seconds, offsets = np.array([_time_of_day(clock) for clock in clocks]).T
    pass_over_cells(
        text, (np.isnan(seconds) & (clocks != "none"))[codes], path, "is not a time of day. Write it like 14:00"
    )
    since_midnight = (seconds - np.nan_to_num(offsets)).round().astype("timedelta64[s]")
    return _stamps(days.dt.normalize() + since_midnight[codes], days, ~np.isnan(offsets)[codes])


def offset_seconds(text: str) -> int | None:
    """The offset that `Z`, `+0530` or `GMT-5` stands for."""
    if not text or not (match := _OFFSET.fullmatch(text)):
        return None
    sign, hours, minutes = match.groups("0")
    return (1 if sign == "+" else -1) * (3600 * int(hours) + 60 * int(minutes))


def _stamps(times: pd.Series | np.ndarray, like: pd.Series, in_utc: bool | np.ndarray) -> Stamps:
    """Numbers among `times` are seconds since 1970."""
    values = np.asarray(times)
    seconds = (values.round() if values.dtype.kind == "f" else values).astype("datetime64[s]", copy=False)
    return Stamps(pd.Series(seconds, like.index, name=like.name, copy=False), np.broadcast_to(in_utc, len(like)))


def _from_numbers(text: pd.Series, path: Path | str) -> Stamps:
    """Digits like 202405311400, Unix time, or a spreadsheet's count of days. Their sizes tell them apart."""
    values = numbers(text, path)
    typical = values.median()
    for low, high, seconds, in_utc in [
        (2e4, 8e4, lambda: (values - _SPREADSHEET_DAYS_TO_1970) * 86400, False),
        (1.9e7, 2.2e7, lambda: _from_digits(values * 1e6), False),
        (5e8, 1.95e9, lambda: values, True),
        (1.95e9, 2.2e9, lambda: _from_digits(values * 1e4), False),
        (1.9e11, 2.2e11, lambda: _from_digits(values * 100), False),
        (5e11, 4e12, lambda: values / 1000, True),
        (1.9e13, 2.2e13, lambda: _from_digits(values), False),
    ]:
        if low <= typical < high:
            refuse_cells(text, (values < low) | (values >= high), path, _NOT_A_TIME)
            stamps = _stamps(seconds(), text, in_utc)
            break
    else:
        stamps = _stamps(values * np.nan, text, False)
    refuse_cells(text, stamps.times.isna() & values.notna(), path, _NOT_A_TIME)
    return stamps


def _from_digits(values: pd.Series) -> pd.Series:
    days, hours, minutes, seconds = values // 1e6, values // 1e4 % 100, values // 100 % 100, values % 100
    midnights = days.map({day: _midnight(f"{day:.0f}", "ymd") for day in days.dropna().unique()})
    return (midnights + 3600 * hours + 60 * minutes + seconds).where((hours <= 24) & (minutes < 60) & (seconds < 60))


def _from_words(text: pd.Series, path: Path | str, order: DateOrder | None) -> Stamps:
    """Each distinct day, and each distinct time of day, is parsed once."""
    codes, distinct = pd.factorize(text.fillna(""))
    halves = pc.extract_regex(pa.array(distinct), _DAY_AND_CLOCK).flatten()
    (day_codes, days), (clock_codes, clocks) = (pd.factorize(half.fill_null("").to_pandas()) for half in halves)
    day_codes, clock_codes = day_codes[codes], clock_codes[codes]
    seconds, offsets = np.array([_time_of_day(clock) for clock in clocks]).T
    readings = {order: _midnights(days, order)} if order else _possible_midnights(days)
    order, *rivals = readings
    midnights = readings[order]
    instants = midnights[day_codes] + (seconds - np.nan_to_num(offsets))[clock_codes]
    unread = np.isnan(instants) & text.notna()
    # A cell with the shape of a date is no stray: it may show that the others are misread too.
    refuse_cells(text, unread & days.str.contains(r"\d\D\d+\D\d")[day_codes], path, _NOT_A_TIME)
    pass_over_cells(text, unread, path, _NOT_A_TIME)
    for rival in rivals:
        problem = f"is ambiguous: it could be {ORDERS[order]} or {ORDERS[rival]}. Write dates like 2024-05-31"
        try:
            refuse_cells(text, (np.abs(readings[rival] - midnights) > 0)[day_codes], path, problem)
        except SoilError as error:
            raise AmbiguousDates(str(error), sorted(readings, key=lambda each: _usual_gap(readings[each]))) from None
    mattered = any((match := _THREE_NUMBERS.fullmatch(day)) and len(match[1]) < 4 for day in days)
    return _stamps(instants, text, ~np.isnan(offsets)[clock_codes])._replace(order=order if mattered else None)


def _possible_midnights(days: pd.Index) -> dict[DateOrder, np.ndarray]:
    """The days in each order in which people write them with this separator, and in which most of them are dates.

    Nobody puts the month first between dots. Between dots or slashes the year is seldom first, so that order is
    tried only where the others put a year between one date and the next.
    """
    marks = {match[2] for day in days if (match := _THREE_NUMBERS.fullmatch(day))}
    orders: list[DateOrder] = ["dmy"] if marks <= {"."} else ["dmy", "mdy", "ymd"] if "-" in marks else ["dmy", "mdy"]
    readings = _fullest({order: _midnights(days, order) for order in orders})
    if (gap := min(map(_usual_gap, readings.values()))) > _YEARLY:
        year_first = _midnights(days, "ymd")
        if _usual_gap(year_first) < gap:
            return _fullest(readings | {"ymd": year_first})
    return readings


def _fullest(readings: dict[DateOrder, np.ndarray]) -> dict[DateOrder, np.ndarray]:
    fewest = min(np.isnan(reading).sum() for reading in readings.values())
    return {order: reading for order, reading in readings.items() if np.isnan(reading).sum() == fewest}


def _usual_gap(midnights: np.ndarray) -> float:
    gaps = np.abs(np.diff(midnights[~np.isnan(midnights)]))
    return float(np.median(gaps)) if len(gaps) else 0.0


def _midnights(days: pd.Index, order: DateOrder) -> np.ndarray:
    return np.array([_midnight(day, order) for day in days])


def _midnight(day: str, order: DateOrder) -> float:
    """The start of a day, in seconds since 1970, or NaN."""
    try:
        if match := _THREE_NUMBERS.fullmatch(day) or re.fullmatch(r"(\d{4})()(\d\d)(\d\d)", day):
            parts = dict(zip("ymd" if len(match[1]) == 4 else order, map(int, match.group(1, 3, 4)), strict=True))
            century = 0 if parts["y"] >= 100 else 1900 if parts["y"] >= 70 else 2000
            parsed = date(century + parts["y"], parts["m"], parts["d"])
        elif not re.search("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", day, re.IGNORECASE):
            return np.nan
        else:
            # Dateutil fills in what a text lacks, so a whole date is one that two defaults agree on.
            first, second = (parser.parse(day, default=datetime(2000 + n, n, n), ignoretz=True) for n in (1, 3))
            if first != second or first.time() != datetime.min.time():
                return np.nan
            parsed = first.date()
    except (ValueError, OverflowError):
        return np.nan
    return (parsed - date(1970, 1, 1)).total_seconds()


def _time_of_day(clock: str) -> tuple[float, float]:
    """Seconds since midnight, and the offset from UTC. NaN stands for a bad time, and for no offset."""
    if not (match := _CLOCK.fullmatch(clock or "0")):
        return np.nan, np.nan
    hour, offset = int(match["hour"]), offset_seconds(match["zone"])
    if match["zone"].lower() in ZONE_HOURS:
        offset = 3600 * ZONE_HOURS[match["zone"].lower()]
    if hour > (12 if match["half"] else 24) or (match["zone"] and offset is None):
        return np.nan, np.nan
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    seconds = 3600 * hour + 60 * int(match["minute"] or 0) + float((match["second"] or "0").replace(",", "."))
    return seconds, np.nan if offset is None else offset
