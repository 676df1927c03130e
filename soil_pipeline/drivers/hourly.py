"""A channel hour by hour, as the land surface takes it, from readings on any step or from a station's days."""

import numpy as np
import pandas as pd

from soil_pipeline.land.sun import typical_cycle

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)


def hourly(readings: pd.Series, channel: str, step: pd.Timedelta, lon: float) -> pd.Series:
    """A day's mean air temperature gets a usual daily cycle. Its sunlight is left to the sun's path."""
    if (readings := readings.dropna()).empty or (step == HOUR and not are_daily_means(readings.index, lon)):
        return readings
    length = DAY if are_daily_means(readings.index, lon) else step
    hours_each = max(length // HOUR, 1)
    hours = pd.date_range(
        readings.index[0].floor("h"), readings.index[-1] + (hours_each - 1) * HOUR, freq="h", unit="s"
    )
    values = held(readings.groupby(readings.index.floor("h")).mean().reindex(hours), hours_each)
    if channel == "precip":
        return values * (HOUR / length)
    if length == DAY and channel == "t_air":
        return values + typical_cycle(channel, hours.to_numpy(), lon)
    return values * np.nan if length == DAY and channel == "ssrd" else values


def median_spacing(times: pd.DatetimeIndex) -> pd.Timedelta:
    # As integers, whose median is many times as quick as that of durations.
    return pd.Timedelta(np.median(np.diff(times.asi8)), times.unit)


def are_daily_means(times: pd.DatetimeIndex, lon: float) -> bool:
    """A table with one row a day and no time of day has its rows near local midnight."""
    if len(times) < 10 or median_spacing(times) != DAY:
        return False
    return bool(np.median(np.cos(2 * np.pi * (times.hour / 24 + lon / 360))) > 0.5)


def held(values: pd.Series, steps: int) -> pd.Series:
    """Each value stands for so many steps."""
    return values.ffill(limit=steps - 1) if steps > 1 else values
