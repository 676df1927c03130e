"""Sunlight from the sun's geometry, and the daily cycle of temperature that follows it."""

import numpy as np

SOLAR_CONSTANT = 1361.0
TYPICAL_SWING = 5.0  # °C: half the daily range.
WARMEST_HOUR = {"t_air": 15, "t_soil": 16}  # In solar time.


def day_of_year(time: np.ndarray) -> np.ndarray:
    """Days since 1 January, with their fraction."""
    return (time - time.astype("datetime64[Y]")) / np.timedelta64(1, "D")


def solar_hour(time: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """[step, site]: mean solar time, from 0 to 24."""
    return (24 * day_of_year(time)[:, None] + lon / 15) % 24


def top_of_atmosphere(time: np.ndarray, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """[step, site]: W/m² on a level surface above the air, at these UTC instants (FAO-56, equations 23-33)."""
    day = day_of_year(time)[:, None] + 1
    declination = 0.409 * np.sin(2 * np.pi * day / 365 - 1.39)
    nearness = 1 + 0.033 * np.cos(2 * np.pi * day / 365)
    angle = 2 * np.pi * (day - 81) / 364
    equation_of_time = 0.1645 * np.sin(2 * angle) - 0.1255 * np.cos(angle) - 0.025 * np.sin(angle)
    hour_angle = np.pi / 12 * (solar_hour(time, lon) + equation_of_time - 12)
    latitude = np.radians(lat)
    height = np.sin(latitude) * np.sin(declination) + np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
    return SOLAR_CONSTANT * nearness * np.maximum(height, 0)


def typical_cycle(name: str, time: np.ndarray, lon: float) -> np.ndarray:
    """A temperature's usual departure from its daily mean at these UTC instants."""
    angle = 2 * np.pi / 24 * (solar_hour(time, np.array([lon]))[:, 0] - WARMEST_HOUR[name])
    return TYPICAL_SWING * (np.cos(angle) + 0.15 * np.cos(2 * angle + 0.6))
