"""Merges what several files say about one site into one table."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import AIR_RANGE, COLLAR, READ_LAG, READ_SHARE, measured_channels
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.tables.clocks import usual_spacing
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.quality import stuck

MOST_COLLARS = 200  # More labels than this number the readings, and not the collars.
# The limits of a round. Collars without labels count as one.
BETWEEN_COLLARS, AT_ONE_COLLAR, LONGEST_ROUND = (pd.Timedelta(minutes=minutes) for minutes in (25, 45, 120))


class Part(NamedTuple):
    """One site's rows of one file, as `take_in` gives them."""

    rows: pd.DataFrame
    reanalysis: bool
    remoteness: tuple[float, ...] = ()  # Of its probes: whether sites share them, and how far from the wanted depth.

    @classmethod
    def of(cls, rows: pd.DataFrame, account: Account) -> "Part":
        return cls(rows, account.reanalysis, (account.shared, abs(account.off_depth_cm), account.off_depth_cm))


class _Rank(NamedTuple):
    """At each step, a channel comes from the lowest rank that has it."""

    reanalysis: bool
    coarse: bool  # Its readings are longer than the step, like a logger's daily table.
    chamber: bool  # Its probes came with fluxes. A logger's lie undisturbed.
    remoteness: tuple[float, ...]


def merged_by_site(files: Iterable[Part], step_minutes: int) -> dict[str, pd.DataFrame]:
    """For tables that may each hold several sites."""
    parts = defaultdict(list)
    for file in files:
        for site, rows in file.rows.groupby("site"):
            parts[str(site)].append(file._replace(rows=rows))
    tables = {site: merged(parts[site], step_minutes) for site in sorted(parts)}
    return {site: table for site, table in tables.items() if len(table)}


def merged(parts: Iterable[Part], step_minutes: int) -> pd.DataFrame:
    """The site's readings, as `on_step` gives it. Ports weigh the same, and overlapping downloads count once."""
    downloads: dict[tuple[_Rank, str, int], list[pd.DataFrame]] = defaultdict(list)
    for rows, reanalysis, remoteness in parts:
        chamber = "flux" in rows and bool(rows["flux"].notna().any())
        for port, series in _ports(rows):
            spacing, regular = usual_spacing(series["time"].to_numpy())
            coarse = not chamber and (AIR_RANGE in series or (regular and spacing > 60 * step_minutes))
            rank = _Rank(reanalysis, coarse, chamber, () if chamber else remoteness)
            # Rain by the hour and by the quarter hour are two accounts of the same rain.
            downloads[rank, port, spacing if regular and "precip" in series else 0].append(series)
    collars = {port for rank, port, _ in downloads if port and rank.chamber}
    collars = collars if 1 < len(collars) <= MOST_COLLARS else set()
    joined = {key: _joined(tables) for key, tables in sorted(downloads.items(), key=lambda item: item[0])}
    middles = _middles_of_rounds([rows.dropna(subset="flux")["time"] for rows in joined.values() if "flux" in rows])
    ranked: dict[_Rank, list[pd.DataFrame]] = defaultdict(list)
    for (rank, port, _), rows in joined.items():
        table = on_step(_with_rounds_whole(rows, middles) if rank.chamber else rows, step_minutes)
        if port in collars and "flux" in table:
            table[COLLAR + port] = table["flux"]
        ranked[rank].append(table)
    means = [pd.concat(ports).groupby("time").mean() if ports[1:] else ports[0] for ports in ranked.values()]
    record = reduce(pd.DataFrame.combine_first, means)
    if len(middles) and step_minutes <= 60:
        steps = middles.dt.floor(step := pd.Timedelta(minutes=step_minutes))
        record[READ_LAG] = ((middles - steps) / step - 0.5).groupby(steps).mean()
    of_collars = sorted(name for name in record if name.startswith(COLLAR) and record[name].notna().any())
    return record.filter([*measured_channels(record), READ_SHARE, READ_LAG, *of_collars]).astype("float32")


def _middles_of_rounds(flux_times: list[pd.Series]) -> pd.Series:
    """By the time of each reading that belongs to a round of collars: the middle of that round."""
    if not flux_times:
        return pd.Series()
    read = pd.concat(dict(enumerate(flux_times))).sort_values(kind="stable")
    starts = np.flatnonzero(~(read.diff() <= BETWEEN_COLLARS))  # Of the runs of readings that follow closely.
    counts = np.diff(starts, append=len(read))
    first, last = (np.repeat(read.to_numpy()[edge], counts) for edge in (starts, starts + counts - 1))
    brief = (last > first) & (last - first <= LONGEST_ROUND)
    read, first, last = read[brief], first[brief], last[brief]
    since_collar_began = read - read.groupby([first, read.index.get_level_values(0)]).transform("min")
    is_round = (since_collar_began.groupby(first).transform("max") <= AT_ONE_COLLAR).to_numpy()
    middles = pd.Series(first + (last - first) // 2, read.to_numpy())[is_round]
    return middles[~middles.index.duplicated()]


def _with_rounds_whole(rows: pd.DataFrame, middles: pd.Series) -> pd.DataFrame:
    """A round is one visit, however its minutes fall on the clock. So all of it goes to one step."""
    return rows.assign(time=rows["time"].map(middles).fillna(rows["time"])) if len(middles) else rows


def _ports(rows: pd.DataFrame) -> Iterable[tuple[str, pd.DataFrame]]:
    first, last = rows["port"].iloc[[0, -1]]
    return [(first, rows)] if first == last else rows.groupby("port")


def _joined(downloads: list[pd.DataFrame]) -> pd.DataFrame:
    """One row for each time. Rows that differ, as those of two loggers do, are averaged."""
    rows = (pd.concat(downloads, ignore_index=True) if downloads[1:] else downloads[0]).drop(columns=["site", "port"])
    if (np.diff(rows["time"].to_numpy().view(np.int64)) <= 0).any():
        rows = rows.drop_duplicates().groupby("time", as_index=False).mean()
    if downloads[1:]:  # A day's file is too short to show that a sensor is stuck.
        seconds = rows["time"].to_numpy().view(np.int64)
        for name in rows.columns.drop("time"):
            rows[name] = rows[name].mask(stuck(name, seconds, rows[name].to_numpy()))
    return rows
