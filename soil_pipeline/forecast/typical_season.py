"""Members for a site that has neither a forecast nor an earlier year: made-up seasons that start from its readings.

Temperature follows a yearly wave, whose size is that of the latitude until the site's own readings say otherwise.
Each member has its own size and timing of that wave, and its own warm, cold, wet and dry spells.
"""

import numpy as np

from soil_pipeline.land.past import HOUR, Past, daily_means
from soil_pipeline.land.season import SPELL_DAYS, YEAR_DAYS, expectation
from soil_pipeline.land.sun import day_of_year
from soil_pipeline.land.weather import between, daily_cycle

WARMEST_DAY, TIMING_SPREAD_DAYS = 205, 12  # North of the equator.
AMPLITUDE_PER_DEGREE, LARGEST_AMPLITUDE = 0.25, 11  # °C: half the range of the year.
AMPLITUDE_SPREAD = 0.35  # As a share.
# The standard deviation of a spell, and the days that it lasts. Moisture's is that of the logarithm.
WARM_SPELLS, WET_SPELLS = (2.2, 6), (0.35, 20)


def typical_members(past: Past, hours: int, members: int) -> dict[str, np.ndarray]:
    """[hour, member] of the soil's temperature, or else the air's, and of moisture if the past has it."""
    rng = np.random.default_rng(0)
    name = "t_soil" if past.has("t_soil") else "t_air"
    channels = {name: _temperature(past, name, hours, members, rng)}
    if past.has("theta_soil"):
        spells = np.exp(_spells(past.days_since("theta_soil", hours), *WET_SPELLS, members, rng))
        level = expectation(past, "theta_soil", hours).level[:, None]
        channels["theta_soil"] = level * spells / spells.mean(axis=1, keepdims=True)
    return {name: values.astype(np.float32) for name, values in channels.items()}


def _temperature(past: Past, name: str, hours: int, members: int, rng: np.random.Generator) -> np.ndarray:
    daily = daily_means(past[name].reshape(-1, 24))
    daily, noons = daily[np.isfinite(daily)], past.time[12::24][np.isfinite(daily)]
    warmest = WARMEST_DAY + (past.lat < 0) * YEAR_DAYS / 2 + TIMING_SPREAD_DAYS * _paired_draws(rng, members)

    def wave(time: np.ndarray) -> np.ndarray:
        return np.cos(2 * np.pi * (day_of_year(time)[:, None] - warmest) / YEAR_DAYS)

    amplitudes = _amplitudes(daily, wave(noons), past.lat, rng)
    # What the wave leaves unexplained: the last weeks' mean lasts, and the last day's departure from it passes.
    rest, days = daily[:, None] - amplitudes * wave(noons), past.days_since(name, hours)
    lasting = np.average(rest, axis=0, weights=np.exp((noons - noons[-1]) / HOUR / 24 / SPELL_DAYS))
    passing = (rest[-1] - lasting) * np.exp(-days / WARM_SPELLS[1])[:, None]
    time = past.start + np.arange(hours) * HOUR
    level = lasting + amplitudes * wave(time) + passing + _spells(days, *WARM_SPELLS, members, rng)
    return level + daily_cycle(past, name, time)[:, None]


def _amplitudes(daily: np.ndarray, waves: np.ndarray, lat: float, rng: np.random.Generator) -> np.ndarray:
    """A draw for each member's wave, from the Bayesian regression of the daily means on it."""
    usual = min(AMPLITUDE_PER_DEGREE * abs(lat), LARGEST_AMPLITUDE)
    waves, prior_precision = waves - waves.mean(axis=0), (AMPLITUDE_SPREAD * usual + 0.5) ** -2
    day_precision = 1 / (SPELL_DAYS * WARM_SPELLS[0] ** 2)
    precision = prior_precision + day_precision * (waves**2).sum(axis=0)
    mean = (prior_precision * usual + day_precision * daily @ waves) / precision
    return mean + _paired_draws(rng, waves.shape[1]) / np.sqrt(precision)


def _spells(days: np.ndarray, spread: float, memory_days: float, members: int, rng: np.random.Generator) -> np.ndarray:
    """[hour, member]: a first-order autoregression of the days, which was zero `days` before each hour."""
    knots = np.arange(0, len(days) + 24, 24)
    kept = np.exp(-np.append(days[0], np.ones(len(knots) - 1)) / memory_days)
    values = np.zeros((len(knots) + 1, members))
    for day, share in enumerate(kept):
        values[day + 1] = share * values[day] + spread * np.sqrt(1 - share**2) * _paired_draws(rng, members)
    return between(knots, values[1:], len(days))


def _paired_draws(rng: np.random.Generator, count: int) -> np.ndarray:
    """Standard normal, in opposite pairs, so that chance does not move the members' mean."""
    draws = rng.standard_normal(count // 2)
    return np.append(draws, -draws) / np.sqrt(np.mean(draws**2))
