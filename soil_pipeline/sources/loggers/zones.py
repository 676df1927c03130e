"""Finds which clock a table's times were read from, and turns them into UTC."""

import re
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sites import is_zone
from soil_pipeline.sources.loggers.labels import combinations
from soil_pipeline.sources.loggers.roles import STANDARD_TIME, zone_in
from soil_pipeline.sources.loggers.table import Table
from soil_pipeline.sources.loggers.timing import headings
from soil_pipeline.tables.clocks import day_starts, from_standard_time, instants, second_pass, zone_named
from soil_pipeline.tables.dates import ZONE_HOURS

_STATEMENT = re.compile(r"time.?zone\b(.*)|\btime(?:stamp)?s? (?:are|is|in)\b(.*)", re.IGNORECASE)


class UnknownZone(SoilError):
    """The times have no offset, and nothing says which zone they are in."""


class Clock(NamedTuple):
    zone: str
    standard: bool  # Whether it keeps winter time all year.
    stated: bool = False  # By the file.

    def __str__(self) -> str:
        source = ", as the file states" if self.stated else ""
        if len(set(_offsets(zone_named(self.zone)))) == 1:
            return f"Times are taken to be in {self.zone}{source}."
        if self.standard:
            return f'Times are taken to be standard time in {self.zone}, all year. If not, set clock = "local".'
        return f"Times are taken to be local time in {self.zone}, with its clock changes{source}."


def zones_stated_in(rows: list[list[str]]) -> set[str]:
    """By lines like `Time Zone, UTC-6`, above a header or on a sheet of notes."""
    statements = (match[1] or match[2] or "" for row in rows if (match := _STATEMENT.search(" ".join(row)[:1000])))
    return {zone for text in statements if (zone := _zone_spelled(text))}


def _zone_spelled(text: str) -> str | None:
    """As a name that `zone_named` knows. A bare number is hours ahead of UTC."""
    names = [name for name in re.findall(r"[A-Z][a-zA-Z]+(?:/[\w+-]+)+", text) if is_zone(name)]
    found = next(iter(names), None) or zone_in(text) or ""
    if found.lower() in ZONE_HOURS:
        return f"UTC{ZONE_HOURS[found.lower()]:+}"
    if not found and (match := re.fullmatch(r"([-+]?)(\d\d?(:?\d\d)?)(\.0)?", text.strip())):
        found = f"UTC{match[1] or '+'}{match[2]}"
    return found if is_zone(found) else None


def utc_times(table: Table, rows: pd.DataFrame, noted: set[str], dates_only: bool) -> pd.Series:
    """The rows' times as shown, in UTC. A time is missing where it could be either side of a clock change.

    `noted` are the zones that other sheets of the file state.
    """
    in_utc = rows["in_utc"].to_numpy()
    if in_utc.all():
        table.account.note("The times state their offsets.")
        return rows["time"]
    local = rows[~in_utc] if in_utc.any() else rows
    column = None if table.request.rule.clock else table.column("zone")
    codes, pairs = combinations([local["site"], table.labels(column, local.index)])
    clocks = _clocks(table, pairs, zones_stated_in(table.header.above) or noted)
    parts = [rows.loc[in_utc, "time"]] if in_utc.any() else []
    for clock in (distinct := dict.fromkeys(clocks)):
        part = local[np.array([each == clock for each in clocks])[codes]] if len(distinct) > 1 else local
        zone = zone_named(clock.zone)
        table.account.note(str(clock))
        if clock.standard:
            parts.append(from_standard_time(part["time"], zone))
        else:
            parts.append(day_starts(part["time"], zone) if dates_only else _from_civil_time(table, part, zone))
    return pd.concat(parts).sort_index() if parts[1:] else parts[0]


def _clocks(table: Table, pairs: list[tuple[str, ...]], noted: set[str]) -> list[Clock]:
    """For each pair of a site and a cell of the column of zones. A `clock` in soil.toml overrules what notes say."""
    request, rule, heading = table.request, table.request.rule, headings(table)
    in_heading = _zone_spelled(heading)
    if in_heading and (zone_in(heading) or "").lower() in ZONE_HOURS:  # Some write CET for summer time, too.
        noted = {in_heading}
        in_heading = None
    if len(noted) > 1 and not in_heading and not rule.clock:
        problem = f"{table.path} states several time zones ({listed(sorted(noted))}). Say which its clock kept."
        raise request.ask(problem, [f'timezone = "{min(noted)}"', 'clock = "local"'])
    says_standard = (zone_in(heading) or "").lower() in STANDARD_TIME
    standard = rule.clock == "standard" if rule.clock else table.format.standard_time or says_standard
    of_sites, clocks, unknown = request.listed("timezone"), [], []
    for site, cell in pairs:
        ours = rule.timezone or of_sites.get(site)
        stated = in_heading or (None if rule.clock else _zone_spelled(cell) or next(iter(noted), None))
        if stated and ours and not in_heading:
            _doubt_far_zone(table, stated, ours)
        if stated or ours:
            clocks.append(Clock(stated, False, True) if stated else Clock(str(ours), standard))
        else:
            unknown.append(site)
    if unknown:
        problem = (
            f"{table.path}: the times have no offset, and no timezone is known for site {listed(unknown)}. "
            "Fill in the column 'timezone' of sites.csv, give `inspect` a --timezone, or state the file's."
        )
        remedy = request.remedy(['timezone = "UTC"  # or a name like "Europe/Berlin", or "UTC-5"'])
        raise UnknownZone(f"{problem} {remedy}")
    return clocks


def _doubt_far_zone(table: Table, stated: str, ours: str) -> None:
    """An instrument may have kept its factory's zone, while its clock was set by a watch."""
    winters = [min(_offsets(zone_named(name))) for name in (stated, ours)]
    if all(winters) and abs(winters[0] - winters[1]) > timedelta(hours=1):
        remedy = table.request.remedy(['clock = "local"  # or "standard"'])
        table.account.doubt(f"The file's zone, {stated}, is used. If its clock kept that of {ours}, say so. {remedy}")


def _offsets(zone: tzinfo) -> list[timedelta]:
    return [zone.utcoffset(datetime(2020, month, 1)) or timedelta() for month in (1, 7)]


def _from_civil_time(table: Table, rows: pd.DataFrame, zone: tzinfo) -> pd.Series:
    early, late = instants(rows["time"], zone)
    if (skipped := early.isna()).any():
        row = skipped.idxmax()
        problem = (
            f"{table.path}, row {row}: clocks in {zone} skipped {rows.at[row, 'time']}, when daylight saving began. "
            "Correct the time or the timezone, or say that this clock keeps standard time all year."
        )
        raise table.request.ask(problem, ['clock = "standard"'])
    twice = rows[early != late]
    if len(twice):
        steps = np.diff(rows["time"].to_numpy()).astype(np.int64)
        newest_first = bool((steps < 0).sum() > (steps > 0).sum())
        keys = [twice[name] for name in twice.columns.drop("time")]
        series = twice["time"].groupby([*keys, early[twice.index].dt.year])
        passes = pd.concat(second_pass(shown, newest_first) for _, shown in series)
        early.loc[passes.index] = early[passes.index].where(passes == 0, late[passes.index].where(passes == 1))
    return early
