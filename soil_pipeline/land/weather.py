"""From a forecast's few samples a day to hourly air temperature, sunlight and rain. Arrays are [hour, member]."""

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from soil_pipeline.land.past import HOUR, Past
from soil_pipeline.land.sun import SOLAR_CONSTANT, typical_cycle

TYPICAL_RAIN_MM_A_DAY = 2.0
CYCLE_DAYS = 20
# The share of sunlight that gets through the air, as a sum over `_sky_terms`. A wide daily range of
# temperature marks a clear day (Hargreaves' rule), and rain a dull one.
TYPICAL_SKY = np.array([0.12, 0.13, -0.08, 0.12], np.float32)
CLEARNESS = (0.08, 0.85)


def hourly_temperature(past: Past, name: str, leads: np.ndarray, values: np.ndarray, hours: int) -> np.ndarray:
    """Passes through the forecast's values, and follows the site's daily cycle between them.

    The forecast sets the cycle's size, unless it has one sample a day.
    """
    cycle = daily_cycle(past, name, past.start + np.arange(hours + 1) * HOUR)
    rises = np.diff(cycle[leads])
    size = np.clip((rises @ np.diff(values, axis=0) + 1e-3) / (rises @ rises + 1e-3), 0, 3)
    rest = values - size * cycle[leads, None]
    if past.age_hours(name) == 0:
        now = past[name][-1] - size * daily_cycle(past, name, past.time[-1:])
        leads, rest = np.append(-1, leads), np.vstack([now, rest])
    return (between(leads, rest, hours) + size * cycle[:-1, None]).astype(np.float32)


def between(leads: np.ndarray, values: np.ndarray, hours: int) -> np.ndarray:
    """Linear interpolation to every hour from the start."""
    place = np.interp(np.arange(hours), leads, np.arange(len(leads)))
    share = (place % 1).astype(np.float32)[:, None]
    return values[np.floor(place).astype(int)] * (1 - share) + values[np.ceil(place).astype(int)] * share


def through_means(begins: np.ndarray, ends: np.ndarray, means: np.ndarray, hours: int) -> np.ndarray:
    """A line through the periods' middles, whose corners are moved until each period has its mean."""
    middles, corners = (begins + ends - 1) / 2, means
    for _ in range(10):  # Each round at least halves what is left.
        line = between(middles, corners, hours)
        corners = corners + means - _period_means(line, begins, ends)
    return line


def held(ends: np.ndarray, rates: np.ndarray, hours: int) -> np.ndarray:
    """Gives each hour the rate of the period that it falls in."""
    return rates[np.searchsorted(ends, np.arange(hours), side="right").clip(max=len(ends) - 1)]


