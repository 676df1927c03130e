"""Fits a guide to a site's own readings of soil temperature or moisture, and joins it to them on both sides of a gap.

    value(t) = slow(day) + swing(t) + residual(day)

`slow` is a regression on the season and on the guide's daily mean, and `swing` one on the hour of the day and on the
guide's swing about that mean. Both are drawn towards what is usual, so they hold with years of readings, twelve or
none. The residual is an Ornstein-Uhlenbeck process, so it fades with the distance from the nearest readings.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

YEAR_DAYS = 365.2425
WARMEST_DAY, WARMEST_HOUR = 207, 15.5  # Of the year, north of the equator; and by the sun.


class Usual(NamedTuple):
    """Standard deviations, in the channel's unit."""

    level: float  # Of a site's mean about its guide's,
    season: float  # of its seasonal wave about the guide's,
    residual: float  # and of a day about the fit.
    memory_days: float  # How long a residual lasts.


USUAL = {"t_soil": Usual(2.0, 1.0, 1.0, 8), "theta_soil": Usual(0.08, 0.015, 0.025, 20)}
WITHOUT_GUIDE = {"t_soil": Usual(5.0, 3.0, 2.0, 8), "theta_soil": Usual(0.3, 0.04, 0.04, 20)}
USUAL_SWING = 1.5  # °C: half the daily range at 5 cm.
PRIOR_DAYS = 10  # How many days of readings the usual residual is worth.


class Joined(NamedTuple):
    value: np.ndarray
    error: np.ndarray  # Its standard error.


class _Term(NamedTuple):
    """A column of a regression, with the mean and the standard deviation of its weight's prior."""

    column: np.ndarray
    mean: float
    deviation: float


