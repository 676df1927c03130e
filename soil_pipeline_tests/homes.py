"""Small homes and traces for tests."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import soil_pipeline
from soil_pipeline.config.data import DataSettings
from soil_pipeline.config.file import render_settings
from soil_pipeline.home import Home
from soil_pipeline.sites import check_sites, read_deployments
from soil_pipeline.traces.align import on_step
from soil_pipeline.traces.record import make_record

SITES = ("north", "south", "east")
GRAMS_PER_HOUR = 12.011e-6 * 3600  # Of carbon, from a flux of 1.
QUICK = {"steps": 60, "members": 1}


def readings(site, start="2022-11-20", days=84, level=2.0):
    """An hourly trace table whose flux follows temperature and moisture."""
    rng = np.random.default_rng(list(site.encode()))
    hours = np.arange(24 * days)
    t_soil = 12 + 6 * np.sin(hours / 150 + rng.uniform(0, 6)) + 3 * np.sin(hours * np.pi / 12)
    theta_soil = 0.25 + 0.08 * np.sin(hours / 90 + rng.uniform(0, 6))
    flux = level * 2.2 ** ((t_soil - 12) / 10) * theta_soil / 0.25 * rng.lognormal(0, 0.05, len(hours))
    time = pd.date_range(start, periods=len(hours), freq="h", unit="s")
    return pd.DataFrame({"site": site, "time": time, "t_soil": t_soil, "theta_soil": theta_soil, "flux": flux})


def site_table(sites=SITES):
    return pd.DataFrame({"site": sites, "lat": 40.0 + np.arange(len(sites)), "lon": -90.0, "timezone": "UTC"})


def configure(root, **tables):
    """Rewrites a home's soil.toml, and opens the home."""
    tables["inbox"] = {"settle_seconds": 0} | tables.get("inbox", {})
    (root / "soil.toml").write_text(render_settings(tables), encoding="utf-8")
    return Home.open(root)


def measured_home(root, sites=SITES, **tables):
    soil_pipeline.init(root, "measured")
    site_table(sites).to_csv(root / "sites.csv", index=False)
    if sites:
        pd.concat(map(readings, sites)).to_csv(root / "inbox" / "readings.csv", index=False)
    return configure(root, **{"model": QUICK} | tables)


def traces_of(table, sites=None, **settings):
    """A trace table as traces, without a home."""
    sites = check_sites(site_table(table["site"].unique()) if sites is None else sites, Path("sites.csv"))
    data = DataSettings(**settings)
    records = {site: on_step(rows, data.step_minutes) for site, rows in table.groupby("site")}
    return make_record(sites, read_deployments(Path("no such file"), sites), [records], data).traces


def command(*arguments):
    """Runs `soil-pipeline` as a user would."""
    line = [sys.executable, "-m", "soil_pipeline", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)
