"""The terms of the regression of log flux: how soil responds, and the ways in which a site may depart from that.

docs/methods.md has the model. The base model gives each term's prior. The days here are where its training starts.
"""

import numpy as np

from soil_pipeline.flux.calibration.conditions import Climate, Conditions

DRIEST = 0.02  # m³/m³. Added to moisture before its logarithm is taken.

# Terms whose weights last.
LASTING = (
    *("warmth", "warmth_squared", "frost", "swing", "warming_4h", "warming_week", "warming_month"),
    *("wetness", "log_wetness", "wetness_week", "drought", "waterlogging", "warm_and_wet", "swing_when_wet"),
    *("wetting", "wetter_6h", "wetter_day", "wetter_week", "wetter_month", "rewetted_day", "rewetted_week"),
    *("pulse", "wet_month", "warm_pulse", "damping", "chill"),
    *("season_sin", "season_cos", "half_year_sin", "half_year_cos"),
    *("hour_sin", "hour_cos", "half_day_sin", "half_day_cos", "warm_noon"),
)
# Terms whose weights drift, each with the days in which its weight forgets its past.
DRIFTING = (
    ("one", 90),
    ("one", 10),
    ("one", 1.5),
    ("wetness", 60),
    ("swing", 30),
    ("hour_cos", 30),
    ("rewetted_week", 30),
    ("driver_error", 8),
)
# What a smooth function of several terms at once reads.
SMOOTH = (
    *("relative_warmth", "wetness", "swing", "wetter_day", "wetter_week", "wetter_month", "wetting"),
    *("warming_week", "hour_sin", "hour_cos", "season_sin", "season_cos"),
)
# What the logarithm of a reading's scatter follows, beside the expected flux.
SCATTER = ("one", "wetting", "driver_error", "swing_size")
TERMS = tuple(dict.fromkeys((*LASTING, *(name for name, _ in DRIFTING), *SMOOTH, *SCATTER)))


def positions(names: tuple[str, ...] | list[str]) -> list[int]:
    return [TERMS.index(name) for name in names]


def term_table(trace: Conditions, climate: Climate) -> np.ndarray:
    """[step, term], in the order of TERMS. A term that cannot be known is zero: the site's usual."""
    columns = _of_temperature(trace, climate) | _of_time(trace)
    columns["warm_noon"] = -columns["hour_cos"] * columns["relative_warmth"]
    columns["driver_error"] = trace.temperature_error / 10
    if np.isfinite(climate.moisture):
        columns |= _of_moisture(trace, climate)
        columns["warm_and_wet"] = columns["relative_warmth"] * columns["wetness"]
        columns["warm_pulse"] = columns["pulse"] * columns["relative_warmth"]
        columns["swing_when_wet"] = columns["swing"] * columns["wetness"]
        moisture_error = np.where(np.isnan(trace.moisture), 0.3, trace.moisture_error / climate.moisture_range)
        columns["driver_error"] = np.hypot(columns["driver_error"], np.minimum(moisture_error, 0.4))
    else:
        columns |= _of_rain_by_temperature(trace, columns)
    table = np.zeros((len(TERMS), len(trace.temperature)), np.float32)
    for row, name in zip(table, TERMS, strict=True):
        row[:] = columns.get(name, 0)
    table[np.isnan(table)] = 0
    return table.clip(-4, 4, out=table).T


def _of_temperature(trace: Conditions, climate: Climate) -> dict[str, np.ndarray]:
    """In tens of degrees where a weight is the logarithm of a Q10, and in fives for the anomalies."""
    now, daily = trace.temperature, trace.daily_temperature
    mean_square = (climate.temperature - 15) ** 2 + climate.temperature_range**2 / 4
    return {
        "one": np.ones_like(daily),
        "warmth": (daily - climate.temperature) / 10,
        "relative_warmth": (daily - climate.temperature) / climate.temperature_range,
        "warmth_squared": ((daily.clip(-10, 40) - 15) ** 2 - mean_square) / 200,
        "frost": (1 - daily / 4).clip(0, 1.5),
        "swing": (now - daily) / 5,
        "swing_size": trace.usual(np.abs(now - daily), 48) / 5,
        "warming_4h": (now - trace.usual(now, 4)) / 5,
        "warming_week": (daily - trace.usual(now, 168)) / 5,
        "warming_month": (daily - trace.usual(now, 720)) / 5,
    }


def _of_moisture(trace: Conditions, climate: Climate) -> dict[str, np.ndarray]:
    wetness = (trace.moisture - climate.moisture) / climate.moisture_range
    above_driest = (trace.moisture - climate.driest) / climate.moisture_range
    logarithm = np.log((trace.moisture + DRIEST) / np.float32(climate.moisture + DRIEST))
    week, rise = trace.usual(wetness, 168), logarithm - trace.usual(logarithm, 24)
    return {
        "wetness": 2 * wetness,
        "log_wetness": logarithm,
        "wetness_week": 2 * week,
        "drought": 2 * np.exp(-4 * np.maximum(above_driest, -0.1)) - 0.6,
        "waterlogging": ((trace.moisture - max(climate.moisture, 0.3)) * 8).clip(0, 2),
        "wetting": np.tanh(10 * trace.usual(np.maximum(rise, 0), 48)),
        "pulse": np.sqrt(trace.usual(np.maximum(logarithm - trace.usual(logarithm, 240), 0), 12)),
        "wet_month": 2 * trace.usual(wetness, 1000),
        "wetter_6h": np.tanh(3 * (wetness - trace.usual(wetness, 6))),
        "wetter_day": np.tanh(3 * (wetness - trace.usual(wetness, 24))),
        "wetter_week": np.tanh(3 * (wetness - week)),
        "wetter_month": np.tanh(3 * (wetness - trace.usual(wetness, 720))),
        "rewetted_day": np.tanh(2 * rise),
        "rewetted_week": np.tanh(2 * (logarithm - trace.usual(logarithm, 168))),
    }


def _of_rain_by_temperature(trace: Conditions, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Without moisture, a rain still shows: it cools the soil, and damps its daily swing."""
    size = columns["swing_size"] + 0.03
    return {
        "damping": 3 * np.log(trace.usual(size, 720) / size),
        "chill": 3 * trace.usual(np.maximum(-columns["warming_week"], 0), 48),
    }


def _of_time(trace: Conditions) -> dict[str, np.ndarray]:
    (season_sin, season_cos), (hour_sin, hour_cos) = trace.season, trace.hour
    return {
        "season_sin": season_sin,
        "season_cos": season_cos,
        "half_year_sin": 2 * season_sin * season_cos,
        "half_year_cos": season_cos**2 - season_sin**2,
        "hour_sin": hour_sin,
        "hour_cos": hour_cos,
        "half_day_sin": 2 * hour_sin * hour_cos,
        "half_day_cos": hour_cos**2 - hour_sin**2,
    }
