"""Without a forecast, the same weeks of a site's earlier years serve as members.

Their weather is taken as it was. Their soil is laid about the course that today's readings lead one to expect.
"""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.forecast.case import Case
from soil_pipeline.forecast.history import DAY, History
from soil_pipeline.land.past import HOUR, SOIL, WEATHER, Past
from soil_pipeline.land.season import HABITS, YEAR_DAYS, expectation
from soil_pipeline.land.weather import daily_level

log = logging.getLogger(__name__)

MEMBERS = 16
LONGEST_SHIFT_DAYS = 20  # A member may start this long before or after the date, so that one year gives several.
LEAST_READ_SHARE = 0.5  # Of a member's days.
LONGEST_GAP_DAYS = 21
_REMEDY = "Give a table of forecast weather, or put earlier years of soil or air temperature in the inbox."


def cases_without_forecast(
    history: History, soils: Sequence[Sequence[str]], start: np.datetime64 | None, days: int
) -> list[Case]:
    """From `start`, or else from the end of each site's record. Says what their members are."""
    cases, years, unread = [], set(), []
    for site in history.rows:
        records = [history.hourly(site, soil) for soil in soils]
        read = [record.index.values[np.isfinite(record[["t_soil", "t_air"]]).any(axis=1)] for record in records]
        if not all(len(times) and (start is None or times[0] < start) for times in read):
            unread.append(site)
            continue
        first = records[0].index.values[-1] + HOUR if start is None else start
        count = min(_years(_temperature_windows(record, first, days)) for record in records)
        cases.append(Case(site, first, 24 * days, MEMBERS, "earlier years" if count else "typical season"))
        years |= {count} - {0}
    if not cases:
        raise SoilError(f"There is no forecast, and no site has a temperature before the start. {_REMEDY}")
    if years:
        log.warning(
            "There is no forecast, so the members are the same weeks of the site's own earlier years (it has %s). "
            "They know the season and the last readings, and nothing of the coming weather.",
            " to ".join(map(str, sorted({min(years), max(years)}))),
        )
    if typical := [case.site for case in cases if case.source == "typical season"]:
        log.warning(
            "There is no forecast, and site %s has no earlier year of these %d days. Its members are made-up seasons, "
            "typical of its latitude, that start from its last readings. %s",
            *(listed(typical), days, _REMEDY),
        )
    if unread:
        log.warning("Site %s has no temperature before the start, and is left out. %s", listed(unread), _REMEDY)
    return cases


def recalled(case: Case, record: pd.DataFrame, past: Past) -> dict[str, np.ndarray]:
    """[hour, member] for each channel of the hourly record that earlier years have."""
    days = case.hours // 24
    usable = _temperature_windows(record, case.start, days)
    wanted = usable[np.linspace(0, len(usable) - 1, case.members).round().astype(int)]
    channels = {}
    for name in (*WEATHER, *SOIL):
        own = _windows(record[name], case.start, days)
        if _years(own) and (name != "t_soil" or _years(own) >= _years(usable)):
            # A channel with gaps of its own takes its nearest window.
            nearest = own[np.abs(own - wanted[:, None]).argmin(axis=1)]
            channels[name] = _without_gaps(record[name], case.start - nearest * DAY, days)
            if name in SOIL and past.has(name):
                channels[name] = _from_today(channels[name], past, name, _years(own))
    return channels


def _temperature_windows(record: pd.DataFrame, start: np.datetime64, days: int) -> np.ndarray:
    """The soil's, unless the air has more years. The land surface then makes soil of that."""
    return max((_windows(record[name], start, days) for name in ("t_soil", "t_air")), key=_years)


def _windows(series: pd.Series, start: np.datetime64, days: int) -> np.ndarray:
    """How many days before the start each usable window begins. It ends before the start."""
    time = series.index.values[np.isfinite(series.to_numpy())]
    read = np.unique((time[time < start] - start) // DAY)  # The days that have a reading.
    if not len(read):
        return read
    anniversaries = np.arange(YEAR_DAYS, LONGEST_SHIFT_DAYS + days - read[0], YEAR_DAYS).round().astype(int)
    back = (anniversaries[:, None] + np.arange(-LONGEST_SHIFT_DAYS, LONGEST_SHIFT_DAYS + 1)).ravel()
    back = back[back >= days]
    is_read = np.isin(np.arange(days) - back[:, None], read)
    unread_for = np.arange(days) - np.maximum.accumulate(np.where(is_read, np.arange(days), -1), axis=1)
    return back[(is_read.mean(axis=1) >= LEAST_READ_SHARE) & (unread_for.max(axis=1) <= LONGEST_GAP_DAYS)]


def _years(windows: np.ndarray) -> int:
    return len(np.unique((windows / YEAR_DAYS).round()))


def _without_gaps(series: pd.Series, firsts: np.ndarray, days: int) -> np.ndarray:
    """[hour, member]. A missing hour of rain gets the window's mean. Others follow the same hour of nearby days."""
    time = firsts + np.arange(24 * days)[:, None] * HOUR
    values = series.reindex(time.ravel()).to_numpy(np.float32).reshape(time.shape)
    if series.name == "precip":
        return np.where(np.isnan(values), np.nanmean(values, axis=0), values)
    # An hour of the day that is seldom read, as between a logger's three-hourly rows, follows its neighbours.
    by_day = values.reshape(days, -1)
    days_read = np.isfinite(by_day).sum(axis=0).reshape(24, -1)
    often = (days_read >= days_read.max(axis=0) / 2).ravel()
    return _interpolated(np.where(often, _interpolated(by_day), by_day).reshape(time.shape))


def _interpolated(columns: np.ndarray) -> np.ndarray:
    filled, rows, known = columns.copy(), np.arange(len(columns)), np.isfinite(columns)
    for at in np.flatnonzero(known.any(axis=0) & ~known.all(axis=0)):
        filled[:, at] = np.interp(rows, rows[known[:, at]], columns[known[:, at], at])
    return filled


def _from_today(members: np.ndarray, past: Past, name: str, years: int) -> np.ndarray:
    """The expected course, plus each member's departure from their mean, less what is left of its first day's."""
    level = daily_level(members)
    departures = level - level.mean(axis=1, keepdims=True)
    departures -= departures[0] * np.exp(-past.days_since(name, len(members)) / HABITS[name].memory_days)[:, None]
    widening = np.sqrt(1 + 1 / years)  # The coming year differs from a few years' mean by more than they do.
    moved = expectation(past, name, len(members)).level[:, None] + widening * departures + (members - level)
    return moved.clip(min=np.nanmin(past.daily[name]) if name == "theta_soil" else None).astype(np.float32)
