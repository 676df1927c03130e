"""What a probe will read if nothing is known of the coming weather: its last value, drawn towards the usual.

From the daily mean x on day d, the change over the next k days is expected to be

    b1 g(k) (mean(d) - x) + b2 g(k) (course(d + k) - x) + b3 (course(d + k) - course(d)),

where g(k) = 1 - exp(-k / memory), `mean` is the running mean and `course` the same dates' mean in the other years.
The pulls b are a ridge regression on the site's own past, about values that suit most soils. In a season that no
earlier year has, the mean is that of other seasons and misleads, so the last value is held.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from soil_pipeline.land.past import HOUR, Past

YEAR_DAYS = 365.25
HINDCAST_LEADS = np.array([4, 11, 18, 25, 32, 39])  # Days: the middle of each of six weeks.
COURSE_WIDTH_DAYS = 15
LEAST_YEARS = 0.25  # With less of a year's readings around a date, the course counts only in part.
MEAN_DAYS = 200
PULL_SPREAD = 0.3  # How far a site's pulls lie from the usual ones.
SPELL_DAYS = 30  # Hindcasts that start closer together than this tell the same story.
DRAINING_DAYS = 3
# No hindcast reaches past six weeks. From there the last value is forgotten in this time.
FORGETTING_DAYS = 45


class Habit(NamedTuple):
    memory_days: float
    pulls: tuple[float, float, float]


HABITS = {"t_soil": Habit(10, (0.0, 0.8, 0.4)), "theta_soil": Habit(20, (0.2, 0.1, 0.25))}


class Expectation(NamedTuple):
    level: np.ndarray  # [hour], from the start on. It has no daily cycle.
    season_known: float  # From 0 to 1: how much of that time an earlier year has.
    misses: np.ndarray  # [day, hindcast lead]: reading minus expectation, from each day of the record.


def expectation(past: Past, name: str, hours: int) -> Expectation:
    """For a soil channel that the past has."""
    daily, habit = past.daily[name], HABITS[name]
    days, last = np.arange(len(daily)), np.flatnonzero(np.isfinite(daily))[-1]
    # Counted from the middle of the last day that has a reading.
    hourly_leads = days[-1] - last + 0.5 + ((past.start - past.time[-1]) / HOUR - 0.5 + np.arange(hours)) / 24
    leads = np.arange(int(hourly_leads[0]), int(hourly_leads[-1]) + 2)
    course, known = _course(np.append(daily, np.full(max(leads[-1], HINDCAST_LEADS[-1]), np.nan)))
    mean = pd.Series(daily).ewm(alpha=1 / MEAN_DAYS).mean().to_numpy()

    def terms(day: np.ndarray, lead: np.ndarray) -> np.ndarray:
        forgotten, then = -np.expm1(-lead / habit.memory_days), day + lead
        to_mean = forgotten * (mean[day] - daily[day])
        to_course = forgotten * known[then] * (course[then] - daily[day])
        along_course = known[then] * known[day] * (course[then] - course[day])
        return np.stack([to_mean, to_course, along_course], axis=-1)

    past_terms, changes = terms(days[:, None], HINDCAST_LEADS), at_leads(daily) - daily[:, None]
    pulls = _fitted_pulls(past_terms, changes, np.array(habit.pulls))
    ahead = known[last + leads] * (terms(last, leads) @ pulls)
    usual = mean[last] + known[last + leads] * (course[last + leads] - mean[last])
    remembered = np.exp(-np.maximum(leads - 42, 0) / FORGETTING_DAYS)
    level = np.interp(hourly_leads, leads, usual + remembered * (daily[last] + ahead - usual))
    if name == "theta_soil":  # The last hours may have seen rain.
        level += (past.known(name)[-1] - daily[last]) * np.exp(-past.days_since(name, hours) / DRAINING_DAYS)
    return Expectation(level, float(known[last + leads].mean()), changes - past_terms @ pulls)


def at_leads(daily: np.ndarray) -> np.ndarray:
    """[day, hindcast lead]: the value that many days later, NaN past the end."""
    return np.append(daily, np.full(HINDCAST_LEADS[-1], np.nan))[np.arange(len(daily))[:, None] + HINDCAST_LEADS]


def _course(daily: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each day's smoothed mean in the other years, and from 0 to 1 how well they tell it."""
    own = gaussian_filter1d([np.nan_to_num(daily), 1.0 * np.isfinite(daily)], COURSE_WIDTH_DAYS, mode="constant")
    others = np.zeros_like(own)
    for apart in np.arange(YEAR_DAYS, len(daily) - 1, YEAR_DAYS).round().astype(int):
        others[:, apart:] += own[:, :-apart]
        others[:, :-apart] += own[:, apart:]
    total, years = others
    return total / np.maximum(years, 1e-12), np.minimum(years / LEAST_YEARS, 1)


def _fitted_pulls(terms: np.ndarray, changes: np.ndarray, usual: np.ndarray) -> np.ndarray:
    terms, changes = terms[np.isfinite(changes)], changes[np.isfinite(changes)]
    if not changes.any():
        return usual
    ridge = np.mean(changes**2) * len(HINDCAST_LEADS) * SPELL_DAYS / PULL_SPREAD**2
    return usual + np.linalg.solve(terms.T @ terms + ridge * np.eye(len(usual)), terms.T @ (changes - terms @ usual))
