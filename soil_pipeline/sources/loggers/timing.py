"""Reads the time that each row shows, and moves it to the start of its interval."""

import re
from datetime import date

import numpy as np
import pandas as pd

from soil_pipeline.config.inbox import DateOrder
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sources.loggers.header import Column
from soil_pipeline.sources.loggers.request import quoted
from soil_pipeline.sources.loggers.roles import TIME_ROLES, has_clock, has_date
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.tables.clocks import usual_spacing
from soil_pipeline.tables.dates import ORDERS, AmbiguousDates, Stamps, is_time_of_day, on_days, read_stamps
from soil_pipeline.tables.strays import refuse_cells

_FIRST_YEAR, _LAST_YEAR = 1950, 2100
_HOUR, _DAY = 3600, 86400
_YEAR_LAST = re.compile(r"\d\d?\D\d\d?\D\d{4}")
_ORDER_HINTS: dict[DateOrder, str] = {"ymd": "yy.mm.dd", "dmy": "dd.mm.[yj]", "mdy": "mm.dd.y"}


def time_columns(table: Table) -> dict[str, Column]:
    """By role. Of a start and an end, the start counts."""
    found = {role: column for role in TIME_ROLES if (column := table.column(role))}
    wholes = [found.pop(role) for role in ("stamp", "start", "end") if role in found]
    clocks = [column for column in table.roles.get("stamp", [])[1:] + wholes[1:] if _holds_clocks(column)]
    if clocks and "date" not in found and not any(":" in cell for cell in wholes[0].cells):
        found["date"], wholes = wholes[0], clocks  # A "timestamp" of dates, beside a "time".
    if "month" not in found and "day" in found:
        found.setdefault("doy", found.pop("day"))
    if table.named("max") and table.named("min"):
        found.pop("minute", None)
    return found | {"stamp": wholes[0]} if wholes else found


def _holds_clocks(column: Column) -> bool:
    return any(map(has_clock, column.cells))


def headings(table: Table) -> str:
    """Of the columns that gave the time. They may state its spelling and its zone."""
    columns = [column for column in time_columns(table).values() if column.at in table.used]
    return " ".join(f"{column.meaning} {column.unit}" for column in columns)


def ask_for_time(table: Table) -> SoilError:
    names = table.header.names
    if len(names) == 1 and len(names[0].split()) > 2:
        return SoilError(f"{table.path} has spaces between its columns, and such files are not read. Save it as CSV.")
    problem = f"{table.path} has no column 'time'. It has {listed(names)}."
    dated = [column for column in table.header.columns if any(map(has_date, column.cells[:3]))]
    if not dated:
        return SoilError(f"{problem} Add one, with times like 2024-05-31 14:00, or rename the one that has them.")
    return table.request.ask(f"{problem} Rename one, or name it.", [f"time_column = {quoted(dated[0].name)}"])


def shown_times(table: Table, rows: pd.Index) -> Stamps:
    """The times as the file spells them: in one column, as a date and a time of day, or in parts."""
    columns = time_columns(table)
    whole = table.cells(columns["stamp"], rows) if "stamp" in columns else None
    has_days = bool(columns.keys() & {"date", "month", "doy"})
    if whole is not None and not (has_days and is_time_of_day(whole)):
        cells, stamps = whole, _stamps(table, whole)
    elif has_days:
        cells = table.cells(columns["date"], rows) if "date" in columns else _days_from_parts(table, columns, rows)
        stamps = _stamps(table, cells)
    else:
        raise SoilError(f"{table.path} has a year, but no month and day. Add them.")
    # Beside a date that has its time of day, a column "time" of numbers may be a duration.
    is_whole = (cells is whole or "date" in columns) and not _are_midnights(stamps)
    if whole is not None and cells is not whole and (not is_whole or _holds_clocks(columns["stamp"])):
        stamps = on_days(stamps.times, whole, table.path, "HHMMSS" in headings(table).upper())
    elif "hour" in columns and not is_whole:
        in_parts = "minute" in columns and not _holds_clocks(columns["hour"])
        clock = _hhmmss(table, columns, rows) if in_parts else table.cells(columns["hour"], rows)
        stamps = on_days(stamps.times, clock, table.path, in_parts)
    if "doy" in columns and columns["doy"].at in table.used:
        _refuse_days_beyond_the_year(table, columns, stamps.times)
    stray = (stamps.times < pd.Timestamp(_FIRST_YEAR, 1, 1)) | (stamps.times > pd.Timestamp(_LAST_YEAR, 12, 31))
    refuse_cells(cells, stray, table.path, f"is not between {_FIRST_YEAR} and {_LAST_YEAR}. Correct the date")
    return stamps


