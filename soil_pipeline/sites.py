"""The site table and the table of biosensor deployments."""

from pathlib import Path

import numpy as np
import pandas as pd

from soil_pipeline.channels import PROPERTIES
from soil_pipeline.errors import SoilError, listed
from soil_pipeline.tables import numbers, read_table, times
from soil_pipeline.tables.clocks import zone_named

TEXT_COLUMNS = ("site", "group", "treatment", "block", "timezone", "land_cover", "mlra", "properties_source")
DEPLOYMENT_COLUMNS = ("site", "deployed_at", "colonized_at", "mbc_init")
_RANGES = {"lat": (-90.0, 90.0), "lon": (-180.0, 360.0)} | {
    name: (quantity.low, quantity.high) for name, quantity in PROPERTIES.items()
}
_DATES = ("deployed_at", "colonized_at", "treatment_start")
SITE_COLUMNS = (*TEXT_COLUMNS, *_RANGES, *_DATES)
EARTH_RADIUS_KM = 6371


def read_sites(path: Path) -> pd.DataFrame:
    """One checked row for each site, with every optional column present."""
    return check_sites(read_table(path, ["site", "lat", "lon"]), path)


def check_sites(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Types and checks a site table that came from `path`."""
    table = table.reindex(columns=SITE_COLUMNS)
    for name in TEXT_COLUMNS:
        table[name] = table[name].astype("str").str.strip().replace("", None)
    for name in ("mlra", "treatment", "block"):
        table[name] = table[name].str.replace(r"^(\d+)\.0$", r"\1", regex=True)  # From a column of numbers.
    if (nameless := table["site"].isna()).any():
        raise SoilError(f"{path}, row {nameless.idxmax()} has no site. Fill it in.")
    _refuse(table, table["site"].duplicated(), path, "is listed twice. Give each plot its own name")
    unknown = table["timezone"].isin([name for name in table["timezone"].dropna().unique() if not is_zone(name)])
    _refuse(table, unknown, path, "has an unknown timezone. Use a name like Europe/Berlin, UTC or UTC-5")
    table = _with_numbers_and_times(table, table["timezone"], path)
    for name in ("lat", "lon"):
        _refuse(table, table[name].isna(), path, f"has no {name}. Fill it in")
    _refuse(table, table["clay_pct"] + table["sand_pct"] > 101, path, "has over 100% clay and sand. Check both")
    table["lon"] = table["lon"].where(table["lon"] <= 180, table["lon"] - 360)
    table["group"] = table["group"].fillna(table["site"])
    return table.reset_index(drop=True)


def read_deployments(path: Path, sites: pd.DataFrame) -> pd.DataFrame:
    """Every deployment in order of time: the rows of `path` if it exists, and those of the site table."""
    deployments = sites.loc[sites["deployed_at"].notna(), list(DEPLOYMENT_COLUMNS)]
    if path.exists():
        table = read_table(path, ["site", "deployed_at"]).reindex(columns=DEPLOYMENT_COLUMNS)
        table["site"] = table["site"].astype("str").str.strip()
        refuse_unknown_sites(table["site"], sites, path)
        _refuse(table, table["deployed_at"].isna(), path, "has no deployed_at. Fill it in")
        table = _with_numbers_and_times(table, table["site"].map(sites.set_index("site")["timezone"]), path)
        deployments = pd.concat([table, deployments])
    return deployments.drop_duplicates(["site", "deployed_at"]).sort_values(["site", "deployed_at"])


def no_deployments() -> pd.DataFrame:
    return pd.DataFrame(columns=DEPLOYMENT_COLUMNS)


def refuse_unknown_sites(names: pd.Series, sites: pd.DataFrame, path: Path) -> None:
    if unknown := sorted(set(map(str, names.unique())) - set(sites["site"])):
        raise SoilError(f"{path}: site {listed(unknown)} is not in sites.csv. Add a row for it, or correct the name.")


def is_zone(name: str) -> bool:
    try:
        zone_named(name)
    except SoilError:
        return False
    return True


def kilometres_between(rows: pd.DataFrame, columns: pd.DataFrame) -> np.ndarray:
    """The great-circle distance from each site of one table to each site of another."""
    lat, lon = (np.radians(rows[name].to_numpy(float))[:, None] for name in ("lat", "lon"))
    to_lat, to_lon = (np.radians(columns[name].to_numpy(float)) for name in ("lat", "lon"))
    haversine = np.sin((to_lat - lat) / 2) ** 2 + np.cos(lat) * np.cos(to_lat) * np.sin((to_lon - lon) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1)))


def _with_numbers_and_times(table: pd.DataFrame, zones: pd.Series, path: Path) -> pd.DataFrame:
    for name in table.columns.intersection(list(_RANGES)):
        low, high = _RANGES[name]
        table[name] = numbers(table[name], path)
        outside = (table[name] < low) | (table[name] > high)
        _refuse(table, outside, path, f"has an impossible {name}. It must lie from {low:g} to {high:g}")
    for name in table.columns.intersection(_DATES):
        table[name] = times(table[name], zones, path)
    early = table["colonized_at"].notna() & ~(table["colonized_at"] >= table["deployed_at"])
    _refuse(table, early, path, "has a colonized_at with no deployed_at before it. Correct the dates")
    return table


def _refuse(table: pd.DataFrame, bad: pd.Series, path: Path, problem: str) -> None:
    if bad.any():
        row = bad.idxmax()
        raise SoilError(f"{path}, row {row}: site '{table.at[row, 'site']}' {problem}.")
