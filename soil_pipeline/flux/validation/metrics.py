"""Scores. They are computed for each site and then averaged, so that telling sites apart earns nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from soil_pipeline.traces.traceset import TraceSet

MIN_READINGS_FOR_R2 = 3


class Score(NamedTuple):
    n: int
    r2: float
    rmse: float


def score(observed: np.ndarray, predicted: np.ndarray) -> Score:
    """R² is NaN where the readings are too few or do not vary."""
    errors, variance = observed.astype(float) - predicted, observed.astype(float).var()
    mse = float(np.mean(errors**2))
    defined = len(observed) >= MIN_READINGS_FOR_R2 and variance > 1e-12
    return Score(len(observed), float(1 - mse / variance) if defined else np.nan, mse**0.5)


def site_scores(traces: TraceSet, predicted: np.ndarray, scored: np.ndarray) -> dict[str, Score]:
    """The score of each site that has a reading and a prediction among the `scored` steps."""
    flux = traces.channel("flux")
    scored = scored & np.isfinite(flux) & np.isfinite(predicted)
    chosen = {site: steps[scored[steps]] for site, steps in traces.site_steps()}
    return {site: score(flux[steps], predicted[steps]) for site, steps in chosen.items() if len(steps)}


def mean_score(scores: Sequence[Score]) -> Score:
    r2 = [each.r2 for each in scores if not np.isnan(each.r2)]
    rmse = float(np.mean([each.rmse for each in scores])) if scores else np.nan
    return Score(sum(each.n for each in scores), float(np.mean(r2)) if r2 else np.nan, rmse)
