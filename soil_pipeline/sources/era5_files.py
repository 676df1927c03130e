"""Reads ERA5 files at sites."""

import logging
from collections.abc import Mapping
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from soil_pipeline.errors import SoilError, listed
from soil_pipeline.sites import refuse_unknown_sites
from soil_pipeline.sources.era5_channels import as_channels
from soil_pipeline.sources.era5_layouts import AXES, opened_grids

log = logging.getLogger(__name__)

MOST_ROWS = 10_000_000
_BLOCK_VALUES = 2**24
Places = Mapping[str, tuple[float, float]]  # Latitude and longitude, by site.
Cells = dict[str, tuple[int, int]]  # Row and column, by site.


class AtSea(SoilError):
    """The cells at a site are empty."""


class Elsewhere(SoilError):
    """No cell is near a site."""


def read_era5_file(path: Path, sites: pd.DataFrame | None, site: str | None) -> pd.DataFrame:
    """`site`, `time` (UTC, the start of the hour) and the channels that the file has.

    With a site table, `site` gets its nearest cell; with no `site`, so does every site that the file covers.
    Without a table, each land cell is a site named after its coordinates, and a lone cell takes the name `site`.
    """
    places = None
    if sites is not None:
        if site is not None:
            refuse_unknown_sites(pd.Series([site]), sites, path)
            sites = sites[sites["site"] == site]
        places = dict(zip(sites["site"], zip(sites["lat"], sites["lon"], strict=True), strict=True))
    table = read_at(path, places).drop(columns="preliminary", errors="ignore")
    if places is None and site is not None:
        table["site"] = site if table["site"].nunique() == 1 else f"{site} " + table["site"]
    return table


def read_at(path: Path, places: Places | None) -> pd.DataFrame:
    """The same at any places, with the column `preliminary` (1 or 0) where the file marks ERA5T."""
    with opened_grids(path) as grids:
        chosen = [(grid, _every_cell(grid, path) if places is None else _cells_at(grid, places)) for grid in grids]
        parts = [_series(grid, cells) for grid, cells in chosen if cells]
        if not parts:
            raise _why_no_cell(grids[0], places, path)
        land_grid = all(abs(_spacing(grid) - 0.1) < 0.01 for grid in grids)
    series = reduce(xr.Dataset.combine_first, parts)
    if cold := [name for name in ("t2m", "stl1") if name in series and (series[name] < 150).any()]:
        raise SoilError(f"{path}: {listed(cold)} is not in kelvin. Give the file as the Climate Data Store sent it.")
    return as_channels(series, land_grid)


def _spacing(grid: xr.Dataset) -> float:
    """Degrees between cells; NaN for the time series of one cell."""
    steps = np.concatenate([np.abs(np.diff(grid[axis].values)) for axis in AXES[1:]])
    if len(steps):
        return float(steps.min())
    gridded = "number" in grid.coords  # The time series keep GRIB's attributes, but not this coordinate.
    return next(iter(grid.values())).attrs.get("GRIB_iDirectionIncrementInDegrees", np.nan) if gridded else np.nan


def _land(grid: xr.Dataset) -> np.ndarray:
    """Which cells have values. ERA5-Land is empty over the sea."""
    count = grid.sizes["stamp"]
    sample = grid if count * grid.sizes["latitude"] * grid.sizes["longitude"] < 2**20 else grid.isel(stamp=[0, -1])
    return np.any([array.notnull().any("stamp").transpose(*AXES[1:]).values for array in sample.values()], axis=0)


def _every_cell(grid: xr.Dataset, path: Path) -> Cells:
    rows, columns = (positions.tolist() for positions in np.nonzero(_land(grid)))
    if len(rows) * grid.sizes["stamp"] > MOST_ROWS:
        raise SoilError(
            f"{path} has {len(rows):,} cells, which make over {MOST_ROWS:,} rows. "
            "Put it in a home's inbox, where only the cells at the sites are read."
        )
    latitudes, longitudes = grid["latitude"].values, grid["longitude"].values
    return {
        _label(latitudes[row], longitudes[column]): (row, column) for row, column in zip(rows, columns, strict=True)
    }


