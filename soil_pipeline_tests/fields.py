"""A growing season of known flux, and surveys of it."""

import numpy as np
import pandas as pd

import soil_pipeline
from soil_pipeline_tests.homes import GRAMS_PER_HOUR


def season(year=2023, warmer=0.0):
    """Hourly, in UTC, at 45 N 0 E. The soil follows the air and the rain, and the flux has a Q10 of 2."""
    rng, time = np.random.default_rng(year), pd.date_range(f"{year}-04-01", f"{year}-10-31 23:00", freq="h", unit="s")
    spells = 40 * pd.Series(rng.normal(size=len(time))).ewm(halflife=72, adjust=False).mean().clip(-0.15, 0.15)
    t_air = warmer + 9 + 11 * np.cos(2 * np.pi * (time.day_of_year - 200) / 365) + spells
    t_air += 5 * np.cos(2 * np.pi * (time.hour - 14) / 24)
    precip = pd.Series(rng.exponential(8, len(time)) * (rng.random(len(time)) < 0.01))
    t_soil, theta_soil = t_air.ewm(halflife=8).mean(), 0.18 + 0.8 * precip.ewm(halflife=120, adjust=False).mean()
    flux = 2 * 2 ** ((t_soil - 10) / 10) * (theta_soil / 0.25) ** 0.3
    columns = {"t_air": t_air, "precip": precip, "t_soil": t_soil, "theta_soil": theta_soil, "flux": flux}
    return pd.DataFrame({"time": time} | columns)


SEASON = season()
VISITS = 24 * (np.arange(12) * 18 + 7) + np.tile([9, 11, 14], 4)


def only_at(table, rows, *channels):
    return table.assign(**{name: table.loc[rows, name] for name in channels})


def true_total(first="2023-04-01", last="2023-10-31"):
    return SEASON.set_index("time").loc[first:last, "flux"].sum() * GRAMS_PER_HOUR


def survey(levels, minute=0, rng=None, field=SEASON):
    """Collars of those levels, read six minutes apart at each visit."""
    rng, visits = rng or np.random.default_rng(0), field.loc[VISITS, ["time", "flux"]]
    return pd.concat(
        visits.assign(
            time=visits["time"] + pd.Timedelta(minutes=minute + 6 * turn),
            collar=turn + 1,
            flux=visits["flux"] * level * rng.lognormal(0, 0.05, len(visits)),
        )
        for turn, level in enumerate(levels)
    )


def estimated(table, lon=0):
    return soil_pipeline.estimate(table, 45, lon, "UTC")


def total_of(table, lon=0):
    return estimated(table, lon).totals("all")["total"].item()
