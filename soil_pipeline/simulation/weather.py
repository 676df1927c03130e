"""A weather generator in the manner of Richardson (1981): wet and dry days first, and the rest given those."""

from collections.abc import Sequence

import numpy as np

from soil_pipeline.land.sun import day_of_year, solar_hour, top_of_atmosphere
from soil_pipeline.simulation.demo_sites import CLIMATE_COLUMNS, demo_sites

WARMEST_DAY = 200
COOLING_PER_DEGREE_OF_LATITUDE = 0.7
WET_SPELL_PERSISTENCE = 0.3


def site_generators(sites: Sequence[str], *salt: int) -> list[np.random.Generator]:
    """One for each site, so that adding a site leaves the others' draws as they were."""
    return [np.random.default_rng([*salt, *site.encode()]) for site in sites]


def generate_weather(
    sites: Sequence[str], lat: np.ndarray, lon: np.ndarray, time: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """`t_air`, `ssrd` and `precip` as [step, site], for regular steps that cover whole UTC days."""
    climate, step = _climate_near(lat, lon), time[1] - time[0]
    per_day = int(np.timedelta64(1, "D") / step)
    days = len(time) // per_day
    generators = site_generators(sites, seed, 0)
    normal = np.stack([rng.standard_normal((3, days)) for rng in generators], axis=-1)
    uniform = np.stack([rng.random((4, days)) for rng in generators], axis=-1)
    season = day_of_year(time[::per_day])[:, None] + np.where(lat < 0, 182.6, 0)
    summer = np.cos(2 * np.pi * (season - WARMEST_DAY) / 365.25)

    drought = _persistent(normal[0], days=25)
    rain = _daily_rain(climate, season, drought, uniform[:2])
    dryness = np.clip(1 - climate["rain_mm"] / 1200, 0, 1)
    clearness = np.clip(0.62 + 0.1 * dryness - 0.24 * (rain > 0) + 0.08 * _persistent(normal[1], days=1.5), 0.12, 0.78)
    anomaly = (0.26 - 0.08 * summer) * climate["t_swing"] * _persistent(normal[2], days=3) + 0.6 * drought * summer
    daily_mean = climate["t_mean"] + climate["t_swing"] * summer + anomaly

    middle = time + step / 2
    hour = 2 * np.pi / 24 * (solar_hour(middle, lon) - 15)
    swing = _between_days((8 + 3 * dryness) * clearness, per_day)
    return {
        "t_air": _between_days(daily_mean, per_day) + swing * (np.cos(hour) + 0.15 * np.cos(2 * hour + 0.6)),
        "ssrd": top_of_atmosphere(middle, lat, lon) * _between_days(clearness, per_day),
        "precip": _storms(rain, summer, uniform[2:], per_day),
    }


def _climate_near(lat: np.ndarray, lon: np.ndarray) -> dict[str, np.ndarray]:
    """The nearest demo site's climate, made warmer or cooler for the latitude."""
    known = demo_sites()
    nearest = np.hypot(np.abs(lat)[:, None] - known["lat"], lon[:, None] - known["lon"]).argmin(axis=1)
    climate = {name: known[name][nearest] for name in CLIMATE_COLUMNS}
    poleward = np.maximum(np.abs(lat), 20) - known["lat"][nearest]
    return climate | {
        "t_mean": climate["t_mean"] - COOLING_PER_DEGREE_OF_LATITUDE * poleward,
        "t_swing": climate["t_swing"] * np.minimum(np.abs(lat) / known["lat"][nearest], 1.3),
    }


def _persistent(noise: np.ndarray, days: float) -> np.ndarray:
    """Red noise of unit variance, from white."""
    memory, red = np.exp(-1 / days), noise.copy()
    for day in range(1, len(red)):
        red[day] = memory * red[day - 1] + np.sqrt(1 - memory**2) * noise[day]
    return red


def _daily_rain(
    climate: dict[str, np.ndarray], season: np.ndarray, drought: np.ndarray, uniform: np.ndarray
) -> np.ndarray:
    expected = (
        climate["rain_mm"]
        / 365.25
        * (1 + climate["rain_swing"] * np.cos(2 * np.pi * (season - climate["wettest_day"]) / 365.25))
    )
    per_wet_day = 3 + climate["rain_mm"] / 160
    chance = np.clip(expected / per_wet_day * np.exp(-0.5 * drought - 0.125), 0, 0.9)
    wet = np.zeros(chance.shape, bool)
    for day in range(1, len(wet)):
        wet[day] = uniform[0, day] < (1 - WET_SPELL_PERSISTENCE) * chance[day] + WET_SPELL_PERSISTENCE * wet[day - 1]
    return -wet.astype(float) * per_wet_day * np.log1p(-uniform[1])


def _storms(rain: np.ndarray, summer: np.ndarray, uniform: np.ndarray, per_day: int) -> np.ndarray:
    """Spreads each day's rain over one storm: short in summer, long in winter."""
    duration = (1 + (8 - 4 * summer) * uniform[0]) / 24
    start = (1 - duration) * uniform[1]
    edges = np.linspace(0, 1, per_day + 1)[:, None]
    fallen = np.clip((edges - start[:, None]) / duration[:, None], 0, 1) * rain[:, None]
    return np.diff(fallen, axis=1).reshape(-1, rain.shape[1])


def _between_days(daily: np.ndarray, per_day: int) -> np.ndarray:
    steps = (np.arange(len(daily) * per_day) + 0.5) / per_day - 0.5
    return np.stack([np.interp(steps, np.arange(len(daily)), column) for column in daily.T], axis=1)
