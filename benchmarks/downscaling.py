"""Skill of `downscale` at real stations, whose own air temperature and rain serve as a perfect forecast.

Needs SOIL_TEST_DATA. Prints the RMSE of daily means over that of holding the last day's value.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import soil_pipeline

DAYS, EVERY_DAYS, HISTORY_DAYS = 42, 14, 180
LEADS = pd.to_timedelta(np.arange(6, 24 * DAYS + 1, 6), unit="h")
SOIL = ["t_soil", "theta_soil"]


def perfect_forecast(record: pd.DataFrame, lat: float, lon: float) -> xr.Dataset:
    first, last = record.index[0].ceil("D"), record.index[-1]
    starts = pd.date_range(first + pd.Timedelta(days=HISTORY_DAYS), last - LEADS[-1], freq=f"{EVERY_DAYS}D")
    fields = {
        "t2m": record["t_air"].interpolate() + 273.15,
        "tp06": record["precip"].fillna(0).rolling(6, closed="left").sum() / 1000,
    }
    forecast = xr.Dataset(
        {name: (("time", "lead_time"), [field[start + LEADS] for start in starts]) for name, field in fields.items()},
        {"time": starts, "lead_time": LEADS},
    )
    return forecast.expand_dims(lat=[lat - 1, lat + 1], lon=[lon - 1, lon + 1])


def error_ratios(record: pd.DataFrame, downscaled: pd.DataFrame) -> pd.Series:
    daily = record[SOIL].resample("D").mean()
    keys = [downscaled["start"].dt.tz_convert(None), downscaled["time"].dt.tz_convert(None).dt.floor("D")]
    ours = downscaled.groupby(keys)[SOIL].mean()
    truth = daily.reindex(ours.index.get_level_values("time")).to_numpy()
    held = daily.ffill().shift().reindex(ours.index.get_level_values("start")).to_numpy()
    return np.sqrt(((ours - truth) ** 2).mean() / np.nanmean((held - truth) ** 2, axis=0))


def main() -> None:
    stations = Path(os.environ["SOIL_TEST_DATA"]) / "stations"
    sites, readings = pd.read_csv(stations / "sites.csv"), pd.read_parquet(stations / "traces.parquet")
    rows = {}
    for site, lat, lon in sites[["site", "lat", "lon"]].itertuples(index=False):
        own = readings[readings["site"] == site]
        record = own.drop(columns="site").set_index("time").tz_convert(None).asfreq("h")
        with tempfile.TemporaryDirectory() as folder:
            home = soil_pipeline.init(folder)
            sites[sites["site"] == site].to_csv(home.site_table, index=False)
            own.to_parquet(home.inbox / "station.parquet")
            perfect_forecast(record, lat, lon).to_netcdf(path := home.forecasts / "perfect.nc")
            began = time.process_time()
            downscaled = soil_pipeline.downscale(path, home)
            seconds = time.process_time() - began
        rows[site] = {"starts": downscaled["start"].nunique(), **error_ratios(record, downscaled), "cpu_s": seconds}
    table = pd.DataFrame(rows).T
    print(pd.concat([table, table[SOIL].median().to_frame("median").T]).round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
