"""A home's copy of COSORE."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.sites import kilometres_between
from soil_pipeline.sources.cosore import GROUP_KM, read_cosore
from soil_pipeline.sources.network import local_copy
from soil_pipeline.storage import stamp, verify
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.record import Tables
from soil_pipeline.workflow.stored import COSORE, get_or_build


def import_cosore(home: Home) -> Path:
    """Downloads and reads COSORE, unless that is done, and makes it the home's present copy."""
    settings = home.settings.cosore
    with home.lock("cosore"):
        path = local_copy(settings.source, home.root, home.state("downloads"), "cosore.source", settings)

        def write(draft: Path) -> None:
            for name, table in read_cosore(path, settings.datasets)._asdict().items():
                table.to_parquet(draft / f"{name}.parquet", index=False)

        folder = get_or_build(COSORE.folder(home, stamp(path), sorted(settings.datasets)), write)
        COSORE.make_present(home, folder)
    return folder


def present_cosore(home: Home) -> Path | None:
    """The copy that was imported last, if the home uses COSORE."""
    return COSORE.present(home) if home.settings.cosore.enabled else None


def cosore_table(home: Home, name: str) -> pd.DataFrame:
    """`datasets`, `sites` or `readings`."""
    if (folder := present_cosore(home)) is None:
        raise SoilError(f"{home.root} has not imported COSORE yet. Materialize `cosore`, or use `soil-pipeline run`.")
    verify(folder)
    return pd.read_parquet(folder / f"{name}.parquet")


def with_cosore_sites(home: Home, own: pd.DataFrame) -> pd.DataFrame:
    """Adds COSORE's sites. One that the user lists too takes the user's values, and neighbours share a group."""
    if present_cosore(home) is None:
        return own
    theirs, own = cosore_table(home, "sites"), own.copy()
    for row, near in zip(own.index, kilometres_between(own, theirs) <= GROUP_KM, strict=True):
        if near.any():
            if own.at[row, "group"] == own.at[row, "site"]:
                own.at[row, "group"] = theirs.loc[near, "group"].iloc[0]
            merged, group = set(theirs.loc[near, "group"]), own.at[row, "group"]
            for table in (own, theirs):
                table.loc[table["group"].isin(merged), "group"] = group
    return pd.concat([own, theirs]).groupby("site", sort=False, as_index=False).first()


def cosore_readings(home: Home, only: Collection[str] | None = None) -> Tables:
    if not home.settings.cosore.enabled:
        return {}
    sites, step_minutes = cosore_table(home, "readings").groupby("site"), home.settings.data.step_minutes
    return {str(site): on_step(rows, step_minutes) for site, rows in sites if only is None or site in only}
