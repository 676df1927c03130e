"""The base model's lessons: some of a site's readings are shown, as a user would have them, and others asked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from soil_pipeline.flux.base.series import DAYTIME, Series

ASKED = 48
MANY = 192  # How many readings stand for a long record.
Choice = tuple[np.ndarray, np.ndarray]  # The readings that are shown, and those that are asked.


class Kind(NamedTuple):
    choose: Callable[[Series, np.random.Generator], Choice]
    hourly: bool
    episodes: int  # In a step of training.
    weight: float


def _unread(series: Series, rng: np.random.Generator) -> Choice:
    return np.empty(0, int), rng.permutation(len(series.flux))[:ASKED]


def _some_visits(series: Series, rng: np.random.Generator) -> Choice:
    """Four or eight, spread over a campaign."""
    return _and_others(
        series, _spread(np.arange(len(series.flux)), min(rng.choice([4, 4, 8]), len(series.flux) // 2), rng), rng
    )


def _daytime_visits(series: Series, rng: np.random.Generator) -> Choice:
    if len(series.visits):
        return _and_others(series, series.visits, rng)
    hour = series.days % 1 * 24
    possible = np.flatnonzero((hour >= DAYTIME[0]) & (hour < DAYTIME[1]) | (rng.random() < 0.15))
    return _and_others(series, _spread(possible, rng.choice([4, 12, 12, 12, 24]), rng), rng)


def _around_a_gap(series: Series, rng: np.random.Generator) -> Choice:
    """A long record with a gap of hours, days or a fortnight. Readings near the gap say the most, so more are shown."""
    middle, half = rng.choice(series.days), rng.choice([0.2, 2, 7, 7, 7, 7])
    apart = np.abs(series.days - middle) - half
    chance = (apart > 0) / (np.maximum(apart, 0) + half / 2)
    shown = rng.choice(len(apart), MANY, replace=False, p=chance / chance.sum())
    return shown, rng.permutation(np.flatnonzero(apart <= 0))[:ASKED]


def _one_stretch(series: Series, rng: np.random.Generator) -> Choice:
    """A month or a season of readings, and the rest of the record unread."""
    inside = np.abs(series.days - rng.choice(series.days)) < min(rng.choice([15, 45, 120]), np.ptp(series.days) / 3)
    return rng.permutation(np.flatnonzero(inside))[: MANY // 2], rng.permutation(np.flatnonzero(~inside))[:ASKED]


def _spread(readings: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.unique(readings[((np.arange(count) + rng.random(count)) * len(readings) / count).astype(int)])


def _and_others(series: Series, shown: np.ndarray, rng: np.random.Generator) -> Choice:
    drawn = rng.choice(len(series.flux), min(len(series.flux), ASKED + len(shown)), replace=False)
    return shown, drawn[~np.isin(drawn, shown)][:ASKED]


KINDS = (
    Kind(_unread, False, 64, 1.0),
    Kind(_some_visits, False, 64, 2.0),
    Kind(_unread, True, 8, 0.15),
    Kind(_daytime_visits, True, 32, 2.0),
    Kind(_around_a_gap, True, 6, 1.0),
    Kind(_one_stretch, True, 4, 0.3),
)
