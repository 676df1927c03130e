"""A trace's design matrix. Each column is multiplied by its prior spread, so that its weight is standard normal."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from soil_pipeline.channels import EVENT
from soil_pipeline.flux.base.site_prior import SitePrior
from soil_pipeline.flux.calibration.conditions import Climate, Conditions
from soil_pipeline.flux.calibration.terms import DRIFTING, LASTING, SCATTER, SMOOTH, positions, term_table

SMOOTH_WAVES = 64  # Random Fourier features (Rahimi and Recht 2007), each with a sine and a cosine.
FREQUENCIES = np.random.default_rng(0).standard_normal((len(SMOOTH), SMOOTH_WAVES), np.float32)
STEPS_AT_ONCE = 2048
INPUT_SPREAD, EVENT_SPREAD = 0.12, 0.25  # For a standard deviation of a home's own input, and for a fresh event.


@dataclass(frozen=True)
class Days:
    """Some whole solar days of a trace. Arrays are [day, step of the day, ...], and zero at unwanted steps."""

    day: np.ndarray  # [day]: counted from 1970.
    step: np.ndarray  # The position in the trace, or -1.
    lasting: np.ndarray  # The level's column, those of the terms, then those of the smooth function.
    drifting: np.ndarray  # The columns of the weights at the day's start, then of those at its end.


class Regressors:
    """The columns are built a few days at a time, because all at once would be large."""

    def __init__(self, trace: Conditions, climate: Climate, prior: SitePrior[np.ndarray]) -> None:
        terms = term_table(trace, climate)
        lasting, drifting = terms[:, positions(LASTING)], terms[:, positions([name for name, _ in DRIFTING])]
        self.trace, self.prior = trace, prior
        self.base = np.where(trace.driven, np.exp(prior.level + lasting @ prior.weights), np.nan)
        self.log_scatter = terms[:, positions(SCATTER)] @ prior.scatter[:-1]
        self.lasting = _padded(
            np.column_stack([terms[:, 0], lasting * prior.lasting_spread, *_own_columns(trace, climate)])
        )
        self.drifting = _padded(drifting * prior.drift_spread)
        self.smooth = _padded(terms[:, positions(SMOOTH)] / prior.smooth_distance)

    @property
    def columns(self) -> int:
        return self.lasting.shape[1] + 2 * SMOOTH_WAVES

    def days(self, wanted: np.ndarray) -> Iterator[Days]:
        """The days that hold a `wanted` step with drivers."""
        per_day, first = self.trace.steps_per_day, self.trace.first_step
        steps = np.flatnonzero(wanted & self.trace.driven)
        days, row = np.unique((first + steps) // per_day, return_inverse=True)
        grid = np.full((len(days), per_day), -1)
        grid[row, (first + steps) % per_day] = steps
        late = (np.arange(per_day, dtype=np.float32)[:, None] + 0.5) / per_day
        for start in range(0, len(days), at_once := STEPS_AT_ONCE // per_day):
            step = grid[start : start + at_once]
            lasting, drifting = np.empty((*step.shape, self.columns), np.float32), self.drifting[step]
            terms, sines, cosines = np.split(lasting, [-2 * SMOOTH_WAVES, -SMOOTH_WAVES], axis=2)
            angles = self.smooth[step] @ FREQUENCIES
            height = (step >= 0)[..., None] * (self.prior.smooth_spread / SMOOTH_WAVES**0.5).astype(np.float32)
            terms[:] = self.lasting[step]
            np.multiply(np.sin(angles), height, out=sines)
            np.multiply(np.cos(angles), height, out=cosines)
            yield Days(
                days[start : start + at_once],
                step,
                lasting,
                np.concatenate([drifting * (1 - late), drifting * late], axis=2),
            )


def _own_columns(trace: Conditions, climate: Climate) -> Iterator[np.ndarray]:
    """An event has a column for its first days and one for its weeks. An input that is unknown counts as usual."""
    for name, (mean, deviation) in climate.own_inputs.items():
        values = trace.own_inputs.get(name, np.full(len(trace.temperature), np.nan))
        if name.startswith(EVENT):
            yield from (EVENT_SPREAD * np.nan_to_num(values) ** power for power in (1, 4))
        else:
            yield INPUT_SPREAD * np.nan_to_num((values - mean) / deviation).clip(-3, 3)


def _padded(table: np.ndarray) -> np.ndarray:
    """With one more row, of zeros, for the position -1."""
    padded = np.zeros((len(table) + 1, table.shape[1]), np.float32)
    padded[:-1] = table
    return padded
