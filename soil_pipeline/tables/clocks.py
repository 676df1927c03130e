"""Turns what a clock showed into UTC."""

from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.tables.dates import offset_seconds, read_stamps
from soil_pipeline.tables.strays import refuse_cells


def times(column: pd.Series, zones: pd.Series, path: Path) -> pd.Series:
    """A column of single events as UTC times. A time without an offset is in its row's zone.

    With no zone, a bare date starts at midnight UTC, and a time of day is an error.
    """
    parsed, in_utc, _ = read_stamps(column, path)
    local = parsed.notna() & ~in_utc
    if not pd.api.types.is_datetime64_any_dtype(column):
        unplaced = local & zones.isna() & (parsed != parsed.dt.normalize())
        refuse_cells(column, unplaced, path, "has no offset, and its site has no timezone. Add one of the two")
    for zone, shown in parsed[local].groupby(zones[local]):
        early, late = instants(shown, zone_named(zone))
        dates = shown == shown.dt.normalize()
        unclear = (early != late) & ~dates
        refuse_cells(column[shown.index], unclear, path, "falls in a clock change. Add its offset, like +01:00")
        parsed.loc[shown.index] = early.mask(dates, day_starts(shown, zone_named(zone)))
    return parsed


def zone_named(name: str) -> tzinfo:
    """A zone like `Europe/Berlin`, or a fixed offset like `UTC-5`."""
    if (seconds := offset_seconds(name)) is not None:
        return timezone(timedelta(seconds=seconds))
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise SoilError(f"There is no timezone '{name}'. Use a name like Europe/Berlin, UTC or UTC-5.") from error


def zone_of(name: object) -> tzinfo:
    """A site's zone. One that has none keeps UTC."""
    return zone_named(name) if isinstance(name, str) else UTC


def local_days(starts: np.ndarray, step_minutes: int, zone: tzinfo) -> np.ndarray:
    """The day that the zone's clocks show in the middle of each step."""
    middles = pd.DatetimeIndex(starts + np.timedelta64(30 * step_minutes, "s"), tz="UTC")
    return middles.tz_convert(zone).tz_localize(None).to_numpy().astype("datetime64[D]")


def instants(shown: pd.Series, zone: tzinfo) -> tuple[pd.Series, pd.Series]:
    """The first and the last instant at which the zone's clocks showed each time; missing if they skipped it."""
    days, midnights = _days(shown)
    offsets = (midnights - midnights.tz_localize(zone, "NaT", "NaT").tz_convert(None)).to_numpy()
    early = shown.to_numpy() - np.where(offsets[:-1] == offsets[1:], offsets[:-1], np.timedelta64("NaT", "s"))[days]
    late, changing = early.copy(), np.flatnonzero(np.isnat(early))
    for moments, summer in ((early, True), (late, False)):
        placed = pd.DatetimeIndex(shown.iloc[changing]).tz_localize(zone, np.full(len(changing), summer), "NaT")
        moments[changing] = placed.tz_convert(None)
    return pd.Series(early, shown.index, copy=False), pd.Series(late, shown.index, copy=False)


def day_starts(days: pd.Series, zone: tzinfo) -> pd.Series:
    """The first instant of each day. Some zones skip or repeat midnight when their clocks change."""
    placed = pd.DatetimeIndex(days).tz_localize(zone, np.ones(len(days), bool), "shift_forward")
    return pd.Series(placed.tz_convert(None), days.index)


def from_standard_time(shown: pd.Series, zone: tzinfo) -> pd.Series:
    """UTC from a clock that keeps the zone's winter time all year."""
    days, midnights = _days(shown)
    codes, years = pd.factorize(midnights.year)
    offsets = [min(zone.utcoffset(datetime(year, month, 1)) or timedelta() for month in (1, 7)) for year in years]
    return shown - np.array(offsets, "timedelta64[s]")[codes][days]


def _days(shown: pd.Series) -> tuple[np.ndarray, pd.DatetimeIndex]:
    """Each time's day, as a position among the midnights from the first day's start to the last day's end."""
    days = shown.to_numpy("datetime64[s]").view(np.int64) // 86400
    first, last = days.min(), days.max()
    days -= first
    return days, pd.DatetimeIndex((86400 * np.arange(first, last + 2)).astype("datetime64[s]"))


def usual_spacing(moments: np.ndarray) -> tuple[int, bool]:
    """The commonest number of seconds between distinct times (0 for a lone time), and whether most gaps are that."""
    gaps = np.diff(np.sort(moments.astype("datetime64[s]", copy=False).view(np.int64), kind="stable"))
    gaps = gaps if gaps.all() else gaps[gaps > 0]
    lengths, counts = np.unique(gaps[:: 1 + len(gaps) // 2000], return_counts=True)
    return (int(lengths[counts.argmax()]), bool(2 * counts.max() > counts.sum())) if len(gaps) else (0, False)


def second_pass(shown: pd.Series, newest_first: bool) -> pd.Series:
    """For one series' readings in an hour that the clock repeats: 0 for the first time through, 1 for the second.

    The order of the rows tells. Where it cannot, the answer is missing.
    """
    shown = shown[::-1] if newest_first else shown
    turns = (shown.diff() <= timedelta()).cumsum()
    if turns.iloc[-1] == 1:
        return turns.astype(float)
    repeats = shown.groupby(shown)
    return (repeats.cumcount() % 2).where(repeats.transform("size") % 2 == 0)