def _stamps(table: Table, cells: pd.Series) -> Stamps:
    hinted = [order for order, hint in _ORDER_HINTS.items() if re.search(hint, headings(table), re.IGNORECASE)]
    if len(cells) and _YEAR_LAST.match(str(cells.iloc[0])):  # A spreadsheet respells dates, but not their heading.
        hinted = [order for order in hinted if order != "ymd"]
    try:
        stamps = read_stamps(cells, table.path, table.request.rule.date_order or next(iter(hinted), None))
    except AmbiguousDates as error:
        first, *others = map(quoted, error.orders)
        problem = f"{error} Or state the order, here or with `inspect --date-order`."
        raise table.request.ask(problem, [f"date_order = {first}  # or {', '.join(others)}"]) from None
    if stamps.order:
        table.account.note(f"Dates are read {ORDERS[stamps.order]}.")
    return stamps


def _are_midnights(stamps: Stamps) -> bool:
    for times in (stamps.times.head(1000), stamps.times):  # The first few usually settle it.
        if (times.dropna() != times.dropna().dt.normalize()).any():
            return False
    return stamps.times.count() > 0 and not stamps.in_utc.any()


def has_dates_only(table: Table, stamps: Stamps) -> bool:
    """Refuses a table whose times of day seem to stand in a column that is not read."""
    if not _are_midnights(stamps):
        return False
    for column in table.header.columns:
        if column.at not in table.used and column.at not in table.rules and _is_unread_clock(table, column):
            problem = f"{table.path} has dates with no time of day, unless column '{column.name}' is that."
            raise table.request.ask(f"{problem} Rename it 'time'.", [f"time_column = {quoted(column.name)}"])
    return True


def _is_unread_clock(table: Table, column: Column) -> bool:
    of_weather = re.search("sun|max|min|gust|t[mn][xn]", column.name, re.IGNORECASE)
    return any(map(has_clock, column.cells[:1])) and not of_weather and not table.request.rule.time_column


def _days_from_parts(table: Table, columns: dict[str, Column], rows: pd.Index) -> pd.Series:
    parts = {role: table.numbers(columns[role], rows) for role in _day_parts(table, columns)}
    years = _years(table, columns, rows, parts)
    if "day" in parts:
        refuse_cells(parts["day"], parts["day"] > 31, table.path, "is no day of a month. Correct the date")
        return (years * 10000 + parts["month"] * 100 + parts["day"]).rename(parts["day"].name)
    new_year = read_stamps(years * 10000 + 101, table.path).times
    days = parts["doy"] // 1 if columns.keys() & {"stamp", "hour"} else parts["doy"]
    return (new_year + pd.to_timedelta(days.clip(0, 367) - 1, "D")).rename(days.name)


def _day_parts(table: Table, columns: dict[str, Column]) -> list[str]:
    if "day" in columns:
        return ["month", "day"]
    if "doy" in columns:
        return ["doy"]
    raise SoilError(f"{table.path} has months, but no days. Monthly values cannot be used.")


