"""A made-up station, and a home for its record."""

import numpy as np
import pandas as pd

import soil_pipeline
from soil_pipeline.land.surface import LandParameters, LandState, run_land_surface
from soil_pipeline.simulation.weather import generate_weather
from soil_pipeline_tests.homes import configure

LAT, LON = 36.0, -97.0
SOIL = ["t_soil", "theta_soil"]


def made_up_station(first, last):
    """Hourly weather, and a soil that is far from the typical one."""
    time = pd.date_range(first, f"{last} 23:00", freq="h", unit="s")
    weather = generate_weather(["plot"], np.array([LAT]), np.array([LON]), time.to_numpy(), seed=1)
    soil = LandParameters(0.3, 0.17, 0.03, 10, topsoil_mm=180, heat_hours=12, sun_warming=0.03, surface_offset=1)
    state = LandState.at_rest(np.array([5.0]), np.array([0.15]))
    t_soil, theta_soil, _ = run_land_surface(soil, state, **weather, step_hours=1)
    channels = weather | {"t_soil": t_soil, "theta_soil": theta_soil}
    return pd.DataFrame({name: values[:, 0] for name, values in channels.items()}, time.rename("time"))


def home_with(root, record=None, site=None, **tables):
    home = soil_pipeline.init(root)
    pd.DataFrame([{"site": "plot", "lat": LAT, "lon": LON, "timezone": "UTC"} | (site or {})]).to_csv(
        home.site_table, index=False
    )
    if record is not None:
        record.reset_index().assign(site="plot").to_parquet(home.inbox / "plot.parquet")
    return configure(root, inbox={"settle_seconds": 0}, **tables)


def errors(table, station):
    ours = table.set_index("time").tz_convert(None)[station.columns]
    return ours - station.loc[ours.index]


def rmse(errors):
    return (errors**2).mean() ** 0.5
