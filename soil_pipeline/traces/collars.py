"""A site's flux from its collars'. Each collar has a lasting level, as a factor on the site's mean:

    flux(collar, visit) = level(collar) × flux(visit),   mean(level) = 1

So neither the collars that happen to share a clock hour, nor one that is lost, move the site's flux.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from soil_pipeline.channels import COLLAR, COLLAR_ERROR

USUAL_SPREAD = 0.3  # Of collars' levels within a site. It counts as one more collar.
USUAL_SCATTER = 0.2  # Of one reading about its collar's level, relative to the flux.
WILD_FACTOR, WILD_SIGMAS = 3, 5
MOST_READINGS_IN_VISIT = 3  # Of one collar.
ROUNDS = 40
# The 95th percentile of Student's t over the normal's, from 3 degrees of freedom up.
_WIDENING = np.array([1.43, 1.30, 1.23, 1.18, 1.15, 1.13, 1.11, 1.10, 1.09, 1.08])


class Pooled(NamedTuple):
    table: pd.DataFrame  # With the site's `flux`, and without the collars' own.
    collars: pd.DataFrame  # Each one's `level`, its relative `error`, and its count of `readings`.
    mean_error: float  # Relative: how far the mean of these few may lie from the site's.
    wild: list[tuple[str, pd.Timestamp]]  # The readings that were set aside.


def pool_collars(table: pd.DataFrame, lon: float) -> Pooled | None:
    """Nothing, where the table does not tell two collars apart."""
    names = [name for name in table.columns if name.startswith(COLLAR)]
    if len(names) < 2:
        return None
    flux = table[names].dropna(how="all").rename(columns=lambda name: name.removeprefix(COLLAR)).astype(float)
    visit = (flux.index + pd.Timedelta(hours=lon / 15)).floor("D")
    wild, scatter = _wild_visits(flux.groupby(visit).mean(), flux.groupby(visit).count())
    set_aside = wild.loc[visit].to_numpy() & flux.notna().to_numpy()
    places = [(flux.columns[collar], flux.index[step]) for step, collar in np.argwhere(set_aside)]
    flux = flux.mask(set_aside)
    visits = flux.groupby(visit).mean()
    level, count = _levels(visits.to_numpy()), len(names)
    read = flux.notna().to_numpy()
    with np.errstate(invalid="ignore", divide="ignore"):
        pooled = flux.sum(axis=1) / (read @ level)
        error = scatter * np.sqrt(1 / read.sum(axis=1) - 1 / count)
    table = table.drop(columns=names).assign(**{COLLAR_ERROR: pd.Series(error, flux.index).where(pooled.notna())})
    table.loc[flux.index, "flux"] = pooled.astype("float32")
    spread = np.sqrt((np.sum((level - 1) ** 2) + USUAL_SPREAD**2) / count)
    collars = pd.DataFrame(
        {"level": level, "error": scatter / np.sqrt(visits.count().clip(1, 12)), "readings": flux.count()}
    )
    return Pooled(
        table, collars, float(spread / count**0.5 * _WIDENING[np.clip(count - 3, 0, len(_WIDENING) - 1)]), places
    )


def _levels(visits: np.ndarray) -> np.ndarray:
    """From [visit, collar], by iterative proportional fitting. Only a visit to several collars compares them."""
    visits = visits[np.isfinite(visits).sum(axis=1) > 1]
    read, flux, level = np.isfinite(visits), np.nan_to_num(visits), np.ones(visits.shape[1])
    if not len(visits) or flux.sum() <= 0:
        return level
    doubt = 0.1 * np.abs(flux[read]).mean()  # Draws a collar that was seldom read towards the mean.
    for _ in range(ROUNDS):
        site = (flux.sum(axis=1) / (read @ level)).clip(min=0)
        level = ((flux.sum(axis=0) + doubt) / (site @ read + doubt)).clip(min=0.02)
        level /= level.mean()
    return level


def _wild_visits(means: pd.DataFrame, counts: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    """Flags what lies far from both its collar's level and its visit's other collars, by median polish (Tukey 1977).

    Also gives the usual scatter about those two.
    """
    offset = 0.3 * means.abs().mean(axis=None) + 1e-6
    residual = np.log(means.clip(lower=0) + offset)
    for _ in range(2):
        residual = residual.sub(residual.median(axis=1), axis=0)
        residual = residual - residual.median()
    judged = residual[(counts > 0).sum(axis=1) >= 3].loc[:, (counts > 0).sum() >= 3]
    values = judged.to_numpy()[judged.notna()]
    # A normal's mean absolute value is 0.8 of its standard deviation.
    scatter = float(np.abs(values).clip(max=0.7).mean()) / 0.8 if len(values) >= 12 else USUAL_SCATTER
    far = judged.abs() > max(np.log(WILD_FACTOR), WILD_SIGMAS * scatter)
    return far.reindex_like(means).eq(True) & (counts <= MOST_READINGS_IN_VISIT), scatter
