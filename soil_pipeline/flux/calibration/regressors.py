"""The ways in which a site may depart from what the model expects, as columns of a regression.

Each column is multiplied by its prior standard deviation, so that its weight is standard normal. Those
deviations are relative to a site's `Spread.drift`, and were chosen on the COSORE sites of the benchmark.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.calibration.conditions import Conditions

# A site's own response, which never changes.
LASTING = {
    "warmth": 0.5,
    "warmth_squared": 0.5,
    "swing": 0.2,
    "warming_4h": 0.25,
    "warming_week": 0.15,
    "warming_month": 0.1,
    "wetness": 0.6,
    "wetness_week": 0.5,
    "drought": 0.5,
    "wetting": 0.5,
    "wetter_6h": 0.5,
    "wetter_day": 0.5,
    "wetter_week": 0.25,
    "wetter_month": 0.25,
    "rewetted_day": 0.5,
    "season_sin": 0.4,
    "season_cos": 0.4,
    "half_year_sin": 0.18,
    "half_year_cos": 0.18,
    "hour_sin": 0.3,
    "hour_cos": 0.3,
}
# Weights that wander: the column, the deviation, and the days in which the weight forgets its past.
DRIFTING = (
    ("one", 0.75, 60),
    ("one", 0.4, 3),
    ("wetness", 0.4, 60),
    ("swing", 0.4, 30),
    ("hour_cos", 0.25, 30),
    ("rewetted_week", 0.5, 30),
)
# A smooth function of several columns at once, with the distance over which it changes along each.
SMOOTH = {
    "relative_warmth": 0.6,
    "wetness": 0.6,
    "swing": 1.5,
    "wetter_day": 0.7,
    "wetter_week": 1.0,
    "wetter_month": 1.0,
    "wetting": 0.7,
    "warming_week": 1.5,
    "hour_sin": 1.5,
    "hour_cos": 1.5,
}
SMOOTH_DEVIATION = 0.5
SMOOTH_WAVES = 64  # Random Fourier features (Rahimi and Recht 2007), each with a sine and a cosine.
_FREQUENCIES = np.random.default_rng(0).standard_normal((len(SMOOTH), SMOOTH_WAVES), np.float32)
COLUMNS = 1 + len(LASTING) + 2 * SMOOTH_WAVES
STEPS_AT_ONCE = 4096


class Climate(NamedTuple):
    """What is usual at a site. The floors on the ranges keep a short record from magnifying its ripples."""

    temperature: float
    temperature_range: float
    driest: float
    moisture: float
    moisture_range: float

    @classmethod
    def of(cls, traces: Sequence[Conditions]) -> "Climate":
        temperature = np.concatenate([trace.temperature[trace.driven] for trace in traces])
        moisture = np.concatenate([trace.moisture[trace.driven] for trace in traces])
        driest, wettest = np.quantile(moisture, [0.02, 0.98]).tolist()
        spread = max(2 * float(temperature.std()), 2)
        return cls(float(temperature.mean()), spread, driest, float(moisture.mean()), max(wettest - driest, 0.08))


@dataclass(frozen=True)
class Days:
    """Some whole UTC days of a trace. Arrays are [day, step of the day, ...], and zero without drivers."""

    day: np.ndarray  # [day]: counted from 1970.
    step: np.ndarray  # The position in the trace, or -1.
    lasting: np.ndarray  # The first column is constant.
    drifting: np.ndarray  # The columns of the weights at the day's start, then of those at its end.


class Regressors:
    """The columns of one trace. They are built a few days at a time, because all at once would be large."""

    def __init__(self, trace: Conditions, climate: Climate) -> None:
        self.trace = trace
        columns = _columns(trace, climate)
        self.lasting = _table([columns["one"], *(columns[name] * deviation for name, deviation in LASTING.items())])
        self.drifting = _table([columns[name] * deviation for name, deviation, _ in DRIFTING])
        self.smooth = _table([columns[name] / distance for name, distance in SMOOTH.items()])

    def days(self, wanted: np.ndarray) -> Iterator[Days]:
        """The days that hold a `wanted` step with drivers. Other steps of those days are blank."""
        per_day, first = self.trace.steps_per_day, self.trace.first_step
        steps = np.flatnonzero(wanted & self.trace.driven)
        days, row = np.unique((first + steps) // per_day, return_inverse=True)
        grid = np.full((len(days), per_day), -1)
        grid[row, (first + steps) % per_day] = steps
        late = (np.arange(per_day, dtype=np.float32)[:, None] + 0.5) / per_day
        for start in range(0, len(days), at_once := STEPS_AT_ONCE // per_day):
            step = grid[start : start + at_once]
            angles, drifting = self.smooth[step] @ _FREQUENCIES, self.drifting[step]
            height = np.where(step >= 0, SMOOTH_DEVIATION / SMOOTH_WAVES**0.5, 0).astype(np.float32)[..., None]
            yield Days(
                days[start : start + at_once],
                step,
                np.concatenate([self.lasting[step], height * np.sin(angles), height * np.cos(angles)], axis=2),
                np.concatenate([drifting * (1 - late), drifting * late], axis=2),
            )


def _table(columns: list[np.ndarray]) -> np.ndarray:
    """[step, column], with one more row, of zeros, for the position -1."""
    return np.pad(np.stack(columns, axis=1, dtype=np.float32), ((0, 1), (0, 0)))


def _columns(trace: Conditions, climate: Climate) -> dict[str, np.ndarray]:
    temperature, daily = trace.temperature, trace.daily_temperature
    wetness = (trace.moisture - climate.moisture) / climate.moisture_range
    week = trace.usual(wetness, 168)
    (season_sin, season_cos), (hour_sin, hour_cos) = trace.season, trace.hour
    columns = {
        "one": np.ones_like(daily),
        "warmth": (daily - climate.temperature) / 10,
        "relative_warmth": (daily - climate.temperature) / climate.temperature_range,
        "warmth_squared": ((daily - 15) ** 2 - (climate.temperature - 15) ** 2 - climate.temperature_range**2 / 4)
        / 100,
        "swing": (temperature - daily) / 5,
        "warming_4h": (temperature - trace.usual(temperature, 4)) / 5,
        "warming_week": (daily - trace.usual(temperature, 168)) / 5,
        "warming_month": (daily - trace.usual(temperature, 720)) / 5,
        "wetness": 2 * wetness,
        "wetness_week": 2 * week,
        "drought": 2 * np.exp(-4 * np.maximum((trace.moisture - climate.driest) / climate.moisture_range, -0.1)) - 0.5,
        "wetting": trace.wetting,
        "wetter_6h": np.tanh(3 * (wetness - trace.usual(wetness, 6))),
        "wetter_day": np.tanh(3 * (wetness - trace.usual(wetness, 24))),
        "wetter_week": np.tanh(3 * (wetness - week)),
        "wetter_month": np.tanh(3 * (wetness - trace.usual(wetness, 720))),
        "rewetted_day": np.tanh(2 * (trace.log_moisture - trace.usual(trace.log_moisture, 24))),
        "rewetted_week": np.tanh(2 * (trace.log_moisture - trace.usual(trace.log_moisture, 168))),
        "season_sin": season_sin,
        "season_cos": season_cos,
        "half_year_sin": 2 * season_sin * season_cos,
        "half_year_cos": season_cos**2 - season_sin**2,
        "hour_sin": hour_sin,
        "hour_cos": hour_cos,
    }
    return {name: values.clip(-4, 4) for name, values in columns.items()}
