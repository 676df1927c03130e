"""Reads a trace table: `site`, `time` and any of the channels."""

from pathlib import Path

import pandas as pd

from soil_pipeline.channels import CHANNELS
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sites import refuse_unknown_sites
from soil_pipeline.tables import numbers, read_table, times


def read_trace_table(path: Path, sites: pd.DataFrame, site: str | None = None) -> pd.DataFrame:
    """One row for each reading, in UTC. `site` stands in where the file has no site column."""
    table = read_table(path, ["time"])
    if "site" not in table and site is None:
        raise SoilError(f"{path} has no column 'site'. Add one, put the file in inbox/<site>/, or use --site.")
    if not (channels := [name for name in CHANNELS if name in table]):
        raise SoilError(f"{path} has no channel. Name its columns after {listed(CHANNELS, most=20)}.")
    names = table["site"].astype("str").str.strip() if "site" in table else pd.Series(site, table.index)
    refuse_unknown_sites(names, sites, path)
    zones = names.map(sites.set_index("site")["timezone"])
    readings = {"site": names, "time": times(table["time"], zones, path)}
    return pd.DataFrame(readings | {name: numbers(table[name], path) for name in channels}).dropna(subset="time")