def _label(lat: float, lon: float) -> str:
    lon = float(_east_of(lon, 0))
    return f"{abs(lat):.2f}{'S' if lat < 0 else 'N'} {abs(lon):.2f}{'W' if lon < 0 else 'E'}"


def _east_of(lon: np.ndarray | float, origin: float) -> np.ndarray:
    return (np.asarray(lon, float) - origin + 180) % 360 - 180


def _cells_near(grid: xr.Dataset, places: Places) -> dict[str, list[tuple[int, int]]]:
    """The cells that may stand for each place, nearest first."""
    latitudes, longitudes, spacing = grid["latitude"].values, grid["longitude"].values, _spacing(grid)
    reach = 0.25 if latitudes.size == longitudes.size == 1 else np.clip(0.6 * spacing, 0.15, 1)
    near = {}
    for site, (lat, lon) in places.items():
        north, east = np.abs(latitudes - lat), np.abs(_east_of(longitudes, lon))
        distances = {
            (int(row), int(column)): np.hypot(north[row], east[column] * np.cos(np.radians(lat)))
            for row in np.flatnonzero(north <= reach)
            for column in np.flatnonzero(east <= reach)
        }
        near[site] = sorted(distances, key=distances.__getitem__)
    return near


def _cells_at(grid: xr.Dataset, places: Places) -> Cells:
    land, cells = _land(grid), {}
    for site, near in _cells_near(grid, places).items():
        if cell := next((cell for cell in near if land[cell]), None):
            cells[site] = cell
        if near and land.any() and cell != near[0]:
            outcome = "takes the next cell on land" if cell else "gets nothing from this file"
            log.warning("ERA5's cell at site '%s' is sea, so the site %s.", site, outcome)
    return cells


def _why_no_cell(grid: xr.Dataset, places: Places | None, path: Path) -> SoilError:
    if places is None:
        return AtSea(f"{path} has no values: ERA5-Land is empty over the sea. Download a cell on land.")
    if at_sea := [site for site, near in _cells_near(grid, places).items() if near]:
        return AtSea(f"{path} has no values at site {listed(at_sea)}: its cell is sea. Download a cell on land.")
    corners = dict.fromkeys(_label(grid["latitude"].values[end], grid["longitude"].values[end]) for end in (0, -1))
    return Elsewhere(
        f"{path} covers {' to '.join(corners)}, which is not near site {listed(places)}. "
        "Check lat and lon in sites.csv, where west and south are negative."
    )


def _series(grid: xr.Dataset, cells: Cells) -> xr.Dataset:
    """Reads the box around the cells a block of hours at a time, so that a global file needs little memory."""
    rows, columns = np.array(list(cells.values())).T
    box = grid.isel(latitude=slice(rows.min(), rows.max() + 1), longitude=slice(columns.min(), columns.max() + 1))
    hours = max(1, _BLOCK_VALUES // (box.sizes["latitude"] * box.sizes["longitude"]))

    def read(array: xr.DataArray) -> np.ndarray:
        blocks = (array.isel(stamp=slice(start, start + hours)) for start in range(0, box.sizes["stamp"], hours))
        return np.concatenate(
            [block.load().transpose(*AXES).values[:, rows - rows.min(), columns - columns.min()] for block in blocks]
        )

    series = xr.Dataset(
        {name: (("stamp", "site"), read(array)) for name, array in box.items()},
        {"stamp": grid["stamp"].values, "site": np.array(list(cells), object)},
    )
    if "expver" in grid.coords:
        marks = xr.DataArray(np.broadcast_to(grid["expver"].values.astype(int) == 5, grid["stamp"].shape), dims="stamp")
        series["preliminary"] = marks.where(series.to_dataarray().notnull().any("variable"))
    return series.drop_duplicates("stamp")
