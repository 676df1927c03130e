"""Turns ERA5's variables into our channels: their units, accumulations and time stamps."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

HOUR = np.timedelta64(1, "h")


class Variable(NamedTuple):
    request_name: str
    channel: str
    scale: float = 1.0
    offset: float = 0.0


VARIABLES = {
    "stl1": Variable("soil_temperature_level_1", "t_soil_era5", offset=-273.15),
    "swvl1": Variable("volumetric_soil_water_layer_1", "theta_soil_era5"),
    "t2m": Variable("2m_temperature", "t_air", offset=-273.15),
    "ssrd": Variable("surface_solar_radiation_downwards", "ssrd", scale=1 / 3600),
    "tp": Variable("total_precipitation", "precip", scale=1000),
}
ERA5_CHANNELS = [variable.channel for variable in VARIABLES.values()]
# The accumulated variables, each with the most that GRIB's packing moves it by: 2 W/m² for an hour, and 0.02 mm.
_PACKING_NOISE = {"ssrd": 7200.0, "tp": 2e-5}


def as_channels(series: xr.Dataset, land_grid: bool) -> pd.DataFrame:
    """`site`, `time`, the channels and any `preliminary` flag, from variables along `site` and `stamp`.

    A state, such as temperature, keeps its stamp. An amount is stamped at the end of its hour, and moves to the start.
    """
    series = series.sortby("stamp").transpose("site", "stamp")
    stamps = series["stamp"].values.astype("datetime64[s]")
    running = _are_running_totals(series, stamps, land_grid)
    times = np.union1d(stamps, stamps - HOUR)
    sites = series["site"].values
    table = pd.DataFrame({"site": np.repeat(sites, len(times)), "time": np.tile(times, len(sites))})

    def column(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        spread = np.full((len(sites), len(times)), np.nan)
        spread[:, np.searchsorted(times, at)] = values
        return spread.ravel()

    for name, variable in VARIABLES.items():
        if name in series:
            values, at = series[name].values.astype(float), stamps
            if name in _PACKING_NOISE:
                values, at = _hourly_amounts(values, stamps) if running else values, stamps - HOUR
            table[variable.channel] = column(np.maximum(values, 0) * variable.scale + variable.offset, at).round(5)
    if "preliminary" in series:
        table["preliminary"] = column(series["preliminary"].values, stamps)
    return table.dropna(how="all", subset=table.columns.intersection(ERA5_CHANNELS)).reset_index(drop=True)


def _day_of(stamps: np.ndarray) -> np.ndarray:
    """The day that an amount belongs to: the one stamped 00 UTC closes the day before."""
    return (stamps - HOUR).astype("datetime64[D]")


def _are_running_totals(series: xr.Dataset, stamps: np.ndarray, land_grid: bool) -> bool:
    """Whether amounts add up from 00 UTC, as in gridded ERA5-Land. No attribute says so.

    A running total never falls within its day, where hourly sunlight falls every evening and rain when it stops.
    The grid decides only when the values cannot.
    """
    days = _day_of(stamps)
    _, day, stamps_in_day = np.unique(days, return_inverse=True, return_counts=True)
    same_day, whole_day = days[1:] == days[:-1], stamps_in_day[day[1:]] == 24
    changes = [np.diff(series[name].values) / noise for name, noise in _PACKING_NOISE.items() if name in series]
    if any((change[:, same_day] < -1).any() for change in changes):
        return False
    return land_grid or any((change[:, same_day & whole_day] > 1).any() for change in changes)


def _hourly_amounts(totals: np.ndarray, stamps: np.ndarray) -> np.ndarray:
    """Each hour's part of a running total. It is unknown where the file lacks the hour before."""
    amounts = np.diff(totals, prepend=np.nan)
    amounts[:, 1:][:, np.diff(stamps) != HOUR] = np.nan
    return np.where(stamps == _day_of(stamps) + HOUR, totals, amounts)
