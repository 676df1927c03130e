"""Corrects a forecast by how its earlier starts compared with the site's own record."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from soil_pipeline.land.past import HOUR

# A forecast's first days show its bias. Later the weather's noise hides it.
TELLING_LEAD_HOURS = 96
MEMORY_HOURS = 24 * 365
# The weight of "no bias": for a difference, in pairs of forecast and reading; for a ratio, in the channel's unit.
DOUBT = {"t_air": 1.5, "t_soil": 1.5, "theta_soil": 1.5, "precip": 5.0, "ssrd": 1000.0}


class Bias:
    """One channel's forecasts at a site, beside what then happened."""

    def __init__(self, forecasts: Sequence[xr.DataArray], history: pd.Series) -> None:
        """Each forecast is [start, member, lead]. `history` is hourly, and has the channel's name."""
        self.doubt, period = DOUBT[str(history.name)], forecasts[0].attrs["hours"]
        self.is_rate = period > 0
        valid = np.concatenate([(f["start"].values[:, None] + f["lead"].values * HOUR).ravel() for f in forecasts])
        leads = np.concatenate([np.tile(f["lead"].values, len(f)) for f in forecasts])
        forecast = np.concatenate([f.values.mean(axis=1).ravel() for f in forecasts])
        hours = valid[:, None] + (np.arange(-period, 0) if self.is_rate else np.arange(1)) * HOUR
        observed = history.reindex(hours.ravel()).to_numpy().reshape(hours.shape).mean(axis=1)
        paired = np.isfinite(observed + forecast)
        self.known_at, self.valid = hours[paired, -1] + HOUR, valid[paired]
        self.forecast, self.observed = forecast[paired], observed[paired]
        self.weights = 1 / (1 + (leads[paired] / TELLING_LEAD_HOURS) ** 2)

    def corrected(self, start: np.datetime64, leads: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[lead, member]. Rain and sunlight are scaled, and the rest shifted for each hour of the day."""
        before = self.known_at <= start
        valid, forecast, observed = self.valid[before], self.forecast[before], self.observed[before]
        weights = self.weights[before] * np.exp((valid - start) / HOUR / MEMORY_HOURS)
        if self.is_rate:
            return values * np.float32((weights @ observed + self.doubt) / (weights @ forecast + self.doubt))
        hour, errors = (valid - start) // HOUR % 24, forecast - observed
        overall = weights @ errors / (weights.sum() + self.doubt)
        by_hour = np.bincount(hour, weights * (errors - overall), 24) / (np.bincount(hour, weights, 24) + self.doubt)
        return values - (overall + by_hour[leads % 24, None]).astype(np.float32)
