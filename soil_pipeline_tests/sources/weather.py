"""Made-up weather, laid out as the Climate Data Store sends it."""

import io
import zipfile

import numpy as np
import pandas as pd
import xarray as xr


def raw_weather(stamps, lat=42.0):
    """ERA5's five variables in its own units. The amounts are those of the hour that ends at the stamp."""
    hours = (pd.DatetimeIndex(stamps) - pd.Timestamp("2000-01-01")) / pd.Timedelta(hours=1)
    season, day = -np.cos(hours * 2 * np.pi / 8766), np.sin((hours - 12) * np.pi / 12)
    return pd.DataFrame(
        {
            "stl1": 304 - lat / 2 + 10 * season + 3 * day,
            "swvl1": 0.28 + 0.08 * np.sin(hours / 90 + lat),
            "t2m": 303 - lat / 2 + 12 * season + 5 * day,
            "ssrd": 3600 * 600 * np.maximum(day, 0),
            "tp": np.where(hours % 31 < 2, 0.002, 0),
        },
        pd.DatetimeIndex(stamps, name="valid_time"),
    )


def gridded(stamps, latitudes=(42.0,), longitudes=(-93.5,), expver="0001"):
    """The current netCDF layout."""
    rows = xr.concat([raw_weather(stamps, lat).to_xarray() for lat in latitudes], "latitude")
    grid = rows.assign_coords(latitude=list(latitudes)).expand_dims(longitude=list(longitudes))
    grid = grid.assign_coords(number=0, expver=("valid_time", np.broadcast_to(expver, len(stamps))))
    return grid.transpose("valid_time", "latitude", "longitude").astype("float32")


def as_running_totals(grid):
    """Amounts that add up from 00 UTC, as gridded ERA5-Land has them."""
    days = (grid["valid_time"] - np.timedelta64(1, "h")).dt.floor("D").values
    totals = {name: grid[name].copy() for name in ("ssrd", "tp") if name in grid}
    for total in totals.values():
        for day in np.unique(days):
            total[days == day] = total.values[days == day].cumsum(axis=0)
    return grid.assign(totals)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def time_series_zip(stamps, lat, lon, sea=False, names=("stl1", "swvl1", "t2m", "ssrd", "tp")):
    """The reply of the ERA5-Land time series: one CSV for each group of variables."""
    table = (raw_weather(stamps, lat) * (np.nan if sea else 1)).astype("float32").assign(latitude=lat, longitude=lon)
    return zipped(
        {
            f"reanalysis-era5-land-timeseries-sfc-{number}k3x9qz1.csv": table[[name, "latitude", "longitude"]].to_csv()
            for number, name in enumerate(names)
        }
    )
