"""Dated events at a site, such as a cut or tillage, as channels that say how recent the last of each kind is."""

from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.channels import EVENT, own_channel
from soil_pipeline.errors import SoilError
from soil_pipeline.sites import refuse_unknown_sites
from soil_pipeline.tables import read_table, times

FADING_DAYS = 10
MOST_KINDS = 12


def read_events(path: Path, sites: pd.DataFrame) -> pd.DataFrame:
    """`site, time, kind`. A row is for its `site`, or for the sites of its `treatment`, or with neither for all."""
    if not path.exists():
        return pd.DataFrame(columns=["site", "time", "kind"])
    table = read_table(path, ["date", "event"])
    table = table if "site" in table else table.rename(columns={"plot": "site"})
    table = table.reindex(columns=["site", "treatment", "date", "event"])
    if (blank := table[["date", "event"]].isna().any(axis=1)).any():
        raise SoilError(f"{path}, row {blank.idxmax()} needs a date and an event. Fill them in.")
    refuse_unknown_sites(table["site"].dropna(), sites, path)
    times(table["date"], pd.Series("UTC", table.index), path)  # Names a bad date by its row in the file.
    rows = table.reset_index(names="row").astype({"site": "str"})
    places, has_site = sites[["site", "treatment", "timezone"]], rows["site"].notna()
    pairs = pd.concat(
        [
            rows[has_site].merge(places, on="site", suffixes=("_named", "")),
            rows[~has_site].drop(columns="site").merge(places, "cross", suffixes=("_named", "")),
        ],
        ignore_index=True,
    )
    named, own = (pairs[name].astype("str").str.casefold() for name in ("treatment_named", "treatment"))
    pairs = pairs[named.isna() | (named == own)]
    if unmatched := table.index.difference(pairs["row"]).tolist():
        raise SoilError(f"{path}, row {unmatched[0]} names a treatment that no such site has in sites.csv. Correct it.")
    kinds = pairs["event"].astype("str").map(lambda word: own_channel(EVENT, word))
    if kinds.nunique() > MOST_KINDS:
        raise SoilError(
            f"{path} has {kinds.nunique()} kinds of event, and the limit is {MOST_KINDS}. Use one word for each."
        )
    return pd.DataFrame({"site": pairs["site"], "time": times(pairs["date"], pairs["timezone"], path), "kind": kinds})


def recency(events: pd.DataFrame, steps: pd.DatetimeIndex, kinds: list[str]) -> dict[str, np.ndarray]:
    """From one site's events: 1 at an event, fading to 0 over some weeks."""
    day, channels = steps.to_numpy("datetime64[s]").view(np.int64) / 86400, {}
    for kind in kinds:
        dates = np.sort(events.loc[events["kind"] == kind, "time"].to_numpy("datetime64[s]").view(np.int64) / 86400)
        last = np.append(-np.inf, dates)[np.searchsorted(dates, day, side="right")]
        channels[kind] = np.exp((last - day) / FADING_DAYS).astype(np.float32)
    return channels
