"""Finds readings that cannot be true: impossible values, stray dates, spikes and stuck sensors.

A wrong mask costs more than a missed one, so each test asks for a shape that soil does not make.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import CHANNELS

_HOUR, _DAY = 3600, 86400
_NEIGHBOURLY = 6 * _HOUR  # Readings further apart say nothing about one another.
_LONGEST_ROUND, _SLOWEST_ROUND = 10 * _HOUR, 1200  # Seconds in all, and from one collar to the next.
_LIVELY_VALUES = 8  # Distinct values in a day, from a sensor that resolves what the soil is doing.
_FREEZING_BAND = 1.0  # °C. Freezing water, and snow, hold soil this close to zero for months.
_WETTING = 0.01  # m³/m³
_FAR_OFF = np.timedelta64(5 * 365, "D")
_CLOCK_RESETS = np.array(["1970-01-01", "1980-01-01", "1990-01-01", "2000-01-01"], "datetime64[D]")


class Limits(NamedTuple):
    jump: float  # A spike leaves its neighbours by at least this,
    readings: int  # for at most this many readings.
    stuck_hours: int


LIMITS = {
    "t_soil": Limits(6, 2, 18),
    "t_air": Limits(12, 2, 18),
    "theta_soil": Limits(0.08, 2, 36),
    "flux": Limits(8, 1, 18),
}


def mask_impossible(readings: pd.DataFrame) -> pd.DataFrame:
    """Blanks each value outside its channel's possible range."""
    return readings.assign(
        **{name: readings[name].mask(impossible(name, readings[name])) for name in CHANNELS if name in readings}
    )


def impossible(channel: str, values: np.ndarray | pd.Series) -> np.ndarray:
    return np.asarray((values < CHANNELS[channel].low) | (values > CHANNELS[channel].high))


def far_off(time: np.ndarray) -> np.ndarray:
    """Flags times that lie years from the bulk, and are one day's or start where a clock starts after a reset."""
    day = time.astype("datetime64[D]")
    if not len(day) or day.max() - day.min() <= _FAR_OFF:
        return np.zeros(len(day), bool)
    days = np.unique(day)
    spells = np.split(days, np.flatnonzero(np.diff(days) > _FAR_OFF) + 1)
    bulk = max(reversed(spells), key=len)
    stray = [spell for spell in spells if spell is not bulk and (len(spell) == 1 or _follows_reset(spell[0]))]
    return np.isin(day, np.concatenate([days[:0], *stray]))


def _follows_reset(day: np.datetime64) -> bool:
    return bool((abs(day - _CLOCK_RESETS) <= np.timedelta64(1, "D")).any())


def spikes(channel: str, seconds: np.ndarray, values: np.ndarray, moisture: np.ndarray | None = None) -> np.ndarray:
    """Flags readings that jump away from a calm series and straight back. A pulse decays, so it is not flagged.

    `seconds` ascend. A rise of `moisture` at the same time vouches for a flux.
    """
    flags = np.zeros(len(values), bool)
    if channel not in LIMITS:
        return flags
    known = np.flatnonzero(~np.isnan(values))
    series = values if len(known) == len(values) else values[known]
    jumps = np.flatnonzero(np.abs(np.diff(series)) > LIMITS[channel].jump)
    brief = np.diff(jumps) <= LIMITS[channel].readings
    first, last = jumps[:-1][brief] + 1, jumps[1:][brief]
    before, after = series[first - 1], series[last + 1]
    height, level = np.minimum(abs(series[first] - before), abs(series[last] - after)), (before + after) / 2
    around = series[np.stack([first - 3, first - 2, last + 2, last + 3]).clip(0, len(series) - 1)]
    inner = (first >= 3) & (last + 3 < len(series))  # Here one other wild reading may be near.
    found = (
        (abs(after - before) < 0.25 * height)
        & ((abs(around - level) > height / 2).sum(axis=0) <= inner)
        & (seconds[known[last + 1]] - seconds[known[first - 1]] <= _NEIGHBOURLY)
    )
    if channel == "flux":
        found &= height > 3 * abs(level)
        if moisture is not None:
            found &= ~(moisture[known[last + 1]] - moisture[known[first - 1]] > _WETTING)
    flags[known[first[found]]] = flags[known[last[found]]] = True
    return flags


def in_a_round(seconds: np.ndarray) -> np.ndarray:
    """Flags the readings of a visit: a few hours of them, minutes apart. `seconds` ascend."""
    starts = np.flatnonzero(np.diff(seconds, prepend=-_DAY * 10**6) > _NEIGHBOURLY)
    counts = np.diff(starts, append=len(seconds))
    lengths = seconds[starts + counts - 1] - seconds[starts]
    return np.repeat((lengths <= _LONGEST_ROUND) & (lengths < _SLOWEST_ROUND * (counts - 1)), counts)


def stuck(channel: str, seconds: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Flags long runs of one value from a sensor that is lively on the day before and the day after."""
    flags = np.zeros(len(values), bool)
    if channel not in LIMITS:
        return flags
    known = np.flatnonzero(~np.isnan(values))
    series, moments = (values, seconds) if len(known) == len(values) else (values[known], seconds[known])
    repeats = np.flatnonzero(series[1:] == series[:-1])
    repeats = repeats[moments[repeats + 1] - moments[repeats] <= _NEIGHBOURLY]
    firsts, lasts = repeats[np.diff(repeats, prepend=-2) > 1], repeats[np.diff(repeats, append=len(series)) > 1] + 1
    long = moments[lasts] - moments[firsts] >= LIMITS[channel].stuck_hours * _HOUR
    for first, last in zip(firsts[long], lasts[long], strict=True):
        start, stop = moments.searchsorted([moments[first] - _DAY, moments[last] + _DAY + 1])
        before, after = series[start:first], series[last + 1 : stop]
        sides = [side for side in (before, after) if len(side) >= _LIVELY_VALUES]
        if sides and all(len(np.unique(side)) >= _LIVELY_VALUES for side in sides):
            flags[known[first : last + 1]] = not _is_plateau(channel, series[first], before, after)
    return flags


def _is_plateau(channel: str, value: float, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether soil itself may rest at this value."""
    around = np.concatenate([before, after])
    if channel == "t_soil":
        return bool(abs(value) <= _FREEZING_BAND and np.abs(around - value).min() <= _FREEZING_BAND)
    if channel == "theta_soil":
        saturated, driest = 0 < value - around.max() < 0.02, 0 < around.min() - value < 0.005
        resumes_in_place = len(after) > 0 and abs(after[0] - value) <= 0.001
        return bool(saturated or driest or resumes_in_place)
    return False
