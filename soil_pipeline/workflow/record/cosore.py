"""A home's copy of COSORE."""

from pathlib import Path

import pandas as pd

from soil_pipeline import __version__
from soil_pipeline.errors import SoilError
from soil_pipeline.home import Home
from soil_pipeline.sites import kilometres_between
from soil_pipeline.sources.cache import file_stamps
from soil_pipeline.sources.cosore import GROUP_KM, read_cosore
from soil_pipeline.sources.network import local_copy
from soil_pipeline.storage import fingerprint, keep_if_whole, published, sealed, verify
from soil_pipeline.traces.align import on_step


def import_cosore(home: Home) -> Path:
    """Downloads and reads COSORE, unless that is done, and makes it the home's present copy."""
    settings = home.settings.cosore
    with home.lock("cosore"):
        path = local_copy(settings.source, home.root, home.state("downloads"), "cosore.source", settings)
        folder = home.state("cosore") / fingerprint(file_stamps(path), sorted(settings.datasets), __version__)
        if not keep_if_whole(folder):
            with sealed(folder) as draft:
                for name, table in read_cosore(path, settings.datasets)._asdict().items():
                    table.to_parquet(draft / f"{name}.parquet", index=False)
        with published(_pointer(home)) as draft:
            draft.write_text(folder.name)
    return folder


def present_cosore(home: Home) -> Path | None:
    """The copy that was imported last, if the home uses COSORE."""
    if home.settings.cosore.enabled and _pointer(home).exists():
        folder = home.state("cosore") / _pointer(home).read_text()
        return folder if folder.exists() else None
    return None


def _pointer(home: Home) -> Path:
    return home.state("cosore") / "present.txt"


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


def cosore_records(home: Home) -> dict[str, pd.DataFrame]:
    if not home.settings.cosore.enabled:
        return {}
    readings, step_minutes = cosore_table(home, "readings"), home.settings.data.step_minutes
    return {str(site): on_step(rows, step_minutes) for site, rows in readings.groupby("site")}
