"""A smooth map of annual soil respiration, learned from published totals.

It is a trend in latitude and land cover, and a grid of what the trend misses nearby.
"""

import numpy as np
import pandas as pd

from soil_pipeline.land_cover import COVERS
from soil_pipeline.sites import kilometres_between

CELL_DEGREES = 4
REACH_KM = 400  # A total's weight falls to 1/e over this distance.
PRIOR_TOTALS = 2  # How many at the very place move the map half way to them.
_LATS, _LONS = np.arange(-88, 90, CELL_DEGREES), np.arange(-178, 180, CELL_DEGREES)


def fit_atlas(totals: pd.DataFrame) -> np.ndarray:
    """From `lat, lon, cover, log_total, weight`: the trend's weights, then the grid."""
    cells = pd.DataFrame({"lat": np.repeat(_LATS, len(_LONS)), "lon": np.tile(_LONS, len(_LATS))})
    return np.concatenate(_fitted(totals, cells), dtype=np.float32)


def atlas_at(atlas: np.ndarray, lat: float, lon: float, cover: float) -> float:
    """The logarithm of the annual total over the usual, bilinear between the cells."""
    north = np.maximum(1 - np.abs(np.clip(lat, _LATS[0], _LATS[-1]) - _LATS) / CELL_DEGREES, 0)
    east = np.maximum(1 - np.abs((lon - _LONS + 180) % 360 - 180) / CELL_DEGREES, 0)
    return float(atlas @ np.append(_trend_terms(np.array([lat]), np.array([cover])), np.outer(north, east)))


def atlas_without_own(totals: pd.DataFrame, places: pd.DataFrame) -> np.ndarray:
    """The same at each place, from the totals of other squares and studies: as a site that is new would see it."""
    others = [places[name].to_numpy()[:, None] != totals[name].to_numpy() for name in ("square", "study")]
    trend, missed = _fitted(totals, places, np.all(others, axis=0))
    return _trend_terms(places["lat"].to_numpy(), places["cover"].to_numpy()) @ trend + missed


def _trend_terms(lat: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [np.ones(len(lat)), abs(lat) / 30, (lat / 30) ** 2, cover[:, None] == np.arange(len(COVERS))]
    )


def _fitted(
    totals: pd.DataFrame, places: pd.DataFrame, allowed: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The trend's weights, and what it misses around each place."""
    values, weights = totals["log_total"].to_numpy(), totals["weight"].to_numpy()
    terms = _trend_terms(totals["lat"].to_numpy(), totals["cover"].to_numpy())
    trend = np.linalg.solve((terms.T * weights) @ terms + np.eye(terms.shape[1]), (terms.T * weights) @ values)
    nearby = np.exp(-kilometres_between(places, totals) / REACH_KM) * weights * allowed
    return trend, nearby @ (values - terms @ trend) / (nearby.sum(axis=1) + PRIOR_TOTALS)