def _period_means(hourly: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    sums = np.cumsum(np.vstack([np.zeros_like(hourly[:1]), hourly]), axis=0, dtype=float)
    return ((sums[ends] - sums[begins]) / (ends - begins)[:, None]).astype(np.float32)


def usual_rain(past: Past) -> float:
    """In mm an hour."""
    return past.usual("precip") if past.has("precip") else TYPICAL_RAIN_MM_A_DAY / 24


def hourly_sunlight(past: Past, begins: np.ndarray, ends: np.ndarray, ssrd: np.ndarray, hours: int) -> np.ndarray:
    """Spreads the forecast's sunlight, a mean from each begin to its end, along the sun's path."""
    early = max(-begins[0], 0)
    sun = past.sun_at(past.start + np.arange(-early, hours) * HOUR)[:, None]
    above = _period_means(sun, begins + early, ends + early)
    # A period of twilight says little about the sky, and leans on its neighbours.
    nearby = uniform_filter1d(ssrd, 5, axis=0) / (uniform_filter1d(above, 5, axis=0) + 1e-3)
    hourly = sun[early:] * held(ends, np.minimum((ssrd + 10 * nearby) / (above + 10), 1), hours)
    if (begins[1:] > ends[:-1]).any():
        return hourly.astype(np.float32)
    days = np.arange(0, hours, 24)
    given, spread = np.add.reduceat(held(ends, ssrd, hours), days), np.add.reduceat(hourly, days)
    scale = np.minimum(given / (spread + 1e-3), 1.5)[np.arange(hours) // 24]
    return np.minimum(hourly * scale, SOLAR_CONSTANT).astype(np.float32)


def derived_sunlight(sky: np.ndarray, sun: np.ndarray, t_air: np.ndarray, precip: np.ndarray) -> np.ndarray:
    return sun[:, None] * np.clip(_sky_terms(sun, t_air, precip) @ sky, *CLEARNESS)


def fit_sky(past: Past) -> np.ndarray:
    """TYPICAL_SKY, drawn towards the site's own sunlight."""
    known = np.isfinite(past["ssrd"] + past["t_air"])
    if not known.any():
        return TYPICAL_SKY
    t_air, precip = _air_and_rain(past)
    terms = (_sky_terms(past.sun, t_air[:, None], precip[:, None])[:, 0] * past.sun[:, None])[known].astype(float)
    stiffness = 20 * SOLAR_CONSTANT**2 / 4 * np.eye(len(TYPICAL_SKY))
    change = np.linalg.solve(terms.T @ terms + stiffness, terms.T @ (past["ssrd"][known] - terms @ TYPICAL_SKY))
    return (TYPICAL_SKY + change).astype(np.float32)


def past_weather(past: Past, sky: np.ndarray) -> dict[str, np.ndarray]:
    """The past's weather with its gaps filled."""
    t_air, precip = _air_and_rain(past)
    derived = derived_sunlight(sky, past.sun, t_air[:, None], precip[:, None])[:, 0]
    return {"t_air": t_air, "ssrd": np.where(np.isnan(past["ssrd"]), derived, past["ssrd"]), "precip": precip}


def _air_and_rain(past: Past) -> tuple[np.ndarray, np.ndarray]:
    source = past["t_air"] if past.has("t_air") else past["t_soil"] if past.has("t_soil") else np.full(1, 10.0)
    cycle = daily_cycle(past, "t_air", past.time)
    known = np.flatnonzero(np.isfinite(source))
    t_air = np.interp(np.arange(len(cycle)), known, (source - cycle)[known]) + cycle
    return t_air.astype(np.float32), np.where(np.isnan(past["precip"]), np.float32(usual_rain(past)), past["precip"])


def _sky_terms(sun: np.ndarray, t_air: np.ndarray, precip: np.ndarray) -> np.ndarray:
    swing = maximum_filter1d(t_air, 24, axis=0) - minimum_filter1d(t_air, 24, axis=0)
    rain = 18 * np.maximum(uniform_filter1d(precip, 18, axis=0), 0)
    terms = np.broadcast_arrays(np.float32(1), np.sqrt(swing), np.log1p(rain), sun[:, None] / SOLAR_CONSTANT)
    return np.stack(terms, axis=-1)


def daily_cycle(past: Past, name: str, time: np.ndarray) -> np.ndarray:
    """A temperature's usual departure from its daily mean at these hours: the site's own of late, or a typical one."""
    typical = typical_cycle(name, past.time[:24], past.lon)
    days = past[name].reshape(-1, 24)
    days = days[np.isfinite(days).all(axis=1)][-CYCLE_DAYS:]
    cycle = ((days - days.mean(axis=1, keepdims=True)).sum(axis=0) + 0.3 * typical) / (len(days) + 0.3)
    return cycle[(time - past.time[0]) // HOUR % 24]


def daily_level(hourly: np.ndarray) -> np.ndarray:
    """The running mean over a day, which has no daily cycle."""
    middles = np.arange(len(hourly)).clip(12, len(hourly) - 12).clip(min=0)
    return uniform_filter1d(hourly, 24, axis=0)[middles]