def join(name: str, own: pd.Series, guide: np.ndarray | None, lat: float, lon: float) -> Joined:
    """At each of `own`'s regular steps that has a guide; or at all of them, from the season's course, without one."""
    seconds = own.index.to_numpy("datetime64[s]").view(np.int64)
    step = seconds[1] - seconds[0] if len(seconds) > 1 else 3600
    solar_days = (seconds + step / 2) / 86400 + lon / 360
    day = (solar_days // 1 - solar_days[0] // 1).astype(int)
    days = solar_days[0] // 1 + 0.5 + np.arange(day[-1] + 1)
    values, per_day = own.to_numpy(float), max(86400 // step, 1)
    level, ripple = np.zeros((2, len(values)))
    if guide is not None:
        level = pd.Series(guide).rolling(per_day, min_periods=1, center=True).mean().to_numpy()
        ripple = guide - level
        values = np.where(np.isnan(guide), np.nan, values)

    swing = ripple
    if name == "t_soil" and per_day > 2:
        swing = _fit_swing(
            _swing_terms(solar_days, lat, None if guide is None else ripple, per_day), values - level, day
        )
    usual = (WITHOUT_GUIDE if guide is None else USUAL)[name]
    guide_days = None if guide is None else _daily_means(level, day)
    read = _daily_means(values - swing - level, day) + (0 if guide_days is None else guide_days)
    slow, variance = _fit_days(_slow_terms(name, days, lat, guide_days, usual), read, usual)
    # The guide keeps its own course within a day, so that a rain stays at its hour.
    departure = slow - (0 if guide_days is None else guide_days)
    known = np.isfinite(departure)
    if not known.any():
        return Joined(*np.full((2, len(values)), np.nan))
    departure, variance = (np.interp(solar_days, days[known], daily[known]) for daily in (departure, variance))
    unseen_swing = USUAL_SWING**2 / 4 if name == "t_soil" and guide is None else 0
    return Joined(level + swing + departure, np.sqrt(variance + unseen_swing))


def _swing_terms(solar_days: np.ndarray, lat: float, ripple: np.ndarray | None, per_day: int) -> list[_Term]:
    if ripple is not None:
        earlier = pd.Series(ripple).shift(max(per_day // 8, 1)).fillna(0).to_numpy()
        return [_Term(ripple, 1, 0.4), _Term(earlier, 0, 0.3)]
    hour, summer = 2 * np.pi * (solar_days - WARMEST_HOUR / 24), np.cos(_season_angle(solar_days, lat))
    return [
        _Term(np.cos(hour), USUAL_SWING, 1.5),
        _Term(np.sin(hour), 0, 0.7),
        _Term(np.cos(hour) * summer, USUAL_SWING * min(abs(lat) / 100, 0.5), 0.5),
        _Term(np.cos(2 * hour), 0, 0.4),
        _Term(np.sin(2 * hour), 0, 0.4),
    ]


def _slow_terms(name: str, days: np.ndarray, lat: float, guide: np.ndarray | None, usual: Usual) -> list[_Term]:
    angle, one = _season_angle(days, lat), np.ones(len(days))
    mean = amplitude = 0.0
    if guide is not None:
        mean = float(np.nanmean(guide))
    elif name == "t_soil":
        mean, amplitude = 27 - 0.0072 * lat**2, min(0.23 * abs(lat), 10)
    terms = [
        _Term(one, mean, usual.level),
        _Term(np.cos(angle), amplitude, usual.season),
        _Term(np.sin(angle), 0, usual.season / 1.5),
        _Term(np.cos(2 * angle), 0, usual.season / 3),
        _Term(np.sin(2 * angle), 0, usual.season / 3),
    ]
    if guide is not None:
        lag = pd.Series(guide).ewm(span=7).mean().to_numpy() - guide  # A deeper or shaded probe follows more slowly.
        terms += [_Term(guide - mean, 1, 0.1 if name == "t_soil" else 0.3), _Term(lag, 0, 0.3)]
    return terms


def _season_angle(days: np.ndarray, lat: float) -> np.ndarray:
    return 2 * np.pi * ((days - WARMEST_DAY) / YEAR_DAYS + (lat < 0) / 2)


def _fit_swing(terms: list[_Term], values: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Only differences within a day count, so a lone reading says nothing of the swing."""
    design, read = np.column_stack([term.column for term in terms]), np.isfinite(values)
    within = pd.DataFrame(np.column_stack([design, values])[read])
    within = (
        within - within.groupby(day[read]).transform("mean")
    ).to_numpy() / 2  # °C. The errors are not independent.
    return design @ _posterior(terms, within[:, :-1], within[:, -1])[0]


def _fit_days(terms: list[_Term], read: np.ndarray, usual: Usual) -> tuple[np.ndarray, np.ndarray]:
    """Universal kriging: each day's mean and variance, given the days that were `read`."""
    design, at = np.column_stack([term.column for term in terms]), np.flatnonzero(np.isfinite(read))
    kept = np.exp(-np.diff(at, prepend=-np.inf) / usual.memory_days)[:, None]
    rows = np.column_stack([design[at], read[at]])
    whitened = (rows - kept * np.roll(rows, 1, axis=0)) / np.sqrt(1 - kept**2)
    weights, covariance = _posterior(terms, whitened[:, :-1] / usual.residual, whitened[:, -1] / usual.residual)
    residual = read[at] - design[at] @ weights
    scatter = (residual @ residual + PRIOR_DAYS * usual.residual**2) / (len(at) + PRIOR_DAYS)

    # Of an Ornstein-Uhlenbeck process, only the nearest reading on either side matters.
    day, ends = np.arange(len(read)), np.concatenate([[-np.inf], at, [np.inf]])
    before = np.searchsorted(at, day, side="right")
    left, right = (np.exp(-gap / usual.memory_days) for gap in (day - ends[before], ends[before + 1] - day))
    from_left, from_right = (
        near * (1 - far**2) / (1 - (left * right) ** 2) for near, far in ((left, right), (right, left))
    )
    padded = np.pad(np.column_stack([design[at], residual]), ((1, 1), (0, 0)))
    kriged = from_left[:, None] * padded[before] + from_right[:, None] * padded[before + 1]
    unexplained = design - kriged[:, :-1]
    variance = scatter * (1 - from_left * left - from_right * right) + np.vecdot(unexplained @ covariance, unexplained)
    return design @ weights + kriged[:, -1], variance.clip(min=0)


def _posterior(terms: list[_Term], design: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights' mean and covariance, from rows whose errors are standard normal."""
    means, precisions = np.array([(term.mean, term.deviation**-2) for term in terms]).T
    covariance = np.linalg.inv(design.T @ design + np.diag(precisions))
    return covariance @ (design.T @ values + precisions * means), covariance


def _daily_means(values: np.ndarray, day: np.ndarray) -> np.ndarray:
    known = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.bincount(day, np.where(known, values, 0)) / np.bincount(day, known)
