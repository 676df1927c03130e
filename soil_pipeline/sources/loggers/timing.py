"""Gives each row the UTC time at which its reading starts."""

import re
from datetime import tzinfo

import numpy as np
import pandas as pd

from soil_pipeline.config.inbox import DateOrder
from soil_pipeline.errors import listed
from soil_pipeline.sources.loggers.formats import Header
from soil_pipeline.sources.loggers.names import zone_in
from soil_pipeline.sources.loggers.request import Request
from soil_pipeline.tables.clocks import from_standard_time, instants, second_pass, usual_spacing, zone_named
from soil_pipeline.tables.dates import AmbiguousDates, Stamps, is_time_of_day, on_days, read_stamps
from soil_pipeline.tables.numerals import numbers
from soil_pipeline.tables.strays import refuse_cells

_FIRST_YEAR, _LAST_YEAR = 1950, 2100
_ORDER_HINTS: dict[DateOrder, str] = {"dmy": "dd.mm.[yj]", "mdy": "mm.dd.y", "ymd": "yy.mm.dd"}
Columns = dict[str, pd.Series]  # By role.


def shown_times(columns: Columns, headings: str, request: Request) -> Stamps:
    """The times as the file spells them: in one column, as a date and a time of day, or in parts."""
    hinted = (order for order, hint in _ORDER_HINTS.items() if re.search(hint, headings, re.IGNORECASE))
    order = request.rule.date_order or next(hinted, None)
    whole = columns.get("stamp", columns.get("end"))
    days = columns["date"] if "date" in columns else _days_from_parts(columns, request)
    try:
        if whole is not None and (days is None or not is_time_of_day(whole)):
            cells, stamps = whole, read_stamps(whole, request.path, order)
        elif days is not None:
            cells, stamps = days, read_stamps(days, request.path, order)
            if (clock := _clock(whole, columns, request)) is not None:
                stamps = on_days(stamps.times, clock, request.path, "HHMMSS" in headings.upper())
        else:
            raise request.ask(f"{request.path} has no column of times.", ['time_column = "its name"'])
    except AmbiguousDates as error:
        raise request.ask(
            f"{error} Or state the order, here or with `inspect --date-order`.",
            ['date_order = "dmy"  # or "mdy", "ymd"'],
        ) from None
    stray = (stamps.times < pd.Timestamp(_FIRST_YEAR, 1, 1)) | (stamps.times > pd.Timestamp(_LAST_YEAR, 12, 31))
    refuse_cells(cells, stray, request.path, f"is not between {_FIRST_YEAR} and {_LAST_YEAR}. Correct the date")
    return stamps


def _days_from_parts(columns: Columns, request: Request) -> pd.Series | None:
    parts = {role: numbers(columns[role], request.path) for role in ("year", "month", "day", "doy") if role in columns}
    if {"year", "month", "day"} <= parts.keys():
        return (parts["year"] * 10000 + parts["month"] * 100 + parts["day"]).rename(columns["year"].name)
    if {"year", "doy"} <= parts.keys():
        new_year = read_stamps((parts["year"] * 10000 + 101).rename(columns["year"].name), request.path).times
        days = parts["doy"] // 1 if columns.keys() & {"stamp", "hour"} else parts["doy"]
        return (new_year + pd.to_timedelta(days.clip(0, 367) - 1, "D")).rename(new_year.name)
    return None


def _clock(whole: pd.Series | None, columns: Columns, request: Request) -> pd.Series | None:
    if whole is not None or "hour" not in columns:
        return whole
    if "minute" not in columns:
        return columns["hour"]
    hours, minutes = (numbers(columns[role], request.path) for role in ("hour", "minute"))
    return (hours + minutes / 60).rename(hours.name)


def utc_times(rows: pd.DataFrame, in_utc: np.ndarray, headings: str, header: Header, request: Request) -> pd.Series:
    """The rows' times as shown, in UTC. A time is missing where it could be either side of a clock change."""
    if in_utc.all():
        return rows["time"]
    stated = zone_in(headings) or request.rule.timezone
    of_sites = {} if request.sites is None else request.sites.set_index("site")["timezone"].dropna().to_dict()
    local = rows[~in_utc] if in_utc.any() else rows
    zones = {site: stated or of_sites.get(site) for site in local["site"].unique()}
    if unknown := [site for site, zone in zones.items() if not zone]:
        problem = (
            f"{request.path}: the times have no offset, and no timezone is known for site {listed(unknown)}. "
            "Fill in the column 'timezone' of sites.csv, give `inspect` a --timezone, or state the file's."
        )
        raise request.ask(problem, ['timezone = "UTC"  # or a name like "Europe/Berlin", or "UTC-5"'])
    standard = request.rule.clock == "standard" if request.rule.clock else header.format.standard_time
    parts = [rows.loc[in_utc, "time"]] if in_utc.any() else []
    for name in (names := set(zones.values())):
        part = local[local["site"].isin([site for site in zones if zones[site] == name])] if len(names) > 1 else local
        zone = zone_named(str(name))
        parts.append(from_standard_time(part["time"], zone) if standard else _from_civil_time(part, zone, request))
    return pd.concat(parts).sort_index() if parts[1:] else parts[0]


def _from_civil_time(rows: pd.DataFrame, zone: tzinfo, request: Request) -> pd.Series:
    early, late = instants(rows["time"], zone)
    if (skipped := early.isna()).any():
        row = skipped.idxmax()
        problem = (
            f"{request.path}, row {row}: clocks in {zone} skipped {rows.at[row, 'time']}, when daylight saving began. "
            "Correct the time or the timezone, or say that this clock keeps standard time all year."
        )
        raise request.ask(problem, ['clock = "standard"'])
    twice = rows[early != late]
    if len(twice):
        steps = np.diff(rows["time"].to_numpy()).astype(np.int64)
        newest_first = bool((steps < 0).sum() > (steps > 0).sum())
        series = twice["time"].groupby([twice["site"], twice["port"], early[twice.index].dt.year])
        passes = pd.concat(second_pass(shown, newest_first) for _, shown in series)
        early.loc[passes.index] = early[passes.index].where(passes == 0, late[passes.index].where(passes == 1))
    return early


def interval_starts(rows: pd.DataFrame, request: Request) -> pd.Series:
    """The times of rows that were stamped at the end of their interval."""
    if request.rule.interval_minutes:
        return rows["time"] - np.timedelta64(round(60 * request.rule.interval_minutes), "s")
    seconds = rows.groupby(["site", "port"])["time"].transform(lambda times: usual_spacing(times.to_numpy())[0])
    if not seconds.all():
        problem = f"{request.path}: a time marks the end of an interval, and one reading does not show its length."
        raise request.ask(problem, ["interval_minutes = 30"])
    return rows["time"] - seconds.to_numpy().astype("timedelta64[s]")
