"""What a site knew when a forecast started. Downscaling reads a site's record through this alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from soil_pipeline.land.gaps import fill_short_gaps
from soil_pipeline.land.sun import top_of_atmosphere

WEATHER = ("t_air", "ssrd", "precip")
SOIL = ("t_soil", "theta_soil")
HOUR = np.timedelta64(1, "h")
# A past has one of a few lengths, so that many can be fitted in one pass.
LENGTHS_DAYS = (48, 192, 384, 768)
SHORT_GAP_HOURS = {"t_air": 5, "ssrd": 2, "precip": 5, "t_soil": 5, "theta_soil": 24}


@dataclass(frozen=True)
class Past:
    """Hourly channels, NaN where missing, up to the last hour before `start` that has a value."""

    start: np.datetime64
    lat: float
    lon: float
    time: np.ndarray
    channels: dict[str, np.ndarray]
    daily: dict[str, np.ndarray]  # The soil's daily means up to that hour, from as far back as the record goes.

    @classmethod
    def of(cls, history: pd.DataFrame, start: np.datetime64, lat: float, lon: float) -> "Past":
        """`history` has a row for each hour with a value, and the columns WEATHER and SOIL in that order."""
        before = np.searchsorted(history.index.values, start - HOUR, side="right")
        time, values = history.index.values[:before], history.to_numpy(np.float32)[:before]
        if (with_soil := np.isfinite(values[:, len(WEATHER) :]).any(axis=1)).any():
            first, last = time[with_soil][[0, -1]]
            # Weather without soil carries the state on, but not so far that the fit loses its readings.
            last = min(time[-1], last + 24 * LENGTHS_DAYS[1] * HOUR)
        else:
            first, last = time[[0, -1]] if before else (start - HOUR, start - HOUR)
        hours = 24 * next((days for days in LENGTHS_DAYS if last - first < 24 * days * HOUR), LENGTHS_DAYS[-1])
        place = hours - 1 + (time - last) // HOUR
        inside = (place >= 0) & (place < hours)
        columns = np.full((values.shape[1], hours), np.nan, np.float32)
        columns[:, place[inside]] = values[inside].T
        grid = last.astype("datetime64[s]") + np.arange(1 - hours, 1) * HOUR
        channels = dict(zip((*WEATHER, *SOIL), columns, strict=True))
        filled = {name: fill_short_gaps(channels[name], longest) for name, longest in SHORT_GAP_HOURS.items()}
        channels["precip"][filled["precip"]] = 0  # A logger that writes every few hours gives the sum since the last.
        days_back = (last - time[with_soil]) // (24 * HOUR)
        soil = values[with_soil, len(WEATHER) :].T
        daily = {name: _means_by(days_back, each, hours // 24)[::-1] for name, each in zip(SOIL, soil, strict=True)}
        return cls(start, lat, lon, grid, channels, daily)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.channels[name]

    def has(self, name: str) -> bool:
        return bool(np.isfinite(self[name]).any())

    def known(self, name: str) -> np.ndarray:
        return self[name][np.isfinite(self[name])]

    def age_hours(self, name: str) -> float:
        """How long before the start the channel's last value ended."""
        return (self.start - self.time[np.isfinite(self[name])][-1]) / HOUR - 1 if self.has(name) else np.inf

    def days_since(self, name: str, hours: int) -> np.ndarray:
        """For each hour from the start on, how long ago the channel's last value ended."""
        return (self.age_hours(name) + np.arange(hours)) / 24

    def usual(self, name: str) -> float:
        """The mean, weighted towards the season that follows the start; NaN with no values."""
        known = np.isfinite(self[name])
        years = ((self.time[known] - self.start) / HOUR / 24 - 21) / 365.25
        weights = np.exp(6 * np.cos(2 * np.pi * years))
        return float(np.average(self[name][known], weights=weights)) if known.any() else np.nan

    def sun_at(self, time: np.ndarray) -> np.ndarray:
        """Sunlight above the air in the middle of each hour, in W/m²."""
        middle = time + np.timedelta64(30, "m")
        return top_of_atmosphere(middle, np.array([self.lat]), np.array([self.lon]))[:, 0].astype(np.float32)

    @cached_property
    def sun(self) -> np.ndarray:
        return self.sun_at(self.time)


def daily_means(values: np.ndarray) -> np.ndarray:
    """Of [day, step of the day]; NaN for a day without a value."""
    return _means_by(np.repeat(np.arange(len(values)), values.shape[1]), values.ravel(), len(values))


def _means_by(day: np.ndarray, values: np.ndarray, least_days: int) -> np.ndarray:
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(day, np.where(known, values, 0), least_days) / np.bincount(day, known, least_days)
