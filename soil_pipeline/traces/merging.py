"""Merges what several files say about one site into one table."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import AIR_RANGE, CHANNELS, READ_SHARE
from soil_pipeline.sources.loggers.account import Account
from soil_pipeline.tables.clocks import usual_spacing
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.quality import stuck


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
    ranked: dict[_Rank, list[pd.DataFrame]] = defaultdict(list)
    for (rank, _, _), tables in sorted(downloads.items(), key=lambda item: item[0]):
        ranked[rank].append(on_step(_joined(tables), step_minutes))
    means = [pd.concat(ports).groupby("time").mean() if ports[1:] else ports[0] for ports in ranked.values()]
    record = reduce(pd.DataFrame.combine_first, means)
    return record[[name for name in (*CHANNELS, READ_SHARE) if name in record]].astype("float32")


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
