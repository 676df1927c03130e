"""Times what users do every day, as whole commands, on hourly records of a year.

python -m benchmarks.prediction_speed [fill] [visit] [complete] [contrast]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import soil_pipeline
from benchmarks.homes import timed_command
from soil_pipeline.config.file import render_settings
from soil_pipeline.home import SETTINGS_FILE, Home

HOURS = 8760
VISITS = np.arange(12) * 720 + 371


def record(site: str, rng: np.random.Generator, hours: int = HOURS) -> pd.DataFrame:
    hour = np.arange(hours)
    t_soil = 12 - 9 * np.cos(hour * 2 * np.pi / HOURS) + 3 * np.sin(hour * np.pi / 12) + rng.normal(0, 0.2, hours)
    theta_soil = 0.35 - 0.2 * (hour / rng.uniform(150, 400) % 1)
    flux = 8 * 2.2 ** (t_soil / 10 - 1.2) * theta_soil * rng.lognormal(0, 0.1, hours)
    channels = pd.DataFrame({"t_soil": t_soil, "theta_soil": theta_soil, "flux": flux}, dtype="float32")
    return channels.assign(site=site, time=pd.date_range("2021-01-01", periods=hours, freq="h", tz="UTC"))


def new_home(root: Path, count: int, **columns: object) -> tuple[Home, list[str]]:
    """Its sites lie too far apart to lend each other drivers."""
    home, numbers = soil_pipeline.init(root), np.arange(count)
    places = {"site": [f"site {number}" for number in numbers], "lat": 30 + numbers % 25, "lon": numbers // 25 * 0.6}
    pd.DataFrame(places | {"timezone": "UTC"} | columns).to_csv(home.site_table, index=False)
    (root / SETTINGS_FILE).write_text(render_settings({"inbox": {"settle_seconds": 0}}))
    return home, places["site"]


def seconds(home: Home, *arguments: object) -> str:
    cost = timed_command(*arguments, "--home", home.root)
    return f"{cost.seconds:.1f} s, {cost.peak_gb:.1f} GB"


def fill(root: Path, rng: np.random.Generator) -> None:
    """100 site-years that lack one fortnight in five, from Parquet to Parquet."""
    home, names = new_home(root, 100)
    table = pd.concat(record(name, rng) for name in names)
    table.assign(flux=table["flux"].mask(table.index // 336 % 5 == 2)).to_parquet(root / "gaps.parquet")
    for model, hours in {"the base model": 50, "the home's own network": 2000}.items():
        table.head(hours).to_parquet(home.inbox / "training.parquet")
        soil_pipeline.promote(soil_pipeline.train(home), home)
        print(f"predict, with {model}:", seconds(home, "predict", root / "gaps.parquet", "--out", root / "out.parquet"))
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "benchmarks.flux_peers", root / "gaps.parquet", root / "peer.parquet"], check=True
    )
    print(f"LightGBM at each site, on all cores, without intervals: {time.perf_counter() - started:.1f} s")


def visit(root: Path, rng: np.random.Generator) -> None:
    for count in (3, 100, 1000):
        home, names = new_home(root / str(count), count)
        for name in names:
            table = record(name, rng)
            table.assign(flux=table["flux"].iloc[VISITS]).to_parquet(home.inbox / f"{name}.parquet")
        update = ("run", "--select", "predictions", "--no-training")
        costs = {"first": seconds(home, "run", "--select", "predictions")}
        table.iloc[[5003]].filter(["site", "time", "flux"]).to_csv(home.inbox / "visit.csv", index=False)
        costs |= {"one new visit": seconds(home, *update), "nothing to do": seconds(home, *update)}
        print(f"{count} sites:", costs | {"totals": seconds(home, "totals")}, flush=True)


def complete(root: Path, rng: np.random.Generator) -> None:
    """100 site-years whose probes are dead for 90 days, each with a station of its own."""
    from soil_pipeline.config.data import DataSettings
    from soil_pipeline.drivers.completion import complete
    from soil_pipeline.sites import read_sites

    (home, names), tables = new_home(root, 100), {}
    for name in names:
        table = record(name, rng).drop(columns="site").set_index("time").tz_convert(None)
        table = table.assign(t_air=1.2 * table["t_soil"], precip=100 * table["theta_soil"].diff().clip(lower=0))
        table.iloc[3600:5760, :2] = np.nan
        tables[name] = table.set_axis(table.index.as_unit("s"))
    started = time.perf_counter()
    complete(tables, read_sites(home.site_table), DataSettings())
    print(f"Completing 100 site-years: {time.perf_counter() - started:.1f} s")


def contrast(root: Path, rng: np.random.Generator) -> None:
    """48 plots of 4 collars and 3 years, with one logger and 36 visits."""
    design = {"treatment": ["control", "a", "b", "c"] * 12, "block": np.arange(48) // 4, "lat": 45, "lon": 0}
    (home, names), field = new_home(root, 48, **design), record("site 0", rng, 3 * HOURS)
    field.drop(columns="flux").to_csv(home.inbox / "logger.csv", index=False)
    soil_pipeline.train(home)
    visits = field.loc[np.arange(36) * 720 + 371, ["time", "flux"]]
    pd.concat(
        visits.assign(site=name, collar=collar, flux=visits["flux"] * rng.lognormal(0, 0.2, len(visits)))
        for name in names
        for collar in range(4)
    ).to_csv(home.inbox / "survey.csv", index=False)
    print("From new files to `contrast`:", seconds(home, "contrast"))


def main() -> None:
    benchmarks = {each.__name__: each for each in (fill, visit, complete, contrast)}
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch), np.random.default_rng(0))


if __name__ == "__main__":
    main()