def _years(table: Table, columns: dict[str, Column], rows: pd.Index, parts: dict[str, pd.Series]) -> pd.Series:
    if "year" in columns:
        years = table.numbers(columns["year"], rows)
        return years + np.select([years < 70, years < 100], [2000, 1900], 0)
    season = (parts["month"] - 1) / 12 if "month" in parts else (parts["doy"] - 1) / 366
    season = season.clip(0, 1)
    new_years = (season.ffill().diff() < -0.5).cumsum()
    if not (first := table.request.rule.year):
        saved = date.fromtimestamp(table.path.stat().st_mtime)
        reach = np.nan_to_num((new_years + season).max())  # In years from the first row's 1 January.
        latest = max(int(np.ceil(saved.year + saved.month / 12 - reach)) - 1, _FIRST_YEAR)
        problem = f"{table.path} has days, but no year. State that of its first row, here or with `inspect --year`."
        raise table.request.ask(problem, [f"year = {latest}  # Check it: this is just the latest that it can be."])
    table.account.note(f"The file has no year. Its first row is taken to be of {first}.")
    return first + new_years


def _refuse_days_beyond_the_year(table: Table, columns: dict[str, Column], times: pd.Series) -> None:
    """The midnight that ends a year may be written as the day after its last."""
    days = table.numbers(columns["doy"], times.index)
    wrapped = (days >= 366) & (times.dt.month == 1)
    ends_the_year = (times.dt.day_of_year == 1) & (times == times.dt.normalize()) & (days < 368)
    beyond = (days < 1) | (wrapped & ~ends_the_year)
    refuse_cells(days, beyond, table.path, "is no day of that year. Correct the date")


def _hhmmss(table: Table, columns: dict[str, Column], rows: pd.Index) -> pd.Series:
    """From columns of hours, minutes and perhaps seconds."""
    digits = 10000 * table.numbers(columns["hour"], rows)
    for role, place in (("minute", 100), ("second", 1)):
        if role in columns:
            part = table.numbers(columns[role], rows)
            unreal = (part < 0) | (part >= 60) | ((part % 1 > 0) & (role == "minute"))
            refuse_cells(part, unreal, table.path, f"is no {role}. Correct it, or rename the column")
            digits += place * part
    return digits


def interval_starts(table: Table, rows: pd.DataFrame, read: list[Column], has_flux: bool) -> pd.Series:
    """The rows' times, moved back where they mark the end of an interval. `read` are the columns of values."""
    rule, mark = table.request.rule, table.format.interval_mark
    marked = any(mark and re.fullmatch(mark, cell) for column in read for cell in column.under)
    only_ends = time_columns(table).get("stamp") in table.roles.get("end", [])
    if not len(rows) or not (rule.stamp == "end" if rule.stamp else marked or only_ends):
        return rows["time"]
    if has_flux and not (marked or rule.stamp or rule.interval_minutes):
        spacing, regular = usual_spacing(rows["time"].to_numpy())
        if not regular or spacing > _HOUR or rows["port"].nunique() > 1:  # A closure lasts minutes, whenever it recurs.
            table.account.note("Times mark the end of each closure, and are kept.")
            return rows["time"]
    seconds = interval_seconds(table, rows, "a time marks the end of an interval")
    table.account.note(f"Times were moved back from the end of each interval, by {np.median(seconds) / 60:g} minutes.")
    return rows["time"] - seconds.astype("timedelta64[s]")


def interval_seconds(table: Table, rows: pd.DataFrame, why: str) -> np.ndarray:
    """The length of each row's interval: its series' usual gap, unless that is over a day."""
    if minutes := table.request.rule.interval_minutes:
        return np.full(len(rows), round(60 * minutes))
    seconds = rows.groupby(["site", "port"])["time"].transform(lambda times: usual_spacing(times.to_numpy())[0])
    if not seconds.between(1, _DAY + _HOUR).all():
        problem = f"{table.path}: {why}, and the gaps between its rows do not show that length."
        raise table.request.ask(problem, ["interval_minutes = 30"])
    return seconds.to_numpy(np.int64)
