"""The arms of the transfer test: the same hours at the same sites, under different drivers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from soil_pipeline.channels import InputMode, drivers_of
from soil_pipeline.flux.network.features import has_drivers
from soil_pipeline.forecast.history import DAY, History
from soil_pipeline.traces.traceset import TraceSet

SEASON_WIDTH_DAYS = 10


def window_numbers(traces: TraceSet) -> np.ndarray:
    """Numbers forecast traces so that those which differ only by member share a number."""
    numbers: dict[tuple, int] = {}
    keys = zip(*(traces.about[name].tolist() for name in ("site", "forecast_start", "start")), strict=True)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


@dataclass(frozen=True)
class Arms:
    """`forecast` and `shuffled` have a trace for each member. The others have one for each window."""

    forecast: TraceSet  # Warmed up.
    history: History
    mode: InputMode

    @cached_property
    def observed(self) -> TraceSet:
        """Under the drivers that came to pass: ERA5's, or the probes'."""
        single = self.forecast.select(~pd.Index(self._window).duplicated())
        return replace(single, channels=single.channels | self.history.at_steps(single, drivers_of(self.mode)))

    @cached_property
    def shuffled(self) -> TraceSet:
        """The control: each forecast's days in random order. It keeps the season and loses the dates."""
        traces, day = self.forecast, self.forecast.steps_in(24)
        order, ahead = np.arange(traces.bounds[-1]), lead_days(traces) >= 0
        for window, span in zip(self._window, traces.slices(), strict=True):
            steps = order[span][ahead[span]]
            days = steps[: len(steps) // day * day].reshape(-1, day)
            order[days] = np.random.default_rng(window).permutation(days)
        moved = {name: traces.channel(name)[order] for name in drivers_of(self.mode)}
        return replace(traces, channels=traces.channels | moved)

    @cached_property
    def climatology(self) -> TraceSet:
        """Each driver's mean before the start, at that time of day and near that day of the year."""

        def usual(known: np.ndarray, days: np.ndarray, wanted: np.ndarray) -> np.ndarray:
            apart = np.abs((wanted[:, None] - days + 182.6) % 365.25 - 182.6)
            weights = np.exp(-np.minimum(0.5 * (apart / SEASON_WIDTH_DAYS) ** 2, 600))
            return weights @ np.nan_to_num(known) / (weights @ np.isfinite(known))

        return self._from_the_past(usual)

    @cached_property
    def persistence(self) -> TraceSet:
        """Each driver's last day before the start, again and again."""
        return self._from_the_past(
            lambda known, _, wanted: np.tile(pd.DataFrame(known).ffill().iloc[-1], (len(wanted), 1))
        )

    @cached_property
    def scored(self) -> np.ndarray:
        """The steps of `observed` on which every arm is scored."""
        observed = self.observed
        return (lead_days(observed) >= 0) & np.isfinite(observed.channel("flux")) & has_drivers(observed, self.mode)

    def aligned(self, traces: TraceSet) -> np.ndarray:
        """For each step of an arm, the same step of `observed`."""
        shift = self.observed.bounds[window_numbers(traces)] - traces.bounds[:-1]
        return np.arange(traces.bounds[-1]) + traces.per_step(shift)

    def ensemble_mean(self, traces: TraceSet, values: np.ndarray) -> np.ndarray:
        """An arm's values at the steps of `observed`."""
        steps = self.aligned(traces)
        return np.bincount(steps, values) / np.bincount(steps)

    @cached_property
    def _window(self) -> np.ndarray:
        return window_numbers(self.forecast)

    def _from_the_past(self, guess: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> TraceSet:
        """`guess` takes a driver's past as [day, time of day] and those days' numbers, and gives the days wanted."""
        traces, per_day, epoch = self.observed, self.observed.steps_in(24), np.datetime64(0, "s")
        channels = {name: traces.channel(name).copy() for name in drivers_of(self.mode)}
        ahead = lead_days(traces) >= 0
        for site, start, span in zip(
            traces.about["site"], traces.about["forecast_start"], traces.slices(), strict=True
        ):
            steps = np.arange(span.start, span.stop)[ahead[span]]
            past = self.history.record(site).loc[: start - self.history.step].reindex(columns=list(channels))
            (day, slot), (wanted_day, wanted_slot) = (
                np.divmod((time - epoch) // self.history.step, per_day)
                for time in (past.index.values, traces.time[steps])
            )
            (days, row), (wanted, wanted_row) = (np.unique(each, return_inverse=True) for each in (day, wanted_day))
            for name, values in channels.items():
                known = np.full((len(days), per_day), np.nan)
                known[row, slot] = past[name]
                with np.errstate(invalid="ignore"):
                    values[steps] = guess(known, days, wanted)[wanted_row, wanted_slot] if len(days) else np.nan
        return replace(traces, channels=traces.channels | channels)


def lead_days(traces: TraceSet) -> np.ndarray:
    """Whole days since the forecast's start, at each step. They are negative in the warm-up."""
    return (traces.time - traces.per_step(traces.about["forecast_start"])) // DAY
