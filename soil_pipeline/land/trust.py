"""How far the land surface is believed at a site, against what its probes would lead one to expect without it.

The forecast is `expected + trust * (simulated - expected)`. Trust is the least-squares slope of that line over
hindcasts from every day of the past. Those in the forecast's season count most, and where they are few, as in a
short record or a season that the fit has not seen, trust stays near a cautious value.
"""

from typing import NamedTuple

import numpy as np

from soil_pipeline.land.past import Past, daily_means
from soil_pipeline.land.season import HINDCAST_LEADS, YEAR_DAYS, Expectation, at_leads


class Caution(NamedTuple):
    weather: tuple[str, ...]  # What a hindcast needs.
    untested: tuple[float, float]  # Trust without hindcasts: where no earlier year has the season, and where one has.
    # The fit has seen the hindcasts' days. In a new season, the variance of its error grows by this many times theirs.
    unseen_noise: float


CAUTIONS = {"t_soil": Caution(("t_air",), (1.0, 0.55), 0), "theta_soil": Caution(("t_air", "precip"), (0.4, 0.4), 3)}
UNTESTED_DAYS = 10  # `untested` weighs as much as the hindcasts of this many days.
SEASON_FOCUS = 2  # A hindcast a quarter of a year from the forecast's season counts exp(-this).
ERROR_MEMORY_DAYS = 30  # A forecast starts from the last reading, which hides the fit's error for about this long.


def trust(past: Past, name: str, fit_errors: np.ndarray, expected: Expectation) -> float:
    """From 0 to 1. `fit_errors` are the readings minus the land surface, as [day, step of the day]."""
    caution = CAUTIONS[name]
    weather = np.isfinite(sum(past[each] for each in caution.weather)).reshape(-1, 24).mean(axis=1)
    errors = np.where(weather >= 0.5, daily_means(fit_errors), np.nan)
    land_misses = at_leads(errors) - errors[:, None] * np.exp(-HINDCAST_LEADS / ERROR_MEMORY_DAYS)
    misses = expected.misses[-len(errors) :]
    tested = np.isfinite(misses + land_misses)
    departures = (misses - land_misses)[tested]  # Simulated minus expected.

    middle = len(errors) + (past.start - past.time[-1]) / np.timedelta64(1, "D") + len(expected.level) / 48
    years_apart = (np.arange(len(errors))[:, None] + HINDCAST_LEADS - middle)[tested] / YEAR_DAYS
    weights = np.exp(SEASON_FOCUS * (np.cos(2 * np.pi * years_apart) - 1)) / len(HINDCAST_LEADS)
    noise = caution.unseen_noise * (1 - expected.season_known) * land_misses[tested] ** 2
    slope = np.clip(weights @ (departures * misses[tested]) / (weights @ (departures**2 + noise) + 1e-12), 0, 1)
    untested = np.interp(expected.season_known, [0, 1], caution.untested)
    return float(np.average([slope, untested], weights=[weights.sum(), UNTESTED_DAYS]))
