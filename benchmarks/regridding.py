"""Time and memory of forecasts: 1,000 sites from a global grid, and each command at sites that have a history.

Each measurement runs in a process of its own. It needs 1.2 GB of temporary disk, and SOIL_TEST_DATA.
"""

import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
import zarr

import soil_pipeline
from benchmarks.homes import timed_command
from soil_pipeline.forecast.reading import read_forecast

SITES, MEMBERS, LEADS, NSIDE = 1000, 16, 4 * 46, 64
DIMS = ("ensemble", "time", "lead_time", "face", "height", "width")


def write_forecast(path: Path) -> None:
    """With one field in each chunk, as earth2studio's zarr writer has it."""
    coords = {"time": pd.to_datetime(["2026-05-01"]), "lead_time": pd.to_timedelta(6 * np.arange(1, LEADS + 1), "h")}
    xr.Dataset(coords=coords).to_zarr(path, consolidated=False)
    noise = np.random.default_rng(0).random((1, LEADS, 12, NSIDE, NSIDE), np.float32)
    for name, values in (("t2m", 280 + 15 * noise), ("tp06", 0.003 * noise**4)):
        array = zarr.open_group(path).create_array(
            name, shape=(MEMBERS, *values.shape), chunks=(1, 1, 1, 12, NSIDE, NSIDE), dtype="f4", dimension_names=DIMS
        )
        for member in range(MEMBERS):
            array[member] = values


def read_variables(home: Path) -> None:
    for name in ("t2m", "tp06"):
        zarr.open_array(home / "forecast.zarr" / name)[...]


def regrid(home: Path) -> None:
    read_forecast(home / "forecast.zarr", pd.read_csv(home / "sites.csv"))


def downscale(home: Path) -> None:
    soil_pipeline.downscale(home / "forecast.zarr", home, home / "hourly.parquet")


def measured(work: Callable[[Path], None], home: Path) -> dict[str, float]:
    import astropy_healpix  # noqa: F401  (No side pays for imports.)

    wall, cpu = time.perf_counter(), time.process_time()
    work(home)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu, "peak_gb": peak}


def time_the_grid() -> None:
    rng = np.random.default_rng(0)
    lat, lon = np.degrees(np.arcsin(rng.uniform(-1, 1, SITES))), rng.uniform(-180, 180, SITES)
    with (
        tempfile.TemporaryDirectory() as folder,
        multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool,
    ):
        home = soil_pipeline.init(folder)
        pd.DataFrame({"site": range(SITES), "lat": lat, "lon": lon}).to_csv(home.site_table, index=False)
        pool.apply(write_forecast, [home.root / "forecast.zarr"])
        rows = {work.__name__: pool.apply(measured, [work, home.root]) for work in (read_variables, regrid, downscale)}
    table = pd.DataFrame(rows).T
    print(table.assign(against_reading=table["seconds"] / table["seconds"].iloc[0]).round(2).to_string())


def alfalfa_home(root: Path, sites: int) -> Path:
    """Each site has 19 months of the alfalfa's weather, probes and flux. Gives a table of 42 days for them all."""
    record = pd.read_parquet(Path(os.environ["SOIL_TEST_DATA"]) / "flux" / "alfalfa.parquet").drop(columns="lai")
    home, names = soil_pipeline.init(root), [f"plot {number}" for number in range(sites)]
    pd.DataFrame({"site": names, "lat": 38.1, "lon": -121.5, "timezone": "UTC"}).to_csv(home.site_table, index=False)
    record[-24:].assign(site=names[0]).to_parquet(readings := home.inbox / "readings.parquet")
    soil_pipeline.run(home, "champion")  # So few readings get the base model.
    pd.concat(record.assign(site=name) for name in names).to_parquet(readings)
    time = record["time"].iloc[-1] + pd.to_timedelta(1 + np.arange(24 * 42), "h")
    weather = record[["t_air", "precip"]]
    members = (weather[4000 + 96 * n :][: len(time)].assign(time=time, member=n) for n in range(MEMBERS))
    pd.concat(members).to_csv(table := root / "weather.csv", index=False)
    soil_pipeline.downscale(table, home)  # Reads the inbox.
    return table


def time_the_commands() -> None:
    rows = {}
    for sites in (5, 50):
        with tempfile.TemporaryDirectory() as folder:
            table, out = alfalfa_home(root := Path(folder), sites), root / "out.parquet"
            for command, function in (("downscale", soil_pipeline.downscale), ("forecast", soil_pipeline.outlook)):
                for members, file in (("table", [table]), ("earlier years", [])):
                    began = os.times()
                    peak_gb = timed_command(command, *file, "--home", root, "--out", out).peak_gb
                    function(*file, home=root, out=out)
                    user, system, child_user, child_system, _ = np.subtract(os.times(), began)
                    cpu_seconds = {"command": child_user + child_system, "Python": user + system}
                    rows[command, members, sites] = cpu_seconds | {"peak_gb": peak_gb}
    print(pd.DataFrame(rows).T.sort_index().round(1).to_string())


if __name__ == "__main__":
    time_the_grid()
    time_the_commands()
