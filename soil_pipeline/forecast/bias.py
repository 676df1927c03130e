"""Corrects a forecast by how its earlier starts compared with the site's own record."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from soil_pipeline.forecast.case import RATES, Case, Samples
from soil_pipeline.land.past import HOUR

# A forecast's first days show its bias. Later the weather's noise hides it.
TELLING_LEAD_HOURS = 96
MEMORY_HOURS = 24 * 365
PAIR_HOURS = 6  # Samples that lie closer together say no more than one.
# The weight of "no bias": for a difference, in pairs of forecast and reading; for a ratio, in the channel's unit.
DOUBT = {"t_air": 1.5, "t_soil": 1.5, "theta_soil": 1.5, "precip": 5.0, "ssrd": 1000.0}


class Bias:
    """One channel's forecasts at a site, beside what then happened."""

    def __init__(self, cases: Sequence[Case], history: pd.Series) -> None:
        """`history` is hourly, and has the channel's name."""
        self.name = str(history.name)
        pairs = np.concatenate([_pairs(case.start, case.channels[self.name], history) for case in cases], axis=1)
        self.begins, self.ends, self.forecast, self.observed, self.weights = pairs[:, np.isfinite(pairs).all(axis=0)]

    def corrected(self, start: np.datetime64, samples: Samples) -> Samples:
        """Rain and sunlight are scaled, and the rest shifted for each hour of the day."""
        now, doubt = _hours(start), DOUBT[self.name]
        before = self.ends <= now
        leads, forecast, observed = self.begins[before] - now, self.forecast[before], self.observed[before]
        weights = self.weights[before] * np.exp(leads / MEMORY_HOURS)
        if self.name in RATES:
            ratio = (weights @ observed + doubt) / (weights @ forecast + doubt)
            return samples._replace(values=samples.values * np.float32(ratio))
        hour, errors = leads.round().astype(int) % 24, forecast - observed
        overall = weights @ errors / (weights.sum() + doubt)
        by_hour = np.bincount(hour, weights * (errors - overall), 24) / (np.bincount(hour, weights, 24) + doubt)
        shift = overall + by_hour[samples.begins % 24, None]
        return samples._replace(values=samples.values - shift.astype(np.float32))


def _pairs(start: np.datetime64, samples: Samples, history: pd.Series) -> np.ndarray:
    """Rows: each sample's begin and end in hours since 1970, the members' mean, the readings' mean, and its weight."""
    begins, ends = samples.begins, np.maximum(samples.ends, samples.begins + 1)
    readings = history.reindex(start + np.arange(begins[0], ends[-1]) * HOUR).to_numpy(float)
    sums, blanks = (np.append(0, np.cumsum(each)) for each in (np.nan_to_num(readings), np.isnan(readings)))
    first, last = begins - begins[0], ends - begins[0]
    observed = np.where(blanks[last] == blanks[first], (sums[last] - sums[first]) / (ends - begins), np.nan)
    spacing = np.diff(ends, prepend=ends[0] - PAIR_HOURS).clip(max=PAIR_HOURS)
    weights = spacing / PAIR_HOURS / (1 + (samples.ends / TELLING_LEAD_HOURS) ** 2)
    return np.array([_hours(start) + begins, _hours(start) + ends, samples.values.mean(axis=1), observed, weights])


def _hours(time: np.datetime64) -> float:
    return (time - np.datetime64(0, "s")) / HOUR
